"""A target's classes, as signs or as indices."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nntheory.data._columns import in_words
from nntheory.data._numbers import readings
from nntheory.data._sheet import MISSING

_QUANTITY = re.compile(r"[-+−(]?([$€£¥] ?[-−]?[\d.,]+|[\d.,]+ ?[%$€£¥])\)?|[\d.,]+\)")


@dataclass(frozen=True)
class Classes:
    kept: np.ndarray  # for each row, whether its class was picked
    y: np.ndarray  # for the kept rows
    legend: str
    doubts: list[str]


def number_classes(
    labels: list[Any], picked: Sequence[str | float], binary: bool, place: Callable[[int], str]
) -> Classes:
    """Map two classes to −1 and +1 and more to 0, 1, …, in the order picked, or else sorted."""
    labels = _one_spelling(labels)
    counts = Counter(labels)
    rows = {label: row for row, label in reversed(list(enumerate(labels)))}
    for label in counts:
        if isinstance(label, str) and (not label or MISSING.fullmatch(label)):
            problem = f"{label!r} is no class" if label else "the cell is empty"
            raise ValueError(f"{place(rows[label])}: {problem}; write a class, or remove the row")
    classes = sorted(counts, key=lambda c: (c.casefold(), c) if isinstance(c, str) else c)
    if picked:
        classes = [_find(wanted, classes, place) for wanted in picked]
        if len(set(classes)) < max(2, len(classes)) or (binary and len(classes) > 2):
            raise ValueError(
                f"`classes` must name {'two' if binary else 'two or more'} different classes, "
                f"with commas between; it names {in_words([_shown(c) for c in classes])}"
            )
    elif len(classes) == 1:
        raise ValueError(f"{place(0)}: every row has the class {classes[0]!r}; two are needed")
    elif len(classes) > 2 and binary:
        first, second, third = (label for label, _ in counts.most_common(3))
        raise ValueError(
            f"{place(rows[third])}: {third!r} is a third class beside {first!r} and {second!r}; "
            "the target must have exactly two: pick two with `classes`, or set another `target`"
        )
    elif len(classes) > max(10, len(labels) / 2) or (
        len(classes) > 2 and all(map(_QUANTITY.fullmatch, classes))
    ):
        raise ValueError(
            f"{place(0)}: {labels[0]!r} and the cells below it are neither numbers nor a few "
            "classes; write plain numbers, or name another column as `target`"
        )

    codes = dict(zip(classes, (-1, 1) if len(classes) == 2 else range(len(classes)), strict=True))
    kept = np.array([label in codes for label in labels])
    shown = {-1: "−1", 1: "+1"} if len(classes) == 2 else {}
    legend = in_words([f"{_shown(c)} as {shown.get(code, code)}" for c, code in codes.items()])
    doubts = [
        f"{place(rows[label])}: no other row has the class {label!r}; is it mistyped?"
        for label in classes
        if counts[label] == 1 and len(classes) > 2 and len(labels) > len(classes)
    ]
    y = np.array([codes[label] for label in labels if label in codes], dtype=np.float64)
    return Classes(kept, y, legend, doubts[:3])


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()


def _one_spelling(labels: list[Any]) -> list[Any]:
    """Among more than two names, "Yes" and "yes" are one class, spelt as it first was."""
    if len(set(labels)) <= 2 or not isinstance(labels[0], str):
        return labels
    spellings: dict[str, str] = {}
    return [spellings.setdefault(_folded(label), label) for label in labels]


def _shown(label: str | float) -> str:
    return label if isinstance(label, str) else f"{label:.12g}"


def _find(wanted: str | float, classes: list[Any], place: Callable[[int], str]) -> Any:
    if wanted in classes:
        return classes[classes.index(wanted)]
    for label in classes:
        if isinstance(label, str):
            if _folded(label) == _folded(str(wanted)):
                return label
        elif label == readings(str(wanted)).get("."):
            return label
    known = in_words([_shown(label) for label in classes], 20)
    raise ValueError(
        f"{place(0)}: `classes` names {wanted!r}, which is not in this column; it holds {known}"
    )
