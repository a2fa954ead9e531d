"""The chapter "When the twins part": pushing them apart, and timing how they part."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.integrate import cumulative_trapezoid
from torch import nn

from nntheory.core.seeds import torch_generator
from nntheory.embedding._map import SplitMap
from nntheory.embedding.experiments.shared import Setting, load
from nntheory.embedding.twins._growth import growth_rates
from nntheory.embedding.twins._training import TwinRun


@dataclass(frozen=True)
class Climb:
    """Rates of exponential growth, per unit of time, while one unit's copies move apart.

    `along` is the rate of the part of the gap that lies within range(T).
    """

    start: float = math.nan
    stop: float = math.nan
    measured: float = math.nan
    predicted: float = math.nan
    along: float = math.nan


@dataclass(frozen=True, eq=False)
class Parting:
    """The gap η − Tθ at each record, resolved into its parts across and along range(T).

    `across` and `rates` are records × units. `rates` is the prediction of `growth_rates`, made
    from the narrow network alone. `along` is ‖Tᵀη − θ‖.
    """

    times: np.ndarray
    gaps: np.ndarray
    across: np.ndarray
    along: np.ndarray
    rates: np.ndarray

    def predicted_growth(self) -> np.ndarray:
        """Return ∫ rate dt up to each record: the logarithm of the predicted amplification."""
        return cumulative_trapezoid(self.rates, self.times, axis=0, initial=0)

    def climb(self, low: float, high: float) -> Climb:
        """Return the leading unit's rates, from its passing `low` until the gap passes `high`.

        The gap is taken at every step, so the climb also ends before any jump at a kink. The rates
        are NaN if the gap never gets there, or if the climb holds fewer than two records.
        """
        passed = np.flatnonzero(self.gaps > high)
        if not len(passed):
            return Climb()
        last = passed[0] - 1
        unit = self.across[last].argmax()
        quiet = np.flatnonzero(self.across[: last + 1, unit] < low)
        first = quiet[-1] + 1 if len(quiet) else 1
        if first >= last:
            return Climb()
        start, stop = self.times[first], self.times[last]
        with np.errstate(divide="ignore", invalid="ignore"):
            logarithms = np.log(self.across[:, unit]), self.predicted_growth()[:, unit]
            rates = [
                (f[last] - f[first]) / (stop - start) for f in (*logarithms, np.log(self.along))
            ]
        return Climb(*map(float, (start, stop, *rates)))


@torch.no_grad()
def parting(setting: Setting, embed: SplitMap, run: TwinRun) -> Parting:
    """Follow a run that kept its paths. T must be an isometry that splits every unit alike."""
    across, along, rates = [], [], []
    narrow, wide = copy.deepcopy(run.narrow), copy.deepcopy(run.wide)
    for theta, eta in zip(run.narrow_path, run.wide_path, strict=True):
        rates.append(growth_rates(load(narrow, theta), setting.x, setting.y))
        named = dict(load(wide, eta).named_parameters())
        by_unit = [part.reshape(len(rates[0]), -1) for part in _across(embed, named).values()]
        across.append(torch.cat(by_unit, 1).norm(dim=1).cpu().numpy())
        merged = torch.cat([part.flatten() for part in embed.transpose(named).values()])
        along.append(np.linalg.norm(merged.cpu().numpy() - theta))
    times = run.steps * setting.learning_rate
    return Parting(times, run.gaps, np.array(across), np.array(along), np.array(rates))


@torch.no_grad()
def pushed(model: nn.Module, embed: SplitMap, size: float, seed: int) -> nn.Module:
    """Return the wide twin, moved by `size` in a random direction orthogonal to range(T)."""
    wide = embed.widen(model)
    generator = torch_generator(seed)
    noise = {
        name: torch.randn(p.shape, generator=generator, dtype=p.dtype).to(p.device)
        for name, p in wide.named_parameters()
    }
    push = _across(embed, noise)
    length = math.hypot(*(part.norm().item() for part in push.values()))
    for name, parameter in wide.named_parameters():
        parameter.add_(push[name], alpha=size / (length or 1))  # T may be onto: no push
    return wide


def rounds_alike(coefficients: Sequence[float]) -> bool:
    """Return whether the copies differ by powers of two, so that rounding cannot tell them apart.

    >>> rounds_alike([0.5, 0.5, 0.25, 0.0]), rounds_alike([0.6, 0.8])
    (True, False)
    """
    return len({math.frexp(c)[0] for c in coefficients if c}) <= 1


def _across(embed: SplitMap, tensors: dict) -> dict[str, torch.Tensor]:
    """Return the part of a wide network's tensors that is orthogonal to range(T)."""
    along = embed(embed.transpose(tensors))
    return {name: tensor - along[name] for name, tensor in tensors.items()}
