import numpy as np
import pytest
from scipy.stats import multinomial

from nntheory import subset
from nntheory.subset import FeedForward, LinearRNN
from nntheory.subset.experiments import shared
from nntheory.subset.experiments.shared import all_masks, paired_difference, rnn_for_mask


def test_census_of_three_by_three():
    task = FeedForward([3, 3, 2], 2, 0)
    census = shared.census(task)
    caps = census.within_caps(2, 2)
    assert (census.full.sum(), (~caps).sum(), census.errors(caps)) == (81, 36, 9)
    assert census.errors(census.meets_cross_condition()) == 0
    assert census.ranks.tolist() == [subset.certify(task, mask).rank for mask in census.masks]


def test_a_census_has_a_limit():
    with pytest.raises(ValueError, match="sampled_masks"):
        all_masks((9, 9), 9)


def test_a_mask_chooses_its_task():
    assert rnn_for_mask(np.ones((3, 3)), [1, 1, 2, 2]) == LinearRNN(3, 1, 1, 2, 2)
    assert rnn_for_mask(np.ones((3, 2)), [1, 1, 2, 2]).shape == (3, 2)


@pytest.mark.parametrize("trials", [2, 5, 20])
@pytest.mark.parametrize(("win", "loss"), [(0.05, 0.05), (0.17, 0.05), (0.58, 0.05), (0.3, 0.4)])
def test_a_paired_interval_covers_the_truth_however_few_the_trials(trials, win, loss):
    coverage, each = 0.0, np.arange(trials)
    for won in range(trials + 1):
        for lost in range(trials + 1 - won):
            found = paired_difference(each < won, each >= trials - lost)
            assert found.low <= found.value == (won - lost) / trials <= found.high
            if found.low <= win - loss <= found.high:
                counts = won, lost, trials - won - lost
                coverage += multinomial.pmf(counts, trials, [win, loss, 1 - win - loss])
    assert coverage > 0.93
