"""The Hessian's eigenvalues: all of them, or by Lanczos the two ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from nntheory.core.progress import track
from nntheory.lifting._landscape import Landscape

_LOWEST, _BASIS, _RESTARTS = 4, 40, 60  # Lanczos: eigenvalues sought, vectors kept, restarts


@dataclass(frozen=True)
class Spectrum:
    """Ascending eigenvalues and their eigenvectors, in columns: all of them, or the two ends."""

    values: Tensor
    vectors: Tensor
    product: Callable[[Tensor], Tensor]

    @property
    def complete(self) -> bool:
        return len(self.values) == len(self.vectors)

    def solve(self, vector: Tensor, zero: float) -> Tensor:
        """Return H⁺·vector, treating eigenvalues up to `zero` as absent."""
        if self.complete:
            basis = self.vectors[:, self.values > zero]
            return basis @ (basis.T @ vector / self.values[self.values > zero])
        from scipy.sparse.linalg import minres

        null = self.vectors[:, self.values <= zero]
        visible = (vector - null @ (null.T @ vector)).cpu().numpy()
        solution, _ = minres(_operator(self.product, vector), visible, rtol=1e-10, maxiter=200)
        return torch.from_numpy(solution).to(vector)


def _operator(product: Callable[[Tensor], Tensor], like: Tensor, shift: float = 0.0) -> Any:
    from scipy.sparse.linalg import LinearOperator

    def apply(array: Any) -> Any:
        vector = torch.tensor(array.ravel()).to(like)
        return (product(vector) + shift * vector).cpu().numpy()

    return LinearOperator((len(like), len(like)), matvec=apply, dtype=float)


def _lanczos(product: Callable[[Tensor], Tensor], start: Tensor) -> tuple[Tensor, Tensor] | None:
    from scipy.sparse.linalg import ArpackError, eigsh

    vector = start
    for _ in range(10):
        vector = product(vector / vector.norm())
        if not vector.any():  # the Hessian is zero, and any vector is an eigenvector
            return start.new_zeros(1), (start / start.norm())[:, None]
    # ARPACK's tolerance is relative to each eigenvalue, so move them all away from zero.
    shift = 3 * float(vector.norm())
    options = {"v0": start.cpu().numpy(), "ncv": min(_BASIS, len(start)), "maxiter": _RESTARTS}
    try:
        ends = [
            eigsh(_operator(product, start, shift), count, which=end, tol=1e-11, **options)[1]
            for count, end in ((_LOWEST, "SA"), (1, "LA"))
        ]
    except ArpackError:
        return None
    vectors = torch.from_numpy(np.hstack(ends)).to(start)
    values, order = torch.stack([column @ product(column) for column in vectors.T]).sort()
    return values, vectors[:, order]


def spectrum(landscape: Landscape, dense_limit: int, start: Tensor) -> Spectrum | None:
    """Diagonalise the Hessian, or above the limit run Lanczos; `None` if that does not converge."""
    size, dense = len(start), len(start) <= max(dense_limit, 2 * _LOWEST)
    needed, free = 8 * size * (4 * size if dense else 2 * _BASIS), psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"the eigenvalues for {size:,} parameters need {needed / 1e9:,.1f} GB, and the limit "
            f"is the {free / 1e9:,.1f} GB of memory that is free; "
            + ("lower dense_limit" if dense else "freeze more of the model")
        )
    product = landscape.hessian_at(landscape.point)
    if not product(start).isfinite().all():
        raise ValueError("the Hessian is not finite: the loss is not smooth at this point")
    if dense:
        rows = torch.eye(size).to(start).unbind()
        hessian = torch.stack([product(row) for row in track(rows, "row of the Hessian")])
        values, vectors = torch.linalg.eigh((hessian + hessian.T) / 2)
        return Spectrum(values, vectors, product)
    ends = _lanczos(product, start)
    return None if ends is None else Spectrum(*ends, product)
