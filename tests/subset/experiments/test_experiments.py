import numpy as np
import pytest
from scipy.optimize import approx_fprime

from nntheory import subset
from nntheory.subset import FeedForward, LinearRNN, experiments
from nntheory.subset.experiments._solvers import _Equations


def test_census_of_three_by_three():
    task = FeedForward([3, 3, 2], 2, 0)
    census = experiments.census(task)
    caps = census.within_caps(2, 2)
    assert (census.full.sum(), (~caps).sum(), census.errors(caps)) == (81, 36, 9)
    assert census.errors(census.meets_cross_condition()) == 0
    assert census.ranks.tolist() == [subset.certify(task, mask).rank for mask in census.masks]


def test_sampled_masks_keep_the_budget_and_a_census_has_a_limit():
    assert (experiments.sampled_masks((5, 4), 7, 20, seed=0).sum(axis=(1, 2)) == 7).all()
    with pytest.raises(ValueError, match="sampled_masks"):
        experiments.all_masks((9, 9), 9)


def test_power_correlations_agree_with_sampling_and_a_closed_form():
    for n in (2, 4, 16):
        assert experiments.power_correlation(n, 1, 3) == pytest.approx(2 / np.sqrt(n * n + 8))
    assert experiments.power_correlation(4, 1, 2) == 0
    sampled = experiments.sampled_power_correlation(4, 2, 4, 40_000, seed=0)
    assert sampled.value == pytest.approx(experiments.power_correlation(4, 2, 4), abs=0.04)


@pytest.mark.parametrize("by", ["rows", "columns"])
def test_step_one_is_singular_exactly_when_the_rank_is_short(by):
    results = experiments.survey_shapes(by, 2, 2, 4, seed=0)
    assert all(r.singular_step == (r.certificate.verdict == "zero") for r in results)
    assert all(r.degenerate_step for r in results)
    assert any(r.singular_step for r in results) == (by == "rows")


def test_construction_residuals():
    found = experiments.construction_residuals(LinearRNN(3, 1, 1, 2, 2), "110/000/000", 5, 0)
    assert not found["rationals"].any() and found["floats"].any()
    assert found["after"].all() and not found["before"].any()


def test_a_mask_chooses_its_task():
    assert experiments.rnn_for_mask(np.ones((3, 3)), [1, 1, 2, 2]) == LinearRNN(3, 1, 1, 2, 2)
    assert experiments.rnn_for_mask(np.ones((3, 2)), [1, 1, 2, 2]).shape == (3, 2)


def test_fsolve_is_given_the_right_equations():
    problems = experiments.spread_trials(LinearRNN(6, 2, 2, 3, 2), 4, trials=20, starts=5, seed=0)
    equations, start = _Equations(problems.batch[0], problems.masks[0]), problems.starts[0, 0]
    differences = approx_fprime(start, equations.residual)
    np.testing.assert_allclose(equations.jacobian(start), differences, atol=1e-5)
    for analytic in (False, True):
        assert (experiments.fsolve_starts(problems, analytic=analytic) > 0).mean() > 0.7


def test_random_pairs_average_the_six_masks():
    estimate = experiments.random_pair_probability(2, 6000, seed=0)
    assert estimate.value == pytest.approx((4 + 0.7155 + 0.8290) / 6, abs=0.015)


def test_no_small_error_is_found_where_the_search_rules_out_a_match():
    task = subset.ShallowReLU(8, 4, 1, 2)
    problems = experiments.spread_trials(task, 2, trials=200, starts=5, seed=0)
    matched, impossible = experiments.decide_patterns(problems)
    errors = experiments.least_mse(problems)
    assert (matched != impossible).all()
    assert errors[impossible].min() > 1e-12
    assert (errors[matched] < 1e-12).mean() > 0.5
