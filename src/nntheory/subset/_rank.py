"""Generic ranks of the Jacobian, read at random points modulo random primes.

A minor that is non-zero at one point modulo one prime is a non-zero polynomial, so a rank read
here is never too high. It is too low with probability at most `chance_of_deficit`.
"""

import math
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast

import numpy as np

from nntheory.subset._fields import Array, Residues, jacobian
from nntheory.subset._task import PolynomialTask
from nntheory.subset._trials import Trial

MAX_EQUATIONS = 4096
ERROR_TARGET = 1e-12

AnyTask = TypeVar("AnyTask", bound=PolynomialTask)


def essential(task: AnyTask) -> AnyTask:
    """Drop the samples that are combinations of others, which changes no rank and no match."""
    if task.d * task._samples > MAX_EQUATIONS:
        raise ValueError(
            f"the rank test takes at most {MAX_EQUATIONS} equations, and this task has "
            f"{task.d * task._samples}; use fewer samples or outputs"
        )
    return replace(cast(Any, task), m=task._samples)


def chance_of_deficit(task: PolynomialTask) -> float:
    """Bound the chance that a non-zero minor vanishes at one `Point`."""
    size = task.d * task.m
    degree = size * (task._degree + 1)
    at_a_root = degree / 2**30  # the Schwartz–Zippel lemma
    # The prime might also divide every coefficient, but a number of `bits` bits has fewer than
    # bits/30 prime factors above 2³⁰.
    bits = size * math.log2(size * task._degree) + degree * math.log2(task._entries)
    return at_a_root + bits / 30 / 50e6


def points_needed(task: PolynomialTask) -> int:
    """Return how many points bring the chance of a false deficit below `ERROR_TARGET`."""
    return math.ceil(math.log(ERROR_TARGET) / math.log(chance_of_deficit(task)))


class Point:
    """A uniformly random trial modulo a random prime."""

    def __init__(self, task: PolynomialTask, seed: int, index: int) -> None:
        self.task = task
        self._generator = np.random.default_rng([seed, index])
        self.field = Residues.random(self._generator)
        student, teacher = (
            {name: self._uniform(*shape) for name, shape in task.matrices.items()} for _ in range(2)
        )
        inputs = self._uniform(*task.input_shape)
        self.trial = Trial(student, teacher, inputs, task.output(teacher, inputs, self.field))
        self._factors = task._factors(student, inputs, task.learned, self.field)

    def _uniform(self, *shape: int) -> Array:
        return self._generator.integers(self.field.prime, size=shape)

    def jacobian(self, positions: Array) -> Array:
        """Return the Jacobian in the weights at these row-major positions."""
        rows, columns = np.divmod(positions, self.task.shape[1])
        return jacobian(*self._factors, rows, columns, self.field)

    def basis(self, positions: Array, enough: int) -> Array:
        """Keep, in order, each weight that adds a direction, stopping once there are `enough`."""
        kept, block = positions[:0], max(256, self.task.d * self.task.m)
        for start in range(0, len(positions), block):
            candidates = np.concatenate([kept, positions[start : start + block]])
            kept = candidates[self.field.eliminate(self.jacobian(candidates))[0]]
            if len(kept) >= enough:
                break
        return kept

    def circuit(self, positions: Array) -> Array:
        """Return a dependent set of these weights with no dependent proper subset."""
        positions = positions[: self.task.d * self.task.m + 1]
        pivots, echelon = self.field.eliminate(self.jacobian(positions))
        first = min(set(range(len(positions))) - set(pivots))
        return positions[[*(k for k in range(first) if echelon[k, first] != 0), first]]

    @cached_property
    def teacher_rank(self) -> int:
        """The rank in all the weights, found along dm random directions, of rank one a matrix."""
        task, field = self.task, self.field
        directions = np.arange(task.d * task.m)
        total = np.zeros((len(directions),) * 2, dtype=np.int64)
        for name, (rows, columns) in task.matrices.items():
            left, right = task._factors(self.trial.teacher, self.trial.inputs, name, field)
            left = field.dot(left, self._uniform(rows, len(directions)))
            right = field.dot(self._uniform(len(directions), columns), right)
            total += jacobian(left, right, directions, directions, field)
        return field.rank(total)


@lru_cache(maxsize=4)
def point(task: PolynomialTask, seed: int, index: int) -> Point:
    return Point(task, seed, index)


def needed_rank(task: PolynomialTask, seed: int) -> int:
    """Return the dimension of the set of teachers' outputs."""
    needed = 0
    for index in range(points_needed(task)):
        needed = max(needed, point(task, seed, index).teacher_rank)
        if needed == task._ceiling:
            break
    return needed
