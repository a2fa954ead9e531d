"""Opening a user's file: the checks that every reader makes, and the decoding of text."""

import codecs
import os
import re
from pathlib import Path

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 10_000_000

# UTF-32 comes first, as its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_BINARY = re.compile("[\x00-\x08]")


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return the content of a regular file of at most `MAX_BYTES`, or raise `ValueError`."""
    file = Path(path).expanduser()
    try:
        if file.is_dir():
            raise ValueError(f"{path} is a folder; give the path of a file")
        if not file.is_file():
            raise ValueError(f"there is no file {path}; a relative path starts in {Path.cwd()}")
        if (size := file.stat().st_size) > MAX_BYTES:
            raise ValueError(
                f"{path} has {size:,} bytes and the limit is {MAX_BYTES:,}; use a part of it"
            )
        return file.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


def check_shape(file: str, rows: int, columns: int) -> None:
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise ValueError(f"{file} is past the limit of {limit:,} {unit}; use a part of it")


def read_text(path: str | os.PathLike[str]) -> str:
    """Return the text of a file, whichever way an editor or a spreadsheet saved it.

    A byte-order mark selects UTF-8, UTF-16 or UTF-32. Without one, the file is UTF-16 if every
    other byte is zero, else UTF-8 if it is valid UTF-8, else Windows-1252. Line ends become
    newlines. A missing or binary file, or one of more than 200 MB, raises `ValueError`.
    """
    return decode(read_bytes(path), os.fspath(path))


def decode(content: bytes, path: str) -> str:
    if not (encoding := _unicode_encoding(content)):
        text = _decode_unmarked(content)
    else:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{path} starts as {encoding.removesuffix('-sig').upper()} but breaks off at "
                f"byte {error.start}; save it again as UTF-8"
            ) from None
    if _BINARY.search(text):
        raise ValueError(f"{path} is not a text file; export it as plain text or CSV")
    # Ctrl-Z is the end-of-file mark of some Windows tools.
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _unicode_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    start = content[:4096]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) <= len(start) / 50:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _decode_unmarked(content: bytes) -> str:
    for encoding in ("utf-8", "cp1252"):
        try:
            return content.decode(encoding)
        except UnicodeDecodeError:
            continue
    return content.decode("latin-1")  # Windows-1252 leaves five bytes unassigned
