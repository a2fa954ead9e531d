"""An executed notebook as MyST Markdown. The book and a run's page are both made from this."""

import html
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from nntheory.runner.errors import RunFailed
from nntheory.runner.results import Run

_GLUE_ROLE = re.compile(r"\{glue:text\}`([^`]+)`")
_GLUE_TYPE = "application/papermill.record/text/plain"


def chapter_markdown(run: Run) -> str:
    """The prose with its numbers filled in, and each code cell with what it showed."""
    glued = glued_texts(run)
    blocks: list[str] = []
    for cell in run.notebook.content["cells"]:
        if cell["cell_type"] == "markdown":
            blocks.append(fill_glue(theorem_boxes(cell["source"]), glued, run.notebook.name))
        elif cell["cell_type"] == "code":
            blocks += _code_blocks(cell)
    return "\n\n".join(blocks) + "\n"


def theorem_boxes(prose: str) -> str:
    """Turn `prf:theorem` and its kin into boxes with no number but the paper's own."""

    def box(opening: re.Match[str]) -> str:
        colons, kind, title = opening[1], opening[2].capitalize(), opening[3].strip()
        if not re.search("Theorem|Proposition|Lemma", title):
            title = f"{kind}: {title}" if title else kind
        return f"{colons}{{admonition}} {title}\n:class: theorem"

    return re.sub(r"(?m)^(:::+)\{prf:(\w+)\}(.*)$", box, prose)


def glued_texts(run: Run) -> dict[str, str]:
    return {
        output["metadata"]["scrapbook"]["name"]: "".join(output["data"][_GLUE_TYPE])
        for output in run.outputs
        if _GLUE_TYPE in output.get("data", {})
    }


def fill_glue(prose: str, glued: Mapping[str, str], page: str) -> str:
    def text(role: re.Match[str]) -> str:
        if role[1] not in glued:
            raise RunFailed(f"{page} uses the glued value {role[1]!r}, which no cell made")
        return as_literal(glued[role[1]])

    return _GLUE_ROLE.sub(text, prose)


def as_literal(text: str) -> str:
    """Write `text` so that Markdown finds no markup in it."""
    return re.sub(r"[!-+:-@\[-`{-~]", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split()))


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
    if isinstance(value, list):
        return ",".join(map(typed, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _code_blocks(cell: Mapping[str, Any]) -> Iterator[str]:
    code = fence(cell["source"].rstrip(), "python")
    shown = "".join(output_html(output) for output in cell["outputs"])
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
    if "parameters" in cell["metadata"].get("tags", ()):
        return "Parameters"
    if cell["source"].startswith(("import ", "from ")):
        return "Set-up"
    presents = (
        "nntheory" in output.get("metadata", {}) or _GLUE_TYPE in output.get("data", {})
        for output in cell["outputs"]
    )
    return "Code" if any(presents) else None


def output_html(output: Mapping[str, Any]) -> str:
    forms = {kind: "".join(form) for kind, form in output.get("data", {}).items()}
    if "image/png" in forms:
        alt = html.escape(output["metadata"].get("image/png", {}).get("alt", ""))
        image = "".join(forms["image/png"].split())
        return f'<img class="result-figure" alt="{alt}" src="data:image/png;base64,{image}">'
    if "text/html" in forms:
        return forms["text/html"]
    text = forms.get("text/plain") or "".join(output.get("text", ""))
    return f"<pre>{html.escape(text)}</pre>" if text else ""
