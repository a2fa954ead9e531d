import numpy as np
import pytest
from scipy.optimize import approx_fprime

from nntheory.subset import LinearRNN
from nntheory.subset.experiments.match_probability import (
    _Equations,
    always_match,
    fsolve_starts,
    random_pair_probability,
)
from nntheory.subset.experiments.shared import spread_trials


def test_fsolve_is_given_the_right_equations():
    problems = spread_trials(LinearRNN(6, 2, 2, 3, 2), 4, trials=20, starts=5, seed=0)
    equations, start = _Equations(problems.batch[0], problems.masks[0]), problems.starts[0, 0]
    differences = approx_fprime(start, equations.residual)
    np.testing.assert_allclose(equations.jacobian(start), differences, atol=1e-5)
    for analytic in (False, True):
        assert (fsolve_starts(problems, analytic=analytic) > 0).mean() > 0.7


def test_random_pairs_average_the_six_masks():
    estimate = random_pair_probability(2, 6000, seed=0)
    assert estimate.value == pytest.approx((4 + 0.7155 + 0.8290) / 6, abs=0.015)


@pytest.mark.parametrize(("rows", "certain"), [(1, True), (2, False)])
def test_a_match_is_certain_only_if_it_is_for_the_mask_of_every_trial(rows, certain):
    """Over two rows, half the masks are a column, which is certain, and half a diagonal."""
    problems = spread_trials(LinearRNN(2, 1, 1, 2, 2), rows, trials=20, starts=1, seed=0)
    assert always_match(problems, seed=0) == certain
