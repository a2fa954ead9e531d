"""Gaussian integrals of an activation that has no closed form.

At a large variance an activation bends within a tiny part of a standard deviation, where
Gauss–Hermite nodes never fall. Both rules here crowd their nodes towards zero instead.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from nntheory.neural_ode._activations import Function, values_and_slopes

TERMS = 256


def hermite_series(
    function: Function, deviations: Tensor, precision: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Expand z ↦ φ(sz) and z ↦ φ′(sz) in normalised Hermite polynomials, for each deviation s.

    Returns the coefficients (`TERMS` × 2 × len(s)); how many leave out at most `precision` of the
    mean square; the share beyond `TERMS`, where that is more; and the relative error to expect.
    """
    nodes, weights, basis = _line_rule()
    values = values_and_slopes(function, deviations[:, None] * nodes)
    if values.isnan().any() and deviations.max() < 1e6:  # beyond that, overflow is the cause
        raise ValueError("the activation or its derivative is NaN somewhere; define it on all of ℝ")
    series = (values @ basis).permute(2, 0, 1)
    power = values**2 @ weights
    left_out = ((power - (series**2).cumsum(dim=0)).abs() / power.clamp(min=1e-300)).amax(dim=1)
    unresolved = left_out[-1] > precision
    terms = 1 + (left_out[:-1] > precision).sum(dim=0)
    # The two rules share no nodes, so their disagreement on the mean square measures both.
    slow, expected = deviations[unresolved], power[:, unresolved]
    polar = polar_expectations(function, slow, slow, torch.ones_like(slow))
    defect = torch.full_like(deviations, precision)
    defect[unresolved] += ((polar - expected) / expected.clamp(min=1e-300)).norm(dim=0)
    return series, terms, left_out[-1] * unresolved, defect


def polar_expectations(function: Function, first: Tensor, second: Tensor, cosine: Tensor) -> Tensor:
    """Return P and Q (2 × entries) for given deviations and correlations, by direct integration.

    The lines u = 0 and u′ = 0 cut the plane into four wedges, in which neither changes sign.
    """
    fractions, radii, weights = _polar_rule()
    angle = torch.arccos(cosine)
    result = cosine.new_zeros(2, len(cosine))
    for start in range(0, len(cosine), 16):
        part = slice(start, start + 16)
        for opening, sign in ((math.pi - angle[part], 1), (angle[part], -1)):
            rays = torch.sin(opening[:, None] * fractions)[:, :, None] * radii
            left = values_and_slopes(function, first[part, None, None] * rays)
            right = values_and_slopes(function, sign * second[part, None, None] * rays.flip(1))
            result[:, part] += opening * ((left * right).flatten(2) @ weights)
    return result


@cache
def _line_rule() -> tuple[Tensor, Tensor, Tensor]:
    """Return nodes and weights for N(0, 1), and the weighted Hermite polynomials at the nodes."""
    edges = np.concatenate([[0], 0.75 * 2.5 ** np.arange(-12.0, 0), np.arange(0.75, 12.1, 0.75)])
    points, masses = np.polynomial.legendre.leggauss(16)
    halves = np.diff(edges)[:, None] / 2
    nodes, weights = (edges[:-1, None] + halves * (1 + points)).ravel(), (halves * masses).ravel()
    nodes, weights = np.concatenate([-nodes, nodes]), np.tile(weights, 2)
    weights = weights * np.exp(-(nodes**2) / 2) / math.sqrt(2 * math.pi)
    basis = [weights, nodes * weights]
    for order in range(2, TERMS):
        basis.append((nodes * basis[-1] - math.sqrt(order - 1) * basis[-2]) / math.sqrt(order))
    return torch.tensor(nodes), torch.tensor(weights), torch.tensor(np.stack(basis, axis=1))


@cache
def _polar_rule() -> tuple[Tensor, Tensor, Tensor]:
    """Return double-exponential nodes across a wedge and along a line, and their joint weights."""
    across = np.arange(-36, 37) * 0.08
    fractions = 1 / (1 + np.exp(-math.pi * np.sinh(across)))
    angular = np.cosh(across) * fractions * fractions[::-1]
    along = np.arange(-34, 16) * 0.15
    radii = np.exp(along - np.exp(-along - 3))
    radial = radii**2 * (1 + np.exp(-along - 3)) * np.exp(-(radii**2) / 2)
    weights = np.outer(angular, np.tile(radial, 2)).ravel()
    signed = np.concatenate([radii, -radii])
    return (
        torch.tensor(fractions),
        torch.tensor(signed),
        torch.tensor(weights / weights.sum() / np.pi),
    )
