"""What a notebook's results depend on: its code, the library that it reaches, and its inputs."""

import ast
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from nntheory.core.sources import record_path
from nntheory.runner import beside
from nntheory.runner.dataflow import Dataflow
from nntheory.runner.files import content_digest, digest
from nntheory.runner.library import Library, Place, imports, parents, used_names
from nntheory.runner.notebooks import Notebook, notebook_paths
from nntheory.runner.syntax import canonical, is_docstring, parse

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
# Of `report`, only these decide a verdict. The rest is how a result looks.
_JUDGING = {f"nntheory.report.{name}" for name in ("_check", "_criteria", "_measurement")}
# These refuse input, fetch it, show progress or hand out work, and change no output.
_SILENT = {
    f"nntheory.{name}" for name in ("core.jobs", "core.progress", "data._download", "data._inputs")
}


def cache_key(notebook: Notebook, values: Mapping[str, Any]) -> str:
    """A digest that changes whenever a rerun could give other outputs. Prose is left out."""
    library, code = Library(), Dataflow.of(notebook)
    return digest(
        {
            "cells": [cell["source"].splitlines() for cell in notebook.code_cells],
            "values": {**values, **file_digests(notebook, values)},
            "library": _described(library, _everything_reached(library, code)),
            "versions": versions(),
        }
        | _records_drawn(code)
        | ({} if notebook.is_chapter else {"own": code_fingerprint(notebook)})
    )


def code_fingerprint(notebook: Notebook) -> str:
    """A digest of the code that a notebook's checks depend on.

    It is blind to comments, layout, wording and drawing, and the same on every version of Python.
    A user's own notebook may have no checks, so all of its code counts, and its modules too.
    """
    library, code = Library(), Dataflow.of(notebook)
    if not notebook.is_chapter:
        modules = [parse(beside.source_of(path)) for path in beside.modules(notebook)]
        places = _everything_reached(library, code)
        places |= library.reached(used_names(modules, imports(modules)), _SILENT)
        return digest([canonical([*code.statements, *modules]), _described(library, places)])[:16]
    statements = code.computing()
    names = used_names(statements, code.bound) | _never_mentioned(code)
    report = (module for module in library.paths if f"{module}.".startswith("nntheory.report."))
    looks = {*report} - _JUDGING
    places = library.reached(names, looks | _SILENT)
    described = _described(library, places, looks)
    return digest([canonical(statements), sorted(names), described])[:16]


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
    """The library's modules that a notebook's code leads to, by relative path."""
    library = Library()
    paths = {library.paths[p.module] for p in _everything_reached(library, Dataflow.of(notebook))}
    return {path.relative_to(library.root).as_posix(): path for path in sorted(paths)}


@cache
def imported_modules(source: str) -> frozenset[str]:
    """The dotted names that `source` imports, inside functions too."""
    names: set[str] = set()
    for node in ast.walk(parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return frozenset(names)


def _records_drawn(code: Dataflow) -> dict[str, str]:
    """The digests of the records that `report.recorded` may read: those that the code names."""
    if "nntheory.report.recorded" not in used_names(code.statements, code.bound):
        return {}
    nodes = (node for statement in code.statements for node in ast.walk(statement))
    constants = {node.value for node in nodes if isinstance(node, ast.Constant)}
    names = (name for name in notebook_paths() if name in constants)
    paths = {f"record of {name}": record_path("paper", name) for name in names}
    return {key: content_digest(path) for key, path in paths.items() if path.exists()}


def _everything_reached(library: Library, code: Dataflow) -> set[Place]:
    names = used_names(code.statements, code.bound) | _never_mentioned(code)
    return library.reached(names, _SILENT)


def _never_mentioned(code: Dataflow) -> set[str]:
    """What is imported and never named may be there for its effect, or be used by a magic."""
    named = _names_in(code.statements)
    return {origin for name, origin in code.bound.items() if name not in named}


def _described(library: Library, places: set[Place], skip: Iterable[str] = ()) -> dict[str, Any]:
    """The code of each module that holds one of `places`, and the data beside it."""
    modules = {m for place in places for m in (place.module, *parents(place.module))} - set(skip)
    described: dict[str, Any] = {"names": sorted(f"{p.module}:{p.name}" for p in places)}
    for module in modules:
        described[module] = _code_digest(library.source(module))
        for path in library.data_files(module):
            described[f"{module}/{path.name}"] = digest(
                path.read_bytes().replace(b"\r\n", b"\n").hex()
            )
    return described


@cache
def _code_digest(source: str) -> str:
    """Imports count by what they are used for, so that a new re-export changes nothing."""
    statements = [statement for statement in parse(source).body if not _is_preamble(statement)]
    bound = imports([parse(source)])
    origins = {name: bound[name] for name in _names_in(statements) & bound.keys()}
    return digest([canonical(statements), origins])


def _is_preamble(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.Assign([ast.Name("__all__" | "__version__")]):
            return True
    return is_docstring(statement)


def _names_in(statements: Iterable[ast.stmt]) -> set[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {node.id for node in nodes if isinstance(node, ast.Name)}
