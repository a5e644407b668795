"""Turns writes that make new values into NumPy's writes, with a copy wherever that needs one.

    y = update(x, v, i)           y = x.copy()            if x is read again, or is not ours
                                  y[i] = v

The variables that an array passes through, by writes and by moves, are its *web*. Each variable
of a web is the only holder of its array: what comes in from elsewhere is copied, and so is what
goes out while a write is still to come.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from .. import ops
from ..ir.nodes import Var
from ..ir.types import Tensor
from ..kernels.ops import LOAD
from ..text.expressions import COPY, Expr, leaf
from .program import (
    EMPTY,
    RETURN,
    WRITES,
    Assign,
    Line,
    Nest,
    Unit,
    assignments,
    connected,
    variable,
    walk,
)

_VIEWS = (ops.index, ops.reshape, ops.transpose, ops.broadcast_to, ops.split)
_AUGMENTED = (ops.add, ops.subtract)


def each_line_and_what_is_live_after_it(unit: Unit, visit: Callable[[Any, set[Any]], None]) -> None:
    """Goes from the last line to the first. A routine stands for the line that names its inputs."""
    needs: dict[Nest, set[Any]] = {}  # what an iteration reads before it assigns it

    def through(body: list[Line], live: set[Any], is_final: bool) -> set[Any]:
        for line in reversed(body):
            if isinstance(line, Assign):
                if is_final:
                    visit(line, live)
                live.difference_update(line.targets)
            elif line.kind == "if":
                then, otherwise = line.bodies
                live = through(then, set(live), is_final) | through(otherwise, live, is_final)
            else:
                if line not in needs:
                    needs[line] = through(line.bodies[0], set(), False) - set(line.targets)
                live.update(needs[line], line.reads())
                if is_final:
                    visit(line, through(line.bodies[0], set(live), True))
            live.update(line.reads())
        return live

    for routine in unit.routines:
        visit(Assign(tuple(routine.params), ()), through(routine.body, set(), True))


def _source(e: Expr) -> Var | None:
    """The variable whose array this value is, after the move or the write."""
    return variable(e.operands[0] if e.op in WRITES else e)


def _pairs(line: Assign) -> Iterator[tuple[Any, Expr]]:
    return iter(()) if line.unpacks else zip(line.targets, line.values)


def _webs(unit: Unit, starts: list[Var], passes: Callable[[Assign, Expr], Any]) -> dict[Var, Var]:
    """For each variable that is joined to one of `starts`, the first of those."""
    links: dict[Any, list[Any]] = defaultdict(list)
    for line in assignments(unit.lines()):
        for target, e in _pairs(line):
            if source := passes(line, e):
                links[target].append(source)
                links[source].append(target)
    return connected(links, starts)


def webs_of_writes(unit: Unit) -> dict[Var, Var]:
    starts = [x.targets[0] for x in assignments(unit.lines()) if x.value.op in WRITES]
    return _webs(unit, starts, lambda line, e: (line.is_move or e.op in WRITES) and _source(e))


def _is_new(e: Expr) -> bool:
    """Whether its text makes an array of its own, or a number."""
    if e.op is ops.broadcast_to:
        return not e.operands[0].ndim  # `np.zeros` or `np.full`
    if e.op is ops.index:
        return not e.ndim or any(i.ndim for i in e.operands[1:])
    if e.op is None:
        return variable(e) is None
    makes_one = hasattr(e.op, "lower") and e.op.lower is not None and e.op not in _VIEWS
    return makes_one or e.op in (COPY, EMPTY, LOAD, ops.constant, "np.mean", "np.heaviside")


def shared_by(e: Expr) -> Iterator[Var]:
    """The variables whose memory the value may share."""
    if var := variable(e):
        yield var
    elif not _is_new(e):
        for x in e.operands[: 1 if e.op in _VIEWS else None]:
            yield from shared_by(x)


def _copy(e: Expr) -> Expr:
    return Expr(COPY, (e,), {}, e.type)


class _Storage:
    def __init__(self, unit: Unit) -> None:
        self.unit, self.webs = unit, webs_of_writes(unit)
        self.times: dict[Line, int] = {line: k for k, line in enumerate(unit.lines())}
        self.last_write: dict[Var, int] = {}  # by web. In a loop, a write lasts until its end
        for line in (line for routine in unit.routines for line in routine.body):
            self._note_writes(line)
        # What arrives by another way than `x = ...` may be held elsewhere too.
        self.foreign = {var for x in unit.lines() for var in x.targets if not self._is_plain(x)}
        self.foreign |= self.webs.keys() - {var for x in unit.lines() for var in x.targets}

    @staticmethod
    def _is_plain(line: Line) -> bool:
        if isinstance(line, Nest) or line.unpacks:
            return False
        return line.is_move or line.value.op in WRITES or _is_new(line.value)

    def _note_writes(self, outermost: Line) -> None:
        lines = list(walk([outermost]))
        for line in lines:
            if line.value.op in WRITES:
                self.last_write[self.webs[line.targets[0]]] = self.times[lines[-1]]

    def protected(self, e: Expr, time: int) -> Expr:
        """With a copy of each part that a later write would change."""
        if not any(self.last_write.get(self.webs.get(x), -1) >= time for x in shared_by(e)):  # type: ignore[arg-type]
            return e
        if isinstance(e.type, Tensor) and (e.op is None or e.op in _VIEWS):
            return _copy(e)
        return e.over(tuple([self.protected(x, time) for x in e.operands]))

    def visit(self, line: Line, live: set[Any]) -> None:
        if isinstance(line, Nest) or not line.values or line.value.op == RETURN:
            return
        time, sources = self.times[line], list(map(_source, line.values))
        values = list(line.values)
        for k, (e, source) in enumerate(zip(line.values, sources)):
            target = line.targets[k] if line.targets else None
            if source in self.webs and (line.is_move or e.op in WRITES):
                is_free = source is target or (source not in live and sources.count(source) == 1)
                is_ours = is_free and source not in self.foreign
                if e.op in WRITES:
                    line.in_place = is_ours
                elif not is_ours and self.last_write[self.webs[source]] >= time:
                    values[k] = _copy(e)
            elif line.is_move and target in self.webs and not _is_new(e):
                values[k] = _copy(e)
            else:
                values[k] = self.protected(e, time)
        line.values = tuple(values)


def _augment(unit: Unit) -> None:
    """`total = total + x` may be `total += x` if nothing else can hold that array."""

    def start(line: Assign, e: Expr) -> Var | None:
        if line.is_move or e.op in WRITES:
            return _source(e)
        is_sum = e.op in _AUGMENTED and e.operands[0].type == e.type
        same = is_sum and unit.owners.get(e.operands[0].atom, line) is unit.owners.get(
            line.targets[0]
        )
        return (
            variable(e.operands[0]) if same or e.operands[:1] == (leaf(line.targets[0]),) else None
        )

    lines = list(assignments(unit.lines()))
    sums = [x for x in lines if x.value.op in _AUGMENTED and not x.is_move and x.targets]
    sums = [x for x in sums if isinstance(x.targets[0], Var) and start(x, x.value)]
    totals = [x.targets[0] for x in sums]
    webs = _webs(unit, totals, lambda x, e: isinstance(x.targets[0], Var) and start(x, e))
    unsafe = {webs[var] for var in webs.keys() - {var for x in lines for var in x.targets}}

    def visit(line: Line, live: set[Any]) -> None:
        if isinstance(line, Nest) or line.unpacks or not line.values:
            unsafe.update(webs[var] for var in line.targets if var in webs)
        if isinstance(line, Nest) or not line.values or line.value.op == RETURN:
            return
        for target, e in zip(line.targets or (None,), line.values):
            source = start(line, e) if target in webs else None
            if source is not None:
                is_shared = e.op is None and source in live and source is not target
                unsafe.update([webs[source]] * (is_shared or len(line.values) > 1))
                if e.op in _AUGMENTED:
                    line.in_place = source is target or source not in live
            elif not _is_new(e):
                unsafe.update(webs[var] for var in (target, *shared_by(e)) if var in webs)

    each_line_and_what_is_live_after_it(unit, visit)
    for line in sums:
        line.in_place &= webs[line.targets[0]] not in unsafe


def write_in_place(unit: Unit) -> None:
    for line in assignments(unit.lines()):
        line.is_move |= line.is_equation and variable(line.value) is not None
    storage = _Storage(unit)
    each_line_and_what_is_live_after_it(unit, storage.visit)
    _augment(unit)
