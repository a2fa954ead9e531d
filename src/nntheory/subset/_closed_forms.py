"""Matches that have a formula: linear weights, and one quadratic equation."""

import numpy as np

from nntheory.subset._fields import Array, Field, jacobian
from nntheory.subset._networks import LinearRNN
from nntheory.subset._task import PolynomialTask, Task
from nntheory.subset._trials import Trial


def solve_linear(task: PolynomialTask, mask: Array, trial: Trial, field: Field) -> Array:
    """Return the learned matrix after solving for free weights that enter linearly."""
    rows, columns = np.nonzero(mask)
    factors = task._factors(trial.student, trial.inputs, task.learned, field)
    gap = trial.target - task.output(trial.student, trial.inputs)
    system = jacobian(*factors, rows, columns, field)
    change = field.solve(system, gap.reshape(*gap.shape[:-2], -1, 1), independent=False)
    learned = trial.student[task.learned].copy()
    learned[..., rows, columns] += change[..., 0]
    return learned


def is_quadratic(task: Task, mask: Array) -> bool:
    """Whether two free weights must satisfy DWB = a₁ and DW²B = a₂, for numbers a₁ and a₂."""
    return (
        isinstance(task, LinearRNN)
        and (task.learn, task.b, task.d, task.T) == ("recurrent", 1, 1, 2)
        and task.m >= 2
        and mask.sum() == 2
    )


def solve_quadratic(mask: Array, trial: Trial, field: Field) -> tuple[Array, Array]:
    """Return W for each trial of a batch, and whether its discriminant is negative.

    The first equation confines W to a line, P + sV, on which the second is αs² + βs + γ = 0.
    """
    W, B, D = (trial.student[name] for name in "WBD")
    teacher = trial.teacher
    a1 = teacher["D"] @ teacher["W"] @ teacher["B"]
    a2 = teacher["D"] @ teacher["W"] @ teacher["W"] @ teacher["B"]
    normal = D.mT * B.mT * mask.astype(int)
    P = W + normal * (a1 - D @ W @ B) / (normal**2).sum(axis=(-2, -1), keepdims=True)
    V = np.zeros_like(W)
    V[:, mask] = normal[:, mask][:, ::-1] * [1, -1]
    alpha, beta, gamma = D @ V @ V @ B, D @ (P @ V + V @ P) @ B, D @ P @ P @ B - a2
    discriminant = beta**2 - 4 * alpha * gamma
    # This form gives the root of smaller size, and stays valid when α = 0.
    root = field.sqrt(abs(discriminant)) * np.where(beta < 0, -1, 1)
    return P - V * (2 * gamma / (beta + root)), (discriminant < 0).ravel()
