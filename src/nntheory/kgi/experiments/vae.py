"""For the chapter "Disentangling two factors with a VAE": the score, the images and the model."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from nntheory.core.arguments import as_count, require_counts
from nntheory.core.devices import resolve_device
from nntheory.core.networks import mlp
from nntheory.kgi import initialize_
from nntheory.kgi.experiments.shared.tasks import Split, Task, full_batches

_POSITIONS = 33  # along each axis


def jemmig(latents: ArrayLike, factors: ArrayLike, bins: int = 20) -> float:
    """Return the JEMMIG of Do and Tran (2020), scaled to [0, 1] so that higher is better.

    `latents` is samples × latents, and `factors` is samples × factors, each with discrete values.
    Each latent's range is cut into B = `bins` equal bins. For a factor y, let z* and z° be the
    latents with the most and the second most mutual information with it. The score is the mean
    over factors of 1 − (H(y, z*) − I(y; z*) + I(y; z°))/(H(y) + log B), all in one unit.
    Latents that are not finite give NaN.

    >>> grid = [(x, y) for x in range(4) for y in range(4)]
    >>> round(jemmig(grid, grid, bins=4), 12)
    1.0
    """
    z, y = np.asarray(latents, dtype=float), np.asarray(factors)
    if z.ndim != 2 or y.ndim != 2 or len(z) != len(y) or z.shape[1] < 2 or not y.size:
        raise ValueError(
            "latents and factors need a row for each sample, and there must be two latents or "
            f"more, not the shapes {z.shape} and {y.shape}"
        )
    bins = as_count(bins, "bins", 2)
    if not np.isfinite(z).all():
        return math.nan
    codes = [
        np.digitize(column, np.linspace(column.min(), column.max(), bins + 1)[1:-1])
        for column in z.T
    ]
    scores = []
    for column in y.T:
        factor = np.unique(column, return_inverse=True)[1]
        joint = np.array([_entropy(factor * bins + code) for code in codes])
        information = _entropy(factor) + np.array([_entropy(code) for code in codes]) - joint
        best, second = np.argsort(-information)[:2]
        distance = joint[best] - information[best] + information[second]
        scores.append(1 - distance / (_entropy(factor) + math.log(bins)))
    return float(np.mean(scores))


def _entropy(labels: NDArray) -> float:
    """Return the entropy, in nats, of the labels' frequencies."""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-shares @ np.log(shares))


def discs(centres: Tensor, size: int) -> Tensor:
    """Return an N×size×size image for each centre (x, y) in the unit square: a disc of radius ¼.

    The edge fades over one pixel, so a shift of less than a pixel shows.
    """
    x, y = centres[:, :, None, None].unbind(1)
    pixels = (torch.arange(size) + 0.5) / size
    distance = torch.hypot(pixels - x, pixels[:, None] - y)
    return (0.5 + (0.25 - distance) * size).clamp(0, 1)


class Autoencoder(nn.Module):
    """A ReLU encoder, two heads for the mean and log-variance of two latents, and a decoder."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        widths = [as_count(width, "each width") for width in widths]
        self.encoder = mlp(widths, seed=None, dtype=torch.float32)
        self.mean, self.log_variance = nn.Linear(widths[-1], 2), nn.Linear(widths[-1], 2)
        self.decoder = mlp([2, *widths[::-1]], seed=None, dtype=torch.float32)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits, means and log-variances. In evaluation mode the mean is decoded."""
        features = self.encoder(images)
        mean, log_variance = self.mean(features), self.log_variance(features)
        latents = _sample(mean, log_variance) if self.training else mean
        return self.decoder(latents), mean, log_variance


def _sample(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Draw latents. The noise comes from the CPU, so a seed gives the same on any device."""
    return mean + (log_variance / 2).exp() * torch.randn(mean.shape).to(mean)


class Discs(Task):
    """A VAE on images of a disc at 33×33 positions; the error is 1 − JEMMIG.

    The loss is the cross-entropy summed over pixels, plus `kl_weight` times the KL divergence.
    Validation and test discs lie a quarter and a half of a grid step off the training positions.
    The baseline is PyTorch's default, and KGI is weight mode with λ = 0.1 and the paper's bounds.
    "unlearnt" is the reconstructions' squared error over that of the mean image.
    """

    betas = (0.9, 0.99)

    def __init__(
        self,
        *,
        size: int,
        hidden: Sequence[int],
        kl_weight: float,
        batch_size: int,
        device: str = "cpu",
    ) -> None:
        size, batch_size = as_count(size, "size", 4), as_count(batch_size, "batch_size")
        if not kl_weight >= 0:
            raise ValueError(f"kl_weight must be at least 0, not {kl_weight}")
        require_counts(**{"the number of layers": len(hidden)})
        self.device, self.batch_size = resolve_device(device), batch_size
        self.widths, self.kl_weight = [size * size, *hidden], kl_weight
        line = torch.arange(_POSITIONS)
        self.factors = torch.cartesian_prod(line, line)
        shifts: dict[Split, float] = {"train": 0, "validation": 0.25, "test": -0.5}
        self.images = {
            split: discs(0.25 + (self.factors + shift) / 64, size).flatten(1).to(self.device)
            for split, shift in shifts.items()
        }

    def build(self, method: str) -> nn.Module:
        """Return the autoencoder, initialised by `method`."""
        model = Autoencoder(self.widths)
        if method == "KGI":
            initialize_(model, bounds=self._bounds(model), perturbation=0.1)
        return model

    @torch.no_grad()
    def _bounds(self, model: Autoencoder) -> dict[str, tuple[float, float]]:
        """The paper's bounds. Those from data are read on one batch, before any layer changes."""
        images = self.images["train"]
        features = model.encoder(images[next(full_batches(len(images), self.batch_size))].cpu())
        latents = _sample(model.mean(features), model.log_variance(features))
        middle = (latents.min() + latents.max()).item() / 2
        return {
            **{f"encoder.{i}": (0.2, 0.8) for i in range(2, len(model.encoder), 2)},
            **{f"decoder.{i}": (0.49, 0.51) for i in range(2, len(model.decoder), 2)},
            **dict.fromkeys(
                ("mean", "log_variance"), (features.min().item(), features.max().item())
            ),
            "encoder.0": (-0.1, 1.1),
            "decoder.0": (middle - 0.01, middle + 0.01),
        }

    def losses(self, model: nn.Module) -> Iterator[Tensor]:
        """Yield each batch's mean loss for one image."""
        for rows in full_batches(len(self.factors), self.batch_size):
            images = self.images["train"][rows]
            logits, mean, log_variance = model(images)
            misfit = binary_cross_entropy_with_logits(logits, images, reduction="sum")
            divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
            yield (misfit + self.kl_weight * divergence) / len(rows)

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        """Return the JEMMIG of the latents' means, and the reconstructions' misfit."""
        images = self.images[split]
        logits, mean, _ = model(images)
        misfit = (logits.sigmoid() - images).square().mean() / images.var(0, correction=0).mean()
        score = jemmig(mean.cpu().numpy(), self.factors.numpy())
        return {"error": 1 - score, "unlearnt": misfit.item(), "jemmig": score}

    def spoiled(self) -> Self:
        """Return the task with a KL weight so large that no information is worth its price."""
        task = copy.copy(self)
        task.kl_weight = 100.0 * self.widths[0]
        return task
