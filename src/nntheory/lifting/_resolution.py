"""How far the derivatives at a point can be believed: kinks, rounding and what gradient is left."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from nntheory.lifting._landscape import EPSILON, Landscape
from nntheory.lifting._spectrum import Spectrum

Draw = Callable[[int], Tensor]
_ZERO_EIGENVALUE = 1e-10


def _norm(vector: Tensor) -> float:
    return float(vector.norm())


def _cancellation(landscape: Landscape, direction: Tensor) -> float:
    """Return the rounding error of a small gradient whose terms are of size 1.

    A cross-entropy of 1e-5 still computes p − 1 from p ≈ 1. The error is read from a second
    difference beside the point, where a kink at the point does not show.
    """
    step = 1e-7 * (1 + _norm(landscape.point)) * direction
    near, middle, far = (landscape.gradient_at(landscape.point + k * step) for k in (2, 3, 4))
    return min(64 * EPSILON, 8 * _norm(near - 2 * middle + far))


def critical_bar(landscape: Landscape, tolerance: float, scale: float, draw: Draw) -> float:
    """Return the largest gradient that counts as zero: `tolerance`, or what rounding causes."""
    direction = draw(len(landscape.point))
    jolted = landscape.point * (1 + 4 * EPSILON * direction.sign())
    rounding = 4 * _norm(landscape.gradient_at(jolted) - landscape.gradient)
    return max(tolerance * min(1, scale), rounding, _cancellation(landscape, direction))


def roughness(landscape: Landscape, direction: Tensor, bend: Tensor, scale: float) -> float:
    """Return 0 if the loss nearby agrees with its derivatives, else the error in the gradient.

    The error of ∇R(θ + hv) ≈ ∇R + hHv falls like h² if R is smooth, and no faster than h at a kink.
    The change in R must also be the integral of the slope, which a detached or random term spoils.
    `direction` is v, and `bend` is Hv.
    """
    reach = 1 + _norm(landscape.point)
    noise, step = 1024 * EPSILON * max(scale, _norm(bend)) * reach, 1e-7 * reach
    noise, worst = max(noise, _cancellation(landscape, direction)), 0.0
    for far in (step, -step):
        moved = {h: landscape.gradient_at(landscape.point + h * direction) for h in (far, far / 16)}
        wide, close = (_norm(moved[h] - landscape.gradient - h * bend) for h in moved)
        slope = (landscape.value_at(landscape.point + far * direction) - landscape.value) / far
        mismatch = abs(slope - float((landscape.gradient + moved[far]) @ direction) / 2)
        if not math.isfinite(wide + close + mismatch):
            return math.inf
        if close > wide / 64 + noise or mismatch > wide + noise * reach / step:
            worst = max(worst, wide, close, mismatch)
    return worst


@dataclass(frozen=True)
class Bars:
    """An eigenvalue counts as zero up to the size `zero`, and its sign is trusted above `clear`."""

    zero: float
    clear: float


def eigenvalue_bars(landscape: Landscape, hessian: Spectrum, scale: float, draw: Draw) -> Bars:
    """Return the bars that allow for rounding, and for the distance to the exact critical point.

    A Newton step along an eigenvector has length g/λ, and changes λ by about L·g/λ, with L the
    third derivative. So the sign of λ means something only if λ² is well above L·g.
    """
    values, vectors = hessian.values, hessian.vectors
    rounding = 64 * EPSILON * scale
    ceiling = max(_ZERO_EIGENVALUE * min(1, scale), rounding)
    seen = values.abs() > ceiling
    newton = vectors[:, seen] @ (landscape.gradient @ vectors[:, seen] / values[seen])
    third, step = 0.0, 1e-6
    for direction in (vectors[:, 0], newton, draw(len(vectors))):
        if _norm(direction) > 0:
            unit = direction / direction.norm()
            moved = landscape.hessian_at(landscape.point + step * unit)(unit)
            third = max(third, _norm(moved - hessian.product(unit)) / step)
    # A computed gradient of zero says only that the true one is within rounding of it.
    gradient = _norm(landscape.gradient)
    possible = gradient + EPSILON * float(values.abs().max()) * _norm(landscape.point)
    zero = ceiling
    if hessian.complete:
        distance = possible / float(values[seen].abs().min()) if seen.any() else 0.0
        zero = min(ceiling, rounding + 4 * third * distance)
    return Bars(zero, max(zero, 4 * math.sqrt(max(gradient * scale, possible * third))))


def is_flat(landscape: Landscape, hessian: Spectrum, null: Tensor, draw: Draw) -> bool:
    """Say whether the gradient stays as it is, and the loss level, across the whole null space.

    An analytic function that vanishes at random points of a plane vanishes on all of it. But a
    saturated neuron only looks flat, so the points include some at which the weights are smaller.
    """
    reach, size = 1 + _norm(landscape.point), abs(landscape.value)
    curvature = float(hessian.values.abs().max())
    # The gradient is a sum of residuals, of size √R, times slopes, of size √λ.
    noise = 64 * EPSILON * (curvature * reach + math.sqrt(size * curvature))
    # A gradient that is left tilts the null space, and the Hessian further out magnifies the tilt.
    tilt = min(4096 * _norm(landscape.gradient), 10 * _ZERO_EIGENVALUE * min(1, curvature))
    inwards = -null @ (landscape.point @ null)
    moves = [inwards * (1 - 4.0**-k) for k in range(1, 11)]
    for radius in (0.01 * reach, 0.1 * reach, reach):
        direction = null @ draw(null.shape[1])
        moves += [radius * direction, -radius * direction]
    for move in moves:
        point = landscape.point + move
        change = abs(landscape.value_at(point) - landscape.value)
        level = change <= 256 * EPSILON * (size + EPSILON * curvature * reach**2)
        if not (level and _norm(landscape.gradient_at(point) - landscape.gradient) <= noise + tilt):
            return False
    return True
