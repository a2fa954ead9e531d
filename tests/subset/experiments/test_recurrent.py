import pytest

from nntheory.subset import LinearRNN
from nntheory.subset.experiments.recurrent import construction_residuals, survey_shapes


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
