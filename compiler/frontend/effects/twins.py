"""Under `grad`, each differentiated float has a twin: the same value, as a variable of its own.

    grad(lambda y: x + y)(x)        `y` is the twin of `x`, so the derivative is 1 and not 2

A twin lives only as long as the call. What the call has written into it then goes to the original,
and the original takes its place wherever the call has stored it.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from compiler import ops
from compiler.ir.builder import current
from compiler.ir.nodes import Binding, Var, leaves_in
from compiler.ir.op import value
from compiler.ir.types import FLOAT, INT, Tensor
from compiler.ir.value import Value

from ..arrays import writes
from ..arrays.arrays import ARGUMENT, Array, Scalar, Staged, fresh, wrap
from ..arrays.tables import Labelled
from ..control.collecting import CollectedList
from ..control.growth.contents import Contents
from ..control.joins import OptionalValue
from ..state.holders import ATOMS, entries_of, is_holder, put
from ..state.slots import CELL, Slot, StandIn, tick
from ..state.state import Poison, capture_state


def is_float(x: Any) -> bool:
    is_array = isinstance(x, (Staged, np.ndarray, np.generic))
    return x.dtype.kind == "f" if is_array else isinstance(x, float)


def is_int(x: Any) -> bool:
    return type(x) is int or (isinstance(x, Scalar) and x.value.type == INT)


class Twin(NamedTuple):
    made: Any  # what the differentiated function gets
    original: Any
    variable: Value


class Twins:
    def __init__(self) -> None:
        self.state, self.start = capture_state(), tick()
        self.all: dict[int, Twin] = {}  # by the id of what was made
        self.originals: dict[int, tuple[Any, Any]] = {}  # of those, and of copied containers
        self.emptied: list[tuple[Any, Any]] = []  # buffers that hold a variable, and what before

    def of(self, x: Any, name: str | None = None) -> Twin:
        """For a float, or for an int, which is differentiated as one."""
        variable = self.variable_for(x, name)
        if isinstance(x, Array):
            name = variable.atom.name  # type: ignore[union-attr]
            if name and x.buffer.owner == ARGUMENT:
                self.state.argument_names.setdefault(id(x), (name, x))
            owner = x.buffer.owner or (f"{ARGUMENT} `{name}`" if name else ARGUMENT)
            made: Any = fresh(variable, x.layout, name=name, owner=owner)
            made.born = made.buffer.born = self.start
            made.buffer.keeps_writes = True
            for other in (x.buffer, *x.buffer.twins):
                made.buffer.twins.append(other)
                other.twins.append(made.buffer)
            if any(x.buffer.slot in r.saved for r in self.state.regions if r.start >= self.start):
                problem = f"`{name}` is differentiated, and has been changed under another name"
                made.buffer.cell_contents = Poison(problem, "Use one name for it.")
        else:
            made = Scalar(variable)
        self.stands_for(made, x)
        return self.all.setdefault(id(made), Twin(made, x, variable))

    def in_place(self, x: Array) -> Twin:
        """The array is its own twin, so every way to it counts."""
        if id(x) not in self.all:
            self.all[id(x)] = Twin(x, x, self.variable_for(x, None))
            self.emptied.append((x.buffer, x.buffer.cell_contents))
            x.buffer.cell_contents = self.all[id(x)].variable
        return self.all[id(x)]

    def variable_for(self, x: Any, name: str | None) -> Value:
        if isinstance(x, Array):
            held = x.buffer.cell_contents if x.parent is None else x.last_read[2]
            own = getattr(getattr(held, "atom", None), "name", None)
            name = own or (x.buffer.name if x.parent is None else None) or name
            return Value(Var(Tensor(x.sizes, x.dtype), name))
        staged = value(x)
        return Value(Var(FLOAT if is_int(x) else staged.type, getattr(staged.atom, "name", name)))

    def stands_for(self, made: Any, original: Any) -> None:
        self.originals[id(made)] = self.state.outer.twins[id(made)] = made, original

    def release(self) -> None:
        for buffer, contents in self.emptied:
            buffer.cell_contents = contents
        for made, original, _ in self.all.values():
            for other in made.buffer.twins if made is not original and type(made) is Array else ():
                if made.buffer in other.twins:
                    other.twins.remove(made.buffer)

    def actual(self, twin: Twin) -> Value:
        """The operand that a twin's variable stands for."""
        x = twin.original
        return (
            value(float(x)) if type(x) is int else ops.weaken(x, FLOAT) if is_int(x) else value(x)
        )

    def written(self) -> list[Twin]:
        arrays = (
            t for t in self.all.values() if type(t.made) is Array and t.made is not t.original
        )
        held = ((t, t.made.buffer.cell_contents) for t in arrays)
        return [t for t, x in held if x is not t.variable and not isinstance(x, Poison)]

    def write_through(self) -> None:
        for twin in self.written():
            writes.set_item(twin.original, ..., fresh(twin.made.buffer.cell_contents))

    def define(self, used: Iterable[Any], actuals: dict[Any, Value]) -> None:
        """The variables that something outside still holds, as a copy of `x` does."""
        with self.state.scaffold():
            for var in [leaf for leaf in leaves_in(tuple(used)) if leaf in actuals]:
                is_weak = var.type.weak
                op, attrs = (
                    (ops.astype, {"dtype": var.type.dtype, "weak": True})
                    if is_weak
                    else (ops.alias, {})
                )
                current().append(
                    Binding((var,), op, (actuals[var].atom,), attrs, (), current().origin)
                )


class Escapes:
    """Goes through what a differentiated call leaves behind. It puts the originals back, and
    collects the operands that must stay defined."""

    def __init__(self, twins: Twins) -> None:
        self.twins, self.state = twins, twins.state
        self.atoms: list[Any] = []
        self.seen: dict[int, Any] = {}
        self.pending: list[Any] = []

    def __call__(self, x: Any) -> Any:
        if type(x) in ATOMS:
            return x
        if id(x) in self.twins.originals:
            return self.twins.originals[id(x)][1]
        if isinstance(x, tuple):
            items = list(map(self, x))
            return x if all(a is b for a, b in zip(items, x)) else tuple.__new__(type(x), items)
        if isinstance(x, OptionalValue):
            self(x.present)
            return x if (inner := self(x.value)) is x.value else dataclasses.replace(x, value=inner)
        if isinstance(x, Contents) and x.rows:
            self((*x.rows.storage, wrap(x.rows.count), wrap(x.rows.capacity)))
            return dataclasses.replace(
                x, **{part: self(getattr(x, part)) for part in ("head", "tail", "recent")}
            )
        if id(x) not in self.seen:
            self.seen[id(x)] = x
            self.look_into(x)
        return x

    def look_into(self, x: Any) -> None:
        if isinstance(x, Value):
            self.atoms.append(x.atom)
        elif isinstance(x, Scalar):
            self((x.value, x.variant, x.weak_path))
        elif isinstance(x, Array):
            self(tuple(map(wrap, x.sizes)))
            if x.parent is not None and x.step is not None:
                x.parent = self(x.parent)
                x.buffer = x.parent.buffer
                self((x.step.args, tuple(x.step.kwargs.values())))
            elif x.buffer.born > self.twins.start:
                self((x.buffer.cell_contents, x.buffer.address))
        elif isinstance(x, CollectedList):
            self((*x.columns, wrap(x.count)))
        elif isinstance(x, StandIn):
            self.pending.append(x.real)
        elif isinstance(x, Labelled):
            self(tuple(x._table.values()))
        elif type(x) is slice:
            self((x.start, x.stop, x.step))
        elif isinstance(x, MethodType):
            self((x.__func__, x.__self__))
        elif self.state.birth(x) > self.twins.start:
            self.pending.append(x)

    def finish(self, holders: Iterable[Any]) -> None:
        """Goes on through what is new, and through these holders that are not."""
        self.pending += holders
        while self.pending:
            x = self.pending.pop()
            if isinstance(x, FunctionType):
                for cell in filter(self.state.birth, x.__closure__ or ()):
                    slot = Slot(cell, CELL, 0, None)
                    slot.write(self(slot.read()))
            elif type(x) is functools.partial:
                self((x.func, x.args, tuple(x.keywords.values())))
            elif is_holder(x) and not isinstance(x, set):
                self(self.state.collected.get(id(x), (None,))[0])
                self(getattr(self.state.memories.get(id(x)), "address", None))
                for key, item in entries_of(x).items():
                    if (found := self(item)) is not item:
                        put(x, key, found)
