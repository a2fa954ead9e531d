import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import integrate

from nntheory.kgi import experiments
from nntheory.kgi.experiments import Recipe

X = torch.linspace(0, 1, 50, dtype=torch.float64)[:, None]
SMALL = Recipe(width=6, depth=2)


@pytest.mark.parametrize(
    ("options", "chance"), [({}, 1 / 4), ({"centred": True}, 1 / 2), ({"start": "he"}, 0)]
)
def test_the_chance_that_a_first_layer_knot_is_inside(options, chance):
    counts = experiments.count_knots(Recipe(width=500, depth=1, **options), repeats=8)
    assert counts.mean() / 500 == pytest.approx(chance, abs=0.025)


def test_kgi_starts_from_the_baselines_parameters_and_the_control_does_not():
    weights = [
        replace(SMALL, **options).build(X, 3)[2].weight
        for options in ({}, {"mode": "bias"}, {"other_seeds": True})
    ]
    assert weights[0].equal(weights[1])
    assert not weights[0].equal(weights[2])


def test_lsuv_gives_orthogonal_layers_of_unit_variance():
    model = replace(SMALL, start="lsuv").build(X, 0)
    assert [model[:end](X).var().item() for end in (1, 3, 5)] == pytest.approx([1, 1, 1])
    gram = model[2].weight @ model[2].weight.T
    torch.testing.assert_close(gram / gram[0, 0], torch.eye(6, dtype=torch.float64))


def test_the_targets_integrate_to_the_sum_of_their_peaks():
    area = math.sqrt(2 * math.pi) * (0.005 - 0.0024 - 0.0018 + 0.0048 + 0.0016)
    assert experiments.curve().test_y.mean().item() == pytest.approx(area, rel=1e-4)
    surface = experiments.surface(60)
    assert surface.test_y.mean().item() == pytest.approx(-math.pi * 0.01**2, rel=1e-3)
    assert surface.test_y.square().mean().item() == pytest.approx(25 / 4 * math.pi * 1e-4, rel=1e-3)


def test_noise_reaches_the_training_targets_only():
    clean, noisy = experiments.curve(), experiments.curve(noise=0.3)
    assert (noisy.y - clean.y).std().item() == pytest.approx(0.3, rel=0.1)
    assert noisy.test_y.equal(clean.test_y)


def test_a_table_is_split_without_loss_and_scaled_by_its_training_rows():
    x = torch.cat([1000 + 7 * X, torch.ones_like(X)], 1)
    problem = experiments.from_table(x, X[:, 0])
    assert len(torch.cat([problem.y, problem.test_y]).unique()) == 50
    assert problem.x.amax(0).tolist() == [1, 0]
    assert problem.y.square().mean().item() == pytest.approx(1)
    with pytest.raises(ValueError, match="at least 10"):
        experiments.from_table(x[:5], X[:5, 0])
    with pytest.raises(ValueError, match="constant"):
        experiments.from_table(x, x[:, 1])


@pytest.mark.parametrize("options", [{}, {"norm": "batch"}, {"centred": True}])
def test_the_error_after_k_steps_is_the_loss_before_the_next(options):
    problem, recipe = experiments.curve(20, widen=10), replace(SMALL, **options)
    outcome = experiments.compare(problem, {0: recipe}, repeats=2, steps=6, snapshots=[5])[0]
    assert outcome.snapshots[5].train == pytest.approx(outcome.losses[:, 5], rel=1e-4)
    predictions = outcome.models[1](recipe.inputs(problem.test_x))[:, 0]
    assert outcome.test[1] == pytest.approx((predictions - problem.test_y).square().mean().item())


def test_tuning_rejects_rates_that_stall_or_diverge():
    problem, rates = experiments.curve(20, widen=10), [1e30, 1e-9, 1e-2, 1e3]
    outcome = experiments.compare(problem, {0: SMALL}, repeats=2, steps=30, learning_rates=rates)[0]
    assert outcome.learning_rate == 1e-2
    assert outcome.losses.shape == (2, 30)


@pytest.mark.parametrize("mean", [0, 1, 2])
def test_entropy_against_the_density_of_tanh(mean):
    def integrand(y):
        density = (
            math.exp(-((math.atanh(y) - mean) ** 2) / 2) / math.sqrt(2 * math.pi) / (1 - y * y)
        )
        return -density * math.log(density)

    expected = integrate.quad(integrand, -1, 1, points=[0.9, 0.99, 0.999], limit=200)[0]
    assert experiments.tanh_entropy(mean) == pytest.approx(expected, abs=1e-6)
    assert experiments.binned_entropy(mean, 10**5) - np.log(10**5 / 2) == pytest.approx(
        expected, abs=1e-3
    )


def test_the_rank_correlations_interval_covers_the_true_value():
    draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], (300, 20))
    truth = 6 / math.pi * math.asin(0.25)
    estimates = [experiments.rank_correlation(*sample.T) for sample in draws]
    assert 0.92 < np.mean([e.low < truth < e.high for e in estimates]) < 0.99
