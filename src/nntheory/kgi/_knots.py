"""A network's knots along a segment, and its regions on a plane."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from nntheory.core.arguments import as_count
from nntheory.core.models import Sandbox, sole_tensor
from nntheory.core.progress import track
from nntheory.core.seeds import seeded, torch_generator
from nntheory.kgi._gates import block_size, gates, prepare, require_pointwise, require_readable

Point = Tensor | ArrayLike

_ROUNDING = 1e-12
_REMEDY = (
    "if that is only its last layer, leave it off, or else pass samples=1000, say, to find the "
    "zeros of its pre-activations instead"
)


@dataclass(frozen=True)
class Segment:
    """The map t ↦ (1 − t)·first + t·last, and how many of its points a pass may hold."""

    first: Tensor
    last: Tensor
    size: int

    def __call__(self, t: Tensor) -> Tensor:
        return self.first + t.reshape(-1, *[1] * self.first.ndim) * (self.last - self.first)

    def blocks(self, t: Tensor) -> Iterator[Tensor]:
        """Yield runs of `t`, each starting where the last ended, so that every gap is in one."""
        return (t[start : start + self.size + 1] for start in range(0, len(t) - 1, self.size))


def knots(model: nn.Module, start: Point, end: Point, *, samples: int | None = None) -> Tensor:
    """Return the sorted t in (0, 1) at which t ↦ model((1 − t)·start + t·end) has a kink.

    `start` and `end` each have the shape of one input, without the batch dimension. The model is
    read in evaluation mode and in float64, and is not changed. It may be any composition of affine
    maps (convolutions, skip connections, batch normalisation) with ReLU, leaky ReLU, PReLU, ReLU6,
    hard tanh, hard sigmoid, `abs`, `clamp`, `where` on a comparison, maxima and minima (of two
    tensors, or over an axis) and max pooling. There is no grid: between the knots of earlier layers
    a pre-activation is linear in t, so interpolation gives its zero. A unit whose switch does not
    change the output's slope makes no knot. Knots closer than 1e-10 count once (1e-6 if the model
    is not in float64). A model that is not linear between the knots found is refused.

    A smooth network has no kinks. With `samples`, a knot is instead **a zero of a pre-activation**,
    which is where tanh is steepest and GELU bends most. These zeros are bracketed on `samples`
    equal steps and then bisected, so a unit that crosses zero twice within one step is missed.

    >>> model = nn.Sequential(nn.Linear(1, 2, dtype=torch.float64), nn.ReLU())
    >>> model[0].weight.data[:], model[0].bias.data[:] = 1, torch.tensor([-1, -3])
    >>> knots(model, 0, 4).tolist()
    [0.25, 0.75]
    """
    samples = None if samples is None else as_count(samples, "samples")
    with torch.inference_mode(False), seeded(0):  # in case the model draws
        frozen, (first, last) = prepare(model, start=start, end=end)
        if first.equal(last):
            raise ValueError("start and end are the same point; give a segment")
        segment = Segment(first, last, block_size(frozen, torch.stack([first, last])))
        if samples is None:
            require_pointwise(frozen, segment(torch.tensor([0, 0.3, 1], dtype=torch.float64)))
            found = _kinks(frozen, segment, _breakpoints(frozen, segment))
        else:
            found = _zeros(frozen, segment, samples)
    rounded = any(parameter.dtype != torch.float64 for parameter in model.parameters())
    return _distinct(found, 1e-6 if rounded else 1e-10)


def _distinct(t: Tensor, tolerance: float) -> Tensor:
    """Sort `t`, keep the first of each cluster, and drop what lies at 0 or 1."""
    t = t[t < 1 - tolerance].sort().values
    return t[t.diff(prepend=t.new_zeros(1)) > tolerance]


def _breakpoints(model: Sandbox, segment: Segment) -> Tensor:
    """Return 0, 1 and every t between at which a unit switches."""
    t = ends = torch.tensor([0.0, 1.0], dtype=torch.float64)
    for index, gate in enumerate(track(gates(model, segment(t)), "activation")):
        if gate.smooth:
            raise ValueError(
                f"the model uses {gate.name}, which is not piecewise linear; {_REMEDY}"
            )
        while True:
            found = [t]
            for block in segment.blocks(t):
                left, right = gates(model, segment(block), only=index)[0].margins()
                gap, unit = (left.sign() * right.sign() < 0).nonzero(as_tuple=True)
                fraction = left[gap, unit] / (left[gap, unit] - right[gap, unit])
                found.append(block[gap].lerp(block[gap + 1], fraction))
            inner = _distinct(torch.cat(found), _ROUNDING)
            settled = len(inner) + 2 <= len(t)
            t = torch.cat([ends[:1], inner, ends[1:]])
            # Where the lead in a pooling window changes hands, a third entry may be ahead of both.
            if settled or gate.winners is None:
                break
    return t


def _kinks(model: Sandbox, segment: Segment, t: Tensor) -> Tensor:
    """Confirm that the model is linear between the breakpoints, and keep those where it bends."""
    # Filled in place: small results kept between large passes would fragment the heap.
    slopes, errors, heights = t.new_empty(3, len(t) - 1)
    halved = replace(segment, size=segment.size // 2)  # each gap takes two points
    for index, block in enumerate(halved.blocks(t)):
        gaps = slice(index * halved.size, (index + 1) * halved.size)
        slopes[gaps], errors[gaps], heights[gaps] = _pieces(model, segment, block)
    steepest = slopes.abs().max()
    if not errors.max() <= 1e-8 * steepest + _ROUNDING * max(heights.max().item(), 1):
        raise ValueError(
            "the model is not linear between its activations' knots: it has LayerNorm, attention, "
            f"a softmax, a jump or the like; {_REMEDY}"
        )
    return t[1:-1][slopes.diff().abs() > _ROUNDING * steepest]


def _pieces(model: Sandbox, segment: Segment, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the slope in each gap of `t`, how far its line misses the ends, and their size."""
    with torch.enable_grad():
        inside = t[:-1].lerp(t[1:], 0.382).requires_grad_()  # off-centre, so no symmetry helps
        points = segment(torch.cat([inside, t]))
        outputs = sole_tensor(model.run(lambda: model.model(points)))
        if not isinstance(outputs, Tensor) or not outputs.requires_grad:
            raise ValueError("the model must return one tensor, differentiable in its input")
        outputs = outputs.reshape(2 * len(t) - 1, -1)
        # A random mixture of the outputs bends wherever any of them does.
        generator = torch_generator(0)
        mixture = outputs @ torch.randn(outputs.shape[1], generator=generator, dtype=t.dtype)
        try:
            (slopes,) = torch.autograd.grad(mixture[: len(inside)].sum(), inside)
        except RuntimeError as error:
            raise ValueError(f"autograd cannot find the model's slopes: {error}") from error
    within, at_breaks = mixture.detach().split([len(inside), len(t)])
    ends, heights = t.unfold(0, 2, 1).T, at_breaks.unfold(0, 2, 1).T
    errors = within + slopes * (ends - inside.detach()) - heights
    return slopes, errors.abs().amax(0), heights.abs().amax(0)


def _zeros(model: Sandbox, segment: Segment, samples: int) -> Tensor:
    """Return the zeros of every pre-activation that changes sign on a grid."""

    def positive(t: Tensor) -> Tensor:
        seen = [gate.values > 0 for gate in gates(model, segment(t)) if gate.winners is None]
        if not seen:
            raise ValueError("the model has maxima but no activation function; drop `samples`")
        return torch.cat(seen, dim=1)

    require_readable(model, segment(torch.tensor([0, 0.3, 1], dtype=torch.float64)))
    found = [torch.empty(0, dtype=torch.float64)]
    for t in segment.blocks(torch.linspace(0, 1, samples + 1, dtype=torch.float64)):
        signs = positive(t)
        changes = (signs[:-1] != signs[1:]).nonzero()
        for part in changes.tensor_split(math.ceil(len(changes) / segment.size) or 1):
            gap, unit = part.T
            low, step = t[gap], 1 / samples
            while len(gap) and step > _ROUNDING:
                step /= 2
                unchanged = positive(low + step)[torch.arange(len(gap)), unit] == signs[gap, unit]
                low = torch.where(unchanged, low + step, low)
            found.append(low + step / 2)
    return torch.cat(found)


def regions(
    model: nn.Module, origin: Point, right: Point, top: Point, *, resolution: int = 200
) -> Tensor:
    """Return a picture of the model's regions on a parallelogram, in any input dimension.

    Entry (i, j) labels the point origin + s·(right − origin) + t·(top − origin), where
    s = (j + ½)/resolution and t = (i + ½)/resolution. Two points have the same label, counted from
    0, when every unit is on the same side of its knot at both. A region smaller than a pixel may
    be missed. Show the result with `plt.imshow(labels, origin="lower", cmap="tab20")`.

    >>> regions(nn.ReLU(), [-1, -1], [1, -1], [-1, 1], resolution=8).unique().tolist()
    [0, 1, 2, 3]
    """
    resolution = as_count(resolution, "resolution")
    with torch.inference_mode(False), seeded(0):
        frozen, (corner, *sides) = prepare(model, origin=origin, right=right, top=top)
        require_readable(frozen, torch.stack([corner, *sides]))
        up_and_across = torch.stack([side - corner for side in reversed(sides)])
        ticks = (torch.arange(resolution, dtype=torch.float64) + 0.5) / resolution
        size, hashes = min(2048, block_size(frozen, torch.stack(sides))), []
        for block in torch.cartesian_prod(ticks, ticks).tensor_split(resolution**2 // size + 1):
            generator = torch_generator(0)
            total = torch.zeros(len(block), dtype=torch.int64)
            for gate in gates(frozen, corner + torch.tensordot(block, up_and_across, dims=1)):
                states = gate.values > 0 if gate.winners is None else gate.winners
                keys = torch.randint(2**62, states.shape[1:], generator=generator)
                total += (states * keys).sum(1)
            hashes.append(total)
    return torch.cat(hashes).unique(return_inverse=True)[1].reshape(resolution, resolution)
