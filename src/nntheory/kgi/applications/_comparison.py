"""Methods compared on the same seeds and budget, with every seed kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import nn

from nntheory.core.arguments import require_counts
from nntheory.core.statistics import Estimate, mean_interval, ratio_interval
from nntheory.kgi._speed import slowness, steps_to_common_loss
from nntheory.kgi.applications._task import Split, Task
from nntheory.kgi.applications._training import train

Scores = dict[Split, dict[str, float]]
CONTROL = "baseline, other seeds"


@dataclass(frozen=True)
class Comparison:
    """Every run of every method. `losses[method]` has a row for each seed, logged at `steps`.

    Besides the task's methods there is "baseline, other seeds", the control. `models` holds each
    method's model from the first seed, and `spoiled` the scores of the baseline on the spoiled
    task. Intervals are 95% t intervals over the seeds, for this one draw of the data.
    """

    learning_rates: dict[str, float]
    steps: NDArray[np.int64]
    losses: dict[str, NDArray[np.float64]]
    scores: dict[str, list[Scores]]
    models: dict[str, nn.Module]
    spoiled: Scores

    def values(self, method: str, score: str = "error", split: Split = "test") -> NDArray:
        """Return one score of each of a method's runs."""
        return np.array([run[split][score] for run in self.scores[method]])

    def error_ratio(self, method: str, against: str = "baseline") -> Estimate:
        """Return a method's test error over another's: the geometric mean of the seeds' ratios."""
        return ratio_interval(self.values(method), self.values(against))

    def steps_ratio(self, method: str, against: str = "baseline") -> Estimate:
        """Return the same ratio for the steps taken to the lowest training loss that both reach."""
        entries = steps_to_common_loss(self.losses[method], self.losses[against])
        steps = np.interp(entries, np.arange(1, len(self.steps) + 1), self.steps)
        return ratio_interval(*steps)

    def unlearnt(self) -> Estimate:
        """Return the mean over seeds of "unlearnt" on the test split, for the worst method."""
        return mean_interval(np.max([self.values(m, "unlearnt") for m in self.scores], axis=0))

    def summary(self, error: str, **others: str) -> list[dict[str, object]]:
        """Return a row of means for each method.

        `error` is the headings' word for the error, and `others` maps more scores to headings.
        Slowness takes the first tenth of training as the start.
        """
        first = math.ceil(len(self.steps) / 10)
        return [
            {
                "Method": method,
                "Rate": self.learning_rates[method],
                f"Train {error}": self.values(method, split="train").mean(),
                f"Test {error}": mean_interval(self.values(method)),
                **{heading: self.values(method, name).mean() for name, heading in others.items()},
                "Slowness": slowness(losses, first).mean(),
            }
            for method, losses in self.losses.items()
        ]


def compare(
    task: Task, *, steps: int, learning_rates: Sequence[float], runs: int, seed: int = 0
) -> Comparison:
    """Train each of the task's methods on the same `runs` seeds, and the baseline on as many more.

    Given several learning rates, each method tries them all on one further seed, at full length,
    and keeps the one with the lowest validation error. The test split plays no part in that.
    """
    require_counts(runs=runs)
    if not learning_rates or not all(0 < rate < math.inf for rate in learning_rates):
        raise ValueError(f"give one or more positive learning rates, not {list(learning_rates)}")
    spare, *seeds = np.random.SeedSequence(seed).generate_state(2 * runs + 1).tolist()
    rates = {method: _tune(task, method, steps, learning_rates, spare) for method in task.methods}
    rates[CONTROL] = rates["baseline"]

    losses: dict[str, list[NDArray[np.float64]]] = {name: [] for name in rates}
    scores: dict[str, list[Scores]] = {name: [] for name in rates}
    models: dict[str, nn.Module] = {}
    for name, rate in rates.items():
        method, own_seeds = ("baseline", seeds[1::2]) if name == CONTROL else (name, seeds[::2])
        for own_seed in own_seeds:
            run = train(task, method, steps=steps, learning_rate=rate, seed=own_seed)
            losses[name].append(run.losses)
            scores[name].append(run.scores)
            models.setdefault(name, run.model)
    spoiled = train(
        task.spoiled(), "baseline", steps=steps, learning_rate=rates["baseline"], seed=spare
    )
    curves = {name: np.stack(rows) for name, rows in losses.items()}
    return Comparison(rates, spoiled.steps, curves, scores, models, spoiled.scores)


def _tune(task: Task, method: str, steps: int, rates: Sequence[float], seed: int) -> float:
    def validation_error(rate: float) -> float:
        run = train(task, method, steps=steps, learning_rate=rate, seed=seed)
        error = run.scores["validation"]["error"]
        return error if np.isfinite([error, run.losses[-1]]).all() else math.inf

    return rates[0] if len(rates) == 1 else min(rates, key=validation_error)
