"""How much of its input's spread a tanh unit passes on."""

import math

import numpy as np
from scipy.special import entr, ndtr


def tanh_entropy(mean: float) -> float:
    """Return the differential entropy, in nats, of tanh(Z) for Z ~ N(`mean`, 1).

    It is h(Z) + E log tanh′(Z), by the change of variables.

    >>> round(tanh_entropy(0), 3)
    0.67
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    z = mean + nodes
    log_slope = 2 * (math.log(2) - np.logaddexp(z, -z))
    return math.log(2 * math.pi * math.e) / 2 + float(np.average(log_slope, weights=weights))


def binned_entropy(mean: float, bins: int) -> float:
    """Return the entropy, in nats, of tanh(Z) rounded into equal bins of (−1, 1).

    As the bin is a function of Z ~ N(`mean`, 1), this is also its mutual information with Z.

    >>> math.isclose(binned_entropy(0, bins=2), math.log(2))
    True
    """
    edges = np.arctanh(np.linspace(-1, 1, bins + 1)[1:-1])
    return float(entr(np.diff(ndtr(edges - mean), prepend=0, append=1)).sum())
