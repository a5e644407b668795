"""Finds each maximum that cannot affect the result, as the shift in a softmax cannot.

    m → m + c        z - m → (z - m) - c        exp(z - m) → exp(z - m) * exp(-c)

Follow what adding `c` does to each later value: it adds `k * c`, or multiplies by `exp(k * c)`.
If `k` is 0 for everything that outlives the block, the adjoint of `m` is zero.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from compiler import ops
from compiler.ir.nodes import Binding, Block, Var
from compiler.ir.types import Shape
from compiler.ops.keys import TAKE, whole

FARTHEST = 64  # bindings that one shift may pass through


class Shift(NamedTuple):
    added: int  # the value gains `added * c`,
    scaled: int  # or is multiplied by `exp(scaled * c)`
    shape: Shape  # of `c`, with as many axes as the value


def shift_cancels() -> None:
    """f(z - max(z)) does not depend on the maximum, so no gradient goes through it"""


def idle_maxima(block: Block) -> Iterator[Binding]:
    readers: dict[Var, list[int]] = defaultdict(list)
    definitions = {var: binding for binding in block.bindings for var in binding.results}
    for position, binding in enumerate(block.bindings):
        for var in binding.uses:
            readers[var].append(position)
        for inner in binding.blocks:
            yield from idle_maxima(inner)

    def cancels(top: Var) -> bool:
        shifts, seen = {top: Shift(1, 0, top.type.shape)}, set[int]()
        waiting = list(readers[top])
        while waiting and len(seen) < FARTHEST:
            if (position := heapq.heappop(waiting)) in seen:
                continue
            seen.add(position)
            binding = block.bindings[position]
            shift = _through(binding, shifts, definitions)
            if shift is None:
                return False
            if shift.added or shift.scaled:
                shifts[binding.result] = shift
                for reader in readers[binding.result]:
                    heapq.heappush(waiting, reader)
        return not waiting and shifts.keys().isdisjoint(block.results)

    yield from (b for b in block.bindings if b.op in (ops.max, ops.min) and cancels(b.result))


def _through(binding: Binding, shifts: dict[Any, Shift], definitions: dict) -> Shift | None:
    """What the shift does to a binding's result. None if that is neither of the two."""
    if binding.blocks or len(binding.results) != 1 or not hasattr(binding.result.type, "shape"):
        return None
    op, attrs, ndim = binding.op, binding.attrs, binding.result.type.ndim
    given = [shifts.get(x) for x in binding.operands]
    if op.kind == "elementwise":
        shapes = {(1,) * (ndim - len(x.shape)) + x.shape for x in given if x}
        factors = [x[:2] if x else (0, 0) for x in given]
        found = _elementwise(op, *factors) if len(shapes) == 1 and len(given) < 3 else None
        is_float = binding.result.type.is_float
        return Shift(*found, shapes.pop()) if found and is_float else None
    x, *others = given
    if x is None or any(others):
        return None
    before, after = binding.operands[0].type.shape, binding.result.type.shape  # type: ignore[union-attr]
    if op in (ops.sum, ops.max, ops.min):
        if any(x.shape[k] != 1 for k in attrs["axis"]) or (op is ops.sum and x.added):
            return None
        kept = (n for k, n in enumerate(x.shape) if attrs["keepdims"] or k not in attrs["axis"])
        return x._replace(shape=tuple(kept))
    if op is ops.matmul and not x.added and x.shape[-1] == 1 and len(before) == len(after) > 1:
        return x
    if op is ops.index and attrs["key"] == (TAKE, TAKE) and after == before[:1]:
        rows = definitions.get(binding.operands[1])  # `z[np.arange(n), labels]`
        is_each_row = rows and rows.op is ops.iota and rows.result.type.shape == after
        return x._replace(shape=x.shape[:1]) if is_each_row and x.shape[1] == 1 else None
    if op is ops.reshape or (op is ops.index and _keeps_every_entry(binding)):
        sizes = [c for c, n in zip(x.shape, before) if n != 1]
        if [n for n in before if n != 1] == [n for n in after if n != 1]:
            return x._replace(shape=tuple(1 if n == 1 else sizes.pop(0) for n in after))
    return None


def _keeps_every_entry(index: Binding) -> bool:
    """Whether it only adds or drops axes of size 1, as `x[:, None]` does."""
    entries = zip(filter(None, index.attrs["key"]), index.operands[0].type.shape)  # type: ignore[union-attr]
    return all(entry == whole(n) or n == 1 for entry, n in entries)


def _elementwise(
    op: Any, x: tuple[int, ...], y: tuple[int, ...] = (0, 0)
) -> tuple[int, int] | None:
    sign = -1 if op in (ops.subtract, ops.divide) else 1
    match op:
        case ops.add | ops.subtract if not x[1] and not y[1]:
            return x[0] + sign * y[0], 0
        case ops.add | ops.subtract if x == y:
            return 0, x[1]
        case ops.multiply | ops.divide if not x[0] and not y[0]:
            return 0, x[1] + sign * y[1]
        case ops.negative:
            return -x[0], x[1]
        case ops.exp if not x[1]:
            return 0, x[0]
        case ops.log if not x[0]:
            return x[1], 0
    return None
