"""The problems, networks and comparisons behind the chapters on KGI."""

from nntheory.kgi.experiments._comparison import (
    Outcome,
    compare,
    count_knots,
    run_seeds,
    settle_statistics_,
)
from nntheory.kgi.experiments._entropy import binned_entropy, tanh_entropy
from nntheory.kgi.experiments._problems import Problem, curve, from_table, surface
from nntheory.kgi.experiments._recipes import Recipe
from nntheory.kgi.experiments._summaries import (
    geometric_mean,
    largest,
    late_progress,
    rank_correlation,
)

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
