"""For the chapter "Reading simulated spectra": an alloy's composition from its spectrum."""

import copy
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import kl_div

from nntheory.core.arguments import as_count, as_seed
from nntheory.core.devices import resolve_device
from nntheory.core.networks import mlp
from nntheory.core.seeds import seeded
from nntheory.kgi import baseline_, initialize_
from nntheory.kgi.experiments.shared.tasks import SPLITS, Split, Task, full_batches

# Three invented elements, each a list of (energy in [0, 1], intensity). Some lines overlap.
_LINES = (
    ((0.08, 0.5), (0.35, 1.0), (0.42, 0.2), (0.71, 0.1)),
    ((0.14, 0.6), (0.31, 0.9), (0.43, 0.3), (0.86, 0.5)),
    ((0.13, 0.4), (0.22, 0.7), (0.40, 0.8), (0.62, 0.3), (0.88, 0.5)),
)
_LINE_WIDTH = 0.01
TOLERANCE = 0.005


def components(bins: int) -> NDArray[np.float64]:
    """Return the shapes of the three elements and of the background: 4×bins, rows summing to 1."""
    bins = as_count(bins, "bins", 32)
    energy = (np.arange(bins) + 0.5) / bins
    shapes = [
        sum(height * np.exp(-(((energy - at) / _LINE_WIDTH) ** 2) / 2) for at, height in lines)
        for lines in _LINES
    ]
    table = np.array([*shapes, np.exp(-3 * energy)])
    return table / table.sum(1, keepdims=True)


def simulate(
    count: int, *, bins: int, photons: float, generator: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return simulated spectra (count×bins) and the fractions of the elements in them (count×3).

    The fractions are uniform on the simplex. Each bin is a Poisson count; the lines together
    expect `photons`, and the background between a half and one and a half times as many.
    """
    count = as_count(count, "count")
    if not photons >= 1:
        raise ValueError(f"photons must be at least 1, not {photons}")
    fractions = generator.dirichlet(np.ones(3), count)
    amounts = np.column_stack([fractions, generator.uniform(0.5, 1.5, count)])
    return generator.poisson(photons * amounts @ components(bins)), fractions


def unmix(spectra: NDArray) -> NDArray[np.float64]:
    """Return fractions by least squares on the true shapes: a yardstick that needs no training."""
    amounts = np.linalg.lstsq(components(spectra.shape[1]).T, spectra.T)[0][:3].T
    with np.errstate(invalid="ignore"):  # a spectrum without a photon gives NaN
        return amounts / amounts.sum(1, keepdims=True)


class _Centre(nn.Module):
    """Subtracts a fixed mean from its input."""

    mean: Tensor

    def __init__(self, mean: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)

    def forward(self, x: Tensor) -> Tensor:
        return x - self.mean


class Spectra(Task):
    """A ReLU perceptron trained on the KL divergence, and scored by the mean absolute error.

    The baseline is the authors', and KGI is weight mode with bounds [0, 1]. Of the `samples`
    spectra, three fifths are for training and two fifths for testing, with a tenth as many again
    for validation. Each is rescaled to [0, 1]. "within" is the share of fractions right to 0.005,
    and "unlearnt" the error over that of always answering a third.
    """

    methods = ("baseline", "KGI", "centred input")

    def __init__(
        self,
        *,
        samples: int,
        bins: int,
        photons: float,
        hidden: Sequence[int],
        batch_size: int,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        samples, batch_size = as_count(samples, "samples", 10), as_count(batch_size, "batch_size")
        self.device, self.batch_size = resolve_device(device), batch_size
        self.widths = [bins, *hidden, 3]
        generator = np.random.default_rng(as_seed(seed))
        sizes = 3 * samples // 5, samples // 10, 2 * samples // 5
        self.simulated = {
            split: simulate(size, bins=bins, photons=photons, generator=generator)
            for split, size in zip(SPLITS, sizes, strict=True)
        }
        self.data = {split: self._prepare(*pair) for split, pair in self.simulated.items()}

    def _prepare(self, spectra: NDArray, fractions: NDArray) -> tuple[Tensor, Tensor]:
        """Rescale each spectrum to [0, 1], and move it and its fractions to the device."""
        shifted = spectra - spectra.min(1, keepdims=True)
        scaled = shifted / shifted.max(1, keepdims=True).clip(min=1)
        x, y = (torch.tensor(a, dtype=torch.float32).to(self.device) for a in (scaled, fractions))
        return x, y

    def build(self, method: str) -> nn.Sequential:
        """Return the perceptron, which gives the logarithms of the fractions."""
        model = mlp(self.widths, seed=None, dtype=torch.float32)
        baseline_(model, generator=torch.default_generator)
        if method == "KGI":
            initialize_(model, bounds=(0, 1))
        model.append(nn.LogSoftmax(1))
        if method == "centred input":
            model.insert(0, _Centre(self.data["train"][0].mean(0).cpu()))
        return model

    @torch.no_grad()
    def bent_shares(self, method: str, seed: int) -> list[float]:
        """Return each hidden layer's share of neurons that start with a knot among the data.

        Such a neuron is on for some training spectra and off for others.
        """
        with seeded(seed):
            model = self.build(method)
        values, shares = self.data["train"][0].cpu(), []
        for module in model:
            if isinstance(module, nn.ReLU):
                shares.append(((values > 0).any(0) & (values < 0).any(0)).double().mean().item())
            values = module(values)
        return shares

    def losses(self, model: nn.Module) -> Iterator[Tensor]:
        """Yield the mean KL divergence of each batch."""
        spectra, fractions = self.data["train"]
        for rows in full_batches(len(spectra), self.batch_size):
            yield kl_div(model(spectra[rows]), fractions[rows], reduction="batchmean")

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        """Return the mean absolute error of the fractions."""
        spectra, fractions = self.data[split]
        errors = (model(spectra).exp() - fractions).abs()
        return {
            "error": errors.mean().item(),
            "unlearnt": (errors.mean() / (fractions - 1 / 3).abs().mean()).item(),
            "within": (errors < TOLERANCE).sum().item() / errors.numel(),
        }

    def spoiled(self) -> Self:
        """Return the task with each training spectrum given its neighbour's fractions."""
        spectra, fractions = self.data["train"]
        task = copy.copy(self)
        task.data = {**self.data, "train": (spectra, fractions.roll(1, 0))}
        return task
