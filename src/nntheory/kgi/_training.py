"""Training many small networks at once."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nntheory.kgi._stack import Stack

# Networks are stacked until one layer's activations fill this many bytes. Past that they leave a
# processor's cache, and a larger stack is slower.
_STACK_BYTES = 2**19


@dataclass(frozen=True)
class Training:
    """Trained copies of the models, and each one's loss before each step (models × steps).

    `snapshots[k]` holds copies of the models after k steps.
    """

    models: list[nn.Module]
    losses: Tensor
    snapshots: dict[int, list[nn.Module]]


def train_many(
    models: Sequence[nn.Module],
    x: Tensor,
    y: Tensor,
    *,
    steps: int,
    learning_rate: float = 1e-3,
    snapshots: Sequence[int] = (),
) -> Training:
    """Train copies of `models` by full-batch Adam on the mean squared error, all at once.

    Each follows the path that it would follow alone in training mode under `torch.optim.Adam`, up
    to rounding; one that diverges does not disturb the others. The models must share one
    architecture, built from `nn.Sequential`, `Residual`, `nn.Linear`, the usual activations,
    `nn.BatchNorm1d` and `nn.LayerNorm`. `x` is points × inputs, and `y` points × outputs, or a
    vector. `snapshots` lists the step counts at which to keep copies.

    >>> x = torch.linspace(0, 1, 9)[:, None]
    >>> run = train_many([nn.Linear(1, 1) for _ in range(3)], x, x, steps=400, learning_rate=0.1)
    >>> bool(run.losses[:, -1].max() < 1e-6)
    True
    """
    if steps < 1 or not 0 < learning_rate < math.inf:
        raise ValueError(f"steps and learning_rate must be positive, not {steps}, {learning_rate}")
    if not all(0 <= step <= steps for step in snapshots):
        raise ValueError(f"snapshots must lie between 0 and {steps}, not {list(snapshots)}")
    y = y[:, None] if y.ndim == 1 else y
    _check(models, x, y)
    kept = {step: [copy.deepcopy(model) for model in models] for step in {*snapshots, steps}}
    losses = x.new_empty(len(models), steps)
    widest = max(len(parameter) for parameter in models[0].parameters())
    size = max(1, _STACK_BYTES // (widest * len(x) * x.element_size())) if x.is_cpu else len(models)
    size = math.ceil(len(models) / math.ceil(len(models) / size))
    for start in range(0, len(models), size):
        group = slice(start, start + size)
        stack = Stack(models[group])
        with torch.enable_grad():
            for step in _adam(stack, x.detach(), y.detach(), losses[group], learning_rate):
                if step in kept:
                    stack.copy_to(kept[step][group])
    return Training(kept[steps], losses, {step: kept[step] for step in sorted(snapshots)})


def _adam(stack: Stack, x: Tensor, y: Tensor, losses: Tensor, rate: float) -> Iterator[int]:
    """Fill `losses`, yielding the count of steps after each.

    On one flat vector Adam is a few operations, far cheaper than an optimiser's bookkeeping.
    """
    inputs, targets = x.T.expand(len(losses), -1, -1).contiguous(), y.T.contiguous()
    mean, square = torch.zeros_like(stack.flat), torch.zeros_like(stack.flat)
    for step in range(1, losses.shape[1] + 1):
        loss = (stack.forward(inputs) - targets).square().mean((1, 2))
        losses[:, step - 1] = loss.detach()
        gradients = torch.autograd.grad(loss.sum(), stack.parameters)
        gradient = torch.cat([piece.flatten() for piece in gradients])
        mean.lerp_(gradient, 0.1)
        square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        correction = math.sqrt(1 - 0.999**step)
        scale = square.sqrt().add_(1e-8 * correction)
        stack.flat.addcdiv_(mean, scale, value=-rate * correction / (1 - 0.9**step))
        yield step


def _check(models: Sequence[nn.Module], x: Tensor, y: Tensor) -> None:
    parameters = [parameter for model in models for parameter in model.parameters()]
    if not parameters or not all(parameter.requires_grad for parameter in parameters):
        raise ValueError("pass at least one model with parameters, none of them frozen")
    if len({(repr(model), len(list(model.parameters()))) for model in models}) > 1:
        raise ValueError("the models differ in architecture; train each kind in a call of its own")
    kinds = {(tensor.dtype, tensor.device) for tensor in [x, y, *parameters]}
    if len(kinds) > 1 or x.dtype not in (torch.float32, torch.float64):
        raise ValueError(
            f"models, x and y must be all float32 or all float64, on one device, not {kinds}"
        )
    if x.ndim != 2 or not len(x) or not (x.isfinite().all() and y.isfinite().all()):
        raise ValueError("x must be a non-empty matrix, points × inputs, and x and y finite")
    try:
        shape = Stack(models[:1]).forward(x.T[None].clone())[0].T.shape
    except RuntimeError as error:
        raise ValueError(f"the models do not accept x of shape {tuple(x.shape)}") from error
    if shape != y.shape:
        raise ValueError(f"y must have the outputs' shape, {tuple(shape)}, not {tuple(y.shape)}")
