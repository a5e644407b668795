"""Which iterations of a loop may write the same element, and so cannot simply run at once.

    for i in range(n):
        for j in range(m):
            total[j] += x[i, j]        collides along `i`, but not along `j`

That is plain to see in the loops as they are first written, and hard after a split. So each store
notes the indices along which it `collides`, and the steps rewrite that note with every other use
of an index.
"""

from __future__ import annotations

import dataclasses

from ...errors import ScheduleError
from ...ir.nodes import Atom, Binding, Var
from ...ir.polynomials import leaves_of, size_of
from ...ir.substitute import Substitution
from ..access import indices_of, offset_of, walk
from ..loops import EMPTY, LOOP, STORE, with_bodies
from ..schedule.scatters import keeps_apart
from .names import name_of
from .step import index_of, rewritten


def note_collisions(kernel: Binding) -> Binding:
    """The plain loops of a kernel, with the note on each store."""
    outer_loops: dict[object, int] = {}  # of an array that the kernel makes: each has its own

    def visit(binding: Binding, indices: tuple[Var, ...]) -> Binding:
        if binding.op is EMPTY:
            outer_loops[binding.result] = len(indices)
        if binding.op is STORE:
            inside = indices[outer_loops.get(binding.operands[0], 0) :]
            shared = (i for i in inside if not _keeps_apart(i, binding, kernel))
            return binding.with_attrs(collides=tuple(map(size_of, shared)))
        indices += (index_of(binding),) if binding.op is LOOP else ()
        return with_bodies(
            binding, [[visit(x, indices) for x in b.bindings] for b in binding.blocks]
        )

    return visit(kernel, ())


def with_notes_on(index: Var, loop: Binding) -> Binding:
    """The loop, whose stores collide along this index where they did along its own."""
    renaming = Substitution(dict.fromkeys(loop.blocks[0].params, index))

    def move(each: Binding) -> list[Binding] | None:
        notes = each.attrs.get("collides")
        return [each.with_attrs(collides=renaming.inside(notes))] if notes else None

    return rewritten(loop, move)[0]


def without_notes(kernel: Binding) -> Binding:
    def strip(each: Binding) -> list[Binding] | None:
        attrs = {name: x for name, x in each.attrs.items() if name != "collides"}
        return [dataclasses.replace(each, attrs=attrs)] if each.op is STORE else None

    return rewritten(kernel, strip)[0]


def _keeps_apart(index: Var, store: Binding, kernel: Binding) -> bool:
    if store.attrs["scattered"]:
        return keeps_apart(index, indices_of(store), kernel.reads)
    # A `compute` gives each point a place of its own. Only a total takes several iterations.
    return not store.attrs["combine"] or index in leaves_of(offset_of(store))


def collisions(loop: Binding) -> list[Binding]:
    """The stores with which two iterations of the loop may write the same element."""
    indices = set(loop.blocks[0].params)
    return [
        store
        for store in walk(loop)
        if store.op is STORE
        and any(indices.intersection(leaves_of(along)) for along in store.attrs.get("collides", ()))
    ]


def called(array: Atom) -> str:
    name = getattr(array, "name", None)
    return f"`{name}`" if name else "an array"


def refusal(loop: Binding, store: Binding, advice: str) -> ScheduleError:
    verb = "update" if store.attrs["combine"] else "overwrite"
    what = called(store.operands[0])
    problem = f"two iterations of `{name_of(loop)}` may {verb} the same element of {what}"
    return ScheduleError(problem, advice, store.origin.stack)
