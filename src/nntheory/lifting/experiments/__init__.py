"""The chapters on critical lifting: a module for each, and `shared`.

The name `illustration` here is the function, so import from that chapter's module by its full path.
"""

from nntheory.lifting._balls import Polynomial
from nntheory.lifting.experiments.deep import twin_lift
from nntheory.lifting.experiments.embeddings import embedding_traces, with_zero_neuron
from nntheory.lifting.experiments.illustration import (
    W_BAR,
    illustration,
    residual_line,
    root_curve,
    split_field,
)
from nntheory.lifting.experiments.saddles import (
    bounds,
    degenerate_saddle,
    escape_time,
    lifted_minimum,
    strict_saddle,
)
from nntheory.lifting.experiments.shared import (
    Construction,
    Example,
    construct,
    excess,
    gradient_norm,
    greatest,
    hessian_minors,
    is_sample_dependent,
    least,
    loss_change,
    measured_thresholds,
    phi,
    random_inputs,
    random_network,
    stated_thresholds,
    tanh_network,
    zero_input,
)
from nntheory.lifting.experiments.thresholds import conditioning, special_lift, usable_inputs

__all__ = [
    "W_BAR",
    "Construction",
    "Example",
    "Polynomial",
    "bounds",
    "conditioning",
    "construct",
    "degenerate_saddle",
    "embedding_traces",
    "escape_time",
    "excess",
    "gradient_norm",
    "greatest",
    "hessian_minors",
    "illustration",
    "is_sample_dependent",
    "least",
    "lifted_minimum",
    "loss_change",
    "measured_thresholds",
    "phi",
    "random_inputs",
    "random_network",
    "residual_line",
    "root_curve",
    "special_lift",
    "split_field",
    "stated_thresholds",
    "strict_saddle",
    "tanh_network",
    "twin_lift",
    "usable_inputs",
    "with_zero_neuron",
    "zero_input",
]
