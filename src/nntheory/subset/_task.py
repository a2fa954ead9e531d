"""What every task provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

from nntheory.core.arguments import as_count
from nntheory.subset._fields import FLOATS, Array, Field

Weights = Mapping[str, Array]

MAX_SIZE = 2**14
MAX_ENTRIES = 2**25


class Task(ABC):
    """A network with d outputs, m samples, and one matrix whose entries a mask may free."""

    d: int
    m: int

    @property
    @abstractmethod
    def matrices(self) -> dict[str, tuple[int, int]]:
        """The name and shape of each weight matrix."""

    @property
    @abstractmethod
    def input_shape(self) -> tuple[int, ...]:
        """The shape of the inputs; the last axis runs over the samples."""

    @abstractmethod
    def output(self, weights: Weights, inputs: Array, field: Field = FLOATS) -> Array:
        """Return the d×m output. Weights and inputs may share leading batch axes."""

    @property
    def learned(self) -> str:
        """The name of the matrix that the mask applies to."""
        return "W"

    @property
    def shape(self) -> tuple[int, int]:
        """The shape that a mask must have."""
        return self.matrices[self.learned]

    @property
    def _entries(self) -> int:
        return sum(map(math.prod, [*self.matrices.values(), self.input_shape]))

    def _require_sizes(self, *names: str) -> None:
        for name in names:
            object.__setattr__(self, name, as_count(getattr(self, name), name, 1, MAX_SIZE))
        if self._entries > MAX_ENTRIES:
            raise ValueError(
                f"this network has {self._entries:,} weights and inputs, and the limit is "
                f"{MAX_ENTRIES:,}; make it narrower"
            )


class PolynomialTask(Task):
    """A network without activations, whose output is a polynomial in its weights."""

    @property
    def _is_linear(self) -> bool:
        """Whether the output is affine in the learned matrix."""
        return True

    def _is_linear_in(self, mask: Array) -> bool:
        """Whether the output is affine in the weights that this mask frees."""
        return self._is_linear

    @property
    def _samples(self) -> int:
        """How many samples count: matching a basis of the inputs matches them all."""
        return min(self.m, math.prod(self.input_shape[:-1]))

    @property
    @abstractmethod
    def _degree(self) -> int:
        """The degree of the output in the weights and inputs together."""

    @property
    @abstractmethod
    def _ceiling(self) -> int:
        """An upper bound on the dimension of the teachers' outputs."""

    @abstractmethod
    def _reach(self, p: Array, q: Array) -> Array:
        """An upper bound on the rank of a mask that frees p whole rows and q whole columns."""

    @abstractmethod
    def _factors(
        self, weights: Weights, inputs: Array, name: str, field: Field
    ) -> tuple[Array, Array]:
        """Stacks L and R such that a change dM of the named matrix gives dY = Σₖ Lₖ·dM·Rₖ."""
