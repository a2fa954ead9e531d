"""The smallest samples that carry sample-dependent points and saddles."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from nntheory.core.statistics import Estimate
from nntheory.lifting._embeddings import zero_output_lift
from nntheory.lifting._jacobian import MAX_ENTRIES
from nntheory.lifting._network import HypothesisError, check_inputs, network, parts
from nntheory.lifting._rank import Rank, jacobian_rank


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
    def ranks(n: int) -> tuple[Rank, Rank]:
        return jacobian_rank(narrow, x[:n]), jacobian_rank(wide, x[:n])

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
    lifts = [zero_output_lift(narrow, [extra] * depth, seed=seed)]
    for count in range(1, distinct + 1):
        lifts.append(zero_output_lift(lifts[-1], [0] * (depth - 1) + [1], seed=seed + count))
    return _first_rise(narrow, lifts[-2], x), _first_rise(lifts[-2], lifts[-1], x)


def bounds(rank: Rank) -> Estimate:
    """Return the bounds on a rank as an interval."""
    return Estimate(rank.low, rank.low, rank.high)


def excess(threshold: Estimate, stated: int) -> Estimate:
    """Return a measured threshold less a stated one."""
    return Estimate(threshold.value - stated, threshold.low - stated, threshold.high - stated)


def usable_inputs(x: Tensor, width: int) -> tuple[Tensor, dict[str, bool]]:
    """Return the rows of a table that the thresholds up to `width` need, and their hypotheses.

    The rows are scaled by a power of two, which is exact, so that tanh does not saturate.
    """
    size = (x.shape[1] + 1) * width
    rows = x[: size + 3]
    affordable = (size + 2 * x.shape[1] + 2) * len(rows) <= MAX_ENTRIES // 10
    hypotheses = {
        f"there are N + 2 = {size + 2} inputs or more (found {len(x)})": len(x) >= size + 2,
        f"the map is small enough for exact ranks (N = {size}, limit about 300)": affordable,
    }
    generic = "the inputs are non-zero and distinct up to sign"
    try:
        check_inputs(rows)
        hypotheses[generic] = True
    except HypothesisError as error:
        hypotheses[f"{generic}; but {str(error).split(';')[0]}"] = False
    exponent = math.frexp(float(rows.abs().max()) * math.sqrt(x.shape[1]))[1]
    return rows[: None if affordable else 3] * 2.0 ** (2 - exponent), hypotheses


def conditioning(width: int) -> tuple[float, int, Rank]:
    """Return σ_min/σ_max and the rank of M′ in float64, and its proved rank.

    M′ is square, with 2·width + 1 rows: one input, tanh, and evenly spread weights and inputs.
    """
    w = torch.linspace(0.3, 1.5, width + 1, dtype=torch.float64)
    x = torch.linspace(0.2, 2.0, 2 * width + 1, dtype=torch.float64)
    value = torch.tanh(torch.outer(w, x))
    jacobian = torch.cat([value, (x * (1 - value**2))[:-1]]).numpy()
    singular = np.linalg.svd(jacobian, compute_uv=False)
    wide = network([w[:, None], [[1.0] * width + [0.0]]])
    proved = jacobian_rank(wide, x)
    return float(singular[-1] / singular[0]), int(np.linalg.matrix_rank(jacobian)), proved
