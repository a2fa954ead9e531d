import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nntheory import subset


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ("01/2", "not '2'"),
        ("01/1", "differ in length"),
        ("", "non-empty"),
        ([1, 0], "matrix"),
        ("011/100", "2×3, but the learned matrix is 2×2"),
        ([[0, 1], [0.5, 1]], "row 1, column 0 holds 0.5"),
        ([[0, np.nan], [0, 1]], "holds nan"),
        ([["a", "b"], ["c", "d"]], "holds 'a'"),
        (None, "mask must be a tensor"),
    ],
)
def test_bad_masks_are_refused_everywhere(mask, message):
    task = subset.LinearEstimator(2, 2, 1)
    for function in (subset.certify, subset.match_probability):
        with pytest.raises(ValueError, match=message):
            function(task, mask)


@given(st.integers(1, 6), st.integers(1, 6), st.data())
def test_generators_spend_the_budget_as_described(rows, columns, data):
    used = data.draw(st.integers(1, rows))
    budget = data.draw(st.integers(used, used * columns))
    counts = subset.spread_mask((rows, columns), budget, used, seed=budget).sum(axis=1)
    assert counts.sum() == budget and np.count_nonzero(counts) == used
    assert np.ptp(counts[counts > 0]) <= 1
    mask = subset.random_mask((rows, columns), budget, seed=used)
    assert mask.sum() == budget
    assert np.array_equal(subset.as_mask(subset.mask_text(mask)), mask)


def test_generators_refuse_what_does_not_fit():
    for build in (
        lambda: subset.row_mask((2, 3), 3, 1),
        lambda: subset.column_mask((2, 3), 1, 3),
        lambda: subset.spread_mask((4, 3), 7, 2),
        lambda: subset.spread_mask((4, 3), 1, 2),
        lambda: subset.random_mask((2, 2), 5),
        lambda: subset.random_mask(4, 1),
    ):
        with pytest.raises(ValueError, match="must be"):
            build()


def test_rows_of_text_may_end_at_line_breaks():
    assert subset.mask_text("\n0 1 1\n100 /\n100\n") == "011/100/100"


@pytest.mark.parametrize("seed", [1.5, None])
def test_a_bad_seed_is_named(seed):
    with pytest.raises(ValueError, match="seed must be"):
        subset.random_mask((3, 3), 4, seed=seed)
