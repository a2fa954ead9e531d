"""Choosing a mask that provably matches."""

import numpy as np
from numpy.typing import ArrayLike

from nntheory.core.arguments import as_seed
from nntheory.subset._certify import certify
from nntheory.subset._construction import nonsingular_direction
from nntheory.subset._fields import Array, SingularError, as_floats
from nntheory.subset._masks import Mask, as_mask, column_mask, row_mask
from nntheory.subset._networks import LinearRNN, ShallowReLU
from nntheory.subset._rank import essential, point, points_needed
from nntheory.subset._task import PolynomialTask, Task


def allocate(
    task: Task, *, allowed: Mask | None = None, costs: ArrayLike | None = None, seed: int = 0
) -> Array:
    """Return a boolean mask whose match probability is provably one.

    If there is none, raise `ValueError` with the reason. Where the weights enter linearly, the
    mask has the fewest weights possible, lies within `allowed`, and among such masks has the
    least sum of `costs` (a non-negative matrix), except with probability below 10⁻¹² per weight.
    The seed breaks ties. For recurrent weights it is the smallest block of rows or columns for
    which `construct` is nonsingular.

    >>> from nntheory.subset import LinearEstimator, mask_text
    >>> mask_text(allocate(LinearEstimator(b=3, d=2, m=2), costs=[[1, 2, 3], [3, 2, 1]]))
    '110/011'
    """
    if isinstance(task, ShallowReLU):
        raise ValueError(
            "no mask always matches a ReLU network: with positive probability a row of the frozen "
            "D is all positive while the teacher's output is negative; compare masks with "
            "match_probability instead"
        )
    if not isinstance(task, PolynomialTask):
        raise ValueError(f"task must be a LinearEstimator, LinearRNN or FeedForward, not {task!r}")
    seed = as_seed(seed)
    if isinstance(task, LinearRNN) and not task._is_linear:
        if allowed is not None or costs is not None:
            raise ValueError(
                "allowed and costs need weights that enter linearly, and recurrent weights do "
                "not; leave them out, or test masks of your own with certify"
            )
        return _smallest_block(essential(task), seed)
    permitted = (
        np.ones(task.shape, bool)
        if allowed is None
        else as_mask(allowed, task.shape, name="allowed")
    )
    prices = np.zeros(task.shape) if costs is None else as_floats(costs, "costs")
    if prices.shape != task.shape:
        raise ValueError(f"costs must have the mask's shape {task.shape}, not {prices.shape}")
    if not (np.isfinite(prices) & (prices >= 0))[permitted].all():
        raise ValueError("costs must be finite and non-negative; forbid a weight through allowed")
    return _cheapest_basis(essential(task), permitted, prices, seed)


def _cheapest_basis(task: PolynomialTask, allowed: Array, costs: Array, seed: int) -> Array:
    """The matching masks are the bases of a matroid, so the greedy choice is the cheapest."""
    widest = certify(task, allowed, seed=seed)
    if widest.verdict != "one":
        scope = "with every weight free" if allowed.all() else "with every allowed weight free"
        raise ValueError(f"no mask matches, since none does {scope}. {widest.reason}")
    positions = np.random.default_rng(seed).permutation(np.flatnonzero(allowed))
    positions = positions[np.argsort(costs.flat[positions], kind="stable")]
    best = positions[:0]
    for index in range(points_needed(task)):
        basis = point(task, seed, index).basis(positions, widest.needed)
        if (-len(basis), costs.flat[basis].sum()) < (-len(best), costs.flat[best].sum()):
            best = basis
        if len(best) == widest.needed and not costs.any():
            break
    mask = np.zeros(task.shape, dtype=bool)
    mask.flat[best] = True
    return mask


def _smallest_block(task: LinearRNN, seed: int) -> Array:
    sizes = {"columns": task.T * task.d, "rows": task.T * task.b}
    blocks = sorted(
        (lines * size, by, lines)
        for by, size in sizes.items()
        for lines in range(1, task.n + 1)
        if size <= task.n and lines * size >= task.d * task.m
    )
    for _, by, lines in blocks:
        mask = (row_mask if by == "rows" else column_mask)(task.shape, lines, sizes[by])
        try:
            nonsingular_direction(task, mask, seed, (by,))
        except SingularError:
            continue
        return mask
    widest = certify(task, np.ones(task.shape), seed=seed)
    if widest.verdict == "zero":
        raise ValueError(f"no mask matches, since none does with all of W free. {widest.reason}")
    enough = min(max(sizes["rows"], task.d), max(sizes["columns"], -(-task.m // task.T)))
    raise ValueError(
        f"no mask is known to match always: with n = {task.n} hidden units the construction has "
        f"no nonsingular block, though freeing all of W matches sometimes; widen n to {enough}, "
        "or estimate how often with match_probability"
    )
