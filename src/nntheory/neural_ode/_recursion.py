"""The kernels of an infinitely wide tied ResNet.

C[l, m] is the covariance of a unit at layer l for x with the same unit at layer m for x′, and
Θ[l, m] is the inner product of their gradients. With c = (σ_w T/L)², and sums over k < l, j < m,

    C[l, m] = C₀ + c Σ P[k, j]          Θ[l, m] = C₀ + c Σ (P[k, j] + Q[k, j] Θ[k, j])

and the kernels are σ_v² P[L, L] and σ_v² (P[L, L] + Q[L, L] Θ[L, L]). Row l follows from row l − 1
by one cumulative sum, so a pair takes O(L²) time and O(L) memory.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from nntheory.neural_ode._errors import SolverError
from nntheory.neural_ode._expectations import DEFECT, NEEDED, Expectations


@dataclass(frozen=True)
class Recursion:
    """The recursion at one depth, for σ_v = 1. Results stack the NNGP on the NTK."""

    expectations: Expectations
    depth: int
    horizon: float
    sigma_w: float

    def diagonal(self, variances: Tensor) -> tuple[Tensor, Tensor]:
        """Return each input's kernels with itself, and its marginals (rows × layers × inputs).

        A layer's variance is known only on reaching it, so this fills the triangle m ≤ l.
        """
        row = variances.expand(2, 1, -1)
        first = self.expectations.marginals(variances)
        marginals = first[:, None].repeat(1, self.depth + 1, 1)
        for layer in range(self.depth + 1):
            if layer:
                marginals[:, layer] = self.expectations.marginals(row[0, -1])
            known = marginals[: int(marginals[NEEDED].max()), : layer + 1]
            sources = self._sources(known[:, -1:], known, row)
            if not sources.isfinite().all():
                time = self.horizon * layer / self.depth
                raise SolverError(
                    f"the kernel blew up: the variance overflows by t = {time:.3g}; shorten the "
                    "horizon, scale the inputs down, or use a Lipschitz activation",
                    time,
                )
            sums = self._gain * sources.cumsum(dim=1)
            row = torch.cat([row[:, :1], row[:, 1:] + sums[:, :-1]], dim=1)
            row = torch.cat([row, row[:, -1:] + sums[:, -1:]], dim=1)
        return sources[:, -1], marginals

    def pairs(self, covariances: Tensor, left: Tensor, right: Tensor) -> Tensor:
        """Return the kernels of pairs of inputs, given C₀ and the marginals of both sides."""
        row = covariances.expand(2, self.depth, -1).clone()
        corner = row[:, :1].clone()
        for layer in range(self.depth):
            sums = self._sources(left[:, layer, None], right[:, :-1], row).cumsum_(dim=1)
            row[:, 1:].add_(sums[:, :-1], alpha=self._gain)
            corner.add_(sums[:, -1:], alpha=self._gain)
        return self._sources(left[:, -1:], right[:, -1:], corner)[:, 0]

    def evaluate(
        self, variances: Tensor, indices: Tensor, covariances: Tensor, chunk_size: int | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the kernels of the pairs `indices` (2 × pairs), their scales and their errors.

        A pair's scale is √(K(x, x) K(x′, x′)), the largest that its kernel could be.
        """
        used, (first, second) = indices.unique(return_inverse=True)
        own, marginals = self.diagonal(variances[used])
        values = own[:, first]
        needed = marginals[NEEDED].amax(dim=0).long()
        lengths = torch.maximum(needed[first], needed[second]) * (first != second)
        size = chunk_size or max(1, 2**14 // self.depth)  # a row of this size stays in the cache
        for length in lengths[lengths > 0].unique().tolist():
            for chunk in (lengths == length).nonzero()[:, 0].split(size):
                sides = (marginals[:length, :, side[chunk]] for side in (first, second))
                values[:, chunk] = self.pairs(covariances[chunk], *sides)
        scales = own[:, first].sqrt() * own[:, second].sqrt()
        defects = marginals[DEFECT].amax(dim=0)
        # The NTK is the kernels' sensitivity to their layers, so it scales the error of both.
        errors = 5 * (defects[first] + defects[second]) * scales[1] + 2e-15 * scales
        return values, scales, errors

    @property
    def _gain(self) -> float:
        return (self.sigma_w * self.horizon / self.depth) ** 2

    def _sources(self, left: Tensor, right: Tensor, row: Tensor) -> Tensor:
        values, slopes = self.expectations(left, right, row[0])
        return torch.stack([values, torch.addcmul(values, slopes, row[1])])
