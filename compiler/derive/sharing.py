"""Which values get a name: those that make the whole shorter by having one.

    e_adjoint = (p_adjoint - s) / sum(e)
    z_adjoint = e_adjoint * e                      z_adjoint = p * (p_adjoint - s)

`merge` takes such names away. `share` gives one to whatever is long and written twice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..ir.nodes import Var
from ..ir.structured import call
from ..ir.types import Tensor
from ..text.expressions import Expr, leaf
from .expand import LONGEST, Places, hands_on, is_write
from .identities.engine import weight
from .identities.products import ARITHMETIC
from .program import WRITES, Assign, Line, Nest, Unit, assignments, needed_variables

MOST_READERS = 4  # of a name that may be taken away
WORTH_A_NAME = 2  # what a repeated expression must cost more than


def merge(unit: Unit, across_statements: bool) -> None:
    """Tries each adjoint in the place of its name, and leaves it there if terms then cancel."""
    needed, readers, places = needed_variables(unit), unit.readers(), Places(unit)

    def attempt(line: Assign) -> bool:
        (var,), e, scope = line.targets, line.value, line.scope
        others = [x for x in readers[var] if not x.targets or not needed.isdisjoint(x.targets)]
        if not 0 < len(others) <= MOST_READERS or is_write(e) or e.op is call:
            return False
        for other in others:
            is_apart = places.body[other] != places.body[line] or isinstance(other, Nest)
            if is_apart or hands_on(other) or places.crosses_a_write(e, line, other):
                return False
        mark = len(scope.context.used)
        new = [scope.simplify(x.value.replaced({leaf(var): e}.get)) for x in others]
        before = scope.cost(e) + sum(scope.cost(x.value) for x in others)
        gain = before - sum(map(scope.cost, new))
        is_long = any(x.size > max(LONGEST, old.value.size) for x, old in zip(new, others))
        continues = e.op is None and {unit.owners.get(x.targets[0]) for x in others} == {
            unit.owners.get(var)
        }
        if is_long or gain < (0.75 if var in unit.kept and not continues else -1):
            del scope.context.used[mark:]
            return False
        for other, value in zip(others, new):
            for x in other.reads():
                del readers[x][other]
            other.values = (value,)
            for x in other.reads():
                readers[x][other] = None
        needed.discard(var)
        return True

    lines = [x for x in assignments(unit.lines()) if x.is_equation and x.is_backward]
    lines = [x for x in lines if across_statements or x.targets[0] not in unit.kept]
    for _ in range(3):
        if not [x for x in lines if x.targets[0] in needed and attempt(x)]:
            break


def _live_lines(unit: Unit) -> list[Line]:
    needed = needed_variables(unit)
    return [
        line
        for line in unit.lines()
        if isinstance(line, Nest) or not line.targets or not needed.isdisjoint(line.targets)
    ]


def _length(e: Expr) -> float:
    return sum(map(weight, e.walk()))


def _name_forward_values(unit: Unit) -> None:
    """A temporary gets its own line back if it is read twice, or if its adjoint has a name."""
    live = _live_lines(unit)
    reads = {True: Counter[Var](), False: Counter[Var]()}  # by backward lines, and by forward ones
    wanted = {unit.owners.get(var, var) for line in live for var in line.targets}

    def count(e: Expr, line: Line) -> None:
        if e.op is not None and (var := line.scope.temporaries.get(e)) is not None:
            is_first = var not in reads[True] and var not in reads[False]
            reads[line.is_backward][var] += 1
            if not is_first:
                return
        for x in e.operands:
            count(x, line)

    for line in live:
        for e in line.values:
            count(e, line)
    named: set[Var] = set()
    for line in unit.lines():

        def shortened(e: Expr, line: Line = line) -> Expr | None:
            var = line.scope.temporaries.get(e) if e.op else None
            return leaf(var) if var in named else None

        line.values = tuple([e.replaced(shortened) for e in line.values])
        if isinstance(line, Assign) and line.is_equation and not line.is_backward:
            (var,), length = line.targets, _length(line.value)
            times, op = reads[True][var] + reads[False][var], line.value.op
            is_function = op not in ARITHMETIC and getattr(op, "kind", "") == "elementwise"
            is_long = length > WORTH_A_NAME or (length >= WORTH_A_NAME and is_function)
            is_long |= times > 2 and length >= 1 and (is_function or "axis" in line.value.attrs)
            is_repeated = (is_long and times > 1) or (length >= 1 and reads[False][var] > 1)
            if is_repeated or (var in wanted and line.value.op is not None):
                named.add(var)


def _name_repeats(body: list[Line], needed: set[Any]) -> None:
    """What the identities have left twice in the formulas of one statement."""

    def parts(e: Expr) -> Iterator[Expr]:
        if e.op is not None:
            for x in e.operands:
                yield from parts(x)
            yield e

    def is_shared(line: Line) -> bool:
        is_live = not needed.isdisjoint(line.targets)
        return isinstance(line, Assign) and line.is_backward and line.is_equation and is_live

    own = list(filter(is_shared, body))
    counts = Counter((line.about, x) for line in own for x in parts(line.value))
    names: dict[Expr, Expr] = {}
    done: list[Line] = []

    def named(e: Expr, line: Line, around: int) -> Expr:
        if e.op is None or e in names:
            return names.get(e, e)
        times = counts[line.about, e]
        short = e.over(tuple([named(x, line, max(times, 1)) for x in e.operands]))
        is_array = isinstance(e.type, Tensor) and e.op not in WRITES
        if times <= around or not is_array or _length(short) <= WORTH_A_NAME:
            return short
        names[e] = leaf(line.targets[0] if e is line.value else Var(e.type))
        if e is line.value:
            return short
        done.append(_before(line, names[e].atom, short))
        return names[e]

    for line in body:
        if is_shared(line):
            line.values = (named(line.value, line, 1),)
        done.append(line)
    body[:] = done


def _before(line: Line, var: Var, e: Expr) -> Assign:
    new = Assign((var,), (e,), line.about, line.is_backward, is_equation=True)
    new.scope = line.scope
    return new


def _writes_as_statements(body: list[Line], unit: Unit) -> None:
    """`y = add_at(p * s, ...)` becomes `y = p * s`, and then `y[...] += ...`."""
    done: list[Line] = []

    def plain(e: Expr, line: Line) -> Expr:
        """With no write in it."""
        return e.replaced(lambda x: named(x, line, None) if x.op in WRITES else None)

    def whole(e: Expr, line: Line, var: Var) -> Expr:
        """As the value of `var`, which may be one write to another variable."""
        if e.op not in WRITES:
            return plain(e, line)
        base, *rest = e.operands
        rest = [plain(x, line) for x in rest]
        return e.over((base if base.op is None else named(base, line, var), *rest))

    def named(e: Expr, line: Line, like: Var | None) -> Expr:
        var = unit.like(like) if like else Var(e.type)
        done.append(_before(line, var, whole(e, line, var)))
        return leaf(var)

    for line in body:
        if isinstance(line, Assign) and len(line.targets) == 1:
            line.values = (whole(line.value, line, line.targets[0]),)
        else:
            line.values = tuple([plain(e, line) for e in line.values])
        done.append(line)
    body[:] = done


def share(unit: Unit) -> None:
    _name_forward_values(unit)
    needed = needed_variables(unit)
    for body in unit.bodies():
        _name_repeats(body, needed)
        _writes_as_statements(body, unit)
