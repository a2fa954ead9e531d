"""Which statements of a notebook its checks depend on, and which only present them."""

import ast
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from nntheory.runner.library import imports, used_names
from nntheory.runner.notebooks import Notebook
from nntheory.runner.scopes import may_bind, names_read, root_of, surely_binds
from nntheory.runner.syntax import parse

_CHECK = "nntheory.report.check"
_KEEP = "nntheory.report.keep"
_SHOWS = {f"nntheory.report.{name}" for name in ("figure", "slider", "table", "glue")}
_WORDING = ("claim", "source", "quantity", "published")
_WHOLE_CELLS = {"parameters", "injected-parameters", "against-library"}
_DRAWING = ("matplotlib", "nntheory.report")
_analysed: dict[tuple[tuple[str, ...], ...], "Dataflow"] = {}


class Dataflow:
    """A notebook's code cells as one program."""

    def __init__(self, notebook: Notebook) -> None:
        self.tags = [cell["metadata"].get("tags", ()) for cell in notebook.code_cells]
        self._sources = [cell["source"] for cell in notebook.code_cells]
        self.cells = [parse(source).body for source in self._sources]
        self.statements = [statement for cell in self.cells for statement in cell]
        self.bound = imports(self.statements)

    @classmethod
    def of(cls, notebook: Notebook) -> "Dataflow":
        """The same, analysed once however often a build asks about this code."""
        cells = notebook.code_cells
        key = tuple((cell["source"], *cell["metadata"].get("tags", ())) for cell in cells)
        if key not in _analysed:
            _analysed[key] = cls(notebook)
        return _analysed[key]

    def computing(self) -> list[ast.stmt]:
        """The statements that a result may depend on, without imports and without wording.

        A cell that shows nothing counts whole, but for constants that only drawing uses. In a cell
        that shows something, a statement counts if it checks, keeps, or is needed for that.
        """
        certain = []
        for tags, cell in zip(self.tags, self.cells, strict=True):
            names = used_names(cell, self.bound)
            shows = any(
                name.startswith(("nntheory.report.", "matplotlib."))
                and not name.endswith((".read_parameters", ".COLORS"))
                for name in names
            )
            counts_whole = bool(_WHOLE_CELLS & set(tags))
            certain += [
                counts_whole
                or self._calls(statement, _CHECK, _KEEP)
                or self._acts_on_a_package(statement)
                or not (shows or _is_constant(statement))
                for statement in cell
            ]
        return self._needed(certain)[::-1]

    def behind(self, cell: int, identifier: str) -> list[ast.stmt]:
        """The statements that lead to one check of code cell number `cell`, the nearest first."""
        checks = [s for s in self.cells[cell] if self._calls(s, _CHECK)]
        named = [s for s in checks if repr(identifier) in ast.unparse(s)]
        unnamed = [s for s in checks if not re.search(r"check\('", ast.unparse(s))]
        chosen = named or unnamed or checks
        return self._needed([statement in chosen for statement in self.statements])

    def _calls(self, statement: ast.stmt, *targets: str) -> bool:
        """Whether a statement calls a target, itself or through a function of the notebook's."""
        names = self._with_callees(names_read(statement))
        called = [function for name in names for function in self._functions.get(name, ())]
        return not used_names([statement, *called], self.bound).isdisjoint(targets)

    def _acts_on_a_package(self, statement: ast.stmt) -> bool:
        """Whether it is a call such as `torch.manual_seed(0)`, whose effect no name carries."""
        origin = (
            self.bound.get(root_of(statement.value)) if isinstance(statement, ast.Expr) else None
        )
        return origin is not None and not origin.startswith(_DRAWING)

    def _needed(self, certain: Sequence[bool]) -> list[ast.stmt]:
        """Walk backwards from the `certain` statements to those that make what they read."""
        kept: list[ast.stmt] = []
        wanted: set[str] = set()
        for statement, is_certain in zip(self._unworded[::-1], certain[::-1], strict=True):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                continue
            reads, writes = self._effects[statement]
            if is_certain or wanted & writes:
                kept.append(statement)
                wanted = (wanted - surely_binds(statement)) | reads
        return kept

    @cached_property
    def _effects(self) -> dict[ast.stmt, tuple[set[str], set[str]]]:
        return {s: (self._with_callees(names_read(s)), self._writes(s)) for s in self._unworded}

    @cached_property
    def _unworded(self) -> list[ast.stmt]:
        remover = _WordingRemover(self.bound)
        # The cached trees must stay as they are, and parsing again is quicker than copying.
        fresh = (s for source in self._sources for s in parse.__wrapped__(source).body)
        return [remover.visit(statement) or ast.Pass() for statement in fresh]

    @cached_property
    def _generators(self) -> set[str]:
        """Names of random generators: to read one is to change it."""
        return {
            name
            for statement in self.statements
            if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
            if re.search("(?i)rng|generator|randomstate", ast.unparse(statement.value.func))
            for name in surely_binds(statement)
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
        more = names.union(
            *(names_read(f) for name in names for f in self._functions.get(name, ()))
        )
        return names if more == names else self._with_callees(more)

    def _writes(self, statement: ast.stmt) -> set[str]:
        """The names that a statement may bind or change."""
        if isinstance(statement, ast.FunctionDef):
            return {statement.name}
        reads = self._with_callees(names_read(statement))
        called = [f for name in reads for f in self._functions.get(name, ())]
        changed = self._changes(statement).union(*map(self._changes, called))
        # A loop's variable, an argument or `b = a[0]` may stand for anything that is read.
        if (changed & self._aliases) and not reads & self._canvases:
            changed |= reads - self.bound.keys()
        return may_bind(statement) | ((changed | self._generators) & reads)

    @cached_property
    def _aliases(self) -> set[str]:
        names: set[str] = set()
        for node in (inner for statement in self.statements for inner in ast.walk(statement)):
            match node:
                case ast.For(target) | ast.Assign([target], ast.Name() | ast.Subscript()):
                    names |= may_bind(target)
                case ast.arg(name):
                    names.add(name)
        return names

    @cached_property
    def _canvases(self) -> set[str]:
        """The names of matplotlib, and of what its calls return: figures and axes."""
        names = {name for name, origin in self.bound.items() if origin.startswith("matplotlib")}
        for node in (inner for statement in self.statements for inner in ast.walk(statement)):
            if isinstance(node, ast.Assign) and root_of(node.value) in names:
                names |= may_bind(node)
        return names

    def _changes(self, code: ast.AST) -> set[str]:
        changed: list[ast.AST] = []
        for node in ast.walk(code):
            match node:
                case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                    changed.append(node)
                case ast.Expr(ast.Call(function, arguments)):
                    # A call whose value is dropped is made for its effect.
                    origin = self.bound.get(root_of(function), "matplotlib")
                    draws = origin.startswith(_DRAWING)
                    changed += [function] if draws else [function, *arguments]
                case ast.Call(ast.Attribute(owner, method)) if re.fullmatch("pop|.*_", method):
                    changed.append(owner)
        return {root_of(node) for node in changed} - self._functions.keys() - self.bound.keys()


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


def _is_constant(statement: ast.stmt) -> bool:
    calls = (isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, ast.Assign) and bool(surely_binds(statement)) and not any(calls)
