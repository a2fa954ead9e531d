"""Recipes compared on a regression problem, and summaries of their runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from nntheory.core.arguments import as_count
from nntheory.core.devices import resolve_device
from nntheory.core.statistics import Estimate, ratio_interval
from nntheory.kgi import knots, train_many
from nntheory.kgi.experiments.shared.problems import Problem
from nntheory.kgi.experiments.shared.protocol import tune_and_train
from nntheory.kgi.experiments.shared.recipes import Recipe, settle_statistics_

Key = TypeVar("Key")


@dataclass(frozen=True)
class Outcome:
    """One recipe's runs, with an entry for each seed.

    `train` and `test` are the final mean squared errors, and `losses` is seeds × steps. `models`
    are in evaluation mode, on the CPU, and `predictions` are theirs on the test points.
    `snapshots[k]` is the outcome after k steps.
    """

    train: NDArray[np.float64]
    test: NDArray[np.float64]
    losses: NDArray[np.float64]
    predictions: NDArray[np.float64]
    models: list[nn.Module]
    learning_rate: float
    snapshots: dict[int, "Outcome"]


def compare_recipes(
    problem: Problem,
    recipes: Mapping[Key, Recipe],
    *,
    repeats: int,
    steps: int,
    learning_rates: Sequence[float] = (1e-3,),
    snapshots: Sequence[int] = (),
    seed: int = 0,
    device: str = "cpu",
) -> dict[Key, Outcome]:
    """Train every recipe from the same `repeats` seeds for `steps` steps of full-batch Adam.

    Given several learning rates, each recipe gets the one with the lowest geometric mean training
    error on three further seeds, after the same number of steps. Test points play no part in that.
    """
    where = resolve_device(device)

    def fit(recipe: Recipe, seeds: list[int], rate: float) -> Outcome:
        models = [recipe.build(problem.x, run_seed).to(where) for run_seed in seeds]
        x, y = recipe.inputs(problem.x).to(where), problem.y.to(where)
        done = train_many(models, x, y, steps=steps, learning_rate=rate, snapshots=snapshots)
        earlier = {
            step: assess(problem, recipe, copies, done.losses[:, :step], rate)
            for step, copies in done.snapshots.items()
        }
        return replace(assess(problem, recipe, done.models, done.losses, rate), snapshots=earlier)

    trained = tune_and_train(
        dict.fromkeys(recipes.values()),  # a recipe with two names is trained once
        fit,
        lambda outcome: outcome.train,
        runs=as_count(repeats, "repeats"),
        spares=3,
        learning_rates=learning_rates,
        seed=seed,
    )
    return {name: trained[recipe][1] for name, recipe in recipes.items()}


def assess(
    problem: Problem, recipe: Recipe, trained: list[nn.Module], losses: Tensor, rate: float
) -> Outcome:
    """Score trained networks on the training and the test points, on the CPU."""
    x, test_x = recipe.inputs(problem.x), recipe.inputs(problem.test_x)
    models = [settle_statistics_(model.cpu(), x) for model in trained]
    with torch.no_grad():
        fitted, predicted = (torch.cat([m(p) for m in models], 1).T.double() for p in (x, test_x))
    return Outcome(
        train=(fitted - problem.y).square().mean(1).numpy(),
        test=(predicted - problem.test_y).square().mean(1).numpy(),
        losses=losses.cpu().double().numpy(),
        predictions=predicted.numpy(),
        models=models,
        learning_rate=rate,
        snapshots={},
    )


def knots_among(problem: Problem, recipe: Recipe, model: nn.Module) -> int:
    """Count a network's knots between the ends of a curve, after settling its BatchNorm."""
    x = recipe.inputs(problem.x)
    samples = 300 if recipe.activation in ("gelu", "tanh") else None
    return len(knots(settle_statistics_(model, x), x[0], x[-1], samples=samples))


class Scored(Protocol):
    """Runs with a training and a test error each."""

    @property
    def train(self) -> NDArray[np.float64]: ...
    @property
    def test(self) -> NDArray[np.float64]: ...


def degenerate(problem: Problem, *outcomes: Scored) -> dict[str, bool]:
    """Say whether these runs are in either of the states that make comparing them idle."""
    errors = np.array([(outcome.train, outcome.test) for outcome in outcomes])
    constant = problem.y.double().var(correction=0).item()
    return {
        "training diverged": not np.isfinite(errors).all(),
        # The margin is for rounding: a dead network settles on the best constant.
        "no network fitted better than a constant": bool((errors[:, 0] > 0.9999 * constant).all()),
    }


def geometric_mean(errors: ArrayLike) -> Estimate:
    """Return the geometric mean of positive errors, with its interval.

    >>> round(geometric_mean([1, 100]).value, 9)
    10.0
    """
    return ratio_interval(errors, np.ones_like(errors))


def late_progress(losses: NDArray[np.float64]) -> float:
    """Return the share by which the lowest loss fell in the second half of training.

    `losses` is seeds × steps, and the mean over seeds is geometric. Converged runs give about 0.

    >>> round(late_progress(np.array([[8.0, 4, 1, 2]])), 9)
    0.75
    """
    halfway = losses[:, : (losses.shape[1] + 1) // 2]
    return 1 - ratio_interval(losses.min(1), halfway.min(1)).value
