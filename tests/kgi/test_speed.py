import numpy as np
import pytest

from nntheory import kgi


def test_slowness_of_a_geometric_decay():
    losses = 0.9 ** np.arange(100)
    expected = (1 - 0.9**100) / 100 / ((1 - 0.9**10) / 10)
    assert kgi.slowness([losses, 7 * losses]) == pytest.approx([expected, expected])


def test_a_worse_start_improves_slowness_but_not_the_steps():
    good, bad = [1, 0.5, 0.2, 0.1], [100, 0.5, 0.2, 0.1]
    assert kgi.slowness(bad, first=1) < kgi.slowness(good, first=1)
    assert kgi.steps_to_common_loss(good, bad).tolist() == [4, 4]


def test_each_seed_has_its_own_target_and_a_dead_run_gives_nan():
    first = [[5, 1, 3], [9, 8, 7], [np.nan] * 3, [4, 2, np.nan]]
    second = [[4, 3, 2], [7, 1, 1], [3, 2, 1], [3, 3, 1]]
    expected = [[2, 3, np.nan, 2], [3, 1, np.nan, 3]]
    np.testing.assert_array_equal(kgi.steps_to_common_loss(first, second), expected)


def test_refusals():
    with pytest.raises(ValueError, match="3 logged losses"):
        kgi.slowness([3, 2, 1])
    for losses in ([[1, 2]], [[1, 2], [1]], [[], []]):
        with pytest.raises(ValueError, match="one shape"):
            kgi.steps_to_common_loss(*losses)
