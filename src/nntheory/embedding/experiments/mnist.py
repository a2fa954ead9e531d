"""The chapter "Twins on handwritten digits": the paper's two networks, and their accuracy."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from nntheory.core.inputs import Inputs
from nntheory.core.networks import mlp
from nntheory.core.seeds import seeded
from nntheory.core.statistics import Estimate, proportion_interval
from nntheory.embedding.experiments.shared import Setting, cnn
from nntheory.embedding.twins._job import predict


def two_digits(images: Tensor, labels: Tensor, digits: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Return the images of two digits with pixels in [−1, 1], labelled +1 and −1 in that order."""
    if len(digits) != 2 or digits[0] == digits[1]:
        raise ValueError(f"digits must be two different digits, such as 3,5, not {list(digits)}")
    for digit in digits:
        if not (labels == digit).any():
            raise ValueError(f"these images hold no {digit}; choose other digits or more images")
    kept = (labels == digits[0]) | (labels == digits[1])
    return images[kept].double() / 127.5 - 1, 2 * (labels[kept] == digits[0]).double() - 1


def mnist_mlp(
    x: Tensor, y: Tensor, seed: int = 0, *, width: int = 128, learning_rate: float = 0.001
) -> Setting:
    """Return the paper's MLP for the images `x`, which are N × 1 × 28 × 28."""
    model = mlp([x[0].numel(), width, 1], "leaky_relu", seed=seed, bias=False)
    return Setting(model, x.flatten(1), y, learning_rate)


def mnist_cnn(
    x: Tensor, y: Tensor, seed: int = 0, *, channels: int = 10, learning_rate: float = 0.001
) -> Setting:
    """Return the paper's CNN for the images `x`: 5 × 5 filters, then 2 × 2 average pooling."""
    with seeded(seed):
        model = cnn(channels, kernel=5, shape=x.shape[-2:], pool=2)
    return Setting(model, x, y, learning_rate)


def correct(model: nn.Module, x: Tensor, y: Tensor) -> int:
    """Return how many samples have a positive margin."""
    inputs = Inputs((x.to(next(model.parameters())),), {})
    outputs = predict(model, inputs, len(x)).flatten()
    return int((y.to(outputs) * outputs > 0).sum())


def accuracy(model: nn.Module, images: Tensor, y: Tensor) -> Estimate:
    """Return the share of the images that either network gets right, with its 95% interval.

    A network whose weights overflowed has no accuracy, and gets NaN.
    """
    if not all(weight.isfinite().all() for weight in model.parameters()):
        return Estimate(math.nan, math.nan, math.nan)
    dense = next(model.parameters()).ndim == 2
    return proportion_interval(correct(model, images.flatten(1) if dense else images, y), len(y))
