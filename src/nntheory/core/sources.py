"""Where the library and the book's sources lie."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED_SOURCES = PACKAGE / "_sources"


def book_root() -> Path:
    """The folder that holds `_toc.yml`: `$NNTHEORY_BOOK`, the wheel's copy, or the checkout."""
    if chosen := os.environ.get("NNTHEORY_BOOK"):
        return Path(chosen).resolve()
    return INSTALLED_SOURCES if INSTALLED_SOURCES.is_dir() else PACKAGE.parents[1]


def record_path(kind: str, chapter: str) -> Path:
    """The file of a chapter's "paper" or "seeds" record."""
    return book_root() / "book/records" / kind / f"{chapter}.json"
