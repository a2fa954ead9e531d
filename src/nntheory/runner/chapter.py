"""An executed notebook as MyST Markdown. The book and a run's page are both made from this."""

import base64
import html
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any, Protocol

from nntheory.runner.prose import GLUE_TYPE, page_prose
from nntheory.runner.prose import as_literal as as_literal
from nntheory.runner.prose import fill_glue as fill_glue
from nntheory.runner.prose import glued_texts as glued_texts
from nntheory.runner.prose import theorem_boxes as theorem_boxes
from nntheory.runner.results import Run


class Links(Protocol):
    """How the site ties a chapter's code to the library's source. Cells count from 0."""

    def code(self, cell: int) -> str: ...

    def check(self, cell: int, identifier: str) -> str: ...


def chapter_markdown(run: Run, links: Links | None = None) -> str:
    """The prose with its numbers filled in, and each code cell with what it showed."""
    blocks: list[str] = []
    numbers = count()
    for cell in run.notebook.content["cells"]:
        if cell["cell_type"] == "markdown":
            blocks.append(_with_attachments(page_prose(cell["source"], run), cell))
        elif cell["cell_type"] == "code":
            blocks += _code_blocks(cell, next(numbers), links)
    return "\n\n".join(blocks) + "\n"


def _with_attachments(prose: str, cell: Mapping[str, Any]) -> str:
    """Put in the images that were pasted into a cell."""
    for name, forms in cell.get("attachments", {}).items():
        for kind, image in forms.items():
            address = f"data:{kind};base64,{''.join(''.join(image).split())}"
            prose = prose.replace(f"attachment:{name}", address)
    return prose


def fence(text: str, language: str) -> str:
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks}{language}\n{text}\n{ticks}"


def raw(markup: str) -> str:
    return fence(markup, "{raw} html")


def run_command(name: str, values: Mapping[str, Any], preset: str | None = None) -> str:
    """The shell command that runs a notebook with `values`."""
    words = ["nntheory", "run", name, *(["--preset", preset] if preset else [])]
    for parameter, value in values.items():
        words += ["-p", parameter, typed(value)]
    return shlex.join(words)


def typed(value: Any) -> str:
    """A parameter's value as it is typed on the command line."""
    if isinstance(value, list) and not any(isinstance(entry, list | dict) for entry in value):
        return ",".join(map(typed, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _code_blocks(cell: Mapping[str, Any], number: int, links: Links | None) -> Iterator[str]:
    code = raw(links.code(number)) if links else fence(cell["source"].rstrip(), "python")
    behind = partial(links.check, number) if links else None
    shown = "".join(output_html(output, behind) for output in cell["outputs"])
    if summary := _fold_under(cell):
        yield raw(f'<details class="folded-code"><summary>{summary}</summary>')
        yield code
        yield raw("</details>")
    else:
        yield code
    if shown:
        yield raw(f'<div class="results">{shown}</div>')


def _fold_under(cell: Mapping[str, Any]) -> str | None:
    """Code that only sets up or presents is folded, leaving prose and pictures."""
    tags = cell["metadata"].get("tags", ())
    if {"from-scratch", "against-library"} & set(tags):
        return None
    if {"parameters", "injected-parameters"} & set(tags):
        return "Parameters" if "parameters" in tags else "Changed parameters"
    if cell["source"].startswith(("import ", "from ")):
        return "Set-up"
    presents = (
        "nntheory" in output.get("metadata", {}) or GLUE_TYPE in output.get("data", {})
        for output in cell["outputs"]
    )
    return "Code" if any(presents) else None


def output_html(output: Mapping[str, Any], behind: Callable[[str], str] | None = None) -> str:
    """One output. `behind` gives the links to the code behind the check with a given id."""
    if check := output.get("metadata", {}).get("nntheory", {}).get("check"):
        from nntheory.report.html import card  # not above: `nntheory list` needs no matplotlib

        return card(check, code=behind(check["id"]) if behind else "")
    data = output.get("data", {})
    forms = {kind: "".join(data[kind]) for kind in data if kind.startswith(("text/", "image/"))}
    if svg := forms.get("image/svg+xml"):
        forms["image/svg+xml"] = base64.b64encode(svg.encode()).decode()
    for kind in (kind for kind in ("image/png", "image/jpeg", "image/svg+xml") if kind in forms):
        alt = html.escape(output.get("metadata", {}).get(kind, {}).get("alt", ""))
        image = "".join(forms[kind].split())
        return f'<img class="result-figure" alt="{alt}" src="data:{kind};base64,{image}">'
    if "text/html" in forms:
        return forms["text/html"]
    if "text/latex" in forms:
        return rf'<div class="math">\[{html.escape(forms["text/latex"].strip().strip("$"))}\]</div>'
    text = forms.get("text/markdown") or forms.get("text/plain") or "".join(output.get("text", ""))
    text = re.sub(r"\x1b\[[\d;]*[a-zA-Z]|(?m:^).*\r(?!\n)", "", text)  # colours, redrawn lines
    return f"<pre>{html.escape(text)}</pre>" if text else ""
