"""The initialisation that the paper starts from and compares with."""

import math

import torch
from torch import nn

from nntheory.kgi._layers import Layer
from nntheory.kgi._placement import uniform


def baseline_(model: nn.Module, *, generator: torch.Generator) -> None:
    """Draw every linear and convolutional layer's weights and biases from U(±√(3/fan-in)).

    This is PyTorch's default times √3, and gives a weight the variance 1/fan-in.

    >>> layer = nn.Linear(12, 500)
    >>> baseline_(layer, generator=torch.Generator().manual_seed(0))
    >>> round(layer.weight.max().item(), 2)
    0.5
    """
    for layer in model.modules():
        if isinstance(layer, Layer):
            reach = math.sqrt(3 / layer.weight[0].numel())
            for parameter in layer.parameters(recurse=False):
                parameter.detach().copy_(reach * (2 * uniform(parameter.shape, generator) - 1))
