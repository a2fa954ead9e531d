"""Many entries of a kernel at once, from a table over the angle between the inputs.

The kernels of two inputs depend on their norms and their angle alone. So the recursion runs on a
few hundred angles for each pair of norms that many inputs share, and the entries are interpolated.
If φ(sz) = sφ(z) for s > 0, as for ReLU, the norms are mere factors and one table serves all.

The angles are Chebyshev's, which crowd at the ends, where a kink in φ makes the kernels bend
sharply. Between two of them a kernel is taken to be the quintic through the nearest six.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from nntheory.core.progress import track
from nntheory.neural_ode._activations import Function
from nntheory.neural_ode._expectations import correlation

# `Recursion.evaluate`, at a depth or extrapolated, with a tolerance in place of its chunk size.
Direct = Callable[[Tensor, Tensor, Tensor, float], tuple[Tensor, Tensor, Tensor]]

FEWEST_PAIRS = 1000  # fewer do not repay a table
_FEWEST_INTERVALS, _MOST_INTERVALS, _MOST_NORMS, _TILE = 128, 4096, 32, 256
_AMPLIFICATION = 1.4  # the most by which the quintic magnifies errors in its six values


@dataclass(frozen=True)
class _Norms:
    """The inputs of one side, in groups that share a norm."""

    group: Tensor  # of each input; −1 if it has none
    factor: Tensor  # by which each input's kernels exceed its group's
    sizes: Tensor
    variances: Tensor  # groups × 2: the middle of the group's range, and its low end


def tabulate(
    matrices: Tensor,
    rows: Tensor,
    columns: Tensor,
    *,
    unit: float,
    function: Function,
    direct: Direct,
    tolerance: float,
) -> tuple[float, float]:
    """Fill in both kernels where a table serves, and put NaN elsewhere. `unit` is σ_u²/d.

    Returns the largest absolute and the largest relative error to expect in what was filled in.
    """
    symmetric, homogeneous = rows is columns, _is_homogeneous(function)
    lengths = [side.norm(dim=1) for side in (rows, columns)]
    left, right = (_group(unit * length**2, homogeneous, tolerance) for length in lengths)
    pairs = torch.outer(left.sizes, right.sizes)
    if symmetric:
        pairs = pairs.triu() - pairs.diag().diag() // 2
    first, second = (pairs >= FEWEST_PAIRS).nonzero().T
    if len(first) == 0:
        matrices.fill_(math.nan)
        return 0.0, 0.0
    # The last row and column are for inputs with no group, and lead past the last table.
    table_of = torch.full((len(left.sizes) + 1, len(right.sizes) + 1), len(first))
    table_of[first, second] = torch.arange(len(first))
    if symmetric:
        table_of = table_of.minimum(table_of.T)

    tiles, low, high = _tiles(len(rows), len(columns), symmetric), math.pi / 2, math.pi / 2
    for down, across in track(tiles, "block of angles"):
        scale = torch.outer(lengths[0][down], lengths[1][across])
        angles = correlation(rows[down] @ columns[across].T, scale).nan_to_num_().arccos_()
        matrices[0, down, across] = angles
        ends = angles.masked_fill_(angles == 0, low).aminmax()
        low, high = min(low, ends.min.item()), max(high, ends.max.item())
    low *= 0.99  # so that the range is never a single point

    most = min(_MOST_INTERVALS, int(pairs[first, second].sum()) // len(first) // 4)
    variances = left.variances[first], right.variances[second]
    table = _build(direct, *variances, low, high, tolerance, most)
    intervals, entries = table.shape[2] - 1, table.flatten(1)
    uses = torch.zeros(entries.shape[1], dtype=torch.long)
    for down, across in track(tiles, "block of the kernel"):
        angles = matrices[0, down, across]
        place = ((high + low - 2 * angles) / (high - low)).clamp_(-1, 1).arccos_()
        place.mul_(intervals * (1 - 1e-15) / math.pi).masked_fill_(angles == 0, intervals)
        slots = place.long().add_(
            (table_of[left.group[down]] * (intervals + 1))[:, right.group[across]]
        )
        slots, offsets = slots.flatten(), place.frac_().flatten()
        uses += slots.bincount(minlength=len(uses))
        factors = torch.outer(left.factor[down], right.factor[across])
        for kernel, coefficients in zip(matrices, entries[:12].split(6), strict=True):
            values = coefficients[0].index_select(0, slots)
            for coefficient in coefficients[1:]:
                values = coefficient.index_select(0, slots).addcmul_(values, offsets)
            values = values.view_as(factors).mul_(factors)
            if symmetric and down == across:
                values = values.triu() + values.triu(1).T
            elif symmetric:
                kernel[across, down] = values.T
            kernel[down, across] = values
    absolute, relative = entries[12:, uses > 0].nan_to_num(0).amax(dim=1)
    return float(absolute * left.factor.max() * right.factor.max()), float(relative)


def _is_homogeneous(function: Function) -> bool:
    """Say whether φ is linear on each side of zero, over 24 decades."""
    sizes = torch.logspace(-12, 12, 4801, dtype=torch.float64)
    slopes = function(torch.stack([-sizes, sizes])) / sizes
    return torch.allclose(slopes, slopes[:, :1], rtol=1e-14, atol=0)


def _group(variances: Tensor, homogeneous: bool, tolerance: float) -> _Norms:
    usable = variances < 1e200  # the recursion is left to say that the rest overflow
    if homogeneous:
        factors = torch.where(usable, variances.sqrt(), 1)
        return _Norms(usable.long() - 1, factors, usable.sum()[None], variances.new_ones(1, 2))
    # Rows that were normalised in float32 differ in the seventh digit, so a group has a width.
    logarithms = variances.clamp(1e-300, 1e200).log()
    bins = ((logarithms - logarithms.median()) / min(tolerance / 2, 1e-3)).round()
    _, members, sizes = bins.unique(return_inverse=True, return_counts=True)
    group, ranges = torch.full_like(members, -1), []
    largest = sizes.argsort(descending=True, stable=True)[:_MOST_NORMS]
    for number, each in enumerate(largest):
        group[(members == each) & usable] = number
        low, high = variances[members == each].clamp(max=1e200).aminmax()
        ranges.append(torch.stack([(low + high) / 2, low]))
    return _Norms(group, torch.ones_like(variances), sizes[largest], torch.stack(ranges))


def _tiles(rows: int, columns: int, symmetric: bool) -> list[tuple[slice, slice]]:
    """Cut a matrix, or its upper half, into blocks that stay in the cache."""
    height, width = (_TILE * max(1, _TILE // side) for side in (columns, rows))
    return [
        (slice(top, top + height), slice(left, left + width))
        for top in range(0, rows, height)
        for left in range(top if symmetric else 0, columns, width)
    ]


def _build(
    direct: Direct,
    left: Tensor,
    right: Tensor,
    low: float,
    high: float,
    tolerance: float,
    most: int,
) -> Tensor:
    """Return 14 × tables × slots: each kernel's quintic, the absolute error and the relative one.

    A slot is an interval of angles, except the last, which is for the angle 0. Slots that the
    recursion would serve better hold NaN, and so does one more table at the end.
    """
    count, intervals = len(left), _FEWEST_INTERVALS
    variances = torch.cat([left, right]).T.flatten()

    def evaluate(angles: Tensor, shifts: tuple[int, int] = (0, count)) -> Tensor:
        indices = torch.tensor(shifts)[:, None] + torch.arange(count).repeat_interleave(len(angles))
        covariances = variances[indices].sqrt().prod(dim=0) * angles.cos().repeat(count)
        found = direct(variances, indices, covariances, tolerance / 4)
        return torch.stack(found).unflatten(2, (count, -1))

    def chebyshev(intervals: int) -> Tensor:
        turns = torch.linspace(0, math.pi, intervals + 1, dtype=torch.float64)
        return (high + low - (high - low) * turns.cos()) / 2

    angles = torch.cat([chebyshev(intervals), left.new_zeros(1)])
    nodes, equal = evaluate(angles).split([intervals + 1, 1], dim=3)
    scale = equal[1].clamp(min=1e-300)

    # What it costs to give all of a group one norm: the change when either side takes its lowest.
    spread = 1e-14 * scale
    sample = [*range(0, intervals + 1, 16), -1]
    for side, shifts in ((left, (2 * count, count)), (right, (0, 3 * count))):
        if (side[:, 1] < side[:, 0] * (1 - 2e-15)).any():
            change = (
                evaluate(angles[sample], shifts)[0] - torch.cat([nodes, equal], 3)[0][..., sample]
            )
            spread = spread + 1.1 * change.abs().amax(dim=2, keepdim=True)

    while True:
        noise = _windows(nodes[2]).amax(dim=3)
        # Every other node is held out, which tests a table half as fine as the one that is used.
        halfway = _quintics(nodes[0, ..., ::2]) @ 0.5 ** left.new_tensor([5, 4, 3, 2, 1, 0])
        misses = (halfway - nodes[0, ..., 1::2]).abs().repeat_interleave(2, dim=2)
        misfit = _windows(torch.cat([misses, misses[..., -1:]], dim=2)).amax(dim=3)
        if 2 * intervals > most or (misfit <= (tolerance / 2 * scale).maximum(2 * noise)).all():
            break
        intervals *= 2
        nodes = nodes.repeat_interleave(2, dim=3)[..., :-1]
        nodes[..., 1::2] = evaluate(chebyshev(intervals)[1::2])

    constants = torch.nn.functional.pad(equal[0, ..., None], (5, 0))
    quintics = torch.cat([_quintics(nodes[0]), constants], dim=2).permute(0, 3, 1, 2)
    errors = torch.cat([_AMPLIFICATION * noise + misfit, equal[2]], dim=2) + spread
    relative = (errors / scale).amax(dim=0)
    table = torch.cat([quintics.flatten(0, 1), errors.amax(dim=0)[None], relative[None]])
    # Where the recursion itself misses the tolerance, it would be slower and hardly better.
    own = (torch.cat([noise, equal[2]], dim=2) / scale).amax(dim=0)
    table[:, ~(relative <= torch.where(own > tolerance, 4 * own, tolerance))] = math.nan
    return torch.cat([table, torch.full_like(table[:, :1], math.nan)], dim=1)


def _windows(values: Tensor) -> Tensor:
    """Return the six values round each interval. Chebyshev's angles turn back at both ends."""
    return torch.nn.functional.pad(values, (2, 2), mode="reflect").unfold(2, 6, 1)


def _quintics(values: Tensor) -> Tensor:
    """Return each interval's polynomial in an offset from 0 to 1, the highest power first."""
    return _windows(values) @ torch.vander(torch.arange(-2.0, 4).double()).inverse().T
