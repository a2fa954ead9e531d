"""The cells of an Excel workbook, as the rows that a CSV file would give."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing

from nntheory.data._files import MAX_BYTES, check_shape
from nntheory.data._sheet import Row


def is_workbook(content: bytes) -> bool:
    return content.startswith(b"PK") and b"xl/workbook.xml" in content


def workbook_rows(content: bytes, file: str) -> tuple[list[Row], list[str]]:
    """Return the rows of the first visible sheet with a table, and a warning if there are more."""
    import openpyxl
    from openpyxl.utils.exceptions import InvalidFileException

    damage = (zipfile.BadZipFile, InvalidFileException, zlib.error, EOFError, OSError)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"{file} unzips to more than the limit of {MAX_BYTES:,} bytes")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which we do not read
            closing(
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            ) as workbook,
        ):
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs declare a wrong size
                rows = _rows(sheet.values, file)
                if any(row.has_value or "True" in row.cells for row in rows):
                    doubt = f"{file} has {len(sheets)} sheets, and only {sheet.title!r} was read."
                    return rows, [doubt] * (len(sheets) > 1)
    except (*damage, LookupError, SyntaxError, TypeError):
        raise ValueError(f"{file} is a damaged workbook; save it again, or as CSV") from None
    raise ValueError(f"{file} has no sheet with a row of numbers")


def _rows(values: Iterable[Sequence[object]], file: str) -> list[Row]:
    rows: list[Row] = []
    for line, record in enumerate(values, 1):
        if row := Row.tidied(line, ["" if value is None else str(value) for value in record]):
            rows.append(row)
            check_shape(file, len(rows) - 1, len(row.cells))
    return rows
