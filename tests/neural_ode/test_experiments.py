import math

import numpy as np
import pytest
import torch
from scipy.special import ndtr

from nntheory.core.statistics import loglog_slope
from nntheory.neural_ode import (
    Network,
    NeuralODE,
    TiedResNet,
    empirical_ntk,
    experiments,
    limit_kernels,
)


def test_gaps_fall_as_one_over_the_depth_until_an_inexact_solver_stops_them(x):
    network, depths = Network(3, 8, activation="tanh", seed=0), [16, 32, 64]
    scan = experiments.DepthScan(network, x, depths)
    exact, rough = scan.gaps(), scan.gaps(NeuralODE(network, "euler", steps=1))
    assert loglog_slope(depths, exact.gradient) == pytest.approx(-1, abs=0.05)
    assert rough.gradient[-1] == pytest.approx(rough.gradient_error, rel=0.05)
    median = experiments.median_gaps([exact, rough, exact])
    np.testing.assert_array_equal(median.output, exact.output)


def test_an_input_with_a_flipped_unit_has_the_larger_gap():
    inputs = experiments.sphere_inputs(60, 4, seed=0)
    scan = experiments.DepthScan(Network(4, 32, activation="relu", seed=0), inputs, [16])
    gaps, flips = scan.by_input()
    assert gaps[flips > 0].mean() > 2 * gaps[flips == 0].mean()


def test_the_sensitivity_of_a_linear_flow_is_its_matrix_exponential(x):
    network = Network(3, 4, activation="identity", seed=0, horizon=2)
    times, norms = experiments.sensitivity(network, x, pieces=4)
    matrix = network.w.weight.detach() / 2
    expected = [torch.linalg.matrix_norm(torch.matrix_exp(t * matrix), 2) for t in times]
    np.testing.assert_allclose(norms, expected, rtol=1e-3)
    assert times[-1] == network.horizon == experiments.lifetime(network, x)


def test_the_distance_between_two_normals():
    crossing = math.sqrt(8 * math.log(2) / 3)  # where the densities of N(0, 1) and N(0, 4) meet
    found = experiments.distance_from_normal(np.array([12.0]), 3)
    assert found == pytest.approx(ndtr(crossing) - ndtr(crossing / 2), abs=1e-5)


def test_tied_and_untied_kernels_agree_at_depth_one_only(x):
    for depth in (1, 2):
        untied = experiments.untied_kernels(x, activation="softplus", depth=depth)
        tied = limit_kernels(x, activation="softplus", depth=depth)
        assert torch.allclose(untied.ntk, tied.ntk) == (depth == 1)


def test_finite_networks_average_to_the_limit(pair):
    limit = limit_kernels(pair, activation="erf")
    settings = {"activation": "erf", "seed": 0}
    nngp, ntk = experiments.finite_kernels(
        pair, widths=[256], depths=[None], repeats=20, **settings
    )[None]
    assert experiments.relative_error(nngp.mean(dim=0), limit.nngp) < 0.05
    assert experiments.relative_error(ntk.mean(dim=0), limit.ntk) < 0.05
    variances = experiments.output_variances(pair, width=128, networks=30, **settings)
    assert variances.mean() == pytest.approx(limit.nngp[0, 0].item(), rel=0.05)


def test_a_table_lands_on_the_sphere_without_parallel_rows():
    table = torch.tensor([[1.0, 7], [2, 7], [3, 7], [4, 7], [5, 7]], dtype=torch.float64)
    rows = experiments.onto_sphere(table)
    assert rows.square().sum(dim=1).tolist() == pytest.approx([3] * 5)
    assert not experiments.has_parallel_rows(rows)
    assert experiments.has_parallel_rows(torch.cat([rows, -2 * rows[:1]]))
    with pytest.raises(ValueError, match="limit of 2000"):
        experiments.onto_sphere(torch.zeros(2001, 1))


def test_the_smallest_eigenvalues_interval_covers_the_worst_perturbation():
    found = experiments.smallest_eigenvalue(torch.eye(4, dtype=torch.float64) - 0.1, error=0.1)
    assert found.value == pytest.approx(0.6)
    assert found.low < 1 <= found.high


def test_small_steps_follow_the_linearised_model_and_leave_the_original_alone(x):
    model, y = TiedResNet(Network(3, 16, activation="tanh", seed=0), 2), x[:, 0]
    residual = model(x) - y
    losses = experiments.descend(model, x, y, step_size=1e-5, steps=3).losses
    expected = experiments.linearised_losses(empirical_ntk(model, x), residual, 1e-5, 3)
    np.testing.assert_allclose(np.diff(losses), np.diff(expected), rtol=1e-3)
    assert torch.equal(model(x) - y, residual)


def test_a_huge_step_diverges_unless_it_is_tuned(x):
    model, y = TiedResNet(Network(3, 16, activation="quadratic", seed=0, horizon=0.2), 2), x[:, 0]
    fixed, tuned = (
        experiments.descend(model, x, y, step_size=100, steps=20, tune=tune)
        for tune in (False, True)
    )
    assert fixed.losses[-1] == math.inf
    assert fixed.predict(x).isnan().all()
    assert experiments.slowest_contraction(tuned.losses) > 0
    assert (tuned.predict(x) - y).square().sum() / 2 == pytest.approx(tuned.losses[-1])


def test_the_best_fixed_step_is_the_best_of_the_whole_ladder(x):
    models = [TiedResNet(Network(3, 16, activation="identity", seed=seed), 1) for seed in (0, 1)]

    def mean_loss(size):
        runs = (experiments.descend(model, x, x[:, 0], step_size=size, steps=8) for model in models)
        return sum(run.losses[-1] for run in runs) / 2

    best = min((2.0**-power for power in range(-3, 10)), key=mean_loss)
    found = experiments.best_fixed_steps(models, x, x[:, 0], largest=8, steps=8)
    assert list(found) == [best, best / 2, best / 4]
    assert found[best / 4][:, -1].mean() == pytest.approx(mean_loss(best / 4))


def test_the_kernel_drifts_only_if_there_is_something_to_learn(x):
    model = TiedResNet(Network(3, 16, activation="tanh", seed=0), 2)
    outputs = model(x).detach()
    assert experiments.kernel_drift(model, x, outputs, steps=5) == 0
    assert experiments.kernel_drift(model, x, outputs + 1, steps=5) > 0.01


def test_twins_start_from_zero_and_equal_models_stay_equal():
    images = torch.arange(40, dtype=torch.uint8).reshape(10, 1, 2, 2) ** 2
    train, test = experiments.image_inputs(images[:6], images[6:])
    assert test.square().sum(dim=1).tolist() == pytest.approx([4] * 4)
    network, y = Network(4, 8, 2, activation="relu", seed=0), torch.ones(6, 2)
    models = {
        "euler": NeuralODE(network, "euler", steps=3),
        "same": TiedResNet(network, 3),
        "other": TiedResNet(network, 1),
    }
    twins = experiments.train_twins(models, train, y, test, step_size=0.05, steps=3)
    assert twins.losses["euler"][0] == pytest.approx(6)
    assert twins.gap("same", "euler") < 1e-12 < 1e-3 < twins.gap("other", "euler")


def test_the_transpose_matters_only_when_units_mix(x):
    def error(bend, transpose):
        network = Network(3, 6, activation="tanh", nonlinearity=bend, seed=0)
        return experiments.adjoint_error(network, x, depth=3, transpose=transpose)

    def mixing(z, t):
        return torch.tanh(z + z.roll(1, dims=1) + t)

    assert error(lambda z, t: torch.tanh(z + t), transpose=False) < 1e-13
    assert error(mixing, transpose=True) < 1e-13 < 0.01 < error(mixing, transpose=False)
