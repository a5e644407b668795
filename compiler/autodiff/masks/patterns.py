"""How a mask goes through an op. It depends only on which entries feed which: the op's pattern.

    z = np.sum(x, axis=1)        back: x[i, j] is used if z[i] is
                                 onward: z[i] moves if any x[i, j] does

Each function takes the binding, the position of an operand, and a mask. `back` gives that
operand's mask from the result's, and `onward` gives the result's from that operand's.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...ir.nodes import Atom, Binding, type_of
from ...ir.types import Shape
from ...ir.value import Value
from ...ops.algorithms.sorting import rearranged
from ...ops.indexing import along, is_last_write
from ...ops.keys import Span
from ...ops.shapes import expand
from ..activity import rule_for
from .formulas import ALL, NONE, Mask, any_over, shrunk_to, where
from .places import Place, cleared, part_of, put_at


class Link(NamedTuple):
    """One operand and one result of a binding."""

    binding: Binding
    position: int
    result: int = 0
    so_far: Mask = NONE  # the mask to which this one will be added
    aranges: Collection[Atom] = ()

    @property
    def x(self) -> Shape:
        return type_of(self.binding.operands[self.position]).shape

    @property
    def z(self) -> Shape:
        return self.binding.results[self.result].type.shape


Carry = Callable[[Link, Mask], Mask]


class Pattern(NamedTuple):
    back: Carry
    onward: Carry


def anywhere(mask: Mask, shape: Shape) -> Mask:
    """A scalar mask: whether any entry is real."""
    return shrunk_to(mask, (), shape)


def _as_array(mask: Mask, shape: Shape, change: Callable[[Value], Value]) -> Mask:
    if mask.is_scalar:
        return mask
    return where(change(expand(mask.as_array(), shape))).as_strict(mask.strict)


def _reshaped(mask: Mask, shape: Shape, new: Shape) -> Mask:
    """For shapes that differ only in axes of size 1."""
    shorter, longer = sorted((shape, new), key=len)
    if longer == (1,) * (len(longer) - len(shorter)) + shorter:
        return shrunk_to(mask, new, shape) if new is shorter else mask
    return _as_array(mask, shape, lambda array: ops.reshape(array, shape=new))


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if k - len(shape) in axes else n for k, n in enumerate(shape))


# Moves, such as a transpose: the op moves the mask, and its rule moves it back.


def _move_back(link: Link, mask: Mask) -> Mask:
    binding = link.binding
    rule: Any = rule_for(binding, 0)
    values = list(map(Value, (binding.result, *binding.operands)))
    return _as_array(mask, link.z, lambda array: rule(array, *values, **binding.attrs))


def _move_onward(link: Link, mask: Mask) -> Mask:
    return _as_array(mask, link.x, lambda array: link.binding.op(array, **link.binding.attrs))


def _sort_onward(link: Link, mask: Mask) -> Mask:
    z, x, axis = link.binding.result, link.binding.operands[0], link.binding.attrs["axis"]
    return _as_array(mask, link.x, lambda array: rearranged(array, Value(z), Value(x), axis))


# Reductions and running sums.


def _reduced_axes(link: Link) -> list[int]:
    return [axis - len(link.x) for axis in link.binding.attrs["axis"]]


def _reduction_back(link: Link, mask: Mask) -> Mask:
    return _reshaped(mask, link.z, _without(link.x, _reduced_axes(link)))


def _reduction_onward(link: Link, mask: Mask) -> Mask:
    axes = _reduced_axes(link)
    return _reshaped(any_over(mask, axes), _without(link.x, axes), link.z)


def _scan(link: Link, mask: Mask, step: int) -> Mask:
    axis = link.binding.attrs["axis"]
    key = (slice(None),) * axis + (slice(None, None, step),)
    return _as_array(mask, link.x, lambda array: np.cumsum(array[key], axis)[key] > 0)


# Products: a row of the left factor feeds a row of the result, and a column of the right a column.


def _as_matrices(link: Link) -> tuple[Shape, Shape, int]:
    """The operand's shape and the result's, if vectors are matrices, and the axis summed over."""
    x, y = (type_of(atom).shape for atom in link.binding.operands)
    x, y = x if len(x) > 1 else (1, *x), y if len(y) > 1 else (*y, 1)
    batch = ops.broadcast_shapes(x[:-2], y[:-2])
    return (x, y)[link.position], (*batch, x[-2], y[-1]), -2 if link.position else -1


def _product_back(link: Link, mask: Mask) -> Mask:
    x, z, axis = _as_matrices(link)
    if len(link.x) == 1:
        return anywhere(mask, link.z)
    mask = any_over(_reshaped(mask, link.z, z), [axis])
    return shrunk_to(mask, _without(x, [axis]), z)


def _product_onward(link: Link, mask: Mask) -> Mask:
    _, z, axis = _as_matrices(link)
    if len(link.x) == 1:
        return anywhere(mask, link.x)
    return _reshaped(any_over(mask, [axis]), z, link.z)


# Linear algebra: each matrix of a stack feeds all that is made from it.


def _batch(link: Link) -> Shape:
    return ops.broadcast_shapes(*(type_of(x).shape[:-2] for x in link.binding.operands))


def each_matrix(link: Link, mask: Mask) -> Mask:
    """The result's mask, with one entry for each matrix and two more axes of size 1."""
    if len(link.z) > len(_batch(link)):
        return any_over(mask, [-1, -2])
    return _reshaped(mask, link.z, (*link.z, 1, 1))


def _matrices_back(link: Link, mask: Mask) -> Mask:
    return shrunk_to(each_matrix(link, mask), (*link.x[:-2], 1, 1), (*_batch(link), 1, 1))


def _matrices_onward(link: Link, mask: Mask) -> Mask:
    mask, batch = any_over(mask, [-1, -2]), _batch(link)
    return mask if len(link.z) > len(batch) else _reshaped(mask, (*batch, 1, 1), batch)


# Subscripts, and the ops that put arrays side by side.


def _place(link: Link) -> Place:
    binding = link.binding
    indices = binding.operands[1 if binding.op is ops.index else 2 :]
    shape = type_of(binding.operands[0]).shape
    return Place(shape, binding.attrs["key"], [*map(Value, indices)], link.aranges)


def _stretch(shape: Shape, axis: int, sizes: Sequence, k: int) -> Place:
    return Place(shape, along(shape, axis, Span(sum(sizes[:k]), sizes[k], 1)))


def _joined_part(link: Link) -> Place:
    axis = link.binding.attrs["axis"]
    sizes = [type_of(x).shape[axis] for x in link.binding.operands[: link.position + 1]]
    return _stretch(link.z, axis, sizes, link.position)


def _split_part(link: Link) -> Place:
    attrs = link.binding.attrs
    return _stretch(link.x, attrs["axis"], attrs["sizes"], link.result)


def _add_back(link: Link, mask: Mask) -> Mask:
    if link.position == 0:
        return mask
    place = _place(link)
    mask = part_of(mask, place)
    if link.binding.op is ops.update and any(i.size != 1 for i in place.indices):
        lasts = is_last_write(Value(link.binding.operands[0]), place.indices, place.key)
        mask = mask & where(lasts).as_strict(mask.strict)
    return shrunk_to(mask, link.x, place.selected)


def _add_onward(link: Link, mask: Mask) -> Mask:
    return put_at(mask, _place(link), link.so_far) if link.position else mask


def _overwriting(carry: Carry) -> Carry:
    return lambda link, mask: carry(link, mask) if link.position else cleared(mask, _place(link))


PATTERNS = {
    "elementwise": Pattern(lambda link, m: shrunk_to(m, link.x, link.z), lambda link, m: m),
    "move": Pattern(_move_back, _move_onward),
    "sort": Pattern(_move_back, _sort_onward),
    "reduction": Pattern(_reduction_back, _reduction_onward),
    "scan": Pattern(functools.partial(_scan, step=-1), functools.partial(_scan, step=1)),
    "product": Pattern(_product_back, _product_onward),
    "matrices": Pattern(_matrices_back, _matrices_onward),
    "read": Pattern(
        lambda link, m: put_at(m, _place(link), link.so_far),
        lambda link, m: part_of(m, _place(link)),
    ),
    "add": Pattern(_add_back, _add_onward),
    "write": Pattern(_overwriting(_add_back), _overwriting(_add_onward)),
    "join": Pattern(
        lambda link, m: part_of(m, _joined_part(link)),
        lambda link, m: put_at(m, _joined_part(link), link.so_far),
    ),
    "split": Pattern(
        lambda link, m: put_at(m, _split_part(link), link.so_far),
        lambda link, m: part_of(m, _split_part(link)),
    ),
    # Of an op that does not say, every entry may feed every other.
    "": Pattern(lambda link, m: anywhere(m, link.z), lambda link, m: anywhere(m, link.x)),
}


def of_contribution(link: Link, mask: Mask) -> Mask:
    """The result's mask in the shape of what the rule gives, before any broadcast is summed."""
    pattern = link.binding.op.pattern
    if pattern == "elementwise":
        return mask
    return each_matrix(link, mask) if pattern == "matrices" else PATTERNS[pattern].back(link, mask)


def selected(binding: Binding, position: int) -> Mask:
    """Where the op takes this operand, if it is one that chooses."""
    if binding.op.selects is None:
        return ALL
    operands, attrs = map(Value, binding.operands), binding.attrs
    test, holds = binding.op.selects(position, Value(binding.result), *operands, **attrs)
    if "axis" in attrs:  # some entry is the extreme
        return where(test, holds, covers=frozenset(axis - test.ndim for axis in attrs["axis"]))
    return where(test, holds)


def union(masks: Sequence[Mask]) -> Mask:
    return functools.reduce(operator.or_, masks, NONE)
