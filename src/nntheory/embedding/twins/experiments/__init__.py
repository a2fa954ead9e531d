"""The experiments on training dynamics, which are defined in `nntheory.embedding.experiments`."""

from nntheory.embedding._coefficients import read_coefficients
from nntheory.embedding.experiments.limit_directions import (
    best_direction,
    directions,
    embedded,
    four_clouds,
    models_along,
    normalised_margin,
    one_neuron,
    set_distance,
)
from nntheory.embedding.experiments.mnist import correct, mnist_cnn, mnist_mlp, two_digits
from nntheory.embedding.experiments.shared import Setting, toy_cnn, toy_mlp
from nntheory.embedding.experiments.stability import (
    Climb,
    Parting,
    parting,
    pushed,
    rounds_alike,
)
from nntheory.embedding.experiments.trajectories import table_mlp

__all__ = [
    "Climb",
    "Parting",
    "Setting",
    "best_direction",
    "correct",
    "directions",
    "embedded",
    "four_clouds",
    "mnist_cnn",
    "mnist_mlp",
    "models_along",
    "normalised_margin",
    "one_neuron",
    "parting",
    "pushed",
    "read_coefficients",
    "rounds_alike",
    "set_distance",
    "table_mlp",
    "toy_cnn",
    "toy_mlp",
    "two_digits",
]
