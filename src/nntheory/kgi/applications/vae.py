"""A variational autoencoder that should find the two coordinates of a disc."""

import copy
from collections.abc import Iterator, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from nntheory.core.arguments import require_counts
from nntheory.core.devices import resolve_device
from nntheory.kgi._initialize import initialize_
from nntheory.kgi.applications._perceptron import linear_layers, with_relu
from nntheory.kgi.applications._task import Split, Task, batches
from nntheory.kgi.applications.disentanglement import jemmig

_POSITIONS = 33  # along each axis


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
        self.encoder = with_relu(linear_layers(widths))
        self.mean, self.log_variance = nn.Linear(widths[-1], 2), nn.Linear(widths[-1], 2)
        self.decoder = with_relu(linear_layers([2, *widths[::-1]]))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits, means and log-variances. In evaluation mode the mean is decoded."""
        features = self.encoder(images)
        mean, log_variance = self.mean(features), self.log_variance(features)
        latents = _sample(mean, log_variance) if self.training else mean
        return self.decoder(latents), mean, log_variance


def _sample(mean: Tensor, log_variance: Tensor) -> Tensor:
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
        require_counts(4, size=size)
        if not kl_weight >= 0:
            raise ValueError(f"kl_weight must be at least 0, not {kl_weight}")
        require_counts(batch_size=batch_size, **{"the number of layers": len(hidden)})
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
        model = Autoencoder(self.widths)
        if method == "KGI":
            initialize_(model, bounds=self._bounds(model), perturbation=0.1)
        return model

    @torch.no_grad()
    def _bounds(self, model: Autoencoder) -> dict[str, tuple[float, float]]:
        """The paper's bounds. Those from data are read on one batch, before any layer changes."""
        images = self.images["train"]
        features = model.encoder(images[next(batches(len(images), self.batch_size))].cpu())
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
        for rows in batches(len(self.factors), self.batch_size):
            images = self.images["train"][rows]
            logits, mean, log_variance = model(images)
            misfit = binary_cross_entropy_with_logits(logits, images, reduction="sum")
            divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
            yield (misfit + self.kl_weight * divergence) / len(rows)

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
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
