"""The initialisation that the paper starts from and compares with."""

import math

import torch
from torch import Tensor, nn

from nntheory.core.copies import require_model
from nntheory.kgi._layers import Layer, assignments, probing, settle, weight_of
from nntheory.kgi._placement import chosen_generator, uniform


def baseline_(
    model: nn.Module, *, generator: torch.Generator | None = None, seed: int | None = None
) -> None:
    """Draw every linear and convolutional layer's weights and biases from U(±√(3/fan-in)).

    This is PyTorch's default times √3, and gives a weight the variance 1/fan-in. A pruned layer
    keeps its mask. The draws are fixed as for `initialize_`.

    >>> layer = nn.Linear(12, 500)
    >>> baseline_(layer, seed=0)
    >>> round(layer.weight.max().item(), 2)
    0.5
    """
    require_model(model)
    generator = chosen_generator(seed, generator)
    layers = {name: layer for name, layer in model.named_modules() if isinstance(layer, Layer)}
    with probing(model):
        shapes = {
            (name, part): tensor.shape
            for name, layer in layers.items()
            for part, tensor in (("weight", weight_of(layer)), ("bias", layer.bias))
            if tensor is not None
        }
    drawn: dict[Tensor, Tensor] = {}
    for (name, part), shape in shapes.items():
        reach = math.sqrt(3 / shapes[name, "weight"][1:].numel())
        values = reach * (2 * uniform(shape, generator) - 1)
        pruned = hasattr(layers[name], f"{part}_mask")
        new = assignments(layers[name], f"{part}_orig" if pruned else part, values)
        if not new:
            raise ValueError(
                f"the {part} of layer {name!r} is computed from other parameters, and cannot be "
                "drawn; call baseline_ before you add the parametrisation"
            )
        drawn |= new
    for parameter, values in drawn.items():
        parameter.detach().copy_(values)
    settle(model)
