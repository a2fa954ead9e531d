"""The experiments of the chapters on subset learning. MNIST needs torch, and is in `.mnist`."""

from nntheory.subset.experiments._census import Census, all_masks, census, sampled_masks
from nntheory.subset.experiments._powers import power_correlation, sampled_power_correlation
from nntheory.subset.experiments._relu import decide_patterns, least_mse
from nntheory.subset.experiments._shapes import (
    ShapeResult,
    construction_residuals,
    rnn_for_mask,
    survey_shapes,
)
from nntheory.subset.experiments._solvers import (
    SpreadTrials,
    fsolve_starts,
    newton_starts,
    random_pair_probability,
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
