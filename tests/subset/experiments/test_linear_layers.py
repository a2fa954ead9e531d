import numpy as np
import pytest

from nntheory.subset.experiments.linear_layers import (
    power_correlation,
    sampled_masks,
    sampled_power_correlation,
)


def test_sampled_masks_keep_the_budget():
    assert (sampled_masks((5, 4), 7, 20, seed=0).sum(axis=(1, 2)) == 7).all()


def test_power_correlations_agree_with_sampling_and_a_closed_form():
    for n in (2, 4, 16):
        assert power_correlation(n, 1, 3) == pytest.approx(2 / np.sqrt(n * n + 8))
    assert power_correlation(4, 1, 2) == 0
    sampled = sampled_power_correlation(4, 2, 4, 40_000, seed=0)
    assert sampled.value == pytest.approx(power_correlation(4, 2, 4), abs=0.04)
