"""For the chapter "Solving an equation with a DeepONet".

Two viscous flows solved by finite differences, and networks that learn them from the equation.
"""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import linear, mse_loss, pad
from torch.quasirandom import SobolEngine

from nntheory.core.arguments import as_count, as_seed, require_counts
from nntheory.core.devices import resolve_device
from nntheory.core.networks import mlp
from nntheory.core.seeds import derive
from nntheory.kgi import initialize_
from nntheory.kgi.experiments.shared.tasks import SPLITS, Split, Task, full_batches

Array = NDArray[np.float64]
VISCOSITY = 0.01
_SCORED = 50  # functions in each split for which the reference is computed


def random_functions(count: int, points: int, generator: np.random.Generator) -> Array:
    """Draw from a Gaussian random field of variance 1 and length scale 0.2, on a grid of [0, 1]."""
    count, points = as_count(count, "count"), as_count(points, "points")
    x = np.linspace(0, 1, points)
    variances, modes = np.linalg.eigh(np.exp(-(((x[:, None] - x) / 0.2) ** 2) / 2))
    # The symmetric root does not depend on the signs that LAPACK gives the modes.
    root = modes * np.sqrt(variances.clip(min=0)) @ modes.T
    return generator.standard_normal((count, points)) @ root


def _second_difference(points: int) -> sparse.csc_array:
    """Return the matrix of u[i − 1] − 2u[i] + u[i + 1] on the inner points."""
    require_counts(5, **{"the number of grid points": points})
    shape = (points - 2, points - 2)
    return sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=shape, format="csc")


def channel_flow(forces: Array) -> Array:
    """Solve −u″ = f with u(0) = u(1) = 0 for each row f, by Numerov's fourth-order method.

    >>> channel_flow(np.full((1, 5), 32.0)).round(12).tolist()
    [[0.0, 3.0, 4.0, 3.0, 0.0]]
    """
    points = forces.shape[1]
    averaged = (forces[:, :-2] + 10 * forces[:, 1:-1] + forces[:, 2:]) / 12
    inside = splu(_second_difference(points)).solve(-averaged.T / (points - 1) ** 2).T
    return np.pad(inside, ((0, 0), (1, 1)))


def cavity_stream_function(lids: Array) -> Array:
    """Return ψ[function, x, y] for Stokes flow in the unit square, under each row of lid speeds.

    With (u, v) = (∂ψ/∂y, −∂ψ/∂x) the equations become ∇⁴ψ = 0, with ψ = 0 on the boundary, and a
    normal derivative that is the lid's speed on top and zero on the walls. The viscosity drops out.
    """
    count, points = lids.shape
    second = _second_difference(points)
    inner = points - 2
    # No slip makes the value beyond a wall mirror the one inside it. Beyond the lid, it is more by
    # 2·spacing·speed, which goes to the right-hand side.
    mirrored = np.zeros(inner)
    mirrored[[0, -1]] = 2
    fourth = second @ second + sparse.diags_array(mirrored)
    biharmonic = sparse.kronsum(fourth, fourth) + 2 * sparse.kron(second, second)
    right = np.zeros((count, inner, inner))
    right[:, :, -1] = -2 * lids[:, 1:-1] / (points - 1)
    inside = splu(biharmonic.tocsc()).solve(right.reshape(count, -1).T).T
    return np.pad(inside.reshape(right.shape), ((0, 0), (1, 1), (1, 1)))


def cavity_flow(lids: Array) -> Array:
    """Return the velocity [function, component, x, y] of that flow, to second order."""
    stream = cavity_stream_function(lids)
    along_x, along_y = np.gradient(stream, 1 / (lids.shape[1] - 1), axis=(1, 2))
    inside = np.stack([along_y, -along_x], axis=1)[..., 1:-1, 1:-1]
    velocity = np.pad(inside, ((0, 0), (0, 0), (1, 1), (1, 1)))
    velocity[:, 0, :, -1] = lids
    return velocity


class Jet(NamedTuple):
    """A function's values, its gradient (with the directions as the first axis) and its Laplacian.

    Carrying these forward takes one pass, where autograd would go back twice for each input
    function, output and direction.
    """

    value: Tensor
    gradient: Tensor
    laplacian: Tensor

    def times(self, other: "Jet") -> "Jet":
        """Return the product's jet, by Leibniz's rule."""
        cross = (self.gradient * other.gradient).sum(0)
        return Jet(
            self.value * other.value,
            self.gradient * other.value + self.value * other.gradient,
            self.laplacian * other.value + 2 * cross + self.value * other.laplacian,
        )

    def tanh(self) -> "Jet":
        """Return the jet of tanh of this function, by the chain rule."""
        value = self.value.tanh()
        slope = 1 - value * value
        bend = self.laplacian - 2 * value * self.gradient.square().sum(0)
        return Jet(value, slope * self.gradient, slope * bend)


class _TanhLayer(torch.autograd.Function):
    """`Jet.tanh` of a linear layer, on a stacked jet. Its own backward pass halves the work."""

    @staticmethod
    def forward(context: Any, jet: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        inner = linear(jet, weight)
        value, gradient = (inner[0] + bias).tanh_(), inner[1:-1]
        slope = 1 - value * value
        steep = slope * (gradient * gradient).sum(0)
        outer = inner * slope
        outer[0] = value
        outer[-1].addcmul_(value, steep, value=-2)
        context.save_for_backward(jet, weight, gradient, slope, steep, outer)
        return outer

    @staticmethod
    @once_differentiable
    def backward(context: Any, above: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        jet, weight, gradient, slope, steep, outer = context.saved_tensors
        inner = above * slope
        value, of_value, of_laplacian = outer[0], inner[0], inner[-1]
        inner[1:-1].addcmul_(gradient, value * of_laplacian, value=-4)
        # The slope's own derivative is −2·value·slope, and every derivative has the slope in it.
        of_value.addcmul_(value, (above[1:] * outer[1:]).sum(0), value=-2)
        of_value.addcmul_(steep, of_laplacian, value=-2)
        return inner @ weight, inner.flatten(0, 1).T @ jet.flatten(0, 1), of_value.sum(0)


def ramp(points: Tensor, axis: int, *, closed: bool = False) -> Jet:
    """Return s, or s(1 − s) if `closed`, for the coordinate s; shaped to multiply a field."""
    s = points[:, axis]
    gradient = s.new_zeros(points.shape[1], 1, len(s))
    gradient[axis] = 1 - 2 * s if closed else 1
    return Jet(s * (1 - s) if closed else s, gradient, torch.full_like(s, -2 if closed else 0))


class OperatorNetwork(nn.Module):
    """Fields Σₖ branchₖ(f)·trunkₖ(x) + offset, with tanh, Glorot's normal weights and zero biases.

    The fields share the trunk, and each has its own coefficients from the branch's last layer.
    """

    def __init__(self, sensors: int, dimension: int, fields: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.branch, self.trunk = (
            nn.ModuleList([*mlp(sizes, seed=None, dtype=torch.float32)][::2])  # linear layers
            for sizes in ([sensors, *widths[:-1], fields * widths[-1]], [dimension, *widths])
        )
        self.offsets = nn.Parameter(torch.zeros(fields))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, functions: Tensor, points: Tensor) -> list[Jet]:
        """Return a jet for each field, whose values are functions × points."""
        return _jets(self.stacked(functions, points))

    def stacked(self, functions: Tensor, points: Tensor) -> Tensor:
        """Return the jets in one tensor: (value, gradient, Laplacian) × points × fields × functions.

        The trunk does not see the input function, so its derivatives serve the whole batch.
        """
        *hidden, last = self.branch
        for layer in hidden:
            functions = layer(functions).tanh()
        coefficients = last(functions).view(len(functions), len(self.offsets), -1)

        count, dimension = points.shape
        basis = torch.eye(dimension + 2).to(points)[:, None, 1:-1].repeat(1, count, 1)
        basis[0] = points
        for layer in self.trunk:
            basis = _TanhLayer.apply(basis, layer.weight, layer.bias)
        fields = linear(basis, coefficients.transpose(0, 1).flatten(0, 1))
        fields = fields.unflatten(2, (len(self.offsets), -1))
        return fields + pad(self.offsets[None, None, :, None], (0,) * 7 + (dimension + 1,))


def _jets(stacked: Tensor) -> list[Jet]:
    return [Jet(field[0], field[1:-1], field[-1]) for field in stacked.permute(2, 0, 3, 1)]


class Flow(Task):
    """What the two flows share. The error is the velocity's relative L² error, on 50 inputs.

    KGI is bias mode, with bounds ±1.5 on the branch's input, [0.2, 0.8] on the trunk's and ±0.8
    elsewhere. Each step takes `batch_size` of the `functions` training inputs, at the same Sobol
    points. The learning rate falls linearly to zero. No flow at all has error 1, so "unlearnt" is
    the error itself.
    """

    dimension: int
    field_count: int

    def __init__(
        self,
        *,
        sensors: int,
        points: int,
        functions: int,
        widths: Sequence[int],
        batch_size: int,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        sensors, points = as_count(sensors, "sensors", 5), as_count(points, "points")
        functions = as_count(functions, "functions", 2)
        require_counts(**{"the number of layers": len(widths)})
        self.widths = [as_count(width, "each of widths") for width in widths]
        self.device, self.batch_size = resolve_device(device), as_count(batch_size, "batch_size", 2)
        self.is_spoiled = False
        generator = np.random.default_rng(as_seed(seed))
        drawn = {
            split: random_functions(size, sensors, generator)
            for split, size in zip(SPLITS, (functions, _SCORED, _SCORED), strict=True)
        }
        self.functions = {split: self._tensor(values) for split, values in drawn.items()}
        self.reference = {
            split: self._tensor(self.solve(values[:_SCORED])) for split, values in drawn.items()
        }
        self.sensors = self._tensor(np.linspace(0, 1, sensors))
        self.grid = torch.cartesian_prod(*[self.sensors] * self.dimension).view(-1, self.dimension)
        sobol = SobolEngine(self.dimension, scramble=True, seed=derive(seed, "points"))
        self.points = sobol.draw(points).to(self.device)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self.device)

    @abstractmethod
    def solve(self, functions: np.ndarray) -> np.ndarray:
        """Return the reference velocity on the sensors' grid."""

    @abstractmethod
    def fields(self, model: nn.Module, functions: Tensor, points: Tensor) -> list[Jet]:
        """Return the model's fields, velocity first, made to vanish where they must."""

    @abstractmethod
    def loss(self, model: nn.Module, functions: Tensor) -> Tensor:
        """Return the sum of the mean squared residuals."""

    def velocity(self, model: nn.Module, functions: Tensor) -> Tensor:
        """Return the model's velocity on the sensors' grid: functions × components × points."""
        fields = self.fields(model, functions, self.grid)[: self.dimension]
        return torch.stack([field.value for field in fields], dim=1)

    def build(self, method: str) -> nn.Module:
        """Return the DeepONet, initialised by `method`."""
        model = OperatorNetwork(len(self.sensors), self.dimension, self.field_count, self.widths)
        if method == "KGI":
            names = [name for name, m in model.named_modules() if isinstance(m, nn.Linear)]
            inputs = {"branch.0": (-1.5, 1.5), "trunk.0": (0.2, 0.8)}
            initialize_(model, bounds=dict.fromkeys(names, (-0.8, 0.8)) | inputs, mode="bias")
        return model

    def losses(self, model: nn.Module) -> Iterator[Tensor]:
        """Yield the loss on each batch of input functions."""
        functions = self.functions["train"]
        for rows in full_batches(len(functions), self.batch_size):
            yield self.loss(model, functions[rows])

    def decay(self, step: int, steps: int) -> float:
        """Return a factor that falls linearly from 1."""
        return 1 - step / steps

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        """Return the velocity's relative L² error against the reference."""
        velocity = self.velocity(model, self.functions[split][:_SCORED])
        error = _relative_error(velocity, self.reference[split])
        return {"error": error, "unlearnt": error}

    def spoiled(self) -> Self:
        """Return the task with the wrong physics; see each flow."""
        task = copy.copy(self)
        task.is_spoiled = True
        return task


class Channel(Flow):
    """Flow between two plates: −u″ = f with u(0) = u(1) = 0, for a random force f.

    Between sensors f is linear. When spoiled, each input is held to another input's equation.
    """

    dimension, field_count = 1, 1

    def solve(self, functions: np.ndarray) -> np.ndarray:
        """Return the velocity across the channel."""
        return channel_flow(functions)

    def fields(self, model: nn.Module, functions: Tensor, points: Tensor) -> list[Jet]:
        """Return u, which is the network's output times x(1 − x)."""
        return [model(functions, points)[0].times(ramp(points, 0, closed=True))]

    def loss(self, model: nn.Module, functions: Tensor) -> Tensor:
        """Return the mean square of u″ + f."""
        (u,) = self.fields(model, functions, self.points)
        hats = 1 - (self.sensors[:, None] - self.points.T).abs() * (len(self.sensors) - 1)
        force = functions @ hats.relu()
        return (u.laplacian + (force.roll(1, 0) if self.is_spoiled else force)).square().mean()


class Cavity(Flow):
    """The paper's Stokes flow: μ∇²(u, v) = ∇p and ∇·(u, v) = 0 in the unit square, with μ = 0.01.

    The lid moves at u = (1 + g(x)/10)·x(1 − x) for a random g. The velocity on the other walls,
    and p on the bottom, are zero by construction. "plain" is the paper's score: the error at g = 0.
    When spoiled, only the lid's speed is in the loss.

    The network gives p in units of `pressure_unit`, which is 1 in the paper. The true pressure is
    of the order of μ, and in that unit the same loss is learnt in far fewer steps.
    """

    dimension, field_count = 2, 3

    def __init__(self, *, pressure_unit: float = 1, **options: Any) -> None:
        if not 0 < pressure_unit < math.inf:
            raise ValueError(f"pressure_unit must be positive and finite, not {pressure_unit}")
        super().__init__(**options)
        self.pressure_unit = pressure_unit

    def solve(self, functions: np.ndarray) -> np.ndarray:
        """Return the velocity under each lid."""
        x = np.linspace(0, 1, functions.shape[1])
        return cavity_flow((1 + functions / 10) * x * (1 - x))

    def fields(self, model: nn.Module, functions: Tensor, points: Tensor) -> list[Jet]:
        """Return u, v and p, each times a factor that vanishes on its boundary."""
        return self._confined(model(functions, points), points)

    def _confined(self, outputs: list[Jet], points: Tensor) -> list[Jet]:
        u, v, p = outputs
        p = Jet(*(self.pressure_unit * part for part in p))
        sides, bottom = ramp(points, 0, closed=True), ramp(points, 1)
        walls = sides.times(ramp(points, 1, closed=True))
        return [u.times(sides.times(bottom)), v.times(walls), p.times(bottom)]

    @staticmethod
    def residuals(u: Jet, v: Jet, p: Jet) -> Tensor:
        """Return what is left of the three equations: equations × functions × points."""
        momentum = VISCOSITY * torch.stack([u.laplacian, v.laplacian]) - p.gradient
        return torch.cat([momentum, (u.gradient[0] + v.gradient[1])[None]])

    @cached_property
    def _equations(self) -> tuple[Tensor, Tensor]:
        """Return the points, the lid's last, and for each a 3×12 matrix from jets to residuals.

        The residuals are linear in the network's stacked jets, so we find the matrices once, from
        twelve unit jets. They are scaled so that a sum of squares is a mean over points.
        """
        lid = torch.stack([self.sensors, torch.ones_like(self.sensors)], dim=1)
        units = _jets(torch.eye(12).to(lid).view(4, 1, 3, 12))
        inside = self.residuals(*self._confined(units, self.points)) / math.sqrt(len(self.points))
        speed = self._confined(units, lid)[0].value / math.sqrt(len(lid))
        matrices = torch.cat([inside * (not self.is_spoiled), pad(speed[None], (0,) * 5 + (2,))], 2)
        return torch.cat([self.points, lid]), matrices.permute(2, 0, 1).contiguous()

    def loss(self, model: nn.Module, functions: Tensor) -> Tensor:
        """Return the summed mean squares of the residuals of the lid and the three equations."""
        (points, matrices), x = self._equations, self.sensors
        jets = cast(OperatorNetwork, model).stacked(functions, points)
        speeds = (1 + functions / 10) * (x * (1 - x) / math.sqrt(len(x)))
        wanted = pad(speeds.T[:, None], (0, 0, 0, 2, len(self.points), 0))
        found = matrices.bmm(jets.transpose(0, 1).flatten(1, 2))
        return mse_loss(found, wanted, reduction="sum") / len(functions)

    def spoiled(self) -> Self:
        """Return the task with the lid's speed alone in the loss."""
        task = super().spoiled()
        vars(task).pop("_equations", None)
        return task

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        """Return the error on random lids, and at g = 0."""
        plain = np.zeros((1, len(self.sensors)))
        velocity = self.velocity(model, self._tensor(plain))
        error = _relative_error(velocity, self._tensor(self.solve(plain)))
        return super().score(model, split) | {"plain": error}


def _relative_error(found: Tensor, reference: Tensor) -> float:
    """Return ‖found − reference‖/‖reference‖."""
    return ((found.flatten() - reference.flatten()).norm() / reference.norm()).item()
