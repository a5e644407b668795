"""Asking for the next row while working on this one.

    for i in range(n):
        for k in range(m):  total += w[i, k] * x[k]          waits for memory
        for k in range(m):  g[k] += total * w[i, k]          does not, and so prefetches w[i + 1, k]

Without it, memory would stand idle during every pass over a row but the first.
"""

from __future__ import annotations

from compiler.ir.nodes import Atom, Binding, Var, type_of
from compiler.ir.polynomials import leaves_of, size_of
from compiler.ir.substitute import Substitution
from compiler.kernels.ops import LOAD

from ..access import offset_of, stride_of
from ..costs import TUNING, typical, work
from ..loops import LOOP, PREFETCH, with_body


def with_prefetches(loop: Binding) -> Binding:
    """The loop with hints in its inner loops, or the same object if none has time for one."""
    if loop.attrs["interleave"]:
        return loop
    (block,), index = loop.blocks, loop.blocks[0].params[-1]
    passes = [each for each in block.bindings if each.op is LOOP and each.attrs["interleave"]]
    streams: dict[Atom, tuple[Binding, Binding]] = {}
    for inner in passes:
        for each in inner.blocks[0].bindings:
            if each.op is LOAD and _is_a_long_row(each, index, inner, loop):
                streams.setdefault(each.operands[0], (each, inner))
    # The passes that bring in nothing new have time for it, and those with most arithmetic most.
    busy = [inner for _, inner in streams.values()]
    idle = [inner for inner in passes if inner not in busy]
    idle.sort(key=lambda inner: -typical(work(inner)))
    added: dict[Binding, list[Binding]] = {}
    for turn, (read, first) in enumerate(streams.values()):
        alike = [inner for inner in idle if inner.attrs["shape"] == first.attrs["shape"]]
        if alike:
            inner = alike[turn % len(alike)]
            ahead = dict(zip(first.blocks[0].params, inner.blocks[0].params))
            operands = Substitution(ahead | {index: size_of(index) + 1}).atoms(read.operands)
            hint = Binding((), PREFETCH, operands, {"checked": False}, (), read.origin)
            added.setdefault(inner, []).append(hint)
    body = [
        with_body(each, (*added[each], *each.blocks[0].bindings)) if each in added else each
        for each in block.bindings
    ]
    return loop if tuple(body) == block.bindings else with_body(loop, body)


def _is_a_long_row(read: Binding, index: Var, inner: Binding, loop: Binding) -> bool:
    type_, offset, along = type_of(read.operands[0]), offset_of(read), inner.blocks[0].params[-1]
    step = stride_of(offset, index)
    known = {*loop.reads, *loop.blocks[0].params, *inner.blocks[0].params}
    if not step or stride_of(offset, along) != 1 or not known.issuperset(read.reads):
        return False
    large = (
        leaves_of(type_.size) or type_.size * type_.dtype.itemsize >= TUNING.min_prefetched_bytes
    )
    return bool(large) and typical(step) * type_.dtype.itemsize >= TUNING.min_prefetched_row_bytes
