"""The reductions that skip NaNs: each one is replaced by a harmless number, or left out.

np.nansum(x)   is   np.sum(np.where(np.isnan(x), 0, x))
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from compiler.ir.offered import np
from compiler.ir.value import Value, implements
from compiler.ops.checks import require

from ..arguments import asarray
from .statistics import mean, root_of, var


def _filled(
    reduction: Callable[..., Any], fill: float, /, a: Any, *args: Any, **kwargs: Any
) -> Any:
    x = asarray(a)
    return reduction(np.where(np.isnan(x), fill, x) if x.dtype.kind == "f" else x, *args, **kwargs)


def _present(x: Value, where: Any) -> Value:
    return (
        ~np.isnan(x) if where is True else ~np.isnan(x) & np.broadcast_to(asarray(where), x.shape)
    )


def _extreme(
    reduction: Callable[..., Any],
    fill: float,
    /,
    a: Any,
    axis: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Value:
    x = asarray(a)
    out = _filled(reduction, fill, x, axis, keepdims=keepdims, initial=initial, where=where)
    if x.dtype.kind != "f" or initial is not None:
        return out
    return np.where(np.all(np.isnan(x), axis, keepdims=keepdims), np.nan, out)


def _position(
    reduction: Callable[..., Any],
    fill: float,
    /,
    a: Any,
    axis: Any = None,
    *,
    keepdims: Any = False,
) -> Value:
    x = asarray(a)
    out = _filled(reduction, fill, x, axis, keepdims=keepdims)
    require(~np.any(np.all(np.isnan(x), axis)), "a slice holds nothing but NaNs", error="value")
    return out


implements(np.nansum)(functools.partial(_filled, np.sum, 0))
implements(np.nanprod)(functools.partial(_filled, np.prod, 1))
implements(np.nancumsum)(functools.partial(_filled, np.cumsum, 0))
implements(np.nancumprod)(functools.partial(_filled, np.cumprod, 1))
implements(np.nanmax)(functools.partial(_extreme, np.max, -np.inf))
implements(np.nanmin)(functools.partial(_extreme, np.min, np.inf))
implements(np.nanargmax)(functools.partial(_position, np.argmax, -np.inf))
implements(np.nanargmin)(functools.partial(_position, np.argmin, np.inf))


@implements(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Value:
    x = asarray(a)
    return mean(x, axis, dtype, keepdims=keepdims, where=_present(x, where))


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
) -> Value:
    x = asarray(a)
    present = _present(x, where)
    if x.dtype.kind == "f":  # a slice of too few numbers is left out whole: NaN, with no derivative
        present = present & (np.sum(present, axis, keepdims=True) > ddof)
    return var(x, axis, dtype, ddof=ddof, keepdims=keepdims, where=present)


implements(np.nanstd)(root_of(nanvar))
