import math

import numpy as np
import pytest

from nntheory.embedding.experiments import splitting


@pytest.mark.parametrize("kind", ["neuron", "channel", "composed"])
def test_identities_tell_a_split_from_net2net(kind):
    assert splitting.identity_errors(kind, [0.6, 0.8], trials=2, seed=1).largest < 1e-13
    copied = splitting.identity_errors(kind, [1, 1], outgoing=[0.5, 0.5], trials=2, seed=1)
    assert copied.output < 1e-13 and min(copied.norm, copied.gradient) > 1e-3


def test_output_errors_in_closed_form():
    grid = np.array([-0.8, 0.5, 0.6, 0.8])
    errors = splitting.output_errors(grid, seed=0)
    assert errors[1:, 1:] == pytest.approx(abs(grid[1:, None] ** 2 + grid[1:] ** 2 - 1))
    assert errors[0, 2] == pytest.approx(0.64 * math.sqrt(2))


@pytest.mark.parametrize("c", [[1, 0], [0.28, 0.96], [2 / 7, 3 / 7, 6 / 7]])
def test_kink_distances_in_closed_form(c):
    extra = max(share * math.sqrt(1 - share**2) for share in c)
    assert splitting.kink_distances(c, [1, 0]) == pytest.approx((0, extra), abs=1e-11)
    assert splitting.kink_distances(c, [1, 1]) == pytest.approx((0, 0), abs=1e-11)


def test_a_negative_coefficient_keeps_only_the_norm():
    errors = splitting.identity_errors("neuron", [0.6, -0.8], trials=2, seed=0)
    assert errors.norm < 1e-15 and min(errors.output, errors.gradient) > 1e-3
