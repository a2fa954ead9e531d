"""A DeepONet that returns its derivatives in space along with its values."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nntheory.kgi.applications._perceptron import linear_layers


class Jet(NamedTuple):
    """A function's values, its gradient (with the directions as the first axis) and its Laplacian.

    Carrying these forward takes one pass, where autograd would go back twice for each input
    function, output and direction.
    """

    value: Tensor
    gradient: Tensor
    laplacian: Tensor

    def times(self, other: "Jet") -> "Jet":
        cross = (self.gradient * other.gradient).sum(0)
        return Jet(
            self.value * other.value,
            self.gradient * other.value + self.value * other.gradient,
            self.laplacian * other.value + 2 * cross + self.value * other.laplacian,
        )

    def tanh(self) -> "Jet":
        value = self.value.tanh()
        slope = 1 - value * value
        bend = self.laplacian - 2 * value * self.gradient.square().sum(0)
        return Jet(value, slope * self.gradient, slope * bend)


def ramp(points: Tensor, axis: int, *, closed: bool = False) -> Jet:
    """Return s, or s(1 − s) if `closed`, for the coordinate s; shaped to multiply a field."""
    s = points[:, axis]
    gradient = s.new_zeros(points.shape[1], 1, len(s))
    gradient[axis] = 1 - 2 * s if closed else 1
    return Jet(s * (1 - s) if closed else s, gradient, torch.full_like(s, -2 if closed else 0))


class OperatorNetwork(nn.Module):
    """Fields Σₖ branchₖ(f)·trunkₖ(x) + offset, with tanh, Glorot's normal weights and zero biases.

    The fields share the trunk, and each has its own coefficients from the branch's last layer.
    """

    def __init__(self, sensors: int, dimension: int, fields: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.branch = linear_layers([sensors, *widths[:-1], fields * widths[-1]])
        self.trunk = linear_layers([dimension, *widths])
        self.offsets = nn.Parameter(torch.zeros(fields))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, functions: Tensor, points: Tensor) -> list[Jet]:
        """Return a jet for each field, whose values are functions × points."""
        *hidden, last = self.branch
        for layer in hidden:
            functions = layer(functions).tanh()
        coefficients = last(functions).chunk(len(self.offsets), dim=1)

        directions = torch.eye(points.shape[1]).to(points)[:, None].repeat(1, len(points), 1)
        basis = Jet(points, directions, torch.zeros_like(points))
        for layer in self.trunk:
            weight = layer.get_parameter("weight").T
            basis = Jet(
                layer(basis.value), basis.gradient @ weight, basis.laplacian @ weight
            ).tanh()
        return [
            Jet(c @ basis.value.T + offset, (basis.gradient @ c.T).mT, c @ basis.laplacian.T)
            for c, offset in zip(coefficients, self.offsets, strict=True)
        ]
