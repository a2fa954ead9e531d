"""A user's table of inputs and targets."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nntheory.data._arrays import is_numpy, read_arrays
from nntheory.data._files import check_shape, decode, read_bytes
from nntheory.data._numbers import readings, to_numbers
from nntheory.data._sheet import MISSING, Sheet, lay_out, split_rows

if TYPE_CHECKING:
    import torch

Place = Callable[[int], str]  # names the target's cell in a row
Columns = tuple[np.ndarray, np.ndarray, Place]  # x, y as numbers or as names, and y's place


def load_table(
    path: str | os.PathLike[str], *, target: str | int | None = None, binary: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Read a CSV, TSV, NPY or NPZ file as float64 tensors: inputs x (N×d) and targets y (N).

    The target is the last column, unless `target` gives its name, or its index from 0. Two
    class names become −1 and +1 in alphabetical order. With `binary=True` the target must have
    two classes, and numbers are mapped likewise: the smaller to −1.

    No row is dropped. A cell that is empty, ambiguous or not a finite number raises `ValueError`
    with its row and column. So does a table past the limits: 200 MB, 1,000,000 rows,
    10,000 columns, 10,000,000 cells.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "pets.csv")
    ...     _ = file.write_text("mass;kind\\n4,5;cat\\n30;dog\\n")
    ...     x, y = load_table(file)
    >>> x.tolist(), y.tolist()
    ([[4.5], [30.0]], [-1.0, 1.0])
    """
    x, y = _read(path, target, binary)
    import torch

    return torch.from_numpy(x), torch.from_numpy(y)


def check_table(path: str | os.PathLike[str], *, binary: bool = False) -> None:
    """Raise the `ValueError` that `load_table` would, without loading torch."""
    _read(path, None, binary)


def _read(
    path: str | os.PathLike[str], target: str | int | None, binary: bool
) -> tuple[np.ndarray, np.ndarray]:
    file, content = os.fspath(path), read_bytes(path)
    if is_numpy(content):
        x, y, place = _from_arrays(read_arrays(content, file), target, file)
    else:
        x, y, place = _from_sheet(lay_out(*split_rows(decode(content, file), file), file), target)
    if binary or y.dtype.kind == "U":
        y = _signs(y.tolist(), place)
    return np.ascontiguousarray(x), np.ascontiguousarray(y)


def _target_index(names: Sequence[str], width: int, target: str | int | None, file: str) -> int:
    if width < 2:
        raise ValueError(
            f"{file} has one column; it needs inputs and a target, separated by commas, "
            "semicolons, tabs or spaces"
        )
    if target is None:
        return width - 1
    if not isinstance(target, str):
        if not -width <= target < width:
            raise ValueError(f"{file} has no column {target}; they run from 0 to {width - 1}")
        return target % width
    found = [j for j, name in enumerate(names) if name == target] or [
        j for j, name in enumerate(names) if name.casefold() == target.strip().casefold()
    ]
    if len(found) != 1:
        known = f"its columns are {', '.join(names[:20])}" if names else "it has no header"
        raise ValueError(
            f"{file} has {len(found) or 'no'} columns named {target!r} ({known}); "
            "give the target's index from 0"
        )
    return found[0]


def _from_sheet(sheet: Sheet, target: str | int | None) -> Columns:
    width = len(sheet.columns)
    index = _target_index(sheet.names, width, target, sheet.file)
    _refuse_numbered_header(sheet)
    labels = [row[index] for row in sheet.cells]

    def place(row: int) -> str:
        return sheet.place(row, index)

    sample = labels[:200]
    if 2 * sum(bool(readings(label)) for label in sample) >= len(sample):
        numbers = to_numbers(sheet.cells, sheet.delimiter, sheet.place)
        return np.delete(numbers, index, axis=1), numbers[:, index], place

    if sheet.header and sheet.names[index] in labels:
        raise ValueError(
            f"{place(labels.index(sheet.names[index]))}: this class is also the column's name in "
            f"row {sheet.header.line}; remove a repeated header, or mend that row if it is data"
        )
    inputs = [row[:index] + row[index + 1 :] for row in sheet.cells]
    x = to_numbers(inputs, sheet.delimiter, lambda i, j: sheet.place(i, j + (j >= index)))
    if numeric := [i for i, label in enumerate(labels) if readings(label)]:
        raise ValueError(
            f"{place(numeric[0])}: {labels[numeric[0]]!r} is a number among names; "
            "write all the targets as numbers or all as names"
        )
    return x, np.array([label[:200] for label in labels]), place


def _refuse_numbered_header(sheet: Sheet) -> None:
    """pandas heads unnamed columns 0, 1, 2…, which would pass for a sample."""
    first, *rest = sheet.cells
    if sheet.header or not rest or first != [str(j) for j in range(len(first))]:
        return
    if len(first) > 3 or not any(row[0].lstrip("-").isdigit() for row in rest):
        raise ValueError(
            f"{sheet.place(0, 0)}: this row counts 0, 1, … and may be a header or data; "
            "begin the file with a header of words instead of it, or above it"
        )


def _from_arrays(arrays: dict[str, np.ndarray], target: str | int | None, file: str) -> Columns:
    names, blocks, index = _blocks(arrays, target, file)
    for name, block in zip(names, blocks, strict=True):
        if block.ndim not in (1, 2) or not block.size or len(block) != len(blocks[0]):
            raise ValueError(
                f"{file}: {name} has shape {block.shape}; every array needs one or two axes, "
                "and one row for each sample"
            )
    check_shape(file, len(blocks[0]), sum(block[0:1].size for block in blocks))
    name, y = names.pop(index), blocks.pop(index)
    if y.size != len(y):
        raise ValueError(f"{file}: the target {name} has shape {y.shape}; it must be one column")
    x = np.hstack([_real(*pair, file) for pair in zip(names, blocks, strict=True)])
    y = y.astype(str) if y.dtype.kind in "US" else _real(name, y, file)
    return x, y.ravel(), lambda row: f"{file}, row {row + 1}, {name}"


def _blocks(
    arrays: dict[str, np.ndarray], target: str | int | None, file: str
) -> tuple[list[str], list[np.ndarray], int]:
    """Split a file into groups of columns; return their names, them, and the target's index."""
    if len(arrays) == 1:
        [array] = arrays.values()
        if array.dtype.names:
            fields = list(array.dtype.names)
            index = _target_index(fields, len(fields), target, file)
            return [f"column {name!r}" for name in fields], [array[f] for f in fields], index
        if array.ndim != 2:
            raise ValueError(f"{file} has shape {array.shape}; a table is samples × columns")
        check_shape(file, *array.shape)
        index = _target_index([], array.shape[1], target, file)
        return [f"column {j + 1}" for j in range(array.shape[1])], list(array.T), index

    names, blocks = list(arrays), list(arrays.values())
    if target is None and len(arrays) > 2:
        raise ValueError(
            f"{file} holds the arrays {', '.join(names[:20])}; save just two, x and y, "
            "or name the target"
        )
    if target is None:
        # Prefer the array called y, then a single column, then the later one.
        target = max((1, 0), key=lambda j: (names[j].lower() == "y", blocks[j][None].ndim == 2))
    index = _target_index(names, len(names), target, file)
    return [f"array {name!r}" for name in names], blocks, index


def _real(name: str, block: np.ndarray, file: str) -> np.ndarray:
    if block.dtype.kind not in "biuf":
        raise ValueError(f"{file}: {name} holds {block.dtype.name}; it must hold real numbers")
    numbers = block.astype(np.float64).reshape(len(block), -1)
    if not np.isfinite(numbers).all():
        i, j = np.argwhere(~np.isfinite(numbers))[0]
        column = f", column {j + 1}" if block.ndim == 2 else ""
        raise ValueError(
            f"{file}, row {i + 1}, {name}{column}: {numbers[i, j]} is not a finite number; "
            "write a number, or remove the row"
        )
    return numbers


def _signs(labels: list[Any], place: Place) -> np.ndarray:
    if len(set(labels)) > 2 and isinstance(labels[0], str):  # "Yes" and "yes" are one class
        labels = [unicodedata.normalize("NFKC", str(label)).casefold() for label in labels]
    counts = Counter(labels)
    rows = {label: row for row, label in reversed(list(enumerate(labels)))}
    for label in counts:
        if isinstance(label, str) and (not label or MISSING.fullmatch(label)):
            problem = f"{label!r} is no class" if label else "the cell is empty"
            raise ValueError(f"{place(rows[label])}: {problem}; write a class, or remove the row")
    classes = [label for label, _ in counts.most_common()]
    if len(classes) == 1:
        raise ValueError(f"{place(0)}: every row has the class {classes[0]!r}; two are needed")
    if len(classes) > 2:
        raise ValueError(
            f"{place(rows[classes[2]])}: {classes[2]!r} is a third class beside {classes[0]!r} "
            f"and {classes[1]!r}; the target must have exactly two"
        )
    positive = max(classes, key=lambda c: (c.casefold(), c) if isinstance(c, str) else c)
    return np.array([1.0 if label == positive else -1.0 for label in labels])
