"""A kernel as ordinary loops, for a body that is more than scalar arithmetic and loads.

    y = compute((n,), lambda i: f(i))     →     y = zeros(n);  for i in range(n): y[i] = f(i)

Loops take any op and have a gradient of their own, so this is also how a kernel is differentiated
when its index map has no inverse: the adjoint of each read is then a scatter.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..ir.builder import current
from ..ir.nodes import Binding, Block, type_of
from ..ir.op import OPS, value
from ..ir.structured import repeat, trace
from ..ir.substitute import Substitution
from ..ir.value import Value
from ..kernels.evaluate import COMBINE, identity_of
from ..kernels.ops import COMPUTE, LOAD, result_type
from .casts import cast
from .checks import require
from .indexing import OUT_OF_BOUNDS, index, update
from .keys import TAKE, whole
from .shapes import expand


def as_loops(kernel: Binding, copy: Substitution | None = None) -> list[Value]:
    """Emits loops that compute the kernel's results."""
    copy = copy or Substitution(fresh=True)
    (body,), shape = kernel.blocks, copy.inside(kernel.attrs["shape"])
    wanted = kernel.attrs["combine"]
    # A chain of `np.maximum` would not share a tie equally, so such elements are collected first.
    combines = [None if how in ("max", "min") else how for how in wanted]

    def nest(indices: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        if len(indices) < len(shape):
            return repeat(shape[len(indices)], totals, lambda i, *ys: nest([*indices, i], ys))
        elements = _copy_block(body, indices, copy)
        return [_put(*parts, indices) for parts in zip(totals, elements, combines)]

    elements = (copy.inside(type_of(x)) for x in body.results)
    types = [result_type(shape, how, element) for how, element in zip(combines, elements)]
    starts = [
        expand(identity_of(how or "sum", t.dtype), t.shape) for t, how in zip(types, combines)
    ]
    axes = tuple(range(len(shape)))
    return [
        y if how == want else OPS[want](y, axis=axes, keepdims=False)
        for y, how, want in zip(nest([], starts), combines, wanted)
    ]


def _put(total: Value, element: Value, combine: str | None, indices: Sequence[Value]) -> Value:
    if combine:
        return COMBINE[combine](total, element)
    key = (TAKE,) * len(indices) + tuple(map(whole, element.shape))
    return update(total, cast(element, total.dtype), *indices, key=key)


def _copy_block(block: Block, args: Sequence[Value], copy: Substitution) -> list[Value]:
    builder = current()
    copy.mapping.update(zip(block.params, [arg.atom for arg in args]))
    for binding in block.bindings:
        with builder.at(binding.origin):
            if binding.op is COMPUTE:
                results = as_loops(binding, copy)
            elif binding.op is LOAD:
                results = [_read(*map(value, copy.atoms(binding.operands)))]
            else:
                blocks = tuple(_copy_nested(inner, copy) for inner in binding.blocks)
                builder.append(copy.binding(binding, blocks))
                continue
        copy.mapping.update(zip(binding.results, [x.atom for x in results]))
    return list(map(Value, copy.atoms(block.results)))


def _copy_nested(block: Block, copy: Substitution) -> Block:
    return trace(map(copy.define, block.params), lambda *args: _copy_block(block, args, copy))


def _read(x: Value, *indices: Any) -> Value:
    for axis, i in enumerate(indices):
        if (ok := i >= 0).constant is not True:  # unlike NumPy's, a kernel's indices never wrap
            message = OUT_OF_BOUNDS.format(axis=axis)
            ok = ok if ok.constant is None else cast(i, "int64") >= 0
            require(ok, message, i, x.shape[axis], error="index")
    return index(x, *indices, key=(TAKE,) * len(indices))
