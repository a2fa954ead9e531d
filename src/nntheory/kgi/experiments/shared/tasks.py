"""An application of the paper, and one run of it: a method, a seed and a learning rate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nntheory.core.arguments import require_counts
from nntheory.core.batches import Batches
from nntheory.core.progress import track
from nntheory.core.seeds import derive, seeded

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
_LOG_LENGTH = 50  # few enough that the means smooth out the noise of the batches


class Task(ABC):
    """A model, its data and its score.

    `build` and `losses` draw from torch's global generator, which `train` seeds and restores.
    Tasks compute in float32, as the paper does, and make no float64 tensor on their device.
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


def full_batches(samples: int, size: int) -> Iterator[Tensor]:
    """Yield the full batches of `Batches` without end, in an order that torch's seed fixes."""
    batches = Batches(min(size, samples), seed=int(torch.randint(2**31, ())))
    for start in count(0, batches.per_epoch(samples)):
        yield from torch.from_numpy(batches.rows(samples, start, start + samples // batches.size))


@dataclass(frozen=True)
class Run:
    """A trained model, in evaluation mode, with its log and its scores on each split.

    Training is cut into at most 50 stretches: `losses[i]` is the mean training loss in the one
    that ends after `steps[i]` steps.
    """

    model: nn.Module
    steps: NDArray[np.int64]
    losses: NDArray[np.float64]
    scores: dict[Split, dict[str, float]]


def train(task: Task, method: str, *, steps: int, learning_rate: float, seed: int) -> Run:
    """Train one model with Adam. A seed fixes the weights' draw and the batches for all methods."""
    if method not in task.methods:
        raise ValueError(f"unknown method {method!r}; choose one of {', '.join(task.methods)}")
    if not 0 < learning_rate < math.inf:
        raise ValueError(f"a learning rate must be positive and finite, not {learning_rate}")
    require_counts(steps=steps)
    # Two streams, so that a method's own draws do not shift its batches.
    with seeded(derive(seed, "weights")):
        model = task.build(method).to(task.device)
    parameters = list(model.parameters())
    optimizer = torch.optim.Adam(parameters, learning_rate, betas=task.betas, fused=True)
    history = torch.empty(steps, device=task.device)
    with seeded(derive(seed, "batches"), task.device):
        for step, loss in zip(track(range(steps), "step"), task.losses(model), strict=False):
            history[step] = loss.detach()
            loss.backward()
            if task.clip < math.inf:
                nn.utils.clip_grad_norm_(parameters, task.clip, foreach=True)
            optimizer.param_groups[0]["lr"] = learning_rate * task.decay(step, steps)
            optimizer.step()
            optimizer.zero_grad()
    model.eval()
    with torch.no_grad():
        scores = {split: task.score(model, split) for split in SPLITS}
    stretches = np.array_split(history.cpu().numpy().astype(float), min(steps, _LOG_LENGTH))
    ends = np.cumsum([len(stretch) for stretch in stretches])
    return Run(model, ends, np.array([stretch.mean() for stretch in stretches]), scores)
