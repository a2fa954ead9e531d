"""The chapter `subset/linear_layers`: crowded masks, and the correlations of a matrix's powers."""

import math
from collections.abc import Iterator

import numpy as np

from nntheory.core.progress import track
from nntheory.core.statistics import Estimate, mean_interval
from nntheory.subset._fields import Array
from nntheory.subset._masks import random_mask

Entry = tuple[int, int]


def sampled_masks(shape: tuple[int, int], budget: int, count: int, *, seed: int) -> Array:
    """Return random masks, half uniform and half crowded into a few rows and columns.

    Uniform masks alone would almost never come near a cap.
    """
    generator = np.random.default_rng(seed)
    masks = np.stack(
        [random_mask(shape, budget, seed=generator) for _ in track(range(count), "mask")]
    )
    for mask in track(masks[::2], "crowded mask"):
        appeal = 3 * (generator.gumbel(size=(shape[0], 1)) + generator.gumbel(size=shape[1]))
        order = np.argsort(appeal + generator.gumbel(size=shape), axis=None)
        mask.flat[order] = np.arange(mask.size) >= mask.size - budget
    return masks


def _pairings(entries: list[Entry]) -> Iterator[list[tuple[Entry, Entry]]]:
    """Yield every way to split the entries into pairs."""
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
    for _ in track(range(20), "batch"):
        W = generator.standard_normal((max(draws // 20, 3), n, n))
        rows = [W[:, :1]]
        for _ in range(max(first, second) - 1):
            rows.append(rows[-1] @ W)
        estimates.append(np.corrcoef(rows[first - 1][:, 0, 1], rows[second - 1][:, 0, 1])[0, 1])
    return mean_interval(estimates)
