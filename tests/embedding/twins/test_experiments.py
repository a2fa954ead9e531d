import math

import numpy as np
import pytest
import torch

from nntheory.embedding import certify_kkt
from nntheory.embedding.twins import experiments, log_exponential_loss


@pytest.mark.parametrize(
    ("setting", "loss", "norm"),
    [
        (experiments.toy_mlp, pytest.approx(5.7759e-4, abs=1e-8), 25.1107),
        (lambda: experiments.toy_mlp(overlap=True), pytest.approx(0.027701, abs=1e-6), 41.1259),
        (experiments.toy_cnn, pytest.approx(0.695126, abs=1e-6), 2.7286),
    ],
    ids=["experiment 1", "experiment 2", "experiment 5"],
)
def test_the_authors_logs_are_reproduced(setting, loss, norm):
    setting = setting()
    run = setting.train(setting.split([math.sqrt(0.5)] * 2), 100_000, records=1, keep_paths=True)
    for losses, path in [(run.narrow_losses, run.narrow_path), (run.wide_losses, run.wide_path)]:
        assert losses[-1] == loss
        assert np.linalg.norm(path[-1]) == pytest.approx(norm, abs=1e-4)


def test_rounded_coefficients_are_normalised():
    coefficients, valid = experiments.read_coefficients([0.7071, 0.7071])
    assert valid and math.hypot(*coefficients) == pytest.approx(1, abs=1e-15)
    assert experiments.read_coefficients([0.6, -0.8]) == ([0.6, -0.8], False)


def test_a_table_is_standardised_even_with_a_constant_column():
    x = torch.tensor([[1000.0, 7], [3000, 7]], dtype=torch.float64)
    assert experiments.table_mlp(x, torch.tensor([1.0, -1])).x.tolist() == [[-1, 0], [1, 0]]


def test_two_digits():
    images = torch.tensor([0, 9, 255], dtype=torch.uint8).view(3, 1, 1, 1)
    labels = torch.tensor([5, 4, 3])
    x, y = experiments.two_digits(images, labels, [3, 5])
    assert (x.flatten().tolist(), y.tolist()) == ([-1, 1], [-1, 1])
    for digits, message in [([3, 3], "two different"), ([3], "two different"), ([3, 8], "no 8")]:
        with pytest.raises(ValueError, match=message):
            experiments.two_digits(images, labels, digits)


def test_a_push_is_all_across_the_embedding():
    setting = experiments.toy_cnn()
    embed = setting.split([0.6, 0.8])
    wide = experiments.pushed(setting.model, embed, 1e-3, seed=0)
    parts = experiments.parting(setting, embed, setting.train(embed, 1, wide=wide, keep_paths=True))
    assert np.linalg.norm(parts.across[0]) == pytest.approx(1e-3)
    assert parts.along[0] < 1e-15


def test_a_climb_recovers_known_rates_and_ignores_a_jump():
    times = np.arange(40.0)
    across = 1e-15 * np.exp(np.outer(times, [0.1, 0.5]))
    gaps = across.sum(1)
    gaps[20] = 1e-5
    parts = experiments.Parting(
        times, gaps, across, np.exp(0.01 * times), np.tile([0.2, 0.6], (40, 1))
    )
    climb = parts.climb(1e-13, 1e-9)
    assert (climb.start, climb.stop) == (10, 19)
    assert (climb.measured, climb.predicted, climb.along) == pytest.approx((0.5, 0.6, 0.01))
    assert math.isnan(parts.climb(1e-13, 1).measured)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_direction_is_a_kkt_point(sign):
    setting = experiments.one_neuron(0, slope=0.25, learning_rate=0.1)
    best = experiments.best_direction(setting.x, setting.y, slope=0.25, sign=sign)
    (model,) = experiments.models_along(setting.model, best[None])
    assert certify_kkt(model, setting.x, setting.y, rescale=True).residual < 1e-10
    assert np.sign(best[-1]) == sign


def test_no_direction_separates_four_clouds_but_several_neurons_do():
    setting = experiments.four_clouds(0, width=8, slope=0.25, learning_rate=0.1)
    assert np.isnan(experiments.best_direction(setting.x, setting.y, slope=0.25, sign=1)).all()
    run = setting.train(setting.split([1]), 2000, loss=log_exponential_loss, normalise=True)
    assert experiments.normalised_margin(run.narrow, setting.x, setting.y) > 0
    assert experiments.correct(run.narrow, setting.x, setting.y) == len(setting.y)
