"""Freeing the tape. It grows like a stack, and is cut back when nothing on top is needed.

    for iteration in range(n):
        mark = tape.mark()
        saved = block_forward(x)             a checkpoint, computed again
        g = block_backward(saved, g)
        tape.rewind(mark)

A tape that came from outside the block lies below the mark, and so does all that it holds.
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from compiler.ir.nodes import Atom, Binding, Block, Var, type_of
from compiler.ir.record import record
from compiler.ir.structured import call, pack
from compiler.ir.types import TAPE

from ..access import walk
from .buffers import MARK, REWIND


class Marks:
    """Follows the planning of one block, and puts marks and rewinds among what is `planned`."""

    def __init__(self, function: str, last: Mapping[Atom, int], planned: list[Binding]) -> None:
        self.function, self.last, self.planned = function, last, planned
        self.start = 0  # where the mark will go
        self.above: set[Atom] = set()  # what may lie above it
        self.needed_until = -1

    def add(
        self, old: Binding, new: list[Binding], position: int, on_tape: Container[Atom]
    ) -> None:
        """Plans the bindings that replace one."""
        if not self.above:
            self.start = len(self.planned)
        self.planned += new
        saved = [x for x in old.results if x in on_tape]
        if (tapes := [x for x in old.results if x.type == TAPE]) and self._may_be_new(old):
            saved += tapes
        self.above.update(saved)
        self.needed_until = max([self.needed_until, *(self.last[x] for x in saved)])
        if self.needed_until == position:
            self.free_the_tape()

    def _may_be_new(self, binding: Binding) -> bool:
        pushes = any(b.op is call or (b.op is pack and b.operands) for b in walk(binding))
        return pushes or any(x.type == TAPE and x in self.above for x in binding.uses)

    def finish(self, block: Block) -> None:
        """After the block's arrays have been handed over."""
        if self.above and not any(x in self.above and type_of(x) == TAPE for x in block.results):
            self.free_the_tape()

    def free_the_tape(self) -> None:
        """Once nothing that was put on the tape since a mark is needed, all of it is freed."""
        origin = self.planned[self.start].origin
        mark = Binding((Var(TAPE, "mark"),), MARK, (), {}, (), origin)
        self.planned.insert(self.start, mark)
        self.planned.append(Binding((), REWIND, mark.results, {}, (), origin))
        record(self.free_the_tape, self.function, (), [mark, self.planned[-1]])
        self.above = set()
