"""The experiments of the Neural ODE chapters: a module for each chapter, and `shared`."""

from nntheory.neural_ode.experiments.depth_limit import median_gaps, sensitivity
from nntheory.neural_ode.experiments.kernels import (
    distance_from_normal,
    finite_kernels,
    output_variances,
    relative_error,
    untied_kernels,
)
from nntheory.neural_ode.experiments.mnist import Twins, image_inputs, train_twins
from nntheory.neural_ode.experiments.shared import (
    DepthScan,
    Descent,
    Gaps,
    circle_inputs,
    descend,
    empirical_nngp,
    linearised_losses,
    operator_norm,
    repeat_seeds,
    slope_interval,
    sphere_inputs,
    top_eigenvalue,
)
from nntheory.neural_ode.experiments.solvers import Cost, adjoint_error, gradient_cost
from nntheory.neural_ode.experiments.spectrum import (
    has_parallel_rows,
    lifetime,
    onto_sphere,
    smallest_eigenvalue,
)
from nntheory.neural_ode.experiments.training import (
    best_fixed_steps,
    kernel_drift,
    slowest_contraction,
)

__all__ = [
    "Cost",
    "DepthScan",
    "Descent",
    "Gaps",
    "Twins",
    "adjoint_error",
    "best_fixed_steps",
    "circle_inputs",
    "descend",
    "distance_from_normal",
    "empirical_nngp",
    "finite_kernels",
    "gradient_cost",
    "has_parallel_rows",
    "image_inputs",
    "kernel_drift",
    "lifetime",
    "linearised_losses",
    "median_gaps",
    "onto_sphere",
    "operator_norm",
    "output_variances",
    "relative_error",
    "repeat_seeds",
    "sensitivity",
    "slope_interval",
    "slowest_contraction",
    "smallest_eigenvalue",
    "sphere_inputs",
    "top_eigenvalue",
    "train_twins",
    "untied_kernels",
]
