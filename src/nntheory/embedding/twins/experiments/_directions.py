"""Where the direction θ/‖θ‖ goes, once the data are separated."""

import copy
import math

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn

from nntheory.core.networks import mlp
from nntheory.embedding._map import SplitMap
from nntheory.embedding.twins.experiments._parting import load
from nntheory.embedding.twins.experiments._settings import Setting, toy_mlp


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
    generator = torch.Generator().manual_seed(seed)
    corners = torch.tensor([[1.0, 1], [-1, 1], [-1, -1], [1, -1]], dtype=torch.float64).repeat(5, 1)
    x = corners + 0.8 * (torch.rand(20, 2, generator=generator, dtype=torch.float64) - 0.5)
    model = mlp([2, width, 1], "leaky_relu", seed=seed, bias=False)
    model[1] = nn.LeakyReLU(slope)
    turns = torch.arange(width) + torch.rand(width, generator=generator, dtype=torch.float64)
    angles = 2 * math.pi * turns / width
    directions = torch.stack([angles.cos(), angles.sin()], 1)
    load(model, 0.3 * torch.cat([directions.flatten(), directions.prod(1).sign()]).numpy())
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


def set_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Hausdorff distance between two sets of points, given as rows.

    >>> set_distance(np.array([[0.0], [1.0]]), np.array([[1.0], [4.0]]))
    3.0
    """
    distances = np.linalg.norm(first[:, None] - second[None], axis=-1)
    return float(np.maximum(distances.min(0).max(), distances.min(1).max()))
