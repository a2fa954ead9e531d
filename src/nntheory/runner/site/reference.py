"""The API reference, read from the source so that building it imports no torch."""

import ast
import re
from collections.abc import Iterator

from nntheory.runner.chapter import as_literal, fence
from nntheory.runner.notebooks import PACKAGE

_Definition = ast.FunctionDef | ast.ClassDef


def reference_markdown(module: str) -> str:
    """A section for each function and class that `module` exports."""
    tree = _parse(module)
    blocks = list(_docstring(tree))
    for name in _exports(tree):
        if definition := _find(module, name):
            blocks += [f"## `{name}`", *_describe(definition, name)]
    return "\n\n".join(blocks)


def _parse(module: str) -> ast.Module:
    path = PACKAGE.joinpath(*module.split(".")[1:])
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(path.read_text(encoding="utf-8"))


def _exports(tree: ast.Module) -> list[str]:
    for node in tree.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return sorted(ast.literal_eval(node.value), key=lambda name: (name[0].isupper(), name))
    return [n.name for n in tree.body if isinstance(n, _Definition) and n.name[0] != "_"]


def _find(module: str, name: str) -> _Definition | None:
    """Follow imports to the definition. The last one wins, which passes over overloads."""
    tree = _parse(module)
    for node in reversed(tree.body):
        if isinstance(node, _Definition) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("nntheory"):
            for alias in node.names:
                if (alias.asname or alias.name) == name and node.module != module:
                    return _find(node.module or "", alias.name)
    return None


def _describe(node: _Definition, name: str) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef):
        yield fence(_signature(node, name), "python")
        yield from _docstring(node)
        return
    fields = [ast.unparse(line) for line in node.body if isinstance(line, ast.AnnAssign)]
    bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
    lines = [f"class {name}{bases}", *(f"    {field}" for field in fields if field[0] != "_")]
    yield fence("\n".join(lines), "python")
    yield from _docstring(node)
    for method in node.body:
        if not isinstance(method, ast.FunctionDef):
            continue
        if method.name == "__init__":
            yield from _describe(method, name)
        elif ast.get_docstring(method) and not re.match("_[^_]", method.name):
            yield from _describe(method, f"{name}.{method.name}")


def _signature(function: ast.FunctionDef, name: str) -> str:
    returns = ast.unparse(function.returns) if function.returns else "None"
    if any("property" in ast.unparse(decorator) for decorator in function.decorator_list):
        return f"{name}: {returns}"
    arguments = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(function.args))
    ending = "" if returns == "None" else f" -> {returns}"
    if len(line := f"{name}({arguments}){ending}") <= 88:
        return line
    # Break before each argument: a name and its colon, or a star.
    broken = re.sub(r", (?=\*|\w+: )", ",\n    ", arguments)
    return f"{name}(\n    {broken},\n){ending}"


def _docstring(node: _Definition | ast.Module) -> Iterator[str]:
    for paragraph in (ast.get_docstring(node) or "").split("\n\n"):
        if paragraph.startswith(">>>"):
            yield fence(paragraph, "pycon")
        elif paragraph.startswith("    "):
            yield fence(re.sub("(?m)^    ", "", paragraph), "text")
        else:
            # Outside code spans and bold, these are mathematics and not Markdown.
            yield re.sub(r"(`[^`]+`|\*\*)|[*_<$|\[]", lambda m: m[1] or as_literal(m[0]), paragraph)
