"""The operations at which a network bends, seen as it runs.

A gate is one call of such an operation. Calls are watched rather than modules, so that
`torch.relu(x)` in a `forward` counts as much as `nn.ReLU`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nntheory.core.arrays import as_tensor
from nntheory.core.inputs import Unsupported
from nntheory.core.models import Sandbox

_SMOOTH = {"tanh", "sigmoid", "gelu", "silu", "softplus", "mish", "elu", "selu", "celu"}
_SMOOTH |= {"softsign", "log_sigmoid", "hardswish", "tanhshrink"}
# These switch at fixed levels, and the next at levels given as arguments.
_FIXED = {name: [0] for name in ["relu", "leaky_relu", "prelu", "rrelu", "abs", *_SMOOTH]}
_FIXED |= {"relu6": [0, 6], "hardsigmoid": [-3, 3]}
_CLIPS = {"hardtanh", "clamp", "clip", "clamp_min", "clamp_max", "maximum", "minimum"}
_CLIPS |= {"gt", "ge", "lt", "le"}  # as in torch.where(x > 0, x, 0.1 * x)
_EXTREMES = {"max": 1, "amax": 1, "min": -1, "amin": -1}
_GATES = {*_FIXED, *_CLIPS, *_EXTREMES, "threshold", "softshrink"}
_POINTWISE = (
    "the model must treat each point alone, with the batch as the first dimension throughout; look "
    "for batch statistics, dropout left on, a state that it keeps, or batch_first=False"
)
_BLOCK_BYTES = 2**23  # what the layers of one pass may compute between them


@dataclass(frozen=True)
class Gate:
    """What one gate saw, with a row for each point.

    A unit switches where its entry of `values` changes sign. In max pooling, or a maximum over an
    axis, `values` is the input and `winners` indexes each window's largest entry.
    """

    name: str
    values: Tensor
    winners: Tensor | None = None

    @property
    def smooth(self) -> bool:
        """Whether the operation is curved, and so not piecewise linear."""
        return self.name in _SMOOTH

    def margins(self) -> tuple[Tensor, Tensor]:
        """Return, at both ends of each gap between rows, what changes sign if a unit switches."""
        left, right = self.values[:-1], self.values[1:]
        if self.winners is None:
            return left, right
        old, new = self.winners[:-1], self.winners[1:]
        before, after = (side.gather(1, old) - side.gather(1, new) for side in (left, right))
        return before, after


class _Enough(Exception):
    """Ends a forward pass early."""


class _Watcher(TorchFunctionMode):
    def __init__(self, points: int, only: int | None) -> None:
        super().__init__()
        self.points, self.only, self.count = points, only, 0
        self.gates: list[Gate] = []
        self.bytes = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = function.__name__.strip("_")
        tensors = [value for value in [*args, *kwargs.values()] if isinstance(value, Tensor)]
        if name in ("max", "min") and len(tensors) == 2:
            name += "imum"
        real = any(t.is_floating_point() for t in tensors)
        bends = real and (name in _GATES or "max_pool" in name)
        if bends and torch._C._are_functorch_transforms_active():
            raise Unsupported(f"the model calls {name} inside torch.func, which hides its input")
        # Only what depends on the network's input requires a gradient.
        if bends and any(t.requires_grad for t in tensors):
            if not any(t.numel() % self.points == 0 for t in tensors):
                raise Unsupported(_POINTWISE)
            if self.only in (None, self.count):
                self.gates.append(self._read(name, function, tensors[0].detach(), args[1:], kwargs))
            if self.only == self.count:
                raise _Enough
            self.count += 1
        result = function(*args, **kwargs)
        if isinstance(result, Tensor) and result.requires_grad:
            self.bytes += result.numel() * result.element_size()
        return result

    def _read(self, name: str, function: Any, x: Tensor, args: Any, kwargs: Any) -> Gate:
        options = [*args, *(v for key, v in kwargs.items() if key not in ("input", "inplace"))]
        if "max_pool" in name:
            _, index = function(x, *args, **{**kwargs, "return_indices": True})
            axes = int(name.partition("max_pool")[2][0])
            return self._windows(name, x.flatten(-axes).clone(), index.flatten(-axes))
        if name in _EXTREMES:
            over = args[0] if args else kwargs.get("dim", kwargs.get("axis", range(x.ndim)))
            over = (over,) if isinstance(over, int) else tuple(over)
            x = x.movedim(over, tuple(range(-len(over), 0))).flatten(-len(over)) * _EXTREMES[name]
            return self._windows(name, x, x.argmax(-1, keepdim=True))
        levels: list[Any]
        if name == "threshold":
            levels = options[:1]
        elif name == "softshrink":
            level = options[0] if options else 0.5
            levels = [-level, level]
        else:
            levels = _FIXED.get(name) or [v for v in options if v is not None] or [0]
        margins = [(x - level).detach().reshape(self.points, -1) for level in levels]
        return Gate(name, torch.cat(margins, dim=1))

    def _windows(self, name: str, x: Tensor, index: Tensor) -> Gate:
        """Return the gate whose winners are `index`, along the last axis of `x`."""
        x, index = (part.reshape(self.points, -1, part.shape[-1]) for part in (x, index))
        offset = x.shape[2] * torch.arange(x.shape[1])[:, None]
        return Gate(name, x.flatten(1), (index + offset).flatten(1))


def gates(model: Sandbox, x: Tensor, only: int | None = None) -> list[Gate]:
    """Return the gates that the batch `x` passes, in order, or just the one numbered `only`."""
    return _watch(model, x, only).gates


def block_size(model: Sandbox, x: Tensor) -> int:
    """Return how many points like those of `x` to pass at once, so that memory stays small."""
    return max(4, _BLOCK_BYTES * len(x) // (x.nbytes + _watch(model, x, None).bytes))


def _watch(model: Sandbox, x: Tensor, only: int | None) -> _Watcher:
    watcher = _Watcher(len(x), only)
    try:
        with torch.enable_grad():
            x = x.detach().requires_grad_().clone()
            model.run(lambda: model.model(x), watcher=watcher)
    except _Enough:
        pass
    except Unsupported:
        raise
    except (RuntimeError, TypeError, IndexError, ValueError, AssertionError) as error:
        raise ValueError(
            f"the model does not run on a batch of real points of shape {tuple(x.shape[1:])}, each "
            f"of which stands for one input without its batch dimension: {error}"
        ) from error
    return watcher


def require_readable(model: Sandbox, x: Tensor) -> None:
    """Refuse a model with no gate, or whose gates at the points `x` depend on the batch."""
    if not gates(model, x):
        raise ValueError("the model calls no activation function that is known here")
    require_pointwise(model, x)


def require_pointwise(model: Sandbox, x: Tensor) -> None:
    """Refuse a model whose gates at the points `x` depend on the batch, or on the call."""
    for whole, part in zip(gates(model, x), gates(model, x[1:]), strict=True):
        if whole.values[1:].shape != part.values.shape or not whole.values[1:].allclose(
            part.values
        ):
            raise ValueError(_POINTWISE)


def prepare(model: nn.Module, **points: Any) -> tuple[Sandbox, list[Tensor]]:
    """Return a frozen float64 copy of `model` in evaluation mode, and `points` as its inputs."""
    box = Sandbox(model, device="cpu")
    tensors = [
        torch.atleast_1d(as_tensor(point, name, finite=True).cpu().double())
        for name, point in points.items()
    ]
    if len({tensor.shape for tensor in tensors}) > 1:
        raise ValueError(f"the points must share a shape, not {[tuple(t.shape) for t in tensors]}")
    if not all(parameter.isfinite().all() for parameter in box.model.parameters()):
        raise ValueError("the model's parameters must be finite")
    for module in box.model.modules():
        graph = str(getattr(module, "inlined_graph", ""))
        if any(f"aten::{name}" in graph for name in (*_FIXED, "hardtanh", "clamp", "max")):
            raise ValueError("TorchScript hides the model's activations; pass the plain module")
    for parameter in box.model.parameters():
        parameter.requires_grad_(False)
    return box, tensors
