"""The statements of effects, as one Python function that a call's wrapper runs.

    "self.a = self.b"              _p0 = self; _p1 = self.b; _p2 = self; _p3 = self.a
    "self.b = self.a"        →     _p0.a = _p1; _p2.b = _p3

Each `{}` is one of the effect's values. A path from an argument means what was there before the
call. `_result` is the function's result, and `_0`, `_1` are things that several statements share.
A stored module's statements are read like the rest of its text: what is not listed here is refused.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler.errors import ParseError

from ..module import Effect
from ..names import identifier
from ..pytrees.columns import as_list
from ..pytrees.trees import base_of, blank
from . import memories

SYNTAX = (
    *(ast.Module, ast.Assign, ast.Delete, ast.Expr, ast.If, ast.Return, ast.IfExp, ast.Call),
    *(ast.Attribute, ast.Subscript, ast.Slice, ast.Name, ast.Constant, ast.UnaryOp, ast.USub),
    *(ast.Tuple, ast.List, ast.Dict, ast.expr_context),
)
METHODS = {"append", "extend", "reshape"}
OWN = re.compile(r"_(result|v?\d+)")  # the names that are no arguments


def refill(container: Any, items: Any) -> None:
    """Replaces all its items, past the methods of a subclass."""
    base: Any = set if isinstance(container, set) else base_of(type(container))
    base.clear(container)
    if isinstance(container, dict):
        for key, item in items.items():
            base.__setitem__(container, key, item)
    else:
        (base.update if base is set else base.extend)(container, items)


def _span(start: int | None, size: int = 0, step: int = 1) -> slice:
    if start is None:
        return slice(None)
    stop = start + step * size
    return slice(start, stop if stop >= 0 else None, step) if size > 0 else slice(0)


def _number(x: Any, is_pythons: Any, constant: Any = None) -> Any:
    """A NumPy scalar, which on some paths stands for Python's own number."""
    return x if not is_pythons else np.asarray(x).item() if constant is None else constant


HELPERS: dict[str, Callable[..., Any]] = {
    "_add_at": np.add.at,
    "_array": np.array,
    "_blank": blank,
    "_delete": object.__delattr__,
    "_fill": refill,
    "_finder": memories.finder,
    "_found": memories.found,
    "_list": as_list,
    "_number": _number,
    "_set": object.__setattr__,
    "_span": _span,
    "_tuple": tuple.__new__,
    "_wholes": memories.wholes,
}


def argument_name(name: str) -> str:
    """What a statement calls an argument, apart from the names that `write_back` uses itself."""
    is_taken = name in HELPERS or re.fullmatch(r"_(result|roots|values|check|[pv]?\d+)", name)
    return identifier(name) + "_" * bool(is_taken)


def parse_statement(statement: str, count: int, first: int = 0) -> ast.Module:
    """Its `count` values are called `_v{first}` and so on."""
    try:
        tree = ast.parse(statement.format(*(f"_v{first + k}" for k in range(count))))
    except (SyntaxError, ValueError, LookupError, AttributeError):
        raise ParseError(f"{statement!r:.80} is no statement with {count} values") from None
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name)):  # a value may be a function, from the constants
                is_known = name in HELPERS or name.startswith("_v")
            case ast.Call(callee):
                is_known = isinstance(callee, ast.Attribute) and callee.attr in METHODS
            case ast.Attribute(attr=name):
                is_known = not name.startswith("__")
            case _:
                is_known = isinstance(node, SYNTAX)
        if not is_known:
            raise ParseError(f"an effect cannot hold `{ast.unparse(node) or statement}`")
    return tree


def targets_in(statement: str, count: int) -> list[str]:
    """The places from before the call that a statement changes."""
    try:
        (node,) = ast.parse(statement.format(*["_v0"] * count)).body
    except (SyntaxError, ValueError):
        return []
    match node.body[0] if isinstance(node, ast.If) else node:
        case ast.Assign(targets) | ast.Delete(targets):
            found = [getattr(x, "value", x) if _is_part(x) else x for x in targets]
        case ast.Expr(ast.Call(ast.Attribute(owner))) | ast.Expr(ast.Call(_, [owner, *_])):
            found = [owner]
        case _:
            found = []
    return [text for text in map(ast.unparse, found) if not OWN.match(text)]


def _is_part(node: ast.expr) -> bool:
    return isinstance(node, ast.Subscript) and not isinstance(getattr(node.slice, "value", 0), str)


class _Paths(ast.NodeTransformer):
    """Takes the paths from arguments out of statements, to be followed before any of those runs."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.indexed: dict[str, None] = {}  # the names of those whose items are assigned

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Call):
            self.generic_visit(node.func)  # a method stays with its call
            node.args = list(map(self.visit, node.args))
            written = node.args[0] if getattr(node.func, "id", "") == "_add_at" else None
        elif _is_path(node) and isinstance(node.ctx, ast.Load):
            name = self.names.setdefault(ast.unparse(node), f"_p{len(self.names)}")
            return ast.Name(name, ast.Load())
        else:
            self.generic_visit(node)
            is_stored = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
            written = node.value if is_stored else None
        if isinstance(written, ast.Name) and written.id.startswith("_p"):
            self.indexed[written.id] = None
        return node


def _is_path(node: Any) -> bool:
    match node:
        case ast.Attribute(inner) | ast.Subscript(inner, ast.Constant()):
            return _is_path(inner)
    return isinstance(node, ast.Name) and not OWN.fullmatch(node.id)


@functools.lru_cache(maxsize=64)
def write_back(
    effects: tuple[Effect, ...], names: Sequence[str], is_checked: bool = False
) -> Callable[..., Any]:
    """A function of what the names stand for, the result and the values. It gives the result.

    If it `is_checked` it also takes a function, which first sees all whose items will be assigned.
    """
    paths, lines, count = _Paths(), [], 0
    for statement, types, is_applied in effects:
        if is_applied:
            tree = paths.visit(parse_statement(statement, len(types), count))
            lines += ast.unparse(tree).split("\n")
        count += len(types)
    head = [
        "def write_back(_roots, _result, _values, _check=None):",
        f"[{', '.join(names)}] = _roots",
        f"[{', '.join(f'_v{k}' for k in range(count))}] = _values",
        *(f"{name} = {path}" for path, name in paths.names.items()),
        *[f"_check([{', '.join(paths.indexed)}])"] * is_checked,
    ]
    namespace: dict[str, Any] = {"__builtins__": {}, **HELPERS}
    exec(compile("\n    ".join([*head, *lines, "return _result"]), "<effects>", "exec"), namespace)
    return namespace.pop("write_back")
