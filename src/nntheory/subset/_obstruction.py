"""Proofs by counting that a mask's rank is low.

The weights in p chosen rows and q chosen columns move the output in at most `task._reach(p, q)`
directions, and each other free weight adds at most one.
"""

from dataclasses import dataclass

import numpy as np

from nntheory.subset._fields import Array
from nntheory.subset._task import PolynomialTask

_EXHAUSTIVE_ROWS = 10


@dataclass(frozen=True, order=True)
class Obstruction:
    bound: int
    lines: int  # before the rest, so that the simplest of equally good obstructions is the least
    columns: tuple[int, ...]
    rows: tuple[int, ...]


def _best_lines(mask: Array, reach: Array) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    """Try sets of rows, each with the fullest of the remaining columns."""
    counts = mask.sum(axis=1)
    used = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    if len(used) <= _EXHAUSTIVE_ROWS:
        chosen = (np.arange(2 ** len(used))[:, None] >> np.arange(len(used))) & 1
        outside = (1 - chosen) @ mask[used]
    else:
        chosen = np.tri(len(used) + 1, len(used), -1, dtype=np.int8)
        outside = mask.sum(axis=0) - np.cumulative_sum(mask[used], axis=0, include_initial=True)
    covered = np.cumulative_sum(-np.sort(-outside), axis=1, include_initial=True)
    sizes = chosen.sum(axis=1)
    bounds = reach[sizes] + covered[:, -1:] - covered
    ties = np.argwhere(bounds == bounds.min())
    best, q = ties[np.argmin(sizes[ties[:, 0]] + ties[:, 1])]
    rows = used[chosen[best] == 1]
    columns = np.argsort(-outside[best], kind="stable")[:q]
    return int(bounds.min()), tuple(sorted(rows.tolist())), tuple(sorted(columns.tolist()))


def best_obstruction(task: PolynomialTask, mask: Array) -> Obstruction:
    """Return the lowest bound found; it is the lowest of all if few rows or columns are used."""
    reach = task._reach(np.arange(mask.shape[0] + 1)[:, None], np.arange(mask.shape[1] + 1))
    bound, rows, columns = _best_lines(mask, reach)
    by_rows = Obstruction(bound, len(rows + columns), columns, rows)
    bound, columns, rows = _best_lines(mask.T, reach.T)
    return min(by_rows, Obstruction(bound, len(rows + columns), columns, rows))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def name_lines(rows: tuple[int, ...], columns: tuple[int, ...]) -> str:
    def name(noun: str, indices: tuple[int, ...]) -> str:
        listed = ", ".join(map(str, indices[:12])) + (", …" if len(indices) > 12 else "")
        return f"{noun}{'s' if len(indices) > 1 else ''} {listed}"

    return " and ".join(name(*pair) for pair in [("row", rows), ("column", columns)] if pair[1])


def describe(obstruction: Obstruction, mask: Array, needed: int) -> str:
    rows, columns = obstruction.rows, obstruction.columns
    outside = int(np.delete(np.delete(mask, rows, axis=0), columns, axis=1).sum())
    kind = "cross" if rows and columns else "row" if rows else "column"
    others = f", the other weights add at most {outside}" if outside else ""
    return (
        f"A {kind} condition fails: the {mask.sum() - outside} free weights in "
        f"{name_lines(rows, columns)} move the output in at most "
        f"{count(obstruction.bound - outside, 'direction')}{others}, and a match needs {needed}."
    )
