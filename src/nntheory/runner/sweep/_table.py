"""`results.csv`: a row for each finished run and check, or for the run alone if it has none."""

import csv
import io
import json
from collections.abc import Callable
from typing import Any

from nntheory.runner.sweep._folder import Outcome
from nntheory.runner.sweep._grid import Plan

_FIELDS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "check": lambda check: check["id"],
    "verdict": lambda check: check["verdict"],
    "measured": lambda check: check["measured"],
    "interval_low": lambda check: (check["interval"] or [None, None])[0],
    "interval_high": lambda check: (check["interval"] or [None, None])[1],
    "bar_low": lambda check: check["criterion"]["low"],
    "bar_high": lambda check: check["criterion"]["high"],
    "control": lambda check: check["control"]["measured"],
    "evidence": lambda check: check["evidence"],
    "claim": lambda check: check["claim"],
}


def results_csv(plan: Plan, outcomes: list[Outcome]) -> str:
    names = [*plan.axes, *plan.fixed]
    headings = [f"parameter_{name}" if name in (*_FIELDS, "run") else name for name in names]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*headings, *_FIELDS, "run"])
    for outcome in outcomes:
        values = [outcome.point.values[name] for name in names]
        rows = [[field(check) for field in _FIELDS.values()] for check in outcome.checks]
        if outcome.results:
            for row in rows or [[None] * len(_FIELDS)]:
                writer.writerow(map(_cell, [*values, *row, outcome.folder]))
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run this text as a formula; after an apostrophe it shows it as text.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
