"""Editing in the widget: the text that is offered, and the function that comes of an edit.

The text is run in a copy of the function's namespace, so the notebook's own names never change.
A program that has no such text, such as a module, is edited as it prints.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import itertools
import linecache
import textwrap
import traceback
import weakref
from collections.abc import Iterator
from typing import Any

from compiler import parse
from compiler.errors import ArgumentError, CompilerError, Source, Stack
from compiler.tooling.ir import Module, bindings_of

from .session import Session

_edits = itertools.count(1)


def sources_of(*modules: Module, also: Stack = ()) -> dict[Source, Source]:
    """Each function that bindings came from → the outermost function whose text holds it."""
    entry_first = itertools.chain(modules[0].main.body.walk(), *map(bindings_of, modules))
    stacks = (also, *(binding.origin.stack for binding in entry_first))
    sources = list({id(at.source): at.source for stack in stacks for at in stack}.values())

    def holds(outer: Source, inner: Source) -> bool:
        start = inner.first_line - outer.first_line
        lines = outer.lines[max(start, 0) : start + len(inner.lines)]
        return outer.file == inner.file and start >= 0 and lines == inner.lines

    widest = sorted(dict.fromkeys(sources), key=lambda source: -len(source.lines))
    return {inner: next(outer for outer in widest if holds(outer, inner)) for inner in sources}


def _namespace(fn: Any) -> dict[str, Any]:
    plain = inspect.unwrap(fn)
    names = dict(plain.__globals__)
    for name, cell in zip(plain.__code__.co_freevars, plain.__closure__ or ()):
        with contextlib.suppress(ValueError):  # a cell that is not yet filled
            names[name] = cell.cell_contents
    return names


def _definition(source: Source) -> str | None:
    """The text that defines the function anew, if it stands on its own."""
    text = textwrap.dedent("\n".join(source.lines))
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return None
    if tree.body and isinstance(tree.body[0], ast.FunctionDef):
        return text
    match [node for node in ast.walk(tree) if isinstance(node, ast.Lambda)]:
        case [only]:
            return f"def f({ast.unparse(only.args)}):\n    return {ast.unparse(only.body)}"
    return None


def _python_text(session: Session) -> str | None:
    """The function, after those of its helpers and gradient rules that share its namespace."""
    plain, program = session.fn and inspect.unwrap(session.fn), session.program
    failing = program.failure.stack if program.failure else ()
    outermost = sources_of(*(stage.after for stage in program.first_stages), also=failing)
    sources = list(dict.fromkeys(outermost.values()))
    if not inspect.isfunction(plain) or not sources or not (own := _definition(sources[0])):
        return None
    if plain is not session.fn and not own.startswith("@"):
        return None  # It was wrapped elsewhere, by `grad` say, and the text does not show that.
    names = _namespace(plain)

    def is_beside(source: Source) -> bool:
        helper = inspect.unwrap(names.get(source.function))  # type: ignore[arg-type]
        if not inspect.isfunction(helper) or helper.__globals__ is not plain.__globals__:
            return False
        return helper.__code__.co_firstlineno - source.first_line in range(
            len(source.lines)
        ) and all(name in names for name in helper.__code__.co_freevars)

    helpers = [_definition(source) for source in reversed(sources[1:]) if is_beside(source)]
    texts = [*helpers, *_rule_texts(session), own]
    return "\n\n".join(dict.fromkeys(filter(None, texts))) + "\n"


def _rule_texts(session: Session) -> Iterator[str]:
    """Of the rules that the program uses, if their text runs here as where it was written."""
    names = {**session.notebook, **_namespace(session.fn)}
    for name in dict.fromkeys(b.attrs.get("rule") for b in bindings_of(session.source)):
        rule = session.program.rules.get(name)  # type: ignore[arg-type]
        if not inspect.isfunction(rule) or rule.__globals__["__name__"] != names["__name__"]:
            continue
        with contextlib.suppress(OSError):
            lines, first = inspect.getsourcelines(rule)
            text = _definition(Source("", "", first, tuple("".join(lines).splitlines())))
            if text and "register_gradient(" in text and {*rule.__code__.co_freevars} <= {*names}:
                yield text


def editable_text(session: Session) -> str | None:
    if session.texts:
        return session.texts[-1]
    is_printable = session.source.level == "graph" and not session.program.failure
    return _python_text(session) or (str(session.source) if is_printable else None)


@contextlib.contextmanager
def edited(session: Session, text: str) -> Iterator[Any]:
    """Gives the function or module of `text`. An error inside gets its line as `edited_line`."""
    file = f"<edit {next(_edits)}>"
    try:
        if session.fn is None or (not session.texts and _python_text(session) is None):
            yield parse(text, session.source.constants)
        else:
            yield _run(text, file, session)
    except Exception as error:
        linecache.cache.pop(file, None)
        error.edited_line = _line_of(error, file)  # type: ignore[attr-defined]
        raise


def _functions(text: str) -> list[ast.FunctionDef]:
    return [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]


def _entry(text: str, old_name: str) -> str:
    """The function of that name; or, if it was renamed, the last one that no other one calls."""
    functions = [x for x in _functions(text) if "register_gradient" not in ast.unparse(x)]
    if not functions:
        raise ArgumentError("the text defines no function", "Write one with `def`.")
    words = [(x.name, y.id) for x in functions for y in ast.walk(x) if isinstance(y, ast.Name)]
    called = {word for user, word in words if word != user}
    return max(reversed(functions), key=lambda x: (x.name == old_name, x.name not in called)).name


def _run(text: str, file: str, session: Session) -> Any:
    tree = ast.parse(text, file)
    name = _entry(text, inspect.unwrap(session.fn).__name__)
    names = {**session.notebook, **_namespace(session.fn)}
    # What the editor has shown is defined by its text alone: a deleted helper is gone.
    for earlier in session.texts or [editable_text(session) or ""]:
        for function in _functions(earlier):
            names.pop(function.name, None)
    # The front end reads source through linecache; the entry goes when the function does.
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(tree, file, "exec", dont_inherit=True), names)
    fn = names[name]
    weakref.finalize(inspect.unwrap(fn).__code__, linecache.cache.pop, file, None)
    return fn


def _line_of(error: Exception, file: str) -> int | None:
    if isinstance(error, SyntaxError):
        return error.lineno
    stack = error.stack if isinstance(error, CompilerError) else ()
    lines = [at.line for at in stack if at.source.file in (file, stack[0].source.file)]
    frames = traceback.extract_tb(error.__traceback__)
    raised = [frame.lineno for frame in frames if frame.filename == file]
    return lines[-1] if lines else raised[-1] if raised else None
