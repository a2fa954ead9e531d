"""Random students, teachers and inputs, and the test of a match."""

import math
from dataclasses import dataclass

import numpy as np

from nntheory.core.arguments import as_count
from nntheory.subset._fields import RATIONALS, Array
from nntheory.subset._masks import Seed, as_generator
from nntheory.subset._task import Task, Weights

TOLERANCE = 1e-8


@dataclass(frozen=True)
class Trial:
    """A student, a teacher, their inputs and the teacher's output, the `target`.

    The weights are mappings from a matrix's name to its array. A batch adds a leading axis.
    """

    student: Weights
    teacher: Weights
    inputs: Array
    target: Array

    def __getitem__(self, index: int | slice | Array) -> "Trial":
        """Return part of a batch."""
        return Trial(
            {name: matrix[index] for name, matrix in self.student.items()},
            {name: matrix[index] for name, matrix in self.teacher.items()},
            self.inputs[index],
            self.target[index],
        )


def draw(task: Task, trials: int | None = None, *, seed: Seed = 0) -> Trial:
    """Draw one trial, or a batch of `trials`: weights from N(0, 1/fan-in), inputs from N(0, 1).

    >>> from nntheory.subset import LinearRNN
    >>> draw(LinearRNN(n=4, b=1, d=2, T=3, m=3), trials=10).target.shape
    (10, 2, 3)
    """
    if trials is None:
        return draw(task, 1, seed=seed)[0]
    if not isinstance(task, Task):
        raise ValueError(f"task must be one of the tasks in nntheory.subset, not {task!r}")
    trials = as_count(trials, "trials")
    shapes = [*task.matrices.values(), *task.matrices.values(), task.input_shape]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    # Each trial takes one unbroken run of the stream, so chunks of any size see the same trials.
    numbers = as_generator(seed).standard_normal((trials, ends[-1]))
    parts = iter(np.split(numbers, ends[:-1], axis=1))

    def take(shape: tuple[int, ...], scale: float) -> Array:
        return next(parts).reshape(trials, *shape) * scale

    student, teacher = (
        {name: take(shape, shape[1] ** -0.5) for name, shape in task.matrices.items()}
        for _ in range(2)
    )
    inputs = take(task.input_shape, 1.0)
    return Trial(student, teacher, inputs, task.output(teacher, inputs))


def in_rationals(task: Task, trial: Trial) -> Trial:
    """Return the same trial with each float read as the rational number that it is."""
    student, teacher = (
        {name: RATIONALS.array(matrix) for name, matrix in weights.items()}
        for weights in (trial.student, trial.teacher)
    )
    inputs = RATIONALS.array(trial.inputs)
    return Trial(student, teacher, inputs, task.output(teacher, inputs))


def mismatch(task: Task, trial: Trial, learned: Array) -> Array:
    """Run the student with its learned matrix replaced, and return ‖Y − target‖ / ‖target‖."""
    with np.errstate(all="ignore"):
        output = task.output({**trial.student, task.learned: learned}, trial.inputs)
        error = np.linalg.norm((output - trial.target).astype(float), axis=(-2, -1))
        size = np.linalg.norm(trial.target.astype(float), axis=(-2, -1))
        return error / np.where(size > 0, size, 1.0)
