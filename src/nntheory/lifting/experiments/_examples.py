"""The book's small tanh examples, with one input, and what is measured on them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from flint import ctx
from torch import Tensor, nn

from nntheory.core.statistics import Estimate
from nntheory.lifting._balls import balls, derivatives, enclosure, independent_columns, matrix
from nntheory.lifting._certify import exact_targets
from nntheory.lifting._jacobian import linearise
from nntheory.lifting._landscape import Landscape
from nntheory.lifting._losses import SQUARED
from nntheory.lifting._network import as_matrix, network, parts
from nntheory.lifting._targets import critical_targets


@dataclass(frozen=True)
class Example:
    """A network and a sample."""

    model: nn.Sequential
    x: Tensor
    y: Tensor

    def at(self, *theta: float) -> "Example":
        """Return the same sample with the tanh network θ = (a₁, w₁, a₂, w₂, …)."""
        return Example(tanh_network(*theta), self.x, self.y)


def tanh_network(*theta: float) -> nn.Sequential:
    """Return x ↦ Σ aₖ·tanh(wₖx), for θ = (a₁, w₁, a₂, w₂, …)."""
    return network([[[w] for w in theta[1::2]], [list(theta[::2])]])


def _example(theta: Sequence[float], inputs: Sequence[float], degenerate: bool = False) -> Example:
    model, x = tanh_network(*theta), as_matrix(inputs, "x")
    output = model(x).detach()
    residual = output - critical_targets(model, x, degenerate=degenerate)
    size = 1 / float(residual[0])  # the kernel is a line; take its point with e₁ = 1
    return Example(model, x, critical_targets(model, x, degenerate=degenerate, size=size))


def strict_saddle() -> Example:
    """Return θ = (1, 1, 0, ½) on four samples for which it is critical."""
    return _example((1, 1, 0, 0.5), (0.5, 1, 2, 3))


def degenerate_saddle() -> Example:
    """Return θ = (1, 1, 0, ½) on five samples for which φ has a double root at ½."""
    return _example((1, 1, 0, 0.5), (0.5, 1, 2, 3, 4), degenerate=True)


def lifted_minimum() -> Example:
    """Return θ = (1, 1, 1, 0), whose second neuron is the zero function, where it is critical."""
    return _example((1, 1, 1, 0), (0.5, 1, 2, 3))


def zero_input() -> Example:
    """Return θ = (1, 1, 0, ½) on a sample whose only residual sits on the input 0, so φ ≡ 0."""
    model, x = tanh_network(1, 1, 0, 0.5), as_matrix((0, 0.5, 1, 2), "x")
    return Example(model, x, model(x).detach() - (x == 0).double())


@torch.enable_grad()
def gradient_norm(
    model: nn.Module, x: Tensor, y: Tensor, loss: Callable[[Tensor, Tensor], Tensor] = SQUARED
) -> float:
    """Return ‖∇R‖, by automatic differentiation."""
    return float(Landscape(model, x, y, loss).gradient.norm())


def _residual(example: Example) -> Tensor:
    return (example.model(example.x).detach() - example.y)[:, 0]


def phi(example: Example, w: Tensor) -> Tensor:
    """Return φ(w) = Σ eᵢ·tanh(w·xᵢ), with e = H − y, at each entry of `w`."""
    return torch.tanh(w[..., None] * example.x[:, 0]) @ _residual(example)


def loss_change(example: Example, w: Tensor, a: Tensor) -> Tensor:
    """Return the change in R, 2a·φ(w) + a²‖s‖², on adding the neuron a·tanh(wx)."""
    return 2 * a * phi(example, w) + a**2 * (torch.tanh(w[..., None] * example.x[:, 0]) ** 2).sum(
        -1
    )


def hessian_minors(
    example: Example, coordinates: Sequence[int], *, degenerate: bool = False
) -> list[Estimate]:
    """Enclose the leading minors of a block of the Hessian, at the exact critical point.

    `coordinates` index θ = (a₁, w₁, a₂, w₂, …). By Sylvester's criterion, the block is positive
    definite exactly when every minor is positive.
    """
    weights, activation = parts(example.model)
    with ctx.workprec(256):
        point = linearise(weights, activation, example.x, degenerate=degenerate)
        e = (point.outputs - exact_targets(point, example.y, SQUARED))[:, 0]
        x, a = balls(example.x)[:, 0], balls(weights[1])[0]
        value, slope, bend = derivatives(activation, balls(weights[0]) * x, 2)
        rows = np.array([row for k in range(len(a)) for row in (value[k], x * slope[k] * a[k])])
        half = rows @ rows.T
        for k in range(len(a)):
            half[[2 * k, 2 * k + 1], [2 * k + 1, 2 * k]] += (e * x * slope[k]).sum()
            half[2 * k + 1, 2 * k + 1] += a[k] * (e * x * x * bend[k]).sum()
        block = 2 * half[np.ix_(coordinates, coordinates)]
        return [enclosure(matrix(block[:k, :k]).det()) for k in range(1, len(block) + 1)]


def least(estimates: Sequence[Estimate]) -> Estimate:
    """Return an interval that holds the least of the values."""
    ends = np.array([[each.value, each.low, each.high] for each in estimates])
    return Estimate(*ends.min(axis=0).tolist())


def greatest(estimates: Sequence[Estimate]) -> Estimate:
    """Return an interval that holds the greatest of the values."""
    ends = np.array([[each.value, each.low, each.high] for each in estimates])
    return Estimate(*ends.max(axis=0).tolist())


def embedding_traces(weight: Tensor) -> int:
    """Count, exactly, the zero rows and the pairs of parallel rows of a weight matrix.

    A layer that has just been given a null neuron or a split one has at least one of these.
    """
    columns = balls(weight.T)
    zero = sum(not row.any() for row in weight)
    pairs = combinations(range(len(weight)), 2)
    return zero + sum(len(independent_columns(columns[:, list(pair)])) < 2 for pair in pairs)


def escape_time(example: Example, direction: Tensor, offset: float, radius: float) -> float:
    """Return when gradient flow from θ + offset·direction first lies `radius` from θ.

    `direction` is in the order of `model.parameters()`: every w, then every a. The answer is
    infinite if the flow has not left by t = 10¹².
    """
    from scipy.integrate import solve_ivp

    centre = nn.utils.parameters_to_vector(example.model.parameters()).detach().numpy()
    x, y = example.x[:, 0].numpy(), example.y[:, 0].numpy()

    def velocity(_: float, move: np.ndarray) -> np.ndarray:
        w, a = np.split(centre + move, 2)
        value = np.tanh(np.outer(w, x))
        e = a @ value - y
        return -2 * np.concatenate([a * ((1 - value**2) @ (e * x)), value @ e])

    def outside(_: float, move: np.ndarray) -> float:
        return float(np.linalg.norm(move)) - radius

    outside.terminal = True  # type: ignore[attr-defined]
    start = offset * (direction / direction.norm()).numpy()
    # Tighter tolerances would chase the rounding error of the gradient in a flat valley.
    flow = solve_ivp(velocity, (0, 1e12), start, "LSODA", events=outside, rtol=1e-6, atol=1e-12)
    return float(flow.t_events[0][0]) if len(flow.t_events[0]) else math.inf
