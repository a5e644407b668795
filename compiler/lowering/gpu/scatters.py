"""Writes through an array of indices, where two may hit one element and the last must win.

    for i in range(n): y[index[i]] = v[i]

Threads have no order, so three kernels first agree on a winner for each element that is hit:

    for i: winner[index[i]] = min(winner[index[i]], -1)       below every i, whatever was there
    for i: winner[index[i]] = max(winner[index[i]], i)
    for i: if winner[index[i]] == i: y[index[i]] = v[i]

None of them touches the rest of `winner`, so the cost is that of the writes, however long `y` is.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from ... import ops
from ...ir.nodes import Atom, Binding, Var, atom_of_size, const, type_of
from ...ir.polynomials import size_of
from ...ir.substitute import Substitution
from ...ir.types import Tensor
from ..access import flat_offset, indices_of, walk
from ..loops import STORE, empty, store
from ..schedule.nests import load
from ..steps.nests import when
from ..steps.step import extent_of, index_of, loops_in, rewritten


def last_write_wins(kernel: Binding, named: Callable[[Binding], Binding]) -> list[Binding] | None:
    """y[index[i]] = v[i]  →  find the last i for each element, and let only that one write"""
    stores = (x for x in walk(kernel) if x.op is STORE and x.attrs["scattered"])
    write = next((x for x in stores if x.attrs["collides"] and not x.attrs["combine"]), None)
    if write is None:
        return None
    loops, origin = [x for x in loops_in(kernel) if write in walk(x)], write.origin
    indices = tuple(size_of(index_of(loop)) for loop in loops)
    number = atom_of_size(flat_offset(tuple(map(extent_of, loops)), indices))
    winner = Var(Tensor(type_of(write.operands[0]).shape, np.int64), "winner")

    def instead(*bindings: Binding) -> Binding:
        return rewritten(kernel, lambda each: list(bindings) if each is write else None)[0]

    def vote(how: str, value: Atom) -> Binding:
        update = store(winner, value, indices_of(write), origin, how, scattered=True)
        update = update.with_attrs(collides=write.attrs["collides"])
        return named(Substitution(fresh=True).binding(instead(update)))

    last = load(winner, indices_of(write), origin)
    won = Binding((Var(Tensor((), bool)),), ops.equal, (last.result, number), {}, (), origin)
    alone = dataclasses.replace(write, attrs={**write.attrs, "collides": ()})
    final = instead(last, won, when(won.result, ((alone,), ()), (), origin))
    return [empty(winner, origin), vote("min", const(-1)), vote("max", number), final]
