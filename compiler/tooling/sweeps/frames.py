"""The numbers of one run, kept by *frame*: the entry, a call, an iteration, a side of a branch.

    f  ›  iteration 3  ›  layer()       holds what `layer` computed that time, and its adjoints

The forward run decides which frames there are. The derived module then visits the same ones, in
whatever order, and adds its own variables to them. Long loops keep only their two ends.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from compiler.ir.interpreter import Interpreter, Observer, Path, Running, evaluate_atom
from compiler.ir.module import Module
from compiler.ir.nodes import Binding, Block, Function, Var, type_of
from compiler.ir.pytrees.arguments import bind_arguments, pack_arguments
from compiler.ir.pytrees.trees import split, tree_map
from compiler.ir.structured import call, for_loop, if_, while_loop
from compiler.ir.types import TAPE, TupleType, Type
from compiler.tooling.calls.running import time_limit

from .sweep import Place, Sweep
from .working import short_number, size_of

FIRST_ITERATIONS, LAST_ITERATIONS = 2, 3
SECONDS = 10  # for both runs
DEEPEST = 200  # frames within frames
MOST_BINDINGS = 2000  # in all the frames that are kept, beyond the entry's
MOST_SIZES = 200  # iterations of a loop at which the size of its adjoints is noted


@dataclass(eq=False)
class Frame:
    function: str
    block: Block
    parent: Frame | None = None
    binding: Binding | None = None  # the call, loop or branch that ran the block
    number: int = 0  # of the iteration, or of the side
    place: Place = ()
    values: dict[Any, Any] = field(default_factory=dict)
    children: dict[int, dict[int, Frame]] = field(default_factory=lambda: defaultdict(dict))
    runs: dict[int, int] = field(default_factory=lambda: defaultdict(int))  # kept or not
    derived: list[str] = field(default_factory=list)  # the derived functions that ran for it
    # For each backward loop and some iterations, kept or not: the size of all that it carries.
    sizes: dict[int, dict[int, list[float | None]]] = field(default_factory=dict)

    # Of the entry's frame: for each function, how many of its calls were ever open at once.
    depths: dict[str, int] = field(default_factory=lambda: defaultdict(int))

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
            shown = [short_number(x) if np.isscalar(x) else "…" for x in numbers]
            return f"{self.function}({', '.join(shown) if len(shown) <= 3 else '…'})"
        if self.binding.op is if_:
            return ("then", "else")[self.number]
        assert self.parent is not None
        return f"iteration {self.number + 1:,} of {self.parent.runs[self.binding.id]:,}"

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
        for siblings in self.children.values():
            for child in siblings.values():
                yield from child.walk()

    def read(self, tree: Any) -> Any:
        """The value of an operand, or of a tree of them. None for what did not run here."""

        def one(atom: Any) -> Any:
            try:
                if atom is None:
                    return None
                return _no_tapes(evaluate_atom(atom, self.values), type_of(atom))
            except KeyError:
                return None

        return tree_map(one, tree)


def _no_tapes(value: Any, type_: Type) -> Any:
    """A program that is itself an adjoint has tapes among its values, as deep as its loops."""
    if isinstance(type_, TupleType) and (parts := split(value)):
        items = list(map(_no_tapes, parts[1], type_.fields))
        return value if all(map(operator.is_, items, parts[1])) else parts[0].build(items)
    return None if type_ == TAPE else value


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
        self, outer: Frame, binding: Binding, number: int, block: Block, args: Sequence[Any]
    ) -> Frame | None:
        """The frame for one run of a block of `binding`, if it is kept."""
        raise NotImplementedError


class _Derived(_Visitor):
    """Adds to the frames that the forward run made."""

    def __init__(self, sweep: Sweep, root: Frame, watch: Observer) -> None:
        super().__init__(sweep.stage.after, root, watch)
        self.sweep, root.derived = sweep, [self.module.entry]

    def frame(
        self, outer: Frame, binding: Binding, number: int, block: Block, args: Sequence[Any]
    ) -> Frame | None:
        forward = self.sweep.forward_of(binding)
        frame = outer.children.get(forward.id, {}).get(number)
        if frame and binding.op is call:
            frame.derived += {binding.attrs["callee"]} - {*frame.derived}
        elif frame:
            frame.derived = outer.derived
        is_backward_loop = binding.id != forward.id and forward.op in (for_loop, while_loop)
        if is_backward_loop and binding.op is for_loop:
            count = outer.runs[forward.id]
            if number % (count // MOST_SIZES + 1) == 0 or number == count - 1:
                sizes = [None if isinstance(x, tuple) else size_of(x) for x in args[1:]]
                outer.sizes.setdefault(forward.id, {})[number] = sizes
        return frame


class _Forward(_Visitor):
    """Makes the frames."""

    def __init__(self, module: Module, pinned: Collection[Place], watch: Observer) -> None:
        super().__init__(module, Frame(module.entry, module.main.body), watch)
        self.asked = pinned
        self.pinned = {place[: depth + 1] for place in pinned for depth in range(len(place))}
        self.open_calls: Counter[str] = Counter()

    def enter(self, function: Function, args: list, path: Path) -> Running:
        name, depths = function.name, self.root.depths
        self.open_calls[name] += 1
        depths[name] = max(depths[name], self.open_calls[name])
        results = yield from super().enter(function, args, path)
        self.open_calls[name] -= 1
        return results

    def frame(
        self, outer: Frame, binding: Binding, number: int, block: Block, args: Sequence[Any]
    ) -> Frame | None:
        outer.runs[binding.id] += 1
        function = binding.attrs["callee"] if binding.op is call else outer.function
        opaque = "rule" in binding.attrs or self.module.functions[function].is_kernel
        if opaque or (len(outer.place) >= DEEPEST and binding.op is not if_):
            return None
        siblings = outer.children[binding.id]
        made = Frame(function, block, outer, binding, number, (*outer.place, (binding.id, number)))
        siblings[number] = made
        old = siblings.get(number - LAST_ITERATIONS)
        if old and old.number >= FIRST_ITERATIONS and old.place not in self.pinned:
            del siblings[old.number]
        return made

    def prune(self) -> None:
        """Keeps the outer frames while the walk stays of a bearable length, and as many again
        from each frame that was asked for. The side of a branch goes with what holds it."""
        waiting, room = deque([(self.root, self.root)]), {self.root: MOST_BINDINGS}
        while waiting:
            outer, payer = waiting.popleft()
            if outer.place in self.asked:
                payer, room[outer] = outer, MOST_BINDINGS
            for frame in [x for siblings in outer.children.values() for x in siblings.values()][
                ::-1
            ]:
                if room[payer] > 0 or frame.place in self.pinned or not frame.repeats:
                    room[payer] -= len(frame.block.bindings) + 2
                    waiting.append((frame, payer))
                else:
                    del outer.children[frame.place[-1][0]][frame.number]


def trace(sweep: Sweep, args: Sequence[Any], pinned: Collection[Place]) -> tuple[Frame, Any]:
    """The entry's frame, and what the derived module returns. The source takes the first `args`."""
    watch = time_limit(SECONDS)
    forward = _Forward(sweep.source, pinned, watch)
    forward.start(args[: len(sweep.source.interface.names)])
    forward.prune()
    return forward.root, _Derived(sweep, forward.root, watch).start(args)
