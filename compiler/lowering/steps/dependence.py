"""Which iterations of a loop may write the same element, and so cannot simply run at once.

    for i in range(n):
        for j in range(m):
            total[j] += x[i, j]        collides along `i`, but not along `j`

That is plain to see in the loops as they are first written, and hard after a split. So each store
notes the indices along which it `collides`, and the steps rewrite that note with every other use
of an index.
"""

from __future__ import annotations

from ...errors import ScheduleError
from ...ir.nodes import Binding, Var
from ...ir.polynomials import leaves_of, size_of
from ..access import indices_of, offset_of, walk
from ..loops import EMPTY, LOOP, STORE, with_bodies
from ..schedule.scatters import keeps_apart
from .step import index_of, name_of, with_attributes


def note_collisions(kernel: Binding) -> Binding:
    """The plain loops of a kernel, with the note on each store."""
    outer_loops: dict[object, int] = {}  # of an array that the kernel makes: each has its own

    def visit(binding: Binding, indices: tuple[Var, ...]) -> Binding:
        if binding.op is EMPTY:
            outer_loops[binding.result] = len(indices)
        if binding.op is STORE:
            inside = indices[outer_loops.get(binding.operands[0], 0) :]
            shared = (i for i in inside if not _keeps_apart(i, binding, kernel))
            return with_attributes(binding, collides=tuple(map(size_of, shared)))
        indices += (index_of(binding),) if binding.op is LOOP else ()
        return with_bodies(
            binding, [[visit(x, indices) for x in b.bindings] for b in binding.blocks]
        )

    return visit(kernel, ())


def _keeps_apart(index: Var, store: Binding, kernel: Binding) -> bool:
    if store.attrs["scattered"]:
        return keeps_apart(index, indices_of(store), kernel.reads)
    # A `compute` gives each point a place of its own. Only a total takes several iterations.
    return not store.attrs["combine"] or index in leaves_of(offset_of(store))


def collisions(loop: Binding) -> list[Binding]:
    """The stores with which two iterations of the loop may write the same element."""
    index = index_of(loop)
    return [
        store
        for store in walk(loop)
        if store.op is STORE
        and any(index in leaves_of(along) for along in store.attrs.get("collides", ()))
    ]


def refusal(loop: Binding, store: Binding, advice: str) -> ScheduleError:
    verb = "update" if store.attrs["combine"] else "overwrite"
    array = getattr(store.operands[0], "name", None)
    what = f"`{array}`" if array else "an array"
    problem = f"two iterations of `{name_of(loop)}` may {verb} the same element of {what}"
    return ScheduleError(problem, advice, store.origin.stack)
