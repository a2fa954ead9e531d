"""What kind of critical point a model is, with the evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from nntheory.core.arguments import as_count, require_numbers
from nntheory.lifting._differences import NOT_FOLLOWED, REPLACE, contradiction
from nntheory.lifting._landscape import EPSILON, Landscape, NoDerivative
from nntheory.lifting._losses import SQUARED, PowerLoss
from nntheory.lifting._problem import problem, require_tolerance
from nntheory.lifting._resolution import Draw, critical_bar, eigenvalue_bars, is_flat, roughness
from nntheory.lifting._runaway import runaway, suspicion
from nntheory.lifting._spectrum import Spectrum, spectrum
from nntheory.lifting._witness import Curve, Witness, valley, witness

Kind = Literal["not critical", "strict saddle", "degenerate saddle", "local minimum", "undecided"]
_NOT_CRITICAL = 1e-6
_DIRECTIONS = 6
_LEAVE = "to leave it, train on from `lower.model`"
_IMPROVE = "for a lower loss, try another start or a wider network"
_DECIDE = (
    "add a little weight decay, to lift flat directions, and run `polish` with it; "
    "`certify_saddle` can decide a zero-output lift"
)


@dataclass(frozen=True)
class Classification:
    """The `kind` of a point and the `reason` for it, in words.

    `eigenvalues` are the Hessian's, ascending: all of them, or from Lanczos the four lowest and the
    highest. They are empty if they could not be found, or if differences of the gradient do not
    bear them out. A saddle has the witnesses `lower` and `higher`.
    """

    loss: float
    gradient_norm: float
    eigenvalues: Tensor
    kind: Kind
    reason: str
    lower: Witness | None = None
    higher: Witness | None = None


@dataclass(frozen=True)
class _Finding:
    kind: Kind
    reason: str
    lower: Witness | None = None
    higher: Witness | None = None


def _examine(landscape: Landscape, hessian: Spectrum, scale: float, draw: Draw) -> _Finding:
    """Classify a point that is taken to be critical."""
    values, vectors = hessian.values, hessian.vectors
    lowest, highest = float(values[0]), float(values[-1])
    bars = eigenvalue_bars(landscape, hessian, scale, draw)
    zero, clear = bars.zero, bars.clear
    null = vectors[:, values.abs() <= zero]
    if lowest > clear:
        reason = f"the Hessian is definite: no eigenvalue is below {lowest:.3g}; {_IMPROVE}"
        return _Finding("local minimum", reason)
    if highest < -clear:
        return _Finding(
            "undecided",
            "the Hessian is negative definite: this is a local maximum; check the sign of the "
            "objective, or add a little noise to the weights and train on",
        )
    definite_remainder = bool(((values.abs() <= zero) | (values > clear)).all())
    if not definite_remainder and lowest >= -clear:
        return _Finding(
            "undecided",
            f"an eigenvalue lies between {zero:.1g} and {clear:.1g} in size: it is neither zero "
            f"nor certain of its sign; {_DECIDE}",
        )
    if definite_remainder and hessian.complete and is_flat(landscape, hessian, null, draw):
        return _Finding(
            "local minimum",
            f"the Hessian is zero in {null.shape[1]} direction(s), along which every point is "
            f"critical, and positive definite in the others; {_IMPROVE}",
        )

    lower = higher = None
    if lowest < -clear:
        lower = witness(landscape, Curve([vectors[:, 0]], 2, lowest / 2), -1)
    if highest > clear:
        higher = witness(landscape, Curve([vectors[:, -1]], 2, highest / 2), 1)
    order, max_order = 2, 6 if hessian.complete else 4
    for _ in range(null.shape[1] if null.shape[1] < 2 else _DIRECTIONS):
        if lower and higher:
            break
        try:
            curve = valley(landscape, hessian, null @ draw(null.shape[1]), zero, max_order)
        except NoDerivative as error:
            reason = f"the Hessian does not decide, and beyond it {error}; {_DECIDE}"
            return _Finding("undecided", reason)
        if curve:
            higher = higher or witness(landscape, curve, 1)
            if not lower:
                lower, order = witness(landscape, curve, -1), curve.order
    if not (lower and higher):
        return _Finding(
            "undecided",
            f"the lowest eigenvalue is {lowest:.3g}, and the terms up to order {max_order} lead to "
            f"no point of {'higher' if lower else 'lower'} loss that float64 can tell apart; "
            + (_DECIDE if hessian.complete else f"raise `dense_limit`, or {_DECIDE}"),
        )
    if lowest < -clear:
        reason = f"the Hessian has the eigenvalue {lowest:.3g}; {_LEAVE}"
        return _Finding("strict saddle", reason, lower, higher)
    reason = f"no eigenvalue is negative, but along a curve the loss falls at order {order}"
    return _Finding("degenerate saddle", f"{reason}; {_LEAVE}", lower, higher)


@torch.inference_mode(False)  # in that mode every derivative would read as zero
@torch.enable_grad()
def classify(
    model: nn.Module,
    x: Any = None,
    y: Any = None,
    *,
    loss: Callable[[Tensor, Tensor], Tensor] = SQUARED,
    objective: Callable[[Any], Tensor] | None = None,
    tolerance: float = 1e-12,
    dense_limit: int = 1000,
    seed: int = 0,
) -> Classification:
    """Classify the parameters of a smooth model as a point of R = `loss(model(x), y)`.

    The default is the summed squared loss. `x` is a batch, or a tuple or dict of the model's
    arguments. In place of all three, `objective` gives any R = `objective(model)`. The work is done
    on a float64 copy in evaluation mode, which is also what a loss or an objective reads wherever
    it mentions the model or its parameters.

    - `"not critical"`: the gradient's norm is above 1e-6, and 100 times `tolerance`. A point is
      critical if it is below `tolerance`, or explained by rounding. Both bars shrink with the loss
      and its Hessian when those are smaller than 1.
    - `"strict saddle"`: a negative eigenvalue, and witnesses of lower and higher loss.
    - `"degenerate saddle"`: no negative eigenvalue, but a curve along which the first non-zero
      Taylor term, of order 3 to 6, lowers the loss; and both witnesses.
    - `"local minimum"`: a definite Hessian; or straight flat directions of critical points and a
      definite remainder; or a `PowerLoss` that is zero.
    - `"undecided"`: anything else, local maxima and kinks included.

    `reason` gives the evidence, or what is missing, and what to try next. It says when weights have
    run off towards infinity. Training seldom ends at a critical point, so call `polish` first.

    Above `dense_limit` parameters the Hessian is never formed: Lanczos finds the ends of its
    spectrum from Hessian-vector products. Flat directions are then not sought, and curves are
    followed to order 4.

    >>> from nntheory.lifting import network
    >>> result = classify(network([[[0.0]], [[0.0]]]), [[1.0]], [1.0])  # R = (a·tanh(w) − 1)²
    >>> result.kind, [round(value, 9) for value in result.eigenvalues.tolist()]
    ('strict saddle', [-2.0, 2.0])
    """
    require_tolerance(tolerance)
    require_numbers(dense_limit=dense_limit)
    dense_limit = as_count(min(dense_limit, 2**62), "dense_limit", 0)
    with problem(model, x, y, loss, objective, seed) as (landscape, draw):
        power = loss if objective is None and type(loss) is PowerLoss else None
        result = _classify(landscape, power, tolerance, dense_limit, draw)
        if result.kind == "local minimum":
            return result
        if escape := runaway(landscape):
            return replace(result, reason=f"{escape}. At this point, {result.reason}")
        return replace(result, reason=result.reason + suspicion(landscape))


def _classify(
    landscape: Landscape, power: PowerLoss | None, tolerance: float, dense_limit: int, draw: Draw
) -> Classification:
    point, gradient = landscape.point, float(landscape.gradient.norm())
    try:
        hessian, doubt = spectrum(landscape, dense_limit, draw(len(point))), ""
        product = hessian.product if hessian else landscape.hessian_at(point)
    except NoDerivative as error:
        hessian, product, doubt = None, torch.zeros_like, f"{error}; {REPLACE}"
    values = hessian.values if hessian else point.new_empty(0)
    scale = max([abs(landscape.value), *values.abs().tolist()])
    critical = critical_bar(landscape, tolerance, scale, draw)
    direction = draw(len(point))
    if hessian:
        doubt = contradiction(landscape, hessian, direction, scale)
    result = partial(Classification, landscape.value, gradient, values[:0] if doubt else values)
    aside = f". There are no eigenvalues, because {doubt}" if doubt else ""

    if power:
        slack = 16 * EPSILON * landscape.output
        if landscape.value <= power(slack, torch.zeros_like(slack)):
            reason = "the loss is zero up to rounding, and never negative; no point is better"
            return result("local minimum", reason + aside)
    rough = roughness(landscape, direction, product(direction), scale)
    if gradient > max(_NOT_CRITICAL * min(1, scale), 100 * critical, 10 * rough):
        # Among many parameters, a random direction hardly sees a gradient that is not the loss's.
        uphill = landscape.gradient / gradient
        if not doubt or gradient > 2 * roughness(landscape, uphill, product(uphill), scale):
            reason = (
                f"the gradient has norm {gradient:.3g}; run `polish` first, and see that the loss "
                "is the one that was trained, with its weight decay"
            )
            return result("not critical", reason + aside)
    if doubt or rough:
        return result("undecided", doubt or NOT_FOLLOWED)
    if gradient > critical:
        return result(
            "undecided",
            f"the gradient's norm, {gradient:.3g}, is small but above {critical:.3g}; run "
            "`polish` first, or raise `tolerance`",
        )
    if hessian is None:
        return result("undecided", "Lanczos did not converge; raise `dense_limit` if memory allows")
    finding = _examine(landscape, hessian, scale, draw)
    return result(finding.kind, finding.reason, finding.lower, finding.higher)
