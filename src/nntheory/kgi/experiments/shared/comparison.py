"""The methods of an application, compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from nntheory.core.arguments import as_count
from nntheory.core.jobs import run_each
from nntheory.core.progress import track
from nntheory.core.seeds import derive
from nntheory.core.statistics import Estimate, mean_interval, ratio_interval
from nntheory.kgi import slowness, steps_to_common_loss
from nntheory.kgi.experiments.shared.protocol import run_seeds, tune_and_train
from nntheory.kgi.experiments.shared.tasks import Blueprint, Run, Split, Task, shared_task, train

Scores = dict[Split, dict[str, float]]
CONTROL = "baseline, other seeds"
# The authors' own number. With five, all the pairs lean one way by chance once in sixteen, and the
# t interval rests on a spread that is hardly known.
_SEEDS_TO_DECIDE = 10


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

    def difference(self, method: str, score: str, against: str = "baseline") -> Estimate:
        """Return a method's test score minus another's: the mean of the seeds' differences."""
        return mean_interval(self.values(method, score) - self.values(against, score))

    def steps_ratio(self, method: str, against: str = "baseline") -> Estimate:
        """Return the same ratio for the steps taken to the lowest training loss that both reach."""
        entries = steps_to_common_loss(self.losses[method], self.losses[against])
        steps = np.interp(entries, np.arange(1, len(self.steps) + 1), self.steps)
        return ratio_interval(*steps)

    def unlearnt(self) -> Estimate:
        """Return the mean over seeds of "unlearnt" on the test split, for the worst method."""
        return mean_interval(np.max([self.values(m, "unlearnt") for m in self.scores], axis=0))

    def diverged(self, *methods: str) -> bool:
        """Say whether a run of these methods, by default of any, has a loss that is not finite."""
        runs = [(self.losses[m], self.values(m)) for m in methods or self.losses]
        return not all(np.isfinite(part).all() for run in runs for part in run)

    def degenerate(
        self, method: str, against: str = "baseline", *, speed: bool = False
    ) -> dict[str, bool]:
        """Name the states that make comparing errors, or `speed`, idle; say if each applies."""
        ratio = (self.steps_ratio if speed else self.error_ratio)(method, against)
        unlearnt = np.array([self.values(m, "unlearnt", "train") for m in (method, against)])
        return {
            "training diverged": self.diverged(method, against),
            "no network did better than one that ignores its input": bool((unlearnt > 0.999).all()),
            "the seeds tied, which leaves no interval": ratio.low == ratio.high,
            "it has fewer than ten seeds": len(self.scores[method]) < _SEEDS_TO_DECIDE,
        }

    def outline(self, score: str = "error") -> dict[str, Any]:
        """Return the arguments of `report.plot_runs`, small enough for a record to keep.

        They are each method's median loss curve, and the test `score` of each of its runs.
        """
        return {
            "steps": self.steps,
            "losses": {m: np.median(runs, 0, keepdims=True) for m, runs in self.losses.items()},
            "scores": {method: self.values(method, score) for method in self.losses},
        }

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


def compare_methods(
    task: Task | Blueprint,
    *,
    steps: int,
    learning_rates: Sequence[float],
    runs: int,
    seed: int = 0,
) -> Comparison:
    """Train each of the task's methods on the same `runs` seeds, and the baseline on as many more.

    Given several learning rates, each method tries them all on one further seed, at full length,
    and keeps the one with the lowest validation error. The test split plays no part in that.
    Given a `Blueprint`, each run is a job of `core.jobs.run_each`.
    """
    steps, runs = as_count(steps, "steps"), as_count(runs, "runs")
    made = shared_task(task) if isinstance(task, Blueprint) else task

    def fit(method: str, seeds: list[int], rate: float, spoiled: bool = False) -> list[Run]:
        jobs = [(task, spoiled, method, steps, float(rate), s, s == seeds[0]) for s in seeds]
        if isinstance(task, Blueprint):
            return run_each(_run, jobs, "run")
        return [_run(*job) for job in track(jobs, "run")]

    def errors(tried: list[Run]) -> list[float]:
        return [
            run.scores["validation"]["error"] if np.isfinite(run.losses[-1]) else math.nan
            for run in tried
        ]

    trained = tune_and_train(
        made.methods, fit, errors, runs=runs, spares=1, learning_rates=learning_rates, seed=seed
    )
    rate = trained["baseline"][0]
    trained[CONTROL] = rate, fit("baseline", run_seeds(derive(seed, "control"), runs), rate)
    (spoiled,) = fit("baseline", [derive(seed, "spoiled")], rate, spoiled=True)
    shared_task.cache_clear()  # a file may change before the next comparison
    return Comparison(
        learning_rates={name: rate for name, (rate, _) in trained.items()},
        steps=spoiled.steps,
        losses={name: np.stack([run.losses for run in own]) for name, (_, own) in trained.items()},
        scores={name: [run.scores for run in own] for name, (_, own) in trained.items()},
        models={name: own[0].model.to(made.device) for name, (_, own) in trained.items()},
        spoiled=spoiled.scores,
    )


def _run(
    task: Task | Blueprint,
    spoiled: bool,
    method: str,
    steps: int,
    rate: float,
    seed: int,
    keep_model: bool,
) -> Run:
    """One job. Only a method's first model is kept, because all of them would fill the memory."""
    made = shared_task(task) if isinstance(task, Blueprint) else task
    run = train(
        made.spoiled() if spoiled else made, method, steps=steps, learning_rate=rate, seed=seed
    )
    return replace(run, model=run.model.cpu() if keep_model else nn.Identity())
