import math

from nntheory.kgi.experiments.shared.protocol import tune_and_train


def tuned(seed, calls):
    def train(best, seeds, rate):
        calls.append(seeds)
        return [math.nan if rate == 9 else 1 + abs(rate - best)] * len(seeds)

    rates = [9, 1, 2, 3]
    return tune_and_train([1, 3], train, list, runs=4, spares=2, learning_rates=rates, seed=seed)


def test_each_method_gets_its_best_rate_from_seeds_that_are_not_compared():
    calls = []
    assert tuned(0, calls) == {1: (1, [1] * 4), 3: (3, [1] * 4)}
    assert calls[:5] == calls[5:]
    assert len({*calls[0], *calls[4]}) == 6


def test_neighbouring_seeds_share_no_run():
    calls = []
    for seed in range(5):
        tuned(seed, calls)
    assert len({seed for seeds in calls for seed in seeds}) == 5 * 6
