"""Showing checks, tables and glued numbers in a notebook."""

from collections.abc import Iterable, Mapping
from typing import Any

from IPython.display import display

from nntheory.report._check import Check, Evidence, Source
from nntheory.report._criteria import Criterion
from nntheory.report._measurement import as_measurement
from nntheory.report._text import format_value, inline_html
from nntheory.report.html import card

_GLUE_PREFIX = "application/papermill.record/"  # MyST-NB's convention; JupyterLab hides it


def check(
    id: str,
    *,
    claim: str,
    source: Source,
    evidence: Evidence,
    quantity: str,
    measured: Any,
    criterion: Criterion,
    control: tuple[str, Any],
    published: str | None = None,
    hypotheses: Mapping[str, Any] | None = None,
) -> None:
    """Compute a claim's verdict, show its card, and record it for `results.json`.

    `measured` is a number, or anything with `value`, `low` and `high`. `control` names a
    neighbouring case and gives the same measurement on it. `published` is the paper's own figure.
    `hypotheses` says of each hypothesis of the claim whether this run satisfies it.
    """
    control_name, control_measured = control
    record = Check(
        id=id,
        claim=claim,
        source=source,
        evidence=evidence,
        quantity=quantity,
        measured=as_measurement(measured),
        criterion=criterion,
        control_name=control_name,
        control=as_measurement(control_measured),
        published=published,
        broken_hypotheses=tuple(name for name, met in (hypotheses or {}).items() if not met),
    ).as_json()
    forms = {"text/html": card(record), "text/plain": f"{id} ({evidence}): {record['verdict']}"}
    display(forms, raw=True, metadata={"nntheory": {"check": record}})


def table(rows: Iterable[Mapping[str, Any]], *, caption: str) -> None:
    """Show a table. Each row maps column titles to text, numbers or intervals."""
    rows = list(rows)
    titles = list(dict.fromkeys(title for row in rows for title in row))

    def cells(tag: str, values: Iterable[Any]) -> str:
        return "".join(f"<{tag}>{inline_html(format_value(value))}</{tag}>" for value in values)

    body = "".join(f"<tr>{cells('td', map(row.get, titles))}</tr>" for row in rows)
    markup = (
        '<div class="result-table" tabindex="0">'
        f"<table><thead><tr>{cells('th', titles)}</tr></thead><tbody>{body}</tbody></table></div>"
        f'<p class="result-caption">{inline_html(caption)}</p>'
    )
    display({"text/html": markup, "text/plain": "table"}, raw=True, metadata={"nntheory": {}})


def glue(name: str, value: Any, spec: str = "") -> None:
    """Hand a number, an interval or a text to this notebook's prose, for its `glue:text` role.

    `spec` is a format specification such as ".1%"; the default is three significant digits.
    """
    display(
        {f"{_GLUE_PREFIX}text/plain": format_value(value, spec)},
        raw=True,
        metadata={"scrapbook": {"name": name, "mime_prefix": _GLUE_PREFIX}},
    )
