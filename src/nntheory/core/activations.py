"""Activation functions by name."""

from collections.abc import Callable

from torch import nn

_MODULES: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "softplus": lambda: nn.Softplus(threshold=40),  # the default, 20, leaves a jump of 2e-9
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "identity": nn.Identity,
}


def activation_module(name: str) -> nn.Module:
    """Return a new module for the activation called `name`. The leaky ReLU's slope is 0.01.

    >>> activation_module("tanh")
    Tanh()
    """
    if name not in _MODULES:
        raise ValueError(f"unknown activation {name!r}; choose one of {', '.join(_MODULES)}")
    return _MODULES[name]()
