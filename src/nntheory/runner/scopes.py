"""The names that a piece of Python reads and binds."""

import ast
from collections.abc import Iterable

from nntheory.runner.syntax import dotted

_FUNCTIONS = ast.FunctionDef | ast.Lambda
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def root_of(node: ast.AST) -> str:
    """The variable at the start of an expression such as `a[0].b()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return dotted(node) or ""


def may_bind(node: ast.AST) -> set[str]:
    """The names that `node` may bind in its own scope."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            return {name}
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return {name}
    if isinstance(node, _FUNCTIONS | _COMPREHENSIONS):
        return set()
    return set().union(*map(may_bind, ast.iter_child_nodes(node)))


def surely_binds(statement: ast.AST) -> set[str]:
    """The names whose earlier values are surely gone after `statement`."""
    if isinstance(statement, ast.Try):
        # Only if no handler goes on to the next statement.
        ends = (handler.body[-1] for handler in statement.handlers)
        leaves = all(isinstance(end, ast.Break | ast.Continue | ast.Raise) for end in ends)
        return set().union(*map(surely_binds, statement.body)) if leaves else set()
    is_sure = isinstance(statement, ast.Assign | ast.AnnAssign | ast.FunctionDef | ast.ClassDef)
    return may_bind(statement) if is_sure else set()


def names_read(node: ast.AST) -> set[str]:
    """The names whose values `node` takes from before it."""
    match node:
        case ast.Name(name, ast.Load()):
            return {name}
        case ast.AugAssign(target, _, value):
            return {root_of(target)} | names_read(target) | names_read(value)
        case ast.For(target, values, body, orelse):
            return (
                names_read(values) | (_block_reads(body) - may_bind(target)) | _block_reads(orelse)
            )
        case ast.Try(body, handlers, orelse, last):
            return _block_reads([*body, *orelse]).union(*map(names_read, [*handlers, *last]))
        case ast.With(items, body):
            return _block_reads(body).union(*map(names_read, items))
        case ast.If(test, body, orelse) | ast.While(test, body, orelse):
            return names_read(test) | _block_reads(body) | _block_reads(orelse)
    children = set().union(*map(names_read, ast.iter_child_nodes(node)))
    if isinstance(node, _COMPREHENSIONS):
        own = set().union(*(may_bind(loop.target) for loop in node.generators))
        return (children - own) | names_read(node.generators[0].iter)
    if isinstance(node, _FUNCTIONS):
        own = {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}
        own = own.union(*map(may_bind, ast.iter_child_nodes(node)))
        shared = (n for g in ast.walk(node) if isinstance(g, ast.Global) for n in g.names)
        return (children - own) | names_read(node.args) | set(shared)
    return children


def _block_reads(statements: Iterable[ast.stmt]) -> set[str]:
    reads: set[str] = set()
    for statement in reversed(list(statements)):
        reads = (reads - surely_binds(statement)) | names_read(statement)
    return reads
