"""Inputs, seeds and fitted rates for the experiments."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from nntheory.core.statistics import Estimate, loglog_slope, mean_interval


def sphere_inputs(count: int, dimension: int, seed: int) -> Tensor:
    """Return `count` random rows of norm √`dimension`, so that h(0) has unit variance."""
    rows = torch.tensor(np.random.default_rng(seed).standard_normal((count, dimension)))
    return rows * math.sqrt(dimension) / rows.norm(dim=1, keepdim=True)


def circle_inputs(angles: ArrayLike) -> Tensor:
    """Return the points of norm √2 at `angles`, in radians."""
    radians = np.asarray(angles, dtype=float)
    return math.sqrt(2) * torch.tensor(np.stack([np.cos(radians), np.sin(radians)], axis=1))


def repeat_seeds(seed: int, count: int) -> list[int]:
    """Return `count` seeds. Runs with neighbouring values of `seed` share none."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


def slope_interval(x: ArrayLike, repeats: ArrayLike) -> Estimate:
    """Return the mean log-log slope of the rows of `repeats` against `x`, with its interval."""
    return mean_interval([loglog_slope(x, row) for row in np.asarray(repeats)])
