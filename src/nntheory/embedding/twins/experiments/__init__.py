"""The settings and measurements of the chapters on training dynamics."""

from nntheory.embedding._coefficients import read_coefficients
from nntheory.embedding.twins.experiments._directions import (
    best_direction,
    directions,
    embedded,
    four_clouds,
    models_along,
    normalised_margin,
    one_neuron,
    set_distance,
)
from nntheory.embedding.twins.experiments._parting import (
    Climb,
    Parting,
    parting,
    pushed,
    rounds_alike,
)
from nntheory.embedding.twins.experiments._settings import (
    Setting,
    correct,
    mnist_cnn,
    mnist_mlp,
    table_mlp,
    toy_cnn,
    toy_mlp,
    two_digits,
)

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
