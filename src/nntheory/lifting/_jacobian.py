"""The Jacobian of a network in interval arithmetic, without the rows that repeat others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb, arb_mat
from torch import Tensor, nn

from nntheory.lifting._balls import (
    Balls,
    balls,
    derivatives,
    each,
    independent_columns,
    is_odd,
    matrix,
)
from nntheory.lifting._network import HypothesisError, up_to_sign

MAX_ENTRIES = 1_000_000


@dataclass(frozen=True)
class Linearisation:
    """A network on n inputs, at Arb's current precision."""

    outputs: Balls  # n × D
    features: Balls  # what the last hidden layer reads, n × its fan-in
    jacobian: Balls  # rows × nD, spanning the same space as the rows ∂H/∂θ

    def require_kernel(self) -> None:
        """Raise `HypothesisError` unless counting shows that the Jacobian has a kernel."""
        (rows, columns), (samples, outputs) = self.jacobian.shape, self.outputs.shape
        if columns <= rows:
            raise HypothesisError(
                f"too few samples: the gradient sets {rows} conditions on {columns} residuals, so "
                f"this construction needs n ≥ {rows // outputs + 1}, not {samples}"
            )


def twins(rows: Tensor, activation: nn.Module) -> list[list[int]]:
    """Group the indices of equal rows, and of opposite ones if the activation is odd."""
    groups: dict[tuple[float, ...], list[int]] = {}
    for index, row in enumerate(rows.tolist()):
        groups.setdefault(up_to_sign(row) if is_odd(activation) else tuple(row), []).append(index)
    return list(groups.values())


def linearise(
    weights: Sequence[Tensor], activation: nn.Module, x: Tensor, *, degenerate: bool = False
) -> Linearisation:
    """Backpropagate on balls, leaving out each row that structure shows to be redundant.

    Intervals cannot prove that two rows are equal, so this is read from the exact weights: twin
    neurons have one output, and the gradients of their incoming weights are linear in their
    outgoing ones. `degenerate` adds the rows ∇φ of each idle neuron of the last hidden layer.
    """
    outputs = len(weights[-1])
    size = sum(weight.numel() for weight in weights) * len(x) * outputs
    if size > MAX_ENTRIES:
        raise ValueError(
            f"the Jacobian would have {size:,} entries, and interval arithmetic is limited to "
            f"{MAX_ENTRIES:,}; use fewer samples or a smaller network"
        )
    exact = [balls(weight) for weight in weights]
    values, slopes = [balls(x)], []
    for weight in exact[:-1]:
        value, slope = derivatives(activation, values[-1] @ weight.T, 1)
        values.append(value)
        slopes.append(slope[:, None, :])
    groups = [twins(weight, activation) for weight in weights[:-1]]
    sources = [independent_columns(values[0])] + [[group[0] for group in g] for g in groups]

    identity = np.broadcast_to(each(arb, np.eye(outputs)), (len(x), outputs, outputs))
    signal = identity  # n × D × width: the derivative of H in a layer's pre-activations
    rows = [signal[..., k] * values[-1][:, [j]] for k in range(outputs) for j in sources[-1]]
    for layer in reversed(range(len(slopes))):
        outgoing = exact[layer + 1]
        signal = (signal @ outgoing) * slopes[layer]
        for group in groups[layer]:
            idle = not weights[layer + 1][:, group].any(0).all()
            if degenerate and idle and layer == len(slopes) - 1:
                kept = [identity[..., k] * slopes[layer][..., group[0]] for k in range(outputs)]
            else:
                kept = [signal[..., group[k]] for k in independent_columns(outgoing[:, group])]
            rows += [one * values[layer][:, [j]] for one in kept for j in sources[layer]]
    rows = [row for row in rows if not all(entry.is_zero() for entry in row.flat)]
    jacobian = np.array(rows, dtype=object).reshape(len(rows), len(x) * outputs)
    return Linearisation(values[-1] @ exact[-1].T, values[-2], jacobian)


def project(jacobian: Balls, vector: Balls, ridge: float = 0.0) -> Balls:
    """Return v − Jᵀ(JJᵀ)⁻¹Jv, the nearest point to v in the kernel of J.

    With no ridge this is a proved enclosure, and NaN unless the rows are shown to be independent.
    A ridge gives up the proof, and copes with dependent rows.
    """
    if len(jacobian) == 0:
        return vector
    scales = each(lambda entry: entry.abs_upper(), jacobian).max(axis=1, keepdims=True)
    rows, column = matrix(jacobian / scales), matrix(vector.reshape(-1, 1))
    gram = rows * rows.transpose() + arb_mat(len(jacobian), len(jacobian), arb(ridge))
    solution = gram.solve(rows * column, nonstop=True, algorithm="approx" if ridge else None)
    nearest = column - rows.transpose() * solution
    return np.array(nearest.entries(), dtype=object).reshape(vector.shape)
