"""Autograd's derivatives, held against differences of the loss and of its gradient."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from nntheory.lifting._landscape import EPSILON, Landscape
from nntheory.lifting._spectrum import Spectrum

SMOOTHEN = "use a smooth activation and loss, such as GELU or softplus for ReLU"
REPLACE = "replace that operation, or freeze what feeds it"
NOT_FOLLOWED = (
    "the loss nearby does not follow its derivatives: it has a kink here, or the model detaches a "
    "term (as padding_idx does), draws random numbers or keeps a state; "
    f"{SMOOTHEN}, or take that term out"
)
_WRONG_CURVATURE = (
    "autograd's second derivatives do not match differences of the gradient: an operation can be "
    "differentiated only once (an adjoint solve, a custom Function, a detached term), or the "
    f"gradient has a kink here; {REPLACE}"
)
# Long steps may cross a kink that is not at the point, and short ones drown in rounding.
_STEPS = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)
_TOLERANCE = 1e-4  # relative; an adaptive solver's derivatives are little better


def contradiction(landscape: Landscape, hessian: Spectrum, direction: Tensor, scale: float) -> str:
    """Say why `hessian` is not the loss's, or return "" if differences bear it out.

    They are taken along `direction` and along the eigenvectors at both ends of the spectrum.
    """
    for unit in (direction, hessian.vectors[:, 0], hessian.vectors[:, -1]):
        if reason := _along(landscape, hessian, unit, scale):
            return reason
    return ""


def _along(landscape: Landscape, hessian: Spectrum, unit: Tensor, scale: float) -> str:
    reach, bend = 1 + float(landscape.point.norm()), hessian.product(unit)
    steps = [step * reach for step in _STEPS]

    @cache
    def sample(step: float) -> tuple[Tensor, Tensor]:
        value = landscape(landscape.point + step * unit)
        return value.detach(), landscape.differentiate(value)

    def noise(step: float) -> float:
        return 64 * EPSILON * (scale * reach + float(sample(step)[1].norm()))

    def slope(h: float) -> tuple[Tensor, float]:
        return (sample(h)[0] - sample(-h)[0]) / (2 * h), noise(h) / h

    def product(h: float) -> tuple[Tensor, float]:
        return (sample(h)[1] - sample(-h)[1]) / (2 * h), noise(h) / h

    def curvature(h: float) -> tuple[Tensor, float]:
        return (sample(h)[0] + sample(-h)[0] - 2 * landscape.value) / h**2, noise(h) / h**2

    if _gap(slope, landscape.gradient @ unit, steps)[1]:
        return NOT_FOLLOWED
    gap, settled = _gap(product, bend, steps)
    if settled:
        return _WRONG_CURVATURE
    if not gap <= 1e-3 * float(hessian.values.abs().max()):
        return NOT_FOLLOWED
    return NOT_FOLLOWED if _gap(curvature, bend @ unit, steps)[1] else ""


def _gap(
    quotient: Callable[[float], tuple[Tensor, float]], claim: Tensor, steps: list[float]
) -> tuple[float, bool]:
    """Return how near a difference quotient comes to `claim`, and whether it settles elsewhere.

    `quotient` gives its value at a step, and its rounding error. A gap within that counts as 0.
    """
    gaps: list[float] = []
    previous = None
    for step in steps:
        found, rounding = quotient(step)
        gap = float((found - claim).norm())
        if not torch.isfinite(found).all():  # the step left the domain of the loss
            continue
        gaps.append(gap)
        if gap <= _TOLERANCE * float(claim.norm()) + rounding + 1e-7 * gaps[0]:
            return 0.0, False
        resolved = found.any() or gap > 1e-3  # a tiny difference may have been rounded to zero
        if previous is not None and resolved and (found - previous).norm() < 1e-3 * gap:
            return gap, True
        previous = found
    return min(gaps, default=torch.inf), False
