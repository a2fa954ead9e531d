"""Full-batch gradient descent on ½‖f − y‖²."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nntheory.neural_ode._empirical import empirical_ntk
from nntheory.neural_ode._errors import SolverError
from nntheory.neural_ode._models import NeuralODE, TiedResNet

Model = NeuralODE | TiedResNet


@dataclass(frozen=True)
class Descent:
    """A trained copy, and its loss before each step and after the last: infinite once diverged."""

    model: Model
    losses: np.ndarray

    def predict(self, x: Tensor) -> Tensor:
        """Return the trained model's outputs, on the CPU; NaN if it has diverged."""
        with torch.no_grad():
            if math.isfinite(self.losses[-1]):
                return self.model(x).cpu()
        outputs = self.model.network.outputs
        return torch.full((len(x),) if outputs is None else (len(x), outputs), math.nan)


def descend(
    model: Model, x: Tensor, y: Tensor, *, step_size: float, steps: int, tune: bool = False
) -> Descent:
    """Train a copy of `model`.

    With `tune`, every step tries twice the previous step size η, and halves it until the loss
    falls by at least η‖∇‖²/4, which is Armijo's rule.
    """
    model = copy.deepcopy(model)
    weights = list(model.parameters())
    y, losses = y.to(weights[0]), np.full(steps + 1, math.inf)

    def loss_after(change: float) -> Tensor:
        for weight, start, gradient in zip(weights, starts, gradients, strict=True):
            torch.add(start, gradient, alpha=-change, out=weight.detach())
        try:
            return (model(x) - y).square().sum() / 2
        except SolverError:
            return y.new_tensor(math.inf)

    loss = (model(x) - y).square().sum() / 2
    losses[0] = loss.item()
    for step in range(steps):
        try:
            gradients = torch.autograd.grad(loss, weights)
        except SolverError:
            break
        starts = [weight.detach().clone() if tune else weight.detach() for weight in weights]
        step_size *= 2 if tune else 1
        loss = loss_after(step_size)
        if tune:
            slope = sum(gradient.square().sum().item() for gradient in gradients)
            while not loss <= losses[step] - step_size * slope / 4 and step_size * slope > 0:
                step_size /= 2
                loss = loss_after(step_size)
        if not loss.isfinite():
            break
        losses[step + 1] = loss.item()
    return Descent(model, losses)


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


def top_eigenvalue(kernel: Tensor) -> float:
    """Return λ_max. In the kernel regime, gradient descent is stable for steps below 2/λ_max."""
    return torch.linalg.eigvalsh(kernel)[-1].item()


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


def linearised_losses(kernel: Tensor, residual: Tensor, step_size: float, steps: int) -> np.ndarray:
    """Return ½‖(I − ηK)ᵏ r‖² for k = 0…steps: the losses if the kernel never moved."""
    eigenvalues, vectors = torch.linalg.eigh(kernel)
    weights = (
        (vectors.T @ residual.detach().to(kernel)).reshape(len(kernel), -1).square().sum(dim=1)
    )
    powers = 2 * torch.arange(steps + 1)[:, None]
    return ((1 - step_size * eigenvalues) ** powers @ weights / 2).numpy()
