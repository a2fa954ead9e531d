"""Full-batch BatchNorm on pieces. It is affine, and its statistics need only Σ1, Σt and Σt²."""

import numpy as np

from nntheory.kgi._pieces.passes import Array, compiled


@compiled
def moments(starts: Array, t: Array) -> Array:
    """For each piece: its share of the points, the mean of its t, and their variance."""
    found = np.empty((len(starts) - 1, 3), t.dtype)
    for piece in range(len(found)):
        low, high = starts[piece], starts[piece + 1]
        mass = spread = 0.0
        for point in range(low, high):
            mass += t[point] - t[low]
            spread += np.float64(t[point] - t[low]) ** 2
        mean = mass / (high - low)
        found[piece, 0], found[piece, 1] = (high - low) / len(t), t[low] + mean
        found[piece, 2] = spread / (high - low) - mean * mean
    return found


@compiled
def normalize(
    values: Array, pieces: Array, affine: Array, eps: float, normed: Array, statistics: Array
) -> None:
    """Normalise `values` in place, given the `moments` of the pieces and the rows γ and β.

    `normed` keeps them as they are before γ and β. `statistics` gets the mean, the variance and
    the reciprocal of the deviation.
    """
    width = values.shape[1]
    mean, variance, scale = statistics[0], statistics[1], statistics[2]
    statistics[:] = 0
    for piece in range(len(pieces)):
        share, centre = pieces[piece, 0], pieces[piece, 1]
        for i in range(width):
            mean[i] += share * (values[2 * piece, i] * centre + values[2 * piece + 1, i])
    for piece in range(len(pieces)):
        share, centre, spread = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        for i in range(width):
            a = values[2 * piece, i]
            offset = a * centre + values[2 * piece + 1, i] - mean[i]
            variance[i] += share * (offset * offset + a * a * spread)
    for i in range(width):
        scale[i] = 1 / np.sqrt(variance[i] + eps)
    for row in range(0, len(values), 2):
        for i in range(width):
            normed[row, i] = values[row, i] * scale[i]
            values[row, i] = affine[0, i] * normed[row, i]
        for i in range(width):
            normed[row + 1, i] = (values[row + 1, i] - mean[i]) * scale[i]
            values[row + 1, i] = affine[0, i] * normed[row + 1, i] + affine[1, i]


@compiled
def normalize_backward(
    gradient: Array, pieces: Array, affine: Array, normed: Array, scale: Array, of_affine: Array
) -> None:
    """Carry `gradient` back through `normalize` in place, and fill that of γ and β."""
    width = gradient.shape[1]
    of_gamma, of_beta = of_affine[0], of_affine[1]
    of_affine[:] = 0
    for row in range(0, len(gradient), 2):
        for i in range(width):
            of_gamma[i] += gradient[row, i] * normed[row, i]
            of_gamma[i] += gradient[row + 1, i] * normed[row + 1, i]
            of_beta[i] += gradient[row + 1, i]
    factor = affine[0] * scale
    for piece in range(len(pieces)):
        share, centre, spread = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        row = 2 * piece
        for i in range(width):
            a = normed[row, i]
            level = share * (of_beta[i] + of_gamma[i] * (a * centre + normed[row + 1, i]))
            tilt = share * of_gamma[i] * a * spread
            gradient[row, i] = factor[i] * (gradient[row, i] - level * centre - tilt)
            gradient[row + 1, i] = factor[i] * (gradient[row + 1, i] - level)
