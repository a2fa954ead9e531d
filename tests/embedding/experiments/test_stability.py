import math

import numpy as np
import pytest

from nntheory.embedding.experiments import shared, stability


def test_a_push_is_all_across_the_embedding():
    setting = shared.toy_cnn()
    embed = setting.split([0.6, 0.8])
    wide = stability.pushed(setting.model, embed, 1e-3, seed=0)
    parts = stability.parting(setting, embed, setting.train(embed, 1, wide=wide, keep_paths=True))
    assert np.linalg.norm(parts.across[0]) == pytest.approx(1e-3)
    assert parts.along[0] < 1e-15


def test_a_climb_recovers_known_rates_and_ignores_a_jump():
    times = np.arange(40.0)
    across = 1e-15 * np.exp(np.outer(times, [0.1, 0.5]))
    gaps = across.sum(1)
    gaps[20] = 1e-5
    parts = stability.Parting(
        times, gaps, across, np.exp(0.01 * times), np.tile([0.2, 0.6], (40, 1))
    )
    climb = parts.climb(1e-13, 1e-9)
    assert (climb.start, climb.stop) == (10, 19)
    assert (climb.measured, climb.predicted, climb.along) == pytest.approx((0.5, 0.6, 0.01))
    assert math.isnan(parts.climb(1e-13, 1).measured)


def test_a_short_run_has_no_climb():
    setting = shared.toy_cnn()
    embed = setting.split([0.6, 0.8])
    parts = stability.parting(setting, embed, setting.train(embed, 300, records=5, keep_paths=True))
    assert parts.gaps.max() < 1e-13 and math.isnan(parts.climb(1e-13, 1e-9).measured)
