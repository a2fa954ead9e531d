import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

from nntheory.kgi.applications.disentanglement import jemmig

GRID = np.array([(x, y) for x in range(6) for y in range(6)])


def test_closed_forms():
    assert jemmig(GRID[:, ::-1] * [-3, 0.1] + 7, GRID, bins=6) == pytest.approx(1)
    assert jemmig(0 * GRID, GRID, bins=6) == pytest.approx(0.5)
    # Both latents copy x, which leaves log 6 for x, and 2·log 6 for y.
    assert jemmig(GRID[:, [0, 0]], GRID, bins=6) == pytest.approx(0.25)


@given(st.integers(0, 1000), st.integers(2, 8))
def test_agrees_with_scikit_learns_mutual_information(seed, bins):
    random = np.random.default_rng(seed)
    latents = GRID @ random.normal(size=(2, 3)) + random.normal(size=(36, 3))
    spread = (latents - latents.min(0)) / np.ptp(latents, axis=0)
    codes = np.minimum(spread * bins, bins - 1).astype(int).T
    scores = []
    for y in GRID.T:
        _, (second, _), (first, z) = sorted(
            ((mutual_info_score(y, z), z) for z in codes), key=lambda pair: pair[0]
        )
        joint = math.log(6) + mutual_info_score(z, z) - first
        scores.append(1 - (joint - first + second) / math.log(6 * bins))
    assert jemmig(latents, GRID, bins) == pytest.approx(np.mean(scores))
    assert 0 <= np.mean(scores) <= 1


def test_bad_input():
    assert math.isnan(jemmig(np.full((36, 2), np.inf), GRID))
    with pytest.raises(ValueError, match="two latents"):
        jemmig(GRID[:, :1], GRID)
    with pytest.raises(ValueError, match="bins"):
        jemmig(GRID, GRID, bins=1)
