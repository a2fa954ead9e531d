"""The rules of every comparison: the same seeds, the same tuning, and every run kept."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nntheory.core.arguments import as_count, as_seed
from nntheory.core.progress import track

Method = TypeVar("Method")
Runs = TypeVar("Runs")


def run_seeds(seed: int, count: int) -> list[int]:
    """Return `count` seeds derived from `seed`. A longer list begins with the shorter one.

    >>> run_seeds(0, 3)[:2] == run_seeds(0, 2)
    True
    """
    return (
        np.random.SeedSequence(as_seed(seed)).generate_state(as_count(count, "count", 0)).tolist()
    )


def require_rates(learning_rates: Sequence[float]) -> None:
    """Raise `ValueError` unless there is a learning rate, and all are positive and finite."""
    if not len(learning_rates) or not all(0 < rate < math.inf for rate in learning_rates):
        raise ValueError(f"give one or more positive learning rates, not {list(learning_rates)}")


def best_of(errors: Sequence[ArrayLike] | NDArray[Any]) -> int:
    """Return the row of `errors` with the lowest geometric mean. NaN counts as worst.

    >>> best_of([[math.nan, 1], [1, 100], [20, 20]])
    1
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(np.asarray(errors)).mean(1)
    return int(np.where(np.isnan(scores), np.inf, scores).argmin())


def tune_and_train(
    methods: Collection[Method],
    train: Callable[[Method, list[int], float], Runs],
    errors: Callable[[Runs], ArrayLike],
    *,
    runs: int,
    spares: int,
    learning_rates: Sequence[float],
    seed: int,
) -> dict[Method, tuple[float, Runs]]:
    """Return each method's learning rate, and `train(method, seeds, rate)` on the same seeds.

    There are `runs` seeds. Given several learning rates, a method tries each on `spares` further
    seeds, and keeps the one whose `errors` have the lowest geometric mean. NaN counts as worst.
    """
    runs = as_count(runs, "runs")
    require_rates(learning_rates)
    seeds = run_seeds(seed, runs + spares)
    trained = {}
    for method in track(methods, "method"):
        rate = learning_rates[0]
        if len(learning_rates) > 1:
            tried = [errors(train(method, seeds[runs:], r)) for r in track(learning_rates, "rate")]
            rate = learning_rates[best_of(tried)]
        trained[method] = rate, train(method, seeds[:runs], rate)
    return trained
