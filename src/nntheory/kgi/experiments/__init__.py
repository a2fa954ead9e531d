"""The experiments on KGI: a module for each chapter, and `shared` for what several need."""

from nntheory.kgi.experiments.fitting import from_table
from nntheory.kgi.experiments.knots import binned_entropy, count_knots, tanh_entropy
from nntheory.kgi.experiments.sensitivity import largest, rank_correlation
from nntheory.kgi.experiments.shared import (
    Outcome,
    Problem,
    Recipe,
    curve,
    geometric_mean,
    late_progress,
    run_seeds,
    settle_statistics_,
    surface,
)
from nntheory.kgi.experiments.shared import compare_recipes as compare

__all__ = [
    "Outcome",
    "Problem",
    "Recipe",
    "binned_entropy",
    "compare",
    "count_knots",
    "curve",
    "from_table",
    "geometric_mean",
    "largest",
    "late_progress",
    "rank_correlation",
    "run_seeds",
    "settle_statistics_",
    "surface",
    "tanh_entropy",
]
