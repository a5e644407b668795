"""How the library reads its arguments, and the few idioms that all of its files share.

    a = asarray([x, 1.0])          anything that NumPy takes for an array, as a strong Value
    along(a, 1, slice(1, None))    a[:, 1:]

A function such as `np.zeros` has no array to dispatch on, so composites call the staged version
by its own name. All other NumPy in this package is staged because an argument is a Value.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

from compiler.ir.offered import np

from ..errors import ShapeError, UnsupportedError
from ..ir.op import value
from ..ir.polynomials import Poly, Size
from ..ir.pytrees.trees import tree_leaves
from ..ir.sizes import product
from ..ir.types import as_dtype
from ..ir.value import Value, implements
from ..ops import logic
from ..ops.casts import cast
from ..ops.checks import as_axes, as_axis, conform, require
from ..ops.operators import fit_python_int
from ..ops.shapes import iota


def is_plain(x: Any) -> bool:
    """Whether `x` holds nothing staged, so that NumPy itself can work on it now."""
    leaves = tree_leaves([x.start, x.stop, x.step] if isinstance(x, slice) else x)
    return not any(isinstance(v, (Value, Poly)) or hasattr(type(v), "__staged__") for v in leaves)


def asarray(x: Any, dtype: Any = None) -> Value:
    dtype = None if dtype is None else as_dtype(dtype)
    if is_plain(x) and dtype is not None and not isinstance(x, np.ma.MaskedArray):
        return value(np.asarray(x, dtype))
    if isinstance(x, (list, tuple)) and not is_plain(x):
        return stack([asarray(item, dtype) for item in x])
    x = value(x)
    return cast(x, x.dtype) if dtype is None else cast(fit_python_int(x, dtype), dtype)


def arrays(items: Iterable[Any]) -> list[Value]:
    """The items of a sequence, or the rows of an array."""
    return [asarray(item) for item in items]


def common_dtype(*operands: Any) -> np.dtype:
    """What NumPy promotes these to. Python numbers are weak."""
    return logic.common_dtype(*[value(x).type for x in operands])


def promoted(*operands: Any) -> list[Value]:
    """The operands as arrays of one dtype. Python numbers count in full."""
    found = arrays(operands)
    return [cast(x, common_dtype(*found)) for x in found]


def inexact(x: Any) -> Value:
    """`x` as floats: its own, or else float64."""
    x = asarray(x)
    return x if x.dtype.kind == "f" else cast(x, np.dtype(float))


def known(x: Any) -> Any:
    """The number that a scalar is known to be, or else `x` itself."""
    return x.constant if isinstance(x, Value) and x.constant is not None else x


def choose_from(name: str, given: Any, options: Collection[Any]) -> None:
    if not isinstance(given, Hashable) or given not in options:
        names = ", ".join(map(repr, options))
        raise UnsupportedError(f"{name}={given!r} is not supported", f"Choose from {names}.")


def expect_ndim(x: Value, low: int, high: int | None = None) -> Value:
    if x.ndim < low or (high is not None and x.ndim > high):
        wanted = f"at least {low}" if high is None else f"{low} to {high}"
        problem = f"expected an array of rank {low if low == high else wanted}, not {x.type}"
        raise ShapeError(problem)
    return x


def expect_items(size: Size, what: str) -> None:
    require(value(size) > 0, f"{what} is empty\nIt needs at least one item.", error="value")


def count_up(size: Size, trailing: int = 0) -> Value:
    """0, 1, ... `size - 1`, with `trailing` more axes of size 1."""
    return np.reshape(iota(size=size), (size,) + (1,) * trailing)


def along(x: Value, axis: int, key: Any) -> Value:
    return x[key_along(as_axis(axis, x.ndim), key)]


def key_along(axis: int, key: Any) -> tuple[Any, ...]:
    return (slice(None),) * axis + (key,)


def replaced(shape: Sequence[Size], axis: int, *sizes: Size) -> tuple[Size, ...]:
    """`shape`, with these sizes in place of the one at `axis`."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def flat_if_none(x: Any, axis: Any) -> tuple[Value, int]:
    """Reads `axis=None` as the one axis of the flattened array."""
    x = asarray(x)
    if axis is None or x.ndim == 0:
        return np.reshape(x, (x.size,)), as_axis(0 if axis is None else axis, 1)
    return x, as_axis(axis, x.ndim)


def merge_last(x: Value, axis: Any) -> tuple[Value, tuple[Size, ...]]:
    """`x` with the axes to reduce merged into its last one, and the shape that `keepdims` gives."""
    axes = as_axes(axis, x.ndim)
    others = [a for a in range(x.ndim) if a not in axes]
    shape = (*[x.shape[a] for a in others], product(x.shape[a] for a in axes))
    kept = tuple(1 if a in axes else size for a, size in enumerate(x.shape))
    return np.reshape(np.transpose(x, (*others, *axes)), shape), kept


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Value:
    if isinstance(arrays, Value):
        return np.moveaxis(np.concatenate([arrays], dtype=dtype), 0, axis)
    parts = [asarray(part) for part in arrays]
    if not parts:
        raise ShapeError("need at least one array to stack")
    first = parts[0]
    for part in parts:
        pairs = zip(part.shape, first.shape)
        differ = any(isinstance(a - b, int) and a != b for a, b in pairs)
        if differ or part.ndim != first.ndim:
            advice = "All the items must have the same shape."
            raise ShapeError(f"cannot make one array of {first.type} and {part.type}", advice)
    axis = as_axis(axis, first.ndim + 1)
    shape = (*first.shape[:axis], 1, *first.shape[axis:])
    slices = [np.reshape(conform(part, first.shape), shape) for part in parts]
    return np.concatenate(slices, axis, dtype=dtype)
