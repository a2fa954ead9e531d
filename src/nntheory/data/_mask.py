"""A user's mask: which entries of a weight matrix are free."""

import os
import re
from pathlib import Path

import numpy as np

from nntheory.data._arrays import is_numpy, read_arrays
from nntheory.data._files import check_shape, decode, path_text, read_unzipped
from nntheory.data._numbers import to_numbers
from nntheory.data._sheet import Row, lay_out, split_rows
from nntheory.data._workbook import is_workbook, workbook_rows

_WORDS = {"true": "1", "false": "0"}


def load_mask(source: str | os.PathLike[str]) -> np.ndarray:
    """Return a boolean matrix from a text such as "011/100/100", or from a file.

    A file holds that text, or one row a line (`011`, `0 1 1`, `0,1,1`, `False,True,True`), or
    one XLSX, NPY or NPZ matrix. Titles, headers, encodings and limits are as for `load_table`.
    Any entry but 0 or 1 raises `ValueError` with its row and column.

    >>> load_mask("01/10").tolist()
    [[False, True], [True, False]]
    """
    file = path_text(source)
    if isinstance(source, str) and re.fullmatch(r"\s*\d[\d/\s]*", source) and not _exists(source):
        return _from_text(source, f"the mask {source[:40]!r}")
    content = read_unzipped(source)
    if is_workbook(content):
        rows = workbook_rows(content, file)[0]
        return _from_rows([Row(r.line, list(map(_as_digits, r.cells))) for r in rows], ",", file)
    if is_numpy(content):
        return _from_arrays(list(read_arrays(content, file).values()), file)
    return _from_text(decode(content, file), file)


def _exists(path: str) -> bool:
    try:
        return Path(path).is_file()
    except OSError:  # a large mask is longer than any file's name
        return False


def _from_text(text: str, file: str) -> np.ndarray:
    text = _as_digits(text)
    rows = _packed_rows(text, file)
    return _from_rows(*((rows, ",") if rows else split_rows(text, file)), file)


def _as_digits(text: str) -> str:
    return re.sub(r"(?i)\b(true|false)\b", lambda word: _WORDS[word[0].lower()], text)


def _from_rows(rows: list[Row], delimiter: str, file: str) -> np.ndarray:
    sheet = lay_out(rows, delimiter, file)
    numbers = to_numbers(sheet.cells, sheet.delimiter, sheet.place)
    for i, j in np.argwhere((numbers != 0) & (numbers != 1)):
        raise ValueError(f"{sheet.place(i, j)}: {sheet.cells[i][j]!r} is neither 0 nor 1")
    for i, row in enumerate(sheet.cells):
        for j in (j for j, cell in enumerate(row) if re.match(r"0\d", cell)):
            raise ValueError(f"{sheet.place(i, j)}: {row[j]!r} is several entries; separate them")
    return numbers == 1


def _packed_rows(text: str, file: str) -> list[Row]:
    """Split "011/100" or "011⏎100" into cells; return nothing for a delimited table."""
    lines = text.strip().split("\n")
    if not re.fullmatch(r"[\d/]+|[\d\s]*/[\d/\s]*", lines[-1].strip()):
        return []
    check_shape(file, len(lines), 1)
    rows: list[Row] = []
    for number, line in enumerate(text.replace("/", "\n").split("\n"), start=1):
        cells = list("".join(line.split()))
        check_shape(file, len(rows) + 1, len(cells))
        is_title = not rows and 2 * sum(cell in "01" for cell in cells) < len(cells)
        if cells and not is_title:
            rows.append(Row(number, cells))
    return rows


def _from_arrays(arrays: list[np.ndarray], file: str) -> np.ndarray:
    array = arrays[0]
    if len(arrays) > 1 or array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        found = ", ".join(f"{array.dtype.name} of shape {array.shape}" for array in arrays[:5])
        raise ValueError(f"{file} holds {found}; a mask is one matrix of zeros and ones")
    check_shape(file, *array.shape)
    for i, j in np.argwhere((array != 0) & (array != 1)):
        raise ValueError(f"{file}, row {i + 1}, column {j + 1}: {array[i, j]} is neither 0 nor 1")
    return array == 1
