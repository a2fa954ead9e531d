"""The loss of any module as a function of one float64 vector, and its Hessian."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from nntheory.lifting._network import as_tensor

EPSILON = torch.finfo(torch.float64).eps
_LOWEST, _BASIS, _RESTARTS = 4, 40, 60  # Lanczos: eigenvalues sought, vectors kept, restarts


def differentiate(value: Tensor, variable: Tensor, *, again: bool = False) -> Tensor:
    """Return the gradient of a scalar, zero if it is constant; `again` keeps it differentiable."""
    if not value.requires_grad:
        return torch.zeros_like(variable)
    return torch.autograd.grad(
        value, variable, retain_graph=True, create_graph=again, materialize_grads=True
    )[0]


def _as_targets(y: Any, output: Tensor) -> Tensor:
    """Return float64 targets in the output's shape; those of another shape may be class labels."""
    targets = as_tensor(y if isinstance(y, Tensor) else torch.tensor(np.array(y))).to(output.device)
    # A column against a vector would broadcast to n × n in silence.
    if targets.squeeze().shape == output.squeeze().shape:
        return targets.double().reshape(output.shape)
    return targets.double() if targets.is_floating_point() else targets.long()


class Landscape:
    """R(θ) on a float64 copy of a model in evaluation mode. Frozen parameters stay fixed."""

    def __init__(
        self, model: nn.Module, x: Any, y: Any, loss: Callable[[Tensor, Tensor], Tensor]
    ) -> None:
        self._model = copy.deepcopy(model).double().eval()
        self._free = {name: p for name, p in self._model.named_parameters() if p.requires_grad}
        if not self._free:
            raise ValueError("the model has no parameter that requires a gradient")
        self.point = nn.utils.parameters_to_vector(self._free.values()).detach()
        inputs = as_tensor(x).to(self.point.device)
        self._x = inputs.double() if inputs.is_floating_point() else inputs
        self._loss = copy.deepcopy(loss).double() if isinstance(loss, nn.Module) else loss
        if self._x.numel() == 0:
            raise ValueError("x is empty; give at least one sample")
        self.output = self._first_output()
        self._y = _as_targets(y, self.output)
        try:
            self.value = float(self(self.point))
        except (RuntimeError, IndexError) as error:
            raise ValueError(
                f"the loss cannot compare an output of shape {tuple(self.output.shape)} with y, of "
                f"shape {tuple(self._y.shape)} ({error})"
            ) from error
        self.gradient = self.gradient_at(self.point)
        if not (np.isfinite(self.value) and self.gradient.isfinite().all()):
            raise ValueError(
                "the loss or its gradient is not finite; look for NaN in x, y and the weights, "
                "and for outputs outside the domain of the loss"
            )

    def _first_output(self) -> Tensor:
        if self._x.ndim == 1 and self._x.is_floating_point():  # a vector may be one column
            with suppress(RuntimeError):
                return self._forward(self.point).detach()
            self._x = self._x[:, None]
        try:
            return self._forward(self.point).detach()
        except RuntimeError as error:
            raise ValueError(
                f"the model cannot read x, of shape {tuple(self._x.shape)}; give a batch with a "
                f"row for each sample ({error})"
            ) from error

    def _unflatten(self, point: Tensor) -> dict[str, Tensor]:
        pieces = point.split([parameter.numel() for parameter in self._free.values()])
        return {
            name: piece.view_as(parameter)
            for (name, parameter), piece in zip(self._free.items(), pieces, strict=True)
        }

    def _forward(self, point: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.MATH):  # the fused attention kernels have no second derivative
            output = torch.func.functional_call(self._model, self._unflatten(point), (self._x,))
        if not isinstance(output, Tensor):
            raise ValueError(
                f"the model returns a {type(output).__name__}; wrap it in a module that returns "
                "the one tensor that the loss reads"
            )
        return output

    def __call__(self, point: Tensor) -> Tensor:
        return self._loss(self._forward(point), self._y).sum()

    def gradient_at(self, point: Tensor) -> Tensor:
        """Return ∇R at `point`."""
        variable = point.detach().requires_grad_()
        return differentiate(self(variable), variable)

    def hessian_at(self, point: Tensor) -> Callable[[Tensor], Tensor]:
        """Return v ↦ ∇²R·v, which costs one backward pass."""
        variable = point.detach().requires_grad_()
        gradient = differentiate(self(variable), variable, again=True)
        return lambda vector: differentiate(gradient @ vector, variable).detach()

    def model_at(self, point: Tensor) -> nn.Module:
        """Return a copy of the model with the parameters `point`."""
        model = copy.deepcopy(self._model)
        for name, value in self._unflatten(point).items():
            model.get_parameter(name).data = value.clone()
        return model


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
    product = landscape.hessian_at(landscape.point)
    if not product(start).isfinite().all():
        raise ValueError("the Hessian is not finite: the loss is not smooth at this point")
    if len(start) <= max(dense_limit, 2 * _LOWEST):
        hessian = torch.stack([product(row) for row in torch.eye(len(start)).to(start)])
        values, vectors = torch.linalg.eigh((hessian + hessian.T) / 2)
        return Spectrum(values, vectors, product)
    ends = _lanczos(product, start)
    return None if ends is None else Spectrum(*ends, product)
