"""Tests of data. Both sides are run, and the slots that either changed come out of one `if`.

    if x > 0:                          if x > 0:
        y = 2 * x            →             y_1 = 2 * x
                                       else:
                                           y_1 = y

`return`, `break` and `continue` only set flags, which are joined like any variable. The code after
them is then a branch on the flag.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import (
    PYTHONS_ERRORS,
    CompilerError,
    DomainError,
    ShapeError,
    UnsupportedError,
    run_time_name,
)
from compiler.ir.builder import current
from compiler.ir.nodes import Binding, Block, Const, Origin, Var
from compiler.ir.op import emit
from compiler.ir.structured import check, if_
from compiler.ir.types import BOOL, INT, TAPE, Tensor
from compiler.ir.value import Value

from ..arrays import operations, resizing
from ..arrays.arrays import Array, Scalar, Staged, is_known
from ..arrays.callbacks import Callbacks
from ..state.failures import located, stack_of
from ..state.slots import UNSET, Flag, Slot, new_slot, tick
from ..state.state import Kind, Poison, Region, capture_state
from .joins import (
    AbstractValue,
    convert,
    describe,
    dynamically_sized,
    held,
    join_values,
    label,
    leaves,
    loosen,
    rebuild,
)
from .sharing import Sharing

Predicate = bool | Scalar
Action = Callable[[], Any]


class Pending(BaseException):
    """A recursive call whose type is not yet known. Its path is left out, to find the base case."""


def array_truth(x: Any) -> Predicate:
    if not isinstance(x, Staged) or (is_known(x) and x.size == 1):
        return bool(x)
    if isinstance(x, Array):
        if any(isinstance(size, int) and size != 1 for size in x.sizes):
            raise ShapeError(
                f"{x.describe()} is a {Tensor(x.sizes, x.dtype)}, not one truth value",
                "Use `np.where(test, a, b)` to choose for each element, `&` and `|` to combine "
                "such tests, or `.any()` or `.all()` to make one test of them.",
            )
        x = operations.apply(np.reshape, (x, ()))[()]
    test = x if x.dtype == bool else operations.apply(operator.ne, (x, 0))
    if not isinstance(test, Scalar):
        return bool(test)
    atom, holds = _strip_negation(test)
    outcome = capture_state().assumed(atom.value.atom)
    return test if outcome is None else outcome == holds


def negate(test: Predicate) -> Predicate:
    if isinstance(test, bool):
        return not test
    inner, holds = _strip_negation(test)
    with capture_state().scaffold():
        return Scalar(ops.logical_not(inner.value)) if holds else inner


def _strip_negation(test: Scalar) -> tuple[Scalar, bool]:
    binding = current().definitions.get(test.value.atom)  # type: ignore[arg-type]
    if binding and binding.op is ops.logical_not and binding.id in capture_state().scaffolding:
        return Scalar(Value(binding.operands[0])), False
    return test, True


def as_python_bool(test: Predicate) -> Predicate:
    return test if isinstance(test, bool) else Scalar(convert(test, BOOL))


def choose(test: Predicate, then: Action, otherwise: Action, kind: type[Slot] = Slot) -> Any:
    """`then() if test else otherwise()`"""
    if isinstance(test, bool):
        return then() if test else otherwise()
    state, out = capture_state(), new_slot(UNSET, None, kind)
    branch(test, lambda: state.store(out, then()), lambda: state.store(out, otherwise()))
    return held(out.read())


def choose_test(test: Predicate, then: Action, otherwise: Action) -> Predicate:
    """As `choose`, for sides that give a Test."""
    result = choose(test, then, otherwise, Flag)
    return result if isinstance(result, Scalar) else bool(result)


def branch(test: Predicate, then: Action, otherwise: Action) -> None:
    if isinstance(test, bool):
        (then if test else otherwise)()
        return
    state, builder, start = capture_state(), current(), tick()
    origin = builder.origin
    test, holds = _strip_negation(test)
    sides: list[Region] = []
    for outcome, action in ((holds, then), (not holds, otherwise)):
        side = Region(Kind.DATA, start, assumes=(test.value.atom, outcome))
        if _run_side(side, action, test):
            sides.append(side)
        else:  # it never ends, so what follows is the other side
            builder.origin = origin
            if sides:
                state.keep(sides[0])
            else:
                otherwise()
            return
        builder.origin = origin
    _join(test, sides if holds else sides[::-1], start)


def _run_side(side: Region, action: Action, test: Scalar) -> bool:
    """Whether the side comes to its end. If it raises, a check takes its place."""
    state = capture_state()
    try:
        with state.inside(side):
            action()
    except Pending:
        return False
    except Exception as error:
        # A bad index or divisor is an error only if this side is taken. A bad shape always is.
        is_fault = isinstance(error, (IndexError, ZeroDivisionError, DomainError))
        if error is not state.raised and not is_fault:
            raise located(error) from None
        assert side.assumes is not None
        raise_unless(negate(test) if side.assumes[1] else test, error)
        return False
    return True


def raise_unless(ok: Any, error: Exception) -> None:
    """Makes a run-time check of the user's `raise` or `assert`."""
    stack, kind = stack_of(error), type(error).__name__
    if any(isinstance(error, handled) for handled in capture_state().handlers):
        raise UnsupportedError(
            f"whether this {kind} is raised depends on data, so `except` cannot catch it",
            "Test with `if`, or return a flag.",
            stack,
        )
    message = str(error) or "the assertion failed"
    if isinstance(error, CompilerError):
        stack, message = error.stack or stack, f"{error.problem}\n{error.advice}".strip()
    elif type(error) not in PYTHONS_ERRORS:
        message = f"{kind}: {error}".removesuffix(": ")
    with current().at(Origin(stack, None, current().origin.adjoint_of)):
        check(ok, error=run_time_name(error), message=message)


def _join(test: Scalar, sides: list[Region], start: int) -> None:
    state = capture_state()
    slots = list(sides[0].changes | sides[1].changes)
    values, described = [], []
    local = {var for side in sides for binding in side.bindings for var in binding.results}
    for side in sides:
        with state.inside(side):
            values.append({slot: slot.read() for slot in slots})
            described.append([describe(x, label(s), local, start) for s, x in values[-1].items()])
    forms = {s: join_values(a, b, label(s)) for s, a, b in zip(slots, *described)}
    for slot, form in forms.items():
        a, b = (found[slot] for found in values)
        if form.kind == "lost" and resizing.differ_only_in_size(a, b):
            hint = current().origin.stack, slot.name
            lost = AbstractValue("lost", Poison(form.detail.problem, form.detail.advice, hint))
            shapes = hint in state.hints and resizing.bounded([a.sizes, b.sizes], local)
            wide = shapes and dynamically_sized((a, b), shapes, local)
            forms[slot] = wide or lost
    sharing, results = Sharing(start), []
    for side, at_end in zip(sides, values):
        with state.inside(side), state.scaffold():
            sharing.note(forms, at_end)
            found = [(s, *leaf) for s in slots for leaf in leaves(forms[s], at_end[s])]
            results.append([convert(x, type_).atom for _, type_, x in found])
    flags = [type_ is None or isinstance(slot, Flag) for slot, type_, _ in found]

    made: dict[tuple[Any, Any], Var] = {}
    operands = []
    for pair, is_flag in zip(zip(*results), flags):
        if is_flag and all(isinstance(atom, Const) for atom in pair) and pair[0] != pair[1]:
            operands.append((test if pair[0].value else negate(test)).value)  # type: ignore
        else:
            operands.append(Value(made.setdefault(pair, Var(Value(pair[0]).type))))
    blocks = [
        Block((), tuple(side.bindings), tuple(pair[i] for pair in made))
        for i, side in enumerate(sides)
    ]
    with state.scaffold():
        if len(made) == 1 and (combined := _as_logic(test.value, *blocks)) is not None:
            operands = [combined if x.atom in made.values() else x for x in operands]
        else:
            emit(if_, made.values(), [test], blocks)
    remaining = iter(operands)
    joined = {s: rebuild(forms[s], remaining, None if type(s) is Flag else s.name) for s in slots}
    sharing.link(forms, joined)
    for slot, x in joined.items():
        state.store(slot, x)


def _as_logic(test: Value, then: Block, otherwise: Block) -> Value | None:
    """`a and b` as `a & b`, where `b` is a few scalar operations that cannot fail."""
    for decided, other, outcome in ((then, otherwise, True), (otherwise, then, False)):
        atom, rest = Value(decided.results[0]), Value(other.results[0])
        is_outcome = atom.atom is test.atom or atom.constant == outcome
        is_test = rest.type != TAPE and rest.dtype == bool and not rest.shape
        if not is_test or decided.bindings or not is_outcome:
            continue
        if all(map(_is_harmless, other.bindings)) and (test.type.weak or not rest.type.weak):
            current().bindings.extend(other.bindings)
            return test | rest if outcome else test & rest
    return None


def _is_harmless(binding: Binding) -> bool:
    if binding.has_effect or not (binding.op.kind == "elementwise" or binding.op is ops.index):
        return False
    return not binding.result.type.shape and binding.result.type != INT


class Exits:
    """How far a function has been left. Each flag implies the ones before it."""

    def __init__(self) -> None:
        self.skip = new_slot(False, "skipped", Flag)  # by `continue`
        self.stop = new_slot(False, "stopped", Flag)  # by `break`
        self.returned = new_slot(False, "returned", Flag)
        self.result = new_slot(UNSET)
        self.flags = (self.skip, self.stop, self.returned)

    def leave(self, flag: Slot) -> None:
        for implied in self.flags[: self.flags.index(flag) + 1]:
            capture_state().store(implied, True)

    def clear(self) -> None:
        for flag in self.flags:
            if flag.read() is not False:
                capture_state().store(flag, False)

    def resume(self) -> None:
        """Goes on along a path that has taken no exit. Its result so far is only a stand-in, so
        it shares no memory with the arrays that the path may yet write into."""
        self.clear()
        result = self.result.read()
        form = loosen(describe(result, ""))
        found = list(leaves(form, result))
        if any(isinstance(x, Array) and x.buffer.aliases for _, x in found):
            with capture_state().scaffold():
                operands = [convert(x, type_) for type_, x in found]
            capture_state().store(self.result, rebuild(form, iter(operands), None))

    def end_loop(self) -> Predicate:
        """Uses up a `break`, and says whether the loop was left early."""
        stopped, returned = self.stop.read(), self.returned.read()
        for flag in (self.skip, self.stop):
            if flag.read() is not returned:
                capture_state().store(flag, returned)
        return stopped

    def unless(self, flag: Slot, action: Action) -> None:
        """Runs `action` on the paths where the flag is not set."""
        test = flag.read()

        def taken() -> None:
            for other in self.flags:
                if same_test(other.read(), test):
                    capture_state().store(other, True)

        def passed() -> None:
            self.resume()
            action()

        if isinstance(test, Scalar):
            branch(test, taken, passed)
        elif not test:
            action()


def same_test(a: Any, b: Any) -> bool:
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return a.value.atom is b.value.atom
    return a is b


def _only_if(flag: Any, action: Callable[[], Any]) -> None:
    branch(flag if isinstance(flag, bool) else array_truth(flag), action, lambda: None)


Callbacks.only_if = _only_if
