"""The chapter "A split network retraces its parent's path": Experiment 1 on a reader's table."""

from torch import Tensor

from nntheory.core.seeds import torch_generator
from nntheory.embedding.experiments.shared import (
    Setting,
    authors_seed,
    random_neuron,
    standardised,
)


def table_mlp(x: Tensor, y: Tensor, seed: int = 0, *, learning_rate: float = 0.1) -> Setting:
    """Return Experiment 1's neuron on other data, with each column standardised.

    The network has no bias and the loss is exponential, so raw units would rarely train.
    """
    neuron = random_neuron(x.shape[1], torch_generator(authors_seed(seed, "neuron")))
    return Setting(neuron, standardised(x), y, learning_rate)
