"""The numbers of one run, kept by *frame*: the entry, a call, a trip of a loop, a side of a branch.

    f  ›  trip 3  ›  layer()        holds what `layer` computed on that trip, and its adjoints

The forward run decides which frames there are. The derived module then visits the same ones, in
whatever order, and adds its own variables to them. Long loops keep only their first and last trips.
"""

from __future__ import annotations

import operator
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from compiler.ir.arguments import bind_arguments, pack_arguments
from compiler.ir.interpreter import Interpreter, Observer, Path, Running, evaluate_atom
from compiler.ir.module import Module
from compiler.ir.nodes import Binding, Block, Var, type_of
from compiler.ir.structured import call, for_loop, if_, while_loop
from compiler.ir.trees import split, tree_map
from compiler.ir.types import TAPE, TupleType, Type

from ...session import time_limit
from .formulas import number
from .summaries import size_of
from .sweep import Sweep

FIRST_TRIPS, LAST_TRIPS = 2, 3
SECONDS = 10  # for both runs
DEEPEST = 24  # frames within frames
MOST_BINDINGS = 900  # in all the frames that are kept, beyond the entry's
MOST_SIZES = 200  # trips of a loop at which the size of its adjoints is noted

Place = tuple[tuple[int, int], ...]  # of a frame: a forward binding's id and a trip, for each level


@dataclass(eq=False)
class Frame:
    function: str
    block: Block
    parent: Frame | None = None
    binding: Binding | None = None  # the call, loop or branch that ran the block
    trip: int = 0
    place: Place = ()
    values: dict[Any, Any] = field(default_factory=dict)
    children: dict[int, dict[int, Frame]] = field(default_factory=lambda: defaultdict(dict))
    runs: dict[int, int] = field(default_factory=lambda: defaultdict(int))  # kept or not
    derived: list[str] = field(default_factory=list)  # the derived functions that ran for it
    # For each backward loop and some of its trips, kept or not: the size of all that it carries.
    sizes: dict[int, dict[int, list[float | None]]] = field(default_factory=dict)

    @property
    def is_call(self) -> bool:
        """Whether it runs the body of a function, as the entry's frame does too."""
        return self.binding is None or self.binding.op is call

    @property
    def repeats(self) -> bool:
        """Whether it is one of several runs of its block."""
        return self.binding is not None and self.binding.op is not if_

    @property
    def title(self) -> str:
        if self.binding is None:
            return self.function
        if self.is_call:
            numbers = [x for x in map(self.read, self.block.params) if x is not None]
            shown = [number(x) if np.isscalar(x) else "…" for x in numbers]
            return f"{self.function}({', '.join(shown) if len(shown) <= 3 else '…'})"
        return ("then", "else")[self.trip] if self.binding.op is if_ else f"trip {self.trip + 1}"

    @cached_property
    def defines(self) -> set[Var]:
        return set(self.block.defined())

    def inside(self, binding: Binding | None) -> list[Frame]:
        """The frames that are kept of one of its bindings, in the order in which they ran."""
        return list(self.children.get(binding.id, {}).values()) if binding else []

    def chain(self) -> list[Frame]:
        return [*self.parent.chain(), self] if self.parent else [self]

    def walk(self) -> Iterator[Frame]:
        yield self
        for trips in self.children.values():
            for child in trips.values():
                yield from child.walk()

    def read(self, tree: Any) -> Any:
        """The value of an operand, or of a tree of them. None for what did not run here."""

        def one(atom: Any) -> Any:
            try:
                return (
                    None
                    if atom is None
                    else _no_tapes(evaluate_atom(atom, self.values), type_of(atom))
                )
            except KeyError:
                return None

        return tree_map(one, tree)


def _no_tapes(value: Any, type_: Type) -> Any:
    """A program that is itself an adjoint has tapes among its values, as deep as its loops."""
    if isinstance(type_, TupleType) and (parts := split(value)):
        items = list(map(_no_tapes, parts[1], type_.fields))
        return value if all(map(operator.is_, items, parts[1])) else parts[0].build(items)
    return None if type_ == TAPE else value


def place_of(sweep: Sweep, path: Path) -> Place:
    return tuple((sweep.forward_of(b).id, trip) for b, trip in path if b.id not in sweep.guards)


class _Visitor(Interpreter):
    """Runs a module, and leaves each block's variables in its frame, if it has one."""

    def __init__(self, module: Module, root: Frame, watch: Observer) -> None:
        super().__init__(module, watch)
        self.root = root
        self.open: list[Frame | None] = []

    def start(self, args: Sequence[Any]) -> Any:
        interface = self.module.interface
        values = pack_arguments(interface, bind_arguments(interface, args, {})[0])
        with np.errstate(all="ignore"):
            return self.call(self.module.main, values)[0]

    def block(self, block: Block, args: Sequence[Any], env: dict, path: Path) -> Running:
        outer = self.open[-1] if path else None
        frame = outer and self.frame(outer, *path[-1], block, args) if path else self.root
        self.open.append(frame)
        results = yield from super().block(block, args, env, path[-1:])
        self.open.pop()
        if frame:
            frame.values.update({var: env[var] for var in (*block.reads, *block.defined())})
        return results

    def frame(
        self, outer: Frame, binding: Binding, trip: int, block: Block, args: Sequence[Any]
    ) -> Frame | None:
        """The frame for one run of a block of `binding`, if it is kept."""
        raise NotImplementedError


class _Derived(_Visitor):
    """Adds to the frames that the forward run made."""

    def __init__(self, sweep: Sweep, root: Frame, watch: Observer) -> None:
        super().__init__(sweep.stage.after, root, watch)
        self.sweep, root.derived = sweep, [self.module.entry]

    def frame(
        self, outer: Frame, binding: Binding, trip: int, block: Block, args: Sequence[Any]
    ) -> Frame | None:
        if binding.id in self.sweep.guards:
            return outer
        forward = self.sweep.forward_of(binding)
        frame = outer.children.get(forward.id, {}).get(trip)
        if frame and binding.op is call:
            frame.derived += {binding.attrs["callee"]} - {*frame.derived}
        elif frame:
            frame.derived = outer.derived
        is_backward_loop = binding.id != forward.id and forward.op in (for_loop, while_loop)
        if is_backward_loop and binding.op is for_loop:
            count = outer.runs[forward.id]
            if trip % (count // MOST_SIZES + 1) == 0 or trip == count - 1:
                sizes = [None if isinstance(x, tuple) else size_of(x) for x in args[1:]]
                outer.sizes.setdefault(forward.id, {})[trip] = sizes
        return frame


class _Forward(_Visitor):
    """Makes the frames."""

    def __init__(self, module: Module, pinned: Collection[Place], watch: Observer) -> None:
        super().__init__(module, Frame(module.entry, module.main.body), watch)
        self.pinned = {place[: depth + 1] for place in pinned for depth in range(len(place))}

    def frame(
        self, outer: Frame, binding: Binding, trip: int, block: Block, args: Sequence[Any]
    ) -> Frame | None:
        outer.runs[binding.id] += 1
        function = binding.attrs["callee"] if binding.op is call else outer.function
        opaque = "rule" in binding.attrs or self.module.functions[function].is_kernel
        if opaque or len(outer.place) >= DEEPEST:
            return None
        trips = outer.children[binding.id]
        made = Frame(function, block, outer, binding, trip, (*outer.place, (binding.id, trip)))
        trips[trip] = made
        old = trips.get(trip - LAST_TRIPS)
        if old and old.trip >= FIRST_TRIPS and old.place not in self.pinned:
            del trips[old.trip]
        return made

    def prune(self) -> None:
        """Keeps the outer frames, for as long as the walk stays of a bearable length."""
        waiting, room = deque([self.root]), MOST_BINDINGS
        while waiting:
            for trips in waiting.popleft().children.values():
                for frame in reversed(list(trips.values())):
                    if room > 0 or frame.place in self.pinned:
                        room -= len(frame.block.bindings) + 2
                        waiting.append(frame)
                    else:
                        del trips[frame.trip]


def trace(sweep: Sweep, args: Sequence[Any], pinned: Collection[Place]) -> tuple[Frame, Any]:
    """The entry's frame, and what the derived module returns. The source takes the first `args`."""
    watch = time_limit(SECONDS)
    forward = _Forward(sweep.source, pinned, watch)
    forward.start(args[: len(sweep.source.interface.names)])
    forward.prune()
    return forward.root, _Derived(sweep, forward.root, watch).start(args)
