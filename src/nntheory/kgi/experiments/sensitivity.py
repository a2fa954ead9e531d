"""For the chapter "Settings, noise, and what knots explain": worst cases and correlations."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nntheory.core.statistics import Estimate, mean_interval


def largest(estimates: Iterable[Estimate]) -> Estimate:
    """Return the largest of several estimates, end by end. It is below a bar when all of them are.

    >>> largest([Estimate(1, 0, 5), Estimate(2, 1, 3)])
    Estimate(value=2, low=1, high=5)
    """
    return Estimate(*np.max([(e.value, e.low, e.high) for e in estimates], axis=0).tolist())


def rank_correlation(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Return Spearman's correlation of independent pairs, with Bonett and Wright's 95% interval.

    >>> round(rank_correlation([1, 2, 3, 4, 5], [10, 30, 20, 40, 90]).value, 9)
    0.9
    """
    from scipy.stats import rankdata

    with np.errstate(all="ignore"):  # constant ranks, or under four pairs, leave it undefined
        value = np.corrcoef(rankdata(first), rankdata(second))[0, 1]
        margin = 1.96 * np.sqrt((1 + value**2 / 2) / (np.size(first) - 3))
        return Estimate(*np.tanh(np.arctanh(value) + np.array([0, -margin, margin])).tolist())


def across_settings(counts: NDArray, errors: NDArray) -> Estimate:
    """Return the mean over seeds of the rank correlation, over settings, of knots with error.

    Both arrays are settings × seeds.
    """
    pairs = zip(counts.T, errors.T, strict=True)
    return mean_interval([rank_correlation(*pair).value for pair in pairs])
