"""For "Solvers, other vector fields, and choosing an activation": costs and adjoints."""

import time
from dataclasses import dataclass

import torch
from torch import Tensor

from nntheory.neural_ode._models import NeuralODE, TiedResNet
from nntheory.neural_ode._network import Network
from nntheory.neural_ode._reference import Reference, differentiate


@dataclass(frozen=True)
class Cost:
    """A gradient's relative error, its calls of the vector field, and its processor time."""

    error: float
    evaluations: int
    seconds: float


def gradient_cost(ode: NeuralODE, x: Tensor, reference: Reference) -> Cost:
    """Compute one gradient with `ode`, and compare it with the reference."""
    start = time.process_time()
    gradient = differentiate(ode, x)[2]
    seconds = time.process_time() - start
    error = (gradient - reference.gradient).norm() / reference.gradient.norm()
    return Cost(error.item(), ode.evaluations, seconds)


def adjoint_error(network: Network, x: Tensor, *, depth: int, transpose: bool) -> float:
    """Return the relative error of λ(0) from dλ/dt = −JᵀAᵀλ, or from the same with J for Jᵀ.

    J is the Jacobian of the nonlinearity g in dh/dt = A g(h, t). The equation is stepped on the
    ResNet's grid, for the first row of `x`, and compared with autograd.
    """
    bend = network.nonlinearity
    if bend is None or network.form != "pre":
        raise ValueError("the network must have a `nonlinearity` and form='pre'")
    step, start = network.horizon / depth, network.embed(x[:1]).detach().requires_grad_()
    (expected,) = torch.autograd.grad(
        network.read(TiedResNet(network, depth).advance(start)), start
    )
    matrix = network.w.scale * network.w.weight.detach()
    state, jacobians = start.detach(), []
    for moment in step * torch.arange(depth).to(state):
        jacobians.append(torch.autograd.functional.jacobian(bend, (state, moment))[0][0, :, 0])
        state = state + step * bend(state, moment) @ matrix.T
    adjoint = torch.autograd.functional.jacobian(network.read, state).flatten()
    for jacobian in reversed(jacobians):
        adjoint = adjoint + step * (jacobian.T if transpose else jacobian) @ matrix.T @ adjoint
    return ((adjoint - expected[0]).norm() / expected.norm()).item()
