"""What two or more of the chapters on critical lifting need: examples, proofs and thresholds."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from flint import ctx
from torch import Tensor, nn

from nntheory.core.seeds import derive
from nntheory.core.statistics import Estimate
from nntheory.lifting._balls import MAX_BITS, balls, derivatives, enclosure, matrix
from nntheory.lifting._certify import SaddleCertificate, certify_saddle, exact_targets
from nntheory.lifting._embeddings import zero_output_lift
from nntheory.lifting._jacobian import MAX_ENTRIES, linearise
from nntheory.lifting._landscape import Landscape
from nntheory.lifting._losses import SQUARED, Loss
from nntheory.lifting._network import HypothesisError, as_matrix, network, parts
from nntheory.lifting._rank import Rank, jacobian_rank
from nntheory.lifting._targets import critical_targets, separating_targets

_UNKNOWN = Estimate(math.nan, -math.inf, math.inf)


@dataclass(frozen=True)
class Example:
    """A network and a sample."""

    model: nn.Sequential
    x: Tensor
    y: Tensor

    def at(self, *theta: float) -> "Example":
        """Return the same sample with the tanh network θ = (a₁, w₁, a₂, w₂, …)."""
        return Example(tanh_network(*theta), self.x, self.y)


def tanh_network(*theta: float) -> nn.Sequential:
    """Return x ↦ Σ aₖ·tanh(wₖx), for θ = (a₁, w₁, a₂, w₂, …)."""
    return network([[[w] for w in theta[1::2]], [list(theta[::2])]])


def zero_input() -> Example:
    """Return θ = (1, 1, 0, ½) on a sample whose only residual sits on the input 0, so φ ≡ 0."""
    model, x = tanh_network(1, 1, 0, 0.5), as_matrix((0, 0.5, 1, 2), "x")
    return Example(model, x, model(x).detach() - (x == 0).double())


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


@torch.enable_grad()
def gradient_norm(
    model: nn.Module, x: Tensor, y: Tensor, loss: Callable[[Tensor, Tensor], Tensor] = SQUARED
) -> float:
    """Return ‖∇R‖, by automatic differentiation."""
    return float(Landscape(model, x, y, loss).gradient.norm())


def phi(example: Example, w: Tensor) -> Tensor:
    """Return φ(w) = Σ eᵢ·tanh(w·xᵢ), with e = H − y, at each entry of `w`."""
    residual = example.model(example.x).detach() - example.y
    return torch.tanh(w[..., None] * example.x[:, 0]) @ residual[:, 0]


def loss_change(example: Example, w: Tensor, a: Tensor) -> Tensor:
    """Return the change in R, 2a·φ(w) + a²‖s‖², on adding the neuron a·tanh(wx)."""
    signal = torch.tanh(w[..., None] * example.x[:, 0])
    return 2 * a * phi(example, w) + a**2 * (signal**2).sum(-1)


def hessian_minors(
    example: Example, coordinates: Sequence[int], *, degenerate: bool = False
) -> list[Estimate]:
    """Enclose the leading minors of a block of the Hessian, at the exact critical point.

    `coordinates` index θ = (a₁, w₁, a₂, w₂, …). By Sylvester's criterion, the block is positive
    definite exactly when every minor is positive.
    """
    weights, activation = parts(example.model)
    with ctx.workprec(256):
        point = linearise(weights, activation, example.x, degenerate=degenerate)
        e = (point.outputs - exact_targets(point, example.y, SQUARED))[:, 0]
        x, a = balls(example.x)[:, 0], balls(weights[1])[0]
        value, slope, bend = derivatives(activation, balls(weights[0]) * x, 2)
        rows = np.array([row for k in range(len(a)) for row in (value[k], x * slope[k] * a[k])])
        half = rows @ rows.T
        for k in range(len(a)):
            half[[2 * k, 2 * k + 1], [2 * k + 1, 2 * k]] += (e * x * slope[k]).sum()
            half[2 * k + 1, 2 * k + 1] += a[k] * (e * x * x * bend[k]).sum()
        block = 2 * half[np.ix_(coordinates, coordinates)]
        return [enclosure(matrix(block[:k, :k]).det()) for k in range(1, len(block) + 1)]


def least(estimates: Sequence[Estimate]) -> Estimate:
    """Return an interval that holds the least of the values."""
    ends = np.array([[each.value, each.low, each.high] for each in estimates])
    return Estimate(*ends.min(axis=0).tolist())


def greatest(estimates: Sequence[Estimate]) -> Estimate:
    """Return an interval that holds the greatest of the values."""
    ends = np.array([[each.value, each.low, each.high] for each in estimates])
    return Estimate(*ends.max(axis=0).tolist())


def excess(threshold: Estimate, stated: int) -> Estimate:
    """Return a measured threshold less a stated one."""
    return Estimate(threshold.value - stated, threshold.low - stated, threshold.high - stated)


def is_sample_dependent(narrow: nn.Module, wide: nn.Module, x: Tensor) -> bool:
    """Say whether ranks prove that some targets on `x` make `narrow` critical, but not `wide`."""
    return jacobian_rank(wide, x).low > jacobian_rank(narrow, x).high


def is_undecided(proof: SaddleCertificate) -> bool:
    """Say whether a proof ran out of precision, as opposed to finding a gap of the wrong sign."""
    gaps = proof.lower_gap, proof.higher_gap
    return not proof.proved and any(gap.low < 0 < gap.high for gap in gaps)


@dataclass(frozen=True)
class Construction:
    """An attempt at a sample-dependent saddle. `obstacle` says why it was left undecided.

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

    entries = sum(weight.numel() for weight in wide.parameters()) * len(x) * len(parts(wide)[0][-1])
    if entries > MAX_ENTRIES:
        return Construction(
            f"the Jacobian has {entries:,} entries, and the limit is {MAX_ENTRIES:,}"
        )
    try:
        y = critical_targets(wide, x, loss=loss, seed=derive(seed, "saddle"))
        proof = certify_saddle(wide, x, y, loss=loss, seed=derive(seed, "witness"))
    except HypothesisError as error:
        return Construction(str(error))
    if not math.isfinite(proof.shift):
        return Construction("the conditions for criticality were not proved independent")
    separated = (math.nan, math.nan)
    with suppress(HypothesisError):
        others = separating_targets(narrow, wide, x, loss=loss, seed=derive(seed, "separating"))
        separated = gradients(others)
    small, large = jacobian_rank(narrow, x), jacobian_rank(wide, x)
    dependent = large.low > small.high
    undecided = is_undecided(proof) or (not dependent and large.high > small.low)
    obstacle = f"the intervals were still too wide at {MAX_BITS:,} bits" if undecided else ""
    gaps = proof.lower_gap, proof.higher_gap
    return Construction(obstacle, y, proof, dependent, *gaps, gradients(y), separated)


def stated_thresholds(widths: Sequence[int], extra: int = 1) -> tuple[int, int]:
    """Return the n from which Theorem 4.2.2 promises a point, and a saddle.

    `widths` runs from input to output, and every hidden layer gains `extra` neurons. With one
    hidden layer and one output these are the appendix's N + 1 and N + 2.

    >>> stated_thresholds([2, 2, 2, 1])
    (11, 14)
    """
    size, outputs = sum(a * b for a, b in pairwise(widths)), widths[-1]
    conditions = size + outputs + extra * sum(widths[2:-1])
    return size // outputs + 1, conditions // outputs + 1


def _first_rise(narrow: nn.Module, wide: nn.Module, x: Tensor) -> Estimate:
    """Bound the least n for which `wide` has the higher rank on x[:n]; it then stays higher."""

    @cache
    def ranks(n: int) -> list[Rank]:
        return [jacobian_rank(model, x[:n]) for model in (narrow, wide)]

    sizes = range(1, len(x) + 1)
    high = 1 + bisect_left(sizes, True, key=lambda n: ranks(n)[1].low > ranks(n)[0].high)
    low = 1 + bisect_left(sizes, True, key=lambda n: ranks(n)[1].high > ranks(n)[0].low)
    proved = high if high <= len(x) else math.inf
    return Estimate(proved, low, proved)


def measured_thresholds(
    narrow: nn.Module, x: Tensor, *, extra: int = 1, distinct: int = 1, seed: int = 0
) -> tuple[Estimate, Estimate]:
    """Return proved bounds on the least n for which x[:n] carries a point, and a saddle.

    Every hidden layer gains `extra` random neurons, which in the last are identical; that layer
    then gains `distinct` − 1 more, all different. A sample-dependent point exists when the lift
    raises the Jacobian's rank. A saddle exists when one further neuron raises it again, for then
    some residual leaves the lift critical and has φ ≢ 0. Infinity means that `x` was too short.
    """
    depth = len(parts(narrow)[0]) - 1
    lifts = [zero_output_lift(narrow, [extra] * depth, seed=derive(seed, "neuron", 0))]
    one_more = [0] * (depth - 1) + [1]
    for count in range(1, distinct + 1):
        lifts.append(zero_output_lift(lifts[-1], one_more, seed=derive(seed, "neuron", count)))
    wide, wider = lifts[-2:]
    return _first_rise(narrow, wide, x), _first_rise(wide, wider, x)
