"""Neural ODEs, their tied ResNets, and the kernels of both at finite and infinite width."""

from nntheory.neural_ode._empirical import empirical_ntk
from nntheory.neural_ode._errors import AccuracyWarning, SolverError
from nntheory.neural_ode._limit import Kernels, limit_kernels
from nntheory.neural_ode._models import NeuralODE, TiedResNet
from nntheory.neural_ode._network import Network
from nntheory.neural_ode._reference import Reference, reference_solution
from nntheory.neural_ode._regression import kernel_regression
from nntheory.neural_ode._ridge import RidgeFit, fit_ridge

__all__ = [
    "AccuracyWarning",
    "Kernels",
    "Network",
    "NeuralODE",
    "Reference",
    "RidgeFit",
    "SolverError",
    "TiedResNet",
    "empirical_ntk",
    "fit_ridge",
    "kernel_regression",
    "limit_kernels",
    "reference_solution",
]
