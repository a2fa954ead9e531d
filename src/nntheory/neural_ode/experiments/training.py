"""For "Global convergence": the rate of descent, the kernel's drift, and the best step size."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from nntheory.neural_ode._empirical import empirical_ntk
from nntheory.neural_ode.experiments.shared import (
    Model,
    descend,
    top_eigenvalue,
)


def slowest_contraction(losses: np.ndarray) -> float:
    """Return the least share of the loss that any step removed, before rounding took over.

    >>> slowest_contraction(np.array([8.0, 4.0, 3.0]))
    0.25
    """
    live = np.isfinite(losses[:-1]) & (losses[:-1] > 1e-20 * losses[0])
    return float(np.min(1 - losses[1:][live] / losses[:-1][live], initial=1))


def kernel_drift(model: Model, x: Tensor, y: Tensor, *, steps: int) -> float:
    """Return ‖K_after − K_before‖/‖K_before‖ for the NTK, over `steps` steps of size 1/(2λ_max)."""
    before = empirical_ntk(model, x)
    run = descend(model, x, y, step_size=0.5 / top_eigenvalue(before), steps=steps)
    if not math.isfinite(run.losses[-1]):
        return math.inf
    return ((empirical_ntk(run.model, x) - before).norm() / before.norm()).item()


def best_fixed_steps(
    models: Sequence[Model], x: Tensor, y: Tensor, *, largest: float, steps: int
) -> dict[float, np.ndarray]:
    """Return the losses (models × steps) at the best fixed step size, at half and at a quarter.

    The step size is halved from `largest` until the mean final loss has twice failed to improve.
    """
    tried: dict[float, np.ndarray] = {}
    best, lowest, size = largest, math.inf, largest
    while size > 0 and (lowest == math.inf or size >= best / 4):
        losses = tried[size] = np.full((len(models), steps + 1), math.inf)
        for row, model in zip(losses, models, strict=True):
            row[:] = descend(model, x, y, step_size=size, steps=steps).losses
            if row[-1] == math.inf and lowest == math.inf:
                break  # one divergence rules this size out
        if losses[:, -1].mean() < lowest:
            best, lowest = size, losses[:, -1].mean()
        size /= 2
    return {size: tried[size] for size in (best, best / 2, best / 4)}
