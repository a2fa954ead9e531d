"""For the chapter "Solving an equation with a DeepONet".

Two viscous flows solved by finite differences, and networks that learn them from the equation.
"""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor, nn

from nntheory.core.arguments import require_counts
from nntheory.core.devices import resolve_device
from nntheory.core.networks import mlp
from nntheory.kgi import initialize_
from nntheory.kgi.experiments.shared.tasks import SPLITS, Split, Task, full_batches

Array = NDArray[np.float64]
VISCOSITY = 0.01
_SCORED = 50  # functions in each split for which the reference is computed


def random_functions(count: int, points: int, generator: np.random.Generator) -> Array:
    """Draw from a Gaussian random field of variance 1 and length scale 0.2, on a grid of [0, 1]."""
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
        *hidden, last = self.branch
        for layer in hidden:
            functions = layer(functions).tanh()
        coefficients = last(functions).chunk(len(self.offsets), dim=1)

        directions = torch.eye(points.shape[1]).to(points)[:, None].repeat(1, len(points), 1)
        basis = Jet(points, directions, torch.zeros_like(points))
        for layer in self.trunk:
            weight = layer.get_parameter("weight").T
            basis = Jet(
                layer(basis.value), basis.gradient @ weight, basis.laplacian @ weight
            ).tanh()
        return [
            Jet(c @ basis.value.T + offset, (basis.gradient @ c.T).mT, c @ basis.laplacian.T)
            for c, offset in zip(coefficients, self.offsets, strict=True)
        ]


class Flow(Task):
    """What the two flows share. The error is the velocity's relative L² error, on 50 inputs.

    KGI is bias mode, with bounds ±1.5 on the branch's input, [0.2, 0.8] on the trunk's and ±0.8
    elsewhere. Each step takes `batch_size` of the `functions` training inputs. The learning rate
    falls as 1/(1 + 5t), with t running from 0 to 1. No flow at all has error 1, so "unlearnt" is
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
        require_counts(5, sensors=sensors)
        require_counts(2, functions=functions, batch_size=batch_size)
        require_counts(points=points, **{"the number of layers": len(widths)})
        self.device, self.widths, self.batch_size = resolve_device(device), widths, batch_size
        self.is_spoiled = False
        generator = np.random.default_rng(seed)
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
        self.points = self._tensor(generator.uniform(size=(points, self.dimension)))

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
        """Return 1/(1 + 5t)."""
        return 1 / (1 + 5 * step / steps)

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
    """

    dimension, field_count = 2, 3

    def solve(self, functions: np.ndarray) -> np.ndarray:
        """Return the velocity under each lid."""
        x = np.linspace(0, 1, functions.shape[1])
        return cavity_flow((1 + functions / 10) * x * (1 - x))

    def fields(self, model: nn.Module, functions: Tensor, points: Tensor) -> list[Jet]:
        """Return u, v and p, each times a factor that vanishes on its boundary."""
        u, v, p = model(functions, points)
        sides, bottom = ramp(points, 0, closed=True), ramp(points, 1)
        walls = sides.times(ramp(points, 1, closed=True))
        return [u.times(sides.times(bottom)), v.times(walls), p.times(bottom)]

    def loss(self, model: nn.Module, functions: Tensor) -> Tensor:
        """Return the summed mean squares of the residuals of the lid and the three equations."""
        x = self.sensors
        on_lid = self.fields(model, functions, torch.stack([x, torch.ones_like(x)], dim=1))[0]
        residuals = [on_lid.value - (1 + functions / 10) * x * (1 - x)]
        if not self.is_spoiled:
            u, v, p = self.fields(model, functions, self.points)
            residuals += [
                VISCOSITY * u.laplacian - p.gradient[0],
                VISCOSITY * v.laplacian - p.gradient[1],
                u.gradient[0] + v.gradient[1],
            ]
        return torch.stack([residual.square().mean() for residual in residuals]).sum()

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        """Return the error on random lids, and at g = 0."""
        plain = np.zeros((1, len(self.sensors)))
        velocity = self.velocity(model, self._tensor(plain))
        error = _relative_error(velocity, self._tensor(self.solve(plain)))
        return super().score(model, split) | {"plain": error}


def _relative_error(found: Tensor, reference: Tensor) -> float:
    """Return ‖found − reference‖/‖reference‖."""
    return ((found.flatten() - reference.flatten()).norm() / reference.norm()).item()
