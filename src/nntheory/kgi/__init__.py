"""Knot-gathering initialisation (KGI): move a network's knots to where its data lie.

A knot is a point at which a network is not differentiable. `initialize_` moves them in any model.
"""

from nntheory.kgi._baseline import baseline_
from nntheory.kgi._initialize import Initialization, initialize_
from nntheory.kgi._placement import Placement
from nntheory.kgi._speed import slowness, steps_to_common_loss

__all__ = [
    "Initialization",
    "Placement",
    "baseline_",
    "initialize_",
    "slowness",
    "steps_to_common_loss",
]
