"""What a user's model is called with: a tensor, an array or a table, or a tuple or dict of them."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, combinations, islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten
from torch.utils.data import DataLoader

from nntheory.core.arrays import as_tensor, is_array
from nntheory.core.copies import tensors_held

_GUESSES = 16  # ways of taking integer arguments for features that are tried
_COMPACT = (torch.int16, torch.uint16, torch.uint32)  # token ids are stored so, and read as int64


@dataclass(frozen=True)
class Inputs:
    """The arguments of one call of a model."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors among the arguments."""
        return [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, Tensor)]

    def map(self, function: Callable[[Tensor], Tensor]) -> "Inputs":
        """Return a copy of the arguments, with `function` applied to each tensor in them."""
        if not self.kwargs and all(isinstance(value, Tensor) for value in self.args):
            return Inputs(tuple(map(function, self.args)), {})  # many times as fast as a tree

        def apply(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                return function(leaf)
            if is_array(leaf):
                return copy.deepcopy(leaf)
            # Such as a dataclass that holds a batch, a graph or a language model's cache.
            held = [] if callable(leaf) or isinstance(leaf, DataLoader) else tensors_held(leaf)
            return copy.deepcopy(leaf, {id(t): function(t) for t in held}) if held else leaf

        return Inputs(*tree_map(apply, (self.args, self.kwargs)))

    def feed(self, model: Callable[..., Any]) -> Any:
        """Return the model's output. It gets copies, so it may edit them in place."""
        fresh = self.map(_fresh)
        return model(*fresh.args, **fresh.kwargs)


def read_inputs(
    given: Any, name: str, model: nn.Module, attempt: Callable[[Inputs], object]
) -> Inputs:
    """Return the first reading of `given` on which `attempt`, which runs `model`, succeeds.

    A tuple holds positional arguments and a dict keyword arguments; failing that, either is one
    argument. Arrays, tables and lists of numbers become tensors on the model's device, with
    floating-point numbers in its type. Integers stay integers, as token ids must, unless the model
    runs only with them as features. A vector may be one column. If no reading runs, the
    `ValueError` calls the argument `name`, and quotes the model's own error.

    >>> model = nn.Linear(1, 2)
    >>> read_inputs([1, 2], "x", model, lambda inputs: inputs.feed(model)).args
    (tensor([[1.],
            [2.]]),)
    """
    like = next((t for t in (*model.parameters(), *model.buffers()) if t.is_floating_point()), None)
    errors: list[Exception] = []
    unreadable: list[ValueError] = []

    def convert(leaf: Any) -> Any:
        try:
            return as_tensor(leaf, name) if is_array(leaf) and not torch.is_tensor(leaf) else leaf
        except ValueError as error:  # such as an array of names, which the model may want as it is
            unreadable.append(error)
            return leaf

    given = dict(given) if isinstance(given, Mapping) else given  # such as a tokenizer's output
    # Stacked, a loader's pair of inputs and targets would pass for two samples.
    parts = given if isinstance(given, list | tuple) else ()
    batches = any(
        getattr(part, "ndim", 0) > 1 and (isinstance(given, tuple) or isinstance(part, Tensor))
        for part in parts
    )
    layouts = _layouts(tree_map(convert, given), name, stack=not batches)
    readings = _readings(layouts, torch.zeros((), dtype=torch.float64) if like is None else like)
    # Last, as it was given: for a model that takes arrays.
    for inputs in chain(readings, _spread(given)):
        try:
            attempt(inputs)
        except (Unsupported, Warning, MemoryError):
            raise
        except Exception as error:
            errors.append(error)
        else:
            return inputs
    if unreadable:
        raise unreadable[0]
    # A complaint about a type is most likely about a wrong guess of ours.
    cause = next((error for error in errors[:2] if "dtype" not in str(error)), errors[0])
    shapes = " and ".join(str(tuple(tensor.shape)) for tensor in layouts[0].tensors)
    if shapes:
        miscalled = batches and "TypeError" in repr(cause)
        advice = ". Give its arguments as a tuple or a dict, and no others" if miscalled else ""
        raise ValueError(
            f"the model does not run on {name}, of shape {shapes}: {cause}{advice}"
        ) from cause
    raise ValueError(
        f"the model does not run on {name}, a {type(given).__name__}: {cause}. Pass a tensor, an "
        "array or a DataFrame, or a tuple or dict of the model's arguments"
    ) from cause


class Unsupported(ValueError):
    """The model does something that cannot be examined, whatever its input."""


def _spread(value: Any) -> list[Inputs]:
    """Return the ways in which `value` may be spread over the model's arguments."""
    whole = Inputs((value,), {})
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return [Inputs((), value), whole]
    return [Inputs(value, {}), whole] if type(value) is tuple else [whole]


def _layouts(value: Any, name: str, stack: bool) -> list[Inputs]:
    """Return those ways, and the same with lists of numbers as tensors."""
    layouts = _spread(value)
    spread = layouts[0]
    with suppress(ValueError):
        if stack and isinstance(value, list | tuple | range | int | float):
            # Plain numbers are most likely data, and a list of tensors most likely is not rows.
            place = len(layouts) if spread.tensors else 0
            layouts.insert(place, Inputs((as_tensor(value, name),), {}))
    with suppress(ValueError):
        arguments = (*spread.args, *spread.kwargs.values())
        if any(isinstance(item, list) and item is not value for item in arguments):
            layouts.append(_lists_as_tensors(spread, name))
    return layouts


def _lists_as_tensors(inputs: Inputs, name: str) -> Inputs:
    def convert(item: Any) -> Any:
        return as_tensor(item, name) if isinstance(item, list) else item

    kwargs = {key: convert(item) for key, item in inputs.kwargs.items()}
    return Inputs(tuple(map(convert, inputs.args)), kwargs)


def _readings(layouts: list[Inputs], like: Tensor) -> Iterator[Inputs]:
    def place(tensor: Tensor, as_features: bool = False) -> Tensor:
        dtype = like.dtype if as_features or tensor.is_floating_point() else tensor.dtype
        return _fresh(tensor, like.device, torch.int64 if dtype in _COMPACT else dtype)

    for layout in layouts:
        leaves, spec = tree_flatten((layout.args, layout.kwargs))
        whole = [t for t in layout.tensors if not (t.is_floating_point() or t.is_complex())]
        choices = (chosen for n in range(len(whole) + 1) for chosen in combinations(whole, n))
        readings = []
        for features in map(set, islice(choices, _GUESSES)):
            placed = [place(v, v in features) if isinstance(v, Tensor) else v for v in leaves]
            readings.append(Inputs(*tree_unflatten(placed, spec)))
            yield readings[-1]
        yield layout.map(_fresh)  # in its own types and on its own devices
        if [tensor.ndim for tensor in layout.tensors] == [1]:
            yield from (reading.map(lambda tensor: tensor[:, None]) for reading in readings)


def _fresh(
    tensor: Tensor, device: torch.device | None = None, dtype: torch.dtype | None = None
) -> Tensor:
    """Return a copy with no history. A forward pass may differentiate by it if it could before."""
    with torch.inference_mode(False), torch.enable_grad():
        new = tensor.detach().to(device, dtype, copy=True).requires_grad_(tensor.requires_grad)
        return new if tensor.is_leaf else new.clone()
