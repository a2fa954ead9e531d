"""The rank test: is a mask's match probability zero, positive or one?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nntheory.core.arguments import as_seed
from nntheory.subset._construction import nonsingular_direction
from nntheory.subset._fields import Array, SingularError
from nntheory.subset._masks import Mask, as_mask
from nntheory.subset._networks import LinearRNN
from nntheory.subset._obstruction import Obstruction, best_obstruction, count, describe, name_lines
from nntheory.subset._rank import chance_of_deficit, essential, needed_rank, point, points_needed
from nntheory.subset._task import PolynomialTask, Task


@dataclass(frozen=True)
class Certificate:
    """What `certify` found.

    `rank` counts the directions in which the free weights move the output, and `needed` those in
    which teachers differ. The match probability is as `verdict` says: "zero", "one", or
    "positive", which leaves one open. `error_probability` bounds the chance, over the seed, that
    the verdict is wrong. `reason` explains it, and for a bad mask `rows` and `columns` are the
    lines at fault, counted from 0.
    """

    rank: int
    needed: int
    verdict: Literal["zero", "positive", "one"]
    error_probability: float
    reason: str
    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()

    @property
    def proved(self) -> bool:
        """Whether the verdict is a proof, whatever the seed."""
        return self.error_probability == 0


def certify(task: Task, mask: Mask, *, seed: int = 0) -> Certificate:
    """Decide by exact ranks whether the free weights can match a random teacher.

    The rank of the Jacobian in the free weights is compared with its rank in all the weights, at
    random points modulo random primes above 2³⁰. A lower rank gives "zero": a proof if counting
    rows and columns explains it, and otherwise wrong with probability below 10⁻¹². Equal ranks
    give "positive". The verdict is "one" only with a proof: the free weights enter linearly, or
    both steps of `construct` are nonsingular. A mask is whatever `as_mask` reads.

    >>> from nntheory.subset import FeedForward
    >>> result = certify(FeedForward([3, 3, 2], m=2, layer=0), "011/100/100")
    >>> result.rank, result.needed, result.verdict, result.proved, result.rows, result.columns
    (3, 4, 'zero', True, (0,), (0,))
    """
    if not isinstance(task, PolynomialTask):
        raise ValueError(
            f"the rank test is for LinearEstimator, LinearRNN and FeedForward tasks, not {task!r}; "
            "for a ReLU network use match_probability, which searches its activation patterns"
        )
    seed = as_seed(seed)
    task, free = essential(task), as_mask(mask, task.shape)
    obstruction = best_obstruction(task, free)
    # In a random order, a large mask reaches its rank within the first block or two.
    positions = np.random.default_rng(seed).permutation(np.flatnonzero(free))
    rank, most = 0, min(obstruction.bound, task._ceiling)
    for index in range(points_needed(task)):
        rank = max(rank, len(point(task, seed, index).basis(positions, most)))
        if rank == most:
            break
    needed = rank if rank == task._ceiling else max(rank, needed_rank(task, seed))
    doubt = chance_of_deficit(task) ** points_needed(task)
    if rank < needed:
        return _deficit(task, free, rank, needed, obstruction, doubt, seed)

    full = f"The free weights move the output in every direction that teachers do ({needed})"
    if task._is_linear_in(free) and rank == task._ceiling:
        return Certificate(rank, needed, "one", 0.0, f"{full}, and they enter linearly.")
    if isinstance(task, LinearRNN) and task.learn == "recurrent":
        try:
            by = nonsingular_direction(task, free, seed)
        except SingularError:
            pass
        else:
            reason = f"{full}, and both steps of the construction by {by} are nonsingular."
            return Certificate(rank, needed, "one", 0.0, reason)
    reason = f"{full}, but the equations are nonlinear and may have no real solution."
    return Certificate(rank, needed, "positive", 0.0 if rank == task._ceiling else doubt, reason)


def _deficit(
    task: PolynomialTask,
    mask: Array,
    rank: int,
    needed: int,
    obstruction: Obstruction,
    doubt: float,
    seed: int,
) -> Certificate:
    whole = int(task._reach(*np.array(task.shape)))
    if whole < needed:
        reason = (
            f"No mask can match: the whole matrix moves the output in at most "
            f"{count(whole, 'direction')}, and a match needs {needed}."
        )
        return Certificate(rank, needed, "zero", 0.0, reason)
    if mask.sum() < needed:
        reason = f"The mask frees {count(int(mask.sum()), 'weight')}, and a match needs {needed}."
        return Certificate(rank, needed, "zero", 0.0, reason)
    if obstruction.bound < needed:
        reason = describe(obstruction, mask, needed)
        return Certificate(rank, needed, "zero", 0.0, reason, obstruction.rows, obstruction.columns)
    circuit = point(task, seed, 0).circuit(np.flatnonzero(mask))
    rows, columns = (tuple(np.unique(a).tolist()) for a in np.divmod(circuit, mask.shape[1]))
    reason = (
        f"The rank is {rank}, and a match needs {needed}. No count of rows and columns was found "
        f"to explain it, but {len(circuit)} free weights, within {name_lines(rows, columns)}, "
        "have dependent effects on the output."
    )
    return Certificate(rank, needed, "zero", doubt, reason, rows, columns)
