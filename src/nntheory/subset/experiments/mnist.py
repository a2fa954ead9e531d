"""Training the masked weights of a shallow ReLU classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from nntheory.subset._masks import Mask, as_mask

Images = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Training:
    """The run with the lowest final training loss: its learning rate, accuracies and W."""

    learning_rate: float
    train_loss: float
    train_accuracy: float
    test_accuracy: float
    weights: Tensor


def standardise(train: Tensor, test: Tensor) -> tuple[Tensor, Tensor]:
    """Flatten images to float32, centring each pixel and scaling all by the training set's."""
    train, test = train.flatten(1).float(), test.flatten(1).float()
    mean = train.mean(dim=0)
    scale = (train - mean).std()
    return (train - mean) / scale, (test - mean) / scale


def train_masked(
    mask: Mask,
    train: Images,
    test: Images,
    *,
    steps: int,
    learning_rates: Sequence[float],
    seed: int,
    batch_size: int = 128,
) -> Training:
    """Train the free entries of W in the classifier D·relu(Wx), by Adam on the cross-entropy.

    `train` and `test` are pairs of flat inputs and labels, on the device to train on. Each
    learning rate is tried from the same weights and batches, and decays linearly to zero.
    """
    (x, labels), device = train, train[0].device
    free = as_mask(mask)
    (n, b), classes = free.shape, int(labels.max()) + 1
    if b != x.shape[1]:
        raise ValueError(f"the mask has {b} columns; it needs one for each of {x.shape[1]} inputs")
    generator = torch.Generator().manual_seed(seed)
    W = (torch.randn(n, b, generator=generator) * b**-0.5).to(x)
    D = (torch.randn(classes, n, generator=generator) * n**-0.5).to(x)
    batches = torch.randint(len(x), (steps, batch_size), generator=generator).to(device)
    used = torch.as_tensor(free.any(axis=1), device=device)
    # Rows without a free weight add the same logits at every step.
    frozen, readout = (x @ W[~used].T).relu() @ D[:, ~used].T, D[:, used]
    positions = torch.as_tensor(np.flatnonzero(free[free.any(axis=1)]), device=device)
    start = W[used]

    runs = []
    for rate in learning_rates:
        values = start.take(positions).requires_grad_()
        optimizer = torch.optim.Adam([values])
        for step, batch in enumerate(batches):
            optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
            hidden = (x.index_select(0, batch) @ start.put(positions, values).T).relu()
            optimizer.zero_grad()
            cross_entropy(frozen[batch] + hidden @ readout.T, labels[batch]).backward()
            optimizer.step()
        trained = W.clone()
        trained[used] = start.put(positions, values.detach())
        logits = [(inputs @ trained.T).relu() @ D.T for inputs in (x, test[0])]
        accuracies = (
            (scores.argmax(dim=1) == truth).float().mean().item()
            for scores, truth in zip(logits, (labels, test[1]), strict=True)
        )
        loss = cross_entropy(logits[0], labels).item()
        runs.append(Training(rate, loss, next(accuracies), next(accuracies), trained))
    return min(runs, key=lambda run: run.train_loss)
