"""A Jacobian is one sweep, mapped over the unit vectors.

    forward     column j = jvp(f, x, e_j)        as many sweeps as there are inputs
    reverse     row i    = vjp(f, x)(e_i)        as many as there are outputs

The function's own values are the same for every direction, so they are computed once. Where a
batch of all the directions would take too much memory, they go in chunks. Where the function draws
inside a loop, they go one by one, each on a replay of the same draws.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..autodiff.leaves import Derivatives, Masked
from ..autodiff.masks.formulas import where
from ..autodiff.replaying import run_once
from ..autodiff.staged import Traced, floats_of, like, pull, push
from ..errors import ArgumentError, GradientError
from ..ir.builder import current
from ..ir.nodes import Block, index_var, type_of
from ..ir.op import value
from ..ir.polynomials import Size
from ..ir.sizes import at_most
from ..ir.structured import branch, reachable, repeat, trace
from ..ir.substitute import Substitution, splice
from ..ir.types import Tensor
from ..ir.value import Value
from ..ops.indexing import along
from ..ops.keys import Span
from ..rewrite.dead_code import remove_dead
from .chunks import map_in_chunks
from .mapping import has_own_sizes

MODES = ("forward", "reverse")
FEW = 8  # sweeps, which are not worth compiling the other mode for


def require_mode(mode: Any) -> str | None:
    if mode is not None and not (isinstance(mode, str) and mode in MODES):
        advice = 'It is "forward", "reverse", or None for the cheaper of the two.'
        raise ArgumentError(f"{mode!r:.40} is not a mode", advice)
    return mode


def jacobian_of(mode: str | None, traced: Traced) -> Any:
    """For each float of the output, a tree like the inputs of its derivatives by them."""
    if has_own_sizes(traced.block):
        raise GradientError("a Jacobian needs a result whose size does not depend on data")
    inputs, outputs = _types(traced)
    n, m = (sum(t.size for t in types) for types in (inputs, outputs))
    mode = mode or _cheaper(traced.block, n, m)
    if not outputs:
        parts = splice(traced.block, floats_of(traced.inputs))  # none, but it may draw
    elif mode is None:
        parts = branch(value(n) < m, lambda: _by_columns(traced), lambda: _by_rows(traced))
    else:
        parts = _by_columns(traced) if mode == "forward" else _by_rows(traced)
    remaining = iter(parts)
    return like(traced.output, [like(traced.inputs, remaining) for _ in outputs])


def _cheaper(block: Block, inputs: Size, outputs: Size) -> str | None:
    """None if only a call will tell. A registered gradient is written for reverse mode."""
    functions = current().functions
    called = reachable(functions, [b.attrs["callee"] for b in block.walk() if b.op is ops.call])
    bodies = (block, *(functions[name].body for name in called))
    has_rule = any("rule" in b.attrs for body in bodies for b in body.walk())
    if has_rule or outputs == 1 or at_most(outputs + 1, inputs):
        return "reverse"
    if at_most(inputs, outputs):
        return "forward"
    return "reverse" if at_most(outputs, FEW) else "forward" if at_most(inputs, FEW) else None


def _types(traced: Traced) -> tuple[list[Tensor], list[Tensor]]:
    return [x.type for x in traced.block.params], [type_of(y) for y in traced.block.results]


def _spans(types: Sequence[Tensor]) -> list[Span]:
    """Where each array lies, when all are flattened and put end to end."""
    starts = itertools.accumulate((t.size for t in types), initial=0)
    return [Span(start, t.size, 1) for start, t in zip(starts, types)]


def _unit(i: Value, types: Sequence[Tensor]) -> Derivatives:
    """The i-th unit vector. Its zeros are masked, so that they pass on no `0 * inf`."""
    found: Derivatives = []
    for span, type_ in zip(_spans(types), types):
        places = ops.iota(size=span.size).reshape(type_.shape) if type_.shape else np.int64(0)
        here = (places + span.start if span.start != 0 else places) == i
        covers = frozenset(range(-type_.ndim, 0) if len(types) == 1 else ())
        found.append(Masked(ops.cast(here, type_.dtype), where(here, covers=covers).as_strict()))
    return found


def _sweeps(traced: Traced, mode: str) -> list[Value]:
    """What each sweep gives, stacked: along the last axis in forward mode, and else the first."""
    traced = traced._replace(block=Substitution(fresh=True).block(traced.block))
    traced = traced._replace(output=list(map(Value, traced.block.results)))
    types = _types(traced)[mode == "reverse"]
    count = sum(t.size for t in types)

    def sweep(seeds: Derivatives, of: Traced = traced) -> list[Value]:
        return floats_of(push(of, seeds)[1] if mode == "forward" else pull(of, lambda: seeds)[2])

    if count == 1 and len(types) == 1:
        found = sweep([Masked(ops.ones_like(types[0]))])
        return [y.reshape((*y.shape, 1) if mode == "forward" else (1, *y.shape)) for y in found]
    block = remove_dead(trace([index_var(count)], lambda i: sweep(_unit(i, types))))
    axis = -1 if mode == "forward" else 0
    if (stacks := map_in_chunks(block, count, axis)) is not None:
        return stacks
    with run_once(traced.block, floats_of(traced.inputs)) as replayed:

        def fill(i: Value, *stacks: Value) -> list[Value]:
            found = sweep(_unit(i, types), traced._replace(block=replayed))
            return [ops.assign(stack, i, y) for stack, y in zip(stacks, found)]

        empty = [ops.zeros((count, *t.shape), t.dtype) for t in map(type_of, block.results)]
        return [np.moveaxis(stack, 0, axis) for stack in repeat(count, empty, fill)]


def _part(stack: Value, axis: int, span: Span, x: Tensor, y: Tensor) -> Value:
    """The derivative of one output by one input."""
    if span.size != stack.shape[axis]:
        stack = ops.index(stack, key=along(stack.shape, axis, span))
    return ops.cast(stack, x.dtype).reshape((*y.shape, *x.shape))


def _by_columns(traced: Traced) -> list[Value]:
    inputs, outputs = _types(traced)
    return [
        _part(columns, y.ndim, span, x, y)
        for columns, y in zip(_sweeps(traced, "forward"), outputs)
        for span, x in zip(_spans(inputs), inputs)
    ]


def _by_rows(traced: Traced) -> list[Value]:
    (inputs, outputs), stacks = _types(traced), _sweeps(traced, "reverse")
    return [
        _part(rows, 0, span, x, y)
        for span, y in zip(_spans(outputs), outputs)
        for rows, x in zip(stacks, inputs)
    ]
