"""Recipes compared on the paper's curve, as jobs that a long record can store and resume."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from nntheory.core.arguments import as_count
from nntheory.core.devices import resolve_device
from nntheory.core.jobs import run_each
from nntheory.core.seeds import derive
from nntheory.kgi import train_many
from nntheory.kgi.experiments.shared.fits import assess, geometric_mean, knots_among
from nntheory.kgi.experiments.shared.problems import curve
from nntheory.kgi.experiments.shared.protocol import best_of, require_rates, run_seeds
from nntheory.kgi.experiments.shared.recipes import Recipe

Key = TypeVar("Key")

_PILOT_SEEDS = 3
_SEEDS_TO_A_JOB = 4
_ROUNDING = 1e-6  # so that a tenth of 1,000 steps is 100, and not 99.99…


@dataclass(frozen=True)
class Runs:
    """One recipe's runs, with an entry or a row for each seed.

    `train` and `test` are the errors of the best, on the training points, of five late checkpoints.
    `knots` counts those before training. `lowest[:, i]` is the lowest training loss within
    `steps[i]` steps. `pilot` holds the test errors of the seeds that chose the rate, if any did.
    """

    train: NDArray[np.float64]
    test: NDArray[np.float64]
    knots: NDArray[np.int64]
    lowest: NDArray[np.float64]
    steps: NDArray[np.int64]
    learning_rate: float
    pilot: NDArray[np.float64]

    def lowest_within(self, share: float) -> NDArray[np.float64]:
        """Return each run's lowest training loss within this `share` of its steps."""
        step = share * self.steps[-1] + _ROUNDING
        return self.lowest[:, np.searchsorted(self.steps, step, "right") - 1]

    def summary(self) -> dict[str, Any]:
        """Return what a page draws: each run's test error and knots, and geometric means.

        "lowest" is the mean training curve at "steps", over the last three factors of ten.
        """
        shares = np.geomspace(1e-3, 1, 16)
        shares = shares[shares * self.steps[-1] >= 1]
        return {
            "rate": self.learning_rate,
            "test": self.test,
            "knots": self.knots,
            "train": geometric_mean(self.train).value,
            "late_fall": 1 - geometric_mean(self.lowest[:, -1] / self.lowest_within(0.5)).value,
            "steps": np.floor(shares * self.steps[-1] + _ROUNDING).astype(int),
            "lowest": [geometric_mean(self.lowest_within(share)).value for share in shares],
        }


def _logged(steps: int) -> NDArray[np.int64]:
    """Step 0, and then a hundred steps to each factor of ten, counted back from the last."""
    shares = 10.0 ** (-np.arange(100 * math.log10(steps) + 1) / 100)
    return np.unique(np.floor(steps * np.append(shares, 0) + _ROUNDING).astype(np.int64))


def train_seeds(
    recipe: Recipe,
    seeds: tuple[int, ...],
    rate: float,
    steps: int,
    points: int,
    widen: float,
    device: str,
) -> dict[str, NDArray[Any]]:
    """Train one recipe from a few seeds, and return the first four fields of their `Runs`.

    At a constant rate Adam's loss keeps jumping, and the last step may fall on a spike. So a run is
    scored at the best of five checkpoints, 2% of its steps apart, of which the last is its end.
    """
    problem, where = curve(points, widen=widen), resolve_device(device)
    models = [recipe.build(problem.x, seed).to(where) for seed in seeds]
    x, y = recipe.inputs(problem.x).to(where), problem.y.to(where)
    late = [steps - k * steps // 50 for k in range(5)]
    # The loss after k steps is logged before the next one, hence the step more.
    done = train_many(models, x, y, steps=steps + 1, learning_rate=rate, snapshots=late)
    losses = done.losses.cpu().double().numpy()
    best = [done.snapshots[late[k]][run] for run, k in enumerate(losses[:, late].argmin(1))]
    scored = assess(problem, recipe, best, done.losses, rate)
    return {
        "train": scored.train,
        "test": scored.test,
        "knots": np.array([knots_among(problem, recipe, model.cpu()) for model in models]),
        "lowest": np.minimum.accumulate(losses, axis=1)[:, _logged(steps)],
    }


def study(
    recipes: Mapping[Key, Recipe],
    *,
    repeats: int,
    steps: int,
    points: int = 1000,
    widen: float = 1,
    learning_rates: Sequence[float] = (1e-3,),
    seed: int = 0,
    device: str = "cpu",
) -> dict[Key, Runs]:
    """Train every recipe on `curve(points, widen=widen)`, from the same `repeats` seeds.

    Given several learning rates, a pilot comes first: each recipe tries each on three seeds of its
    own, at full length, and keeps the one with the lowest geometric mean training error. The pilot
    does not depend on `repeats`, so it can serve to choose that. A control on `other_seeds` takes
    the rate of the recipe that it repeats.

    >>> study({"small": Recipe(width=4, depth=1)}, repeats=5, steps=3)["small"].lowest.shape
    (5, 4)
    """
    repeats, steps = as_count(repeats, "repeats"), as_count(steps, "steps")
    require_rates(learning_rates)
    rates = [float(rate) for rate in learning_rates]
    setting = steps, as_count(points, "points", 2), float(widen), device

    def tuned(recipe: Recipe) -> Recipe:
        return replace(recipe, other_seeds=False)

    chosen = {tuned(recipe): (rates[0], np.empty(0)) for recipe in recipes.values()}
    if len(rates) > 1:
        spare = tuple(run_seeds(derive(seed, "pilot"), _PILOT_SEEDS))
        trials = list(product(chosen, rates))
        tasks = [(recipe, spare, rate, *setting) for recipe, rate in trials]
        tried = dict(zip(trials, run_each(train_seeds, tasks, "pilot"), strict=True))
        for recipe in chosen:
            rate = rates[best_of([tried[recipe, rate]["train"] for rate in rates])]
            chosen[recipe] = rate, tried[recipe, rate]["test"]

    seeds = run_seeds(seed, repeats)
    groups = [tuple(seeds[i : i + _SEEDS_TO_A_JOB]) for i in range(0, repeats, _SEEDS_TO_A_JOB)]
    # A recipe with two names is trained once.
    jobs = list(product(groups, dict.fromkeys(recipes.values())))
    tasks = [(recipe, group, chosen[tuned(recipe)][0], *setting) for group, recipe in jobs]
    results = dict(zip(jobs, run_each(train_seeds, tasks, "job"), strict=True))

    def joined(recipe: Recipe) -> Runs:
        parts = [results[group, recipe] for group in groups]
        fields = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        rate, pilot = chosen[tuned(recipe)]
        pilot = pilot[:0] if recipe.other_seeds else pilot
        return Runs(**fields, steps=_logged(steps), learning_rate=rate, pilot=pilot)

    return {name: joined(recipe) for name, recipe in recipes.items()}


def foreseen_margin(runs: Mapping[Key, Runs], repeats: int) -> float:
    """Return the factor, either way, that the pilot foresees for a ratio's 95% interval.

    It pools the variance of log error over the recipes, and takes two runs as independent.
    Without a pilot it is NaN.
    """
    pilots = [run.pilot for run in runs.values() if len(run.pilot)]
    with np.errstate(all="ignore"):
        variance = np.log(pilots).var(1, ddof=1).mean() if pilots else math.nan
        return float(np.exp(stdtrit(repeats - 1, 0.975) * np.sqrt(2 * variance / repeats)))
