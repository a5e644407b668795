"""Demand paging: a loop that writes a few rows of a large input copies only the rows that it uses.

    for t in range(n):                       rows = np.empty_like(table)
        table[ids[t]] -= g[t]        →       for t in range(n):
    effect("table[...] = {}", table)             if ids[t] not in pages:
                                                     rows[ids[t]] = table[ids[t]]; pages.add(ids[t])
                                                 rows[ids[t]] -= g[t]
                                             effect("table[{}] = {}", pages, rows[pages])

The input itself is never written, so a call that fails has changed nothing. The set of pages is
Briggs and Torczon's sparse set, whose arrays need no first values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...ir.builder import Builder, current
from ...ir.effects import WHOLE
from ...ir.module import Module
from ...ir.names import settle_names
from ...ir.nodes import Binding, Block, Var, size_of_atom
from ...ir.op import emit, value
from ...ir.polynomials import Size, leaves_of
from ...ir.record import record
from ...ir.sizes import maximum, minimum, product, substitute_size
from ...ir.structured import branch, field, for_loop, if_, repeat
from ...ir.types import Tensor
from ...ir.value import Value
from ...kernels.build import load, scatter, select
from ...ops.indexing import addressing
from ...ops.keys import TAKE, Key, layout, whole
from ..costs import TUNING, typical
from ..loops import EMPTY, is_array
from .versions import NeedsAll, Versions

SMALL = 4096  # elements, which are quicker to copy
LONG_ROW = 1024  # a page takes all of a last axis that is no longer
LARGE = 1 << 20  # what an unknown size of the input is taken to be
COST = 4  # of looking a page up, or of paging an element in and out, where a plain copy takes 1


def page_writes(module: Module) -> Module:
    main = module.main
    held = (b.result for b in main.body.bindings if b.op in (ops.constant, field))
    if not any(b.op in (ops.update, ops.add_at) for b in main.body.walk()):
        return module
    for x in filter(is_array, (*main.params, *held)):
        if _guess(x, x.type.size) > SMALL and (pager := _pager_for(x, main.body)):
            with Builder(module.functions):
                main = settle_names(replace(main, body=pager.page_on_demand(main.body, main.name)))
    is_same = main is module.main
    return module if is_same else module.replace(functions={**module.functions, main.name: main})


def _pager_for(x: Var, body: Block) -> _Pager | None:
    try:
        versions = Versions(x, body)
    except NeedsAll:
        return None
    writes = [b for b in versions.accesses if b.op is not ops.index]
    entries = zip(*(filter(None, b.attrs["key"]) for b in writes))
    axes = [k for k, used in enumerate(entries) if set(used) != {whole(x.type.shape[k])}]
    if axes[1:] and axes[-1] == x.type.ndim - 1 and _guess(x, x.type.shape[-1]) <= LONG_ROW:
        axes.pop()
    pager = _Pager(versions, axes)
    return pager if axes and versions.columns and pager.cost() < _guess(x, x.type.size) else None


def _guess(x: Var, size: Size) -> int:
    return typical(substitute_size(size, dict.fromkeys(leaves_of(x.type.size), LARGE)))


class Paged(NamedTuple):
    """What stands for a version of the input."""

    rows: Value  # of the input's type, with contents in the pages that are present
    pages: Value  # the numbers of those come first in here
    places: Value  # and by its number, where in there each of them is
    present: Value  # how many they are


class _Pager:
    """A page is all that has one position on the `axes`."""

    def __init__(self, versions: Versions, axes: list[int]) -> None:
        self.versions, self.axes, self.x = versions, axes, Value(versions.first)
        self.extents = [self.x.shape[axis] for axis in axes]
        self.page_shape = tuple(n for k, n in enumerate(self.x.shape) if k not in axes)

    def key_of_pages(self, access: Binding) -> Key:
        """It selects one element of each page that the access touches."""
        entries = enumerate(filter(None, access.attrs["key"]))
        return tuple(
            e._replace(size=minimum(e.size, 1)) if e is not TAKE and k not in self.axes else e
            for k, e in entries
        )

    def cost(self) -> int:
        """A read is taken to come back to the same pages, and a write to move on."""
        total: Size = 0
        for access, loops in self.versions.accesses.items():
            counts = (
                size_of_atom(b.operands[0]) if b.op is for_loop else TUNING.typical_size
                for b in loops
            )
            times, types = product(counts), [i.type for i in _indices(access)]
            pages = product(layout(self.x.type, types, self.key_of_pages(access)).shape)
            moved = product(self.page_shape) * (1 if access.op is ops.index else times)
            total += _guess(self.versions.first, pages * (times + moved))
        return COST * typical(total)

    def page_on_demand(self, body: Block, function: str) -> Block:
        """y = x.copy(); for ...: y[i] = v   →   copy only the rows of x that are used"""
        with current().block() as bindings:
            self.run(body, None)
        gone, kept = set(body.bindings).difference(bindings), set(body.bindings)
        before, after = (
            (b for b in body.bindings if b in gone),
            (b for b in bindings if b not in kept),
        )
        record(self.page_on_demand, function, list(before), list(after))
        return Block(body.params, tuple(bindings), body.results)

    def run(self, block: Block, paged: Any) -> Any:
        """Emits its bindings. Until one needs them, there are no pages."""
        versions = self.versions
        for old in block.bindings:
            with current().at(old.origin):
                if old in versions.accesses:
                    paged = self.access(old, paged or self.no_pages())
                elif old in versions.columns:
                    paged = self.carry(old, paged or self.no_pages())
                elif old is versions.effect:
                    self.store(old, paged)
                else:
                    current().append(old)
        return paged

    def no_pages(self) -> Paged:
        numbers = Tensor((product(self.extents),), np.int64)
        rows, pages, places = (emit(EMPTY, [t])[0] for t in (self.x.type, numbers, numbers))
        return Paged(rows, pages, places, value(0))

    def access(self, old: Binding, paged: Paged) -> Paged:
        shape, position = addressing(self.x, _indices(old), self.key_of_pages(old))

        def nest(at: list[Value], paged: Sequence[Value]) -> Sequence[Value]:
            if len(at) == len(shape):
                return self.fetch(position(*at), Paged(*paged))
            if shape[len(at)] == 1:
                return nest([*at, value(0)], paged)
            return repeat(shape[len(at)], paged, lambda i, *carried: nest([*at, i], carried))

        paged = Paged(*nest([], paged))
        current().append(replace(old, operands=(paged.rows.atom, *old.operands[1:])))
        return paged if old.op is ops.index else paged._replace(rows=Value(old.result))

    def fetch(self, element: list[Any], paged: Paged) -> list[Value]:
        """Makes the page of that element present."""
        rows, pages, places, present = paged
        page = value(0)
        for axis, extent in zip(self.axes, self.extents):
            page = page * extent + element[axis]
        place = load(places, page)
        is_listed = (place >= 0) & (place < present)
        is_present = select(
            is_listed, lambda: load(pages, ops.weaken(place)) == page, lambda: np.False_
        )

        def copied(*within: Value) -> list[Value]:
            rest = iter(within)
            at = [value(i) if k in self.axes else next(rest) for k, i in enumerate(element)]
            return [*at, load(self.x, *at)]

        def added() -> list[Value]:
            return [
                scatter(rows, self.page_shape, copied, "set"),
                scatter(pages, (), lambda: [present, ops.cast(page, np.int64)], "set"),
                scatter(places, (), lambda: [page, ops.cast(present, np.int64)], "set"),
                present + 1,
            ]

        return branch(is_present, lambda: paged, added)

    def carry(self, old: Binding, paged: Paged) -> Paged:
        """A branch or a loop hands on the pages, in place of any version."""
        column, is_loop = self.versions.columns[old], old.op is not if_

        def exchanged(items: tuple[Any, ...], new: Sequence[Value]) -> tuple[Any, ...]:
            kept = (x for k, x in enumerate(items, -len(items)) if k != column)
            return *kept, *(x.atom for x in new)

        blocks = []
        for block in old.blocks:
            inner = _variables(paged) if is_loop else paged
            with current().block() as bindings:
                end = self.run(block, inner)
            params = exchanged(block.params, inner) if is_loop else ()
            blocks.append(Block(params, tuple(bindings), exchanged(block.results, end)))
        operands = exchanged(old.operands, paged) if is_loop else old.operands
        results = exchanged(old.results, after := _variables(paged))
        current().append(replace(old, results=results, operands=operands, blocks=tuple(blocks)))
        return after

    def store(self, old: Binding, paged: Paged) -> None:
        numbers = paged.pages[: value(maximum(ops.as_size(paged.present), 0))]
        indices: list[Value] = []
        for extent in reversed(self.extents[1:]):
            numbers, indices = numbers // extent, [numbers % extent, *indices]
        key = tuple(TAKE if k in self.axes else whole(n) for k, n in enumerate(self.x.shape))
        text = ", ".join("{}" if entry is TAKE else ":" for entry in key[: self.axes[-1] + 1])
        statement = old.attrs["statement"].removesuffix(WHOLE) + f"[{text}] = {{}}"
        attrs = {name: x for name, x in old.attrs.items() if name != "was"} | {
            "statement": statement
        }
        operands = numbers, *indices, ops.index(paged.rows, numbers, *indices, key=key)
        current().append(replace(old, operands=tuple(x.atom for x in operands), attrs=attrs))


def _indices(access: Binding) -> list[Value]:
    return list(map(Value, access.operands[1 if access.op is ops.index else 2 :]))


def _variables(like: Paged) -> Paged:
    return Paged(*(Value(Var(x.type, name)) for x, name in zip(like, Paged._fields)))
