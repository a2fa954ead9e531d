"""The operations at which a network bends, seen as it runs.

A gate is one call of such an operation. Calls are watched rather than modules, so that
`torch.relu(x)` in a `forward` counts as much as `nn.ReLU`.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_AT_ZERO = {"relu", "leaky_relu", "prelu", "abs"}
_SMOOTH = {"tanh", "sigmoid", "gelu", "silu", "softplus", "mish", "elu"}
_CLIPS = {"hardtanh", "clamp", "clip", "clamp_min", "clamp_max", "maximum", "minimum"}
_GATES = {"relu6", *_AT_ZERO, *_SMOOTH, *_CLIPS}


@dataclass(frozen=True)
class Gate:
    """What one gate saw, with a row for each point.

    A unit switches where its entry of `values` changes sign. In max pooling `values` is the input,
    and `winners` indexes each window's largest entry.
    """

    name: str
    values: Tensor
    winners: Tensor | None = None

    @property
    def smooth(self) -> bool:
        """Whether the operation bends gradually."""
        return self.name in _SMOOTH

    def margins(self) -> tuple[Tensor, Tensor]:
        """Return, at both ends of each gap between rows, what changes sign if a unit switches."""
        left, right = self.values[:-1], self.values[1:]
        if self.winners is None:
            return left, right
        old, new = self.winners[:-1], self.winners[1:]
        return left.gather(1, old) - left.gather(1, new), right.gather(1, old) - right.gather(
            1, new
        )


class _Enough(Exception):
    """Ends a forward pass early."""


class _Watcher(TorchFunctionMode):
    def __init__(self, points: int, only: int | None) -> None:
        super().__init__()
        self.points, self.only, self.count = points, only, 0
        self.gates: list[Gate] = []

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = function.__name__.strip("_")
        tensors = [value for value in [*args, *kwargs.values()] if isinstance(value, Tensor)]
        if name in ("max", "min") and len(tensors) == 2:
            name += "imum"
        # Only what depends on the network's input requires a gradient.
        if (name in _GATES or "max_pool" in name) and any(t.requires_grad for t in tensors):
            if self.only in (None, self.count):
                self.gates.append(self._read(name, function, tensors[0].detach(), args[1:], kwargs))
            if self.only == self.count:
                raise _Enough
            self.count += 1
        return function(*args, **kwargs)

    def _read(self, name: str, function: Any, x: Tensor, args: Any, kwargs: Any) -> Gate:
        if "max_pool" in name:
            _, index = function(x, *args, **{**kwargs, "return_indices": True})
            index, x = index.flatten(2), x.flatten(2)
            offset = x.shape[2] * torch.arange(x.shape[1], device=x.device)[:, None]
            return Gate(name, x.flatten(1).clone(), (index + offset).flatten(1))
        levels: list[Any] = [0, 6] if name == "relu6" else [0]
        if name in _CLIPS:
            named = (v for key, v in kwargs.items() if key not in ("input", "inplace"))
            levels = [v for v in [*args, *named] if v is not None] or levels
        margins = [(x - level).detach().reshape(self.points, -1) for level in levels]
        return Gate(name, torch.cat(margins, dim=1))


def gates(model: nn.Module, x: Tensor, only: int | None = None) -> list[Gate]:
    """Return the gates that the batch `x` passes, in order, or just the one numbered `only`."""
    watcher = _Watcher(len(x), only)
    try:
        with torch.enable_grad():
            x = x.detach().requires_grad_().clone()
            with watcher:
                model(x)
    except _Enough:
        pass
    except RuntimeError as error:
        raise ValueError(
            f"the model does not run on a batch of points of shape {tuple(x.shape[1:])} "
            f"({error}); give each point the shape of one input, without the batch dimension"
        ) from error
    return watcher.gates


def prepare(model: nn.Module, *points: Any) -> tuple[nn.Module, list[Tensor]]:
    """Return a frozen float64 copy of `model` in evaluation mode, and `points` as its inputs."""
    tensors = [torch.atleast_1d(torch.as_tensor(p, dtype=torch.float64)).cpu() for p in points]
    if len({tensor.shape for tensor in tensors}) > 1:
        raise ValueError(f"the points must share a shape, not {[tuple(t.shape) for t in tensors]}")
    if not all(tensor.isfinite().all() for tensor in [*tensors, *model.parameters()]):
        raise ValueError("the points and the model's parameters must be finite")
    frozen = copy.deepcopy(model).cpu().double().eval().requires_grad_(False)
    return frozen, [tensor.detach() for tensor in tensors]
