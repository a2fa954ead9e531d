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
                with suppress(OSError):  # a full disk is no reason to lose a long run
                    Path(path).write_text(", ".join(_open_loops.values()), encoding="utf-8")
            yield item
    finally:
        _open_loops.pop(loop, None)
