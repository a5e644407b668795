"""The example that a program is shown on: the user's values, or seeded random ones for types.

A slider never changes what was given. It is a setting that is applied afterwards:

    x: f64["n", 2] given with 3 rows,  sizes {"n": 5}    →    rows 0, 1, 2, 0, 1
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from compiler.errors import ArgumentError
from compiler.gradcheck.compare import random_cotangent
from compiler.ir.module import Interface
from compiler.ir.polynomials import Symbol, leaves_of
from compiler.ir.pytrees.arguments import bind_arguments
from compiler.ir.pytrees.packing import is_taken_as_arrays, with_arrays
from compiler.ir.pytrees.trees import split, tree_map, tree_paths, tree_refill
from compiler.ir.signatures import all_sizes, solve_symbols
from compiler.ir.sizes import substitute_size
from compiler.ir.types import StaticType, Tensor, TupleType, Type, tree_of_type

MOST_ENTRIES = 50_000_000  # of an array that is drawn or resized
FIRST_SIZE = 5  # Symbols that no value decides get 5, 6, 7...: unequal sizes tell axes apart.


class Input(NamedTuple):
    """One leaf of the arguments. `given` is None where it has to be drawn."""

    path: str
    type: Tensor | StaticType
    given: Any


@dataclass(frozen=True, eq=False)
class Example:
    interface: Interface
    given: tuple[Any, ...]  # values, types, or trees of both; the last ones may be missing
    sizes: Mapping[str, int] = field(default_factory=dict)
    scalars: Mapping[str, float] = field(default_factory=dict)  # by path

    def inputs(self) -> Iterator[Input]:
        names, types = self.interface.names, self.interface.types
        for position, (name, type_) in enumerate(zip(names, types)):
            known = position < len(self.given)
            given = self.given[position] if known else self.interface.defaults.get(name)
            paths = tree_paths(tree_of_type(type_), name)
            for (path, leaf), value in zip(paths, _leaves_like(type_, given)):
                yield Input(path, leaf, value)

    @cached_property
    def natural_sizes(self) -> dict[str, int]:
        """Each symbol's size before any slider moved."""
        shown = [x for x in self.inputs() if isinstance(x.type, Tensor) and x.given is not None]
        lengths = [length for x in shown for length in np.shape(x.given)]
        found = solve_symbols(all_sizes(x.type for x in shown), lengths, {})
        every = (leaf for size in all_sizes(self.interface.types) for leaf in leaves_of(size))
        symbols = [leaf for leaf in dict.fromkeys(every) if isinstance(leaf, Symbol)]
        return {s.name: int(found.get(s, FIRST_SIZE + i)) for i, s in enumerate(symbols)}  # type: ignore[arg-type]

    def current_sizes(self) -> dict[str, int]:
        return {name: self.sizes.get(name, size) for name, size in self.natural_sizes.items()}

    def values(self, positive: bool = False) -> tuple[Any, ...]:
        """One argument for each parameter. With `positive`, floats are drawn between 0 and 1."""
        sizes, leaves = self.current_sizes(), []
        self._refuse_if_vast(sizes)
        for seed, (path, type_, given) in enumerate(self.inputs()):
            if isinstance(type_, StaticType):
                leaves.append(type_.value)
            elif path in self.scalars:
                leaves.append(_scalar(self.scalars[path], type_))
            elif given is None:
                leaves.append(draw(type_, sizes, seed, positive))
            else:
                leaves.append(resize(given, shape_of(type_, sizes)))
        return tree_refill(tuple(map(tree_of_type, self.interface.types)), leaves)

    def cotangent(self, type_: Type) -> Any:
        return random_cotangent(zeros_of(type_, self.current_sizes()))

    def require_fit(self, args: Sequence[Any]) -> None:
        bind_arguments(self.interface, args, {})

    def types(self, axes: Mapping[tuple[str, int], str]) -> tuple[Any, ...]:
        """Those of the arguments, in which these axes of these paths have symbolic sizes."""
        leaves: list[Any] = []
        for path, type_, _ in self.inputs():
            if isinstance(type_, StaticType):
                leaves.append(type_.value)
            else:
                shape = [axes.get((path, i), size) for i, size in enumerate(type_.shape)]
                leaves.append(Tensor(shape, type_.dtype, type_.weak))
        return tree_refill(tuple(map(tree_of_type, self.interface.types)), leaves)

    def _refuse_if_vast(self, sizes: Mapping[str, int]) -> None:
        """A few more digits in a size's box must not use up the memory."""
        for path, type_, given in self.inputs():
            shape = shape_of(type_, sizes) if isinstance(type_, Tensor) else ()
            if math.prod(shape) > MOST_ENTRIES and shape != np.shape(given):
                problem = f"an example for `{path}` would have the shape {shape}"
                limit = f"The explorer makes up arrays of {MOST_ENTRIES:,} entries at most."
                raise ArgumentError(problem, f"{limit} Choose smaller sizes.")

    def drawn(self) -> list[str]:
        return [x.path for x in self.inputs() if isinstance(x.type, Tensor) and x.given is None]

    def notes(self) -> Iterator[str]:
        if drawn := self.drawn():
            yield f"Seeded random values stand in for {some(drawn)}."
        sizes = self.current_sizes()
        for how, resized in (("Sliced", np.less), ("Repeated", np.greater)):
            paths = [
                path
                for path, type_, given in self.inputs()
                if isinstance(type_, Tensor) and given is not None
                if resized(shape_of(type_, sizes), np.shape(given)).any()
            ]
            if paths:
                yield f"{how} your {some(paths)} to fit the new size."


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return ", ".join(names[:4]) + more


def _leaves_like(type_: Type, given: Any) -> Iterator[Any]:
    given = with_arrays(given, ()) if is_taken_as_arrays(given, type_) else given
    if isinstance(type_, TupleType):
        parts = split(given)
        items = parts[1] if parts else [None] * len(type_.fields)
        if parts and parts[0].keys and type_.container.keys:  # a dict may come in any order
            by_key = dict(zip(parts[0].keys, items))
            items = [by_key.get(key) for key in type_.container.keys]
        for inner, item in zip(type_.fields, items):
            yield from _leaves_like(inner, item)
    else:
        yield None if isinstance(given, (Tensor, type)) else given


def snapshot(args: Sequence[Any]) -> tuple[Any, ...]:
    """A copy of the arrays: training in place, in a later cell, must not change what is shown."""

    def copy(x: Any) -> Any:
        is_array = hasattr(type(x), "__array__") and not isinstance(x, np.generic)
        return np.array(np.asanyarray(x), subok=True) if is_array else x

    return tree_map(copy, tuple(args))


def shape_of(type_: Tensor, sizes: Mapping[str, int]) -> tuple[int, ...]:
    known = {Symbol(name): size for name, size in sizes.items()}
    return tuple(max(substitute_size(size, known), 0) for size in type_.shape)  # type: ignore[type-var, misc]


def _scalar(number: Any, type_: Tensor) -> Any:
    made = type_.dtype.type(number)
    return made.item() if type_.weak else made


def draw(type_: Tensor, sizes: Mapping[str, int], seed: int, positive: bool = False) -> Any:
    random, shape = np.random.default_rng(seed), shape_of(type_, sizes)
    if type_.is_float:
        numbers = random.uniform(0.1, 0.9, shape) if positive else random.standard_normal(shape)
    else:  # 0 and 1 are labels and indices for almost any array; a lone integer is a count
        numbers = random.integers(0, 2, shape) if shape else np.array(3)
    return numbers.astype(type_.dtype) if shape else _scalar(numbers, type_)


def zeros_of(type_: Type, sizes: Mapping[str, int]) -> Any:
    def zeros(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return None
        return np.zeros(shape_of(leaf, sizes), leaf.dtype) if leaf.ndim else _scalar(0, leaf)

    return tree_map(zeros, tree_of_type(type_))


def resize(given: Any, shape: tuple[int, ...]) -> Any:
    """`given`, sliced or repeated along each axis until it has that shape."""
    if np.shape(given) == shape:
        return given
    array = np.asarray(given)
    if array.size == 0:
        return np.zeros(shape, array.dtype)
    return array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape)))]
