"""An array from outside whose length keeps changing. One build serves every length.

    batch = next(batches)                        a global, at its third length
    self.keys = np.vstack([self.keys, k])        or one that the call itself makes longer

The array is a hidden input, and so is each length that varies. Nothing is copied.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from compiler import ops
from compiler.ir.op import constant
from compiler.ir.polynomials import Size
from compiler.ir.pytrees.strides import strided
from compiler.ir.sizes import maximum
from compiler.ir.types import DTYPE_NAMES
from compiler.ir.value import Value

from ..state.guards import HiddenInput, Path, lengths_before_symbolic
from ..state.state import capture_state


def length_key(key: tuple[Hashable, ...], axis: int) -> tuple[Hashable, ...]:
    """By which the history knows that an axis varies."""
    return *key, "length", axis


def varying_axes(array: np.ndarray, path: Path) -> list[int]:
    """The arrays of a model that is an argument count only if the call changes their length."""
    guards = capture_state().guards
    if guards.history is None or array.dtype not in DTYPE_NAMES or strided(array):
        return []
    shapes = [] if path.is_given else guards.history.note_shape(path.key, array.shape)

    def varies(axis: int) -> bool:
        key, lengths = length_key(path.key, axis), {shape[axis] for shape in shapes}
        is_due = len(lengths) >= lengths_before_symbolic(array.size)
        return (is_due or key in guards.history.written) and guards.may_vary(key)  # type: ignore[union-attr]

    return list(filter(varies, range(array.ndim)))


def import_varying(array: np.ndarray, path: Path, axes: Sequence[int]) -> Value:
    """The array, with these sizes known only at run time."""
    state = capture_state()
    data = state.guards.hidden_input(path, array, axes)
    assert isinstance(data, HiddenInput)
    with state.at_top(state.scopes[0].builder.origin, state.scopes[0]):
        own = tuple(_size(data, path, k) if k in axes else n for k, n in enumerate(array.shape))
        shape = tuple(_shared(path, k, n, array.shape[k]) for k, n in enumerate(own))
        made = constant(data=data, shape=own)
        return (made if shape == own else ops.reshape(made, shape=shape)).named(path.name)


def _size(data: HiddenInput, path: Path, axis: int) -> Size:
    length = capture_state().guards.length_of(data, path, axis)
    return maximum(ops.as_size(ops.weaken(constant(data=length)).named(length.name)), 0)


def _shared(path: Path, axis: int, size: Size, length: int) -> Size:
    """Axes that have always been equal get one size, as those of `X` and `y` do."""
    guards = capture_state().guards
    if isinstance(size, int) or guards.history is None or path.is_given:
        return size
    lengths = frozenset(shape[axis] for shape in guards.history.shapes.get(path.key, ()))
    code = f"{path.variable}.shape[{axis}]"
    first, size = guards.axes.setdefault((length, lengths), (code, size))
    if first != code:
        guards.expect(f"{code} == {first}")
    return size
