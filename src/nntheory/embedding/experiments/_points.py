"""KKT points, in closed form and solved, and what splitting does to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from nntheory.core.networks import mlp, seeded
from nntheory.embedding._kkt.certificate import Certificate, certify, certify_kkt
from nntheory.embedding._kkt.margins import Margins
from nntheory.embedding._kkt.solver import NotSeparatedError, solve_kkt
from nntheory.embedding._map import SplitMap


@dataclass(frozen=True)
class Point:
    """A bias-free sequential network with its data."""

    model: nn.Module
    x: Tensor
    y: Tensor

    @cached_property
    def certificate(self) -> Certificate:
        return certify_kkt(self.model, self.x, self.y)

    @property
    def objective(self) -> float:
        """½‖θ‖²."""
        return sum(p.square().sum().item() for p in self.model.parameters()) / 2

    @property
    def residual_without_kinks(self) -> float:
        """The residual when each sample may use only the gradient that autograd gives."""
        margins = Margins(self.model, self.x, self.y)
        return certify(margins, margins.theta, rescale=False, tolerance=-1).residual

    def split(
        self, coefficients: Sequence[float], outgoing: Sequence[float] | None = None
    ) -> "Point":
        """Split every unit of every hidden layer in turn, with the unchecked map."""
        model = self.model
        layers = [name for name, layer in model.named_children() if hasattr(layer, "weight")]
        for writer, reader in pairwise(layers):
            model = SplitMap.between(model, writer, reader, coefficients, outgoing=outgoing).widen(
                model
            )
        return replace(self, model=model)

    def solved(self, seed: int) -> "Point":
        """Return the solver's point from this start, or the start if no point is feasible."""
        try:
            solution = solve_kkt(self.model, self.x, self.y, seed=seed)
        except NotSeparatedError:
            return self
        return replace(self, model=solution.model)


def one_sample(x: Sequence[float]) -> tuple[Point, Tensor]:
    """Return the optimum for one positive sample, a = ‖x‖^(−1/2) and w = x/‖x‖^(3/2), with λ."""
    size = math.hypot(*x)
    point = _point([[value / size**1.5 for value in x]], [size**-0.5], [list(x)], [1], "relu")
    return point, torch.tensor([1 / size], dtype=torch.float64)


def two_samples() -> tuple[Point, Tensor]:
    """Return a KKT point for (1, 0) labelled +1 and (1, 1) labelled −1, with λ = (√2, 1)."""
    root = 2**0.25
    point = _point([[1 / root, -1 / root], [0, 1]], [root, -1], [[1, 0], [1, 1]], [1, -1], "relu")
    return point, torch.tensor([math.sqrt(2), 1], dtype=torch.float64)


def two_opposite_samples() -> tuple[Point, Point]:
    """Return KKT points for x = y = ±1 and slope 0.01, with one neuron and with two."""
    x, y, size = [[1.0], [-1.0]], [1.0, -1.0], 1.01**-0.5
    single = _point([[10]], [10], x, y, "leaky_relu")
    return single, _point([[size], [-size]], [size, -size], x, y, "leaky_relu")


def gaussian_point(
    kind: Literal["dense", "convolutional", "deep"], *, samples: int, width: int, seed: int
) -> Point:
    """Solve a leaky ReLU network on Gaussian inputs with alternating labels.

    The dense networks see points of the plane with a constant third coordinate. The convolutional
    one sees 4×5 images through 3×3 filters; it has a third as many units, and each of the deep
    network's two hidden layers has half as many.
    """
    y = 1 - 2 * (torch.arange(samples).double() % 2)
    with seeded(seed):
        if kind == "convolutional":
            channels, x = math.ceil(width / 3), torch.randn(samples, 1, 4, 5).double()
            first, last = nn.Conv2d(1, channels, 3, bias=False), nn.Linear(6 * channels, 1, False)
            model = nn.Sequential(first, nn.LeakyReLU(), nn.Flatten(), last).double()
        else:
            x = _with_constant(torch.randn(samples, 2).double())
            hidden = [width] if kind == "dense" else [math.ceil(width / 2)] * 2
            model = mlp([3, *hidden, 1], "leaky_relu", seed=seed + 1, bias=False)
    return Point(model, x, y).solved(seed)


def table_point(x: Tensor, y: Tensor, *, width: int, seed: int) -> Point:
    """Solve a two-layer network on a table, standardised and with a constant column added."""
    spread = x.std(dim=0, correction=0)
    x = _with_constant((x - x.mean(dim=0)) / torch.where(spread > 0, spread, 1))
    return Point(mlp([x.shape[1], width, 1], "leaky_relu", seed=seed, bias=False), x, y).solved(
        seed
    )


def _with_constant(x: Tensor) -> Tensor:
    return nn.functional.pad(x, (0, 1), value=1.0)


def _point(
    w: list[list[float]], a: list[float], x: list[list[float]], y: list[float], activation: str
) -> Point:
    incoming, outgoing, inputs, labels = (
        torch.tensor(v, dtype=torch.float64) for v in (w, [a], x, y)
    )
    model = mlp([len(x[0]), len(a), 1], activation, seed=0, bias=False)
    model.load_state_dict({"0.weight": incoming, "2.weight": outgoing})
    return Point(model, inputs, labels)
