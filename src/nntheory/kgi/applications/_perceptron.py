"""Perceptrons, built in two steps so that the layers can be initialised in between."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn


def linear_layers(widths: Sequence[int]) -> nn.ModuleList:
    if min(widths) < 1:
        raise ValueError(f"every width must be at least 1, not {list(widths)}")
    return nn.ModuleList(nn.Linear(fan_in, fan_out) for fan_in, fan_out in pairwise(widths))


def with_relu(
    layers: nn.ModuleList, *, batch_norm: bool = False, dropout: float = 0
) -> nn.Sequential:
    """Chain `layers`, with a ReLU after each but the last."""
    model = nn.Sequential()
    for layer in layers[:-1]:
        model.append(layer)
        if batch_norm:
            model.append(nn.BatchNorm1d(len(layer.get_parameter("bias"))))
        model.append(nn.ReLU())
        if dropout:
            model.append(nn.Dropout(dropout))
    return model.append(layers[-1])
