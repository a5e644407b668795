"""The value of each kind of expression.

Operands are evaluated first, and then `frame.at(node)` says where the operation stands, so that
each binding and each error points at its own piece of the line.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from compiler.errors import UnsupportedError
from compiler.text.reader import SYNTAX_OPERATORS

from ..control.branches import Predicate, as_python_bool, choose, choose_test, negate
from ..control.identity import identical
from ..control.joins import held
from ..control.picks import Picked
from ..state.failures import advised
from ..state.slots import force
from ..state.state import capture_state
from . import attributes, calls, comprehensions, objects, subscripts, texts
from .frames import Frame


def evaluate(frame: Frame, node: ast.expr) -> Any:
    return force(evaluate_lazily(frame, node))


def evaluate_optional(frame: Frame, node: ast.expr) -> Any:
    return held(evaluate_lazily(frame, node))


def _operand(frame: Frame, node: ast.expr) -> Any:
    x = evaluate_lazily(frame, node)
    return x if isinstance(x, texts.Text) else force(x)


def evaluate_lazily(frame: Frame, node: ast.expr) -> Any:
    """The value, which may be `Deferred`."""
    match node:
        case ast.Name(name):
            frame.at(node)
            return frame.load(name)
        case ast.Constant(constant):
            return constant
        case ast.BinOp(left, op, right):
            operands = _operand(frame, left), _operand(frame, right)
            frame.at(node)
            return objects.binary_or_text(SYNTAX_OPERATORS[type(op)], *operands)
        case ast.Call():
            return _call(frame, node)
        case ast.Attribute(owner, name):
            x = evaluate_lazily(frame, owner)
            frame.at(node)
            return attributes.get_attribute(x, name)
        case ast.Subscript(owner, key):
            x, index = evaluate_lazily(frame, owner), evaluate(frame, key)
            frame.at(node)
            return subscripts.get_lazily(x, index)
        case ast.Slice(lower, upper, step):
            return slice(*[part and evaluate(frame, part) for part in (lower, upper, step)])
        case ast.Tuple(items):
            return tuple(_items(frame, items))
        case ast.List(items):
            return frame.state.register(_items(frame, items))
        case ast.Set(items):
            return frame.state.register(set(_items(frame, items)))
        case ast.Dict(keys, values):
            return frame.state.register(_dictionary(frame, keys, values))
        case ast.UnaryOp(ast.Not()):
            return as_python_bool(condition(frame, node))
        case ast.UnaryOp(op, operand):
            x = evaluate(frame, operand)
            frame.at(node)
            return objects.unary(SYNTAX_OPERATORS[type(op)], x)
        case ast.Compare(left):
            return _compare(frame, node, evaluate_optional(frame, left), 0)
        case ast.BoolOp(op, operands):
            return _first_deciding(frame, operands, isinstance(op, ast.Or))
        case ast.IfExp(test, then, otherwise):
            outcome = condition(frame, test)
            frame.at(node)
            words = [getattr(side, "value", None) for side in (then, otherwise)]
            if not isinstance(outcome, bool) and all(type(word) is str for word in words):
                return texts.Text("choose", as_python_bool(outcome), *words)
            return choose(
                outcome,
                lambda: evaluate_optional(frame, then),
                lambda: evaluate_optional(frame, otherwise),
            )
        case ast.NamedExpr(target, right):
            frame.store(target.id, x := evaluate_optional(frame, right))
            frame.note(target, x)
            return x
        case ast.Lambda():
            return make_function(frame, node)
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return comprehensions.evaluate(frame, node)
        case ast.JoinedStr(parts):
            return texts.joined([evaluate_optional(frame, part) for part in parts])
        case ast.FormattedValue(shown, conversion, spec):
            x, form = evaluate_optional(frame, shown), _operand(frame, spec) if spec else ""
            frame.at(shown)
            if conversion != -1:
                x = calls.call({"r": repr, "s": str, "a": ascii}[chr(conversion)], (x,), {})
            return calls.call(format, (x, form), {})
    frame.at(node)
    if isinstance(node, (ast.Yield, ast.YieldFrom)):
        raise UnsupportedError("`yield` is supported only as a statement of its own")
    raise UnsupportedError(f"this kind of expression ({type(node).__name__}) is not supported")


def condition(frame: Frame, node: ast.expr) -> Predicate:
    """The truth of an expression, where its value is not needed."""
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            test = condition(frame, operand)
            frame.at(node)
            return negate(test)
        case ast.BoolOp(op, operands):
            test, is_or = condition(frame, operands[0]), isinstance(op, ast.Or)
            for operand in operands[1:]:
                frame.at(node)
                sides = lambda: is_or, lambda operand=operand: condition(frame, operand)
                test = choose_test(test, *(sides if is_or else sides[::-1]))
            return test
    x = evaluate_optional(frame, node)
    frame.at(node)
    return objects.truth(x)


def _first_deciding(frame: Frame, operands: list[ast.expr], is_or: bool) -> Any:
    """`a or b` and `a and b`, which give one of their operands."""
    first = evaluate_optional(frame, operands[0])
    if len(operands) == 1:
        return first
    frame.at(operands[0])
    sides = (
        lambda: force(first) if is_or else first,
        lambda: _first_deciding(frame, operands[1:], is_or),
    )
    return choose(objects.truth(first), *(sides if is_or else sides[::-1]))


def _compare(frame: Frame, node: ast.Compare, left: Any, position: int) -> Any:
    op, right = node.ops[position], evaluate_optional(frame, node.comparators[position])
    frame.at(node)
    if type(op) in SYNTAX_OPERATORS:
        result = objects.compare(SYNTAX_OPERATORS[type(op)], left, right)
    elif isinstance(op, (ast.Is, ast.IsNot)):
        test = identical(left, right)
        result = test if isinstance(op, ast.Is) else negate(test)
    else:
        test = objects.contains(force(right), left)
        result = as_python_bool(test if isinstance(op, ast.In) else negate(test))
    if position + 1 == len(node.ops):
        return result
    rest = lambda: _compare(frame, node, right, position + 1)  # noqa: E731
    return choose(objects.truth(result), rest, lambda: result)


def _items(frame: Frame, nodes: list[ast.expr]) -> list[Any]:
    items: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items.extend(objects.iterate(evaluate(frame, node.value)))
        else:
            items.append(evaluate_optional(frame, node))
    return items


def _dictionary(frame: Frame, keys: list[ast.expr | None], values: list[ast.expr]) -> dict:
    made: dict[Any, Any] = {}
    for key, item in zip(keys, values):
        made.update(
            {evaluate(frame, key): evaluate_optional(frame, item)} if key else evaluate(frame, item)
        )
    return made


@contextmanager
def displaying(on: bool = True) -> Iterator[None]:
    """Text made inside is only shown, so a staged value may appear in it as its type."""
    state = capture_state()
    before, state.displaying = state.displaying, on
    try:
        yield
    finally:
        state.displaying = before


def _call(frame: Frame, node: ast.Call) -> Any:
    if isinstance(callee := evaluate_lazily(frame, node.func), Picked):
        args, kwargs = _arguments(frame, node)
        return callee.each(lambda each: calls.call(force(each), args, kwargs))
    if not callable(callee := force(callee)):
        frame.at(node)
        raise _not_callable(node, callee)
    args, kwargs = _arguments(frame, node)
    if callee is super and not args:
        args = [force(frame.load(n)) for n in ("__class__", frame.definition.code.co_varnames[0])]
    return calls.call(callee, args, kwargs)


def _not_callable(node: ast.Call, callee: Any) -> Exception:
    name, kind = ast.unparse(node.func), calls.call(type, (callee,), {}).__name__
    advice = "Index with `[...]`, and multiply with `*`."
    if hasattr(builtins, name):
        advice = f"A variable hides Python's `{name}`. Give it another name."
    elif not node.args:
        advice = "Write it without the brackets."
    return advised(TypeError(f"`{name}` is of type {kind}, and cannot be called"), advice)


def _arguments(frame: Frame, node: ast.Call) -> tuple[list[Any], dict[str, Any]]:
    args = _items(frame, node.args)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        x = evaluate_optional(frame, keyword.value)
        more = {keyword.arg: x} if keyword.arg else dict(force(x))
        for name in more.keys() & kwargs.keys():
            raise TypeError(f"the keyword argument `{name}` is given twice")
        kwargs.update(more)
    frame.at(node)
    return args, kwargs


def make_function(frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Any:
    made, args = frame.make_function(node), node.args
    made.__defaults__ = tuple([evaluate(frame, default) for default in args.defaults]) or None
    keywords = zip(args.kwonlyargs, args.kw_defaults)
    made.__kwdefaults__ = {arg.arg: evaluate(frame, x) for arg, x in keywords if x} or None
    # Only `@function` looks at annotations, and it reads them from text.
    every = [*args.posonlyargs, *args.args, *args.kwonlyargs]
    notes = {arg.arg: arg.annotation for arg in every} | {"return": getattr(node, "returns", None)}
    made.__annotations__ = {name: ast.unparse(note) for name, note in notes.items() if note}
    return made
