"""What two or more chapters on subset learning need: ranks of many masks, batches of trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from nntheory.core.progress import track
from nntheory.core.statistics import Estimate, proportion_interval
from nntheory.subset._fields import FLOATS, Array, jacobian
from nntheory.subset._masks import spread_mask
from nntheory.subset._networks import LinearRNN
from nntheory.subset._rank import essential, needed_rank, point, points_needed
from nntheory.subset._task import PolynomialTask, Task
from nntheory.subset._trials import Trial, draw

MAX_MASKS = 6_000_000


@dataclass(frozen=True)
class Census:
    """A stack of masks, the rank of each, and the rank that a match needs."""

    task: PolynomialTask
    masks: Array
    ranks: Array
    needed: int

    @property
    def full(self) -> Array:
        """Which masks have the needed rank."""
        return self.ranks == self.needed

    def within_caps(self, per_row: int, per_column: int) -> Array:
        """Which masks have no row above `per_row` free weights and no column above `per_column`."""
        rows, columns = self.masks.sum(axis=2), self.masks.sum(axis=1)
        return (rows.max(axis=1) <= per_row) & (columns.max(axis=1) <= per_column)

    def meets_cross_condition(self, steps: int = 1) -> Array:
        """Which masks keep (d − pT)₊(m − qT)₊ weights outside any p rows and q columns.

        T is `steps`: 1 for a feedforward layer.
        """
        d, m, (rows, columns) = self.task.d, self.task.m, self.task.shape
        meets, q = np.ones(len(self.masks), dtype=bool), np.arange(columns + 1)
        for kept in product([False, True], repeat=rows):
            counts = np.sort(self.masks[:, np.array(kept)].sum(axis=1))
            outside = np.cumulative_sum(counts, axis=1, include_initial=True)[:, ::-1]
            least = max(d - steps * (rows - sum(kept)), 0) * np.maximum(m - steps * q, 0)
            meets &= (outside >= least).all(axis=1)
        return meets

    def errors(self, predicted: Array) -> int:
        """Count the masks on which a prediction of `full` is wrong."""
        return int((predicted != self.full).sum())


def all_masks(shape: tuple[int, int], budget: int) -> Array:
    """Return every mask of this shape with `budget` free weights, stacked.

    >>> len(all_masks((3, 3), 4))
    126
    """
    size = math.prod(shape)
    if not 0 < (total := math.comb(size, budget)) <= MAX_MASKS:
        raise ValueError(
            f"there are {total:,} such masks, and a census takes 1 to {MAX_MASKS:,}; "
            "change the shape, or use sampled_masks"
        )
    masks = np.zeros((total, size), dtype=bool)
    for mask, chosen in zip(track(masks, "mask"), combinations(range(size), budget), strict=True):
        mask.put(chosen, True)
    return masks.reshape(total, *shape)


def census(task: PolynomialTask, masks: Array | None = None, *, seed: int = 0) -> Census:
    """Take the rank of each of `masks`; by default, of every mask with dm free weights.

    This shares one Jacobian among the masks, and uses none of the counting that `certify` does.

    >>> from nntheory.subset import FeedForward
    >>> int(census(FeedForward([3, 3, 2], m=2, layer=0)).full.sum())
    81
    """
    masks = all_masks(task.shape, task.d * task.m) if masks is None else masks
    reduced, ranks = essential(task), np.zeros(len(masks), dtype=int)
    needed = needed_rank(reduced, seed)
    for index in range(points_needed(reduced)):
        sample = point(reduced, seed, index)
        whole = sample.jacobian(np.arange(math.prod(task.shape)))
        for k in track(np.flatnonzero(ranks < needed), "rank"):
            ranks[k] = max(ranks[k], sample.field.rank(whole[:, masks[k].ravel()]))
    return Census(task, masks, ranks, needed)


def student_jacobian(task: PolynomialTask, trial: Trial) -> Array:
    """Return, in floats, the Jacobian whose columns the rank test chooses from.

    Its rows follow the output, and its columns the learned matrix, both read row by row.
    """
    factors = task._factors(trial.student, trial.inputs, task.learned, FLOATS)
    rows, columns = np.indices(task.shape).reshape(2, -1)
    return jacobian(*factors, rows, columns, FLOATS)


@dataclass(frozen=True)
class SpreadTrials:
    """A batch of trials, a mask for each, and starting values (starts×trials×dm)."""

    task: Task
    batch: Trial
    masks: Array
    starts: Array

    @property
    def positions(self) -> Array:
        """The row-major positions of each trial's free weights."""
        return np.nonzero(self.masks.reshape(len(self.masks), -1))[1].reshape(len(self.masks), -1)


def spread_trials(task: Task, rows: int, *, trials: int, starts: int, seed: int) -> SpreadTrials:
    """Draw trials, each with its own `spread_mask` of dm weights over `rows` rows.

    One seed gives the same students, teachers and inputs for any number of rows.
    """
    for_batch, for_masks, for_starts = np.random.default_rng(seed).spawn(3)
    budget = task.d * task.m
    masks = [
        spread_mask(task.shape, budget, rows, seed=for_masks) for _ in track(range(trials), "mask")
    ]
    values = for_starts.normal(0, task.shape[1] ** -0.5, (starts, trials, budget))
    return SpreadTrials(task, draw(task, trials, seed=for_batch), np.stack(masks), values)


def rnn_for_mask(mask: Array, sizes: Sequence[int]) -> LinearRNN:
    """Read a square mask as the recurrent matrix's, and any other as the encoder's, setting b."""
    if len(sizes) != 4:
        raise ValueError(f"give the four sizes b, d, T and m, not {list(sizes)}")
    (n, columns), (b, d, T, m) = mask.shape, sizes
    return LinearRNN(n, b, d, T, m) if n == columns else LinearRNN(n, columns, d, T, m, "encoder")


def share(events: Array) -> Estimate:
    """Return the share of trials in which an event happened, with its exact 95% interval."""
    return proportion_interval(int(np.count_nonzero(events)), len(events))


def paired_difference(first: Array, second: Array) -> Estimate:
    """Return how much more often `first` happens than `second`, on the same trials.

    The 95% interval is Bonett and Price's: the normal one, after adding a trial that only `first`
    wins and a trial that only `second` wins. So it keeps a width when every trial comes out alike.

    >>> round(paired_difference(np.ones(2, bool), np.zeros(2, bool)).low, 2)
    -0.35
    """
    won, lost = int((first & ~second).sum()), int((second & ~first).sum())
    trials = len(first) + 2
    centre = (won - lost) / trials
    margin = 1.959964 * math.sqrt(((won + lost + 2) / trials - centre**2) / trials)
    return Estimate((won - lost) / len(first), max(centre - margin, -1), min(centre + margin, 1))
