"""torchdiffeq's adjoint, made to give the true gradient or none.

Left to itself it differentiates only the tensors that it is told of, trusts the field to be the
same function on the way back, and treats its own result as a constant in a second derivative.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nntheory.core.copies import leaves_behind

Field = Callable[[Tensor, Tensor], Tensor]
_REMEDY = "set adjoint=False, which backpropagates through the solver"


class Reads(TorchFunctionMode):
    """Collects the tensors requiring a gradient that a field reads from outside itself."""

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.field = field
        self.found: dict[int, Tensor] = {}
        self._own: dict[int, Any] = {}
        self._unseen: dict[int, Tensor] = {}

    def __call__(self, time: Tensor, state: Tensor) -> Tensor:
        if torch.is_grad_enabled():  # the way back, on which nothing more can be added
            slope = self.field(time, state)
            if self._hidden(slope):
                raise ValueError(
                    "the adjoint cannot follow TorchScript that reads a parameter only after the "
                    f"start; use the plain module, or {_REMEDY}"
                )
            return slope
        with self:
            slope = self.field(time, state)
        self._own.clear()
        return slope

    def add_hidden(self, time: Tensor, state: Tensor) -> None:
        """Collect what TorchScript reads, whose calls cannot be watched, from autograd's graph."""
        self._hidden(self.field(time, state))
        if self._unseen:
            self.found |= self._hidden(self.field(time, state))

    def _hidden(self, slope: Tensor) -> dict[int, Tensor]:
        """Return the unknown leaves behind both this slope and the last: none is made afresh."""
        leaves = leaves_behind(slope, stop=self.found.values())
        last, self._unseen = self._unseen, {id(t): t for t in leaves if id(t) not in self.found}
        return {key: leaf for key, leaf in self._unseen.items() if key in last}

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        for value in _trainable((*args, *(kwargs or {}).values())):
            if id(value) not in self._own:
                self.found[id(value)] = value
        result = function(*args, **(kwargs or {}))
        self._own |= {id(value): value for value in _trainable(result)}  # views of parameters
        return result


def _trainable(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _trainable(item)]
    return [value] if isinstance(value, Tensor) and value.requires_grad else []


def _probe(field: Field, time: Tensor, state: Tensor) -> tuple[Tensor, dict[int, Tensor]]:
    reads = Reads(field)
    with torch.no_grad():
        return reads(time, state), reads.found


def solve_with_adjoint(
    solve: Callable[[Field, tuple[Tensor, ...]], Tensor], field: Field, start: Tensor, noise: float
) -> Tensor:
    """Return `solve(field, parameters)`, where the parameters are all that the field reads.

    `noise` is the relative difference between two evaluations that rounding can explain.
    """
    moment = start.new_zeros(()), start.detach()
    slope, first_reads = _probe(field, *moment)
    reads = Reads(field)
    reads.found |= first_reads
    reads.add_hidden(*moment)
    at_first = tuple(reads.found.values())
    solution = solve(reads, at_first)
    parameters = tuple(reads.found.values())
    if len(parameters) > len(at_first):  # a field may read some of them only at later times
        solution = solve(reads, parameters)
    _require_independent(parameters)

    def require_same_field(_: Any) -> None:
        again, last_reads = _probe(field, *moment)
        if last_reads.keys() - reads.found.keys() or (again - slope).norm() > noise * slope.norm():
            raise ValueError(
                "the adjoint needs the vector field of the forward pass, and it has changed since: "
                "it draws random numbers, or its tensors were replaced, as functional_call does; "
                f"{_REMEDY}"
            )

    def forbid_second_derivative(gradients: Any, incoming: Any) -> Any:
        if not torch.is_grad_enabled():
            return None
        causes = (*incoming, start, *parameters)
        return tuple(None if g is None else _Final.apply(g, *causes) for g in gradients)

    if solution.grad_fn is not None:
        solution.grad_fn.register_prehook(require_same_field)
        solution.grad_fn.register_hook(forbid_second_derivative)
    return solution


def _require_independent(parameters: tuple[Tensor, ...]) -> None:
    """Refuse tensors of which one was computed from another, whose gradient would count twice."""
    for derived in (tensor for tensor in parameters if not tensor.is_leaf):
        others = [tensor for tensor in parameters if tensor is not derived]
        links = others and torch.autograd.grad(
            derived, others, torch.zeros_like(derived), retain_graph=True, allow_unused=True
        )
        if any(link is not None for link in links):
            raise ValueError(
                "the adjoint cannot follow a field that reads both a tensor and one computed from "
                f"it beforehand; compute the second inside the field, or {_REMEDY}"
            )


class _Final(torch.autograd.Function):
    """A gradient that depends on `causes`, and raises if it is asked how."""

    @staticmethod
    def forward(context: Any, gradient: Tensor, *causes: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> None:
        raise ValueError(f"the adjoint gives no second derivative; {_REMEDY}")
