"""A proof, in interval arithmetic, that a lifted point is critical and has both witnesses."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from flint import arb, ctx
from torch import Tensor, nn

from nntheory.core.arguments import as_seed, require_numbers
from nntheory.core.statistics import Estimate
from nntheory.lifting._balls import MAX_BITS, Balls, balls, derivatives, each, enclosure, precisions
from nntheory.lifting._jacobian import Linearisation, linearise, project
from nntheory.lifting._losses import SQUARED, Loss, require_exact
from nntheory.lifting._network import (
    HypothesisError,
    as_sample,
    network,
    parts,
    require_free_weights,
)


@dataclass(frozen=True)
class SaddleCertificate:
    """What interval arithmetic showed, at a precision of `bits`.

    There are exact targets y*, no entry further than `shift` from y, for which the gradient is
    exactly zero. `loss` encloses R there. The networks `lower` and `higher` lie at `distance` from
    the point, and `lower_gap` and `higher_gap` enclose their change in loss. `proved` says that the
    first is negative and the second positive; if it is false, nothing is claimed.
    """

    proved: bool
    shift: float
    loss: Estimate
    lower_gap: Estimate
    higher_gap: Estimate
    lower: nn.Sequential
    higher: nn.Sequential
    distance: float
    bits: int


def exact_targets(point: Linearisation, y: Tensor, loss: Loss) -> Balls:
    """Enclose the targets whose slopes are nearest to those of `y` and give a zero gradient."""
    slopes = project(point.jacobian, each(loss.slope, point.outputs, balls(y)))
    return each(loss.target, point.outputs, slopes)


def _witness(outputs: Balls, targets: Balls, signal: Balls, loss: Loss) -> tuple[Tensor, Any, Any]:
    """Return an output weight a for a neuron with this signal, and the gaps at a and at −a."""
    before = each(loss.value, outputs, targets).sum()
    phi = (signal * each(loss.slope, outputs, targets)).sum(axis=0)
    best = (-phi / (2 * (signal * signal).sum())).astype(float)  # the optimum for squared loss
    weight = torch.from_numpy(best).nan_to_num(0.0, 0.0, 0.0)
    for _ in range(60):
        change = signal * balls(weight)
        lower = each(loss.value, outputs + change, targets).sum() - before
        higher = each(loss.value, outputs - change, targets).sum() - before
        if not weight.any() or ((lower + higher).is_finite() and not lower > 0):
            break
        weight = weight / 2  # another loss curves more, or has a bounded domain
    return weight, lower, higher


def certify_saddle(
    model: nn.Module,
    x: Any,
    y: Any,
    *,
    loss: Loss = SQUARED,
    step: float = 0.01,
    degenerate: bool = False,
    max_bits: int = MAX_BITS,
    seed: int = 0,
) -> SaddleCertificate:
    """Prove that a zero-output lift is a saddle, for exact targets within rounding of `y`.

    No float64 targets make a point exactly critical, so the nearest ones that do are enclosed
    (with ∇φ = 0 as well, if `degenerate`). Then a neuron of the last hidden layer whose output
    weights are zero is moved by `step` in a random direction, to u, and given the output weights
    ∓φ(u)/(2‖s‖²), with s its values on the inputs. The precision is doubled, up to `max_bits`,
    until the signs of both changes in loss are certain. The activation must be analytic: then
    φ(u) ≠ 0 gives such witnesses in every neighbourhood, so the point is a saddle.

    >>> from nntheory.lifting import critical_targets
    >>> model, x = network([[[1.0], [0.5]], [[1.0, 0.0]]]), [0.5, 1, 2, 3]
    >>> proof = certify_saddle(model, x, critical_targets(model, x), step=1e-12)
    >>> proof.proved, round(proof.higher_gap.value / proof.lower_gap.value, 6)
    (True, -3.0)
    """
    weights, activation = parts(model)
    require_free_weights(model)
    require_exact(loss)
    inputs, labels = as_sample(weights, x, y)
    weights = [weight.to(inputs) for weight in weights]
    if isinstance(activation, nn.ReLU | nn.LeakyReLU):
        raise HypothesisError(
            f"{activation} is not analytic, so two witnesses would not prove a saddle: the loss "
            "may be level closer to the point; use a smooth activation"
        )
    idle = (weights[-1] == 0).all(dim=0).nonzero()
    if len(idle) == 0:
        raise HypothesisError(
            "no neuron of the last hidden layer has zero output weights; certify a "
            "`zero_output_lift`, or use `classify` for other points"
        )
    require_numbers(step=step)
    if not 0 < step < math.inf:
        raise ValueError(f"step must be positive and finite, not {step}")
    unit = int(idle[-1])
    direction = np.random.default_rng(as_seed(seed)).normal(size=weights[-2].shape[1])
    direction *= np.sign(direction[0]) / np.linalg.norm(direction)
    moved = weights[-2].clone()
    moved[unit] += step * torch.from_numpy(direction)

    for bits in precisions(max_bits):
        with ctx.workprec(bits):
            point = linearise(weights, activation, inputs, degenerate=degenerate)
            point.require_kernel()
            targets = exact_targets(point, labels, loss)
            shifts = abs(targets - balls(labels))
            residuals = abs(each(loss.target, point.outputs, arb(0)) - balls(labels))
            if any(shift > residuals.sum() / 1e6 for shift in shifts.flat):
                raise HypothesisError(
                    f"y does not make this a {'degenerate ' * degenerate}critical point of "
                    "non-zero loss; `critical_targets` builds targets that do"
                )
            (signal,) = derivatives(activation, point.features @ balls(moved[[unit]]).T, 0)
            weight, lower, higher = _witness(point.outputs, targets, signal, loss)
            total = enclosure(each(loss.value, point.outputs, targets).sum())
            shift = max(enclosure(entry).high for entry in shifts.flat)
            gaps = enclosure(lower), enclosure(higher)
            proved = bool(lower < 0 < higher)
            if proved and min(lower.rel_accuracy_bits(), higher.rel_accuracy_bits()) >= 53:
                break

    def witness(sign: int) -> nn.Sequential:
        outgoing = weights[-1].clone()
        outgoing[:, unit] = sign * weight
        return network([*weights[:-2], moved, outgoing], activation)

    distance = math.hypot((moved - weights[-2]).norm(), weight.norm())
    return SaddleCertificate(proved, shift, total, *gaps, witness(1), witness(-1), distance, bits)
