"""Every public call of `subset` reads masks, matrices and counts in each ordinary form."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import torch

from nntheory import subset

LAYER, RNN = subset.FeedForward([3, 3, 2], 2, 0), subset.LinearRNN(3, 1, 1, 2, 2)
STUDENT = {"W": [[1, 2, -1], [2, 1, 3], [-1, 1, 2]], "B": [[1], [2], [3]], "D": [[2, 1, -1]]}
INPUTS, TARGET, ROW = [[[1, 2]], [[3, 5]]], [[1, 4]], "110/000/000"


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def test_a_mask_in_any_form(form):
    cross = form(tensor([[0, 1, 1], [1, 0, 0], [1, 0, 0]]))
    assert subset.mask_text(cross) == "011/100/100"
    assert subset.certify(LAYER, cross).rank == 3
    assert subset.match_probability(LAYER, cross, trials=3).method == "rank"


def test_costs_and_allowed_weights_in_any_form(form):
    costs, allowed = tensor([[1, 2, 3], [3, 2, 1]]), tensor([[0, 1, 1], [1, 1, 1]])
    task = subset.LinearEstimator(b=3, d=2, m=2)
    mask = subset.allocate(task, costs=form(costs), allowed=form(allowed))
    assert subset.mask_text(mask) == "011/011"


@pytest.mark.parametrize("exact", [False, True])
def test_a_student_in_any_form(form, exact):
    student = {name: form(tensor(matrix)) for name, matrix in STUDENT.items()}
    inputs = [form(tensor(step)) for step in INPUTS]
    built = subset.construct(RNN, ROW, student, inputs, form(tensor(TARGET)), exact=exact)
    np.testing.assert_allclose(built.weights["W"][0].astype(float), [3.5, 0, -1], atol=1e-9)


@pytest.mark.parametrize("wrap", [list, np.array, pd.DataFrame])
def test_fractions_and_long_integers_are_not_rounded(wrap):
    target = [[Fraction(1, 3), 10**20 + 1]]
    built = subset.construct(RNN, ROW, STUDENT, INPUTS, wrap(target), exact=True)
    assert RNN.output(built.weights, np.array(INPUTS, dtype=object)).tolist() == target


def test_anything_else_is_refused_by_name(unusable):
    calls = {
        "mask": lambda: subset.certify(LAYER, unusable),
        "target": lambda: subset.construct(RNN, ROW, STUDENT, INPUTS, unusable),
        "student": lambda: subset.construct(RNN, ROW, unusable, INPUTS, TARGET),
        "widths|each width": lambda: subset.FeedForward(unusable, 2, 0),
    }
    if unusable is not None:
        calls["costs"] = lambda: subset.allocate(LAYER, costs=unusable)
        calls["allowed"] = lambda: subset.allocate(LAYER, allowed=unusable)
    for name, call in calls.items():
        with pytest.raises(ValueError, match=name):
            call()


@pytest.mark.parametrize("c", [float, np.float32, np.int64, torch.tensor])
def test_a_count_however_it_is_written(c):
    def everything(c):
        rnn, shape = subset.LinearRNN(c(2), c(1), c(1), c(2), c(2)), (c(3), c(3))
        options = {"trials": c(20), "starts": c(2), "chunk": c(7), "branches": c(5), "seed": c(1)}
        masks = [
            subset.row_mask(shape, c(1), c(2)),
            subset.column_mask(shape, c(1), c(2)),
            subset.spread_mask(shape, c(4), c(2), seed=c(1)),
            subset.random_mask(shape, c(4), seed=c(1)),
            subset.allocate(LAYER, seed=c(1)),
        ]
        return [
            subset.FeedForward([c(3), c(2)], c(2), c(0)).shape,
            subset.LinearEstimator(c(3), c(2), c(2)),
            subset.ShallowReLU(c(3), c(2), c(2), c(1)),
            subset.certify(rnn, "10/01", seed=c(1)),
            subset.match_probability(rnn, "10/01", **options),
            subset.draw(rnn, c(2), seed=c(1)).target.tolist(),
            *map(subset.mask_text, masks),
        ]

    assert repr(everything(c)) == repr(everything(int))
