"""Correlations between the (1, 2) entries of two powers of a Gaussian matrix."""

import math
from collections.abc import Iterator

import numpy as np

from nntheory.core.statistics import Estimate, mean_interval

Entry = tuple[int, int]


def _pairings(entries: list[Entry]) -> Iterator[list[tuple[Entry, Entry]]]:
    if not entries:
        yield []
    for k in range(1, len(entries)):
        for rest in _pairings(entries[1:k] + entries[k + 1 :]):
            yield [(entries[0], entries[k]), *rest]


def _moment(n: int, first: int, second: int) -> int:
    """Return E[(W^first)₁₂ (W^second)₁₂] for entries of variance 1, by Isserlis's theorem.

    Each pairing of the factors forces some summation indices to coincide, and counts once for
    each choice of those left free. Index 0 is the fixed row and index 1 the fixed column.
    """
    inner = range(2, first + second)
    walks = [[0, *inner[: first - 1], 1], [0, *inner[first - 1 :], 1]]
    total = 0
    for pairing in _pairings([(w[k], w[k + 1]) for w in walks for k in range(len(w) - 1)]):
        label = list(range(first + second))
        for one, other in pairing:
            for i, j in zip(one, other, strict=True):
                label = [label[i] if current == label[j] else current for current in label]
        if label[0] != label[1]:
            total += n ** (len(set(label)) - 2)
    return total


def power_correlation(n: int, first: int, second: int) -> float:
    """Return the exact correlation of the (1, 2) entries of two powers of an n×n Gaussian matrix.

    >>> round(10**6 * power_correlation(10**6, 1, 3), 3)
    2.0
    """
    variances = _moment(n, first, first) * _moment(n, second, second)
    return _moment(n, first, second) / math.sqrt(variances)


def sampled_power_correlation(n: int, first: int, second: int, draws: int, seed: int) -> Estimate:
    """Estimate `power_correlation` from random matrices, with an interval over 20 batches."""
    generator, estimates = np.random.default_rng(seed), []
    for _ in range(20):
        W = generator.standard_normal((max(draws // 20, 3), n, n))
        rows = [W[:, :1]]
        for _ in range(max(first, second) - 1):
            rows.append(rows[-1] @ W)
        estimates.append(np.corrcoef(rows[first - 1][:, 0, 1], rows[second - 1][:, 0, 1])[0, 1])
    return mean_interval(estimates)
