"""Fair comparisons: the same seeds and budget for every recipe, and every run kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nntheory import kgi
from nntheory.core.devices import resolve_device
from nntheory.kgi._layers import run
from nntheory.kgi.experiments._problems import Problem
from nntheory.kgi.experiments._recipes import Recipe

Key = TypeVar("Key")
_TUNING_SEEDS = 3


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


def run_seeds(seed: int, count: int) -> list[int]:
    """Return `count` seeds derived from `seed`. A longer list begins with the shorter one.

    >>> run_seeds(0, 3)[:2] == run_seeds(0, 2)
    True
    """
    return np.random.SeedSequence(seed).generate_state(count).tolist()


def compare(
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
    seeds = run_seeds(seed, repeats + _TUNING_SEEDS)

    def fit(recipe: Recipe, seeds: list[int], rate: float, keep: Sequence[int] = ()) -> Outcome:
        models = [recipe.build(problem.x, run_seed).to(where) for run_seed in seeds]
        x, y = recipe.inputs(problem.x).to(where), problem.y.to(where)
        done = kgi.train_many(models, x, y, steps=steps, learning_rate=rate, snapshots=keep)
        earlier = {
            step: _assess(problem, recipe, copies, done.losses[:, :step], rate)
            for step, copies in done.snapshots.items()
        }
        return replace(_assess(problem, recipe, done.models, done.losses, rate), snapshots=earlier)

    def tuned(recipe: Recipe) -> float:
        if len(learning_rates) == 1:
            return learning_rates[0]
        scores = np.log([fit(recipe, seeds[repeats:], r).train for r in learning_rates]).mean(1)
        return learning_rates[int(np.where(np.isnan(scores), np.inf, scores).argmin())]

    outcomes = {
        recipe: fit(recipe, seeds[:repeats], tuned(recipe), snapshots)
        for recipe in dict.fromkeys(recipes.values())
    }
    return {name: outcomes[recipe] for name, recipe in recipes.items()}


def _assess(
    problem: Problem, recipe: Recipe, trained: list[nn.Module], losses: Tensor, rate: float
) -> Outcome:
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


def settle_statistics_(model: nn.Module, x: Tensor) -> nn.Module:
    """Put `model` in evaluation mode, with BatchNorm's statistics exactly those of the batch `x`.

    Running averages lag behind the weights, which would handicap BatchNorm in a comparison.
    """
    statistics = {}

    def record(module: nn.Module, values: Tensor) -> None:
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            statistics[module] = torch.var_mean(values.transpose(0, 1).flatten(1), 1, correction=0)

    run(model.train(), x, before=record)
    for norm, (variance, mean) in statistics.items():
        norm.running_var, norm.running_mean = variance, mean
    return model.eval()


def count_knots(
    recipe: Recipe, *, repeats: int, seed: int = 0, points: int = 1000, samples: int | None = None
) -> NDArray[np.int64]:
    """Return the number of knots in (0, 1) of each seed's untrained network, built in float64.

    `points` is the size of the training grid, which neuron mode and BatchNorm look at, and
    `samples` is passed to `kgi.knots`.

    >>> count_knots(Recipe(depth=1, mode="bias", perturbation=0), repeats=2).tolist()
    [1, 1]
    """
    x = torch.linspace(0, 1, points, dtype=torch.float64)[:, None]
    grid = recipe.inputs(x)
    models = (recipe.build(x, run_seed) for run_seed in run_seeds(seed, repeats))
    settled = (settle_statistics_(m, grid) if recipe.norm == "batch" else m for m in models)
    return np.array([len(kgi.knots(m, grid[0], grid[-1], samples=samples)) for m in settled])
