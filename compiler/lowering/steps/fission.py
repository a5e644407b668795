"""Making a nest perfect, so that `reorder` can take a loop past what stands beside it.

    for j:                              for j_start: c[j_start] = 0
        total = 0                       for j:
        for k: total += f(j, k)    →        for k: c[j] += f(j, k)
        c[j] = total

A total that lived in a register moves to memory (scalar expansion). Then what comes before the
loop and what comes after it get nests of their own (loop fission). Both keep every dependence,
since different iterations of a kernel share nothing but sums.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Collection
from typing import Literal, NamedTuple

from ...errors import ScheduleError
from ...ir.nodes import Atom, Binding, Block, Var, const
from ...ir.polynomials import size_of
from ...ir.sizes import maximum
from ...ir.substitute import Substitution
from ...ir.types import Tensor
from ...kernels.evaluate import identity_of
from ...rewrite.dead_code import needed_for
from ..access import indices_of, walk
from ..loops import LOOP, STORE, empty, is_array, store, with_bodies, written
from ..schedule.nests import load
from .dependence import called
from .names import name_of
from .step import Kernel, extent_of, index_of, path_to, rewritten

Phase = Literal["start", "main", "rest"]


class Parts(NamedTuple):
    before: list[Binding]
    main: Binding
    after: list[Binding]


def set_apart(nest: Kernel, name: str) -> Parts:
    """Cuts the nest in three, of which the middle one holds that loop and nothing beside it."""
    arrays, top = [], nest.root
    if nest.find(name).results:
        *arrays, top = _with_totals_in_memory(nest, nest.find_plain(name))
    path = path_to(nest.at(top).find(name), top)
    phases: tuple[Phase, ...] = ("start", "main", "rest")
    start, main, rest = (_part(path, phase) for phase in phases)
    _refuse_shared_values(path, [*start, *main, *rest])
    if not main:
        raise ScheduleError(f"nothing uses what `{name}` computes")
    names = [name_of(each) for each in path if each.op is LOOP]
    before = [copied(nest, each, names, "start") for each in start]
    return Parts([*arrays, *before], main[0], [copied(nest, x, names, "rest") for x in rest])


def _with_totals_in_memory(nest: Kernel, loop: Binding) -> list[Binding]:
    """total += f(k)  →  c[j] += f(k). Gives the new arrays, and then the nest."""
    around, (block,), origin = nest.around(loop), loop.blocks, loop.origin
    outer = [each for each in around if each.op is LOOP]
    arrays, starts, updates, ends, gone = [], [], [], [], []
    for total, how, term in zip(loop.results, loop.attrs["combine"], block.results):
        if target := _only_store(nest, around[-1], total, how):
            gone.append(target)
        else:
            shape = tuple(maximum(extent_of(each), 0) for each in outer)
            array = Var(Tensor(shape, total.type.dtype), "totals")
            position = [size_of(index_of(each)) for each in outer]
            target = store(array, total, position, origin)
            arrays.append(empty(array, origin))
            ends.append(dataclasses.replace(load(array, position, origin), results=(total,)))
        if not target.attrs["combine"]:
            starts.append(_storing(target, const(identity_of(how, total.type.dtype))))
        collides = (*target.attrs.get("collides", ()), size_of(index_of(loop)))
        updates.append(_storing(target, term).with_attrs(combine=how, collides=collides))
    body = Block(block.params, (*block.bindings, *updates), ())
    new = dataclasses.replace(loop.with_attrs(combine=()), results=(), blocks=(body,))
    changes = {loop: [*starts, new, *ends]} | {each: list[Binding]() for each in gone}
    return [*arrays, *rewritten(nest.root, changes.get)]


def _storing(like: Binding, item: Atom) -> Binding:
    new = store(like.operands[0], item, indices_of(like), like.origin)  # type: ignore[arg-type]
    return new.with_attrs(**{"collides": (), **like.attrs})


def _only_store(nest: Kernel, parent: Binding, total: Var, how: str) -> Binding | None:
    """The store that is the total's only use, if the sum can be taken in its place."""
    (block,) = [each for each in parent.blocks if total in each.defined()]
    match [each for each in block.bindings if total in each.reads]:
        case [user] if user.op is STORE and total not in block.results:
            indices = {index for each in walk(nest.root) for b in each.blocks for index in b.params}
            known = all(x is total or x in indices or x in nest.root.reads for x in user.reads)
            is_plain = not user.attrs["scattered"] and user.attrs["combine"] in (None, how)
            if known and is_plain and user.operands[1] is total:
                return user
    return None


def _part(path: list[Binding], phase: Phase) -> list[Binding]:
    """The path's loops around what belongs to one phase, and the arithmetic that it needs."""
    parent, *inside = path
    if not inside:
        return [parent] if phase == "main" else []
    is_last, blocks = phase == "rest", []
    for block in parent.blocks:
        body = list(block.bindings) if is_last else []
        if inside[0] in block.bindings:
            place = block.bindings.index(inside[0])
            earlier = [x for x in block.bindings[:place] if phase == "start" or not written(x)]
            body = [*earlier, *_part(inside, phase), *body[place + 1 :]]
        results = block.results if is_last else ()
        blocks.append(Block(block.params, needed_for(results, body), results))
    new = dataclasses.replace(parent, blocks=tuple(blocks), results=parent.results * is_last)
    new = new.with_attrs(combine=()) if parent.op is LOOP and not is_last else new
    return [new] if new.results or any(each.op is STORE for each in walk(new)) else []


def _refuse_shared_values(path: list[Binding], parts: list[Binding]) -> None:
    """Arithmetic is done again in each part. An array or a total would have to be handed on."""
    on_path = {each.id for each in path}
    made = Counter(
        var
        for part in parts
        for each in walk(part)
        for var in each.results
        if each.id not in on_path and (each.op is LOOP or is_array(var))
    )
    missing = (var for part in parts for var in part.uses if var not in path[0].reads)
    for var in (*missing, *(var for var, count in made.items() if count > 1)):
        what = called(var) if is_array(var) else "a total"
        problem = f"each iteration of `{name_of(path[0])}` makes {what} that its inner loops share"
        raise ScheduleError(problem, f"`{name_of(path[-1])}` cannot go outside it.")


def copied(kernel: Kernel, nest: Binding, names: Collection[str], suffix: str) -> Binding:
    """The nest with variables of its own, in which those loops are called `j_rest` and so on."""

    def visit(binding: Binding) -> Binding:
        if binding.op is LOOP and name_of(binding) in names:
            name = kernel.names.fresh(f"{name_of(binding)}_{suffix}")
            is_flat = "flat_name" in binding.attrs
            which = {"flat_name": name} if is_flat else {"index_names": (name,)}
            binding = binding.with_attrs(**which)
        return with_bodies(binding, [map(visit, block.bindings) for block in binding.blocks])

    return visit(dataclasses.replace(Substitution(fresh=True).binding(nest), results=nest.results))
