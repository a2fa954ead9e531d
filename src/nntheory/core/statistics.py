"""Estimates with confidence intervals."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# scipy.special loads in a fraction of the time that scipy.stats takes.
from scipy.special import betaincinv, stdtrit

from nntheory.core.arguments import as_count, require_numbers


@dataclass(frozen=True)
class Estimate:
    """A value and the ends of an interval around it."""

    value: float
    low: float
    high: float


def mean_interval(samples: ArrayLike, confidence: float = 0.95) -> Estimate:
    """Return the mean of independent samples with Student's t interval.

    For a paired comparison, pass the differences. One sample gives an unbounded interval.

    >>> round(mean_interval([1.0, 2.0, 3.0]).high, 3)
    4.484
    """
    values = _floats(samples, "samples")
    _require_confidence(confidence)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"samples must be a non-empty vector, not of shape {values.shape}")
    if not np.isfinite(values).all():
        return Estimate(math.nan, math.nan, math.nan)
    mean = float(values.mean())
    if values.size == 1:
        return Estimate(mean, -math.inf, math.inf)
    error = values.std(ddof=1) / math.sqrt(values.size)
    margin = float(stdtrit(values.size - 1, (1 + confidence) / 2) * error)
    return Estimate(mean, mean - margin, mean + margin)


def ratio_interval(
    numerators: ArrayLike, denominators: ArrayLike, confidence: float = 0.95
) -> Estimate:
    """Return the geometric mean of paired positive ratios, with a t interval on their logarithms.

    >>> round(ratio_interval([1.0, 8.0], [2.0, 1.0]).value, 12)
    2.0
    """
    above, below = _floats(numerators, "numerators"), _floats(denominators, "denominators")
    if above.shape != below.shape:
        raise ValueError(f"paired samples need one shape, not {above.shape} and {below.shape}")
    with np.errstate(all="ignore"):
        logarithm = mean_interval(np.log(above) - np.log(below), confidence)
        return Estimate(*np.exp([logarithm.value, logarithm.low, logarithm.high]).tolist())


def proportion_interval(successes: int, trials: int, confidence: float = 0.95) -> Estimate:
    """Return a proportion with its exact (Clopper–Pearson) interval.

    >>> round(proportion_interval(10, 10).low, 6) == round(0.025 ** (1 / 10), 6)
    True
    """
    require_numbers(successes=successes, trials=trials)
    _require_confidence(confidence)
    if trials < 1 or not 0 <= successes <= trials:
        raise ValueError(f"{successes} successes in {trials} trials is not a proportion")
    successes, trials = as_count(successes, "successes", 0), as_count(trials, "trials")
    tail, failures = (1 - confidence) / 2, trials - successes
    low = betaincinv(successes, failures + 1, tail) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0
    return Estimate(successes / trials, float(low), float(high))


def loglog_slope(x: ArrayLike, y: ArrayLike) -> float:
    """Return the least-squares exponent p in y ≈ c·xᵖ, or NaN if a value is not positive.

    >>> round(loglog_slope([1, 2, 4], [3, 0.75, 0.1875]), 12)
    -2.0
    """
    x, y = _floats(x, "x"), _floats(y, "y")
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError(f"x and y must be vectors of one length, not {x.shape} and {y.shape}")
    with np.errstate(all="ignore"):
        log_x, log_y = np.log(x), np.log(y)
        centred = log_x - log_x.mean()
        return float(centred @ (log_y - log_y.mean()) / (centred @ centred))


def _floats(values: ArrayLike, name: str) -> np.ndarray:
    from nntheory.core.arrays import as_tensor  # a proportion needs no torch, which loads slowly

    return as_tensor(values, name).cpu().double().numpy()


def _require_confidence(confidence: float) -> None:
    require_numbers(confidence=confidence)
    if not 0 <= confidence <= 1:
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence}")
