"""The versions of an input: what writes, branches and loops make of it, one after the other.

keys_1 = updated(keys, i, k)         each is used only until the next is made, and only in parts,
past = keys_1[:n]                    so one array can stand for them all
"""

from __future__ import annotations

from collections.abc import Iterable

from ... import ops
from ...ir.nodes import Atom, Binding, Block, Var
from ...ir.structured import carried_through, for_loop, if_, while_loop

Loops = tuple[Binding, ...]


class NeedsAll(Exception):
    """Something takes a version as a whole, or after the next one has been made."""


class Versions:
    def __init__(self, first: Var, body: Block) -> None:
        self.first, self.later = first, set[Atom]()
        self.accesses: dict[Binding, Loops] = {}  # the reads and writes, with the loops around each
        # The branches and loops around those, each with the result that is a version, from the end.
        self.columns: dict[Binding, int | None] = {}
        self.effect: Binding | None = None  # which stores the last version in the input
        self.follow(body, first, ())
        self.forbid(body.results)

    def follow(self, block: Block, now: Var, loops: Loops) -> Var:
        """From the version as a block begins to that at its end."""
        for each in block.bindings:
            if now not in each.reads:
                self.forbid(each.uses)
            elif each.op in (if_, for_loop, while_loop):
                now = self.through(each, now, loops)
            elif now in self.later and "was" in each.attrs and each.operands == (now, self.first):
                self.effect = each
            elif self.is_access(each, now):
                self.forbid(each.operands[1:])
                self.accesses[each] = loops
                now = now if each.op is ops.index else self.made(each.result)
            else:
                self.forbid(each.uses)
        return now

    def is_access(self, binding: Binding, now: Var) -> bool:
        """The input itself stays as it is, so a read of that is none."""
        is_read = binding.op is ops.index and now is not self.first
        return (is_read or binding.op in (ops.update, ops.add_at)) and binding.operands[0] is now

    def through(self, binding: Binding, now: Var, loops: Loops) -> Var:
        count, places = len(self.accesses), range(-len(binding.results), 0)
        if binding.op is if_:
            ends = [self.follow(side, now, loops) for side in binding.blocks]
            handed = (k for k in places if [side.results[k] for side in binding.blocks] == ends)
            column = next(handed, None)
        else:
            column = next((k for k in places if binding.operands[k] is now), None)
            start = now if column is None else self.made(carried_through(binding)[0][column])
            ends = [self.follow(binding.blocks[0], start, (*loops, binding))]
            self.forbid(
                x for k, x in enumerate(binding.operands, -len(binding.operands)) if k != column
            )
        for block, end in zip(binding.blocks, ends):
            if end is not (now if column is None else block.results[column]):
                raise NeedsAll
            self.forbid(x for k, x in enumerate(block.results, -len(block.results)) if k != column)
        if column is not None or len(self.accesses) > count:
            self.columns[binding] = column
        return now if column is None else self.made(binding.results[column])

    def made(self, version: Var) -> Var:
        self.later.add(version)
        return version

    def forbid(self, atoms: Iterable[Atom]) -> None:
        if not self.later.isdisjoint(atoms):
            raise NeedsAll
