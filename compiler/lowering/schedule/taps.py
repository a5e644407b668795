"""Seeing a convolution in a sum of shifted products.

    sum(x[i + 0, k] * w[0, k]) + sum(x[i + 1, k] * w[1, k]) + sum(x[i + 2, k] * w[2, k])
    →   sum(x[i + tap, k] * w[tap, k]), over tap and k

A Python loop over the taps leaves one short product for each. As one product with a longer sum,
they need no arrays between them, and their totals stay in registers.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Hashable, Sequence

from compiler import ops
from compiler.ir.nodes import Atom, Binding, Block, Var, atom_of_size, index_var
from compiler.ir.polynomials import Size, size_of, terms_of

from ..access import indices_of
from ..costs import total
from ..loops import with_body
from .products import factors_of

Shift = tuple[int, ...]  # the constant part of each index of both loads


def join_taps(kernel: Binding) -> Binding:
    """a[i] @ b[0] + a[i + 1] @ b[1] + ...  →  one product, with one more axis to sum over"""
    (block,) = kernel.blocks
    if sum(bool(each.blocks) for each in block.bindings) < 2:
        return kernel
    uses = Counter([*(var for each in block.bindings for var in each.uses), *block.results])
    made_by: dict[Atom, Binding] = {var: b for b in block.bindings for var in b.results}
    replaced: dict[Binding, list[Binding]] = {}
    for root in reversed(block.bindings):
        if root.op is not ops.add or root in replaced:
            continue
        adds, terms, pending = [], [], [root]
        while pending:
            adds.append(add := pending.pop())
            for atom in add.operands:
                source = made_by.get(atom) if uses[atom] == 1 else None
                if source and source.op is ops.add and source.result.type == root.result.type:
                    pending.append(source)
                else:
                    terms.append((atom, source))
        replaced |= {add: [add] for add in adds} | _join(root, adds, terms)
    body = tuple(new for old in block.bindings for new in replaced.get(old, [old]))
    return kernel if body == block.bindings else with_body(kernel, body)


def _join(
    root: Binding, adds: list[Binding], terms: list[tuple[Atom, Binding | None]]
) -> dict[Binding, list[Binding]]:
    groups: dict[Hashable, list[tuple[Shift, Binding]]] = {}
    for _, tap in terms:
        if tap and factors_of(tap) and tap.result.type == root.result.type:
            pattern, shift = _pattern(tap)
            groups.setdefault(pattern, []).append((shift, tap))
    group = max([[], *groups.values()], key=len)
    group.sort(key=lambda pair: pair[0])
    grid = _grid([shift for shift, _ in group]) if len(group) > 1 else None
    if grid is None or len({atom for atom, _ in terms}) < len(terms):
        return {}
    taps = [tap for _, tap in group]
    others = [atom for atom, source in terms if source not in taps]
    results = [*(Var(root.result.type) for _ in others), root.result]
    new = [_widened(taps[0], grid, results[0])]
    for atom, before, after in zip(others, results, results[1:]):
        new.append(Binding((after,), ops.add, (before, atom), {}, (), root.origin))
    return {each: [] for each in (*adds, *taps)} | {root: new}


def _pattern(tap: Binding) -> tuple[Hashable, Shift]:
    """What taps of one convolution have in common, and what they do not."""
    summed: dict[object, object] = {index: k for k, index in enumerate(tap.blocks[0].params)}
    loads = factors_of(tap)
    indices = [dict(terms_of(index)) for each in loads for index in indices_of(each)]
    shift = tuple(terms.pop((), 0) for terms in indices)
    moving = tuple(
        frozenset((tuple(summed.get(f, f) for f in term), c) for term, c in terms.items())
        for terms in indices
    )
    return (tuple(each.operands[0] for each in loads), tap.attrs["shape"], moving), shift


def _grid(shifts: Sequence[Shift]) -> list[tuple[int, Shift]] | None:
    """The count and the step of each axis, outermost first, if the sorted shifts form a grid."""
    if len(shifts) == 1:
        return []
    step = tuple(b - a for a, b in zip(*shifts[:2]))

    def moved(start: Shift, steps: int) -> Shift:
        return tuple(x + steps * d for x, d in zip(start, step))

    count = next((k for k, shift in enumerate(shifts) if shift != moved(shifts[0], k)), len(shifts))
    starts = shifts[::count]
    if list(shifts) != [moved(start, k) for start in starts for k in range(count)]:
        return None
    outer = _grid(starts)
    return None if outer is None else [*outer, (count, step)]


def _widened(first: Binding, grid: list[tuple[int, Shift]], result: Var) -> Binding:
    (block,), taps = first.blocks, [index_var(count, "tap") for count, _ in grid]
    moves = iter(zip(*(step for _, step in grid)))

    def widen(index: Size) -> Atom:
        return atom_of_size(
            total([index, *(size_of(tap) * d for tap, d in zip(taps, next(moves)))])
        )

    loads = [
        dataclasses.replace(each, operands=(each.operands[0], *map(widen, indices_of(each))))
        for each in factors_of(first)
    ]
    shape = (*(count for count, _ in grid), *first.attrs["shape"])
    body = Block((*taps, *block.params), (*loads, block.bindings[-1]), block.results)
    attrs = {**first.attrs, "shape": shape}
    return dataclasses.replace(first, results=(result,), attrs=attrs, blocks=(body,))
