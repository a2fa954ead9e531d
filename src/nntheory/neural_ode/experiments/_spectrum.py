"""Eigenvalues of the limit kernels, and the inputs that make them vanish."""

import math

import torch
from torch import Tensor

from nntheory.core.statistics import Estimate

_MOST_ROWS = 2000


def smallest_eigenvalue(kernel: Tensor, error: float) -> Estimate:
    """Return λ₀, within N × `error`: as far as an error that size in each entry can move it."""
    eigenvalues = torch.linalg.eigvalsh(kernel)
    smallest, largest = eigenvalues[0].item(), eigenvalues[-1].item()
    margin = len(kernel) * (error + torch.finfo(kernel.dtype).eps * largest)
    return Estimate(smallest, smallest - margin, smallest + margin)


def onto_sphere(x: Tensor) -> Tensor:
    """Standardise the columns of a table, append a column of ones, and scale rows to norm √d.

    The column of ones keeps distinct rows distinct, and keeps any two from being opposite.
    """
    if len(x) > _MOST_ROWS:
        raise ValueError(f"the table has {len(x)} rows, above the limit of {_MOST_ROWS}; use fewer")
    spread = x.std(dim=0, correction=0)
    rows = (x - x.mean(dim=0)) / torch.where(spread > 0, spread, 1)
    rows = torch.cat([rows, rows.new_ones(len(rows), 1)], dim=1)
    return rows * math.sqrt(rows.shape[1]) / rows.norm(dim=1, keepdim=True)


def has_parallel_rows(x: Tensor) -> bool:
    """Say whether two rows lie on one line through the origin, to within rounding."""
    directions = x / x.norm(dim=1, keepdim=True)
    return bool(((directions @ directions.T).triu(1).abs() > 1 - 1e-14).any())
