"""Linear algebra over three fields, so that each formula is written once.

Matrices are NumPy arrays: of float64, of flint's rationals, or of int64 residues modulo a prime.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import flint
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def as_floats(values: Any, name: str) -> Array:
    """Return a user's numbers, in any form that `core.arrays.as_tensor` reads, in float64."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":  # these need not load torch
        return values.astype(float)
    from nntheory.core.arrays import as_tensor

    return as_tensor(values, name).cpu().double().numpy()


class SingularError(ValueError):
    """A linear system has dependent equations."""


class Field:
    """Floating point, over any leading batch axes."""

    def dot(self, a: Array, b: Array) -> Array:
        return a @ b

    def solve(self, a: Array, b: Array, *, independent: bool = True) -> Array:
        """Return some x with ax = b. Only an exact field can enforce `independent` equations."""
        inverse = np.linalg.pinv(a, rtol=1e-14)
        x = inverse @ b
        return x + inverse @ (b - a @ x)

    def sqrt(self, a: Array) -> Array:
        return np.sqrt(a)


class _ExactField(Field):
    def _to_flint(self, a: Array) -> Any:
        raise NotImplementedError

    def _scalar(self, entry: Any) -> Any:
        return entry

    def eliminate(self, a: Array) -> tuple[list[int], Any]:
        """Return the first independent columns of `a`, and its reduced echelon form."""
        echelon, rank = self._to_flint(a).rref()
        pivots, column = [], 0
        for row in range(rank):
            while echelon[row, column] == 0:
                column += 1
            pivots.append(column)
        return pivots, echelon

    def solve(self, a: Array, b: Array, *, independent: bool = True) -> Array:
        equations, unknowns = a.shape
        pivots, echelon = self.eliminate(np.hstack([a, b]))
        if (pivots and pivots[-1] >= unknowns) or (independent and len(pivots) < equations):
            rank = sum(column < unknowns for column in pivots)
            raise SingularError(f"its {equations} equations have rank {rank}")
        x = np.zeros((unknowns, b.shape[1]), dtype=a.dtype)
        for row, column in enumerate(pivots):
            x[column] = [self._scalar(echelon[row, unknowns + j]) for j in range(b.shape[1])]
        return x


def _unrounded(values: Any) -> Any:
    """Return nested lists of Python's numbers, keeping fractions and long integers whole."""
    if isinstance(values, list | tuple):
        return [_unrounded(entry) for entry in values]
    return (values.to_dense() if hasattr(values, "is_sparse") else np.asarray(values)).tolist()


class Rationals(_ExactField):
    """Exact rational numbers."""

    def _to_flint(self, a: Array) -> Any:
        return flint.fmpq_mat(len(a), a.shape[1], a.ravel().tolist())

    def array(self, values: ArrayLike) -> Array:
        """Convert integers, fractions or floats without rounding."""
        convert = np.frompyfunc(lambda v: flint.fmpq(*Fraction(v).as_integer_ratio()), 1, 1)
        return convert(np.array(_unrounded(values), dtype=object))

    def fractions(self, a: Array) -> Array:
        return np.frompyfunc(lambda v: Fraction(int(v.numerator), int(v.denominator)), 1, 1)(a)

    def sqrt(self, a: Array) -> Array:
        """Return square roots to 256 binary places."""
        root = np.frompyfunc(lambda v: flint.fmpq(math.isqrt(int(v * 4**256)), 2**256), 1, 1)
        return root(a)


@dataclass(frozen=True)
class Residues(_ExactField):
    """Integers modulo a prime below 2³¹. Sums may stay unreduced: each method reduces its input."""

    prime: int

    @classmethod
    def random(cls, generator: np.random.Generator) -> "Residues":
        """Choose uniformly among the 50 million primes between 2³⁰ and 2³¹."""
        while not flint.fmpz(candidate := int(generator.integers(2**30, 2**31))).is_prime():
            pass
        return cls(candidate)

    def _to_flint(self, a: Array) -> Any:
        return flint.nmod_mat(len(a), a.shape[1], (a % self.prime).ravel().tolist(), self.prime)

    def _scalar(self, entry: Any) -> int:
        return int(entry)

    def dot(self, a: Array, b: Array) -> Array:
        # Halving a's entries keeps sums of up to 2¹⁵ products inside int64.
        high, low = np.divmod(a % self.prime, 2**16)
        b = b % self.prime
        return ((high @ b) % self.prime * 2**16 + low @ b) % self.prime

    def rank(self, a: Array) -> int:
        return int(self._to_flint(a).rank())


FLOATS = Field()
RATIONALS = Rationals()


def jacobian(left: Array, right: Array, rows: Array, columns: Array, field: Field) -> Array:
    """Return the matrix of M ↦ Σₖ left[k]·M·right[k], restricted to the entries M[rows, columns].

    Its rows follow the output in row-major order. Leading axes are batch axes.
    """
    blocks = field.dot(left[..., rows].swapaxes(-1, -3), right[..., columns, :].swapaxes(-2, -3))
    return blocks.reshape(*blocks.shape[:-2], left.shape[-2] * right.shape[-1]).swapaxes(-1, -2)
