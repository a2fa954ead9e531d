"""The new neurons that keep a given critical point critical: the zeros of φ."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from nntheory.core.arguments import require_numbers
from nntheory.core.arrays import as_tensor
from nntheory.lifting._embeddings import zero_output_lift
from nntheory.lifting._losses import SQUARED
from nntheory.lifting._network import HypothesisError, as_sample, network, parts

_MAX_CELLS = 1_000_000


@dataclass(frozen=True)
class Lift:
    """A new neuron's incoming `weight` w′, and the wider `model` that has it with output weight 0.

    `multiple` says that the slope of φ along the segment vanishes too, as at a double root.
    """

    weight: Tensor
    multiple: bool
    model: nn.Sequential


def _crossings(function: Callable[[Tensor], Tensor], knots: Tensor) -> Tensor:
    """Bisect, all at once, each cell between knots across which `function` changes sign."""
    signs = function(knots).sign()
    cells = (signs[:-1] * signs[1:] < 0).nonzero()[:, 0]
    low, high = knots[cells], knots[cells + 1]
    for _ in range(60 if len(cells) else 0):
        middle = (low + high) / 2
        same = function(middle).sign() == signs[cells]
        low, high = torch.where(same, middle, low), torch.where(same, high, middle)
    return torch.cat([(low + high) / 2, knots[signs == 0]])


def _reads_weights(value: Tensor, model: nn.Module) -> bool:
    free = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not (free and value.requires_grad):
        return False
    slopes = torch.autograd.grad(value.sum(), free, retain_graph=True, allow_unused=True)
    return any(slope is not None for slope in slopes)


@torch.inference_mode(False)
@torch.enable_grad()
def find_lifts(
    model: nn.Module,
    x: Any,
    y: Any,
    start: Any,
    end: Any,
    *,
    loss: Callable[[Tensor, Tensor], Tensor] = SQUARED,
    tolerance: float = 1e-10,
) -> list[Lift]:
    """Find the weights w′ between `start` and `end` with which an idle neuron keeps criticality.

    `model` is critical on (x, y), and the neuron joins its last hidden layer. The wider network is
    critical exactly where φ(w′) = Σ ∂ℓ/∂H(xᵢ)·σ(w′·hᵢ) = 0, with hᵢ what that layer reads. The
    turning points of φ are found first, so a root that only touches zero is found too. Both the
    narrow gradient and φ count as zero up to `tolerance`; the lifts come in order from `start`.

    With several inputs the roots form a surface, and the segment picks points of it. With several
    outputs each has its own φ, and only common roots are lifts: most segments have none.

    >>> from nntheory.lifting import critical_targets
    >>> model, x = network([[[1.0]], [[1.0]]]), [0.5, 1, 2]
    >>> lifts = find_lifts(model, x, critical_targets(model, x), 0.1, 2)
    >>> [(round(lift.weight.item(), 9), lift.multiple) for lift in lifts]
    [(1.0, True)]
    """
    weights, sigma = parts(model)
    inputs, targets = as_sample(weights, x, y)
    first, last = (
        as_tensor(*given).to(inputs).flatten() for given in ((start, "start"), (end, "end"))
    )
    fan_in = weights[-2].shape[1]
    require_numbers(tolerance=tolerance)
    if not (len(first) == len(last) == fan_in and 0 < (last - first).norm() < torch.inf):
        raise ValueError(f"start and end must be two different vectors of {fan_in} finite weights")
    narrow = network([weight.to(inputs) for weight in weights], sigma)
    outputs = narrow(inputs)
    if _reads_weights(loss(outputs.detach(), targets), model):
        raise HypothesisError(
            "the loss reads the model's weights, and φ describes only a loss of the outputs; "
            "drop the penalty, or `classify` a `zero_output_lift` with it"
        )
    slopes, *gradients = torch.autograd.grad(
        loss(outputs, targets), [outputs, *narrow.parameters()]
    )
    gradient = float(torch.cat([part.flatten() for part in gradients]).norm())
    if not gradient <= tolerance:
        raise HypothesisError(
            f"the network is not critical on these data: its gradient has norm {gradient:.3g}; "
            f"train it further, or raise the tolerance from {tolerance:g}"
        )
    features = narrow[:-3](inputs).detach()
    offset, rate = features @ first, features @ (last - first)
    cells = max(1024, int(32 * rate.abs().max()))  # no pre-activation moves by more than 1/32
    if cells > _MAX_CELLS:
        raise ValueError("the segment is too long for inputs of this size; search a shorter one")
    leading = int(slopes.norm(dim=0).argmax())

    def phi(positions: Tensor) -> Tensor:
        blocks = positions[:, None].split(1024)
        return torch.cat([sigma(offset + block * rate) @ slopes for block in blocks])

    def slope(positions: Tensor) -> Tensor:
        blocks = [block.clone().requires_grad_() for block in positions.split(1024)]
        return torch.cat([torch.autograd.grad(phi(b)[:, leading].sum(), b)[0] for b in blocks])

    grid = torch.linspace(0, 1, cells + 1, dtype=torch.float64)
    if phi(grid).abs().max() <= tolerance:
        raise HypothesisError(
            "φ vanishes on the whole segment, so every w′ on it is a lift; this happens at zero "
            "loss, and with zero, repeated or opposite inputs"
        )
    knots = torch.cat([grid[[0, -1]], _crossings(slope, grid)]).unique()
    candidates = torch.cat([knots, _crossings(lambda t: phi(t)[:, leading], knots)]).unique()
    vanishes = (phi(candidates).abs().amax(dim=1) <= tolerance).tolist()
    # φ is monotone between candidates, so neighbours at which it vanishes are one root.
    edges = [i for i, (a, b) in enumerate(pairwise([False, *vanishes, False])) if a != b]
    lifts = []
    for begin, stop in zip(edges[::2], edges[1::2], strict=True):
        run = candidates[begin:stop]
        steepness, flattest = slope(run).abs().min(dim=0)
        multiple = bool(steepness <= tolerance**0.5 * slope(grid).abs().max() / 10)
        position = run[flattest if multiple else phi(run).abs().amax(dim=1).argmin()]
        weight = first + position * (last - first)
        wide = zero_output_lift(model, [0] * (len(weights) - 2) + [weight])
        lifts.append(Lift(weight, multiple, wide))
    return lifts
