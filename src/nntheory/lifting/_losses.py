"""Losses that vanish, with their slope, only where the output equals the target.

Called on tensors, each gives the summed loss R. Its methods work on Arb's balls, one entry at a
time: `value` is ℓ(p, q), `slope` is ∂ℓ/∂p, and `target` is the q that gives p a chosen slope.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from flint import arb
from torch import Tensor
from torch.nn.functional import logsigmoid


def _check_shapes(output: Tensor, y: Tensor) -> None:
    if output.shape != y.shape:
        raise ValueError(
            f"the output on x has the shape {tuple(output.shape)} and y has {tuple(y.shape)}; "
            "give one target for each output"
        )


def _power(base: Any, exponent: int) -> Any:
    # Arb's own power is NaN on a ball that contains zero.
    result = arb(1)
    for _ in range(exponent):
        result *= base
    return result


@dataclass(frozen=True)
class PowerLoss:
    """R = Σ (H − y)ˢ for an even power s, with no factor ½ and no mean.

    >>> PowerLoss(4)(torch.tensor([1.0, 2.0]), torch.zeros(2)).item()
    17.0
    """

    power: int = 2

    def __post_init__(self) -> None:
        if not isinstance(self.power, Real) or self.power < 2 or self.power % 2:
            raise ValueError(f"power must be an even integer, 2 or more, not {self.power!r}")
        object.__setattr__(self, "power", int(self.power))

    def __call__(self, output: Tensor, y: Tensor) -> Tensor:
        _check_shapes(output, y)
        return ((output - y) ** self.power).sum()

    def value(self, output: Any, target: Any) -> Any:
        return _power(output - target, self.power)

    def slope(self, output: Any, target: Any) -> Any:
        return self.power * _power(output - target, self.power - 1)

    def target(self, output: Any, slope: Any) -> Any:
        ratio, degree = slope / self.power, self.power - 1
        if degree == 1 or ratio.is_zero():
            return output - ratio
        if ratio.contains(0):
            return output - arb(0, ratio.abs_upper().root(degree).upper())
        return output - ratio.sgn() * abs(ratio).root(degree)


@dataclass(frozen=True)
class KLLoss:
    """R = Σ q·ln(q/p) + (1 − q)·ln((1 − q)/(1 − p)), for soft labels q.

    This is the binary cross-entropy less the entropy of q, so that it is zero at p = q. As in the
    paper p is the output itself, which must lie in (0, 1); with `logits`, p is its sigmoid.

    >>> round(KLLoss()(torch.tensor([0.5]), torch.tensor([1.0])).item(), 4)
    0.6931
    """

    logits: bool = False

    def __call__(self, output: Tensor, y: Tensor) -> Tensor:
        _check_shapes(output, y)
        if ((y < 0) | (y > 1)).any():
            raise ValueError("the KL loss needs targets between 0 and 1")
        if self.logits:
            log_p, log_not_p = logsigmoid(output), logsigmoid(-output)
        else:
            log_p, log_not_p = output.log(), (-output).log1p()
        entropy = -torch.xlogy(y, y) - torch.xlogy(1 - y, 1 - y)
        return (-y * log_p - (1 - y) * log_not_p - entropy).sum()

    def _probability(self, output: Any) -> Any:
        return 1 / (1 + (-output).exp()) if self.logits else output

    def value(self, output: Any, target: Any) -> Any:
        p, q = self._probability(output), target
        return q * (q / p).log() + (1 - q) * ((1 - q) / (1 - p)).log()

    def slope(self, output: Any, target: Any) -> Any:
        p = self._probability(output)
        return p - target if self.logits else (p - target) / (p * (1 - p))

    def target(self, output: Any, slope: Any) -> Any:
        p = self._probability(output)
        if p <= 0 or p >= 1:
            raise ValueError(
                f"the KL loss reads outputs as probabilities, and one is {float(p):.3g}; "
                "use KLLoss(logits=True)"
            )
        q = p - slope if self.logits else p - slope * p * (1 - p)
        return q if 0 < q < 1 else arb.nan()


def require_exact(loss: Any) -> None:
    """Refuse a loss that has no formulas for interval arithmetic."""
    if not all(hasattr(loss, method) for method in ("value", "slope", "target")):
        raise ValueError(f"loss must be a PowerLoss or a KLLoss here, not {loss!r}")


Loss = PowerLoss | KLLoss
SQUARED = PowerLoss(2)
