"""Small networks, built from a seed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import pairwise

import torch
from torch import nn

from nntheory.core.activations import activation_module
from nntheory.core.arguments import as_count
from nntheory.core.seeds import seeded

_NORMS = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm}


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
    seed: int | None,
    bias: bool = True,
    dtype: torch.dtype = torch.float64,
    norm: str | None = None,
    dropout: float = 0,
) -> nn.Sequential:
    """Return a multilayer perceptron with PyTorch's default initialisation.

    `widths` runs from input to output. The linear layers are named "0", "2", "4", …, unless
    there is a `norm` ("batch" or "layer") before each activation, or `dropout` after it.
    With `seed=None` the draws come from torch's global generator.

    >>> sum(p.numel() for p in mlp([2, 3, 1], seed=0, bias=False).parameters())
    9
    """
    if len(widths) < 2 or min(widths) < 1:
        raise ValueError(f"widths must hold at least two positive numbers, not {list(widths)}")
    widths = [as_count(width, "each of widths") for width in widths]
    if norm is not None and norm not in _NORMS:
        raise ValueError(f"unknown norm {norm!r}; choose batch or layer")
    with nullcontext() if seed is None else seeded(seed):
        linear = [nn.Linear(*sizes, bias, dtype=dtype) for sizes in pairwise(widths)]
    model = nn.Sequential(linear[0])
    for layer in linear[1:]:
        if norm is not None:
            model.append(_NORMS[norm](layer.in_features, dtype=dtype))
        model.append(activation_module(activation))
        if dropout:
            model.append(nn.Dropout(dropout))
        model.append(layer)
    return model
