"""The paper's two regression problems, on the unit interval and the unit square."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nntheory.core.arguments import as_count
from nntheory.core.seeds import torch_generator

# The centre, standard deviation and height of each peak of the paper's curve.
_PEAKS = [
    (0.15, 0.005, 1.0),
    (0.34, 0.003, -0.8),
    (0.41, 0.003, -0.6),
    (0.62, 0.004, 1.2),
    (0.80, 0.002, 0.8),
]


@dataclass(frozen=True)
class Problem:
    """Training and test data, in float32 like the paper's. Inputs are points × dimensions."""

    x: Tensor
    y: Tensor
    test_x: Tensor
    test_y: Tensor


def _midpoints(count: int) -> Tensor:
    return (torch.arange(count, dtype=torch.float32) + 0.5) / count


def curve(points: int = 1000, *, widen: float = 1, noise: float = 0, seed: int = 0) -> Problem:
    """Return the paper's curve, five narrow Gaussian peaks, at evenly spaced points of [0, 1].

    `widen` multiplies the peaks' widths. The training targets get Gaussian noise of standard
    deviation `noise`. The test targets, at four points in each gap between training points, do not.

    >>> round(curve(101).y.max().item(), 5)
    1.2
    """
    if points < 2 or widen <= 0:
        raise ValueError(f"a curve needs two points and a positive width, not {points}, {widen}")
    points = as_count(points, "points")
    centre, width, height = torch.tensor(_PEAKS, dtype=torch.float32).T

    def target(x: Tensor) -> Tensor:
        return torch.exp(-(((x - centre) / (widen * width)) ** 2) / 2) @ height

    x = torch.linspace(0, 1, points, dtype=torch.float32)[:, None]
    test_x = _midpoints(4 * (points - 1))[:, None]
    errors = torch.randn(points, generator=torch_generator(seed), dtype=x.dtype)
    return Problem(x, target(x) + noise * errors, test_x, target(test_x))


def surface(side: int = 200, *, widen: float = 1) -> Problem:
    """Return the paper's surface, a chessboard of 25 peaks and pits, on a `side` × `side` grid.

    `widen` multiplies their width, 0.01. The test points are four in each cell of the grid.

    >>> surface(11).y.reshape(11, 11)[1, 1:4:2].tolist()
    [-0.5, 0.5]
    """
    if side < 2 or widen <= 0:
        raise ValueError(f"a surface needs two points and a positive width, not {side}, {widen}")
    side = as_count(side, "side")
    centres, signs = _midpoints(5), (-1) ** torch.arange(5)

    def sample(ticks: Tensor) -> tuple[Tensor, Tensor]:
        profile = (
            signs * torch.exp(-(((ticks[:, None] - centres) / (0.01 * widen)) ** 2) / 2)
        ).sum(1)
        return torch.cartesian_prod(ticks, ticks), -0.5 * profile.outer(profile).flatten()

    grid = torch.linspace(0, 1, side, dtype=torch.float32)
    return Problem(*sample(grid), *sample(_midpoints(2 * (side - 1))))
