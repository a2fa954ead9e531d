"""Python source as a tree, and as a value that is the same on every version of Python."""

import ast
import re
from functools import cache
from itertools import groupby
from typing import Any

_LAYOUT_FIELDS = ("ctx", "kind", "type_comment", "type_ignores")


@cache
def parse(source: str) -> ast.Module:
    """Parse Python, with each of IPython's magics as a call. Do not change the tree.

    A cell that does not parse fails when it runs; here it is one opaque call.
    """
    source = source.replace("\r\n", "\n")
    magics = re.sub(r"(?m)^([ \t]*)([%!].*)$", lambda m: f"{m[1]}magic({m[2]!r})", source)
    for text in (source, magics):
        try:
            return ast.parse(text)
        except SyntaxError:
            continue
    return ast.parse(f"magic({source!r})")


def canonical(node: Any) -> Any:
    """What the code does, as JSON, without its comments, docstrings and layout.

    `ast.dump` and `ast.unparse` will not do: both write the same tree differently from one
    version of Python to the next.
    """
    match node:
        case list():
            return [canonical(entry) for entry in node if not is_docstring(entry)]
        case ast.Constant(value):
            return ascii(value)
        case ast.JoinedStr(values):
            # Versions differ in where they cut an f-string's text, and in keeping empty pieces.
            pieces: list[Any] = []
            for is_text, group in groupby(values, lambda part: isinstance(part, ast.Constant)):
                parts: list[Any] = list(group)
                if not is_text:
                    pieces += map(canonical, parts)
                elif text := "".join(part.value for part in parts):
                    pieces.append(ascii(text))
            return pieces[0] if len(pieces) == 1 else pieces
        case ast.AST():
            # A field that a later version adds is empty in code that an earlier one can read.
            fields = {k: v for k, v in ast.iter_fields(node) if v not in (None, [])}
            kept = {k: canonical(v) for k, v in fields.items() if k not in _LAYOUT_FIELDS}
            return [type(node).__name__, kept]
    return node


def is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def dotted(node: ast.AST) -> str | None:
    """The text of a name such as `a.b.c`, or None for any other expression."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None
