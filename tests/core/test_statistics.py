import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nntheory.core.statistics import (
    loglog_slope,
    mean_interval,
    proportion_interval,
    ratio_interval,
)


@given(st.integers(0, 1000), st.integers(2, 30))
def test_intervals_agree_with_scipy(seed, size):
    a, b = np.random.default_rng(seed).normal(size=(2, size))
    expected = stats.ttest_rel(a, b).confidence_interval()
    mean, ratio = mean_interval(a - b), ratio_interval(np.exp(a), np.exp(b))
    assert (mean.low, mean.high) == pytest.approx(expected)
    assert (ratio.low, ratio.high) == pytest.approx(np.exp(expected))
    assert loglog_slope(np.exp(a), np.exp(b)) == pytest.approx(stats.linregress(a, b).slope)


@given(st.integers(0, 50), st.integers(0, 50))
def test_proportions_agree_with_scipy(successes, failures):
    trials = max(successes + failures, 1)
    found = proportion_interval(successes, trials)
    expected = stats.binomtest(successes, trials).proportion_ci()
    assert (found.low, found.high) == pytest.approx(expected, abs=1e-9)


def test_too_little_information_gives_no_false_precision():
    assert mean_interval([1.0]).high == math.inf
    assert math.isnan(mean_interval([1.0, math.inf]).value)
    assert math.isnan(loglog_slope([1, 2], [1, 0]))
    with pytest.raises(ValueError, match="one shape"):
        ratio_interval([1, 2], [1])
