import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nntheory.core.batches import Batches


@given(st.integers(1, 30), st.integers(1, 40), st.booleans(), st.integers(0, 2))
def test_an_epoch_holds_each_sample_once(samples, size, reshuffle, epoch):
    batches = Batches(size, reshuffle=reshuffle)
    steps = batches.per_epoch(samples)
    order = batches.rows(samples, epoch * steps, (epoch + 1) * steps).ravel()
    assert sorted(order[:samples]) == list(range(samples))
    assert (order[samples:] == -1).all() and len(order) - samples < size


def test_epochs_differ_only_when_reshuffled():
    assert np.array_equal(*Batches(50, reshuffle=False).rows(50, 0, 2))
    assert not np.array_equal(*Batches(50).rows(50, 0, 2))


def test_an_empty_batch_is_refused():
    with pytest.raises(ValueError, match="size must be"):
        Batches(0)
