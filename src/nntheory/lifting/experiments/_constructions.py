"""The paper's existence theorems, carried out on random networks."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from nntheory.core.statistics import Estimate
from nntheory.lifting._certify import SaddleCertificate, certify_saddle
from nntheory.lifting._embeddings import null_embedding, zero_output_lift
from nntheory.lifting._losses import Loss
from nntheory.lifting._network import HypothesisError, network, parts
from nntheory.lifting._rank import jacobian_rank
from nntheory.lifting._roots import find_lifts
from nntheory.lifting._targets import critical_targets, separating_targets
from nntheory.lifting.experiments._examples import Example, gradient_norm

_UNKNOWN = Estimate(math.nan, -math.inf, math.inf)


def random_inputs(samples: int, dimension: int, seed: int) -> Tensor:
    """Return standard normal inputs, which are generic with probability 1."""
    return torch.from_numpy(np.random.default_rng([seed, 0]).normal(size=(samples, dimension)))


def random_network(
    widths: Sequence[int], activation: str | nn.Module = "tanh", *, seed: int
) -> nn.Sequential:
    """Return a network with weights from N(0, 1/fan-in). `widths` runs from input to output."""
    random = np.random.default_rng([seed, 1])
    weights = [random.normal(size=(m, d)) / math.sqrt(d) for d, m in pairwise(widths)]
    return network(weights, activation)


def with_zero_neuron(model: nn.Module, layer: int) -> nn.Sequential:
    """Return the null embedding, or where σ(0) ≠ 0 the same weights without its guarantee."""
    with suppress(HypothesisError):
        return null_embedding(model, layer)
    hidden = enumerate(parts(model)[0][:-1])
    return zero_output_lift(model, [0 * weight[:1] if k == layer else 0 for k, weight in hidden])


def twin_lift(model: nn.Module) -> nn.Sequential:
    """Give each hidden layer an idle copy of its first neuron: critical whenever `model` is."""
    weights, _ = parts(model)
    padded = [nn.functional.pad(weight[:1], (0, 1)) for weight in weights[1:-1]]
    return zero_output_lift(model, [weights[0][:1], *padded])


def is_sample_dependent(narrow: nn.Module, wide: nn.Module, x: Tensor) -> bool:
    """Say whether ranks prove that some targets on `x` make `narrow` critical, but not `wide`."""
    return jacobian_rank(wide, x).low > jacobian_rank(narrow, x).high


@dataclass(frozen=True)
class Construction:
    """An attempt at a sample-dependent saddle. `obstacle` is empty unless it could not be made.

    The gradients' norms are those of the narrow and the wide network: on the targets `y`, and on
    targets that separate the two (NaN if float64 cannot).
    """

    obstacle: str = ""
    y: Tensor | None = None
    proof: SaddleCertificate | None = None
    dependent: bool = False
    lower_gap: Estimate = _UNKNOWN
    higher_gap: Estimate = _UNKNOWN
    gradients: tuple[float, float] = (math.nan, math.nan)
    separated_gradients: tuple[float, float] = (math.nan, math.nan)

    @property
    def succeeded(self) -> bool:
        """Whether the point is proved to be sample-dependent, and a saddle."""
        return self.dependent and self.proof is not None and self.proof.proved


def construct(narrow: nn.Module, wide: nn.Module, x: Tensor, loss: Loss, seed: int) -> Construction:
    """Build targets that make `wide` a saddle, prove it, and build others that it does not fit."""

    def gradients(y: Tensor) -> tuple[float, float]:
        return gradient_norm(narrow, x, y, loss), gradient_norm(wide, x, y, loss)

    try:
        y = critical_targets(wide, x, loss=loss, seed=seed)
        proof = certify_saddle(wide, x, y, loss=loss, seed=seed)
    except HypothesisError as error:
        return Construction(str(error))
    if not math.isfinite(proof.shift):
        return Construction("the conditions for criticality were not proved independent")
    separated = (math.nan, math.nan)
    with suppress(HypothesisError):
        separated = gradients(separating_targets(narrow, wide, x, loss=loss, seed=seed))
    dependent, gaps = is_sample_dependent(narrow, wide, x), (proof.lower_gap, proof.higher_gap)
    return Construction("", y, proof, dependent, *gaps, gradients(y), separated)


def special_lift(narrow: nn.Module, x: Tensor, seed: int) -> Example:
    """Make `narrow` critical on `x`, then put the new neuron at a root of φ.

    Random segments are searched until one crosses a root; with two inputs or more, most do.
    """
    y = critical_targets(narrow, x, seed=seed)
    random = np.random.default_rng([seed, 2])
    for _ in range(100):
        start, end = random.normal(size=(2, x.shape[1]))
        with suppress(HypothesisError):  # φ may be too small to see on a short segment
            for lift in find_lifts(narrow, x, y, start, end):
                if not lift.multiple:
                    return Example(lift.model, x, y)
    raise HypothesisError("no segment crossed a root of φ; use two inputs or more")
