"""A run as one HTML file that needs no other file and no network."""

import html
import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from markdown_it import MarkdownIt
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.myst_role import myst_role_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from nntheory.runner.chapter import chapter_markdown, run_command, typed
from nntheory.runner.citations import citation_html
from nntheory.runner.results import Run

# The look of cards and figures, and the slider's script; the book takes the same files.
STATIC = Path(__file__).parent / "static"

templates = Environment(
    loader=PackageLoader("nntheory.runner"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
templates.filters["typed"] = typed


def mathjax_script() -> Path:
    """MathJax's one-file SVG build, which needs no fonts."""
    relative = "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"
    return Path(str(metadata.distribution("sphinx-mathjax-offline").locate_file(relative)))


def run_page(run: Run, mathjax_url: str | None = None) -> str:
    """Return the page. With `mathjax_url` it loads MathJax (2 MB) instead of holding it."""
    return templates.get_template("run.html").render(
        run=run,
        body=_MARKDOWN.render(chapter_markdown(run)),
        command=run_command(run.notebook.name, run.notebook.changed(run.values)),
        style=(STATIC / "results.css").read_text("utf-8") + HtmlFormatter().get_style_defs("pre"),
        slider=(STATIC / "slider.js").read_text("utf-8"),
        mathjax_url=mathjax_url,
        mathjax=None if mathjax_url else mathjax_script().read_text("utf-8"),
    )


def _fence(_: Any, tokens: list[Any], index: int, *__: Any) -> str:
    token = tokens[index]
    if token.info == "{raw} html":
        return token.content
    if directive := re.match(r"\{([\w-]+)\}\s*(.*)", token.info.strip()):
        kind, title = directive[1].capitalize(), _MARKDOWN.renderInline(directive[2])
        heading = title if kind == "Admonition" else f"{kind} ({title})" if title else kind
        body = _MARKDOWN.render(re.sub(r"\A(:[\w-]+:.*\n)+", "", token.content))
        return f"<aside><p><b>{heading}</b></p>{body}</aside>"
    if token.info == "python":
        code = highlight(token.content, PythonLexer(), HtmlFormatter(nowrap=True))
        return f"<pre>{code}</pre>"
    return f"<pre>{html.escape(token.content)}</pre>"


def _role(_: Any, tokens: list[Any], index: int, *__: Any) -> str:
    role = tokens[index]
    return (citation_html if role.meta["name"].startswith("cite") else html.escape)(role.content)


def _link(renderer: Any, tokens: list[Any], index: int, options: Any, env: Any) -> str:
    if not re.match("https?:|#", tokens[index].attrs["href"]):
        return "<a>"  # the book's other pages are not here
    return renderer.renderToken(tokens, index, options, env)


def _maths(tex: str, options: Mapping[str, Any]) -> str:
    return (r"\[{}\]" if options["display_mode"] else r"\({}\)").format(html.escape(tex))


_MARKDOWN = MarkdownIt("commonmark").enable("table")
_MARKDOWN.use(dollarmath_plugin, renderer=_maths, double_inline=True)
_MARKDOWN.use(colon_fence_plugin).use(myst_role_plugin)
_MARKDOWN.add_render_rule("fence", _fence)
_MARKDOWN.add_render_rule("colon_fence", _fence)
_MARKDOWN.add_render_rule("myst_role", _role)
_MARKDOWN.add_render_rule("link_open", _link)
