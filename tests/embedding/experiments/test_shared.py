import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nntheory.embedding.experiments import shared


@pytest.mark.parametrize(
    ("setting", "loss", "norm"),
    [
        (shared.toy_mlp, pytest.approx(5.7759e-4, abs=1e-8), 25.1107),
        (lambda: shared.toy_mlp(overlap=True), pytest.approx(0.027701, abs=1e-6), 41.1259),
        (shared.toy_cnn, pytest.approx(0.695126, abs=1e-6), 2.7286),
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
    coefficients, valid = shared.read_coefficients([0.7071, 0.7071])
    assert valid and math.hypot(*coefficients) == pytest.approx(1, abs=1e-15)
    assert shared.read_coefficients([0.6, -0.8]) == ([0.6, -0.8], False)


def test_seeds_share_no_draws():
    # With the authors' seed plus ours, seed 81 gave the filters the stream of seed 0's neuron.
    draws = ["neuron", "images", "filters"]
    seeds = [shared.authors_seed(seed, draw) for seed in range(1, 200) for draw in draws]
    assert len({*seeds, 42, 123}) == len(seeds) + 2


@given(st.lists(st.floats(0, 1) | st.just(math.nan) | st.floats(0, 1e-6), min_size=1))
@settings(derandomize=True)
def test_the_bar_covers_the_drift_until_it_is_too_high(drifts):
    bar = shared.rounding_bar(np.arange(1, len(drifts) + 1), np.array(drifts))
    assert bar.value == max([1e-10, *(100 * drift for drift in drifts[: bar.steps])]) <= 1e-4
    assert bar.steps == len(drifts) or not 100 * drifts[bar.steps] <= 1e-4


def test_the_bar_follows_what_training_amplifies_and_the_control_misses_it():
    setting = shared.toy_cnn(learning_rate=0.05)
    embed = setting.split([0.6, 0.8])
    run, drift = setting.train(embed, 4000), setting.drift(embed, 4000, seed=0)
    bar = shared.rounding_bar(drift.steps, drift.gaps)
    assert run.gap > 1e-6 and 0 < bar.steps < 4000
    net2net = setting.train(setting.split([1, 1], outgoing=[0.5, 0.5]), 4000)
    assert bar.gap(run) < bar.value < bar.gap(net2net)


def test_a_wrong_map_does_not_raise_its_own_bar():
    setting = shared.toy_mlp()
    drift = setting.drift(setting.split([0.5, 0.5]), 500, seed=0)
    bar = shared.rounding_bar(drift.steps, drift.gaps)
    assert bar.steps == 500 and bar.value < 1e-9
