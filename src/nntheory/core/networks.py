"""Small networks, built from a seed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import nn

from nntheory.core.activations import activation_module
from nntheory.core.seeds import seeded


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put `model` in evaluation mode inside the block, then restore each submodule's mode."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def mlp(
    widths: Sequence[int],
    activation: str = "relu",
    *,
    seed: int,
    bias: bool = True,
    dtype: torch.dtype = torch.float64,
) -> nn.Sequential:
    """Return a multilayer perceptron with PyTorch's default initialisation.

    `widths` runs from input to output. The linear layers are named "0", "2", "4", …

    >>> sum(p.numel() for p in mlp([2, 3, 1], seed=0, bias=False).parameters())
    9
    """
    if len(widths) < 2 or min(widths) < 1:
        raise ValueError(f"widths must hold at least two positive numbers, not {list(widths)}")
    layers: list[nn.Module] = []
    with seeded(seed):
        for fan_in, fan_out in pairwise(widths):
            layers += [nn.Linear(fan_in, fan_out, bias, dtype=dtype), activation_module(activation)]
    return nn.Sequential(*layers[:-1])
