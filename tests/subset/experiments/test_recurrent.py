import pytest

from nntheory.subset import LinearRNN
from nntheory.subset.experiments.recurrent import (
    construction_residuals,
    residuals_one_row_short,
    survey_shapes,
    verdict_with_a_weight_moved,
)


@pytest.mark.parametrize("by", ["rows", "columns"])
def test_step_one_is_singular_exactly_when_the_rank_is_short(by):
    results = survey_shapes(by, 2, 2, 4, seed=0)
    assert all(r.singular_step == (r.certificate.verdict == "zero") for r in results)
    assert all(r.degenerate_step for r in results)
    assert any(r.singular_step for r in results) == (by == "rows")


def test_construction_residuals():
    found = construction_residuals(LinearRNN(3, 1, 1, 2, 2), "110/000/000", 5, 0)
    assert not found["rationals"].any() and found["floats"].any()
    assert found["after"].all() and not found["before"].any()


def test_a_row_too_few_leaves_more_than_rounding():
    assert residuals_one_row_short(LinearRNN(4, 1, 2, 2, 2), 5, 0).min() > 1e-3


def test_a_weight_moved_out_of_its_row_loses_the_certainty():
    """With one step and one output any b weights in distinct columns match, in whatever rows."""
    assert verdict_with_a_weight_moved(LinearRNN(5, 1, 2, 2, 2), "rows", 0) == "positive"
    assert verdict_with_a_weight_moved(LinearRNN(3, 2, 1, 1, 2), "rows", 0) == "one"
