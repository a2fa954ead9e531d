"""Knot-gathering initialisation (KGI): move a network's knots to where its data lie.

A knot is a point at which a network is not differentiable. `initialize_` moves the knots of any
model, `knots` and `regions` find them, and `train_many` trains many seeds at once to compare.
"""

from nntheory.kgi._baseline import baseline_
from nntheory.kgi._initialize import Initialization, initialize_
from nntheory.kgi._knots import knots, regions
from nntheory.kgi._placement import Placement
from nntheory.kgi._published import published_network
from nntheory.kgi._speed import slowness, steps_to_common_loss
from nntheory.kgi._stack import Residual
from nntheory.kgi._training import Training, train_many

__all__ = [
    "Initialization",
    "Placement",
    "Residual",
    "Training",
    "baseline_",
    "initialize_",
    "knots",
    "published_network",
    "regions",
    "slowness",
    "steps_to_common_loss",
    "train_many",
]
