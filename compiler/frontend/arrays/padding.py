"""An array from outside that each call replaces by a longer one. One build serves many lengths.

    self.keys = np.vstack([self.keys, k])        keys = room[:n]

A hidden input has one shape. So the guards copy the array into one with room to spare, and its
length is an input too. That copy costs no more than the one that makes it longer.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.op import constant
from compiler.ir.value import Value

from ..state.guards import Path
from ..state.state import capture_state

LEAST_ROOM, GROWTH = 256, 4


def length_key(key: tuple[Hashable, ...], axis: int) -> tuple[Hashable, ...]:
    """By which the history knows that an axis grows."""
    return *key, "length", axis


def growing_axis(array: np.ndarray, path: Path) -> int | None:
    guards = capture_state().guards
    written = guards.history.written if guards.history else ()
    axes = (k for k in range(array.ndim) if length_key(path.key, k) in written)
    return next((k for k in axes if guards.varies(length_key(path.key, k), array.shape[k])), None)


def padded(array: np.ndarray, axis: int, room: int) -> np.ndarray:
    """It raises if there is too little room."""
    made = np.zeros((*array.shape[:axis], room, *array.shape[axis + 1 :]), array.dtype)
    made[(*[slice(None)] * axis, slice(array.shape[axis]))] = array
    return made


def import_padded(array: np.ndarray, path: Path, axis: int) -> Value:
    """The array, with a size that is known only at run time."""
    state, length, room = capture_state(), array.shape[axis], LEAST_ROOM
    guards, name = state.guards, path.name
    while room < 2 * length:
        room *= GROWTH
    guards.expect(f"type({path.variable}) is np.ndarray")
    at: Any = guards.follow(path, f"{guards.constant(padded)}({{}}, {axis}, {room})", name)
    whole = guards.hidden_input(at, padded(array, axis, room))
    size = guards.hidden_input(guards.follow(path, f"{{}}.shape[{axis}]", f"{name}_size"), length)
    with state.at_top(state.scopes[0].builder.origin, state.scopes[0]):
        end = ops.weaken(constant(data=size)).named(size.name)
        return constant(data=whole)[(*[slice(None)] * axis, slice(end))].named(name)
