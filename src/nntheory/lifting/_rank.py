"""The rank of a network's Jacobian, proved from both sides."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import ctx
from torch import nn

from nntheory.lifting._balls import MAX_BITS, Balls, each, independent_columns, matrix, precisions
from nntheory.lifting._jacobian import linearise, twins
from nntheory.lifting._network import as_matrix, parts, require_free_weights


@dataclass(frozen=True)
class Rank:
    """Proved bounds, `low` ≤ rank ≤ `high`, and the precision in `bits` that gave them."""

    low: int
    high: int
    bits: int


def _shows_rank(jacobian: Balls, rank: int) -> bool:
    """Say whether det(LJR) excludes zero, for integer matrices that squeeze J to rank × rank."""
    random = np.random.default_rng(0)
    squeezed = matrix(jacobian)
    rows, columns = jacobian.shape
    if rows > rank:
        squeezed = matrix(random.integers(-999, 1000, (rank, rows))) * squeezed
    if columns > rank:
        squeezed = squeezed * matrix(random.integers(-999, 1000, (columns, rank)))
    return bool(abs(squeezed.det()) > 0)


def jacobian_rank(model: nn.Module, x: Any, *, max_bits: int = MAX_BITS) -> Rank:
    """Bound the rank of the matrix ∂H(xᵢ)/∂θ, which has a column for each sample and output.

    The lower bound is a determinant that interval arithmetic keeps away from zero, with the
    precision doubled up to `max_bits`. Intervals cannot show a deficit, so the upper bound comes
    from structure: twin or idle neurons; zero, repeated, opposite or collinear inputs; a last
    hidden layer narrower than the output. For ReLU and polynomials the entries are rational and
    the rank is computed exactly. Where the bounds differ, the rank is undecided.

    >>> from nntheory.lifting import network
    >>> jacobian_rank(network([[[1.0], [0.5]], [[1.0, 0.0]]]), [0.5, 1, 2, 3])
    Rank(low=3, high=3, bits=64)
    """
    weights, activation = parts(model)
    require_free_weights(model)
    inputs = as_matrix(x, "x", weights[0].shape[1])
    inputs = inputs[[group[0] for group in twins(inputs, activation)]]
    # The outputs form an n × D matrix of rank at most r, and those have r(n + D − r) dimensions.
    inner = min(len(inputs), *weights[-1].shape)
    ceiling = inner * (len(inputs) + len(weights[-1]) - inner)
    for bits in precisions(max_bits):
        with ctx.workprec(bits):
            jacobian = linearise(weights, activation, inputs).jacobian
            if all(entry.is_exact() and entry.is_finite() for entry in jacobian.flat):
                rank = len(independent_columns(jacobian))
                return Rank(rank, rank, bits)
            zero = each(lambda entry: entry.is_zero(), jacobian).astype(bool)
            jacobian = jacobian[:, ~zero.all(axis=0)]
            high = min(*jacobian.shape, ceiling)
            if _shows_rank(jacobian, high):
                return Rank(high, high, bits)
    with ctx.workprec(bits):
        low = bisect_left(range(1, high), True, key=lambda rank: not _shows_rank(jacobian, rank))
    return Rank(low, high, bits)
