"""The chapter "Saddles that depend on the sample": three lifts of tanh(x), and gradient flow."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from nntheory.core.progress import track
from nntheory.core.statistics import Estimate
from nntheory.lifting._network import as_matrix
from nntheory.lifting._rank import Rank
from nntheory.lifting._targets import critical_targets
from nntheory.lifting.experiments.shared import Example, gradient_norm, tanh_network


def _example(theta: Sequence[float], inputs: Sequence[float], degenerate: bool = False) -> Example:
    """Return the tanh network θ with the targets that make it critical, scaled to e₁ = 1."""
    model, x = tanh_network(*theta), as_matrix(inputs, "x")
    output = model(x).detach()
    residual = output - critical_targets(model, x, degenerate=degenerate)
    size = 1 / float(residual[0])  # the kernel is a line
    return Example(model, x, critical_targets(model, x, degenerate=degenerate, size=size))


def strict_saddle(incoming: float = 0.5) -> Example:
    """Return θ = (1, 1, 0, `incoming`) on four samples for which it is critical."""
    return _example((1, 1, 0, incoming), (0.5, 1, 2, 3))


def degenerate_saddle() -> Example:
    """Return θ = (1, 1, 0, ½) on five samples for which φ has a double root at ½."""
    return _example((1, 1, 0, 0.5), (0.5, 1, 2, 3, 4), degenerate=True)


def lifted_minimum() -> Example:
    """Return θ = (1, 1, 1, 0), whose second neuron is the zero function, where it is critical."""
    return _example((1, 1, 1, 0), (0.5, 1, 2, 3))


def bounds(rank: Rank) -> Estimate:
    """Return the bounds on a rank as an interval."""
    return Estimate(rank.low, rank.low, rank.high)


def share_critical(example: Example, incoming: Tensor) -> float:
    """Return the share of these w′ for which θ = (1, 1, 0, w′) has ‖∇R‖ < 1e-14 on the sample."""
    lifts = (tanh_network(1, 1, 0, w) for w in track(incoming.tolist(), "weight"))
    return sum(gradient_norm(lift, example.x, example.y) < 1e-14 for lift in lifts) / len(incoming)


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
