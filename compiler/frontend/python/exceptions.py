"""`raise`, `assert`, `try` and `with`.

An exception that is raised when compiling is Python's own, and is caught as usual. One that depends
on data is a check at run time, which no handler sees. But a statement that may fail in a
factorisation, or in the arithmetic that `traps` knows, becomes a test of that:

    try:                                     if the factorisation would succeed:
        L = np.linalg.cholesky(a)      →         L = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:            else:
        ...                                      ...
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import CompilerError, UnsupportedError
from compiler.ir.builder import current
from compiler.ir.op import value
from compiler.ir.pytrees.trees import tree_leaves
from compiler.ir.structured import repeat
from compiler.ir.value import Value
from compiler.ops.algorithms.matrices import cholesky_op, slogdet_op, solve_op, substitute

from ..arrays.arrays import wrap
from ..control.branches import Predicate, array_truth, branch
from ..state.failures import stack_of
from ..state.libraries import is_users
from ..state.slots import force
from . import attributes, calls, expressions, statements
from .frames import Frame

FORESEEN = (np.linalg.LinAlgError, ZeroDivisionError, OverflowError)  # and so a ValueError too
OF_FLOATS = (FloatingPointError, Warning)
FACTORISING = (cholesky_op, solve_op, substitute)
MAX_FORESEEN = 4  # in one statement, since each has a copy of the handler


def run_raise(frame: Frame, node: ast.Raise | ast.Assert) -> None:
    with expressions.displaying():
        if isinstance(node, ast.Assert):
            error: Any = AssertionError(
                *([expressions.evaluate(frame, node.msg)] if node.msg else [])
            )
        elif node.exc is not None:
            error = expressions.evaluate(frame, node.exc)
        else:
            error = frame.handling[-1] if frame.handling else RuntimeError("nothing to raise")
    frame.at(node)
    frame.state.raised = error = error() if isinstance(error, type) else error
    if isinstance(node, ast.Raise) and node.cause:
        raise error from expressions.evaluate(frame, node.cause)
    raise error


def run_try(frame: Frame, node: ast.Try) -> None:
    with finishing(frame, lambda: statements.run(frame, node.finalbody)):
        kinds = [
            expressions.evaluate(frame, h.type) if h.type else Exception for h in node.handlers
        ]
        if any(issubclass(kind, OF_FLOATS) for kind in tree_leaves(kinds)):
            _require_silent_floats(frame)
        _attempt(frame, node, kinds, node.body)


def _require_silent_floats(frame: Frame) -> None:
    """A handler for NumPy's floating-point errors would run in Python, and never here."""
    if _floats_raise():
        raise UnsupportedError(
            "`except` cannot catch NumPy's floating-point errors and warnings in compiled code",
            "It gives `inf` and NaN in silence. Test the result with `np.isfinite`.",
        )
    guards = frame.state.guards
    guards.expect(f"not {guards.constant(_floats_raise)}()")


def _floats_raise() -> bool:
    actions = (f[0] for f in warnings.filters if issubclass(RuntimeWarning, f[2]) and not f[1])
    return "raise" in np.geterr().values() or next(actions, "") == "error"


def _attempt(frame: Frame, node: ast.Try, kinds: list[Any], body: list[ast.stmt]) -> None:
    """Runs `body`, which is what remains of the `try` block, and then a handler or the `else`."""
    exits = frame.exits
    by_statement = any(issubclass(error, tuple(kinds)) for error in FORESEEN)
    first, rest = (body[:1], body[1:]) if by_statement else (body, [])

    def handle(error: Exception) -> None:
        matches = [h for h, kind in zip(node.handlers, kinds) if isinstance(error, kind)]
        # What the compiler cannot do is no exception of the program's.
        if isinstance(error, CompilerError) or not matches:
            raise error
        stack_of(error)
        if matches[0].name:
            frame.store(matches[0].name, frame.state.register(error))
        frame.handling.append(error)
        statements.run(frame, matches[0].body)
        frame.handling.pop()

    def following() -> None:
        _attempt(frame, node, kinds, rest) if rest else statements.run(frame, node.orelse)

    def proceed() -> None:
        try:
            with _catching(frame, kinds):
                statements.run(frame, first)
        except Exception as error:
            handle(error)
        else:
            exits.unless(exits.skip, following)

    def foresee(passed: int) -> None:
        found = by_statement and passed < MAX_FORESEEN and _hazard(frame, kinds, first, passed)
        if found:
            branch(found[0], lambda: foresee(passed + 1), lambda: handle(found[1]))
        else:
            proceed()

    foresee(0)


@contextmanager
def _catching(frame: Frame, kinds: Sequence[Any]) -> Iterator[None]:
    handlers = frame.state.handlers
    handlers += kinds
    try:
        yield
    finally:
        del handlers[len(handlers) - len(kinds) :]


def _hazard(
    frame: Frame, kinds: list[Any], block: list[ast.stmt], passed: int
) -> tuple[Predicate, Exception] | None:
    """Whether one statement gets past its next point of failure, and what it raises if not."""
    state = frame.state
    if not isinstance(block[0], (ast.Assign, ast.AugAssign, ast.Return, ast.Expr)):
        return None
    try:
        with state.region() as region, _catching(frame, kinds):
            statements.run(frame, block)
    except Exception:  # it will be met again when the statement runs
        return None
    singular = np.linalg.LinAlgError("the matrix cannot be factorised")
    harmless = region.bindings[: region.before_changes]  # the handler must see any change
    errors = {b: singular if b.op in FACTORISING else state.traps.get(b.id) for b in harmless}
    hazards: list[Any] = [pair for pair in errors.items() if isinstance(pair[1], tuple(kinds))]
    if len(hazards) <= passed:
        return None
    found, error = hazards[passed]
    with state.scaffold():
        current().bindings.extend(region.bindings[: region.bindings.index(found)])
    with current().at(found.origin):
        works = Value(found.operands[0])
        if found.op is substitute:
            works = np.diagonal(works, 0, -2, -1) != 0
        elif found.op in FACTORISING:
            matrix = ops.cast(works, np.float64)
            works = _is_positive(matrix) if found.op is cholesky_op else slogdet_op(matrix)[0] != 0
        return array_truth(wrap(np.all(works))), error


def _is_positive(a: Value) -> Value:
    """Whether each pivot of the Cholesky factorisation is above zero by more than round-off."""
    noise = np.finfo(np.float64).eps * value(a.shape[-1])

    def eliminate(k: Value, rest: Value, works: Value) -> list[Value]:
        pivot, column = rest[..., k, k], rest[..., :, k]  # only the lower triangle counts
        fails = pivot <= noise * a[..., k, k]
        scaled = column / np.where(fails, 1, pivot)[..., None]
        return [rest - column[..., :, None] * scaled[..., None, :], works & ~fails]

    return repeat(a.shape[-1], [a, ops.full(a.shape[:-2], True, bool)], eliminate)[1]


@contextmanager
def finishing(frame: Frame, action: Callable[[], None]) -> Iterator[None]:
    """`finally`: the action runs on every path, also on those that are on their way out."""
    exits = frame.exits
    try:
        yield
    except Exception as error:
        if not isinstance(error, CompilerError):
            stack_of(error)
            action()
            if exits.skip.read() is True:  # a `return` there drops the exception
                return
        raise
    flags = [flag.read() for flag in exits.flags]
    exits.clear()
    action()
    if exits.skip.read() is False:
        for flag, old in zip(exits.flags, flags):
            frame.state.store(flag, old)
    elif exits.skip.read() is not True and any(old is not False for old in flags):
        raise UnsupportedError("this `finally` clause leaves the block only on some paths")


@contextmanager
def entered(frame: Frame, items: list[ast.withitem]) -> Iterator[None]:
    if not items:
        yield
        return
    manager = expressions.evaluate(frame, items[0].context_expr)
    start, end = (force(attributes.get_attribute(manager, n)) for n in ("__enter__", "__exit__"))
    x = calls.call(start, (), {})
    caught = vars(manager)["_exceptions"] if isinstance(manager, suppress) else ()
    try:
        if items[0].optional_vars:
            statements.assign(frame, items[0].optional_vars, x)
        with _catching(frame, caught), entered(frame, items[1:]):
            yield
    except Exception as error:
        stack_of(error)
        if isinstance(error, CompilerError):
            if not is_users(end):
                end(None, None, None)  # such as `np.errstate`, which must not stay in force
            raise
        if not calls.call(end, (type(error), error, None), {}):
            raise
    else:
        calls.call(end, (None, None, None), {})
