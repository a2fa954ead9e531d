"""Weights that are computed from a stored tensor in a way that a split can follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from nntheory.embedding._tracing.calls import Call

_SAME = {"to", "type", "type_as", "float", "double", "contiguous", "clone", "detach", "data"}


@dataclass(frozen=True)
class Weight:
    """The tensor `name`, perhaps pruned or weight-normed, times a number, and transposed."""

    name: str
    trained: bool  # a parameter, as opposed to a buffer
    mask: str = ""
    gain: str = ""  # g in g·v/‖v‖, which has an entry for each slice along `axis`
    axis: int = -1  # −1: one norm for the whole tensor
    transposed: bool = False

    @property
    def names(self) -> list[str]:
        return [name for name in (self.name, self.mask, self.gain) if name]

    def value(self, tensors: Mapping[str, Tensor]) -> Tensor:
        """Return the weight that the stored `tensors` stand for."""
        if self.gain:
            return torch._weight_norm(tensors[self.name], tensors[self.gain], self.axis)
        return tensors[self.name] * tensors[self.mask]

    def store(self, value: Tensor, near: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return tensors that stand for `value`; what that leaves open is taken from `near`."""
        stored = near[self.name]
        if self.mask:
            mask = near[self.mask].to(stored)
            return {self.name: torch.where(mask != 0, value / mask, stored)}
        size, length = (torch.norm_except_dim(t, 2, self.axis) for t in (value, stored))
        gain = torch.where(near[self.gain] < 0, -size, size)
        direction = torch.where(size > 0, value * length.where(length > 0, 1) / gain, stored)
        return {self.name: direction, self.gain: gain}


def derive(call: Call, find: Callable[[Any], Weight | None]) -> Weight | None:
    """Return the weight that `call` computes, if it is one of the kinds above."""
    if call.edited is not None or not isinstance(call.result, Tensor):
        return None
    first, second = call.input, call.argument(1, "other")
    if call.name in {"mul", "rmul", "multiply"} and getattr(find(second), "trained", False):
        first, second = (first, second) if _is_number(second) else (second, first)
    if (weight := find(first)) is None:
        return None
    if call.name in _SAME:
        return weight
    swaps = call.name == "transpose" and (call.argument(1, "dim0") - call.argument(2, "dim1")) % 2
    if first.ndim == 2 and (swaps or call.name in {"t", "T", "mT"}):
        return replace(weight, transposed=not weight.transposed)
    if call.name in {"mul", "rmul", "multiply", "div", "truediv"} and _is_number(second):
        return None if call.kwargs.get("rounding_mode") else weight
    other = find(second)
    if other is None or not weight.trained or not (_is_plain(weight) and _is_plain(other)):
        return None
    if call.name in {"mul", "multiply"} and not other.trained and first.shape == second.shape:
        return replace(weight, mask=other.name)
    if call.name == "weight_norm":
        return replace(weight, gain=other.name, axis=call.argument(2, "dim", 0))
    return None


def _is_plain(weight: Weight) -> bool:
    return weight == Weight(weight.name, weight.trained)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, Tensor) and value.ndim == 0)
