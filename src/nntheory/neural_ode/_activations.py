"""Activations given by name or as a function."""

from collections.abc import Callable

import torch
from torch import Tensor

from nntheory.core.activations import activation_module
from nntheory.core.seeds import seeded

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


def require_entrywise(function: Function) -> None:
    """Raise unless `function` gives each number a value that depends on that number alone."""
    points = torch.linspace(-2, 2, 12, dtype=torch.float64).view(3, 4)
    try:
        with seeded(0):  # in case it draws, which is refused below
            together = values_and_slopes(function, points)
            apart = [values_and_slopes(function, point.view(1, 1)) for point in points.flatten()]
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"the activation fails on a float64 tensor ({error}); pass a torch function such as "
            "torch.tanh, or a float64 module such as nn.PReLU().double()"
        ) from error
    if not torch.allclose(together.flatten(1), torch.cat(apart, dim=1)[..., 0], equal_nan=True):
        raise ValueError("the activation mixes its entries or is random; it must be entrywise")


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
