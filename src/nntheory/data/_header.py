"""A first row of numbers that may name the columns: years, wavelengths, or pandas' 0, 1, 2…"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from nntheory.data._numbers import readings

Judgement = Literal["header", "ambiguous", "doubtful", "data"]


def judge_first_row(rows: Sequence[Sequence[str]]) -> Judgement:
    """Say what the first of `rows` is, in a table that has no header of words.

    >>> judge_first_row([["400", "410", "420", "class"], ["0.5", "0.25", "0.75", "1"]])
    'header'
    >>> judge_first_row([["2019", "2020"], ["0.5", "0.25"]])
    'ambiguous'
    """
    if len(rows) < 2:
        return "data"
    counting = [str(j) for j in range(len(rows[0]))]
    whole = [row[0].lstrip("-").isdigit() for row in rows[1:]]
    if list(rows[0]) == ["", *counting[:-1]] and len(counting) > 2 and all(whole):
        return "header"  # pandas, with its index
    if list(rows[0]) == counting and len(counting) > 1 and (len(counting) > 3 or not any(whole)):
        return "ambiguous"
    values = np.array([_values(row, len(rows[0])) for row in rows])
    numeric = np.isfinite(values[0])
    first, rest = values[0, numeric], values[1:, numeric]
    if len(first) < 2 or not np.isfinite(rest).any(axis=0).all():
        return "data"
    with np.errstate(all="ignore"):  # differences of the largest floats overflow
        if not _is_ordered(first):
            return "data"
        apart = _lies_apart(first, rest)
        patterned = _is_patterned(first) and 2 * sum(map(_is_patterned, rest)) < len(rest)
    if first.min() >= 100 and (patterned or (apart and len(first) > 2)):
        # A word above a column of numbers cannot be a sample.
        return "header" if np.isfinite(values[1:, ~numeric]).all(axis=0).any() else "ambiguous"
    return "doubtful" if len(first) > 3 and (patterned or apart) else "data"


def _values(row: Sequence[str], width: int) -> list[float]:
    found = [next(iter(readings(cell).values()), np.nan) for cell in row[:width]]
    return found + [np.nan] * (width - len(found))


def _is_ordered(row: np.ndarray) -> bool:
    steps = np.diff(row)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_patterned(row: np.ndarray) -> bool:
    """Whether the row is a run of years, or of equal steps."""
    steps = np.diff(row)
    years = ((row == np.round(row)) & (row >= 1800) & (row <= 2200)).all()
    years &= len(row) > 2 or abs(steps[0]) in (1, 5, 10)  # any two numbers could be years
    even = len(row) > 2 and np.allclose(steps, steps[0], rtol=0.01, atol=0)
    return _is_ordered(row) and bool(years or even)


def _lies_apart(first: np.ndarray, rest: np.ndarray) -> bool:
    return bool((abs(first) > 10 * np.nanmax(abs(rest), axis=0)).all())
