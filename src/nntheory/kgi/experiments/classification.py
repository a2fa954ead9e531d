"""For the chapter "Classifying images": what the paper's settings do to a layer's weights.

The classifier itself is `shared.Classification`, which the chapter on normalisation uses too.
"""

from torch import Tensor

from nntheory.core.networks import mlp
from nntheory.core.seeds import derive, torch_generator
from nntheory.kgi import initialize_


def gather(inputs: int, seed: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return W₀ and b₀ of a layer of 256 neurons, W after the paper's KGI, and the point x̂."""
    model = mlp([inputs, 256], seed=derive(seed, "layer"))
    weight, bias = (parameter.detach() for parameter in model.parameters())
    before, generator = weight.clone(), torch_generator(derive(seed, "point"))
    point = initialize_(model, bounds=(0, 1), eta=-1, generator=generator).changed["0"].point
    assert point is not None
    return before, bias, weight, point


def remainder(before: Tensor, after: Tensor) -> float:
    """Return ‖W + 0.6 W₀‖/‖W‖, the share of the new weights that is not a rescaling."""
    return ((after + 0.6 * before).norm() / after.norm()).item()
