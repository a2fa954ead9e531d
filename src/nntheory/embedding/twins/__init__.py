"""Train a network beside its split twin, and measure how far apart they move."""

from nntheory.core.batches import Batches
from nntheory.embedding.twins._growth import growth_rates
from nntheory.embedding.twins._losses import exponential_loss, log_exponential_loss
from nntheory.embedding.twins._training import TwinRun, train_twins

__all__ = [
    "Batches",
    "TwinRun",
    "exponential_loss",
    "growth_rates",
    "log_exponential_loss",
    "train_twins",
]
