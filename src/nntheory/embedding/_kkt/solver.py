"""Find a KKT point by the method of multipliers, applied to the margins and to the kinks alike.

A rectifier is σ(z) = max t·z over slopes t in [α, 1]. Given the last slopes s, we use the smooth
max t·z − ε(t − s)²/2 in its place, minimise the augmented Lagrangian (by L-BFGS at first, by
Newton's method at the end), and then update s and the multipliers λ. At a fixed point t = s, so the
smoothing has no effect there, and the point satisfies the KKT conditions with slopes s.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nntheory.core.arguments import as_count, as_seed, require_numbers
from nntheory.core.progress import track
from nntheory.core.seeds import torch_generator
from nntheory.embedding._kkt.certificate import Certificate, certify
from nntheory.embedding._kkt.margins import Margins, Site
from nntheory.embedding._map import rebuild

_MAX_PARAMETERS = 5_000
_TARGET = 1e-11
_NEWTON_STEPS = 600
EFFORT = 600


class NotSeparatedError(ValueError):
    """No parameters were found that classify every sample correctly.

    `exhausted` says that the search stopped at its bound on work.
    """

    def __init__(self, message: str = "", exhausted: bool = False) -> None:
        super().__init__(message)
        self.exhausted = exhausted


@dataclass(frozen=True)
class Solution:
    """The best point found, as a float64 model on the CPU, and its certificate.

    `exhausted` says that the search stopped at its bound on work, short of a KKT point.
    """

    model: nn.Module
    certificate: Certificate
    exhausted: bool = False


class _Budget:
    """Work that is left, in units of about a second. It is counted, so that a run repeats."""

    def __init__(self, effort: float, margins: Margins) -> None:
        sites: dict[int, Site] = {}
        margins(margins.theta, lambda site: sites.setdefault(site.index, site).value)
        size, activations = len(margins.theta), sum(site.z.numel() for site in sites.values())
        one_pass = 6e-8 * activations + 1e-9 * len(margins.y) * size
        self.left, self.gradient = effort, 1.3e-3 + one_pass
        self.newton_step = 8e-3 + size * one_pass + 3e-10 * size**3  # a Hessian, and its spectrum
        if 10 * self.newton_step > effort:  # too few steps to converge, so start none
            self.newton_step = math.inf

    @property
    def spent(self) -> bool:
        return self.left <= 0


@torch.inference_mode(False)
def solve_kkt(
    model: nn.Module, x: Any, y: Any, *, seed: int = 0, attempts: int = 5, effort: float = EFFORT
) -> Solution:
    """Return a copy of `model` at a KKT point of min ½‖θ‖² subject to yₖΦ(θ; xₖ) ≥ 1.

    The first attempt starts from the model's parameters and the others from random ones, until
    the residual is below 1e-11; read `certificate.residual` for what was reached. The point need
    not be a global minimum. The arguments are as for `certify_kkt`. Newton's method is dense, so
    the model may have at most 5,000 parameters. Raises ValueError if no attempt separates the data.

    `effort` bounds the work of all attempts together. It counts arithmetic, in units that take
    one or two seconds on one core; `exhausted` says whether the bound ended the search.

    One positive sample x needs ‖θ‖² = 2/‖x‖, with λ = 1/‖x‖:

    >>> from nntheory.core.networks import mlp
    >>> solution = solve_kkt(mlp([2, 4, 1], seed=0, bias=False), [[3.0, 4.0]], [1])
    >>> solution.certificate.residual < 1e-10, round(solution.certificate.multipliers.item(), 9)
    (True, 0.2)
    """
    attempts, seed = as_count(attempts, "attempts"), as_seed(seed)
    require_numbers(effort=effort)
    if not effort > 0:
        raise ValueError(f"effort must be positive, not {effort}")
    margins = Margins(model, x, y)
    if len(margins.theta) > _MAX_PARAMETERS:
        raise ValueError(
            f"the solver takes at most {_MAX_PARAMETERS:,} parameters, not {len(margins.theta):,}; "
            "train the model and call certify_kkt with rescale=True"
        )
    generator, budget, found = torch_generator(seed), _Budget(effort, margins), []
    for attempt in track(range(attempts), "attempt"):
        if budget.spent:
            break
        with torch.enable_grad():
            start = margins.draw(generator) if attempt else margins.theta
            theta = _separate(margins, start, budget)
            if theta is None:
                continue
            theta = _Lagrangian(margins, theta, budget).solve()
        found.append((certify(margins, theta, False, 1e-7), theta))
        if found[-1][0].residual < _TARGET:
            break
    if not found:
        bound = f"an effort of {effort:g}" if budget.spent else f"{attempts} attempts"
        raise NotSeparatedError(
            f"the model did not separate the data in {bound}; "
            "try a wider one, or a bias in its first layer",
            budget.spent,
        )
    certificate, theta = min(found, key=lambda pair: pair[0].residual)
    solved = rebuild(model, margins.unflatten(theta)).cpu().double()
    return Solution(solved, certificate, budget.spent and not certificate.residual < _TARGET)


def _descend(
    function: Callable[[Tensor], Tensor], start: Tensor, evaluations: int, budget: _Budget
) -> Tensor:
    """Return the point that L-BFGS reaches from `start`."""
    from scipy.optimize import minimize

    def value_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        theta = torch.tensor(values, requires_grad=True)
        value = function(theta)
        return value.item(), torch.autograd.grad(value, theta)[0].numpy()

    options = {"maxfun": evaluations, "maxcor": 30, "ftol": 1e-12, "gtol": 0}
    fit = minimize(value_and_gradient, start.numpy(), method="L-BFGS-B", jac=True, options=options)
    budget.left -= fit.nfev * budget.gradient
    return torch.tensor(fit.x)


def _separate(margins: Margins, theta: Tensor, budget: _Budget) -> Tensor | None:
    """Return parameters with least margin 1, from logistic regression with little weight decay."""

    def loss(decay: float, theta: Tensor) -> Tensor:
        return nn.functional.softplus(-margins(theta)).mean() + decay * theta @ theta

    size = float(margins(theta).detach().square().mean().sqrt()) or 1.0
    start = theta / size ** (1 / margins.order)
    for strength, evaluations in (1e-3, 150), (1e-5, 400), (0.0, 1_000):
        decay = strength / (float(start @ start) or 1.0)
        theta = _descend(partial(loss, decay), start, evaluations, budget)
        if (least := float(margins(theta).detach().min())) > 0.5 or budget.spent:
            break
    return theta / least ** (1 / margins.order) if least > 0 else None


class _Lagrangian:
    def __init__(self, margins: Margins, theta: Tensor, budget: _Budget) -> None:
        self.margins, self.theta, self.budget = margins, theta, budget
        self.multipliers = torch.zeros_like(margins.y)
        self.slopes: dict[int, Tensor] = {}
        self.sizes: dict[int, float] = {}
        self.smoothing = self.penalty = self.damping = 1.0
        self.steps = 0

    def solve(self) -> Tensor:
        """Alternate minimising with updates of the slopes and multipliers."""
        self.margins(self.theta, self._start)
        error = 1.0
        for outer in track(range(100), "round"):
            self.smoothing = max(0.1 * 0.7**outer, 1e-3)
            # A soft penalty is easier to minimise, but it must exceed every λₖ ≤ ‖θ‖²/2, or a
            # sample is cheaper given up than served.
            self.penalty = float(self.theta @ self.theta) * (
                min(0.6 * 2**outer, 2) + 2 / len(self.multipliers)
            )
            previous = self.theta
            if error > 3e-3:  # while many kinks are being crossed, cheap steps do better
                self.theta = _descend(self._value, self.theta, 200, self.budget)
            else:
                self._newton(accuracy=max(1e-2 * error, 1e-11))
            slopes: dict[int, Tensor] = {}
            q = self.margins(self.theta, partial(self._smooth, new_slopes=slopes)).detach()
            self.multipliers = (self.multipliers + self.penalty * (1 - q)).clamp(min=0)
            self.slopes = slopes
            error = float((self.theta - previous).norm() / previous.norm())
            if error < 1e-13 or self.steps >= _NEWTON_STEPS or self.budget.spent:
                break
        # Units that have died keep rounding errors, which would look like directions.
        return torch.where(self.theta.abs() > 1e-13 * self.theta.abs().max(), self.theta, 0.0)

    def _start(self, site: Site) -> Tensor:
        self.slopes[site.index] = (site.z > 0).double()
        self.sizes[site.index] = float(site.z.detach().abs().max()) or 1.0
        return site.value

    def _smooth(self, site: Site, new_slopes: dict[int, Tensor]) -> Tensor:
        width, old = self.smoothing * self.sizes[site.index], self.slopes[site.index]
        new = (old + site.z / width).clamp(0, 1)
        new_slopes[site.index] = new.detach()
        ramp = new * site.z - width / 2 * (new - old) ** 2
        return site.alpha * site.z + (1 - site.alpha) * ramp

    def _value(self, theta: Tensor) -> Tensor:
        q = self.margins(theta, lambda site: self._smooth(site, {}))
        excess = (self.multipliers + self.penalty * (1 - q)).clamp(min=0)
        return (theta @ theta + excess @ excess / self.penalty) / 2

    def _newton(self, accuracy: float) -> None:
        identity = torch.eye(len(self.theta), dtype=torch.float64)
        for step in range(20):
            theta = self.theta.clone().requires_grad_()
            value = self._value(theta)
            (gradient,) = torch.autograd.grad(value, theta, create_graph=True)
            size = float(gradient.detach().norm() / self.theta.norm())
            if not math.isfinite(size) or (step and size < accuracy):
                return
            self.steps += 1
            self.budget.left -= self.budget.newton_step
            if self.budget.spent:
                return
            hessian = torch.cat(
                [
                    torch.autograd.grad(gradient, theta, rows, True, is_grads_batched=True)[0]
                    for rows in identity.split(256)
                ]
            )
            curvature, axes = torch.linalg.eigh(hessian)
            slope = axes.T @ gradient.detach()
            # Collinear units make the Hessian singular, and far from a minimum it is indefinite.
            self.damping = max(self.damping / 8, 1e-5)
            for _ in range(40):
                direction = -axes @ (slope / (curvature.abs() + self.damping))
                if self._value(self.theta + direction) <= value * (1 + 1e-14):
                    break
                self.damping *= 4
            else:
                return
            self.theta = self.theta + direction
            if direction.norm() < 1e-13 * self.theta.norm():
                return
