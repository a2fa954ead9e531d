"""JEMMIG, a score for how well latent variables separate the factors behind the data."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def jemmig(latents: ArrayLike, factors: ArrayLike, bins: int = 20) -> float:
    """Return the JEMMIG of Do and Tran (2020), scaled to [0, 1] so that higher is better.

    `latents` is samples × latents, and `factors` is samples × factors, each with discrete values.
    Each latent's range is cut into B = `bins` equal bins. For a factor y, let z* and z° be the
    latents with the most and the second most mutual information with it. The score is the mean
    over factors of 1 − (H(y, z*) − I(y; z*) + I(y; z°))/(H(y) + log B), all in one unit.
    Latents that are not finite give NaN.

    >>> grid = [(x, y) for x in range(4) for y in range(4)]
    >>> round(jemmig(grid, grid, bins=4), 12)
    1.0
    """
    z, y = np.asarray(latents, dtype=float), np.asarray(factors)
    if z.ndim != 2 or y.ndim != 2 or len(z) != len(y) or z.shape[1] < 2 or not y.size:
        raise ValueError(
            "latents and factors need a row for each sample, and there must be two latents or "
            f"more, not the shapes {z.shape} and {y.shape}"
        )
    if bins < 2:
        raise ValueError(f"bins must be at least 2, not {bins}")
    if not np.isfinite(z).all():
        return math.nan
    codes = [np.digitize(column, np.histogram_bin_edges(column, bins)[1:-1]) for column in z.T]
    scores = []
    for column in y.T:
        factor = np.unique(column, return_inverse=True)[1]
        joint = np.array([_entropy(factor * bins + code) for code in codes])
        information = _entropy(factor) + np.array([_entropy(code) for code in codes]) - joint
        best, second = np.argsort(-information)[:2]
        distance = joint[best] - information[best] + information[second]
        scores.append(1 - distance / (_entropy(factor) + math.log(bins)))
    return float(np.mean(scores))


def _entropy(labels: NDArray) -> float:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-shares @ np.log(shares))
