"""The networks, and which of their matrices the student may change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nntheory.core.arguments import as_count
from nntheory.subset._fields import FLOATS, Array, Field
from nntheory.subset._task import MAX_SIZE, PolynomialTask, Task, Weights

MAX_DEPTH = 1024  # keeps a minor's degree far below the rank test's primes


def _low_rank_dimension(rows: int, columns: int, rank: int) -> int:
    rank = min(rank, rows, columns)
    return rank * (rows + columns - rank)


def _cross(rows: int, columns: int, p: Array, q: Array) -> Array:
    """Count the entries of a matrix that lie in p of its rows or q of its columns."""
    return rows * columns - np.maximum(rows - p, 0) * np.maximum(columns - q, 0)


def _identity(size: int, like: Array) -> Array:
    return np.broadcast_to(np.eye(size, dtype=like.dtype), (*like.shape[:-2], size, size))


@dataclass(frozen=True)
class FeedForward(PolynomialTask):
    """The linear network Y = W_L ⋯ W₁W₀X on m samples, learning one layer.

    `widths` runs from input to output, and `layer` counts the matrices "W0", "W1", … from 0.

    >>> FeedForward([5, 4, 2], m=3, layer=0).shape
    (4, 5)
    """

    widths: Sequence[int]
    m: int
    layer: int

    def __post_init__(self) -> None:
        listed = isinstance(self.widths, list | tuple) or np.ndim(self.widths) == 1
        if not listed or len(self.widths) < 2:
            raise ValueError(f"widths must list an input and an output width, not {self.widths!r}")
        layers = as_count(len(self.widths) - 1, "the number of layers", 1, MAX_DEPTH)
        widths = tuple(as_count(width, "each width", 1, MAX_SIZE) for width in self.widths)
        object.__setattr__(self, "widths", widths)
        object.__setattr__(self, "d", widths[-1])
        object.__setattr__(self, "layer", as_count(self.layer, "layer", 0, layers - 1))
        self._require_sizes("m")

    @property
    def matrices(self) -> dict[str, tuple[int, int]]:
        return {f"W{k}": (width, self.widths[k]) for k, width in enumerate(self.widths[1:])}

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.widths[0], self.m

    @property
    def learned(self) -> str:
        return f"W{self.layer}"

    def output(self, weights: Weights, inputs: Array, field: Field = FLOATS) -> Array:
        for name in self.matrices:
            inputs = field.dot(weights[name], inputs)
        return inputs

    @property
    def _degree(self) -> int:
        return len(self.widths)

    @property
    def _ceiling(self) -> int:
        return _low_rank_dimension(self.d, self._samples, min(self.widths))

    def _reach(self, p: Array, q: Array) -> Array:
        before, after = self.widths[: self.layer + 1], self.widths[self.layer + 1 :]
        return _cross(min(after), min(self.m, *before), p, q)

    def _factors(
        self, weights: Weights, inputs: Array, name: str, field: Field
    ) -> tuple[Array, Array]:
        names = list(self.matrices)
        left, right = _identity(self.d, inputs), inputs
        for earlier in names[: names.index(name)]:
            right = field.dot(weights[earlier], right)
        for later in reversed(names[names.index(name) + 1 :]):
            left = field.dot(left, weights[later])
        return left[..., None, :, :], right[..., None, :, :]


def LinearEstimator(b: int, d: int, m: int) -> FeedForward:
    """Return the task Y = WX, with b inputs, d outputs and m samples: a network of one layer.

    >>> LinearEstimator(b=5, d=2, m=3).shape
    (2, 5)
    """
    widths = as_count(b, "b", 1, MAX_SIZE), as_count(d, "d", 1, MAX_SIZE)
    return FeedForward(widths, m, layer=0)


_RNN_MATRIX = {"encoder": "B", "recurrent": "W", "decoder": "D"}


@dataclass(frozen=True)
class LinearRNN(PolynomialTask):
    """The linear recurrent network Y = Σₜ DWᵗBXₜ, where t runs from 1 to T.

    It has n hidden units, b inputs, d outputs and m samples; the inputs are a T×b×m array.
    `learn` is "encoder" (B, n×b), "recurrent" (W, n×n) or "decoder" (D, d×n).

    >>> LinearRNN(n=6, b=2, d=3, T=4, m=5, learn="decoder").shape
    (3, 6)
    """

    n: int
    b: int
    d: int
    T: int
    m: int
    learn: str = "recurrent"

    def __post_init__(self) -> None:
        if self.learn not in tuple(_RNN_MATRIX):
            raise ValueError(f"learn must be encoder, recurrent or decoder, not {self.learn!r}")
        as_count(self.T, "T", 1, MAX_DEPTH)
        self._require_sizes("n", "b", "d", "T", "m")

    @property
    def matrices(self) -> dict[str, tuple[int, int]]:
        return {"W": (self.n, self.n), "B": (self.n, self.b), "D": (self.d, self.n)}

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.T, self.b, self.m

    @property
    def learned(self) -> str:
        return _RNN_MATRIX[self.learn]

    def output(self, weights: Weights, inputs: Array, field: Field = FLOATS) -> Array:
        first = self._states(weights, inputs, field)[0]
        return field.dot(weights["D"], field.dot(weights["W"], first))

    def _states(self, weights: Weights, inputs: Array, field: Field) -> list[Array]:
        """Return Sₜ = BXₜ + WSₜ₊₁ for t = 1, …, T, so that Y = DWS₁."""
        states = [field.dot(weights["B"], inputs[..., -1, :, :])]
        for t in reversed(range(self.T - 1)):
            drive = field.dot(weights["B"], inputs[..., t, :, :])
            states.append(drive + field.dot(weights["W"], states[-1]))
        return states[::-1]

    @property
    def _is_linear(self) -> bool:
        return self.learn != "recurrent" or self.T == 1

    def _is_linear_in(self, mask: Array) -> bool:
        # In W² two weights multiply only if one feeds the unit that the other reads.
        return self._is_linear or (self.T == 2 and not (mask.any(axis=0) & mask.any(axis=1)).any())

    @property
    def _degree(self) -> int:
        return self.T + 3

    @property
    def _ceiling(self) -> int:
        # A change of hidden basis leaves Y alone, and removes n² of the weights.
        return min(_low_rank_dimension(self.d, self._samples, self.n), self.n * (self.b + self.d))

    def _reach(self, p: Array, q: Array) -> Array:
        n, b, d, T, m = self.n, self.b, min(self.d, self.n), self.T, self._samples
        if self.learn == "decoder":
            return _cross(self.d, min(n, m), p, q)
        by_rows = p * min(self.shape[1], T * b, T * m)
        if self.learn == "recurrent":
            # A mixture of samples that is silent after step t passes through W only t times.
            silent = np.diff([max(m - (T - t) * b, 0) for t in range(T + 1)])
            steps = sum(count * np.minimum(d, t * p) for t, count in enumerate(silent, start=1))
            by_rows = np.minimum(by_rows, steps)
        return np.minimum(_cross(d, m, T * p, T * q), by_rows + q * min(n, T * d))

    def _factors(
        self, weights: Weights, inputs: Array, name: str, field: Field
    ) -> tuple[Array, Array]:
        if name == "D":
            hidden = field.dot(weights["W"], self._states(weights, inputs, field)[0])
            return _identity(self.d, hidden)[..., None, :, :], hidden[..., None, :, :]
        readouts = [weights["D"]]
        for _ in range(self.T):
            readouts.append(field.dot(readouts[-1], weights["W"]))
        if name == "B":
            return np.stack(readouts[1:], -3), inputs
        return np.stack(readouts[:-1], -3), np.stack(self._states(weights, inputs, field), -3)


@dataclass(frozen=True)
class ShallowReLU(Task):
    """The network Y = D·relu(WX), learning W: n hidden units, b inputs, d outputs, m samples.

    >>> ShallowReLU(n=16, b=8, d=2, m=3).shape
    (16, 8)
    """

    n: int
    b: int
    d: int
    m: int

    def __post_init__(self) -> None:
        self._require_sizes("n", "b", "d", "m")

    @property
    def matrices(self) -> dict[str, tuple[int, int]]:
        return {"W": (self.n, self.b), "D": (self.d, self.n)}

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.b, self.m

    def output(self, weights: Weights, inputs: Array, field: Field = FLOATS) -> Array:
        return field.dot(weights["D"], np.maximum(field.dot(weights["W"], inputs), 0))
