"""Two viscous flows solved by finite differences, and the random functions that drive them."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from nntheory.core.arguments import as_count, require_counts

Array = NDArray[np.float64]


def random_functions(count: int, points: int, generator: np.random.Generator) -> Array:
    """Draw from a Gaussian random field of variance 1 and length scale 0.2, on a grid of [0, 1]."""
    count, points = as_count(count, "count"), as_count(points, "points")
    x = np.linspace(0, 1, points)
    variances, modes = np.linalg.eigh(np.exp(-(((x[:, None] - x) / 0.2) ** 2) / 2))
    # The symmetric root does not depend on the signs that LAPACK gives the modes.
    root = modes * np.sqrt(variances.clip(min=0)) @ modes.T
    return generator.standard_normal((count, points)) @ root


def _second_difference(points: int) -> sparse.csc_array:
    """Return the matrix of u[i − 1] − 2u[i] + u[i + 1] on the inner points."""
    require_counts(5, **{"the number of grid points": points})
    shape = (points - 2, points - 2)
    return sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=shape, format="csc")


def channel_flow(forces: Array) -> Array:
    """Solve −u″ = f with u(0) = u(1) = 0 for each row f, by Numerov's fourth-order method.

    >>> channel_flow(np.full((1, 5), 32.0)).round(12).tolist()
    [[0.0, 3.0, 4.0, 3.0, 0.0]]
    """
    points = forces.shape[1]
    averaged = (forces[:, :-2] + 10 * forces[:, 1:-1] + forces[:, 2:]) / 12
    inside = splu(_second_difference(points)).solve(-averaged.T / (points - 1) ** 2).T
    return np.pad(inside, ((0, 0), (1, 1)))


def cavity_stream_function(lids: Array) -> Array:
    """Return ψ[function, x, y] for Stokes flow in the unit square, under each row of lid speeds.

    With (u, v) = (∂ψ/∂y, −∂ψ/∂x) the equations become ∇⁴ψ = 0, with ψ = 0 on the boundary, and a
    normal derivative that is the lid's speed on top and zero on the walls. The viscosity drops out.
    """
    count, points = lids.shape
    second = _second_difference(points)
    inner = points - 2
    # No slip makes the value beyond a wall mirror the one inside it. Beyond the lid, it is more by
    # 2·spacing·speed, which goes to the right-hand side.
    mirrored = np.zeros(inner)
    mirrored[[0, -1]] = 2
    fourth = second @ second + sparse.diags_array(mirrored)
    biharmonic = sparse.kronsum(fourth, fourth) + 2 * sparse.kron(second, second)
    right = np.zeros((count, inner, inner))
    right[:, :, -1] = -2 * lids[:, 1:-1] / (points - 1)
    inside = splu(biharmonic.tocsc()).solve(right.reshape(count, -1).T).T
    return np.pad(inside.reshape(right.shape), ((0, 0), (1, 1), (1, 1)))


def cavity_flow(lids: Array) -> Array:
    """Return the velocity [function, component, x, y] of that flow, to second order."""
    stream = cavity_stream_function(lids)
    along_x, along_y = np.gradient(stream, 1 / (lids.shape[1] - 1), axis=(1, 2))
    inside = np.stack([along_y, -along_x], axis=1)[..., 1:-1, 1:-1]
    velocity = np.pad(inside, ((0, 0), (0, 0), (1, 1), (1, 1)))
    velocity[:, 0, :, -1] = lids
    return velocity
