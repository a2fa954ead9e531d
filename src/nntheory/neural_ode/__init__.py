"""Neural ODEs, their tied ResNets, and the kernels of both at finite and infinite width."""

from nntheory.neural_ode._empirical import empirical_ntk
from nntheory.neural_ode._errors import AccuracyWarning, SolverError
from nntheory.neural_ode._limit import Kernels, limit_kernels
from nntheory.neural_ode._models import NeuralODE, TiedResNet
from nntheory.neural_ode._network import Network
from nntheory.neural_ode._reference import Reference, reference_solution
from nntheory.neural_ode._regression import kernel_regression

__all__ = [
    "AccuracyWarning",
    "Kernels",
    "Network",
    "NeuralODE",
    "Reference",
    "SolverError",
    "TiedResNet",
    "empirical_ntk",
    "kernel_regression",
    "limit_kernels",
    "reference_solution",
]
