"""Changes of dtype, and the one op that changes nothing but the gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import DTypeError, UnsupportedError
from ..ir.op import Op, Trait, value
from ..ir.pytrees.trees import tree_map
from ..ir.types import BOOL, FLOAT, INT, Tensor, as_dtype
from ..ir.value import Value, implements, overridable
from .batching import Mapped
from .elementwise import SIGNED, declare


def _show_astype(show: Any, types: Sequence[Tensor], x: Any, dtype: np.dtype, weak: bool) -> str:
    if weak:
        return f"{Tensor((), dtype, weak)}({x})"
    if types[0].weak:
        return f"np.asarray({x}).astype({show(dtype)})" if x.is_literal else f"{show(dtype)}({x})"
    return f"{x}.astype({show(dtype)})"


def cast_them_all(op: Op, x: Mapped, dtype: np.dtype, weak: bool) -> Value:
    """A cast takes the whole batch at once. A batch of Python numbers is an array."""
    return cast(x.value, dtype)


astype: Op = declare(
    "astype",
    evaluate=lambda x, dtype, weak: x.astype(dtype),
    dtypes=lambda x, dtype, weak: (x.dtype, dtype),
    is_weak=lambda x, dtype, weak: weak,
    show=_show_astype,
    read={"astype": lambda x, dtype: astype(x, dtype=as_dtype(dtype), weak=False)},
    vjp=[lambda g, z, x, dtype, weak: g],
    traits=Trait.FORWARDS,
    bounds=lambda x: x,
    batch=cast_them_all,
    samples=[(lambda x: x.astype(np.int16) * x.astype(np.float64), SIGNED)],
)


def cast(x: Any, dtype: Any) -> Value:
    """`x` as a NumPy array or scalar of this dtype."""
    x, dtype = value(x), as_dtype(dtype)
    if x.dtype == dtype and not x.type.weak:
        return x
    if x.constant is not None:
        with np.errstate(all="ignore"):
            return value(np.asarray(x.constant).astype(dtype)[()])
    return astype(x, dtype=dtype, weak=False)


def weaken(x: Any, type_: Tensor | None = None) -> Value:
    """A scalar as a Python number: of the same kind, or of `type_`."""
    x = value(x)
    if x.shape:
        raise DTypeError(f"{x.describe()} is {x.type}, but only a scalar can be a Python number")
    type_ = type_ or {"f": FLOAT, "b": BOOL}.get(x.dtype.kind, INT)
    if x.type == type_:
        return x
    if x.constant is not None:
        return value(np.asarray(x.constant).astype(type_.dtype).item())
    return astype(x, dtype=type_.dtype, weak=True)


@implements(np.astype, method="astype")
def _astype(
    x: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
) -> Value:
    if not np.can_cast(value(x).dtype, dtype, casting):
        raise DTypeError(
            f"cannot cast {value(x).dtype} to {np.dtype(dtype)} by the rule {casting!r}"
        )
    if order not in ("K", "C"):
        raise UnsupportedError(f"`astype` with order={order!r} is not supported")
    return cast(x, dtype)


stop_gradient: Op = declare(
    "stop_gradient",
    evaluate=lambda x: x,
    dtypes=lambda x: (x.dtype, x.dtype),
    is_weak=lambda x: x.weak,
    show=lambda show, types, x: f"{show.helper('stop_gradient')}({x})",
    read={"stop_gradient": lambda x: stop_gradient(x)},
    vjp=[None],
    traits=Trait.FORWARDS,
    bounds=lambda x: x,
)


def _plain_stop_gradient(x: Any) -> Any:
    """`x`, which differentiation treats as a constant. It may be a tree of arrays."""
    # A copy, as in compiled code, where a later write into `x` does not reach it.
    return tree_map(lambda leaf: np.copy(leaf) if isinstance(leaf, np.ndarray) else leaf, x)


_plain_stop_gradient.__name__ = _plain_stop_gradient.__qualname__ = "stop_gradient"
public_stop_gradient = overridable(_plain_stop_gradient)


@implements(public_stop_gradient)
def _stop_gradient(x: Any) -> Any:
    return tree_map(lambda leaf: stop_gradient(leaf) if isinstance(leaf, Value) else leaf, x)
