"""The layout of a delimited text file: its delimiter, its title, its header and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from nntheory.data._files import check_shape
from nntheory.data._numbers import readings

MISSING = re.compile(r"n/?a|[+-]?nan|[+-]?inf|null|<na>|\?|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_DELIMITERS = "\t;|, "  # a tie goes to the first: "1,5;a" is not "1" and "5;a"
_SAMPLE = 200


@dataclass(frozen=True)
class Row:
    line: int  # counted from 1, as an editor or a spreadsheet shows it
    cells: list[str]  # stripped, and the last is not empty

    @classmethod
    def tidied(cls, line: int, record: list[str]) -> "Row | None":
        """The row without its padding, or None if it is blank."""
        cells = [cell.strip().strip("\u200b\ufeff") for cell in record]
        while cells and not cells[-1]:
            cells.pop()
        return cls(line, cells) if cells else None

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def has_value(self) -> bool:
        return any(map(_is_value, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not MISSING.fullmatch(self.cells[0])


@dataclass(frozen=True)
class Sheet:
    """A rectangle of cells, and where each stands in the file."""

    file: str
    delimiter: str
    header: Row | None
    names: list[str]  # one for each column; empty without a header
    cells: list[list[str]]
    lines: list[int]
    columns: list[int]  # counted from 1
    has_index: bool  # a column of row labels was set aside

    def place(self, row: int, column: int) -> str:
        name = f" ({self.names[column]!r})" if self.names else ""
        return f"{self.file}, row {self.lines[row]}, column {self.columns[column]}{name}"


def split_rows(text: str, file: str) -> tuple[list[Row], str]:
    """Return the rows that are not blank, and the delimiter."""
    check_shape(file, text.count("\n") - 1, 1)
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to declare the delimiter
        text, delimiter = text[hint.end() - 1 :], hint[1]
    else:
        delimiter = _delimiter(text)
    rows: list[Row] = []
    try:
        for row in _rows(text, delimiter):
            check_shape(file, len(rows), len(row.cells))
            # An unclosed quotation mark swallows the rows below it.
            if any("\n" in cell and _fit(cell, delimiter) for cell in row.cells):
                raise ValueError(f"{file}, row {row.line}: a quotation mark is never closed")
            rows.append(row)
    except csv.Error as error:
        line = rows[-1].line + 1 if rows else 1
        raise ValueError(f"{file}, row {line}: {error}; is a quotation mark unclosed?") from None
    return rows, delimiter


def _delimiter(text: str) -> str:
    fits = {candidate: _fit(text, candidate) for candidate in _DELIMITERS}
    if not any(fits.values()):
        return next((mark for mark in "\t;|" if mark in text), ",")
    if 2 * fits["\t"] > fits[" "]:  # between tabs, a space belongs to its cell
        del fits[" "]
    return max(fits, key=fits.__getitem__)


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for record in reader:
        if row := Row.tidied(line, record):
            yield row
        line = reader.line_num + 1


def _fit(text: str, delimiter: str) -> float:
    """How well `delimiter` splits the start of `text`: the share of numbers, summed over rows."""
    score = 0.0
    try:
        for row in islice(_rows(text[:500_000], delimiter), _SAMPLE):
            if len(cells := row.filled[:_SAMPLE]) > 1:
                score += sum(bool(readings(cell)) for cell in cells) / len(cells)
    except csv.Error:
        pass  # reported, with its row, if this delimiter wins
    return score


def _is_value(cell: str) -> bool:
    return bool(readings(cell) or MISSING.fullmatch(cell))


def lay_out(rows: list[Row], delimiter: str, file: str, has_header: bool | None = None) -> Sheet:
    """Set the title aside and square up the rest. Every row below the header is data.

    Unless `has_header` says otherwise, only a row of words is a header.
    """
    sizes = Counter(len(row.filled) for row in rows[:_SAMPLE] if row.has_value)
    if not sizes:
        raise ValueError(f"{file} holds no row of numbers; see that it is a CSV or TSV table")
    width = max(sizes, key=lambda size: (sizes[size], size))
    header, body = _split_header(rows, width, delimiter)
    if has_header and body and (not header or len(header.filled) < width - 1):
        header, body = body[0], body[1:]
    elif has_header is False and header:
        body = [header, *body] if len(header.filled) >= width else body
        header = None
    if not body:
        raise ValueError(f"{file} holds no row of numbers below its header")

    lengths = Counter(len(row.cells) for row in body)
    length = max(lengths, key=lambda size: (lengths[size], size))
    if header and (len(header.cells) > length or len(header.cells) in lengths):
        length = len(header.cells)
    for row in body:
        if len(row.cells) > length:
            raise ValueError(
                f"{file}, row {row.line}, column {len(row.cells)}: the table has only {length} "
                "columns; remove the cell, or quote a number that has a comma in it"
            )

    cells = [row.cells + [""] * (length - len(row.cells)) for row in body]
    names = header.cells + [""] * (length - len(header.cells)) if header else []
    used = [j for j in range(length) if (names and names[j]) or any(row[j] for row in cells)]
    has_index = False
    if not header:
        used = list(range(used[0], length))  # a margin may be blank, but a gap is missing data
    else:
        if has_index := _is_index(names[used[0]], [row[used[0]] for row in cells]):
            used = used[1:]
        if unnamed := [j for j in used if not names[j]]:
            raise ValueError(
                f"{file}, row {header.line}, column {unnamed[0] + 1}: the header gives this "
                "column no name; name it, or remove it"
            )
        names = [names[j] for j in used]
    if len(used) < length:
        cells = [[row[j] for j in used] for row in cells]
    lines = [row.line for row in body]
    return Sheet(file, delimiter, header, names, cells, lines, [j + 1 for j in used], has_index)


def _is_index(name: str, cells: list[str]) -> bool:
    """Whether a first column holds the row labels that pandas and R write, in any order."""
    if name not in ("", "Unnamed: 0"):
        return False
    labels = all(map(str.isdigit, cells)) or not any(map(_is_value, cells))
    return labels and all(cells) and 2 * len(set(cells)) >= len(cells)


def _split_header(rows: list[Row], width: int, delimiter: str) -> tuple[Row | None, list[Row]]:
    def starts_data(row: Row) -> bool:
        is_full = len(row.filled) >= width
        return not row.is_comment and (_is_value(row.filled[0]) or (is_full and row.has_value))

    start = next((i for i, row in enumerate(rows) if starts_data(row)), len(rows))
    above = [_uncommented(row, delimiter) for row in rows[:start]]
    wordy = [
        i
        for i, row in enumerate(above)
        if not row.has_value
        and (len(row.filled) == width or (len(row.filled) > 1 and not rows[i].is_comment))
    ]
    if not wordy:
        titles = (i for i, row in enumerate(rows[:start]) if row.has_value and not row.is_comment)
        return None, rows[next(titles, start) :]
    # Of two full rows of words, the second is damaged data, not a header under a title.
    index = wordy.pop()
    while (
        index - 1 in wordy
        and len(above[index - 1].filled) == width
        and above[index - 1].line == above[index].line - 1
        and not rows[index - 1].is_comment
    ):
        index -= 1
    remarks = [row for row in rows[index + 1 : start] if not row.is_comment]
    return above[index], remarks + rows[start:]


def _uncommented(row: Row, delimiter: str) -> Row:
    """numpy.savetxt writes its header after a '#'."""
    if not row.is_comment:
        return row
    first = row.cells[0].lstrip("# ")
    return Row(row.line, [first, *row.cells[1:]] if first or delimiter != " " else row.cells[1:])
