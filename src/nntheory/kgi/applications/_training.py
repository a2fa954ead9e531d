"""One run: a method, a seed, a learning rate."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from nntheory.core.arguments import require_counts
from nntheory.core.networks import seeded
from nntheory.kgi.applications._task import SPLITS, Split, Task

_LOG_LENGTH = 50  # few enough that the means smooth out the noise of the batches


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
    weights_seed, batches_seed = np.random.SeedSequence(seed).generate_state(2).tolist()
    with seeded(weights_seed):
        model = task.build(method).to(task.device)
    parameters = list(model.parameters())
    optimizer = torch.optim.Adam(parameters, learning_rate, betas=task.betas, fused=True)
    history = torch.empty(steps, device=task.device)
    with seeded(batches_seed):
        for step, loss in enumerate(islice(task.losses(model), steps)):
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
    stretches = np.array_split(history.cpu().double().numpy(), min(steps, _LOG_LENGTH))
    ends = np.cumsum([len(stretch) for stretch in stretches])
    return Run(model, ends, np.array([stretch.mean() for stretch in stretches]), scores)
