"""What one launch of a kernel does: its floating-point operations, and the bytes that it moves.

    for i in range(n):
        for k in range(m):
            y[i] += a[i, k] * x[k]        2·n·m operations; n·m + m + n elements

Each arithmetic step on floats is one operation, and a comparison, a selection or a cast is none.
The bytes are the compulsory traffic: each distinct element that is read, and each that is written.

iterations   how often a statement runs, and which elements it reaches
touches      the order in which it starts to reach them
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.interpreter import evaluate_size
from compiler.ir.nodes import Binding, Var, leaves_in, type_of
from compiler.ir.polynomials import Symbol
from compiler.ir.structured import if_
from compiler.kernels.ops import LOAD

from ..access import indices_of, walk
from ..loops import LOOP, PRODUCT, STORE
from ..memory.buffers import ASSIGN
from .iterations import Nest, distinct_elements


@dataclass
class Count:
    """Each figure is filed under the binding that it comes from."""

    flops: Counter[Binding] = field(default_factory=Counter)
    # The same in additions' time: an `exp` is one operation, and takes as long as 24.
    weighted: Counter[Binding] = field(default_factory=Counter)
    bytes: Counter[Binding] = field(default_factory=Counter)
    exact: bool = True  # unless data decide how often something runs, or what it reads

    def add(self, other: Count, times: int) -> None:
        for name in ("flops", "weighted", "bytes"):
            getattr(self, name).update({b: n * times for b, n in getattr(other, name).items()})
        self.exact &= other.exact


def is_arithmetic(binding: Binding) -> bool:
    moves = (ops.astype, ops.where, ops.alias)
    is_step = binding.op.dtypes is not None and binding.op not in moves
    return is_step and binding.result.type.is_float


def has_cost(binding: Binding) -> bool:
    """Of a binding outside the kernels. The loops and calls around it have none of their own."""
    return binding.op in (LOOP, PRODUCT, ASSIGN, LOAD, STORE) or is_arithmetic(binding)


def deciding_sizes(binding: Binding) -> list[Any]:
    """The symbols and integer variables outside it on which its count depends."""
    needed = {leaf for var in binding.uses for leaf in var.size_leaves}
    for each in reversed(list(walk(binding))):
        if each.op is LOOP:
            needed.update(leaves_in((each.attrs["shape"], each.attrs["start"])))
        elif each.op is if_ or (each.op is not LOAD and not needed.isdisjoint(each.results)):
            needed.update(leaves_in(each.operands))
    return [leaf for leaf in binding.reads if leaf in needed and _is_whole_number(leaf)]


def _is_whole_number(leaf: Any) -> bool:
    return isinstance(leaf, Symbol) or (not leaf.type.shape and not leaf.type.is_float)


def count(binding: Binding, sizes: Mapping[Any, int]) -> Count:
    """For one run of a binding that `has_cost`, given the values of its `deciding_sizes`."""
    # Any other integer only shifts an index, as `t` does in `x[t, j]`.
    known = {leaf: sizes.get(leaf, 0) for leaf in binding.reads if _is_whole_number(leaf)}
    found = Count()
    if binding.op is ASSIGN:
        type_ = type_of(binding.operands[0])
        found.bytes[binding] = 2 * type_.dtype.itemsize * math.prod(_shape(type_, known))
        return found
    accesses: dict[Any, list[tuple[Binding, Nest]]] = defaultdict(list)
    for each, nest in _statements([binding], Nest(known)):
        if steps := _steps(each):
            times, exact = nest.iterations
            found.flops[each] += len(steps) * times
            found.weighted[each] += sum(steps) * times
            found.exact &= exact
        if each.op in (LOAD, STORE) and each.operands[0] in binding.reads:
            accesses[each.operands[0]].append((each, nest))
    for array, own in accesses.items():
        for group in filter(None, _reads_and_writes(own)):
            reached = [(indices_of(access), nest) for access, nest in group]
            elements, exact = distinct_elements(_shape(array.type, known), reached)
            found.bytes[group[0][0]] += elements * array.type.dtype.itemsize
            found.exact &= exact
    return found


def _shape(type_: Any, known: Mapping[Any, int]) -> tuple[int, ...]:
    return tuple(max(int(evaluate_size(size, known)), 0) for size in type_.shape)


def _statements(bindings: Iterable[Binding], nest: Nest) -> Iterator[tuple[Binding, Nest]]:
    """Each with the nest that it runs in. A loop adds to its totals in each of its iterations."""
    for binding in bindings:
        if binding.op is LOOP:
            inner = nest.inside(binding)
            yield from _statements(binding.blocks[0].bindings, inner)
            yield binding, inner
        elif binding.op is if_:
            for block, side in zip(binding.blocks, (True, False)):
                yield from _statements(block.bindings, nest.when(binding.operands[0], side))
        elif binding.op is PRODUCT:
            yield from _statements(binding.blocks[0].bindings, nest)
            for epilogue in binding.blocks[1:]:  # as if the whole product were one tile
                corner = 0, binding.attrs["rows"].size, 0, binding.attrs["columns"].size
                tile = nest.given(dict(zip(epilogue.params, corner)))
                yield from _statements(epilogue.bindings, tile)
        else:
            nest.definitions.update(dict.fromkeys(binding.results, binding))
            yield binding, nest


def _steps(binding: Binding) -> list[int]:
    """The cost of each operation that it does."""
    if binding.op is LOOP:
        return [1 for total in binding.results if total.type.is_float]
    if binding.op is STORE:
        return [1] * bool(binding.attrs["combine"] and type_of(binding.operands[0]).is_float)
    return [binding.op.cost] * is_arithmetic(binding)


def _reads_and_writes(accesses: list[tuple[Binding, Nest]]) -> list[list[tuple[Binding, Nest]]]:
    """What a kernel reads back after it has set it does not come from memory."""

    def sets(access: Binding) -> bool:
        return access.op is STORE and not access.attrs["combine"]

    reads = [] if sets(accesses[0][0]) else [x for x in accesses if not sets(x[0])]
    return [reads, [x for x in accesses if x[0].op is STORE]]


def dtype_of(found: Count) -> np.dtype:
    """The type in which most of the arithmetic is done."""
    time: Counter[np.dtype] = Counter()
    for binding, amount in found.weighted.items():
        floats: list[Var] = [x for x in (*binding.results, *binding.uses) if x.type.is_float]
        time[floats[0].type.dtype] += amount
    return max(time, key=time.__getitem__, default=np.dtype(float))
