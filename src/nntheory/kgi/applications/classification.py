"""Another path to the image classifiers."""

from nntheory.kgi.experiments.normalization import Convolutional
from nntheory.kgi.experiments.shared import Classification

__all__ = ["Classification", "Convolutional"]
