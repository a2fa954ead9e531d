"""The ReLU perceptron that the classification and spectra tasks share."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from nntheory.kgi._initialize import initialize_


class Centre(nn.Module):
    """Subtracts a fixed mean from the input."""

    mean: Tensor

    def __init__(self, mean: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)

    def forward(self, x: Tensor) -> Tensor:
        return x - self.mean


def linear_layers(widths: Sequence[int]) -> nn.ModuleList:
    if min(widths) < 1:
        raise ValueError(f"every width must be at least 1, not {list(widths)}")
    return nn.ModuleList(nn.Linear(fan_in, fan_out) for fan_in, fan_out in pairwise(widths))


def perceptron(
    layers: nn.ModuleList, method: str, *, inputs: Tensor, eta: float = 1, dropout: float = 0
) -> nn.Sequential:
    """Wire up `layers` as `method` says. KGI acts on them, not on BatchNorm, as in the paper."""
    if "KGI" in method:
        initialize_(layers, bounds=(0, 1), eta=eta)
    model = nn.Sequential()
    if method == "centred input":
        model.append(Centre(inputs.mean(0).cpu()))
    for layer in layers[:-1]:
        model.append(layer)
        if "BatchNorm" in method:
            model.append(nn.BatchNorm1d(len(layer.get_parameter("bias"))))
        model.append(nn.ReLU())
        if dropout:
            model.append(nn.Dropout(dropout))
    return model.append(layers[-1])
