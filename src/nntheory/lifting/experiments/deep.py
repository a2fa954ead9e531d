"""The chapter "Deep networks, several outputs": the lift by twins, and its witnesses."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from nntheory.core.progress import track
from nntheory.lifting._certify import SaddleCertificate, certify_saddle
from nntheory.lifting._embeddings import zero_output_lift
from nntheory.lifting._network import HypothesisError, parts


def twin_lift(model: nn.Module) -> nn.Sequential:
    """Give each hidden layer an idle copy of its first neuron: critical whenever `model` is."""
    weights, _ = parts(model)
    padded = [nn.functional.pad(weight[:1], (0, 1)) for weight in weights[1:-1]]
    return zero_output_lift(model, [weights[0][:1], *padded])


def witnesses_at(
    model: nn.Module, x: Tensor, y: Tensor, distances: Sequence[float], seed: int
) -> list[SaddleCertificate]:
    """Certify the saddle at each distance, in one direction.

    The list is empty if no exact targets can be enclosed near `y`, as when the Jacobian's rows are
    dependent, or too nearly so.
    """
    proofs = []
    for distance in track(distances, "distance"):
        try:
            proofs.append(certify_saddle(model, x, y, step=distance, seed=seed))
        except HypothesisError:
            return []
        if not math.isfinite(proofs[-1].shift):
            return []
    return proofs
