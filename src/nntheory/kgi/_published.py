"""The networks from which the paper's authors started their fitting runs."""

import math
from itertools import pairwise

import torch
from torch import nn

from nntheory.core.activations import activation_module
from nntheory.core.arguments import as_count, as_seed
from nntheory.core.seeds import seeded

_PERTURBATION = 0.2
# The bounds of x̂ in the first layer, and in the others.
_BOUNDS = {
    "relu": ((0.2, 0.8), (0.2, 0.8)),
    "leaky_relu": ((0.2, 0.8), (0.2, 0.8)),
    "gelu": ((0.0, 1.0), (0.0, 1.0)),
    "tanh": ((0.2, 0.8), (-0.8, 0.8)),
}


@torch.no_grad()
def published_network(
    inputs: int, width: int, hidden: int, activation: str, *, seed: int, gather: bool
) -> nn.Sequential:
    """Return the authors' own starting network for `seed`, with KGI if `gather`.

    Their size (`width`, `hidden`) has `hidden` + 1 activated layers, and one output. The weights
    are theirs up to rounding, because this makes their draws: in float32, in their order and from
    one generator. For a network of your own, use `initialize_`.

    >>> [type(layer).__name__ for layer in published_network(1, 25, 0, "relu", seed=0, gather=True)]
    ['Linear', 'ReLU', 'Linear']
    """
    if activation not in _BOUNDS:
        raise ValueError(f"activation must be one of {', '.join(_BOUNDS)}, not {activation!r}")
    depth = as_count(hidden, "hidden", 0) + 1
    widths = [as_count(inputs, "inputs"), *[as_count(width, "width")] * depth, 1]
    with seeded(as_seed(seed)):
        layers = [
            nn.Linear(*sizes, dtype=torch.float32, device="cpu") for sizes in pairwise(widths)
        ]
        for index, layer in enumerate(layers):
            layer.weight.mul_(math.sqrt(3))
            layer.bias.mul_(math.sqrt(3))
            if gather:
                low, high = _BOUNDS[activation][index > 0]
                point = low + (high - low) * torch.rand_like(layer.weight[0])
                # Weight mode with η = 1 changes each row along x̂ only.
                shift = (layer.weight @ point + layer.bias).outer(point) / (point @ point)
                layer.weight.sub_((1 - _PERTURBATION) * shift)
    chain = [part for layer in layers for part in (layer, activation_module(activation))]
    return nn.Sequential(*chain[:-1])
