"""A scratch copy of a model, run while every torch function that it calls is watched."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from nntheory.core.networks import seeded
from nntheory.embedding._map import named_tensors, rebuild

DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout"}


@dataclass(frozen=True)
class Call:
    """One call of a torch function, and the module that made it."""

    function: Callable[..., Any]
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any = None
    module: str = ""
    place: str = ""  # the module, in words

    def argument(self, position: int, keyword: str, default: Any = None) -> Any:
        if position < len(self.args):
            return self.args[position]
        return self.kwargs.get(keyword, default)

    @property
    def input(self) -> Any:
        return self.argument(0, "input")


class ForwardError(ValueError):
    """The model raised an error."""


class Probe:
    """A copy of a model and its example input, in float64 if the model runs in it."""

    def __init__(self, model: nn.Module, example_input: Any) -> None:
        if any(map(nn.parameter.is_lazy, named_tensors(model).values())):
            raise ValueError(
                "the model has lazy layers; call it once, so that they get their sizes"
            )
        if isinstance(example_input, Mapping):
            example_input = dict(example_input)  # such as a tokenizer's output
        example_input = tree_map_only(Tensor, _not_blank, example_input)
        self.double = True
        try:
            self.model = self.copy(model)
            self.input = tree_map_only(Tensor, _doubled, example_input)
            self.run(self.model, training=False)
        except (
            ForwardError,
            TypeError,
        ):  # the model casts to float32, or its device has no float64
            self.double = False
            self.model, self.input = self.copy(model), example_input
            try:
                self.run(self.model, training=False)
            except ForwardError as error:
                raise ValueError(
                    f"the model does not run on example_input: {error}. Pass a tensor, "
                    "a tuple of positional arguments or a dict of keyword arguments"
                ) from error
        self.modes = [False, True]  # some layers, such as an auxiliary head, run only in training
        try:
            self.run(self.model, training=True)
        except ForwardError:  # training may need more than the example, such as labels
            self.modes = [False]

    def copy(self, model: nn.Module) -> nn.Module:
        """Return a scratch copy of `model` in the probe's precision."""
        scratch = rebuild(model, {})
        return scratch.double() if self.double else scratch

    def call(self, model: nn.Module) -> Any:
        """Return the output of `model` on the example."""
        inputs = tree_map_only(Tensor, Tensor.clone, self.input)
        devices = {tensor.device for tensor in model.parameters() if tensor.is_cuda}
        with torch.random.fork_rng(list(devices)), seeded(0), torch.no_grad():
            if isinstance(inputs, Mapping):
                return model(**inputs)
            return model(*inputs) if type(inputs) is tuple else model(inputs)

    def run(
        self, model: nn.Module, training: bool, watch: Callable[[Call], None] = lambda call: None
    ) -> Any:
        """Return the output of `model`, with dropout off and no ReLU able to give zero."""
        model.train(training)
        watcher = _Watcher(watch)
        with ExitStack() as stack:
            for name, module in model.named_modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm | nn.MultiheadAttention):
                    module.eval()  # a batch of one must do, and attention hides its dropout
                if name and not isinstance(module, torch.jit.ScriptModule):
                    stack.enter_context(
                        module.register_forward_pre_hook(partial(watcher.enter, name))
                    )
                    stack.enter_context(module.register_forward_hook(watcher.leave))
            try:
                with watcher:
                    return self.call(model)
            except Exception as error:
                raise ForwardError(f"{watcher.places[-1][1]} raises {error!r}") from error


class _Watcher(TorchFunctionMode):
    def __init__(self, watch: Callable[[Call], None]) -> None:
        super().__init__()
        self.watch = watch
        self.places = [("", "the model's forward")]

    def enter(self, name: str, module: nn.Module, _: Any) -> None:
        self.places.append((name, f"{name!r} ({type(module).__name__})"))

    def leave(self, *_: Any) -> None:
        self.places.pop()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name  # an attribute, such as .T
        pending = Call(func, name.strip("_"), args, kwargs, None, *self.places[-1])
        if pending.name in DROPOUTS:
            result = pending.input
        elif is_rectifier(pending):
            # max(z, −z/2) is homogeneous and never negative, like ReLU, but no unit is dead.
            result = functional.leaky_relu(pending.input, -0.5)
            if name.endswith("_") or kwargs.get("inplace"):
                result = pending.input.copy_(result)
        else:
            result = func(*args, **kwargs)
        self.watch(replace(pending, result=result))
        return result


def is_rectifier(call: Call) -> bool:
    """Say whether the call is max(z, 0), under any of its names."""
    if not (isinstance(call.input, Tensor) and call.input.is_floating_point()):
        return False
    if call.name in {"clamp", "clip", "clamp_min"}:
        return is_zero(call.argument(1, "min")) and call.argument(2, "max") is None
    if call.name == "threshold":
        return is_zero(call.argument(1, "threshold")) and is_zero(call.argument(2, "value"))
    if call.name == "leaky_relu":
        return is_zero(call.argument(1, "negative_slope"))
    return call.name == "relu"


def is_zero(value: Any) -> bool:
    """Say whether `value` is the constant 0."""
    return isinstance(value, int | float) and value == 0


def tensors_in(value: Any) -> Iterator[Tensor]:
    """Yield the tensors in nested tuples, lists, mappings and result objects."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from tensors_in(list(value.values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from tensors_in(item)
    elif is_dataclass(value) and not isinstance(value, nn.Module):
        yield from tensors_in([getattr(value, field.name, None) for field in fields(value)])
    elif hasattr(value, "__dict__") and not callable(value):
        yield from (item for item in vars(value).values() if isinstance(item, Tensor))


def _doubled(tensor: Tensor) -> Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def _not_blank(tensor: Tensor) -> Tensor:
    """Replace an input of zeros, which silences a network without biases, by noise."""
    if not tensor.is_floating_point() or tensor.any():
        return tensor.detach()
    return torch.rand(tensor.shape, generator=torch.Generator().manual_seed(0)).to(tensor)
