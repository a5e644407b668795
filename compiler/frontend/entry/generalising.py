"""What keeps changing from call to call stops being a constant, so that one build serves them all.

    f(x, 3); f(x, 4); f(x, 5)                  the int is an input
    f(x[:3]); f(x[:4]); f(x[:5])               the length is symbolic
    f([7, 1]); f([2, 9, 4]); f([5, 5, 8, 0])   the list is data, as a long one is from the start

Each has a key. If the capture then fails, `jit` tries again with that key among the fixed ones.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

from compiler.ir.names import Namer
from compiler.ir.polynomials import Size, leaves_of, symbol
from compiler.ir.pytrees.packing import Packed, packed
from compiler.ir.pytrees.trees import split, tree_leaves
from compiler.ir.signatures import all_sizes
from compiler.ir.types import INT, StaticType, Tensor, TupleType, Type

from ..arrays.outside import LONG
from ..state.guards import LENGTHS, Guards, SeenValues, lengths_before_symbolic
from ..state.limits import MAX_INPUTS, MAX_SUSPECTS, MAX_UNROLLED
from .parameters import Parameter

MAX_SAMPLES = 64
MAX_DEPTH = 8  # at which a list is looked for

Key = tuple[Hashable, ...]


class Lists:
    """Packs the lists of one call that are data."""

    def __init__(self, history: SeenValues | None, fixed: Collection[Hashable] = ()) -> None:
        self.history, self.fixed = history, fixed
        self.found: list[Key] = []
        self.shapes: dict[Key, tuple[int, ...]] = {}  # of all that could be packed
        self.visits = itertools.count()  # nothing has checked yet that the trees end

    def __call__(self, p: Parameter) -> Any:
        return p.value if p.annotation else self.within(p.value, (p.name,))

    def within(self, x: Any, path: Key) -> Any:
        parts = split(x) if len(path) < MAX_DEPTH else None
        if (
            parts is None
            or parts[0].is_table
            or type(x) is Packed
            or next(self.visits) > MAX_INPUTS
        ):
            return x
        if (columns := packed(x)) is not None:
            self.shapes[path] = max((column.shape for column in columns.values()), key=len)
            if self.is_data(columns, (*path, "items")):
                self.found.append((*path, "items"))
                return columns
        if len(parts[1]) > MAX_INPUTS:
            return x
        items = [self.within(item, (*path, k)) for k, item in enumerate(parts[1])]
        return x if all(a is b for a, b in zip(items, parts[1])) else parts[0].build(items)

    def is_data(self, columns: Packed, key: Key) -> bool:
        if key in self.fixed or (self.history and key in self.history.fixed):
            return False
        if "mixed" in tree_leaves(columns.layout):  # its integers would come back as floats
            return len(columns[0]) > MAX_UNROLLED
        if _is_long(columns):
            return True
        # All that would be a constant of the build: floats are inputs anyway.
        are_constants = (
            x.dtype.kind != "f" and columns.layout != "numpy" for x in columns.values()
        )
        seen = [x.tobytes() if y else x.shape for x, y in zip(columns.values(), are_constants)]
        return self.history is not None and self.history.varies(key, hash(tuple(seen)))


def suspects_among(keys: Sequence[Key]) -> list[list[Key]]:
    """The lists to take item by item after a failure: each one alone, and then all."""
    singles = [[key] for key in keys] if 1 < len(keys) <= MAX_SUSPECTS else []
    return [*singles, list(keys)] if keys else []


def _is_long(columns: Packed) -> bool:
    return sum(column.size for column in columns.values()) > LONG


def holds_short_lists(x: Any) -> bool:
    """Whether there are packed ones, which could have been constants."""
    if type(x) is Packed:
        return not _is_long(x)
    return any(map(holds_short_lists, (split(x) or (None, ()))[1]))


def _leaves(type_: Type, path: Key) -> Iterator[tuple[Key, Type]]:
    """The columns of a list have its path, and so share its length."""
    if not isinstance(type_, TupleType):
        yield path, type_
    for k, field in enumerate(getattr(type_, "fields", ())):
        yield from _leaves(field, _step(type_, path, k))  # type: ignore[arg-type]


def _step(type_: TupleType, path: Key, position: int) -> Key:
    return path if type_.container.kind is Packed else (*path, position)


def _shapes(parameters: Sequence[Parameter], types: Sequence[Type]) -> dict[Key, Any]:
    free = (_leaves(t, (p.name,)) for p, t in zip(parameters, types) if not p.annotation)
    tensors = [(path, x.shape) for path, x in itertools.chain(*free) if isinstance(x, Tensor)]
    return dict(sorted((pair for pair in tensors if pair[1]), key=lambda pair: len(pair[1])))


def _sizes(shapes: dict[Key, Any]) -> dict[Key, int]:
    return {
        (*path, len(shape), k): n for path, shape in shapes.items() for k, n in enumerate(shape)
    }


def note_sizes(
    history: SeenValues, parameters: Sequence[Parameter], types: Sequence[Type], lists: Lists
) -> None:
    sizes = _sizes(lists.shapes | _shapes(parameters, types))
    if sizes not in history.sizes:
        history.sizes = [*history.sizes[: MAX_SAMPLES - 1], sizes]


def _symbolic(shapes: dict[Key, Any], guards: Guards, names: Namer) -> dict[Key, Size]:
    """Axes that have always been equal, or a constant apart, get one symbol."""
    samples, now = guards.history.sizes if guards.history else [], _sizes(shapes)
    groups: dict[tuple[int | None, ...], list[Key]] = defaultdict(list)
    for key, size in now.items():
        offsets = tuple(sample[key] - size if key in sample else None for sample in samples)
        if len(set(offsets) - {None}) >= LENGTHS:
            groups[offsets].append(key)
    found = {}
    for offsets, keys in groups.items():
        largest = max(math.prod(shapes[key[:-2]]) for key in keys)
        is_due = len(set(offsets) - {None}) >= lengths_before_symbolic(largest)
        if is_due and guards.may_vary((*keys[0], "size")):
            n, least = symbol(names.fresh("n")), min(map(now.__getitem__, keys))
            found.update({key: n + (now[key] - least) for key in keys})
    return found


def generalised(
    parameters: Sequence[Parameter], types: Sequence[Type], guards: Guards
) -> list[Type]:
    """The types, with `int` for each integer that changes, and a symbol for each such length."""
    symbols = (str(leaf.name) for size in all_sizes(types) for leaf in leaves_of(size))
    shapes = _shapes(parameters, types)
    sizes = _symbolic(shapes, guards, Namer([*symbols, *(p.name for p in parameters)]))

    def general(type_: Type, path: Key) -> Type:
        if isinstance(type_, TupleType):
            fields = (general(field, _step(type_, path, k)) for k, field in enumerate(type_.fields))
            return TupleType(type_.container, tuple(fields))
        if isinstance(type_, Tensor) and sizes and path in shapes:
            axes = ((*path, len(shapes[path]), k) for k in range(type_.ndim))
            return Tensor(list(map(sizes.get, axes, type_.shape)), type_.dtype)
        is_int = isinstance(type_, StaticType) and type(type_.value) is int
        return INT if is_int and guards.varies(path, type_.value) else type_  # type: ignore[union-attr]

    return [general(type_, (p.name,)) for p, type_ in zip(parameters, types)]
