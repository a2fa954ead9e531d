"""One call of a torch function, and what can be told from it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import torch
from torch import Tensor

DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout"}
LINEAR = re.compile(r"linear|conv(_transpose)?\dd|matmul|(add|b)?mm|einsum|scaled_dot_\w+")
_IN_PLACE = re.compile(r"\w*[^_]_|__(i(add|sub|mul|truediv|div|pow|and|or)|set|setitem)__")


@dataclass(frozen=True)
class Call:
    """One call of a torch function, and the module that made it."""

    function: Callable[..., Any] | None
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any = None
    module: str = ""
    place: str = ""  # the module, in words
    in_hook: bool = False

    def argument(self, position: int, keyword: str, default: Any = None) -> Any:
        if position < len(self.args):
            return self.args[position]
        return self.kwargs.get(keyword, default)

    @property
    def input(self) -> Any:
        return self.argument(0, "input")

    @property
    def edited(self) -> Any:
        """The argument that the call changes in place, if any."""
        if self.kwargs.get("inplace") or _IN_PLACE.fullmatch(
            getattr(self.function, "__name__", "")
        ):
            return self.input
        return self.kwargs.get("out")

    def __str__(self) -> str:
        return f"{self.name} in {self.place}"


def name_of(function: Any) -> str:
    """Return a torch function's name, without the underscores of an operator or in-place form."""
    name = getattr(function, "__name__", "")
    if name in {"__get__", "__set__"}:  # an attribute, such as .T
        name = getattr(function.__self__, "__name__", name)
    return name.strip("_")


def in_custom_function() -> bool:
    """Say whether this is the forward pass of an `autograd.Function`, whose backward is its own."""
    return not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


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


def values_of(tensor: Tensor) -> Tensor:
    """Return a tensor's numbers, which can be looked at even inside `torch.func.vmap`."""
    with torch._C._DisableFuncTorch():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return tensor.detach()


def tensors_in(value: Any) -> Iterator[Tensor]:
    """Yield the tensors in nested tuples, lists, mappings and result objects."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from tensors_in(list(value.values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from tensors_in(item)
    elif isinstance(value, torch.distributions.Distribution):
        yield from tensors_in(vars(value))
    elif callable(value):
        return
    elif is_dataclass(value):
        yield from tensors_in([getattr(value, field.name, None) for field in fields(value)])
    elif hasattr(value, "__dict__"):
        yield from (item for item in vars(value).values() if isinstance(item, Tensor))
