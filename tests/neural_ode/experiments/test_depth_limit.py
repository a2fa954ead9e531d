import numpy as np
import pytest
import torch

from nntheory.core.statistics import loglog_slope
from nntheory.neural_ode import Network, NeuralODE, TiedResNet
from nntheory.neural_ode.experiments.depth_limit import (
    gaps_in_training,
    median_gaps,
    sensitivity,
    tail_slope,
)
from nntheory.neural_ode.experiments.shared import DepthScan


def test_gaps_fall_as_one_over_the_depth_until_an_inexact_solver_stops_them(x):
    network, depths = Network(3, 8, activation="tanh", seed=0), [16, 32, 64]
    scan = DepthScan(network, x, depths)
    exact, rough = scan.gaps(), scan.gaps(NeuralODE(network, "euler", steps=1))
    assert loglog_slope(depths, exact.gradient) == pytest.approx(-1, abs=0.05)
    assert rough.gradient[-1] == pytest.approx(rough.gradient_error, rel=0.05)
    median = median_gaps([exact, rough, exact])
    np.testing.assert_array_equal(median.output, exact.output)


def test_the_sensitivity_of_a_linear_flow_is_its_matrix_exponential(x):
    network = Network(3, 4, activation="identity", seed=0, horizon=2)
    times, norms = sensitivity(network, x, pieces=4)
    matrix = network.w.weight.detach() / 2
    expected = [torch.linalg.matrix_norm(torch.matrix_exp(t * matrix), 2) for t in times]
    np.testing.assert_allclose(norms, expected, rtol=1e-3)
    assert times[-1] == network.horizon


def test_a_slopes_range_shows_whether_the_gaps_have_settled():
    depths = 2 ** np.arange(14)
    gaps = np.abs(1 / depths - 11 / depths**2)  # the two terms cancel at a depth of 11
    early, late = tail_slope(depths[:7], gaps[:7]), tail_slope(depths, gaps)
    assert early.low < -1 < -0.8 < early.high
    assert -1 < late.low < late.value < late.high < -0.99


def test_the_gap_in_training_starts_at_autograds_and_then_moves(x):
    network = Network(3, 4, activation="tanh", seed=0)
    shallow, exact = (
        torch.cat([part.flatten() for part in torch.autograd.grad(m(x).sum(), m.parameters())])
        for m in (TiedResNet(network, 5), NeuralODE(network, "rk4", steps=20))
    )
    first, second = gaps_in_training(network, x, x[:, 0], depth=5, steps=1)
    assert first == pytest.approx(float((shallow - exact).norm() / exact.norm()), rel=1e-4)
    assert second != pytest.approx(first, rel=1e-3)
