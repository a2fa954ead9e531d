"""The little that the book needs from Sphinx beyond `_config.yml`."""

from typing import Any

from sphinx.application import Sphinx


def _load_mathjax(app: Sphinx, page: str, _: str, context: dict[str, Any], __: Any) -> None:
    # Sphinx loads MathJax only where it parsed an equation, and cards hold theirs as raw HTML.
    if 'class="math"' in context.get("body", ""):
        app.env.domaindata["math"]["has_equations"][page] = True


def _drop_thebe(_: Sphinx, __: str, ___: str, context: dict[str, Any], ____: Any) -> None:
    # Jupyter Book always adds Thebe's scripts. We do not use them, and they raise an error.
    for kind in ("script_files", "css_files"):
        context[kind][:] = [
            asset
            for asset in context[kind]
            if "thebe" not in f"{asset.filename}{asset.attributes}".lower()
        ]


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("html-page-context", _load_mathjax, priority=100)
    app.connect("html-page-context", _drop_thebe, priority=900)
    return {"parallel_read_safe": True}
