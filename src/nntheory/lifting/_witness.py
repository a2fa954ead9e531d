"""Curves that leave a critical point downhill or uphill, and points on them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nntheory.lifting._landscape import EPSILON, Landscape
from nntheory.lifting._spectrum import Spectrum

# Near the point first; further out only if float64 cannot see the gap there.
_STEPS = [0.01 / 2**k for k in range(24)] + [0.01 * 2**k for k in range(1, 7)]


@dataclass(frozen=True)
class Witness:
    """A float64 copy of the `model`, moved by `distance`, whose loss differs by `gap`."""

    model: nn.Module
    gap: float
    distance: float


@dataclass(frozen=True)
class Curve:
    """γ(s) = θ + s·u₁ + s²·u₂ + …, along which R(γ(s)) − R(θ) ≈ coefficient·s^order."""

    terms: list[Tensor]
    order: int
    coefficient: float


def _displacement(terms: list[Tensor], s: float | Tensor) -> Tensor:
    total = torch.zeros_like(terms[0])
    for term in reversed(terms):
        total = (total + term) * s
    return total


def _taylor(landscape: Landscape, terms: list[Tensor]) -> Iterator[Tensor]:
    """Yield the Taylor coefficients of R(γ(s)) from order 1, each still a function of θ.

    Along the curve, d/ds = γ′(s)·∇ + ∂/∂s.
    """
    s = landscape.point.new_zeros((), requires_grad=True)
    velocity = terms[0]
    if terms[1:]:
        velocity = velocity + _displacement([k * u for k, u in enumerate(terms[1:], 2)], s)
    value, order = landscape(landscape.point), 0
    while True:
        order += 1
        slopes = landscape.differentiate(value, s, again=True)
        value = (slopes[:-1] @ velocity + slopes[-1]) / order
        yield value


def valley(
    landscape: Landscape, hessian: Spectrum, direction: Tensor, zero: float, max_order: int
) -> Curve | None:
    """Follow the floor of the valley along a null direction, up to its first non-zero order.

    The straight line may climb where the floor falls, so each term uₖ cancels the part of order k
    of the gradient that the Hessian can reach. Terms up to uₖ make the orders to 2k + 1 right.
    """
    terms = [direction]
    while True:
        series = _taylor(landscape, terms)
        orders = [next(series) for _ in range(min(2 * len(terms) + 1, max_order))]
        for order, term in enumerate(orders[2:], start=3):
            coefficient = float(term.detach())
            if not abs(coefficient) <= 100 * zero:
                return Curve(terms, order, coefficient) if abs(coefficient) > 1e4 * zero else None
        if len(orders) == max_order:
            return None
        force = landscape.differentiate(orders[len(terms)]).detach()
        terms = [*terms, -hessian.solve(force, zero)]


def witness(landscape: Landscape, curve: Curve, sign: int) -> Witness | None:
    """Return a point of the curve whose gap in loss has the given sign, well above rounding."""
    for step in _STEPS:
        for s in (step, -step):
            predicted = curve.coefficient * s**curve.order
            if sign * predicted <= 0:
                continue
            move = _displacement(curve.terms, s)
            gap = landscape.value_at(landscape.point + move) - landscape.value
            noise = 256 * EPSILON * abs(landscape.value) + abs(float(landscape.gradient @ move))
            # Beyond the Hessian the coefficient might be rounding, so the gap must bear it out.
            agrees = curve.order == 2 or abs(predicted) / 4 < abs(gap) < 4 * abs(predicted)
            if math.isfinite(gap) and sign * gap > noise and agrees:
                return Witness(landscape.model_at(landscape.point + move), gap, float(move.norm()))
    return None
