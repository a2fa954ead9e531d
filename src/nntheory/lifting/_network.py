"""The paper's networks, fully connected and without biases, and its hypothesis on the inputs."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from nntheory.core.activations import activation_module
from nntheory.core.arrays import as_tensor
from nntheory.core.copies import copy_model, require_model
from nntheory.core.models import Sandbox, is_altered, unwrapped
from nntheory.core.seeds import torch_generator


class HypothesisError(ValueError):
    """The inputs or the network break a hypothesis of the construction."""


def network(weights: Sequence[Any], activation: str | nn.Module = "tanh") -> nn.Sequential:
    """Return the network x ↦ A·σ(Wᴸ·…σ(W¹x)) with `weights` = [W¹, …, Wᴸ, A].

    Each matrix has a row for each of its layer's neurons, as in `nn.Linear`.

    >>> model = network([[[0.5]], [[2.0]]], "identity")
    >>> model(torch.tensor([[3.0]], dtype=torch.float64)).item()
    3.0
    """
    matrices = [
        as_tensor(matrix, "weights", None if isinstance(matrix, Tensor) else torch.float64)
        for matrix in (weights if isinstance(weights, Iterable) else ())
    ]
    shapes = [tuple(matrix.shape) for matrix in matrices]
    if (
        len(shapes) < 2
        or any(len(shape) != 2 or 0 in shape for shape in shapes)
        or any(before[0] != after[1] for before, after in pairwise(shapes))
    ):
        raise ValueError(
            "weights must be two or more matrices, each with a column for each row of the one "
            f"before; their shapes are {shapes}"
        )
    if len({matrix.dtype for matrix in matrices}) > 1 or not matrices[0].is_floating_point():
        matrices = [matrix.double() for matrix in matrices]
    sigma = activation_module(activation) if isinstance(activation, str) else activation
    require_model(sigma, "activation")
    layers: list[nn.Module] = []
    for matrix in matrices:
        # On the meta device the constructor draws no random numbers.
        linear = nn.Linear(matrix.shape[1], matrix.shape[0], bias=False, device="meta")
        linear.weight = nn.Parameter(matrix)
        layers += [copy_model(sigma), linear] if layers else [linear]
    return nn.Sequential(*layers)


def parts(model: nn.Module) -> tuple[list[Tensor], nn.Module]:
    """Return copies of the weight matrices of `model`, and its activation."""
    require_model(model)
    model = unwrapped(model)
    layers = list(model) if type(model) is nn.Sequential else []
    linears = [layer for layer in layers[::2] if type(layer) is nn.Linear]
    activations = layers[1::2]
    if (
        len(linears) < 2
        or len(layers) != 2 * len(linears) - 1
        or any(repr(sigma) != repr(activations[0]) or sigma.state_dict() for sigma in activations)
    ):
        raise ValueError(
            "the model must be an nn.Sequential of two or more nn.Linear layers with one and the "
            "same activation between them; `lifting.network` builds one"
        )
    if any(linear.bias is not None for linear in linears):
        raise ValueError(
            "the paper's networks have no biases; use bias=False, and append a constant to the "
            "inputs to give the first layer one"
        )
    weights = [linear.weight.detach().clone() for linear in linears]
    if is_altered(model):
        weights = _weights_in_use(model)
    if not all(matrix.isfinite().all() for matrix in weights):
        raise ValueError("the model has a weight that is not finite")
    return weights, activations[0]


def _weights_in_use(model: nn.Module) -> list[Tensor]:
    """Return the weights of a network with hooks, if on trial those leave its function alone."""
    box = Sandbox(model)
    layers: list[Any] = list(box.model._modules.values())
    first = layers[0]
    x = torch.randn(64, first.in_features, generator=torch_generator(0), dtype=torch.float64)
    x = (x * torch.logspace(-2, 3, 64)[:, None]).to(first.weight.device)
    with torch.no_grad():
        found = box.run(lambda: box.model(x.clone()))  # which recomputes a pruned weight
        for layer in layers:
            x = type(layer).forward(layer, x)
    if not (
        isinstance(found, Tensor) and found.shape == x.shape and found.allclose(x, 1e-12, 0, True)
    ):
        raise ValueError(
            "a hook or a replaced forward changes what the model's layers compute, so it is not "
            "one of the paper's networks; remove it, or use `classify`, which takes any model"
        )
    dtype = next(model.parameters()).dtype
    return [layer.weight.detach().to(dtype) for layer in layers[::2]]


def require_free_weights(model: nn.Module) -> None:
    """Refuse a network whose weights cannot all move independently, as the Jacobian assumes."""
    parameters = list(model.named_parameters(remove_duplicate=False))
    masks = [mask for name, mask in model.named_buffers() if name.endswith("weight_mask")]
    if (
        len(parameters) > len(list(model.parameters()))
        or not all(mask.all() for mask in masks)
        or any(name.endswith("weight_u") for name, _ in model.named_buffers())
    ):
        raise HypothesisError(
            "the model's weights are tied, pruned or spectrally normalised, and this result is "
            "about free weights; rebuild it with `lifting.network` if that is what you mean"
        )


def as_matrix(values: Any, name: str, columns: int | None = None) -> Tensor:
    """Return `values` as a finite float64 matrix on the CPU. A vector becomes one column."""
    matrix = as_tensor(values, name, torch.float64, finite=True).cpu()
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or matrix.numel() == 0 or columns not in (None, matrix.shape[1]):
        raise ValueError(
            f"{name} must have a row for each sample and {columns or 'one or more'} column(s), "
            f"not the shape {tuple(matrix.shape)}"
        )
    return matrix


def as_sample(weights: Sequence[Tensor], x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Return the inputs, n × d, and the targets, n × D, of a network with these weights."""
    inputs, targets = as_matrix(x, "x", weights[0].shape[1]), as_matrix(y, "y", len(weights[-1]))
    if len(inputs) != len(targets):
        raise ValueError(f"x has {len(inputs)} rows and y has {len(targets)}; they must agree")
    return inputs, targets


def up_to_sign(row: Sequence[float]) -> tuple[float, ...]:
    """Return one name for a vector and its negative."""
    return max(tuple(row), tuple(-value for value in row))


def check_inputs(x: Any) -> None:
    """Raise `HypothesisError` unless the rows of `x` are generic: xᵢ ≠ 0 and xᵢ ≠ ±xⱼ.

    >>> try:
    ...     check_inputs([0.5, 1.0, -0.5])
    ... except HypothesisError as error:
    ...     print(str(error).split(" (")[0])
    rows 0 and 2 are opposite
    """
    rows = as_matrix(x, "x").tolist()
    first: dict[tuple[float, ...], int] = {}
    faults = []
    for index, row in enumerate(rows):
        earlier = first.setdefault(up_to_sign(row), index)
        if not any(row):
            faults.append(f"row {index} is zero")
        elif earlier != index:
            relation = "equal" if rows[earlier] == row else "opposite"
            faults.append(f"rows {earlier} and {index} are {relation}")
    if faults:
        more = f", and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise HypothesisError(
            f"{', '.join(faults[:5])}{more} (counting from 0); the inputs must be non-zero and "
            "distinct up to sign, so remove or move these"
        )
