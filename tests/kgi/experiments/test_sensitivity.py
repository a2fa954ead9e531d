import math

import numpy as np

from nntheory.kgi.experiments.sensitivity import rank_correlation


def test_the_rank_correlations_interval_covers_the_true_value():
    draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], (300, 20))
    truth = 6 / math.pi * math.asin(0.25)
    estimates = [rank_correlation(*sample.T) for sample in draws]
    assert 0.92 < np.mean([e.low < truth < e.high for e in estimates]) < 0.99
