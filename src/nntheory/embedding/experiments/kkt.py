"""The chapter "KKT points embed": points in closed form and solved, and what a split does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from nntheory.core.networks import mlp
from nntheory.core.seeds import derive, seeded
from nntheory.embedding._kkt.certificate import Certificate, certify, certify_kkt
from nntheory.embedding._kkt.margins import Margins
from nntheory.embedding._kkt.solver import EFFORT, NotSeparatedError, solve_kkt
from nntheory.embedding._map import SplitMap
from nntheory.embedding.experiments.shared import cnn, standardised, two_layers


@dataclass(frozen=True)
class Point:
    """A bias-free sequential network with its data.

    `exhausted` says that the search for this point stopped at its bound on work.
    """

    model: nn.Module
    x: Tensor
    y: Tensor
    exhausted: bool = False

    @cached_property
    def certificate(self) -> Certificate:
        """The best multipliers, and the residual that they leave."""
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

    def solved(self, seed: int, effort: float = EFFORT) -> "Point":
        """Return the solver's point from this start, or the start if no point is feasible."""
        try:
            solution = solve_kkt(self.model, self.x, self.y, seed=seed, effort=effort)
        except NotSeparatedError as error:
            return replace(self, exhausted=error.exhausted)
        return replace(self, model=solution.model, exhausted=solution.exhausted)


def one_sample(x: Sequence[float]) -> tuple[Point, Tensor]:
    """Return the optimum for one positive sample, a = ‖x‖^(−1/2) and w = x/‖x‖^(3/2), with λ."""
    size = math.hypot(*x)
    point = given_point([[value / size**1.5 for value in x]], [size**-0.5], [list(x)], [1], slope=0)
    return point, torch.tensor([1 / size], dtype=torch.float64)


def two_samples() -> tuple[Point, Tensor]:
    """Return a KKT point for (1, 0) labelled +1 and (1, 1) labelled −1, with λ = (√2, 1)."""
    root = 2**0.25
    point = given_point(
        [[1 / root, -1 / root], [0.0, 1.0]], [root, -1], [[1, 0], [1, 1]], [1, -1], slope=0
    )
    return point, torch.tensor([math.sqrt(2), 1], dtype=torch.float64)


def two_opposite_samples() -> tuple[Point, Point]:
    """Return KKT points for x = y = ±1 and slope 0.01, with one neuron and with two."""
    x, y, size = [[1.0], [-1.0]], [1.0, -1.0], 1.01**-0.5
    single = given_point([[10]], [10], x, y, slope=0.01)
    return single, given_point([[size], [-size]], [size, -size], x, y, slope=0.01)


def gaussian_point(
    kind: Literal["dense", "convolutional", "deep"],
    *,
    samples: int,
    width: int,
    seed: int,
    effort: float = EFFORT,
) -> Point:
    """Solve a leaky ReLU network on Gaussian inputs with alternating labels.

    The dense networks see points of the plane with a constant third coordinate. The convolutional
    one sees 4×5 images through 3×3 filters; it has a third as many units, and each of the deep
    network's two hidden layers has half as many.
    """
    y = 1 - 2 * (torch.arange(samples).double() % 2)
    with seeded(derive(seed, kind)):
        if kind == "convolutional":
            x = torch.randn(samples, 1, 4, 5).double()
            model = cnn(math.ceil(width / 3), kernel=3, shape=(4, 5))
        else:
            x = _with_constant(torch.randn(samples, 2).double())
            hidden = [width] if kind == "dense" else [math.ceil(width / 2)] * 2
            model = mlp([3, *hidden, 1], "leaky_relu", seed=derive(seed, kind, "start"), bias=False)
    return Point(model, x, y).solved(derive(seed, kind, "restarts"), effort)


def table_point(x: Tensor, y: Tensor, *, width: int, seed: int, effort: float = EFFORT) -> Point:
    """Solve a two-layer network on a table, standardised and with a constant column added."""
    x = _with_constant(standardised(x))
    model = mlp([x.shape[1], width, 1], "leaky_relu", seed=derive(seed, "table"), bias=False)
    return Point(model, x, y).solved(derive(seed, "table", "restarts"), effort)


def given_point(w: ArrayLike, a: ArrayLike, x: ArrayLike, y: ArrayLike, *, slope: float) -> Point:
    """Return the two-layer network with these weights, on these data."""
    inputs, labels = (torch.tensor(values, dtype=torch.float64) for values in (x, y))
    return Point(two_layers(w, a, slope=slope), inputs, labels)


def _with_constant(x: Tensor) -> Tensor:
    """Append an input that is always 1, to stand in for a bias."""
    return nn.functional.pad(x, (0, 1), value=1.0)
