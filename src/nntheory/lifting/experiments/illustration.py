"""The chapter "The paper's illustration, redrawn": one tanh neuron, and a line of samples ε(t)."""

import torch
from torch import Tensor

from nntheory.lifting.experiments.shared import Example, phi, tanh_network

W_BAR = 1.0258
_INPUTS = (0.25, 1.0, 4.0, 16.0)
_PRINTED = ((1.0, -0.5835, 0.3, -0.1), (-6.0689, 3.5621, -0.3, -0.9))  # ε(0), then dε/dt
_SWAPPED = 3.5261


def residual_line(values: str) -> Tensor:
    """Return the rows ε(0) and dε/dt.

    `values` is "printed"; "swapped", with 3.5261 for 3.5621; or "solved", with the first two
    entries of each row solved again from the last two, so that the narrow network is critical.
    """
    line = torch.tensor(_PRINTED, dtype=torch.float64)
    if values == "swapped":
        line[1, 1] = _SWAPPED
    elif values == "solved":
        x = line.new_tensor(_INPUTS)
        jacobian = torch.stack([torch.tanh(W_BAR * x), x / torch.cosh(W_BAR * x) ** 2])
        line[:, :2] = torch.linalg.solve(jacobian[:, :2], -jacobian[:, 2:] @ line[:, 2:].T).T
    elif values != "printed":
        raise ValueError(f"values must be printed, swapped or solved, not {values!r}")
    return line


def illustration(t: float, values: str = "solved") -> Example:
    """Return the narrow network θ = (1, w̄) with the targets y = tanh(w̄x) − ε(t)."""
    start, slope = residual_line(values)
    x = start.new_tensor(_INPUTS)[:, None]
    return Example(tanh_network(1, W_BAR), x, torch.tanh(W_BAR * x) - (start + t * slope)[:, None])


def split_field(example: Example, total: Tensor) -> Tensor:
    """Return (∂R/∂a₁, (1/a₁)·∂R/∂w₁), stacked, at w₁ = w₂ = w̄ and a₁ + a₂ = `total`."""
    x, y = example.x[:, 0], example.y[:, 0]
    value = torch.tanh(W_BAR * x)
    residual = total[..., None] * value - y
    return 2 * torch.stack([residual @ value, residual @ (x * (1 - value**2))])


def root_curve(values: str, w: Tensor) -> Tensor:
    """Return the t for which φ(t, w) = 0 at each w ≠ 0; φ is affine in t, so there is one."""
    at_zero = phi(illustration(0, values), w)
    return at_zero / (at_zero - phi(illustration(1, values), w))
