"""An effect's statement as a person would write it, for pictures.

"self.keys[_span({}, {}, {})] = {}"   on 2, n, 1 and k   →   self.keys[2:2 + n] = k
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Any

# What each helper stands for, by the number of its arguments.
FORMS = {
    ("_array", 1): "{0}",
    ("_add_at", 3): "add.at({0}, {1}, {2})",
    ("_blank", 1): "{0}()",
    ("_fill", 2): "{0}[:] = {1}",
    ("_span", 1): ":",
    ("_span", 3): "{0}:{0} + {1} * {2}:{2}",
    ("_tuple", 2): "{0}{1}",
}


def as_written(statement: str, values: Sequence[str]) -> str:
    try:
        tree = ast.parse(statement.format(*(f"_v{k}" for k in range(len(values)))))
    except SyntaxError:  # a path to something outside, by a key that has no text
        return statement.format(*values)
    text = ast.unparse(_Plain(values).visit(tree)).replace(":\n    ", ": ")
    return re.sub(r"(?<![\w.'])_(\d+|result)\b", lambda x: f"new{x[1]}".replace("newr", "r"), text)


class _Plain(ast.NodeTransformer):
    """A name may hold any text, which `ast.unparse` writes as it is."""

    def __init__(self, values: Sequence[str]) -> None:
        self.values = values

    def visit_Name(self, node: ast.Name) -> Any:
        found = re.fullmatch(r"_v(\d+)", node.id)
        return ast.Name(self.values[int(found[1])]) if found else node

    def visit_Call(self, node: ast.Call) -> Any:
        helper = getattr(node.func, "id", "")
        if helper == "_list" and len(node.args) == 5:
            head, _, _, columns, tail = (getattr(self.visit(x), "elts", []) for x in node.args)
            rows = ast.Name(f"zip({ast.unparse(ast.Tuple(columns))[1:-1]})")
            return ast.List([*head, ast.Starred(columns[0] if len(columns) == 1 else rows), *tail])
        args = [ast.unparse(self.visit(arg)) for arg in node.args]
        match helper, args:
            case "_found" | "_number", [first, *_]:
                return ast.Name(first)
            case "_span", [start, size, "1"] if start.isdigit() and size.isdigit():
                return ast.Name(f"{start}:{int(start) + int(size)}")
            case "_span", [start, size, "1"]:
                return ast.Name(f":{size}" if start == "0" else f"{start}:{start} + {size}")
            case "_set", [holder, name, x]:
                return ast.Name(f"{holder}.{name[1:-1]} = {x}")
            case "_delete", [holder, name]:
                return ast.Name(f"del {holder}.{name[1:-1]}")
        form = FORMS.get((helper, len(args)))
        callee = ast.unparse(self.visit(node.func))
        return ast.Name(form.format(*args) if form else f"{callee}({', '.join(args)})")
