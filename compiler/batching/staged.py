"""`vmap` of a Python function, emitted in the middle of a capture.

The function is traced once, on variables that stand for one example of each mapped array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import ArgumentError, ShapeError
from ..ir.builder import current
from ..ir.names import identifier
from ..ir.nodes import Block, Var, type_of
from ..ir.op import value
from ..ir.polynomials import Size
from ..ir.pytrees.trees import tree_refill
from ..ir.substitute import splice
from ..ir.types import Tensor
from ..ir.value import Value
from ..ops.batching import Mapped
from ..ops.checks import plainly_differ, simplest, size_advice
from .axes import Leaf, with_axes
from .loops import one_by_one, row
from .mapping import has_own_sizes, map_block

Argument = tuple[str, Any, Any]  # its name, its value and its axes


def is_numeric(x: Any) -> bool:
    if isinstance(x, Value):
        return isinstance(x.type, Tensor)
    return isinstance(x, (int, float, np.number, np.bool_, np.ndarray))


def has_axes(x: Any) -> bool:
    return is_numeric(x) and getattr(x, "ndim", 0) > 0


def _mapped_leaves(name: str, tree: Any, axes: Any) -> list[Leaf]:
    """Beside mapped arrays, a Python number is a setting, such as a model's count of layers."""
    leaves = list(with_axes(axes, tree, name, "in_axes"))
    has_arrays = any(x.axis is not None and has_axes(x.value) for x in leaves)

    def is_setting(x: Any) -> bool:
        is_pythons = x.type.weak if isinstance(x, Value) else type(x) in (bool, int, float)
        return has_arrays and is_pythons

    return [
        x if is_numeric(x.value) and not is_setting(x.value) else x._replace(axis=None)
        for x in leaves
    ]


def _batches(leaves: Sequence[Leaf]) -> tuple[Size, list[Value]]:
    """The number of examples, and each mapped array with them along its first axis."""
    if not leaves:
        advice = "At least one array needs an axis in `in_axes`, along which the examples lie."
        raise ArgumentError("`vmap` has nothing to map over", advice)
    arrays = [value(x.value) for x in leaves]
    moved = [np.moveaxis(a, x.position(a.ndim, "in_axes"), 0) for a, x in zip(arrays, leaves)]
    sizes = [x.shape[0] for x in moved]
    size = simplest(sizes)
    first = leaves[sizes.index(size)]
    for leaf, n in zip(leaves, sizes):
        if plainly_differ(n, size):
            problem = (
                f"`vmap` needs as many examples of each argument, but `{first.path}` has {size} "
                f"along axis {first.axis}, and `{leaf.path}` has {n} along axis {leaf.axis}"
            )
            advice = "Give None in `in_axes` for an argument that all the examples share."
            raise ShapeError(problem, advice + size_advice(n, size))
    return size, [ops.conform(x, (size, *x.shape[1:])) for x in moved]


def _placed(leaf: Leaf, y: Mapped) -> Value:
    if leaf.axis is not None:
        return np.moveaxis(y.repeated(), 0, leaf.position(y.type.ndim + 1, "out_axes"))
    if y.is_batched:
        problem = f"`out_axes` gives None for `{leaf.path}`, but it differs between the examples"
        raise ArgumentError(problem, "None is for a result that reads no mapped argument.")
    return y.value


def _as_a_loop(block: Block, size: Size, batches: Sequence[Value]) -> list[Mapped]:
    def body(example: Value) -> list[Value]:
        pairs = zip(batches, block.params)
        return splice(block, [row(x, example, p.type).named(p.name) for x, p in pairs])

    types = [type_of(y) for y in block.results]
    return [Mapped(y, type_, size) for y, type_ in zip(one_by_one(size, types, body), types)]


def map_call(
    fn: Callable[..., Any], arguments: Sequence[Argument], out_axes: Any, as_loop: bool = False
) -> Any:
    """Emits `fn(*values)` for every example. `as_loop` leaves the batching to the pass `Vmap`."""
    leaves = [leaf for argument in arguments for leaf in _mapped_leaves(*argument)]
    mapped = [leaf for leaf in leaves if leaf.axis is not None]
    size, batches = _batches(mapped)
    params = [
        Var(Tensor(x.shape[1:], x.dtype), identifier(f"{leaf.path}_i"))
        for x, leaf in zip(batches, mapped)
    ]
    fresh = map(Value, params)
    one = (leaf.value if leaf.axis is None else next(fresh) for leaf in leaves)
    with current().block() as bindings:
        output = fn(*tree_refill([tree for _, tree, _ in arguments], one))
        ends = list(with_axes(out_axes, output, "result", "out_axes"))
        numeric = [leaf for leaf in ends if is_numeric(leaf.value)]
        results = tuple(value(leaf.value).atom for leaf in numeric)
    block = Block(tuple(params), tuple(bindings), results)
    stacked = all(leaf.axis is not None for leaf in numeric)
    if as_loop and stacked and not has_own_sizes(block):
        found = _as_a_loop(block, size, batches)
    else:
        found = map_block(block, size, batches, stacked=stacked)
    placed = map(_placed, numeric, found)
    return tree_refill(output, (next(placed) if is_numeric(x.value) else x.value for x in ends))


def map_in_turn(
    fn: Callable[..., Any], arguments: Sequence[Argument], out_axes: Any, loop: Callable[..., Any]
) -> Any:
    """The same, by `loop(size, run)`, which stacks what `run` gives for each example."""
    leaves = [leaf for argument in arguments for leaf in _mapped_leaves(*argument)]
    size, batches = _batches([leaf for leaf in leaves if leaf.axis is not None])

    def run(example: Size) -> Any:
        rows = (x[value(example)] for x in batches)
        one = (leaf.value if leaf.axis is None else next(rows) for leaf in leaves)
        return fn(*tree_refill([tree for _, tree, _ in arguments], one))

    def placed(leaf: Leaf) -> Any:
        if not is_numeric(y := leaf.value):
            return y
        return _placed(leaf, Mapped(y, Tensor(y.shape[1:], y.dtype), size))

    output = loop(size, run)
    return tree_refill(output, map(placed, with_axes(out_axes, output, "result", "out_axes")))
