"""For "The ODE and its ResNet on MNIST": the two trained side by side on images."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nntheory.core.progress import track
from nntheory.neural_ode._regression import kernel_regression
from nntheory.neural_ode.experiments.shared import Model, descend


def image_inputs(train: Tensor, test: Tensor) -> tuple[Tensor, Tensor]:
    """Flatten images, subtract the mean training image, and scale each row to norm √d."""
    mean = train.flatten(1).double().mean(dim=0)
    first, second = (images.flatten(1) - mean for images in (train, test))
    norm, normalise = math.sqrt(len(mean)), torch.nn.functional.normalize
    return norm * normalise(first), norm * normalise(second)


@dataclass(frozen=True)
class Twins:
    """The training losses and the final test outputs of several models, by name."""

    losses: dict[str, np.ndarray]
    predictions: dict[str, Tensor]

    @property
    def all_improved(self) -> bool:
        """Whether every model ended with a lower loss than it began with."""
        return all(losses[-1] < losses[0] for losses in self.losses.values())

    def gap(self, name: str, other: str) -> float:
        """Return the distance between two models' test outputs, relative to the second's."""
        first, second = self.predictions[name], self.predictions[other]
        return ((first - second).norm() / second.norm()).item()


def train_twins(
    models: Mapping[str, Model], x: Tensor, y: Tensor, test: Tensor, *, step_size: float, steps: int
) -> Twins:
    """Train each model from the same weights, after subtracting the first one's initial outputs.

    Those outputs are noise as large as the targets, and on unseen inputs training never removes
    them. Every model has the same function subtracted, so their differences are left as they were.
    """
    first = next(iter(models.values()))
    with torch.no_grad():
        offset, test_offset = first(x).cpu(), first(test).cpu()
    runs = {
        name: descend(model, x, y + offset, step_size=step_size, steps=steps)
        for name, model in track(models.items(), "model")
    }
    return Twins(
        {name: run.losses for name, run in runs.items()},
        {name: run.predict(test) - test_offset for name, run in runs.items()},
    )


def frozen_predictions(
    kernel: Tensor, cross: Tensor, y: Tensor, *, step_size: float, steps: int
) -> Tensor:
    """Return the test outputs of gradient flow under a fixed kernel, run as long as the twins."""
    return kernel_regression(kernel, cross, y, time=step_size * steps)
