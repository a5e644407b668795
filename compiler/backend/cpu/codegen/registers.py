"""A loop over a small state, which stays in registers from one iteration to the next.

    for t in range(2000):
        v = v - dt * np.sin(x)          x and v are 16 numbers each
        x = x + dt * v

Each step waits for the one before, and a trip through memory would add ten cycles to the wait. So
the loop's kernels are inlined, and its buffers are copied to variables while it runs. LLVM's SROA
pass then keeps those in registers.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from compiler.backend.llvm.builder import I1, I8, VOID, LLVMFunction, Register
from compiler.backend.target import Target
from compiler.ir.nodes import Binding, Block
from compiler.ir.sizes import product
from compiler.ir.structured import call
from compiler.lowering.access import walk
from compiler.lowering.externals import CALL_PYTHON
from compiler.lowering.loops import EMPTY, LOOP
from compiler.lowering.memory.buffers import Slot
from compiler.lowering.schedule.legality import lane_dtype

from .loops import lanes_of

MAX_BYTES = 128  # of one buffer
MAX_BUFFERS = 8  # with their copies, they must fit in a small stack frame
MAX_BINDINGS = 100  # of the loop with its kernels, and of its function without them


def is_straight(body: Block, target: Target) -> bool:
    """Whether it is short, and will have no loop or call in it once its kernels are inlined."""
    return len(list(body.walk())) <= MAX_BINDINGS and all(
        _is_straight(each, target) for binding in body.bindings for each in walk(binding)
    )


def _is_straight(binding: Binding, target: Target) -> bool:
    if binding.op is not LOOP:
        return not binding.blocks and binding.op not in (EMPTY, CALL_PYTHON, call)
    attrs, extent = binding.attrs, product(binding.attrs["shape"])
    if attrs["threads"] or attrs["loops_per_lane"] or not isinstance(extent, int):
        return False
    # Several registers of which the last is part full would be shuffled together and apart.
    whole, one = lanes_of(binding, target), target.lanes(lane_dtype(binding))
    return attrs["unrolled"] or extent == whole or extent < min(whole, one)


class Variables:
    """Stand-ins for the small buffers of one loop."""

    def __init__(self, f: LLVMFunction, buffers: dict[Slot, Register]) -> None:
        self.f, self.buffers = f, buffers
        self.homes = {slot: f.stack(I8, slot.capacity) for slot in buffers}
        self.now = dict(self.homes)  # a swap costs nothing: it only changes this table

    def swap(self, a: Slot, b: Slot) -> None:
        self.now[a], self.now[b] = self.now[b], self.now[a]

    def go_home(self) -> None:
        """Undoes the swaps by moving the contents, as the next iteration expects."""
        moved = [slot for slot, home in self.homes.items() if self.now[slot] is not home]
        aside = {slot: self.f.stack(I8, slot.capacity) for slot in moved}
        self._copy(aside, self.now)
        self._copy({slot: self.homes[slot] for slot in moved}, aside)
        self.now = dict(self.homes)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._copy(self.homes, self.buffers)
        yield
        self._copy(self.buffers, self.homes)

    def _copy(self, targets: dict[Slot, Register], sources: dict[Slot, Register]) -> None:
        for slot, target in targets.items():
            volatile = self.f.constant(I1, 0)
            self.f.call(VOID, "@llvm.memcpy", target, sources[slot], slot.capacity, volatile)
