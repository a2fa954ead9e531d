"""The margins of a homogeneous network as a function of one vector θ, with its kinks laid open."""

import math
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nntheory.embedding._map import rebuild
from nntheory.embedding._tracing.calls import Call, is_rectifier, tensors_in

_KINKED = re.compile(r"[gl][te]|sign|a?m(ax|in)(imum)?|\w*max_pool\w+|cl(amp|ip)\w*|sort|topk")


@dataclass(frozen=True)
class Site:
    """One call of z ↦ max(z, 0) + α·min(z, 0)."""

    index: int
    z: Tensor
    alpha: float | Tensor

    @property
    def value(self) -> Tensor:
        return torch.where(self.z > 0, self.z, self.alpha * self.z)


class Margins:
    """qₖ(θ) = yₖΦ(θ; xₖ) in float64, on a private copy of the model in evaluation mode.

    θ holds the trainable parameters, or all of them if none is trainable.
    """

    def __init__(self, model: nn.Module, x: Any, y: Any) -> None:
        self.x, self.y = (torch.as_tensor(_floats(v)).detach().cpu().clone() for v in (x, y))
        self.x = self.x.double() if self.x.is_floating_point() else self.x
        self.y = self.y.double().ravel()
        if self.x.ndim == 0 or len(self.x) != len(self.y) or len(self.y) == 0:
            raise ValueError(
                f"x and y need one entry for each sample, not shapes {tuple(self.x.shape)} "
                f"and {tuple(self.y.shape)}"
            )
        if not (self.y.abs() == 1).all():
            raise ValueError("the labels must be −1 or +1; for labels 0 and 1, pass 2·y − 1")
        self.model = rebuild(model, {}).cpu().double().eval()
        if not any(isinstance(module, nn.Embedding) for module in model.modules()):
            self.x = self.x.double()
        named = dict(self.model.named_parameters())
        self.parameters = {name: p for name, p in named.items() if p.requires_grad} or named
        if not self.parameters:
            raise ValueError("the model has no parameters")
        self.theta = torch.cat([p.detach().ravel() for p in self.parameters.values()])
        if not (self.theta.isfinite().all() and self.x.isfinite().all()):
            raise ValueError("the parameters and the inputs must be finite")
        self.opened: set[int] | None = None
        self.order = self._order()
        self.opened = self._survey()

    def __call__(
        self,
        theta: Tensor,
        activate: Callable[[Site], Tensor] = lambda site: site.value,
        rows: Tensor | slice = slice(None),
    ) -> Tensor:
        """Return the margins of the samples `rows`, with `activate` in place of each rectifier."""
        return self._run(theta, rows, _Rectifiers(activate, len(self.y[rows]), self.opened))

    def _run(self, theta: Tensor, rows: Tensor | slice, rectifiers: "_Rectifiers") -> Tensor:
        x, tensors = self.x[rows].clone(), self.unflatten(theta)
        with rectifiers:
            output = torch.func.functional_call(self.model, tensors, (x,))
        if not isinstance(output, Tensor) or output.numel() != len(x):
            raise ValueError(
                "the model must return one number for each sample, whose sign is its class"
            )
        return self.y[rows] * output.ravel()

    def unflatten(self, theta: Tensor) -> dict[str, Tensor]:
        """Return θ as named tensors."""
        pieces = theta.split([p.numel() for p in self.parameters.values()])
        named = zip(self.parameters.items(), pieces, strict=True)
        return {name: piece.view(p.shape) for (name, p), piece in named}

    def draw(self, generator: torch.Generator) -> Tensor:
        """Return random parameters with variance 1 over the fan-in."""
        return torch.cat(
            [
                torch.randn(p.numel(), generator=generator, dtype=torch.float64)
                / math.sqrt(math.prod(p.shape[1:]))
                for p in self.parameters.values()
            ]
        )

    @torch.enable_grad()
    def _survey(self) -> set[int]:
        """Return the rectifiers that have a row for each sample, and warn of any other kinks.

        Two batch sizes tell the samples' axis from another that happens to be as long.
        """
        opened, hidden = [], set()
        for count in 2, 3:
            rectifiers = _Rectifiers(lambda site: site.value, count, None)
            self._run(self.theta.clone().requires_grad_(), torch.arange(count) * 0, rectifiers)
            opened.append(rectifiers.opened)
            hidden |= rectifiers.hidden
        if hidden:
            warnings.warn(
                f"the kinks of {sorted(hidden)} are not examined, so the residual may be too "
                "large; use relu, leaky_relu, maximum or max pooling, with the samples on axis 0",
                stacklevel=5,
            )
        return opened[0] & opened[1]

    @torch.no_grad()
    def _order(self) -> float:
        """Return L in Φ(cθ) = cᴸΦ(θ). Random parameters expose a bias that happens to be zero."""
        generator, orders = torch.Generator().manual_seed(0), []
        for theta in [self.theta, *(self.draw(generator) for _ in range(8))]:
            try:
                q = self(theta)
            except (RuntimeError, TypeError) as error:
                raise ValueError(f"the model does not run on x in float64: {error}") from error
            if q.any():
                order = round(float((self(2 * theta).norm() / q.norm()).log2()), 6)
                mismatch = (self(0.3 * theta) / 0.3**order - q).norm() / q.norm()
                orders.append(order if mismatch < 1e-9 else math.nan)
        if not orders:
            raise ValueError("the model gives 0 on every sample, whatever its parameters")
        if not all(order == orders[0] > 0 for order in orders):
            raise ValueError(
                "the model is not homogeneous: Φ(cθ) ≠ cᴸΦ(θ). Use ReLU or leaky ReLU, with no "
                "bias after the first layer, no normalisation and no skip connection"
            )
        return orders[0]


def _floats(values: Any) -> Any:
    """Read a list in float64, where torch would round it to float32."""
    return torch.tensor(values, dtype=torch.float64) if isinstance(values, list | tuple) else values


class _Rectifiers(TorchFunctionMode):
    """Hands every piecewise linear activation, max pooling included, to `activate`.

    Activations are numbered as they run. Those in `allowed` (None for all) that have a row for each
    sample are handed over and noted in `opened`. `hidden` names the kinked functions that are not.
    """

    def __init__(
        self, activate: Callable[[Site], Tensor], samples: int, allowed: set[int] | None
    ) -> None:
        super().__init__()
        self.activate, self.samples, self.allowed = activate, samples, allowed
        self.seen = self.count = 0
        self.opened: set[int] = set()
        self.hidden: set[str] = set()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        call = Call(func, name.strip("_"), args, kwargs or {})
        alpha = _negative_slope(call)
        if alpha is not None and self.opens(call.input):
            in_place = name.endswith("_") or call.kwargs.get("inplace")
            z = call.input.clone() if in_place else call.input
            result = self.rectify(z, alpha)
            return call.input.copy_(result) if in_place else result
        result = func(*args, **call.kwargs)
        other = call.argument(1, "other")
        if name in {"max", "maximum"} and isinstance(other, Tensor) and self.opens(result):
            return self.maximum(call.input, other)
        if (windows := _windows(call, result)) and self.opens(result):
            result = call.input
            for dim, picks in windows.items():  # one axis at a time
                result = reduce(self.maximum, (result.index_select(dim, at) for at in picks))
        elif alpha is not None or _KINKED.fullmatch(call.name):
            self.hidden |= {call.name for t in tensors_in((args, call.kwargs)) if t.requires_grad}
        return result

    def opens(self, tensor: Tensor) -> bool:
        self.seen += 1
        allowed = self.allowed is None or self.seen in self.allowed
        if allowed and tensor.shape[:1] == (self.samples,):
            self.opened.add(self.seen)
        return self.seen in self.opened

    def rectify(self, z: Tensor, alpha: float | Tensor) -> Tensor:
        self.count += 1
        return self.activate(Site(self.count - 1, z, alpha))

    def maximum(self, first: Tensor, second: Tensor) -> Tensor:
        """Return max(a, b) as a + ReLU(b − a), so that a tie is a kink."""
        return first + self.rectify(second - first, 0.0)


def _windows(call: Call, result: Tensor) -> dict[int, list[Tensor]]:
    """For each axis of a max pooling, return the k-th position of every window, for each k."""
    if not re.fullmatch(r"(adaptive_)?max_pool\dd", call.name):
        return {}
    rank, windows = int(call.name[-2]), {}
    for dim in range(-rank, 0):
        length, count = call.input.shape[dim], result.shape[dim]
        places = torch.arange(count)
        if call.name.startswith("adaptive"):
            starts, ends = places * length // count, ((places + 1) * length - 1) // count
            windows[dim] = [(starts + k).minimum(ends) for k in range((ends - starts).max() + 1)]
            continue
        size = call.argument(1, "kernel_size")
        settings = [size, call.argument(2, "stride") or size, call.argument(3, "padding", 0)]
        settings.append(call.argument(4, "dilation", 1))
        size, stride, padding, dilation = (int(torch.tensor(s).expand(rank)[dim]) for s in settings)
        if dilation != 1:
            return {}
        windows[dim] = [(places * stride - padding + k).clamp(0, length - 1) for k in range(size)]
    return windows


def _negative_slope(call: Call) -> float | Tensor | None:
    if call.name == "leaky_relu":
        return call.argument(1, "negative_slope", 0.01)
    if call.name == "prelu":
        return call.argument(1, "weight").view(-1, *[1] * (call.input.ndim - 2))
    if call.name == "abs":
        return -1.0
    return 0.0 if is_rectifier(call) else None
