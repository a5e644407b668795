"""The value that each line of a backward function makes, and the lines whose values it read.

    dz = dh * (1 - h**2)        Line("dz"), which reads Line("dh") and Line("h")
    return x.T @ dz, dz.sum(0)  two more, one for each item

The function runs as plain Python, under `sys.settrace`. Values are followed by identity, so it
does not matter under which name, key or attribute they travel, nor through which helpers.
"""

from __future__ import annotations

import ast
import functools
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ...errors import Location
from ...frontend.state.libraries import is_library_module
from ...frontend.state.source import SCOPES, Definition, definition_of, own_nodes
from .matching import parts_of
from .sketches import is_floats, sketch

MOST_STATEMENTS = 50_000  # that are followed; the rest run unseen
MOST_ITEMS = 64  # of a container that is read or made as a whole
MISSING: Any = object()
PLACES = (ast.Name, ast.Attribute, ast.Subscript)


@dataclass(frozen=True, eq=False)
class Line:
    """One value, as one run of one statement left it."""

    order: int
    name: str  # of what it was assigned to, or "" if it was returned
    location: Location | None
    reads: tuple[Line, ...]
    shape: tuple[int, ...]
    sketches: tuple[np.ndarray, ...]  # of the value, of its transpose, and of what `+=` added
    is_update: bool = False  # whether it was made in place


@dataclass
class _Running:
    """A statement that has begun."""

    node: Any
    reads: dict[ast.expr, list[Line]]  # by each name, attribute and subscript in it
    before: list[Any]  # what its targets held
    sketches: list[np.ndarray | None]  # of those
    called: list[Line] = field(default_factory=list)  # what its calls have returned


class Tracer:
    def __init__(self) -> None:
        self.makers: dict[int, tuple[Any, Line]] = {}  # by the id of the value
        self.running: dict[FrameType, _Running] = {}
        self.statements = self.count = 0

    def __enter__(self) -> None:
        self.outer = sys.gettrace()
        sys.settrace(self.enter)

    def __exit__(self, *_: object) -> None:
        sys.settrace(self.outer)
        self.running.clear()

    def line_of(self, x: Any) -> Line | None:
        """The line that last wrote this very object, or the array that it is a view of."""
        for thing in (x, x.base if isinstance(x, np.ndarray) else None):
            held, line = self.makers.get(id(thing), (MISSING, None))
            if (held() if isinstance(held, weakref.ref) else held) is thing is not None:
                return line
        return None

    def enter(self, frame: FrameType, event: str, _: Any) -> Any:
        module = str(frame.f_globals.get("__name__"))
        if self.statements > MOST_STATEMENTS or is_library_module(module):
            return None
        definition, statements = _read(frame.f_code, frame.f_globals.get("__file__"))
        if definition is None:
            return None
        if caller := self.caller(frame):  # In `f(dy @ w)`, no line has made the argument.
            reads = [line for lines in caller.reads.values() for line in lines]
            for x in frame.f_locals.values():
                if reads and is_floats(x) and self.line_of(x) is None:
                    self.note(x, "", None, [*reads, *caller.called])
        return functools.partial(self.step, definition, statements)

    def caller(self, frame: FrameType | None) -> _Running | None:
        while frame and (frame := frame.f_back) and frame not in self.running:
            pass
        return self.running[frame] if frame else None

    def step(
        self, definition: Definition, statements: dict, frame: FrameType, event: str, result: Any
    ) -> Any:
        node, running = statements.get(frame.f_lineno), self.running.get(frame)
        if event == "exception":
            self.running.pop(frame, None)
        elif running and (event == "return" or node is not running.node):
            self.finish(definition, frame, self.running.pop(frame), result)
        if event == "line" and node and frame not in self.running:
            self.statements += 1
            if self.statements <= MOST_STATEMENTS:
                self.running[frame] = self.begin(frame, node)
        return frame.f_trace

    def begin(self, frame: FrameType, node: ast.stmt) -> _Running:
        reads = {
            place: [line for _, x in _floats_in(_look(place, frame)) if (line := self.line_of(x))]
            for place in _places(node)
        }
        before = [_look(target, frame) for target in _targets(node)]
        adds = isinstance(getattr(node, "op", None), (ast.Add, ast.Sub))
        return _Running(
            node, reads, before, [sketch(x) if adds and is_floats(x) else None for x in before]
        )

    def finish(self, definition: Definition, frame: FrameType, run: _Running, result: Any) -> None:
        node = run.node
        made: list[Any] = [(None, result, MISSING, None)] if isinstance(node, ast.Return) else []
        for target, before, old in zip(_targets(node), run.before, run.sketches):
            made.append((target, _look(target, frame), before, old))
        for target, whole, before, old in made:
            is_appended = _appends(node)
            whole = whole[-1] if is_appended and isinstance(whole, list) and whole else whole
            name = _name(target, frame)
            for part, key, x in _pieces(node.value, whole):
                is_update = x is before and not isinstance(target, ast.Name | None)
                is_update |= not isinstance(node, (ast.Assign, ast.AnnAssign, ast.Return))
                is_update &= not is_appended
                inside = set(ast.walk(node if part is node.value else part))
                reads = [line for at, lines in run.reads.items() if at in inside for line in lines]
                reads += run.called
                if (earlier := self.line_of(x)) and not is_update:
                    reads = [earlier]
                    if not name:
                        self.returns(frame, earlier)
                        continue
                elif earlier:
                    reads.append(earlier)
                place = definition.locate(node if part is node.value else part)
                line = self.note(x, f"{name}{key}" if name else "", place, reads, old, is_update)
                if isinstance(node, ast.Return):
                    self.returns(frame, line)

    def returns(self, frame: FrameType, line: Line) -> None:
        if caller := self.caller(frame):
            caller.called.append(line)

    def note(
        self,
        x: Any,
        name: str,
        location: Location | None,
        reads: list[Line],
        old: np.ndarray | None = None,
        is_update: bool = False,
    ) -> Line:
        self.count += 1
        own = sketch(x)
        sketches = own, sketch(x.T) if np.ndim(x) > 1 else own, own if old is None else own - old
        unique = tuple(dict.fromkeys(reads))
        line = Line(self.count, name, location, unique, np.shape(x), sketches, is_update)
        self.makers[id(x)] = weakref.ref(x) if isinstance(x, np.ndarray) else x, line
        return line


@functools.lru_cache(maxsize=256)
def _read(code: CodeType, file: str | None) -> tuple[Definition | None, dict[int, ast.stmt]]:
    """A function's source, and the simple statement on each of its lines."""
    definition = None if code.co_name.endswith(("comp>", "expr>")) else definition_of(code, file)
    kinds = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr)
    body = [x for x in definition.body if not isinstance(x, SCOPES)] if definition else []
    nodes = [node for statement in body for node in own_nodes(statement) if isinstance(node, kinds)]
    shift = code.co_firstlineno - definition.source.first_line if definition else 0
    spans = ((node, range(node.lineno, (node.end_lineno or 0) + 1)) for node in nodes if node.value)
    return definition, {line + shift: node for node, lines in spans for line in lines}


def _appends(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(attr="append"), [_])):
            return True
    return False


@functools.lru_cache(maxsize=4096)
def _targets(node: ast.stmt) -> list[ast.expr]:
    match node:
        case ast.Assign(targets):
            return [x for target in targets for x in _unpacked(target)]
        case ast.AugAssign(target) | ast.AnnAssign(target):
            return [target]
        case ast.Expr(ast.Call(ast.Attribute(target, "append"), [_])):
            return [target]
        case ast.Expr(ast.Call(ast.Attribute(attr="at"), [target, *_])):  # np.add.at
            return [target]
        case ast.Expr(ast.Call(keywords=keywords)):
            return [keyword.value for keyword in keywords if keyword.arg == "out"]
    return []


def _unpacked(target: ast.expr) -> list[ast.expr]:
    if isinstance(target, (ast.Tuple, ast.List)):
        return [x for item in target.elts for x in _unpacked(item)]
    return [target]


@functools.lru_cache(maxsize=4096)
def _places(node: ast.AST) -> list[ast.expr]:
    """The longest chains of names, attributes and subscripts that a statement reads."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        children = [node.func.value, *node.args, *node.keywords]
    elif isinstance(node, PLACES):
        root: ast.expr = node
        while isinstance(root, (ast.Attribute, ast.Subscript)):
            root = root.value
        return [node] if isinstance(root, ast.Name) else _places(root)
    else:
        children = (
            [node.value] if isinstance(node, ast.Assign) else list(ast.iter_child_nodes(node))
        )
    return [place for child in children for place in _places(child)]


def _look(node: ast.expr, frame: FrameType) -> Any:
    """What a place holds, or the array that it is a part of. It runs none of the user's code."""
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id, MISSING))
    if not isinstance(node, (ast.Attribute, ast.Subscript)):
        return MISSING
    holder = _look(node.value, frame)
    if is_floats(holder):
        is_about_it = getattr(node, "attr", "") in ("shape", "size", "ndim", "dtype")
        return MISSING if is_about_it else holder
    key = node.attr if isinstance(node, ast.Attribute) else _key(node.slice, frame)
    if isinstance(holder, (list, tuple)) and isinstance(key, (int, np.integer)):
        return holder[key] if -len(holder) <= key < len(holder) else MISSING
    return holder if key is MISSING else parts_of(holder).get(key, MISSING)


def _key(node: ast.expr, frame: FrameType) -> Any:
    code = _compiled(node)
    try:
        key = MISSING if code is None else eval(code, frame.f_globals, frame.f_locals)
    except Exception:  # It is another scope's variable, or the statement is about to fail.
        return MISSING
    return key if isinstance(key, (str, int, np.integer, tuple)) else MISSING


@functools.lru_cache(maxsize=4096)
def _compiled(key: ast.expr) -> CodeType | None:
    calls = [x.func for x in ast.walk(key) if isinstance(x, ast.Call)]
    names = {getattr(x, "id", None) or getattr(x, "attr", None) for x in calls}
    is_plain = not any(isinstance(x, (ast.Slice, ast.NamedExpr)) for x in ast.walk(key))
    is_safe = is_plain and names <= {"str", "len", "int", "format"}
    return compile(ast.Expression(key), "", "eval") if is_safe else None


def _name(target: ast.expr | None, frame: FrameType) -> str:
    """A target with its key worked out, as in `grads['dW2']`, or the array that it is part of."""
    if not isinstance(target, ast.Subscript):
        return ast.unparse(target) if target else ""
    holder = _name(target.value, frame)
    if is_floats(_look(target.value, frame)):
        return holder
    key = _key(target.slice, frame)
    return ast.unparse(target) if key is MISSING else f"{holder}[{key!r:.40}]"


def _floats_in(x: Any, key: str = "", depth: int = 2) -> Iterator[tuple[str, Any]]:
    if is_floats(x):
        yield key, x
    elif isinstance(x, (list, tuple, dict)) and depth and len(x) <= MOST_ITEMS:
        for k, item in parts_of(x).items():
            yield from _floats_in(item, f"{key}[{k!r:.40}]", depth - 1)


def _pieces(node: ast.expr, x: Any, key: str = "") -> Iterator[tuple[ast.expr, str, Any]]:
    """Each array in a value, with the part of the expression that made it."""
    written = node.values if isinstance(node, ast.Dict) else getattr(node, "elts", ())
    if isinstance(x, (list, tuple, dict)) and written and len(written) == len(x):
        for part, (k, item) in zip(written, parts_of(x).items()):
            yield from _pieces(part, item, f"{key}[{k!r:.40}]")
    else:
        yield from ((node, path, leaf) for path, leaf in _floats_in(x, key))
