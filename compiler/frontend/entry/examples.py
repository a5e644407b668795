"""A function under `vmap`, as it is called on one example.

Objects cross as records, so that their arrays can be mapped and stacked. A function that changes
something outside itself runs in a loop, where each example finds what the last one left.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.pytrees.records import as_object, link
from compiler.ir.pytrees.trees import Record, split, tree_paths, tree_refill

from ..arrays import operations, writes
from ..arrays.arrays import ARGUMENT, Array, Staged, unwrap, wrap
from ..control import loops
from ..control.branches import Exits
from ..control.sequences import Indexable
from ..python import attributes, calls, objects
from ..state.holders import is_holder, is_object
from ..state.known import UNKNOWN, find
from ..state.limits import MAX_TREE_DEPTH, LimitError
from ..state.slots import force
from ..state.state import capture_state


def with_records(tree: Any) -> Any:
    """A copy in which each object is a record of all its attributes."""
    first: dict[int, tuple[tuple[int, ...], Any]] = {}

    def convert(x: Any, place: tuple[int, ...], in_object: bool) -> Any:
        x = force(x)
        in_object |= is_object(x)
        if in_object and (isinstance(x, Array) or is_holder(x)):
            before, _ = first.setdefault(id(x), (place, x))
            if before is not place:
                return link(place, before)
        if len(place) > MAX_TREE_DEPTH:
            raise LimitError(f"an object is nested more than {MAX_TREE_DEPTH} deep", "Flatten it.")
        parts = split(Record(type(x), attributes.stored(x).items()) if is_object(x) else x)
        if parts is None or parts[0].is_table:
            return x
        return parts[0].build(convert(y, (*place, k), in_object) for k, y in enumerate(parts[1]))

    return convert(tree, (), False)


def with_objects(tree: Any, are_arguments: bool = False) -> Any:
    """The reverse. A change to the copy of an argument would be lost, and so is refused."""
    state = capture_state()

    def adopt(part: Any, made: Any) -> None:
        if made is not part and split(part):
            state.register(made)
            state.arguments.update([id(made)] * are_arguments)

    return as_object(tree, adopt) if _has_records(tree) else tree


def _has_records(tree: Any) -> bool:
    return type(tree) is Record or any(map(_has_records, (split(tree) or (None, ()))[1]))


class OnRecords:
    """`fn`, which takes and gives records."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn

    def __inline__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = {name: with_objects(x, True) for name, x in kwargs.items()}
        return with_records(calls.call(self.fn, [with_objects(x, True) for x in args], given))


def run_open(fn: OnRecords, /, *args: Any, **kwargs: Any) -> Any:
    """As `Hooks.invoke`, but it may change what is outside it, and gives the user's arrays."""
    return calls.call(fn, *wrap((args, kwargs), owner=ARGUMENT))


def in_a_loop(size: Size, run: Callable[[Size], Any]) -> Any:
    """The trees that `run` gives for each example, stacked."""
    ops.require(value(size) > 0, "`vmap` of a function with effects needs at least one example")
    first = run(0)
    leaves = dict(tree_paths(first, "result"))
    stacks = {path: _room_for(x, size) for path, x in leaves.items() if _is_numeric(x)}

    def store(i: Size, tree: Any) -> None:
        found = dict(tree_paths(tree, "result"))
        for path in stacks.keys() | {path for path, x in found.items() if _is_numeric(x)}:
            x, old = found.get(path), leaves.get(path)
            if path in stacks and _is_numeric(x) and _form(x) == _form(old):
                writes.set_item(stacks[path], wrap(i), x)
            elif not (_is_nothing(x) and _is_nothing(old)):  # a cache's gradient may come or go
                raise UnsupportedError(f"`{path}` has another shape or dtype for a later example")

    store(0, first)
    body = loops.Loop(lambda i: store(i, run(i)), Exits(), index_name="example", may_leave=False)
    loops.run_for(Indexable(size - 1, lambda i: i + 1), body, objects.iterate)
    return unwrap(tree_refill(first, (stacks.get(path, x) for path, x in leaves.items())))


def _is_numeric(x: Any) -> bool:
    return isinstance(x, (Staged, int, float, np.number, np.bool_))


def _form(x: Any) -> tuple[Sequence[Size], np.dtype]:
    return value(x).type.shape, value(x).type.dtype


def _room_for(x: Any, size: Size) -> Any:
    shape, dtype = _form(x)
    return operations.apply(np.zeros, (wrap((size, *shape)), dtype))


def _is_nothing(x: Any) -> bool:
    return not _is_numeric(x) or ((found := find(x)) is not UNKNOWN and not np.any(found))
