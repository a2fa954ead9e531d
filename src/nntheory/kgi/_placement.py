"""The formulas that move one layer's knots. They compute in float64 and change nothing."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nntheory.core.seeds import torch_generator
from nntheory.kgi._layers import Layer, Norm, as_rows, weight_of

Box = tuple[Tensor, Tensor]

# Weight mode adds a term of norm ‖b₀‖/‖x̂‖, which may be at most this many times ‖W₀‖.
LARGEST_GROWTH = 10


@dataclass(frozen=True)
class Placement:
    """What `initialize_` did to one layer.

    `parameter` is the one that changed, "weight" or "bias" (the β of a normalisation layer).
    `point` is where the knots were gathered: x̂, shaped like one input or patch; a row of such
    points for each neuron, in neuron mode; or each neuron's ẑ, in a normalisation layer. It is
    None where the points were examples. `note` says why a layer did not get the mode asked for,
    or why its knots may lie elsewhere.
    """

    parameter: str
    point: Tensor | None
    note: str = ""


Proposal = tuple[Placement, Tensor]


def exact(values: Tensor) -> Tensor:
    """Return `values` in float64 on the CPU, which is where the formulas are evaluated."""
    return values.detach().cpu().double()


def uniform(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Draw from U(0, 1), the same numbers whatever the model's dtype and device."""
    return exact(
        torch.rand(shape, generator=generator, device=generator.device, dtype=torch.float64)
    )


def chosen_generator(seed: int | None, generator: torch.Generator | None) -> torch.Generator:
    """Return the source of draws: by default a copy of the global one, which stays as it is."""
    if seed is not None and generator is not None:
        raise ValueError("pass seed or generator, not both")
    if not isinstance(generator, torch.Generator | None):
        raise ValueError(f"generator must be a torch.Generator, not {generator!r}; or pass seed")
    if seed is not None:
        return torch_generator(seed)
    return generator or torch.Generator().set_state(torch.get_rng_state())


def input_size(layer: Layer) -> int:
    """Return the number of input features or channels."""
    return weight_of(layer).shape[1] * getattr(layer, "groups", 1)


def data_box(layer: Layer, inputs: Tensor) -> Box:
    """Return each input feature's range, with both ends moved in by a tenth of it."""
    low, high = map(exact, as_rows(layer, inputs).aminmax(dim=0))
    return low + 0.1 * (high - low), high - 0.1 * (high - low)


def _draw(layer: Layer, box: Box, generator: torch.Generator, *count: int) -> Tensor:
    kernel = weight_of(layer).shape[2:]
    low, high = (end.reshape(-1, *[1] * len(kernel)) for end in box)
    return low + (high - low) * uniform((*count, input_size(layer), *kernel), generator)


def through_point(
    layer: Layer, box: Box, mode: str, perturbation: float, eta: float, generator: torch.Generator
) -> Proposal | str:
    """Propose a weight or bias with Wx̂ + b = λ(W₀x̂ + b₀), or say why there is none."""
    point = _draw(layer, box, generator)
    groups = getattr(layer, "groups", 1)
    # Each group of a convolution is a linear layer on its own share of the patch.
    weight = exact(weight_of(layer)).reshape(groups, len(weight_of(layer)) // groups, -1)
    x = point.reshape(groups, -1, 1)
    bias = torch.zeros_like(weight[..., :1])
    if layer.bias is not None:
        bias = exact(layer.bias).reshape_as(bias)

    note = ""
    if mode == "weight":
        length = x.norm(dim=1, keepdim=True)
        growth = bias.norm(dim=1, keepdim=True) / length
        if not (growth <= LARGEST_GROWTH * weight.norm(dim=(1, 2), keepdim=True)).all():
            note = "the point is too near zero for weight mode, whose weights would be huge"
        elif x.shape[1] == 1 and not bias.all():
            note = "with one input and a zero bias, weight mode would only shrink the weights"
        else:
            direction = x / length
            across = weight - (weight @ direction) * direction.mT
            gathered = eta * across - bias / length * direction.mT
            return Placement("weight", point), gathered.lerp(weight, perturbation)
    if layer.bias is None:
        return f"it has no bias, and {note}" if note else "it has no bias; use weight mode"
    return Placement("bias", point, note), (-weight @ x).lerp(bias, perturbation)


def through_own_points(layer: Layer, box: Box, generator: torch.Generator) -> Proposal:
    """Propose biases that put each neuron's hyperplane through its own point of the box."""
    neurons, groups = len(weight_of(layer)), getattr(layer, "groups", 1)
    points = _draw(layer, box, generator, neurons)
    index = torch.arange(neurons)
    seen = points.reshape(neurons, groups, -1)[index, index // (neurons // groups)]
    return Placement("bias", points), -(exact(weight_of(layer)).flatten(1) * seen).sum(1)


def through_examples(module: Layer | Norm, inputs: Tensor, generator: torch.Generator) -> Proposal:
    """Propose biases that make each neuron's output zero on its own random example."""
    assert module.bias is not None
    outputs = as_rows(module, module.forward(inputs))
    examples, neurons = outputs.shape
    # No example is used twice while another is unused, as two knots there would count as one.
    order = uniform((math.ceil(neurons / examples), examples), generator).argsort()
    chosen = outputs[order.flatten()[:neurons], torch.arange(neurons)]
    return Placement("bias", None), exact(module.bias).flatten() - exact(chosen)


def through_beta(norm: Any, perturbation: float, generator: torch.Generator) -> Proposal:
    """Propose β with γẑ + β = λ(γẑ + β₀), for a ẑ drawn from U(−1, 1) for each neuron."""
    gamma, beta = exact(norm.weight), exact(norm.bias)
    point = 2 * uniform(gamma.shape, generator) - 1
    return Placement("bias", point), (-gamma * point).lerp(beta, perturbation)
