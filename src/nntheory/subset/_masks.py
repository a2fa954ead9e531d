"""Reading, writing and generating masks."""

import re

import numpy as np
from numpy.typing import ArrayLike

from nntheory.core.arguments import as_count, as_seed
from nntheory.subset._fields import Array, as_floats

Mask = ArrayLike | str
Seed = int | np.random.Generator


def as_generator(seed: Seed) -> np.random.Generator:
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(as_seed(seed))


def as_mask(mask: Mask, shape: tuple[int, int] | None = None, *, name: str = "mask") -> Array:
    """Return a boolean matrix from zeros and ones: an array, tensor or table, or text like "01/10".

    Errors call the argument `name`.

    >>> as_mask("01/10").tolist()
    [[False, True], [True, False]]
    """
    if isinstance(mask, str):
        lines = re.split(r"\s*[/\n]\s*", mask.strip())
        rows = ["".join(line.split()) for line in lines]
        if stray := set("".join(rows)) - {"0", "1"}:
            raise ValueError(f"{name} may hold only 0, 1 and / between rows, not {min(stray)!r}")
        if len(set(map(len, rows))) > 1:
            raise ValueError(f"the rows of {name} differ in length; pad them with 0")
        mask = np.array([[digit == "1" for digit in row] for row in rows])
    values = as_floats(mask, name)
    if values.ndim != 2 or values.size == 0:
        raise ValueError(f"{name} must be a non-empty matrix, not of shape {values.shape}")
    if shape is not None and values.shape != tuple(shape):
        raise ValueError(
            f"{name} is {values.shape[0]}×{values.shape[1]}, but the learned matrix is "
            f"{shape[0]}×{shape[1]}; give one entry for each of its weights"
        )
    if (wrong := np.argwhere((values != 0) & (values != 1))).size:
        row, column = wrong[0]
        raise ValueError(
            f"{name} may hold only 0 and 1, but row {row}, column {column} holds "
            f"{values.item(row, column)!r}"
        )
    return values.astype(bool)


def mask_text(mask: Mask) -> str:
    """Write a mask as text, with / between its rows.

    >>> mask_text([[0, 1], [1, 0]])
    '01/10'
    """
    return "/".join("".join("01"[free] for free in row) for row in as_mask(mask).tolist())


def _empty(shape: tuple[int, int]) -> Array:
    if np.shape(shape) != (2,):
        raise ValueError(f"shape must be a pair, such as task.shape, not {shape!r}")
    height, width = shape
    sides = as_count(height, "the mask's height"), as_count(width, "the mask's width")
    return np.zeros(sides, dtype=bool)


def row_mask(shape: tuple[int, int], rows: int, per_row: int) -> Array:
    """Free the first `per_row` weights in each of the first `rows` rows.

    >>> mask_text(row_mask((3, 3), rows=1, per_row=2))
    '110/000/000'
    """
    mask = _empty(shape)
    rows = as_count(rows, "rows", 0, mask.shape[0])
    per_row = as_count(per_row, "per_row", 0, mask.shape[1])
    mask[:rows, :per_row] = True
    return mask


def column_mask(shape: tuple[int, int], columns: int, per_column: int) -> Array:
    """Free the first `per_column` weights in each of the first `columns` columns.

    >>> mask_text(column_mask((3, 3), columns=1, per_column=2))
    '100/100/000'
    """
    mask = _empty(shape)
    columns = as_count(columns, "columns", 0, mask.shape[1])
    per_column = as_count(per_column, "per_column", 0, mask.shape[0])
    mask[:per_column, :columns] = True
    return mask


def spread_mask(shape: tuple[int, int], budget: int, rows: int, *, seed: Seed = 0) -> Array:
    """Share `budget` weights as evenly as possible among `rows` random rows, at random columns.

    >>> sorted(spread_mask((4, 4), budget=5, rows=3).sum(axis=1).tolist())
    [0, 1, 2, 2]
    """
    mask = _empty(shape)
    height, width = mask.shape
    rows = as_count(rows, "rows", 1, height)
    budget = as_count(budget, f"a budget for {rows} rows of {width}", rows, rows * width)
    generator = as_generator(seed)
    counts = budget // rows + (np.arange(rows) < budget % rows)
    filled = np.arange(width) < counts[:, None]
    mask[generator.permutation(height)[:rows]] = generator.permuted(filled, axis=1)
    return mask


def random_mask(shape: tuple[int, int], budget: int, *, seed: Seed = 0) -> Array:
    """Free `budget` weights, chosen uniformly.

    >>> int(random_mask((4, 4), budget=5).sum())
    5
    """
    mask = _empty(shape)
    budget = as_count(budget, "budget", 0, mask.size)
    mask.flat[as_generator(seed).choice(mask.size, budget, replace=False)] = True
    return mask
