"""The chapter "Critical points that ignore the sample": embeddings, and points beyond them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

import torch
from torch import Tensor, nn

from nntheory.core.seeds import derive, torch_generator
from nntheory.lifting._balls import balls, independent_columns
from nntheory.lifting._embeddings import null_embedding, zero_output_lift
from nntheory.lifting._losses import SQUARED
from nntheory.lifting._network import HypothesisError, network, parts
from nntheory.lifting._targets import critical_targets
from nntheory.lifting.experiments.shared import Example, random_inputs, random_network


class CentredSigmoid(nn.Module):
    """The sigmoid, lowered by ½ so that σ(0) = 0."""

    def forward(self, z: Tensor) -> Tensor:
        """Return σ(z) − ½."""
        return z.sigmoid() - 0.5


def critical_network(widths: Sequence[int], activation: str, trial: int, seed: int) -> Example:
    """Return one trial's random network, with N + 4 random inputs on which it is critical."""
    model = random_network(widths, activation, seed=derive(seed, "network", trial))
    samples = sum(weight.numel() for weight in model.parameters()) + 4
    x = random_inputs(samples, widths[0], derive(seed, "inputs", trial))
    return Example(model, x, critical_targets(model, x, seed=derive(seed, "residual", trial)))


@torch.enable_grad()
def rounding_level(model: nn.Module, x: Tensor, y: Tensor, seed: int) -> float:
    """Return how far ∇R moves when each weight and target changes in its last bits.

    This is what the network makes of rounding errors. It is a difference of two gradients, so it
    does not depend on whether they are small.
    """
    weights, activation = parts(model)
    generator = torch_generator(seed)

    def gradient(jolt: float) -> Tensor:
        *moved, targets = (
            exact * (1 + jolt * torch.randn(exact.shape, generator=generator).sign().double())
            for exact in (*weights, y)
        )
        copy = network(moved, activation)
        pieces = torch.autograd.grad(SQUARED(copy(x), targets), list(copy.parameters()))
        return nn.utils.parameters_to_vector(pieces)

    unmoved = gradient(0)
    return max(float((gradient(2.0**-51) - unmoved).norm()) for _ in range(3))


def with_zero_neuron(model: nn.Module, layer: int) -> nn.Sequential:
    """Return the null embedding, or where σ(0) ≠ 0 the same weights without its guarantee."""
    with suppress(HypothesisError):
        return null_embedding(model, layer)
    hidden = enumerate(parts(model)[0][:-1])
    return zero_output_lift(model, [0 * weight[:1] if k == layer else 0 for k, weight in hidden])


def embedding_traces(weight: Tensor) -> int:
    """Count, exactly, the zero rows and the pairs of parallel rows of a weight matrix.

    A layer that has just been given a null neuron or a split one has at least one of these.
    """
    columns = balls(weight.T)
    zero = sum(not row.any() for row in weight)
    pairs = combinations(range(len(weight)), 2)
    return zero + sum(len(independent_columns(columns[:, list(pair)])) < 2 for pair in pairs)
