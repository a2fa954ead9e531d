"""ReLU trials, decided exactly and judged by a threshold on the error."""

import numpy as np

from nntheory.subset._fields import Array
from nntheory.subset._trials import TOLERANCE, mismatch
from nntheory.subset.experiments._solvers import SpreadTrials


def decide_patterns(problems: SpreadTrials) -> tuple[Array, Array]:
    """Return which trials have a verified match, and which have none in any activation pattern."""
    from nntheory.subset._patterns import search_patterns

    found = [search_patterns(mask, problems.batch[k]) for k, mask in enumerate(problems.masks)]
    W, impossible = map(np.array, zip(*found, strict=True))
    return mismatch(problems.task, problems.batch, W) <= TOLERANCE, impossible


def least_mse(problems: SpreadTrials, iterations: int = 30) -> Array:
    """Return each trial's least mean squared error over its starts, by Levenberg–Marquardt."""
    batch, (_, trials, budget) = problems.batch, problems.starts.shape
    rows, columns = np.divmod(problems.positions, problems.task.shape[1])
    each, W = np.arange(trials)[:, None], batch.student["W"].copy()
    readout, inputs = batch.student["D"].mT[each, rows], batch.inputs[each, columns]

    def residual(free: Array) -> Array:
        W[each, rows, columns] = free
        output = problems.task.output({**batch.student, "W": W}, batch.inputs)
        return (output - batch.target).reshape(trials, -1, 1)

    best = np.full(trials, np.inf)
    for free in problems.starts:
        damping = np.full(trials, 0.01)
        for _ in range(iterations):
            gap = residual(free)
            gated = inputs * ((W @ batch.inputs)[each, rows] > 0)
            slopes = (readout[..., None] * gated[:, :, None]).reshape(trials, budget, -1)
            normal = slopes @ slopes.mT + damping[:, None, None] * np.eye(budget)
            moved = free - np.linalg.solve(normal, slopes @ gap)[..., 0]
            before, after = ((r**2).mean(axis=(1, 2)) for r in (gap, residual(moved)))
            free = np.where((after < before)[:, None], moved, free)
            damping = np.maximum(damping * np.where(after < before, 1 / 3, 4), 1e-10)
            best = np.minimum(best, np.minimum(before, after))
    return best
