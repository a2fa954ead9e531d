"""A PyTorch model as the arrays that the compiled passes take, and back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from nntheory.kgi._pieces.descent import Layers, descend, make_space
from nntheory.kgi._pieces.passes import Array
from nntheory.kgi._stack import can_stack

_LETTERS = {nn.Linear: "L", nn.BatchNorm1d: "N", nn.ReLU: "A", nn.LeakyReLU: "A"}
_LANES = 8  # hidden layers are padded with idle neurons to a whole number of vector registers


def obstacle(model: nn.Module, arguments: Sequence[Tensor]) -> str | None:
    """Say why `model` cannot be trained piece by piece on these `arguments`, if it cannot."""
    if [(x.shape[1:], x.is_cpu) for x in arguments] not in ([((1,), True)], [((2,), True)]):
        return "it takes one input or two, of shape (points, 1) or (points, 2), on the CPU"
    chain = _chain(model)
    if not re.fullmatch("(LN?A)*L", "".join(_LETTERS.get(type(part), "?") for part in chain)):
        return (
            "it takes an nn.Sequential of nn.Linear layers, each but the last followed by "
            "nn.ReLU or nn.LeakyReLU, with or without nn.BatchNorm1d between"
        )
    uses = sum(len(list(part.parameters())) for part in chain)
    if not can_stack(model) or uses != len(list(model.parameters())):
        return "it takes no hooks, and no frozen or shared parameters"
    if any(getattr(part, "eps", 1) <= 0 for part in chain):
        return "it takes BatchNorm only with a positive eps"
    return None


def _chain(model: nn.Module) -> list[nn.Module]:
    if type(model) is nn.Sequential:
        return [part for child in model for part in _chain(child)]
    return [model]


@dataclass(frozen=True)
class Points:
    """The inputs in order, line after line, and their targets (outputs × points).

    A line is the points that differ in the last input only. Line k begins at point `starts[k]`,
    and its points are A·t + B, where A and B are the rows of `lines[k]`.
    """

    lines: Array
    starts: Array
    t: Array
    y: Array

    @classmethod
    def sort(cls, x: Tensor, y: Tensor) -> "Points":
        """Order a batch. Inputs far from zero are shifted, or A·t and B would nearly cancel."""
        ordered, order = x.detach()[:, -1].sort()
        origin = min(max(0.0, ordered[0].item()), ordered[-1].item())
        order = order[x.detach()[order, :-1].sum(1).argsort(stable=True)]
        inputs = x.detach()[order].numpy()
        starts = np.flatnonzero(np.r_[True, np.diff(inputs[:, :-1], axis=0).any(1), True])
        lines = np.zeros((len(starts) - 1, 2, x.shape[1]), inputs.dtype)
        lines[:, 1] = inputs[starts[:-1]]
        lines[:, :, -1] = 1, origin
        return cls(lines, starts, inputs[:, -1] - origin, y.detach()[order].T.contiguous().numpy())


class Network:
    """One model in training. `state[0]` is its parameters and `state[1]` their last gradient."""

    def __init__(self, model: nn.Module, points: Points) -> None:
        self.points, self.steps = points, 0
        linears, norms, leaks = _parts(model)
        hidden = [-(-layer.out_features // _LANES) * _LANES for layer in linears[:-1]]
        widths = np.array([linears[0].in_features, *hidden, linears[-1].out_features])
        ends = np.cumsum((widths[:-1] + 3) * widths[1:])
        self.layers = Layers(
            widths=widths,
            offsets=np.array([0, *ends[:-1]]),
            has_bias=np.array([layer.bias is not None for layer in linears]),
            leaks=np.array(leaks, points.t.dtype),
            eps=np.array([norm.eps if norm else 0.0 for norm in norms]),
            momenta=np.array([norm.momentum if norm else 0.0 for norm in norms], float),
        )
        self.state = np.zeros((4, ends[-1]), points.t.dtype)
        self.running = np.zeros((len(linears), 2, widths.max()))
        self.space = make_space(self.layers, points.t, points.lines, points.starts)
        for tensor, place in self.places(model):
            place.copy_(tensor.detach())

    def train(self, rate: float, losses: Array) -> None:
        """Take a step of Adam for each entry of `losses`, and fill it. This releases the GIL."""
        data = self.points.t, self.points.y
        descend(self.state, self.running, self.layers, *data, self.space, rate, self.steps, losses)
        self.steps += len(losses)

    def copy_to(self, model: nn.Module) -> None:
        """Bring a copy of the untrained model to the present step."""
        for tensor, place in self.places(model):
            tensor.detach().copy_(place)
        for norm in filter(None, _parts(model)[1]):
            norm.get_buffer("num_batches_tracked").add_(self.steps)

    def places(self, model: nn.Module, row: int = 0) -> Iterator[tuple[Tensor, Tensor]]:
        """Each of the model's tensors, with the view that stands for it in `state[row]`."""
        linears, norms, _ = _parts(model)
        for index, (linear, norm) in enumerate(zip(linears, norms, strict=True)):
            inputs, width = self.layers.widths[index : index + 2]
            flat = torch.from_numpy(self.state[row, self.layers.offsets[index] :])
            block = flat[: (inputs + 3) * width].view(-1, width)[:, : linear.out_features]
            yield linear.weight, block[: linear.in_features].T
            if linear.bias is not None:
                yield linear.bias, block[inputs]
            if norm:
                yield from zip((norm.weight, norm.bias), block[inputs + 1 :], strict=True)
                running = torch.from_numpy(self.running[index, :, : linear.out_features])
                names = ("running_mean", "running_var")
                yield from zip(map(norm.get_buffer, names), running, strict=True)


def _parts(model: nn.Module) -> tuple[list[nn.Linear], list[nn.BatchNorm1d | None], list[float]]:
    """Each linear layer, the BatchNorm after it, and its activation's slope below zero."""
    linears: list[nn.Linear] = []
    norms: list[nn.BatchNorm1d | None] = []
    leaks: list[float] = []
    for part in _chain(model):
        if isinstance(part, nn.Linear):
            linears.append(part)
            norms.append(None)
        elif isinstance(part, nn.BatchNorm1d):
            norms[-1] = part
        else:
            leaks.append(getattr(part, "negative_slope", 0.0))
    return linears, norms, leaks
