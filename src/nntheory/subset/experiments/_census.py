"""The rank of every small mask, beside the conditions that are meant to predict it."""

import math
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from nntheory.subset._fields import Array
from nntheory.subset._masks import random_mask
from nntheory.subset._rank import essential, needed_rank, point, points_needed
from nntheory.subset._task import PolynomialTask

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
    for mask, chosen in zip(masks, combinations(range(size), budget), strict=True):
        mask.put(chosen, True)
    return masks.reshape(total, *shape)


def sampled_masks(shape: tuple[int, int], budget: int, count: int, *, seed: int) -> Array:
    """Return random masks, half uniform and half crowded into a few rows and columns.

    Uniform masks alone would almost never come near a cap.
    """
    generator = np.random.default_rng(seed)
    masks = np.stack([random_mask(shape, budget, seed=generator) for _ in range(count)])
    for mask in masks[::2]:
        appeal = 3 * (generator.gumbel(size=(shape[0], 1)) + generator.gumbel(size=shape[1]))
        order = np.argsort(appeal + generator.gumbel(size=shape), axis=None)
        mask.flat[order] = np.arange(mask.size) >= mask.size - budget
    return masks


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
        for k in np.flatnonzero(ranks < needed):
            ranks[k] = max(ranks[k], sample.field.rank(whole[:, masks[k].ravel()]))
    return Census(task, masks, ranks, needed)
