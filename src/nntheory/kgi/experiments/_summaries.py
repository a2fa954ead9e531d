"""Summaries of many runs."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nntheory.core.statistics import Estimate, ratio_interval


def geometric_mean(errors: ArrayLike) -> Estimate:
    """Return the geometric mean of positive errors, with its interval.

    >>> round(geometric_mean([1, 100]).value, 9)
    10.0
    """
    return ratio_interval(errors, np.ones_like(errors))


def largest(estimates: Iterable[Estimate]) -> Estimate:
    """Return the largest of several estimates, end by end. It is below a bar when all of them are.

    >>> largest([Estimate(1, 0, 5), Estimate(2, 1, 3)])
    Estimate(value=2, low=1, high=5)
    """
    return Estimate(*np.max([(e.value, e.low, e.high) for e in estimates], axis=0).tolist())


def late_progress(losses: NDArray[np.float64]) -> float:
    """Return the share by which the lowest loss fell in the second half of training.

    `losses` is seeds × steps, and the mean over seeds is geometric. Converged runs give about 0.

    >>> round(late_progress(np.array([[8.0, 4, 1, 2]])), 9)
    0.75
    """
    halfway = losses[:, : (losses.shape[1] + 1) // 2]
    return 1 - ratio_interval(losses.min(1), halfway.min(1)).value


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
