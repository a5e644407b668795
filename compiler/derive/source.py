"""A derivation as NumPy source."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from .. import ops
from ..ir.pytrees.records import has_links
from ..ir.structured import field, make_tuple, unpack
from ..text.expressions import COPY, Expr, number
from ..text.formulas import Formula
from ..text.idioms import MEAN, idiomatic
from ..text.infix import Binds, Infix, Text
from .formulas import formulas_of
from .identities.products import ARITHMETIC, is_constant, is_float
from .program import (
    ASSERT,
    EMPTY,
    NEW_TAPE,
    POP,
    PUSH,
    RETURN,
    WRITES,
    Assign,
    Line,
    Nest,
    Routine,
    Unit,
    assignments,
)

INDENT = "    "
WIDTH = 80


def _plain(e: Expr) -> Expr:
    """`float(x)` or `np.float64(x)` as `x`."""
    if e.ndim or not is_float(e):
        return e
    if e.op is ops.astype and is_float(e.operands[0]):
        return _plain(e.operands[0])
    return e if e.constant is None else number(float(e.constant))


def _without_float_casts(e: Expr) -> Expr:
    """A divisor keeps its cast: NumPy divides by zero, where Python raises."""
    if e.op in (ops.divide, ops.power, ops.remainder, ops.floor_divide):
        return e
    return e.over(tuple(map(_plain, e.operands)))


def _is_numpy(e: Expr, variables: Collection[Any]) -> bool:
    """Whether it is surely not one of Python's own numbers."""
    if e.op in (*ARITHMETIC, ops.absolute, ops.astype):
        return not e.type.weak and any(_is_numpy(x, variables) for x in e.operands)
    is_function = (
        e.op == MEAN or bool(getattr(e.op, "kind", False)) or e.op in (ops.max, ops.min, ops.index)
    )
    return bool(e.ndim or is_function or e.atom in variables)


def numpy_scalars(unit: Unit) -> set[Any]:
    found: set[Any] = set()
    times = Counter(var for line in unit.lines() for var in line.targets)
    for line in assignments(unit.lines()):
        if line.is_equation and times[line.targets[0]] == 1 and _is_numpy(line.value, found):
            found.add(line.targets[0])
    return found


class Python(Infix):
    """Adds the forms that only a derivation has."""

    in_a_selection = False
    numpy_scalars: Collection[Any] = ()
    is_all_float64 = False  # then nothing hangs on whether a float is Python's or NumPy's
    statics: Mapping[int, str] = MappingProxyType({})  # parameters, by the id of their value

    def refer(self, thing: Any, hint: str) -> str:
        return self.statics.get(id(thing)) or super().refer(thing, hint)

    def text(self, e: Expr) -> Text:
        if self.is_all_float64:
            e = _without_float_casts(e)
        outer = self.in_a_selection
        self.in_a_selection |= e.op is ops.where
        found = super().text(e)
        self.in_a_selection = outer
        return found

    def applied(self, e: Expr, operands: list[Text]) -> Text:
        # `np.where` computes the side that it discards, where Python's own floats would raise.
        if self.in_a_selection and e.op in (ops.divide, ops.power) and not e.ndim:
            y = e.operands[1]
            is_whole = y.constant is not None and y.constant >= 0 and not y.constant % 1
            is_safe = is_constant(y) if e.op is ops.divide else is_whole
            if not is_safe and not _is_numpy(e, self.numpy_scalars):
                return f"np.{e.op.name}({operands[0][0]}, {operands[1][0]})", Binds.ATOM
        return super().applied(e, operands)

    def called(self, e: Expr, texts: list[str]) -> str:
        match e.op:
            case str() if e.op in (POP, PUSH):
                return f"{texts[0]}.{e.op}({', '.join(texts[1:])})"
            case str() if e.op == NEW_TAPE:
                return NEW_TAPE
            case str() if e.op == EMPTY:
                dtype = "" if e.type.dtype == float else f", {self.show(e.type.dtype)}"
                return f"np.empty({self.show(e.shape[0] if e.ndim == 1 else e.shape)}{dtype})"
            case _ if e.op is unpack:
                types = [self.show.type(type_, self.show.size) for type_ in e.attrs["types"]]
                return f"{self.show.helper('unpack')}({', '.join([*texts, *types])})"
        return super().called(e, texts)

    def whole(self, e: Expr) -> str:
        """With no brackets round a tuple."""
        text = self(idiomatic(_plain(e) if self.is_all_float64 else e))
        is_tuple = e.op is make_tuple and text.startswith("(") and len(e.operands) > 1
        return text[1:-1] if is_tuple else text


def _assignment(line: Assign, python: Python) -> Iterator[str]:
    e = line.value
    if e.op == RETURN and has_links(e.operands[0].type):
        yield f"return {python.show.helper('linked')}({python(idiomatic(e.operands[0]))})"
    elif e.op == RETURN:
        yield f"return {python.whole(e.operands[0])}"
    elif e.op == ASSERT:
        yield f"assert {python.whole(e.operands[0])}, {e.attrs['message']!r}"
    elif e.op == PUSH or not line.targets:
        yield python(e)
    elif e.op in WRITES:
        yield from _write(line, python)
    else:
        for formula in formulas_of(line, python.names):
            left = ", ".join(map(python, formula.left)) + "," * (
                line.unpacks and len(line.targets) == 1
            )
            right = python.whole(formula.expr)
            yield from [f"{left} {formula.sign} {right}"] * (formula.sign != "=" or left != right)


def _write(line: Assign, python: Python) -> Iterator[str]:
    e, name = line.value, python.names(line.targets[0])
    base, (*_, part) = e.operands[0], formulas_of(line, python.names)
    start = python(base if line.in_place and e.ndim else Expr(COPY, (base,), {}, base.type))
    if start != name:
        yield f"{name} = {start}"
    yield part.written_by(python, idiomatic(_stored(part)))


def _stored(part: Formula) -> Expr:
    """`x[i] = np.float32(0)` is `x[i] = 0.0`."""
    e = part.expr
    return e if e.constant is None or not e.type.is_float else number(float(str(e.constant)))


def _condition(e: Expr, python: Python, holds: bool = True) -> str:
    """`if` takes the truth of a test by itself."""
    if e.op is ops.astype and e.operands[0].type.dtype == bool:
        return _condition(e.operands[0], python, holds)
    if e.op in (ops.logical_not, ops.invert) and e.type.dtype == bool:
        return _condition(e.operands[0], python, not holds)
    text = python.text(idiomatic(e))
    return text[0] if holds else f"not {python.within(Binds.ATOM, text)}"


def header(nest: Nest, python: Python) -> str:
    if nest.kind in ("if", "while"):
        return f"{nest.kind} {_condition(nest.value, python)}:"
    e, targets = python.whole(nest.value), ", ".join(map(python.names, nest.targets))
    if nest.kind == "for":
        e = f"reversed(range({e}))" if nest.reverse else f"range({e})"
    elif nest.kind == "each":
        e = f"reversed({e})"
    return f"for {targets} in {e}:"


def _nest(nest: Nest, python: Python) -> list[str]:
    first, *others = (_body(body, python) for body in nest.bodies)
    top, second = header(nest, python), next(iter(others), [])
    if second and not first:
        top, first, second = f"if {_condition(nest.value, python, holds=False)}:", second, []
    if not first and nest.kind != "while":
        return []
    lines = [top, *(INDENT + line for line in first or ["pass"])]
    continues = all(line.startswith((INDENT, "else:", "elif ")) for line in second[1:])
    if second and second[0].startswith("if ") and continues:
        return [*lines, f"el{second[0]}", *second[1:]]
    return lines + (["else:", *(INDENT + line for line in second)] if second else [])


def _body(body: Sequence[Line], python: Python) -> list[str]:
    found: list[str] = []
    for is_simple, lines in itertools.groupby(body, _is_simple):
        if is_simple:
            found += _side_by_side(
                [x for line in assignments(lines) for x in formulas_of(line, python.names)], python
            )
            continue
        for line in lines:
            found += _nest(line, python) if isinstance(line, Nest) else _assignment(line, python)
    return found


def _is_simple(line: Line) -> bool:
    """Whether it takes an item of an argument, or starts a variable at a number."""
    is_start = isinstance(line, Assign) and line.is_move and line.value.constant is not None
    return (
        isinstance(line, Assign) and len(line.values) == 1 and (is_start or line.value.op is field)
    )


def _side_by_side(formulas: Sequence[Formula], python: Python) -> Iterator[str]:
    """`w, b = p['w'], p['b']`, as far as the line has room."""
    left: list[str] = []
    right: list[str] = []
    for formula in formulas:
        name, text = python(formula.left[0]), python.whole(formula.expr)
        is_full = len(", ".join([*left, *right, name, text])) > WIDTH
        if left and (is_full or not set(left).isdisjoint(map(python.names, formula.reads))):
            yield f"{', '.join(left)} = {', '.join(right)}"
            left, right = [], []
        left.append(name)
        right.append(text)
    yield from [f"{', '.join(left)} = {', '.join(right)}"] * bool(left)


def function_text(
    routine: Routine, python: Python, defaults: Sequence[Any], variables: Mapping[Any, Any]
) -> list[str]:
    """A blank line parts the forward pass from the backward pass.

    The parameters that stand for `variables` need not be passed.
    """
    params = [python.names(param) for param in routine.params if param not in variables]
    for position, default in enumerate(defaults, len(params) - len(defaults)):
        params[position] += f"={python.show(default)}"
    params += ["*"] * bool(variables)
    for param, x in variables.items():
        params.append(f"{python.names(param)}={python.show.globals.constant(x, param.name)}")
    turn = next((k for k, line in enumerate(routine.body) if line.is_backward), 0)
    forward, backward = _body(routine.body[:turn], python), _body(routine.body[turn:], python)
    lines = [INDENT + line for line in forward] + [""] * bool(forward)
    return [f"def {routine.name}({', '.join(params)}):", *lines, *(INDENT + x for x in backward)]
