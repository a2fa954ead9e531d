"""How far a long loop has come, for whoever runs the notebook. It never reaches an output."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")

FILE_VARIABLE = "NNTHEORY_PROGRESS"
_open_loops: dict[object, str] = {}
_last_written = [0.0]


def track(items: Collection[Item], label: str) -> Iterator[Item]:
    """Yield `items`. Under `nntheory run`, the terminal shows "label 3/20" meanwhile.

    >>> list(track(range(3), "trial"))
    [0, 1, 2]
    """
    path, loop = os.environ.get(FILE_VARIABLE), object()
    try:
        for count, item in enumerate(items, 1):
            _open_loops[loop] = f"{label} {count:,}/{len(items):,}"
            if path and time.monotonic() > _last_written[0] + 0.25:
                _last_written[0] = time.monotonic()
                write_status(", ".join(_open_loops.values()))
            yield item
    finally:
        _open_loops.pop(loop, None)


def write_status(text: str) -> None:
    """Under `nntheory run`, show `text` in the terminal until the next status."""
    with suppress(OSError, KeyError):  # a full disk is no reason to lose a long run
        Path(os.environ[FILE_VARIABLE]).write_text(text, encoding="utf-8")
