"""Activations given by name or as a function."""

from collections.abc import Callable

import torch
from torch import Tensor

from nntheory.core.activations import activation_module

Function = Callable[[Tensor], Tensor]
Activation = str | Function

_EXTRA: dict[str, Function] = {"quadratic": torch.square, "erf": torch.erf}


def activation_function(activation: Activation) -> Function:
    """Return the entrywise function that `activation` names, or `activation` itself."""
    if callable(activation):
        return activation
    if activation in _EXTRA:
        return _EXTRA[activation]
    try:
        return activation_module(activation)
    except ValueError as error:
        raise ValueError(f"{error}, {', '.join(_EXTRA)}, or pass a function") from None


def values_and_slopes(function: Function, points: Tensor) -> Tensor:
    """Return φ and φ′ at `points`, stacked on a new first axis."""
    with torch.inference_mode(False), torch.enable_grad():
        points = points.detach().clone().requires_grad_()
        values = function(points.clone())  # the copy lets an in-place activation through
        if not (isinstance(values, Tensor) and values.requires_grad):
            raise ValueError("the activation has no derivative; write it with torch operations")
        if values.shape != points.shape:
            raise ValueError("the activation changes its argument's shape; it must be entrywise")
        (slopes,) = torch.autograd.grad(values.sum(), points)
    return torch.stack([values.detach(), slopes])
