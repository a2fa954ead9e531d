"""The margins of a homogeneous network as a function of one vector θ, with its kinks laid open."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from nntheory.embedding._map import rebuild
from nntheory.embedding._tracing.probe import Call, is_rectifier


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
        self.x, self.y = (torch.as_tensor(_floats(values)).detach().cpu() for values in (x, y))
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
        self.order = self._order()

    def __call__(
        self,
        theta: Tensor,
        activate: Callable[[Site], Tensor] = lambda site: site.value,
        rows: Tensor | slice = slice(None),
    ) -> Tensor:
        """Return the margins of the samples `rows`, with `activate` in place of each rectifier."""
        x, tensors = self.x[rows].clone(), self.unflatten(theta)
        with _Rectifiers(activate, len(x)):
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
    """Hands every piecewise linear activation, max pooling included, to `activate`."""

    def __init__(self, activate: Callable[[Site], Tensor], samples: int) -> None:
        super().__init__()
        self.activate, self.samples, self.count = activate, samples, 0

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        call = Call(func, name.strip("_"), args, kwargs or {})
        alpha = _negative_slope(call)
        if alpha is not None and call.input.shape[:1] == (self.samples,):
            in_place = name.endswith("_") or call.kwargs.get("inplace")
            z = call.input.clone() if in_place else call.input
            result = self.rectify(z, alpha)
            return call.input.copy_(result) if in_place else result
        result = func(*args, **call.kwargs)
        if name in {"max_pool1d", "max_pool2d", "max_pool3d"}:
            return self.max_pool(call, result)
        return result

    def rectify(self, z: Tensor, alpha: float | Tensor) -> Tensor:
        self.count += 1
        return self.activate(Site(self.count - 1, z, alpha))

    def max_pool(self, call: Call, result: Tensor) -> Tensor:
        """Pool one axis at a time with max(a, b) = a + ReLU(b − a), so that a tie is a kink."""
        rank, size = int(call.name[-2]), call.argument(1, "kernel_size")
        settings = size, call.argument(2, "stride") or size, call.argument(3, "padding", 0)
        sizes, strides, paddings = (torch.tensor(s).expand(rank).tolist() for s in settings)
        if (torch.tensor(call.argument(4, "dilation", 1)) != 1).any():
            return result
        pooled = call.input
        for dim in range(-rank, 0):
            starts = torch.arange(result.shape[dim]) * strides[dim] - paddings[dim]
            last = pooled.shape[dim] - 1
            pooled, *rest = (
                pooled.index_select(dim, (starts + k).clamp(0, last)) for k in range(sizes[dim])
            )
            for other in rest:
                pooled = pooled + self.rectify(other - pooled, 0.0)
        return pooled


def _negative_slope(call: Call) -> float | Tensor | None:
    if call.name == "leaky_relu":
        return call.argument(1, "negative_slope", 0.01)
    if call.name == "prelu":
        return call.argument(1, "weight").view(-1, *[1] * (call.input.ndim - 2))
    if call.name == "abs":
        return -1.0
    return 0.0 if is_rectifier(call) else None
