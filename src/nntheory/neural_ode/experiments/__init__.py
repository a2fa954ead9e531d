"""The experiments of the Neural ODE chapters."""

from nntheory.neural_ode.experiments._depth import (
    DepthScan,
    Gaps,
    lifetime,
    median_gaps,
    sensitivity,
)
from nntheory.neural_ode.experiments._digits import Twins, image_inputs, train_twins
from nntheory.neural_ode.experiments._sampling import (
    circle_inputs,
    repeat_seeds,
    slope_interval,
    sphere_inputs,
)
from nntheory.neural_ode.experiments._solvers import (
    Cost,
    adjoint_error,
    gradient_cost,
    operator_norm,
)
from nntheory.neural_ode.experiments._spectrum import (
    has_parallel_rows,
    onto_sphere,
    smallest_eigenvalue,
)
from nntheory.neural_ode.experiments._training import (
    Descent,
    best_fixed_steps,
    descend,
    kernel_drift,
    linearised_losses,
    slowest_contraction,
    top_eigenvalue,
)
from nntheory.neural_ode.experiments._width import (
    distance_from_normal,
    empirical_nngp,
    finite_kernels,
    output_variances,
    relative_error,
    untied_kernels,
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
