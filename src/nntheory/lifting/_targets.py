"""Targets that make a given point critical: choose the residual first, and the labels from it."""

import math
from typing import Any

import numpy as np
import torch
from flint import arb, ctx
from torch import Tensor, nn

from nntheory.core.arguments import as_seed, require_numbers
from nntheory.lifting._balls import Balls, each
from nntheory.lifting._jacobian import Linearisation, linearise, project
from nntheory.lifting._losses import SQUARED, Loss, require_exact
from nntheory.lifting._network import (
    HypothesisError,
    as_matrix,
    check_inputs,
    parts,
    require_free_weights,
)


def _precision(model: nn.Module) -> Any:
    """Resolve singular values down to 1e-135, or to 1e-39 where that would be slow."""
    return ctx.workprec(1024 if sum(weight.numel() for weight in parts(model)[0]) <= 100 else 384)


def _linearise(model: nn.Module, x: Any, degenerate: bool = False) -> Linearisation:
    weights, activation = parts(model)
    inputs = as_matrix(x, "x", weights[0].shape[1])
    check_inputs(inputs)
    return linearise(weights, activation, inputs, degenerate=degenerate)


def _kernel_vector(point: Linearisation, seed: int) -> Balls:
    """Draw from the kernel a vector whose largest entry is ±1 and whose first is not negative."""
    point.require_kernel()
    draw = each(arb, np.random.default_rng(as_seed(seed)).normal(size=point.outputs.shape))
    ridge = 2.0 ** (128 - ctx.prec)  # leaves 128 bits for the answer
    vector = each(lambda entry: entry.mid(), project(point.jacobian, draw, ridge))
    return vector / abs(vector).max() * (-1 if vector[0, 0] < 0 else 1)


def _targets(outputs: Balls, slopes: Balls, loss: Loss, size: float) -> Tensor:
    require_exact(loss)
    require_numbers(size=size)
    if not 0 < size < math.inf:
        raise ValueError(f"size must be positive and finite, not {size}")
    for halvings in range(40):
        targets = each(loss.target, outputs, slopes * (size / 2**halvings)).astype(float)
        if np.isfinite(targets).all():
            return torch.from_numpy(targets)
    raise ValueError("the outputs are too saturated to leave room for targets; scale them down")


def critical_targets(
    model: nn.Module,
    x: Any,
    *,
    loss: Loss = SQUARED,
    size: float = 1.0,
    degenerate: bool = False,
    seed: int = 0,
) -> Tensor:
    """Return float64 targets, n × D, for which `model` is a critical point of non-zero loss.

    The gradient is M·e, with M the Jacobian and e the slopes ∂ℓ/∂H. So e is drawn from the kernel
    of M, with largest entry `size` (halved until labels fit in (0, 1), for the KL loss), and the
    targets are solved from it. Targets for a lifted network make the narrow one critical too.

    With `degenerate`, ∇φ also vanishes at each neuron of the last hidden layer whose output
    weights are zero: with one hidden layer, that neuron then adds no negative eigenvalue.

    Raises `HypothesisError`, with the threshold or the rows, if the samples are too few or the
    inputs are zero, repeated or opposite.

    >>> from nntheory.lifting import network
    >>> model, x = network([[[1.0]], [[1.0]]]), torch.tensor([[0.5], [1], [2]]).double()
    >>> SQUARED(model(x), critical_targets(model, x)).backward()
    >>> all(abs(weight.grad.item()) < 1e-14 for weight in model.parameters())
    True
    """
    with _precision(model):
        point = _linearise(model, x, degenerate)
        targets = _targets(point.outputs, _kernel_vector(point, seed), loss, size)
    return targets.to(next(model.parameters()).device)


def separating_targets(
    narrow: nn.Module,
    wide: nn.Module,
    x: Any,
    *,
    loss: Loss = SQUARED,
    size: float = 1.0,
    seed: int = 0,
) -> Tensor:
    """Return targets for which `narrow` is critical and `wide`, with the same outputs, is not.

    They show that `wide` is a sample-dependent lift. The slopes e lie in the kernel of the narrow
    Jacobian M and outside that of the wide one M′. Raises `HypothesisError` as `critical_targets`
    does, and when M′e is too small for float64 to see, as it is for every critical embedding.

    >>> from nntheory.lifting import network, zero_output_lift
    >>> narrow = network([[[1.0]], [[1.0]]])
    >>> tuple(separating_targets(narrow, zero_output_lift(narrow, [[0.5]]), [0.5, 1, 2]).shape)
    (3, 1)
    """
    with _precision(narrow):
        small, large = _linearise(narrow, x), _linearise(wide, x)
        require_free_weights(wide)
        before, after = small.outputs.astype(float), large.outputs.astype(float)
        if before.shape != after.shape or not np.allclose(before, after, rtol=1e-10, atol=1e-12):
            raise ValueError("the two networks differ on x; make `wide` by lifting `narrow`")
        slopes = _kernel_vector(small, seed)
        gradient = (large.jacobian @ slopes.ravel()).astype(float)
        if (abs(gradient) <= 1e-12 * abs(large.jacobian.astype(float)).sum(axis=1)).all():
            raise HypothesisError(
                "no targets tell the networks apart in float64: on these inputs the lift is "
                "sample-independent, or nearly so; compare their `jacobian_rank` to decide"
            )
        targets = _targets(small.outputs, slopes, loss, size)
    return targets.to(next(narrow.parameters()).device)
