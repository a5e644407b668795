"""How long each array's memory is needed.

    a = np.empty(...)        0
    b = a.reshape(...)       1      `b` is only another name: its root is `a`
    c = f(b)                 2      the last use of `a`

A root lives until the last binding that uses it under any name. A loop or a branch counts as one
use of everything that it reads.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from compiler.ir.nodes import Atom, Binding, Block, Function, Var, type_of
from compiler.ir.structured import barrier, for_loop, while_loop
from compiler.kernels.ops import LOAD

from ..access import offset_of, remembered, walk
from ..loops import COPY, LOOP, PRODUCT, STORE, VIEW, is_array


def outside_kernels(block: Block) -> list[Binding]:
    """Every binding that is not inside a kernel, each before those that are nested in it."""
    found = []
    for binding in block.bindings:
        found.append(binding)
        if binding.op not in (LOOP, PRODUCT):
            found += [each for inner in binding.blocks for each in outside_kernels(inner)]
    return found


@remembered
def _accesses(kernel: Binding) -> list[tuple[Binding, Block]]:
    """Its loads and stores, each with the block that holds it."""
    blocks = (block for each in walk(kernel) for block in each.blocks)
    return [(x, block) for block in blocks for x in block.bindings if x.op in (LOAD, STORE)]


class Liveness:
    def __init__(self, function: Function) -> None:
        bindings = outside_kernels(function.body)
        self._roots: dict[Atom, Atom] = {}
        for binding in bindings:
            if binding.op in (VIEW, barrier):
                for result, base in zip(binding.results, binding.operands):
                    if is_array(result):
                        self._roots[result] = self.root(base)
        # The roots whose buffers a loop or a branch may swap with others.
        self.handed_on: set[Atom] = set()
        for binding in reversed(bindings):
            if binding.op in (for_loop, while_loop):
                self.handed_on.update(map(self.root, binding.operands))
            self.handed_on.update(self.root(x) for block in binding.blocks for x in block.results)
        for binding in reversed(bindings):
            if binding.op is COPY and binding.result in self.handed_on:
                self.handed_on.add(self.root(binding.operands[0]))

    def root(self, atom: Atom) -> Atom:
        return self._roots.get(atom, atom)

    def overwritable(self, kernel: Binding, array: Var, roots: Iterable[Atom]) -> Iterator[Atom]:
        """Those of the roots that a kernel reads only where it is just about to write `array`."""
        accesses = _accesses(kernel) if kernel.op is LOOP else []
        touches = [(each, block) for each, block in accesses if each.operands[0] is array]
        if len(touches) != 1:
            return
        ((write, block),) = touches
        if write.op is not STORE or write.attrs["scattered"] or write.attrs["combine"]:
            return
        before = {x for x in block.bindings[: block.bindings.index(write)] if x.op is LOAD}
        elsewhere = {
            self.root(each.operands[0])
            for each, _ in accesses
            if not (each in before and offset_of(each) == offset_of(write))
        }
        for root in roots:
            old, new = type_of(root), array.type
            if root not in elsewhere and (old.dtype, old.size) == (new.dtype, new.size):
                yield root

    def last_uses(self, block: Block) -> dict[Atom, int]:
        """The position of each root's last use. The block's results come after every binding."""
        last: dict[Atom, int] = {}
        for position, binding in enumerate(block.bindings):
            last.update((self.root(var), position) for var in (*binding.uses, *binding.results))
        for result in block.results:
            if isinstance(result, Var):
                last[self.root(result)] = len(block.bindings)
        return last
