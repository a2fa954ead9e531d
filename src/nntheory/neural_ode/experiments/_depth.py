"""How far a ResNet is from its ODE, and how sensitive the ODE is."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nntheory.neural_ode._errors import SolverError
from nntheory.neural_ode._models import NeuralODE, TiedResNet
from nntheory.neural_ode._network import Network
from nntheory.neural_ode._reference import differentiate, reference_solution


@dataclass(frozen=True)
class Gaps:
    """Distances from ResNets to a solution of the ODE, by depth, and that solution's own errors."""

    output: np.ndarray
    gradient: np.ndarray
    output_error: float
    gradient_error: float


def median_gaps(repeats: Iterable[Gaps]) -> Gaps:
    """Return the median of each field over several networks."""
    fields = zip(*(vars(gaps).values() for gaps in repeats), strict=True)
    output, gradient, *errors = (np.median(values, axis=0) for values in fields)
    return Gaps(output, gradient, float(errors[0]), float(errors[1]))


class DepthScan:
    """One network's ResNets at several depths, and its reference solution, on the rows of `x`."""

    def __init__(self, network: Network, x: Tensor, depths: Sequence[int]) -> None:
        self.network, self.x = network, x
        self.reference = reference_solution(network, x)
        solutions = [differentiate(TiedResNet(network, depth), x) for depth in depths]
        self._outputs, self._states, self._gradients, self._input_gradients = (
            torch.stack(part) for part in zip(*solutions, strict=True)
        )

    def gaps(self, ode: NeuralODE | None = None) -> Gaps:
        """Return the gaps to the reference solution, or to what `ode` computes in its place."""
        exact = self.reference
        outputs, gradient = exact.outputs, exact.gradient
        errors = exact.output_error, exact.gradient_error
        if ode is not None:
            outputs, _, gradient, _ = differentiate(ode, self.x)
            errors = (
                float((outputs - exact.outputs).norm()),
                float((gradient - exact.gradient).norm()),
            )
        return Gaps(
            (self._outputs - outputs).norm(dim=1).numpy(),
            (self._gradients - gradient).norm(dim=1).numpy(),
            *errors,
        )

    def by_input(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each input's gap in ∇ₓf, and how many of its units end with the wrong sign.

        Both are depths × inputs.
        """
        gaps = (self._input_gradients - self.reference.input_gradient).norm(dim=2)
        flips = ((self._states > 0) != (self.reference.final_state > 0)).sum(dim=2)
        return gaps.numpy(), flips.numpy()


def sensitivity(network: Network, x: Tensor, pieces: int = 20) -> tuple[np.ndarray, np.ndarray]:
    """Return times t and the norms ‖∂h(t)/∂h(0)‖ for one input, up to the horizon or a blow-up.

    The adjoint is carried by the transposed matrix, so the same norm bounds its growth.
    """
    piece = copy.copy(network)
    piece.horizon = network.horizon / pieces
    ode = NeuralODE(piece, rtol=1e-4, atol=1e-4)
    state = network.embed(x[:1]).detach()
    identity = torch.eye(state.shape[1], dtype=state.dtype)
    jacobian, norms = identity, [1.0]
    for _ in range(pieces):
        copies = state.expand_as(identity).clone().requires_grad_()  # one for each row of ∂h/∂h
        try:
            end = ode.advance(copies)
        except SolverError:
            break
        jacobian = torch.autograd.grad(end, copies, identity)[0] @ jacobian
        state = end[:1].detach()
        norms.append(torch.linalg.matrix_norm(jacobian, 2).item())
    return piece.horizon * np.arange(len(norms)), np.array(norms)


@torch.no_grad()
def lifetime(network: Network, x: Tensor) -> float:
    """Return the time at which the solution blows up, or the horizon if it does not."""
    try:
        NeuralODE(network, rtol=1e-4, atol=1e-4)(x)
    except SolverError as error:
        return error.time
    return network.horizon
