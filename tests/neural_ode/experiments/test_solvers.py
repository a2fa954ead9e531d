import torch

from nntheory.neural_ode import Network
from nntheory.neural_ode.experiments.solvers import adjoint_error


def test_the_transpose_matters_only_when_units_mix(x):
    def error(bend, transpose):
        network = Network(3, 6, activation="tanh", nonlinearity=bend, seed=0)
        return adjoint_error(network, x, depth=3, transpose=transpose)

    def mixing(z, t):
        return torch.tanh(z + z.roll(1, dims=1) + t)

    assert error(lambda z, t: torch.tanh(z + t), transpose=False) < 1e-13
    assert error(mixing, transpose=True) < 1e-13 < 0.01 < error(mixing, transpose=False)
