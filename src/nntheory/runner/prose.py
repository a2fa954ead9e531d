"""A notebook's prose, made true of one run.

The prose is Markdown that JupyterLab can show, and marks what depends on the run with HTML:

- `<span data-glue="name">0.25</span>` is a glued value;
- `<span data-if="conditions">…</span>`, `data-unless`, and the same on a `div`, choose text. A
  stored notebook keeps the text that was not chosen in a comment;
- `<span data-cite="key">…</span>` is a citation, and `<div class="alert alert-info">` a box.

An author may write MyST's roles and directives instead; storing the notebook converts them.
"""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from nntheory.runner.citations import citation_html
from nntheory.runner.errors import RunFailed
from nntheory.runner.notebooks import Notebook
from nntheory.runner.results import Run

GLUE_TYPE = "application/papermill.record/text/plain"
_GLUE_ROLE = re.compile(r"\{glue:text\}`([^`]+)`")
_MARKED = re.compile(r'<span data-(glue|cite)="([^"]+)">.*?</span>', re.S)
_CHOICE = re.compile(r'<(span|div) data-(if|unless)="([^"]*)"( hidden)?>')
_DIRECTIVE = re.compile(
    r"(?ms)^(:::+)\{(admonition|note|warning)\}([^\n]*)\n((?::[\w-]+:[^\n]*\n)*)(.*?)\n\1$"
)
_BOX = re.compile(r'(?ms)^<div class="alert alert-(\w+)">\n\n\*\*([^\n]*)\*\*\n(.*?)\n</div>$')
_BOX_CLASSES = {"info": "theorem", "warning": "warning", "success": "note"}
_VERDICTS = ("holds", "fails", "inconclusive", "not-applicable")


def page_prose(source: str, run: Run) -> str:
    """The MyST Markdown of a page: only the text that is true of `run`, with its numbers."""
    facts = _Facts(run)
    prose = _chosen(_with_roles(source), facts, marked=False, keep_other=False)
    prose = _BOX.sub(
        lambda box: (
            f":::{{admonition}} {box[2]}\n:class: {_BOX_CLASSES.get(box[1], 'note')}\n{box[3]}\n:::"
        ),
        theorem_boxes(prose),
    )
    return fill_glue(prose, facts.glued, run.notebook.name)


def with_true_prose(run: Run) -> Notebook:
    """The executed notebook, with prose that reads right in JupyterLab and is true of this run."""
    facts = _Facts(run)

    def value(role: re.Match[str]) -> str:
        text = re.sub(r"[\\*_`\[\]<>&$|~{}]", _entity, facts.glued.get(role[1], ""))
        return f'<span data-glue="{role[1]}">{" ".join(text.split())}</span>'

    def citation(role: re.Match[str]) -> str:
        return f'<span data-cite="{role[1]}">{citation_html(role[1])}</span>'

    content = copy.deepcopy(run.notebook.content)
    for cell in content["cells"]:
        if cell["cell_type"] == "markdown":
            prose = _DIRECTIVE.sub(_box, theorem_boxes(_with_roles(cell["source"])))
            prose = _chosen(prose, facts, marked=True, keep_other=facts.is_default)
            cell["source"] = re.sub(r"\{cite\}`([^`]+)`", citation, _GLUE_ROLE.sub(value, prose))
    return Notebook(run.notebook.name, content)


@dataclass(frozen=True)
class _Facts:
    """What the prose may ask of a run."""

    run: Run

    @cached_property
    def glued(self) -> dict[str, str]:
        return glued_texts(self.run)

    @property
    def is_default(self) -> bool:
        return not self.run.notebook.changed(self.run.values)

    def is_true(self, condition: str) -> bool:
        if condition.startswith("!"):
            return not self.is_true(condition[1:])
        if condition == "book":
            return self.is_default
        if self.glued.get(condition) in ("yes", "no"):
            return self.glued[condition] == "yes"
        identifier, _, verdict = condition.partition(":")
        if "." not in identifier or verdict not in ("", *_VERDICTS):
            raise RunFailed(
                f"{self.run.notebook.name} asks whether {condition!r}, which is neither `book`, "
                "a check's verdict, nor a truth value that a cell glued"
            )
        wanted = (identifier, (verdict or "holds").replace("-", " "))
        return any((check["id"], check["verdict"]) == wanted for check in self.run.checks)


def _chosen(prose: str, facts: _Facts | None, *, marked: bool, keep_other: bool) -> str:
    """Settle each choice. Without `facts`, as inside a comment, only undo the earlier settling."""
    if not (opening := _CHOICE.search(prose)):
        return prose
    tag, kind, conditions, was_hidden = opening.groups()
    end = _closing(prose, tag, opening)
    inside = prose[opening.end() : end]
    if was_hidden:
        inside = re.sub(r"(?s)\A(\s*)<!--\s(.*)\s-->(\s*)\Z", r"\1\2\3", inside)
    start = f'<{tag} data-{kind}="{conditions}"'
    if facts is None or all(map(facts.is_true, conditions.split())) == (kind == "if"):
        text = _chosen(inside, facts, marked=marked, keep_other=keep_other)
        text = f"{start}>{text}</{tag}>" if marked else text
    elif keep_other:
        other = _chosen(inside, None, marked=True, keep_other=True)
        comment = f"<!-- {other} -->" if tag == "span" else f"\n\n<!--\n{other.strip()}\n-->\n\n"
        text = f"{start} hidden>{comment}</{tag}>"
    else:
        text = ""
    before = prose[: opening.start()]
    after = _chosen(prose[end + len(f"</{tag}>") :], facts, marked=marked, keep_other=keep_other)
    if not text and tag == "span" and re.search(r"(\A|\n)([-*] | *)\Z", before):
        # An empty line would split the paragraph, and an empty item would leave its bullet.
        if after.startswith("\n") or not after:
            before = re.sub(r"\n?(?m:^)([-*] | *)\Z", "", before)
        after = after.lstrip(" ")
    return before + text + after


def _closing(prose: str, tag: str, opening: re.Match[str]) -> int:
    depth = 0
    for found in re.compile(rf"<(/?){tag}\b").finditer(prose, opening.start()):
        depth += -1 if found[1] else 1
        if not depth:
            return found.start()
    raise RunFailed(f"the prose never closes {opening[0]}")


def _with_roles(prose: str) -> str:
    return _MARKED.sub(lambda m: f"{{{m[1].replace('glue', 'glue:text')}}}`{m[2]}`", prose)


def _box(directive: re.Match[str]) -> str:
    _, kind, title, _, body = directive.groups()
    look = {"admonition": "info", "warning": "warning", "note": "success"}[kind]
    if kind != "admonition":
        title, body = kind.capitalize(), f"{title}\n{body}"
    return f'<div class="alert alert-{look}">\n\n**{title.strip()}**\n\n{body.strip()}\n\n</div>'


def _entity(mark: re.Match[str]) -> str:
    return f"&#{ord(mark[0])};"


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
        output["metadata"]["scrapbook"]["name"]: "".join(output["data"][GLUE_TYPE])
        for output in run.outputs
        if GLUE_TYPE in output.get("data", {})
    }


def fill_glue(prose: str, glued: Mapping[str, str], page: str) -> str:
    def text(role: re.Match[str]) -> str:
        if role[1] not in glued:
            raise RunFailed(f"{page} uses the glued value {role[1]!r}, which no cell made")
        return as_literal(glued[role[1]])

    return _GLUE_ROLE.sub(text, prose)


def as_literal(text: str) -> str:
    """Write `text` so that Markdown finds no markup in it."""
    return re.sub(r"[!-+:-@\[-`{-~]", _entity, " ".join(text.split()))
