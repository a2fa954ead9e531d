"""The chapter "What a split preserves": Theorems 4.8 and 4.11, measured with the unchecked map."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from nntheory.core.networks import mlp
from nntheory.core.progress import track
from nntheory.core.seeds import derive, seeded
from nntheory.embedding._map import SplitMap
from nntheory.embedding.experiments.shared import two_layers

_NUDGE = 1e-13  # how far off a kink we step to read the gradient on one side of it


@dataclass(frozen=True)
class Identities:
    """The largest relative errors in ‖Tθ‖ = ‖θ‖, Φ̃(Tθ) = Φ(θ) and ∇Φ̃(Tθ) = T∇Φ(θ)."""

    norm: float
    output: float
    gradient: float

    @property
    def largest(self) -> float:
        """The largest of the three."""
        return max(self.norm, self.output, self.gradient)


def identity_errors(
    kind: Literal["neuron", "channel", "composed"],
    coefficients: Sequence[float],
    *,
    outgoing: Sequence[float] | None = None,
    trials: int,
    seed: int,
) -> Identities:
    """Return the worst errors over random bias-free networks with two hidden layers.

    Each trial splits one random unit, of the first and the second layer in turn. `"composed"`
    splits a neuron in each layer and then one of the first layer's copies again. The activation is
    a leaky ReLU, so no unit is dead.
    """
    errors = []
    for trial in track(range(trials), f"{kind} trial"):
        with seeded(derive(seed, kind, trial)):
            if kind == "channel":
                model, pairs, x = _deep_cnn(), [("0", "3"), ("3", "6")], torch.randn(4, 2, 8, 10)
            else:
                model = mlp(
                    [4, 3, 3, 1], "leaky_relu", seed=derive(seed, kind, trial, 1), bias=False
                )
                pairs, x = [("0", "2"), ("2", "4")], torch.randn(4, 4)
            unit = int(torch.randint(3, ()))
        embed = SplitMap(())
        for pair in [*pairs, pairs[0]] if kind == "composed" else [pairs[trial % 2]]:
            wide = embed.widen(model)
            embed = (
                SplitMap.between(wide, *pair, coefficients, units=[unit], outgoing=outgoing) @ embed
            )
        errors.append(astuple(identities(model, embed, x.double())))
    return Identities(*np.max(errors, axis=0).tolist())


def identities(model: nn.Module, embed: SplitMap, x: Tensor) -> Identities:
    """Return the three errors of the map `embed`, for one network on the inputs `x`."""
    wide = embed.widen(model)
    theta, eta = model.state_dict(), wide.state_dict()
    norm = abs(_flat(eta).norm() / _flat(theta).norm() - 1)
    output = ((wide(x) - model(x)).norm() / model(x).norm()).detach()
    mapped = torch.stack([_flat(embed(_gradient(model, theta, row))) for row in x.split(1)])
    gradients = torch.stack([_flat(_gradient(wide, eta, row)) for row in x.split(1)])
    gradient = (gradients - mapped).norm() / mapped.norm()
    return Identities(float(norm), float(output), float(gradient))


def output_errors(grid: np.ndarray, *, seed: int) -> np.ndarray:
    """Return the relative output error of splitting a ReLU neuron with c = (grid[j], grid[i])."""
    model, x = mlp([2, 1, 1], seed=seed, bias=False), torch.tensor([[1.0, 0], [-1, 0]]).double()
    wide = SplitMap.between(model, "0", "2", [1, 1]).widen(model)
    copied = wide.state_dict()

    def output(shares: Tensor) -> Tensor:
        tensors = {
            "0.weight": shares[:, None] * copied["0.weight"],
            "2.weight": shares * copied["2.weight"],
        }
        return torch.func.functional_call(wide, tensors, (x,)).ravel()

    with torch.no_grad():
        pairs = torch.cartesian_prod(torch.tensor(grid), torch.tensor(grid)).flip(1)
        errors = (torch.vmap(output)(pairs) - model(x).ravel()).norm(dim=1) / model(x).norm()
    return errors.view(len(grid), -1).numpy()


def kink_distances(
    coefficients: Sequence[float], x: Sequence[float], *, outgoing: Sequence[float] | None = None
) -> tuple[float, float]:
    """Compare T∂°Φ with ∂°Φ̃ for the ReLU neuron a = 1, w = (0, 1), which has a kink at x = (1, 0).

    Clarke's set is the hull of the limits of nearby gradients, so we take autograd's gradients
    just off the point, with the copies nudged together and one at a time. Returns how far a mapped
    narrow gradient can be from all wide ones, and how far a wide one can be from the range of T.

    >>> round(kink_distances([0.6, 0.8], [1, 0])[1], 9)
    0.48
    """
    model, point = two_layers([[0, 1]], [1], slope=0), torch.tensor([x], dtype=torch.float64)
    embed = SplitMap.between(model, "0", "2", coefficients, outgoing=outgoing)
    wide, copies = embed.widen(model), len(coefficients)

    def nudged(network: nn.Module, sides: Tensor) -> dict[str, Tensor]:
        tensors = {name: p.detach() for name, p in network.named_parameters()}
        tensors["0.weight"] = tensors["0.weight"] + _NUDGE * sides[:, None] * point
        return _gradient(network, tensors, point)

    together = torch.tensor([[1.0], [-1.0]])
    mapped = torch.stack([_flat(embed(nudged(model, side))) for side in together])
    patterns = [*together.expand(2, copies), *(2 * torch.eye(copies) - 1)]
    gradients = torch.stack([_flat(nudged(wide, sides)) for sides in patterns])
    missing = (mapped[:, None] - gradients).norm(dim=2).min(dim=1).values.max()
    basis = [{"0.weight": e[None, :2], "2.weight": e[None, 2:]} for e in torch.eye(3).double()]
    matrix = torch.stack([_flat(embed(vector)) for vector in basis])
    extra = (gradients - gradients @ matrix.pinverse() @ matrix).norm(dim=1).max()
    return float(missing), float(extra)


def _deep_cnn() -> nn.Module:
    """Return two convolutional layers, with max pooling and a last map that is not square."""
    first = nn.Conv2d(2, 3, 3, bias=False), nn.LeakyReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(3, 3, 2, bias=False), nn.LeakyReLU(), nn.Flatten()
    return nn.Sequential(*first, *second, nn.Linear(18, 1, bias=False)).double()


def _flat(tensors: Mapping[str, Tensor]) -> Tensor:
    """Return named tensors as one vector."""
    return torch.cat([tensor.ravel() for tensor in tensors.values()])


def _gradient(model: nn.Module, tensors: Mapping[str, Tensor], x: Tensor) -> dict[str, Tensor]:
    """Return the gradient of the output on `x`, with `tensors` as the parameters."""
    leaves = {name: tensor.clone().requires_grad_() for name, tensor in tensors.items()}
    output = torch.func.functional_call(model, leaves, (x,)).sum()
    return dict(zip(leaves, torch.autograd.grad(output, list(leaves.values())), strict=True))
