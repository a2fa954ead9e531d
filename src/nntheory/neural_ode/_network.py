"""The weights and the vector field that a Neural ODE and its ResNet share."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from nntheory.core.arguments import as_count
from nntheory.core.arrays import as_tensor
from nntheory.core.seeds import torch_generator
from nntheory.neural_ode._activations import Activation, activation_function
from nntheory.neural_ode._errors import all_finite, require_positive, require_scales

_IN_PLACE = "the activation would overwrite the state; use inplace=False, or relu for relu_"


class ScaledLinear(nn.Module):
    """The map z ↦ σWz/√(fan-in), with W drawn from N(0, 1): the NTK parameterisation."""

    def __init__(self, fan_in: int, fan_out: int, sigma: float, generator: torch.Generator) -> None:
        super().__init__()
        self.scale = sigma / math.sqrt(fan_in)
        self.weight = nn.Parameter(
            torch.randn(fan_out, fan_in, generator=generator, dtype=torch.float64)
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self.scale * nn.functional.linear(rows, self.weight)


class Network(nn.Module):
    """The weights U, W and v, and the three maps that they define.

        h(0) = σ_u U x/√d,    dh/dt = A φ(h) on [0, T],    f(x) = σ_v vᵀφ(h(T))/√n

    Here A = σ_w W/√n, d is `inputs`, n is `width` and T is `horizon`; every weight starts as
    N(0, 1). Wrap a network in `NeuralODE` or `TiedResNet` to evaluate it: the wrappers share its
    parameters. They map N × d inputs to N numbers, or to N × `outputs` if that is given.

    `activation` is a name ("softplus", "relu", "tanh", "gelu", "erf", "quadratic", "identity", …)
    or an entrywise function. `form="post"` puts it after the matrix: dh/dt = φ(Ah).
    `nonlinearity(z, t)` replaces φ inside the vector field; it may depend on the time and mix the
    units of a row, but must treat each row on its own.

    >>> network = Network(inputs=3, width=8, activation="tanh", seed=0)
    >>> [tuple(weight.shape) for weight in network.parameters()]
    [(8, 3), (8, 8), (1, 8)]
    """

    def __init__(
        self,
        inputs: int,
        width: int,
        outputs: int | None = None,
        *,
        activation: Activation,
        seed: int,
        horizon: float = 1,
        sigma_u: float = 1,
        sigma_w: float = 1,
        sigma_v: float = 1,
        form: Literal["pre", "post"] = "pre",
        nonlinearity: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        inputs, width = as_count(inputs, "inputs"), as_count(width, "width")
        outputs = None if outputs is None else as_count(outputs, "outputs")
        require_positive(horizon=horizon)
        require_scales(sigma_u=sigma_u, sigma_w=sigma_w, sigma_v=sigma_v)
        if form not in ("pre", "post"):
            raise ValueError(f"form must be 'pre' or 'post', not {form!r}")
        self.inputs, self.outputs, self.horizon = inputs, outputs, float(horizon)
        self.form, self.nonlinearity = form, nonlinearity
        self.activation = activation_function(activation)
        if getattr(self.activation, "inplace", False):
            raise ValueError(_IN_PLACE)
        generator = torch_generator(seed)
        self.u = ScaledLinear(inputs, width, sigma_u, generator)
        self.w = ScaledLinear(width, width, sigma_w, generator)
        self.v = ScaledLinear(width, outputs or 1, sigma_v, generator)

    def embed(self, x: Tensor | ArrayLike) -> Tensor:
        """Return h(0) for the rows of `x`."""
        if not isinstance(x, Tensor) or x.is_inference() or x.is_sparse or x.is_complex():
            x = as_tensor(x, "x")  # any other tensor keeps its history
        if x.ndim != 2 or len(x) == 0 or x.shape[1] != self.inputs:
            raise ValueError(f"x must have shape (samples, {self.inputs}), not {tuple(x.shape)}")
        rows = x.to(next(self.u.parameters()))
        if not all_finite(rows):
            raise ValueError(
                f"x is too large for {rows.dtype}; scale it down"
                if all_finite(x)
                else "x holds NaN or infinity; remove or fill in those entries"
            )
        return self.u(rows)

    def field(self, time: Tensor, state: Tensor) -> Tensor:
        """Return dh/dt."""
        if self.form == "pre":
            return self.w(self._bend(state, time))
        return self._bend(self.w(state), time)

    def read(self, state: Tensor) -> Tensor:
        """Return the outputs for the final state h(T)."""
        values = self.v(self.activation(state))
        return values[:, 0] if self.outputs is None else values

    def _bend(self, values: Tensor, time: Tensor) -> Tensor:
        version = _version(values)
        rule = self.nonlinearity
        bent = self.activation(values) if rule is None else rule(values, time)
        if _version(values) != version:
            raise ValueError(_IN_PLACE)
        return bent


def _version(values: Tensor) -> int:
    """Count the writes to `values`. Inference mode keeps no count."""
    return 0 if values.is_inference() else values._version
