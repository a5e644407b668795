"""What NumPy can tell about an input, and its type cannot: its order in memory, and whether it is
a scalar or an array of no axes.

    y = x * 2             if `x` is transposed then so is `y`,
    y.ravel()[0] = 5      and this writes into a copy

Inputs are taken to be in C order. A capture that both relies on that and meets an input which is
not starts again with the hint `ANY_ORDER`, under which the order of every input is unknown.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from compiler.ir.op import value
from compiler.ir.pytrees.trees import tree_leaves

from ..state.state import State, capture_state
from .arrays import ANY_ORDER, Array, MemoryOrder, staged_in
from .promotion import Variant, narrow_variant


def is_unordered(x: Any) -> bool:
    if isinstance(x, Array):
        return x.ndim > 1 and x.layout is MemoryOrder.UNKNOWN
    return isinstance(x, np.ndarray) and x.ndim > 1 and not x.flags.c_contiguous


def has_no_axes(x: Any) -> bool:
    return isinstance(x, (Array, np.ndarray)) and not x.ndim


def which_have_no_axes(tree: Any) -> tuple[int, ...]:
    return tuple(k for k, x in enumerate(tree_leaves(tree)) if has_no_axes(x))


def note(pairs: Iterable[tuple[Any, Any]]) -> None:
    """For each array that becomes an input: the array, and the Value that stands for it."""
    state = capture_state()
    for x, staged in pairs:
        state.met_unordered |= is_unordered(x)
        if (name := getattr(staged.atom, "name", None)) and has_no_axes(x):
            state.no_axes.add(name)
        elif name and (type_ := narrow_variant(x)):
            state.variants[name] = Variant(type_, True)


def note_arguments(tree: Any) -> MemoryOrder:
    """For a call that takes Values. Gives the layout that NumPy's result would have."""
    arrays = [x for x in staged_in(tree) if is_unordered(x) or has_no_axes(x) or narrow_variant(x)]
    note((x, value(x)) for x in arrays)
    return MemoryOrder.UNKNOWN if any(map(is_unordered, arrays)) else MemoryOrder.CONTIGUOUS


def assumed_wrongly(state: State) -> bool:
    return state.guards.relies_on_order and state.met_unordered and ANY_ORDER not in state.hints
