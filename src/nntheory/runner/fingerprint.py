"""What a notebook's results depend on: its code, the library that it reaches, and its inputs."""

import ast
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from nntheory.runner import notebooks
from nntheory.runner.files import content_digest, digest
from nntheory.runner.notebooks import Notebook

NUMERICAL_PACKAGES = (
    "torch",
    "numpy",
    "scipy",
    "numba",
    "python-flint",
    "torchdiffeq",
    "scikit-learn",
    "mlxtend",
    "matplotlib",
)


def cache_key(notebook: Notebook, values: Mapping[str, Any]) -> str:
    """A digest that changes whenever a rerun could give other outputs. Prose is left out."""
    return digest(
        {
            "cells": [cell["source"] for cell in notebook.code_cells],
            "values": {**values, **file_digests(notebook, values)},
            "library": {name: content_digest(path) for name, path in reach(notebook).items()},
            "versions": versions(),
        }
    )


def code_fingerprint(notebook: Notebook) -> str:
    """A digest of the code that a notebook runs, blind to comments, docstrings and layout."""
    library = {
        name: _bare(path.read_text("utf-8")) if path.suffix == ".py" else content_digest(path)
        for name, path in reach(notebook).items()
    }
    return digest([[_bare(cell["source"]) for cell in notebook.code_cells], library])[:16]


def file_digests(notebook: Notebook, values: Mapping[str, Any]) -> dict[str, str]:
    return {name: content_digest(path) for name, path in notebook.files(values).items()}


@cache
def versions() -> dict[str, str]:
    found = {"python": python_version()}
    for package in ("nntheory", *NUMERICAL_PACKAGES):
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            found[package] = "absent"
    return found


def reach(notebook: Notebook) -> dict[str, Path]:
    """The library's files that a notebook can reach through imports, by relative path.

    A package counts whole, except `core`, whose modules stand alone.
    """
    files: set[Path] = set()
    sources = [cell["source"] for cell in notebook.code_cells]
    while sources:
        for module in imported_modules(sources.pop()):
            new = set(_files_of(module)) - files
            files |= new
            sources += [path.read_text("utf-8") for path in new if path.suffix == ".py"]
    return {path.relative_to(notebooks.PACKAGE).as_posix(): path for path in sorted(files)}


@cache
def imported_modules(source: str) -> frozenset[str]:
    """The dotted names that `source` imports, inside functions too."""
    names: set[str] = set()
    for node in ast.walk(_parse(source) or ast.Module([], [])):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return frozenset(names)


def _files_of(module: str) -> Iterator[Path]:
    top, *parts = module.split(".")
    if top != "nntheory":
        return
    yield notebooks.PACKAGE / "__init__.py"
    if not parts:
        return
    unit = notebooks.PACKAGE.joinpath(*parts[: 2 if parts[0] == "core" else 1])
    for path in (unit.with_suffix(".py"), *unit.rglob("[!.]*")):
        if path.is_file() and "__pycache__" not in path.parts:
            yield path


def _parse(source: str) -> ast.Module | None:
    """Parse Python, without IPython's magics. A cell that does not parse fails when it runs."""
    for text in (source, re.sub(r"(?m)^(\s*)[%!].*$", r"\1pass", source)):
        try:
            return ast.parse(text)
        except SyntaxError:
            continue
    return None


@cache
def _bare(source: str) -> str:
    tree = _parse(source)
    if tree is None:
        return source
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    # Python versions differ in how they quote nested strings.
    return ast.unparse(tree).replace('"', "'")
