"""A derivation while it is being written: assignments of expressions, in loops and branches.

Unlike the IR, a variable may be assigned more than once: what a loop carries, and what a branch
gives. All others are `equations`, which may be substituted wherever they are read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import ops
from ..ir.nodes import Binding, Var
from ..text.expressions import Expr
from .identities.engine import Scope

# What Python has and the IR has not. The last three stand only as a whole line.
NEW_TAPE, POP, EMPTY = "[]", "pop", "np.empty"
PUSH, ASSERT, RETURN = "append", "assert", "return"
WRITES = (ops.update, ops.add_at)


@dataclass(eq=False)
class Assign:
    """`targets = values`, all at once. With no targets it is a `return` or an `assert`."""

    targets: tuple[Any, ...]
    values: tuple[Expr, ...]
    about: int | None = None  # the id of the user's statement that it computes or differentiates
    is_backward: bool = False
    is_equation: bool = False
    is_move: bool = False  # it only hands values on
    unpacks: bool = False  # one value holds all the targets
    in_place: bool = False  # it changes the array that its value starts from
    is_ordered: bool = False  # it draws or calls out, so it stays even if nothing reads it
    binding: Binding | None = None
    scope: Scope = field(init=False)

    @property
    def value(self) -> Expr:
        return self.values[0]

    def reads(self) -> dict[Any, None]:
        return {x: None for value in self.values for x in value.reads()}


@dataclass(eq=False)
class Nest:
    """A "for" up to a count, an "each" over a tape, a "while", or an "if", which has two bodies."""

    kind: str
    values: tuple[Expr, ...]  # that count, tape or test
    bodies: list[list[Line]]
    about: int | None = None
    is_backward: bool = False
    targets: tuple[Var, ...] = ()  # what each iteration is given
    reverse: bool = False
    results: tuple[Var, ...] = ()  # what each of its bodies assigns last
    resumes: Nest | None = None  # the forward loop or branch whose variables this one reads
    scope: Scope = field(init=False)

    @property
    def value(self) -> Expr:
        return self.values[0]

    def reads(self) -> dict[Any, None]:
        return self.value.reads()


Line = Assign | Nest


@dataclass(eq=False)
class Routine:
    name: str
    params: list[Var]
    body: list[Line]


@dataclass(eq=False)
class Unit:
    """A function, or the forward and backward halves of one, which share their variables."""

    routines: list[Routine] = field(default_factory=list)
    hints: dict[Any, str] = field(default_factory=dict)  # the user's name for a value
    owners: dict[Var, Var] = field(default_factory=dict)  # whose adjoint each adjoint is
    kept: set[Var] = field(default_factory=set)  # adjoints of values that the user named
    tape: tuple[Assign, Var] | None = None  # where the first half packs it, and the second's copy

    def lines(self) -> Iterator[Line]:
        return (line for routine in self.routines for line in walk(routine.body))

    def bodies(self) -> list[list[Line]]:
        inner = [body for line in self.lines() if isinstance(line, Nest) for body in line.bodies]
        return [*(routine.body for routine in self.routines), *inner]

    def readers(self) -> dict[Any, dict[Line, None]]:
        found: dict[Any, dict[Line, None]] = defaultdict(dict)
        for line in self.lines():
            for var in line.reads():
                found[var][line] = None
        return found

    def like(self, var: Var) -> Var:
        """Another variable for the same thing, which would like the same name."""
        new = Var(var.type)
        self.name_after(new, var)
        return new

    def name_after(self, var: Var, other: Var) -> None:
        for table in (self.hints, self.owners):
            if other in table:
                table[var] = table[other]  # type: ignore[assignment]
        if other in self.kept:
            self.kept.add(var)


def walk(body: Iterable[Line]) -> Iterator[Line]:
    for line in body:
        yield line
        for inner in line.bodies if isinstance(line, Nest) else ():
            yield from walk(inner)


def assignments(lines: Iterable[Line]) -> Iterator[Assign]:
    return (line for line in lines if isinstance(line, Assign))


def variable(e: Expr) -> Var | None:
    return e.atom if isinstance(e.atom, Var) else None


def needed_variables(unit: Unit) -> set[Any]:
    """Those that a `return` or an ordered call depends on."""
    depends: dict[Any, list[Iterable[Any]]] = defaultdict(list)

    def visit(body: list[Line], around: list[Any]) -> None:
        for line in body:
            if isinstance(line, Nest):
                for inner in line.bodies:
                    visit(inner, [*around, *line.reads()])
            else:
                depends[None] += [line.targets] * line.is_ordered
                for k, target in enumerate(line.targets or (None,)):
                    depends[target] += around, line.values[0 if line.unpacks else k].reads()

    for routine in unit.routines:
        visit(routine.body, [])
    needed: set[Any] = set()
    waiting = [None]
    while waiting:
        if (var := waiting.pop()) not in needed:
            needed.add(var)
            waiting += [x for group in depends.get(var, ()) for x in group]
    return needed


def remove_dead_lines(unit: Unit) -> None:
    needed = needed_variables(unit)

    def is_live(line: Line) -> bool:
        if isinstance(line, Nest):
            return any(line.bodies)
        if len(line.values) > 1:
            pairs = [pair for pair in zip(line.targets, line.values) if pair[0] in needed]
            if pairs:
                line.targets, line.values = zip(*pairs)
        return not line.targets or not needed.isdisjoint(line.targets)

    for body in reversed(unit.bodies()):  # the innermost first
        body[:] = filter(is_live, body)


def connected(links: Mapping[Any, Sequence[Any]], starts: Iterable[Any]) -> dict[Any, Any]:
    """For each thing that links join to one of `starts`, the first of those."""
    found: dict[Any, Any] = {}
    for start in starts:
        waiting = [start]
        while waiting:
            if (thing := waiting.pop()) not in found:
                found[thing] = start
                waiting += links[thing]
    return found
