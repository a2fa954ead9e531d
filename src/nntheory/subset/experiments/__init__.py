"""The experiments on subset learning: a module for each chapter, and `shared`."""

from nntheory.subset.experiments.linear_layers import (
    power_correlation,
    sampled_masks,
    sampled_power_correlation,
)
from nntheory.subset.experiments.match_probability import (
    fsolve_starts,
    newton_starts,
    random_pair_probability,
)
from nntheory.subset.experiments.recurrent import ShapeResult, construction_residuals, survey_shapes
from nntheory.subset.experiments.relu import decide_patterns, least_mse
from nntheory.subset.experiments.shared import (
    Census,
    SpreadTrials,
    all_masks,
    census,
    rnn_for_mask,
    spread_trials,
)

__all__ = [
    "Census",
    "ShapeResult",
    "SpreadTrials",
    "all_masks",
    "census",
    "construction_residuals",
    "decide_patterns",
    "fsolve_starts",
    "least_mse",
    "newton_starts",
    "power_correlation",
    "random_pair_probability",
    "rnn_for_mask",
    "sampled_masks",
    "sampled_power_correlation",
    "spread_trials",
    "survey_shapes",
]
