"""The reference pages' placeholders, as directives for Sphinx's autodoc."""

from itertools import groupby

from nntheory.runner.chapter import fence
from nntheory.runner.library import Library
from nntheory.runner.site.source import FOLDER


def reference_markdown(module: str) -> str:
    """An entry for each function and class that `module` exports."""
    return fence(f".. automodule:: {module}\n   :members:\n   :undoc-members:", "{eval-rst}")


def chapter_code_markdown(library: Library) -> str:
    """A section for each module under a paper's `experiments`."""
    modules = [
        module
        for module in library.paths
        if module.split(".")[2:3] == ["experiments"] and not library.is_package(module)
    ]
    blocks = []
    for paper, own in groupby(modules, lambda module: module.split(".")[1]):
        blocks.append(f"## `{paper}`")
        for module in own:
            blocks += [f"### `{module.removeprefix('nntheory.')}`", reference_markdown(module)]
    return "\n\n".join(blocks)


def source_index_html(library: Library, root: str) -> str:
    """A link to the source of every module, package by package."""
    rows = []
    modules = sorted(module for module in library.paths if module.count(".") > 1)
    for package, own in groupby(modules, lambda module: module.split(".")[1]):
        if package != "runner":
            links = (
                f'<a href="{root}{FOLDER}/{module}.html">{module.split(".", 2)[2]}</a>'
                for module in own
            )
            rows.append(f"<dt><code>{package}</code></dt><dd>{', '.join(links)}</dd>")
    return f'<dl class="source-index">{"".join(rows)}</dl>'
