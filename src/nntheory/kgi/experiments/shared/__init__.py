"""What two or more chapters on KGI need.

Every comparison follows `protocol.tune_and_train`. `compare_recipes` applies it to small networks
that fit a `Problem` all at once, and `compare_methods` to a `Task` that is trained in batches.
"""

from nntheory.kgi.experiments.shared.comparison import CONTROL, Comparison, compare_methods
from nntheory.kgi.experiments.shared.fits import (
    Outcome,
    compare_recipes,
    degenerate,
    geometric_mean,
    late_progress,
)
from nntheory.kgi.experiments.shared.images import Classification
from nntheory.kgi.experiments.shared.problems import Problem, curve, surface
from nntheory.kgi.experiments.shared.protocol import run_seeds
from nntheory.kgi.experiments.shared.recipes import Recipe, settle_statistics_
from nntheory.kgi.experiments.shared.tasks import Blueprint, Run, Task, train

__all__ = [
    "CONTROL",
    "Blueprint",
    "Classification",
    "Comparison",
    "Outcome",
    "Problem",
    "Recipe",
    "Run",
    "Task",
    "compare_methods",
    "compare_recipes",
    "curve",
    "degenerate",
    "geometric_mean",
    "late_progress",
    "run_seeds",
    "settle_statistics_",
    "surface",
    "train",
]
