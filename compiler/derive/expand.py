"""Puts temporaries back into the expressions that read them, and simplifies the backward ones.

    t5 = h * h
    t6 = 1 - t5                              a_adjoint = h_adjoint * (1 - h**2)
    a_adjoint = h_adjoint * t6

A line that is no longer read stays for now, since `share` may yet want its name.
"""

from __future__ import annotations

import itertools
from typing import Any

from .. import ops
from ..ir.nodes import Var
from ..ir.structured import call, field, make_tuple, pack
from ..ir.types import Tensor, TupleType
from ..text.expressions import Expr, leaf
from ..text.idioms import as_mean, as_root
from .identities import layout, selections  # noqa: F401  (they add their identities)
from .identities.arithmetic import learn
from .identities.counts import count_in
from .identities.engine import Context, Scope
from .identities.products import is_constant
from .program import RETURN, WRITES, Assign, Line, Nest, Unit, assignments, variable, walk
from .storage import webs_of_writes

LONGEST = 20  # operations in an expression that is put into another


def is_write(e: Expr) -> bool:
    """Whether it changes an array that exists, and so must be a statement."""
    return e.op is ops.update or (e.op is ops.add_at and e.operands[0].op is None)


def hands_on(line: Line) -> bool:
    """Whether it returns its values, or gives them to a loop or a branch."""
    is_result = line.value.op in (RETURN, make_tuple, pack)
    return isinstance(line, Assign) and (is_result or line.is_move)


class Places:
    """Where each line stands, to tell whether an expression can move from one to another."""

    def __init__(self, unit: Unit) -> None:
        self.written = webs_of_writes(unit)
        self.body: dict[Line, int] = {}
        self.loops: dict[Line, int] = {}  # how many are round it
        self.writes: dict[Line, int] = {}  # how many come before it in its body
        self.moved: dict[Line, set[Any]] = {}  # of a move: what those just before it have assigned
        for routine in unit.routines:
            self._visit(routine.body, 0)

    def _visit(self, body: list[Line], loops: int) -> None:
        writes, moved = 0, set[Any]()
        for line in body:
            if isinstance(line, Assign) and line.is_move:
                self.moved[line], moved = moved, moved.union(line.targets)
            else:
                moved = set()
            self.body[line], self.loops[line], self.writes[line] = id(body), loops, writes
            writes += any(inner.value.op in WRITES for inner in walk([line]))
            if isinstance(line, Nest):
                for inner in line.bodies:
                    self._visit(inner, loops + (line.kind != "if"))

    def crosses_a_move(self, e: Expr, reader: Line) -> bool:
        """The last lines of a loop overwrite what it carries, one variable after another."""
        return not self.moved.get(reader, set()).isdisjoint(e.reads())

    def crosses_a_write(self, e: Expr, line: Line, reader: Line) -> bool:
        """Then the array that `e` reads would have to be copied first."""
        is_near = self.body[line] == self.body[reader] and self.writes[line] == self.writes[reader]
        return not is_near and not self.written.keys().isdisjoint(e.reads())


class _Expansion:
    def __init__(self, unit: Unit) -> None:
        self.unit, self.readers, self.places = unit, unit.readers(), Places(unit)
        self.values: dict[Any, Expr] = {}
        self.scopes: dict[Nest, list[Scope]] = {}
        self.means: dict[int, Expr] = {}  # by the id of the binding that divides

    def body(self, body: list[Line], scope: Scope) -> None:
        done: list[Line] = []
        for line in body:
            line.scope = scope
            line.values = tuple([self.expanded(e, line, scope) for e in line.values])
            if isinstance(line, Nest):
                outer = self.scopes[line.resumes] if line.resumes else itertools.repeat(scope)
                self.scopes[line] = [Scope(scope.context, x) for x, _ in zip(outer, line.bodies)]
                for inner, own in zip(line.bodies, self.scopes[line]):
                    self.body(inner, own)
            elif line.is_equation and line.is_backward:
                done += self.backward(line)
            elif line.is_equation:
                self.forward(line)
            done.append(line)
        body[:] = done

    def expanded(self, e: Expr, line: Line, scope: Scope) -> Expr:
        is_result = e.op in (RETURN, make_tuple)

        def value(x: Expr) -> Expr | None:
            stays = is_result and x.atom in self.unit.owners and isinstance(x.type, Tensor)
            return None if x.op or stays else self.values.get(x.atom)

        e, binding = e.replaced(value), getattr(line, "binding", None)
        if not line.is_backward:
            if binding and (mean := as_mean(e, binding)):
                self.means[binding.id] = e = mean
            return as_root(e) or e
        forward = binding and binding.origin.adjoint_of
        if forward and e.op is ops.divide and forward.id in self.means:
            e = e.over((e.operands[0], count_in(self.means[forward.id], e.operands[1])))
        return scope.simplify(e)

    def can_move(self, line: Assign) -> bool:
        (var,), e, places = line.targets, line.value, self.places
        if e.op is call or is_write(e) or (e.size > LONGEST and e.op is not make_tuple):
            return False
        is_light = line.scope.cost(e) < 0.5
        return all(
            (is_light or places.loops[reader] <= places.loops[line])
            and not places.crosses_a_write(e, line, reader)
            and not places.crosses_a_move(e, reader)
            for reader in self.readers[var]
        )

    def forward(self, line: Assign) -> None:
        (var,), e, scope = line.targets, line.value, line.scope
        is_path = isinstance(e.type, TupleType) and e.op is field  # `params[0]`
        is_literal = e.op is ops.constant and len(self.readers[var]) > 1
        stays = (var in self.unit.hints and not is_path) or is_literal or e.op in WRITES
        is_known = e.op is not None and e.reads() and var not in self.places.written
        if stays or not self.can_move(line):
            if is_known and e not in scope.named:
                scope.named[e] = var
                learn(scope, leaf(var), e)
            return
        self.values[var] = e
        if is_known and e not in scope.temporaries:
            scope.temporaries[e] = var
            learn(scope, e, e)

    def backward(self, line: Assign) -> list[Assign]:
        """Gives the lines to put in front of it."""
        (var,), e, unit = line.targets, line.value, self.unit
        line.scope.context.finiteness.learn(var, e)
        readers = list(self.readers[var])
        is_only = len(readers) == 1 and self.places.body[readers[0]] == self.places.body[line]
        is_light = line.scope.cost(e) < 0.5 or isinstance(e.type, TupleType)
        is_passing = is_light or (is_only and not hands_on(readers[0]))
        if is_constant(e) or (var not in unit.kept and is_passing and self.can_move(line)):
            self.values[var] = e
        elif e.op is ops.broadcast_to:  # the readers get the smaller array, which NumPy broadcasts
            unit.name_after(small := Var(e.operands[0].type), var)
            line.values = (e.over((leaf(small),)),)
            self.values[var] = line.value
            first = Assign((small,), e.operands, line.about, True, True, binding=line.binding)
            first.scope = line.scope
            return [first]
        return []


def expand(unit: Unit, context: Context) -> None:
    expansion, scope = _Expansion(unit), Scope(context)
    for routine in unit.routines:
        expansion.body(routine.body, scope)
    for body in unit.bodies():
        for k, line in enumerate(body):
            if isinstance(line, Nest) and line.kind == "while":
                _test_in_the_header(line, body[:k])


def _test_in_the_header(loop: Nest, before: list[Line]) -> None:
    """`go = x > 1` before the loop and at the end of its body becomes `while x > 1`."""

    def moves(lines: list[Line]) -> dict[Any, Expr]:
        return {v: e for x in assignments(lines) if x.is_move for v, e in zip(x.targets, x.values)}

    def definition(e: Expr, lines: list[Line]) -> Expr:
        return next((x.value for x in lines if x.targets == (e.atom,) and e.op is None), e)

    (body,), go = loop.bodies, loop.value.atom
    starts, ends = moves(before), moves(body)
    carried = {var: e for var, e in ends.items() if var in loop.results and var in starts}
    as_carried = {e: leaf(var) for var, e in carried.items() if variable(e)}
    last = definition(ends[go], body)
    test = last.replaced(as_carried.get)
    changing = {var for line in walk(body) for var in line.targets}
    if changing.intersection(last.reads()) <= {e.atom for e in as_carried}:
        at_first = test.replaced(lambda x: starts[x.atom] if x.atom in carried else None)
        if at_first == definition(starts[go], before):
            loop.values = (test,)
