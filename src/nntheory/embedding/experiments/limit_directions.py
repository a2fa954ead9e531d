"""The chapter "Where the twins end up": the direction θ/‖θ‖, once the data are separated."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn

from nntheory.core.progress import track
from nntheory.core.seeds import torch_generator
from nntheory.embedding._kkt.certificate import certify_kkt
from nntheory.embedding._map import SplitMap
from nntheory.embedding.experiments.shared import Setting, load, toy_mlp, two_layers
from nntheory.embedding.twins import TwinRun


def one_neuron(seed: int, *, slope: float, learning_rate: float) -> Setting:
    """Return Experiment 1 with another slope for the leaky ReLU."""
    setting = toy_mlp(seed, learning_rate=learning_rate)
    setting.model[1] = nn.LeakyReLU(slope)
    return setting


def four_clouds(seed: int, *, width: int, slope: float, learning_rate: float) -> Setting:
    """Return 20 points around (±1, ±1), labelled by the product of the signs, and an MLP for them.

    The neurons start evenly spread around the circle, with the output sign of their quadrant, so
    that the network does not stall before it separates the data.
    """
    generator = torch_generator(seed)
    corners = torch.tensor([[1.0, 1], [-1, 1], [-1, -1], [1, -1]], dtype=torch.float64).repeat(5, 1)
    x = corners + 0.8 * (torch.rand(20, 2, generator=generator, dtype=torch.float64) - 0.5)
    turns = torch.arange(width) + torch.rand(width, generator=generator, dtype=torch.float64)
    angles = 2 * math.pi * turns / width
    directions = torch.stack([angles.cos(), angles.sin()], 1)
    model = two_layers(
        0.3 * directions.numpy(), 0.3 * directions.prod(1).sign().numpy(), slope=slope
    )
    return Setting(model, x, corners.prod(1), learning_rate)


def best_direction(x: Tensor, y: Tensor, *, slope: float, sign: float) -> np.ndarray:
    """Return the unit vector (w, a) of largest margin for one neuron whose a has this `sign`.

    With the sign fixed, the margins are at least 1 exactly when v = |a|w satisfies v·x ≥ 1 on one
    class and −slope·v·x ≥ 1 on the other. The shortest such v is a convex problem, and the shortest
    (w, a) then has |a| = ‖w‖. The result is NaN if no v separates the data.

    >>> best_direction(torch.tensor([[3.0, 4.0]]), torch.ones(1), slope=0.1, sign=1) * 2**0.5
    array([0.6, 0.8, 1. ])
    """
    rows = np.where((y * sign > 0).cpu().numpy(), 1, -slope)[:, None] * x.cpu().double().numpy()
    # Lawson and Hanson's reduction of a least-distance problem to non-negative least squares.
    target = np.append(np.zeros(x.shape[1]), 1)
    weights, residual = nnls(np.vstack([rows.T, np.ones(len(rows))]), target)
    if residual < 1e-10:
        return np.full(x.shape[1] + 1, np.nan)
    v = weights @ rows
    return np.append(v / np.linalg.norm(v), np.sign(sign)) / math.sqrt(2)


def directions(path: np.ndarray) -> np.ndarray:
    """Return each row of a path divided by its length."""
    with np.errstate(all="ignore"):  # a run that overflowed has no direction
        return path / np.linalg.norm(path, axis=-1, keepdims=True)


@torch.no_grad()
def embedded(model: nn.Module, embed: SplitMap, path: np.ndarray) -> np.ndarray:
    """Return T applied to each row of a path of the narrow `model`."""
    images = [embed(dict(state.named_parameters())).values() for state in models_along(model, path)]
    return np.array([nn.utils.parameters_to_vector(image).cpu().numpy() for image in images])


def models_along(model: nn.Module, path: np.ndarray) -> list[nn.Module]:
    """Return a copy of `model` for each row of a path."""
    return [load(copy.deepcopy(model), row) for row in path]


@torch.no_grad()
def normalised_margin(model: nn.Module, x: Tensor, y: Tensor) -> float:
    """Return min_k q_k / ‖θ‖², which a two-layer network keeps when θ is rescaled."""
    squared_norm = sum(p.square().sum() for p in model.parameters())
    return float((y * model(x).flatten()).min() / squared_norm)


def margins_along(setting: Setting, model: nn.Module, path: np.ndarray) -> np.ndarray:
    """Return the normalised margin at each row of a path."""
    states = models_along(model, path)
    return np.array([normalised_margin(state, setting.x, setting.y) for state in states])


def residuals_along(setting: Setting, model: nn.Module, path: np.ndarray) -> np.ndarray:
    """Return the KKT residual of the direction of each row of a path, or NaN where it has none.

    Steps straddle a kink and never hit it, so a pre-activation within a thousandth of the largest
    counts as zero.
    """
    residuals = np.full(len(path), np.nan)
    usable = np.flatnonzero(np.isfinite(directions(path)).all(1))
    for row, state in zip(
        track(usable, "certificate"), models_along(model, path[usable]), strict=True
    ):
        found = certify_kkt(state, setting.x, setting.y, rescale=True, tolerance=1e-3)
        residuals[row] = found.residual
    return residuals


def parted_at_a_kink(
    setting: Setting, embed: SplitMap, run: TwinRun, bar: float, **options: Any
) -> bool:
    """Return whether the twins' gap first passed `bar`·‖θ‖ in a step that began astride a kink.

    That step is found by repeating ever shorter stretches of `run`, with the same `options`.
    """
    while first := int(np.argmax(run.gaps > bar * np.linalg.norm(run.narrow_path, axis=1))):
        narrow = load(copy.deepcopy(run.narrow), run.narrow_path[first - 1])
        wide = load(copy.deepcopy(run.wide), run.wide_path[first - 1])
        steps = int(run.steps[first] - run.steps[first - 1])
        if steps == 1:
            gates = [model[0](setting.x) > 0 for model in (embed.widen(narrow), wide)]  # type: ignore[index]
            return not torch.equal(*gates)
        run = replace(setting, model=narrow).train(  # type: ignore[arg-type]  # a copy of its own
            embed, steps, wide=wide, records=100, keep_paths=True, **options
        )
    return False


def set_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Hausdorff distance between two sets of points, given as rows.

    >>> set_distance(np.array([[0.0], [1.0]]), np.array([[1.0], [4.0]]))
    3.0
    """
    distances = np.linalg.norm(first[:, None] - second[None], axis=-1)
    return float(np.maximum(distances.min(0).max(), distances.min(1).max()))
