"""Another path to the MNIST code of the chapter `subset/relu`."""

from nntheory.subset.experiments.relu import Images, Training, standardise, train_masked

__all__ = ["Images", "Training", "standardise", "train_masked"]
