"""The places on the ladder that hold a value and its derivative: one for each tensor of a frame.

A tuple has a slot for each tensor in it. If it is only ever taken apart, as a dict of weights is,
its fields share those slots, and the moves between the two are not worth a step.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from compiler.gradcheck.compare import tensors
from compiler.ir.nodes import Atom, Binding, Block, Var
from compiler.ir.structured import field
from compiler.ir.types import Tensor
from compiler.tooling.sweeps.frames import Frame
from compiler.tooling.sweeps.sweep import Sweep
from compiler.tooling.sweeps.walker import Move, definition_of, like_the_value, same


@dataclass(eq=False)
class Slot:
    index: int
    name: str
    var: Var
    value: Any
    row: Any  # the row of the ladder that defines it
    derivative: Any = None  # so far


class Slots:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.all: list[Slot] = []
        self.shared: set[Binding] = {b for block in sweep.blocks for b in _unpackings(block)}
        self._of: dict[Any, list[Slot]] = {}

    def define(self, frame: Frame, var: Var, row: Any, whole: str = "") -> list[Slot]:
        own = self._of[frame, var] = []
        for name, _, value in tensors(var.type, frame.read(var), whole or self.sweep.names()(var)):
            own.append(Slot(len(self.all), name, var, value, row))
            self.all.append(own[-1])
        return own

    def share(self, frame: Frame, binding: Binding) -> None:
        """Gives a field the slots that it has in its tuple."""
        whole: Any = binding.operands[0]
        counts = [
            len(list(tensors(t, None))) for t in whole.type.fields[: binding.attrs["position"] + 1]
        ]
        self._of[frame, binding.result] = self.of(frame, whole)[sum(counts[:-1]) : sum(counts)]

    def of(self, frame: Frame, *atoms: Atom) -> list[Slot]:
        return list(
            dict.fromkeys(x for atom in atoms for x in self._of.get(definition_of(frame, atom), ()))
        )

    def set_by(self, move: Move) -> Iterator[Slot]:
        """Makes the move, and gives the slots whose derivatives it changed."""
        for (frame, var), total in move.sets.items():
            leaves = tensors(var.type, like_the_value(total, var))
            for slot, (_, _, derivative) in zip(self.of(frame, var), leaves):
                is_news = isinstance(var.type, Tensor) or not same(slot.derivative, derivative)
                if derivative is not None and is_news:
                    slot.derivative = derivative
                    yield slot


def _unpackings(block: Block) -> Iterator[Binding]:
    """The fields of those of its tuples that nothing else reads, and no field of them twice."""
    readers: dict[Var, list[Binding]] = defaultdict(list)
    for binding in block.bindings:
        for var in binding.uses:
            readers[var].append(binding)
    for var in block.defined():
        positions = {b.attrs["position"] for b in readers[var] if b.op is field}
        if len(positions) == len(readers[var]) and var not in block.results:
            yield from readers[var]
