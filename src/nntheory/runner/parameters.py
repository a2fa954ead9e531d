"""A notebook's parameters, read from its `parameters` cell, and the values that they accept.

A line of that cell reads `name: type = default  # what it is; rule`.
"""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from nntheory.runner.errors import BadInput

MAX_LIST_LENGTH = 256
PATH_RULES = ("a table", "a two-class table", "a mask", "a file", "a folder")
_TYPES = {"int": int, "float": float, "bool": bool, "str": str}
_WORDS = {"int": "a whole number", "float": "a number", "bool": "true or false", "str": "text"}
_INTERVAL = re.compile(r"(?:each )?in ([\[(])([-+\d_.e]+), ([-+\d_.e]+)([\])])")


@dataclass(frozen=True)
class Parameter:
    """One line of a `parameters` cell."""

    name: str
    type: str
    default: Any
    help: str
    rule: str

    @property
    def is_list(self) -> bool:
        return self.type.startswith("list[")

    @property
    def is_path(self) -> bool:
        return self.rule in PATH_RULES

    @property
    def entry_type(self) -> str:
        return self.type.removeprefix("list[").removesuffix("]")

    def parse(self, given: Any) -> Any:
        """Return the value that a person means by `given`, or raise `BadInput`.

        A path comes back absolute, taken from the current folder.
        """
        if not self.is_list:
            return self._parse_entry(given)
        entries = _split_list(given) if isinstance(given, str) else given
        entries = entries if isinstance(entries, list | tuple) else [entries]
        if not 1 <= len(entries) <= MAX_LIST_LENGTH:
            raise BadInput(f"{self.name} takes 1 to {MAX_LIST_LENGTH} entries, not {len(entries)}")
        return [self._parse_entry(entry) for entry in entries]

    def _parse_entry(self, given: Any) -> Any:
        subject = f"each entry of {self.name}" if self.is_list else self.name
        try:
            value = _convert(given, self.entry_type)
        except (ValidationError, InvalidOperation):
            comma = isinstance(given, str) and "," in given and self.entry_type in ("int", "float")
            hint = " (write numbers as 0.5 or 100_000)" if comma else ""
            wanted = _WORDS[self.entry_type]
            raise BadInput(f"{subject} must be {wanted}, not {_brief(given)}{hint}") from None
        if not self._allows(value):
            rule = self.rule.removeprefix("each ")
            raise BadInput(f"{subject} must be {rule}, not {_brief(value)}")
        return self._locate(value) if self.is_path and value else value

    def _allows(self, value: Any) -> bool:
        if interval := _INTERVAL.fullmatch(self.rule):
            opening, low, high, closing = interval.groups()
            above = value >= float(low) if opening == "[" else value > float(low)
            return above and (value <= float(high) if closing == "]" else value < float(high))
        if self.rule.startswith("one of "):
            return str(value) in self.rule.removeprefix("one of ").split(", ")
        return True

    def _locate(self, text: str) -> str:
        kind = "folder" if self.rule == "a folder" else "file"
        try:
            path = Path(text).expanduser().absolute()
            found = path.is_dir() if kind == "folder" else path.is_file()
        except (OSError, RuntimeError):
            found = False
        if not found:
            raise BadInput(f"{self.name}: there is no {kind} {text!r}")
        return str(path)


def _convert(given: Any, type_name: str) -> Any:
    if type_name in ("int", "float") and not isinstance(given, int | float):
        # Through Decimal, 1e5 is a whole number and 100_000 is a number.
        text = given.strip().replace("−", "-") if isinstance(given, str) else ""
        number = Decimal(text)
        if not number.is_finite():
            raise InvalidOperation
        exact = type_name == "int" and number.adjusted() < 100 and number == int(number)
        given = int(number) if exact else float(number)
    # In its lax mode pydantic would take true for 1.
    strict = isinstance(given, bool)
    finite = Field(allow_inf_nan=False) if type_name == "float" else Field()
    kind: Any = _TYPES[type_name]
    return TypeAdapter(Annotated[kind, finite]).validate_python(given, strict=strict)


def _split_list(text: str) -> list[str]:
    text = text.strip()
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1].strip()
    return [entry.strip().strip("'\"") for entry in text.split(",")] if text else []


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:59] + "…"


def read_parameters(source: str) -> dict[str, Parameter]:
    """Read a `parameters` cell without running it."""
    lines = source.splitlines()
    parameters = {}
    for statement in ast.parse(source).body:
        line = lines[(statement.end_lineno or statement.lineno) - 1]
        if not (isinstance(statement, ast.AnnAssign) and statement.value):
            raise BadInput(f"write a parameter as `name: type = default  # comment`, not `{line}`")
        comment = line.encode()[statement.end_col_offset :].decode().strip().lstrip("# ")
        text, _, rule = comment.rpartition("; ")
        known = rule in (*PATH_RULES, "a device") or rule.startswith("one of ")
        if not (known or _INTERVAL.fullmatch(rule)):
            text, rule = comment, ""
        name, annotation = ast.unparse(statement.target), ast.unparse(statement.annotation)
        parameter = Parameter(name, annotation, ast.literal_eval(statement.value), text, rule)
        if parameter.entry_type not in _TYPES:
            raise BadInput(f"{name}: a parameter is an int, float, bool, str or a list of one")
        if parameter.entry_type in ("int", "float") and not rule:
            raise BadInput(f"{name}: end its comment with a range, such as `; in [1, 1000]`")
        parameters[name] = parameter
    return parameters


def unknown(kind: str, name: str, known: Iterable[str]) -> BadInput:
    """The error for a name that does not exist, with the nearest one that does."""
    known = list(known)
    nearest = [option for option in known if option.endswith(f"/{name}")]
    nearest = nearest or get_close_matches(name, known, n=1, cutoff=0.5)
    advice = f"did you mean {' or '.join(nearest)}?" if nearest else f"known: {', '.join(known)}"
    return BadInput(f"unknown {kind} {_brief(name)}; {advice}")
