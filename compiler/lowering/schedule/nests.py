"""From a kernel's formula to the plain loops that compute it.

    y = compute((n,), lambda i: reduce_sum(m, lambda k: x[i, k]))

    y = np.empty((n,))
    for i in range(n):
        total = 0.0
        for k in range(m):
            total += x[i, k]
        y[i] = total

A row that is part of a result is written where it belongs, and read back from there.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from compiler.ir.nodes import (
    Atom,
    Binding,
    Block,
    Origin,
    Var,
    atom_of_size,
    const,
    index_var,
    size_of_atom,
    type_of,
)
from compiler.ir.polynomials import Size, size_of
from compiler.ir.structured import if_
from compiler.ir.types import SCALARS, Shape
from compiler.kernels.evaluate import COMBINE, identity_of
from compiler.kernels.ops import COMPUTE, LOAD
from compiler.ops.elementwise import UFUNCS

from ..loops import empty, is_array, loop, store
from .domains import sort_by_level


class Place(NamedTuple):
    """`array[*prefix]`: where a tensor is kept."""

    array: Var
    prefix: tuple[Size, ...] = ()
    combine: str | None = None  # if the tensor is not kept, but only added to what is there


Places = dict[Atom, Place]  # for the tensors that are not kept in an array of their own


def load(array: Atom, indices: Iterable[Size], origin: Origin) -> Binding:
    item = Var(SCALARS[type_of(array).dtype])
    operands = (array, *map(atom_of_size, indices))
    return Binding((item,), LOAD, operands, {"checked": False}, (), origin)


def compute_loops(binding: Binding, places: Places, starts: Sequence[Size] = ()) -> list[Binding]:
    """The loops of a tidy `compute`. Its first indices run from `starts`, and the others from 0."""
    (block,), origin, shape = binding.blocks, binding.origin, binding.attrs["shape"]
    levels = sort_by_level(block, shape)
    stacked_inside = {
        var
        for each in levels[-1]
        if each.op is COMPUTE
        for var, combine in zip(each.results, each.attrs["combine"])
        if is_array(var) and combine is None
    }
    read_inside = {var for each in block.bindings for var in each.uses}
    before: list[Binding] = []
    after: list[tuple[Place, Atom]] = []
    totals = []
    for result, combine, item in zip(binding.results, binding.attrs["combine"], block.results):
        if not is_array(result):
            totals.append((result, combine, item))
            continue
        if result not in places:
            before.append(empty(result, origin))
        place = places.get(result, Place(result))
        if combine is not None:
            first = const(identity_of(combine, result.type.dtype))
            before += _each_element(place, result.type.shape, first, places, origin)
            place = place._replace(combine=combine)
        else:
            place = place._replace(prefix=place.prefix + binding.attrs["position"])
        kept = place.combine is None
        only_here = block.results.count(item) == 1 and item not in read_inside
        if item in stacked_inside and item not in places and (kept or only_here):
            places[item] = place
        else:
            after.append((place, item))

    bodies = [_lower(level, places) for level in levels]
    for place, item in after:
        bodies[-1] += _each_element(place, type_of(item).shape, item, places, origin)
    return before + _nest(binding, bodies, totals, starts)


def scatter_loops(binding: Binding, places: Places) -> list[Binding]:
    """The loops of a tidy `scatter`, which write into its result."""
    (block,), attrs = binding.blocks, binding.attrs
    *position, item = block.results
    combine = "sum" if attrs["combine"] == "add" else None
    indices = map(size_of_atom, position)
    bodies = [_lower(level, places) for level in sort_by_level(block, attrs["shape"])]
    bodies[-1].append(store(binding.result, item, indices, binding.origin, combine, scattered=True))
    return _nest(binding, bodies, [], ())


def _nest(
    binding: Binding,
    bodies: list[list[Binding]],
    totals: Sequence[tuple[Var, str, Atom]],
    starts: Sequence[Size],
) -> list[Binding]:
    """Wraps each body but the first in its loop. The outermost keeps the binding's id."""
    indices, shape, origin = binding.blocks[0].params, binding.attrs["shape"], binding.origin
    if not indices:
        return bodies[0] + [_only_term(*total, origin) for total in totals]
    combine = tuple(how for _, how, _ in totals)
    items = tuple(item for _, _, item in totals)
    inner: list[Binding] = []
    for k in reversed(range(len(indices))):
        results = tuple(Var(result.type) if k else result for result, _, _ in totals)
        block = Block((indices[k],), (*bodies[k + 1], *inner), items)
        inner = [
            loop(block, shape[k], origin, results, combine, starts[k] if k < len(starts) else 0)
        ]
        items = results
    return [*bodies[0], inner[0].with_id(binding.id)]


def _only_term(result: Var, combine: str, item: Atom, origin: Origin) -> Binding:
    """A reduction over one point. It still starts from its identity: 0.0 + -0.0 is 0.0."""
    first = const(identity_of(combine, result.type.dtype))
    return Binding((result,), UFUNCS[COMBINE[combine]], (first, item), {}, (), origin)


def _lower(bindings: Iterable[Binding], places: Places) -> list[Binding]:
    lowered: list[Binding] = []
    for binding in bindings:
        if binding.op is COMPUTE:
            lowered += compute_loops(binding, places)
        elif binding.op is if_:
            lowered += _branch(binding, places)
        elif binding.op is LOAD and binding.operands[0] in places:
            array, prefix, _ = places[binding.operands[0]]
            operands = (array, *map(atom_of_size, prefix), *binding.operands[1:])
            lowered.append(dataclasses.replace(binding, operands=operands))
        else:
            lowered.append(binding)
    return lowered


def _branch(binding: Binding, places: Places) -> list[Binding]:
    """Each side writes its tensors to arrays that are made before the `if`."""
    origin, blocks = binding.origin, []
    for block in binding.blocks:
        body = _lower(block.bindings, places)
        for result, item in zip(binding.results, block.results):
            if is_array(result):
                body += _each_element(Place(result), result.type.shape, item, places, origin)
        blocks.append(Block((), tuple(body), tuple(x for x in block.results if not is_array(x))))
    scalars = tuple(result for result in binding.results if not is_array(result))
    arrays = [empty(result, origin) for result in binding.results if is_array(result)]
    return [*arrays, dataclasses.replace(binding, results=scalars, blocks=tuple(blocks))]


def _each_element(
    place: Place,
    shape: Shape,
    source: Atom,
    places: Mapping[Atom, Place],
    origin: Origin,
) -> list[Binding]:
    """`place[...] = source`, or `+=` and the like. The source may be a scalar."""
    axes = [(index_var(extent, "j"), extent) for extent in shape]
    indices = tuple(size_of(index) for index, _ in axes)
    body = []
    if isinstance(source, Var) and is_array(source):
        array, prefix, _ = places.get(source, Place(source))
        body.append(load(array, prefix + indices, origin))
        source = body[0].result
    body.append(store(place.array, source, place.prefix + indices, origin, place.combine))
    for index, extent in reversed(axes):
        body = [loop(Block((index,), tuple(body), ()), extent, origin)]
    return body
