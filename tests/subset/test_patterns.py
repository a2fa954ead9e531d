from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

from nntheory import subset
from nntheory.subset import _patterns
from nntheory.subset._trials import mismatch


def some_pattern_matches(mask, trial):
    """Try every activation pattern as a linear programme in the free weights."""
    W, D, X = trial.student["W"], trial.student["D"], trial.inputs
    slopes, frozen = np.kron(np.eye(len(W)), X.T)[:, mask.ravel()], ((W * ~mask) @ X).ravel()
    movable, on = slopes.any(axis=1), frozen > 0
    for pattern in product([False, True], repeat=movable.sum()):
        on[movable] = pattern
        readout, sign = np.kron(D, np.eye(X.shape[1])) * on, np.where(on, -1, 1)
        wanted = trial.target.ravel() - readout @ frozen
        if np.linalg.matrix_rank(readout @ slopes) < np.linalg.matrix_rank(
            np.column_stack([readout @ slopes, wanted]), tol=1e-10
        ):
            continue
        signs = sign[:, None] * slopes, -sign * frozen
        if linprog(np.zeros(mask.sum()), *signs, readout @ slopes, wanted, (None, None)).success:
            return True
    return False


@pytest.mark.parametrize(
    ("shape", "mask"),
    [
        ((4, 3, 2, 2), "110/010/001/000"),
        ((3, 3, 1, 3), "110/011/000"),
        ((2, 2, 1, 2), "10/00"),  # too few weights: a match needs a silent teacher
    ],
)
def test_the_search_agrees_with_a_programme_for_every_pattern(shape, mask):
    task, mask = subset.ShallowReLU(*shape), subset.as_mask(mask)
    batch, outcomes = subset.draw(task, 30), set()
    for k in range(30):
        W, impossible = _patterns.search_patterns(mask, batch[k])
        matched = mismatch(task, batch[k], W) < 1e-8
        assert matched == some_pattern_matches(mask, batch[k])
        assert matched or impossible
        assert np.array_equal(W[~mask], batch[k].student["W"][~mask])
        outcomes.add(bool(matched))
    assert outcomes == {False, True}


@pytest.mark.parametrize("shape", [(3, 2, 1, 5), (4, 1, 1, 3)])
def test_more_samples_than_inputs_leave_no_trial_undecided(shape):
    task = subset.ShallowReLU(*shape)
    result = subset.match_probability(task, np.ones(task.shape), trials=30)
    assert result.undecided == 0 and 0 < result.matches < 30


def test_one_input_and_one_output_are_decided_by_the_signs_of_the_readout():
    """On each side of 0 the target is a multiple of |x|, and needs one unit of its own sign."""
    task = subset.ShallowReLU(n=4, b=1, d=1, m=3)
    batch = subset.draw(task, 100)
    for k in range(100):
        x, y, D = batch[k].inputs[0], batch[k].target[0], batch[k].student["D"]
        sides = [np.sign(y[side].sum()) for side in (x > 0, x < 0)]
        enough = all(sides.count(sign) <= (np.sign(D) == sign).sum() for sign in (1, -1))
        W, impossible = _patterns.search_patterns(np.ones(task.shape, bool), batch[k])
        assert (mismatch(task, batch[k], W) < 1e-8) == enough != impossible


def test_a_search_that_is_cut_short_says_so():
    task = subset.ShallowReLU(16, 8, 2, 3)
    mask = subset.spread_mask(task.shape, 6, 6)
    result = subset.match_probability(task, mask, trials=20, branches=2)
    assert result.lower_bound and result.undecided > 0


def test_a_search_that_ends_on_its_last_branch_is_decided():
    task = subset.ShallowReLU(16, 8, 2, 1)  # one unit cannot move two outputs
    result = subset.match_probability(task, subset.row_mask(task.shape, 1, 2), trials=9, branches=1)
    assert (result.matches, result.undecided) == (0, 0)
