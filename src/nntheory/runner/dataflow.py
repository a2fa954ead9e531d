"""Which statements of a notebook its checks depend on, and which only present them."""

import ast
import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from nntheory.runner.library import imports, used_names
from nntheory.runner.notebooks import Notebook
from nntheory.runner.syntax import dotted, parse

_CHECK = "nntheory.report.check"
_SHOWS = {f"nntheory.report.{name}" for name in ("figure", "slider", "table", "glue")}
_WORDING = ("claim", "source", "quantity", "published")
_FUNCTIONS = ast.FunctionDef | ast.Lambda
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Dataflow:
    """A notebook's code cells as one program."""

    def __init__(self, notebook: Notebook) -> None:
        self.tags = [cell["metadata"].get("tags", ()) for cell in notebook.code_cells]
        self.cells = [parse(cell["source"]).body for cell in notebook.code_cells]
        self.statements = [statement for cell in self.cells for statement in cell]
        self.bound = imports(self.statements)

    def computing(self) -> list[ast.stmt]:
        """The statements that a result may depend on, without imports and without wording.

        A cell that shows nothing counts whole, but for constants that only drawing uses. In a cell
        that shows something, a statement counts if it is a check or if one that counts needs it.
        """
        certain = []
        for tags, cell in zip(self.tags, self.cells, strict=True):
            names = used_names(cell, self.bound)
            shows = any(
                name.startswith(("nntheory.report.", "matplotlib."))
                and not name.endswith((".read_parameters", ".COLORS"))
                for name in names
            )
            is_parameters = bool({"parameters", "injected-parameters"} & set(tags))
            certain += [
                is_parameters
                or isinstance(statement, ast.Assert)
                or _CHECK in used_names([statement], self.bound)
                or not (shows or _is_constant(statement))
                for statement in cell
            ]
        return self._needed(certain)[::-1]

    def behind(self, cell: int, identifier: str) -> list[ast.stmt]:
        """The statements that lead to one check of code cell number `cell`, the nearest first."""
        checks = [s for s in self.cells[cell] if _CHECK in used_names([s], self.bound)]
        named = [s for s in checks if repr(identifier) in ast.unparse(s)]
        unnamed = [s for s in checks if not re.search(r"check\('", ast.unparse(s))]
        chosen = named or unnamed or checks
        return self._needed([statement in chosen for statement in self.statements])

    def _needed(self, certain: Sequence[bool]) -> list[ast.stmt]:
        """Walk backwards from the `certain` statements to those that make what they read."""
        kept: list[ast.stmt] = []
        wanted: set[str] = set()
        for statement, is_certain in zip(self._unworded[::-1], certain[::-1], strict=True):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                continue
            if is_certain or wanted & self._writes(statement):
                kept.append(statement)
                wanted = (wanted - _rebinds(statement)) | self._with_callees(_reads(statement))
        return kept

    @cached_property
    def _unworded(self) -> list[ast.stmt]:
        remover = _WordingRemover(self.bound)
        return [remover.visit(copy.deepcopy(s)) or ast.Pass() for s in self.statements]

    @cached_property
    def _generators(self) -> set[str]:
        """Names of random generators: to read one is to change it."""
        return {
            name
            for statement in self.statements
            if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
            if re.search("(?i)rng|generator|randomstate", ast.unparse(statement.value.func))
            for name in _rebinds(statement)
        }

    @cached_property
    def _functions(self) -> dict[str, list[ast.stmt]]:
        found: dict[str, list[ast.stmt]] = {}
        for statement in self._unworded:
            if isinstance(statement, ast.FunctionDef):
                found.setdefault(statement.name, []).append(statement)
        return found

    def _with_callees(self, names: set[str]) -> set[str]:
        """A function reads its globals when it is called, and not when it is defined."""
        more = names.union(*(_reads(f) for name in names for f in self._functions.get(name, ())))
        return names if more == names else self._with_callees(more)

    def _writes(self, statement: ast.stmt) -> set[str]:
        """The names that a statement may bind or change."""
        if isinstance(statement, ast.FunctionDef):
            return {statement.name}
        reads = self._with_callees(_reads(statement))
        called = [f for name in reads for f in self._functions.get(name, ())]
        changed = set().union(*(self._changes(code) & _reads(code) for code in called))
        return _binds(statement) | self._changes(statement) | changed | (reads & self._generators)

    def _changes(self, code: ast.AST) -> set[str]:
        changed: list[ast.AST] = []
        for node in ast.walk(code):
            match node:
                case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                    changed.append(node)
                case ast.Expr(ast.Call(function, arguments)):
                    # A call whose value is dropped is made for its effect.
                    origin = self.bound.get(_root(function), "matplotlib")
                    draws = origin.startswith(("matplotlib", "nntheory.report"))
                    changed += [function] if draws else [function, *arguments]
                case ast.Call(ast.Attribute(owner, method)) if re.fullmatch("pop|.*_", method):
                    changed.append(owner)
        return {_root(node) for node in changed} - self._functions.keys() - {_report(self.bound)}


class _WordingRemover(ast.NodeTransformer):
    """Drops what only a reader sees: figures, tables, glued values and the words of a check."""

    def __init__(self, bound: Mapping[str, str]) -> None:
        self.bound = bound

    def _callee(self, node: ast.AST) -> set[str]:
        return used_names([node.func], self.bound) if isinstance(node, ast.Call) else set()

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if self._callee(node.value) & _SHOWS else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _CHECK in self._callee(node):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _WORDING]
            for keyword in node.keywords:
                match keyword:
                    case ast.keyword("control", ast.Tuple([_, measured])):
                        keyword.value = measured
                    case ast.keyword("hypotheses" | "degenerate", ast.Dict(_, values)):
                        keyword.value = ast.List(values)
        return self.generic_visit(node)


def _report(bound: Mapping[str, str]) -> str:
    return next((name for name, origin in bound.items() if origin == "nntheory.report"), "")


def _is_constant(statement: ast.stmt) -> bool:
    calls = (isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, ast.Assign) and bool(_rebinds(statement)) and not any(calls)


def _root(node: ast.AST) -> str:
    """The variable at the start of an expression such as `a[0].b()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return dotted(node) or ""


def _binds(node: ast.AST) -> set[str]:
    """The names that `node` may bind in its own scope."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            return {name}
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return {name}
    if isinstance(node, _FUNCTIONS | _COMPREHENSIONS):
        return set()
    return set().union(*map(_binds, ast.iter_child_nodes(node)))


def _rebinds(statement: ast.AST) -> set[str]:
    """The names whose earlier values are surely gone after `statement`."""
    is_sure = isinstance(statement, ast.Assign | ast.AnnAssign | ast.FunctionDef | ast.ClassDef)
    return _binds(statement) if is_sure else set()


def _reads(node: ast.AST) -> set[str]:
    """The names whose values `node` takes from before it."""
    match node:
        case ast.Name(name, ast.Load()):
            return {name}
        case ast.AugAssign(target, _, value):
            return {_root(target)} | _reads(target) | _reads(value)
        case ast.For(target, items, body, orelse):
            return _reads(items) | (_block_reads(body) - _binds(target)) | _block_reads(orelse)
        case ast.If(test, body, orelse):
            return _reads(test) | _block_reads(body) | _block_reads(orelse)
    children = set().union(*map(_reads, ast.iter_child_nodes(node)))
    if isinstance(node, _COMPREHENSIONS):
        own = set().union(*(_binds(loop.target) for loop in node.generators))
        return (children - own) | _reads(node.generators[0].iter)
    if isinstance(node, _FUNCTIONS):
        own = {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}
        own = own.union(*map(_binds, ast.iter_child_nodes(node)))
        shared = (n for g in ast.walk(node) if isinstance(g, ast.Global) for n in g.names)
        return (children - own) | _reads(node.args) | set(shared)
    return children


def _block_reads(statements: Iterable[ast.stmt]) -> set[str]:
    reads: set[str] = set()
    for statement in reversed(list(statements)):
        reads = (reads - _rebinds(statement)) | _reads(statement)
    return reads
