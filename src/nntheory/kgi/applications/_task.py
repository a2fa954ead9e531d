"""What the training loop needs to know about an application."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal, Self

import torch
from torch import Tensor, nn

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


class Task(ABC):
    """A model, its data and its score.

    `build` and `losses` draw from torch's global generator, which `train` seeds and restores.
    """

    methods: tuple[str, ...] = ("baseline", "KGI")
    betas = (0.9, 0.999)  # Adam's
    clip = math.inf  # the largest norm of a gradient
    device: torch.device

    @abstractmethod
    def build(self, method: str) -> nn.Module:
        """Return a new model on the CPU. Every method starts from the same draw of weights."""

    @abstractmethod
    def losses(self, model: nn.Module) -> Iterator[Tensor]:
        """Yield the loss on one training batch after another, without end."""

    @abstractmethod
    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        """Return "error", by which methods are compared, "unlearnt", and any other figures.

        Both are better when lower, and "unlearnt" is 1 for a model that ignores its input.
        """

    @abstractmethod
    def spoiled(self) -> Self:
        """Return a copy in which training cannot teach the task: the control for "it learns"."""

    def decay(self, step: int, steps: int) -> float:
        """Return the factor on the learning rate at `step`, counted from 0."""
        return 1.0


def batches(count: int, size: int) -> Iterator[Tensor]:
    """Yield the indices of full batches without end, in a new order in each epoch."""
    size = min(size, count)
    while True:
        yield from torch.randperm(count)[: count - count % size].split(size)
