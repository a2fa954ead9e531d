"""Physics-informed DeepONets, trained on an equation alone and scored against its solution."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from nntheory.core.arguments import require_counts
from nntheory.core.devices import resolve_device
from nntheory.kgi._initialize import initialize_
from nntheory.kgi.applications import flows
from nntheory.kgi.applications._operator_network import Jet, OperatorNetwork, ramp
from nntheory.kgi.applications._task import SPLITS, Split, Task, batches

VISCOSITY = 0.01
_SCORED = 50  # functions in each split for which the reference is computed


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
            split: flows.random_functions(size, sensors, generator)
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
        return torch.tensor(values).to(self.device, torch.float32)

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
        model = OperatorNetwork(len(self.sensors), self.dimension, self.field_count, self.widths)
        if method == "KGI":
            names = [name for name, m in model.named_modules() if isinstance(m, nn.Linear)]
            inputs = {"branch.0": (-1.5, 1.5), "trunk.0": (0.2, 0.8)}
            initialize_(model, bounds=dict.fromkeys(names, (-0.8, 0.8)) | inputs, mode="bias")
        return model

    def losses(self, model: nn.Module) -> Iterator[Tensor]:
        functions = self.functions["train"]
        for rows in batches(len(functions), self.batch_size):
            yield self.loss(model, functions[rows])

    def decay(self, step: int, steps: int) -> float:
        return 1 / (1 + 5 * step / steps)

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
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
        return flows.channel_flow(functions)

    def fields(self, model: nn.Module, functions: Tensor, points: Tensor) -> list[Jet]:
        return [model(functions, points)[0].times(ramp(points, 0, closed=True))]

    def loss(self, model: nn.Module, functions: Tensor) -> Tensor:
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
        x = np.linspace(0, 1, functions.shape[1])
        return flows.cavity_flow((1 + functions / 10) * x * (1 - x))

    def fields(self, model: nn.Module, functions: Tensor, points: Tensor) -> list[Jet]:
        u, v, p = model(functions, points)
        sides, bottom = ramp(points, 0, closed=True), ramp(points, 1)
        walls = sides.times(ramp(points, 1, closed=True))
        return [u.times(sides.times(bottom)), v.times(walls), p.times(bottom)]

    def loss(self, model: nn.Module, functions: Tensor) -> Tensor:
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
        plain = np.zeros((1, len(self.sensors)))
        velocity = self.velocity(model, self._tensor(plain))
        error = _relative_error(velocity, self._tensor(self.solve(plain)))
        return super().score(model, split) | {"plain": error}


def _relative_error(found: Tensor, reference: Tensor) -> float:
    return ((found.flatten() - reference.flatten()).norm() / reference.norm()).item()
