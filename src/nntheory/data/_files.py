"""Opening a user's file: the checks that every reader makes, and the decoding of text."""

import gzip
import io
import json
import os
import re
import zlib
from pathlib import Path

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 10_000_000

_BINARY = re.compile("[\x00-\x08]")


def path_text(path: object) -> str:
    """Return a path as text, or refuse something else, such as the data itself."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be the path of a file, not a {type(path).__name__}")
    return os.fspath(path)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return the content of a regular file of at most `MAX_BYTES`, or raise `ValueError`."""
    file = Path(path_text(path)).expanduser()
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


def read_unzipped(path: str | os.PathLike[str]) -> bytes:
    """Return the content of a file, or what it holds if it is gzipped."""
    content = read_bytes(path)
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise ValueError(f"{path} is a damaged gzip file; compress it again") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} unzips to more than the limit of {MAX_BYTES:,} bytes")
    return content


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

    It may be UTF-8, UTF-16, UTF-32 or Windows-1252, gzipped or not. Line ends become newlines.
    A missing or binary file, or one of more than 200 MB, raises `ValueError`.
    """
    return decode(read_unzipped(path), os.fspath(path))


def decode(content: bytes, path: str) -> str:
    from bs4 import UnicodeDammit

    # Statistical detectors are made for prose, and misjudge tables of digits. Latin-1 is for the
    # five bytes that Windows-1252 leaves unassigned.
    encodings = [json.detect_encoding(content), "cp1252", "latin-1"]
    text = UnicodeDammit(content, user_encodings=encodings).unicode_markup or ""
    if _BINARY.search(text):
        raise ValueError(f"{path} is not a text file; export it as UTF-8 text or CSV")
    # Ctrl-Z is the end-of-file mark of some Windows tools.
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
