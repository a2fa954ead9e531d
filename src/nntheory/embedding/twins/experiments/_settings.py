"""The paper's networks and data. Seed 0 repeats the draws of the authors' code."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from nntheory.core.devices import resolve_device
from nntheory.core.networks import mlp, seeded
from nntheory.embedding._map import SplitMap
from nntheory.embedding.twins._training import TwinRun, predict, train_twins

_MLP_SEED, _CNN_SEED = 123, 42


@dataclass(frozen=True, eq=False)
class Setting:
    """A narrow two-layer network at its starting point, its training data and its learning rate."""

    model: nn.Sequential
    x: Tensor
    y: Tensor
    learning_rate: float

    def split(
        self, coefficients: Sequence[float], outgoing: Sequence[float] | None = None
    ) -> SplitMap:
        """Return the map that splits every hidden unit. Any coefficients are accepted."""
        last = str(len(self.model) - 1)
        return SplitMap.between(self.model, "0", last, coefficients, outgoing=outgoing)

    def train(self, embed: SplitMap, steps: int, **options: Any) -> TwinRun:
        """Call `train_twins` on this setting."""
        rate = self.learning_rate
        return train_twins(
            self.model, embed, self.x, self.y, steps=steps, learning_rate=rate, **options
        )

    def to(self, device: str) -> "Setting":
        """Return a copy on the named device, or raise `ValueError` if this machine lacks it."""
        where = resolve_device(device)
        model = copy.deepcopy(self.model).to(where)
        return replace(self, model=model, x=self.x.to(where), y=self.y.to(where))


def toy_mlp(seed: int = 0, *, overlap: bool = False, learning_rate: float = 0.1) -> Setting:
    """Return one leaky ReLU neuron and two clouds of 50 points: Experiment 1, or 2 if `overlap`."""
    generator = torch.Generator().manual_seed(_MLP_SEED + seed)
    centre = torch.tensor([1.0, -1.0], dtype=torch.float64) * (1 if overlap else 2)
    clouds = [
        0.8 * torch.randn(50, 2, generator=generator, dtype=torch.float64) + label * centre
        for label in (1, -1)
    ]
    y = torch.tensor([1.0, -1.0], dtype=torch.float64).repeat_interleave(50)
    return Setting(_one_neuron(2, generator), torch.cat(clouds), y, learning_rate)


def table_mlp(x: Tensor, y: Tensor, seed: int = 0, *, learning_rate: float = 0.1) -> Setting:
    """Return Experiment 1's neuron on other data, with each column standardised.

    The network has no bias and the loss is exponential, so raw units would rarely train.
    """
    spread = x.std(0, correction=0)
    standard = (x - x.mean(0)) / torch.where(spread > 0, spread, 1)
    generator = torch.Generator().manual_seed(_MLP_SEED + seed)
    return Setting(_one_neuron(x.shape[1], generator), standard, y, learning_rate)


def toy_cnn(seed: int = 0, *, learning_rate: float = 0.001) -> Setting:
    """Return Experiment 5: two 3 × 3 filters, and 200 synthetic images of 5 × 5 pixels."""
    from sklearn.datasets import make_classification

    features, classes = make_classification(
        200, 25, n_informative=5, n_redundant=0, flip_y=0, random_state=_CNN_SEED + seed
    )
    with seeded(_CNN_SEED + seed):
        model = _cnn(2, kernel=3, side=5)
        _cnn(4, kernel=3, side=5)  # the authors build the wide network here, which uses up draws
        for weight in model.double().parameters():
            nn.init.kaiming_normal_(weight, a=math.sqrt(5))
    x, y = torch.tensor(features).view(-1, 1, 5, 5), torch.tensor(2.0 * classes - 1)
    return Setting(model, x, y, learning_rate)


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
        model = _cnn(channels, kernel=5, side=x.shape[-1], pool=2).double()
    return Setting(model, x, y, learning_rate)


def correct(model: nn.Module, x: Tensor, y: Tensor) -> int:
    """Return how many samples have a positive margin."""
    outputs = predict(model, x.to(next(model.parameters()))).flatten()
    return int((y.to(outputs) * outputs > 0).sum())


def _one_neuron(features: int, generator: torch.Generator) -> nn.Sequential:
    model = mlp([features, 1, 1], "leaky_relu", seed=0, bias=False)
    for weight in model.parameters():
        bound = 1 / math.sqrt(weight.shape[1])
        nn.init.uniform_(weight, -bound, bound, generator=generator)
    return model


def _cnn(channels: int, *, kernel: int, side: int, pool: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, channels, kernel, bias=False),
        nn.LeakyReLU(),
        *([nn.AvgPool2d(pool)] if pool > 1 else []),
        nn.Flatten(),
        nn.Linear(channels * ((side - kernel + 1) // pool) ** 2, 1, bias=False),
    )
