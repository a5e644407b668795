"""The syntax tree of a function, found from its code object and checked against it.

A file may have changed since it was imported, and a line may hold two lambdas. So the text is
compiled again, and counts only if it gives the same instructions.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import dis
import functools
import inspect
import linecache
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from compiler.errors import Location, Source
from compiler.ir.cached import cached

from .cells import as_written, display_name, magic_bodies

FunctionNode = ast.FunctionDef | ast.Lambda
LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


class Definition:
    """A function's tree, its code, and the text that errors and the explorer quote."""

    def __init__(self, node: Any, code: CodeType, file: str, lines: tuple[str, ...]) -> None:
        self.node, self.code, self.file, self.lines = node, code, file, lines
        first = _first_line(node)
        owner = code.co_qualname.rpartition("<locals>.")[2].rpartition(".")[0]
        own = lines[first - 1 : node.end_lineno]
        self.source = Source(file, as_written(code.co_name), first, own, owner, code.co_filename)
        self.body: list[ast.stmt] = node.body
        if isinstance(node, ast.Lambda):
            self.body = [ast.copy_location(ast.Return(node.body), node.body)]
        self._locations: dict[ast.AST, Location] = {}
        self._nested: dict[ast.AST, Definition] = {}

    def locate(self, node: Any) -> Location:
        if node not in self._locations:
            start = node.lineno, self._column(node.lineno, node.col_offset)
            end = node.end_lineno, self._column(node.end_lineno, node.end_col_offset)
            self._locations[node] = Location(self.source, *start, *end)
        return self._locations[node]

    @cached
    def variables(self) -> list[str]:
        """Its locals. From Python 3.12 on, the code lists those of its comprehensions too, and
        such a name may also be a global."""
        names = dict.fromkeys(self.code.co_varnames + self.code.co_cellvars)
        if sys.version_info >= (3, 12):
            loops = [node for node in own_nodes(self.node) if isinstance(node, ast.comprehension)]
            inner = {getattr(part, "id", None) for loop in loops for part in ast.walk(loop.target)}
            for code in all_codes(self.code) if inner else ():
                for step in dis.get_instructions(code):
                    if step.opname == "LOAD_GLOBAL" and step.argval in inner:
                        names.pop(step.argval, None)
        return list(names)

    @cached
    def last_return(self) -> ast.AST:
        if isinstance(self.body[-1], ast.Return):
            return self.body[-1]
        nodes = [part for statement in self.body for part in own_nodes(statement)]
        return [self.node, *(node for node in nodes if isinstance(node, ast.Return))][-1]

    def _column(self, line: int, offset: int) -> int:
        """The tree counts bytes of UTF-8, and a reader counts characters."""
        text = self.lines[line - 1]
        return offset if text.isascii() else len(text.encode()[:offset].decode(errors="ignore"))

    def nested(self, node: Any, visible: Iterable[str]) -> Definition:
        """A `def`, `lambda` or `class` inside this function, which sees these variables."""
        if node not in self._nested:
            code = _compile(node, visible, self.code)
            code = code.replace(co_qualname=f"{self.code.co_qualname}.<locals>.{code.co_name}")
            self._nested[node] = Definition(node, code, self.file, self.lines)
        return self._nested[node]


def definition_of(code: CodeType, module_file: str | None = None) -> Definition | None:
    """None if the source is gone, or is no longer what was compiled."""
    found = _in_file(code, code.co_filename)
    if found or not code.co_filename.startswith("<"):
        return found
    # What `%time` runs and what `%autoreload` adds to a module is compiled under a made-up name.
    in_cells = (_match_moved(code, text, filename) for filename, text in magic_bodies())
    found = _in_file(code, module_file) if module_file else None
    return found or next(filter(None, in_cells), None)


@functools.lru_cache(maxsize=512)
def _in_file(code: CodeType, filename: str) -> Definition | None:
    if found := _match(code, "".join(linecache.getlines(filename)), filename):
        return found
    linecache.checkcache(filename)
    text = "".join(linecache.getlines(filename))
    return _match(code, text, filename) or _match_moved(code, text, filename)


def _match(code: CodeType, text: str, filename: str) -> Definition | None:
    file = _parse(text, code.co_flags & LAZY_ANNOTATIONS)
    if not (found := file.definition_at(code)):
        return None
    node, statement = found
    # A notebook compiles each statement of a cell alone, and pytest rewrites `assert`.
    is_rewritten = any("@pytest_ar" in part.co_names for part in all_codes(code))
    if not (is_rewritten or code in file.codes(None) or code in file.codes(statement)):
        return None
    _mangle(node, code.co_qualname)
    again = _compile(node, code.co_freevars, code)
    return Definition(node, again, display_name(filename), file.lines)


@functools.lru_cache(maxsize=512)
def _match_moved(code: CodeType, text: str, filename: str) -> Definition | None:
    """A definition that gives the same instructions at other positions.

    `%autoreload` leaves a function as it is when only the lines around it change, and compiles one
    that has changed from `ast.unparse` of it.
    """
    file, wanted = _parse(text, code.co_flags & LAZY_ANNOTATIONS), _without_positions(code)
    written = as_written(code.co_name)
    namesakes = [pairs for (_, name), pairs in file.functions.items() if name == written]
    for other in file.codes(None) if namesakes else ():
        if other.co_name == code.co_name and _without_positions(other) == wanted:
            return _match(other.replace(co_filename=code.co_filename), text, filename)
    for node, _ in reversed([pair for pairs in namesakes for pair in pairs]):
        node = copy.deepcopy(node)
        _mangle(node, code.co_qualname)
        _make_private(node, code)
        unparsed: Any = ast.parse(ast.unparse(node)).body[0]
        with contextlib.suppress(SyntaxError):  # a `nonlocal` that `code` does not have
            forms = (node, getattr(unparsed, "value", unparsed))
            codes = [_compile(form, code.co_freevars, code) for form in forms]
            if wanted in map(_without_positions, codes):
                return Definition(node, codes[0], display_name(filename), file.lines)
    return None


def _without_positions(code: CodeType) -> CodeType:
    """The same whatever its lines, its depth and the indentation of its docstring."""
    consts = [_without_positions(x) if isinstance(x, CodeType) else x for x in code.co_consts]
    if consts and isinstance(consts[0], str) and code.co_name.isidentifier():
        consts[0] = re.sub(r"\n\s*", "\n", consts[0])
    flags = code.co_flags & ~inspect.CO_NESTED
    return code.replace(co_firstlineno=1, co_linetable=b"", co_consts=tuple(consts), co_flags=flags)


def _holds(node: Any, code: CodeType) -> bool:
    """Whether the instructions of `code` come from the body of this lambda."""
    body = node.body if isinstance(node, ast.Lambda) else node
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [((line, a), (last, b)) for line, last, a, b in code.co_positions() if b]
    return all(start <= first and after <= end for first, after in spans)


class _File:
    def __init__(self, text: str, flags: int) -> None:
        self.lines = tuple(line.rstrip("\r") for line in text.split("\n"))
        self.flags = flags
        self.compiled: dict[ast.stmt | None, list[CodeType]] = {}
        try:
            with warnings.catch_warnings(action="ignore"):
                self.statements = ast.parse(text).body
        except (SyntaxError, ValueError):
            self.statements = []
        # By first line and name, each with the top-level statement that it is in.
        self.functions: dict[tuple[int, str], list[tuple[FunctionNode, ast.stmt]]] = {}
        for statement in self.statements:
            for node in ast.walk(statement):
                if isinstance(node, FunctionNode):
                    key = _first_line(node), getattr(node, "name", "<lambda>")
                    self.functions.setdefault(key, []).append((node, statement))

    def definition_at(self, code: CodeType) -> tuple[FunctionNode, ast.stmt] | None:
        """The innermost one at the position of `code`."""
        candidates = self.functions.get((code.co_firstlineno, code.co_name), [])
        around = [pair for pair in candidates if len(candidates) == 1 or _holds(pair[0], code)]
        return around[-1] if around else None

    def codes(self, statement: ast.stmt | None) -> list[CodeType]:
        """All the code that one statement compiles to, or the whole file for None."""
        if statement not in self.compiled:
            module = ast.Module([statement] if statement else self.statements, [])
            try:
                with warnings.catch_warnings(action="ignore"):
                    code = compile(
                        module, "", "exec", self.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True
                    )
                self.compiled[statement] = list(all_codes(code))
            except SyntaxError:
                self.compiled[statement] = []
        return self.compiled[statement]


@functools.lru_cache(maxsize=32)
def _parse(text: str, flags: int) -> _File:
    return _File(text.removeprefix("\ufeff"), flags)


def _first_line(node: Any) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _compile(node: Any, free: Iterable[str], like: CodeType) -> CodeType:
    """The code of one definition, compiled inside a function that has the `free` variables."""
    module: Any = ast.parse(f"def outer({', '.join(free)}): pass")
    is_lambda = isinstance(node, ast.Lambda)
    module.body[0].body = [ast.copy_location(ast.Expr(node), node) if is_lambda else node]
    if not is_lambda and node.name not in free:
        module.body[0].body.insert(0, ast.Global([node.name], lineno=1, col_offset=0))
    with warnings.catch_warnings(action="ignore"):
        code = compile(module, like.co_filename, "exec", like.co_flags & LAZY_ANNOTATIONS, True)
    *_, code = inner_codes(next(inner_codes(code)))  # those before it are in its defaults
    if code.co_name.startswith("<generic"):  # type parameters have a scope of their own
        *_, code = inner_codes(code)
    return code.replace(co_qualname=like.co_qualname)


def inner_codes(code: CodeType) -> Iterator[CodeType]:
    return (const for const in code.co_consts if isinstance(const, CodeType))


def all_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in inner_codes(code):
        yield from all_codes(inner)


def _mangle(node: ast.AST, qualname: str) -> None:
    """`self.__x` in class `Model` means `self._Model__x`."""
    parts = qualname.split(".")
    classes = [a for a, b in zip(parts, parts[1:]) if "<locals>" not in (a, b)]
    for part in ast.walk(node) if classes else ():
        field = "attr" if isinstance(part, ast.Attribute) else "id"
        name = getattr(part, field, "")
        if name.startswith("__") and not name.endswith("__"):
            setattr(part, field, f"_{classes[-1].lstrip('_')}{name}")


def _make_private(node: ast.AST, code: CodeType) -> None:
    """Give the names that are private to a cell the prefix that they have in `code`."""
    names = [code.co_name, *(name for part in all_codes(code) for name in part.co_names)]
    private = {as_written(name): name for name in names if as_written(name) != name}
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            part.id = private.get(part.id, part.id)
    if isinstance(node, ast.FunctionDef):
        node.name = code.co_name


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """A node and everything in it, except the insides of nested functions and classes."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, SCOPES):
            yield from own_nodes(child)
