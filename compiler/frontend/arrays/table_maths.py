"""pandas' arithmetic, products and reductions, in terms of NumPy's.

    s.std()       is   np.nanstd(values, ddof=1)
    frame - s     is   values - s.values, where the labels of `s` are the frame's columns

Each result must have the dtype that real pandas gives on an example, or it is not staged.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from compiler import ops
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ops.operators import OPERATORS

from . import arrays, operations, tables, writes
from .tables import Labelled, NotStaged, axes_of, labelled, labels_of, ndim, values_of

# These read a pandas object as its array. Most others hand the call over to pandas.
AS_ARRAYS = frozenset(
    """allclose append array array_equal asanyarray asarray ascontiguousarray atleast_1d atleast_2d
    average bincount broadcast_to convolve copy corrcoef correlate count_nonzero cov cross diag diff
    digitize dot einsum empty_like expand_dims flatnonzero full_like gradient histogram inner interp
    isclose isin kron median meshgrid nan_to_num nanmedian nanpercentile nanquantile nansum ndim
    ones_like outer pad percentile polyfit polyval quantile ravel roll shape size sort tensordot
    tile trace unique vander vdot where zeros_like nanmean nanstd nanvar nanmin nanmax nanprod
    nanargmin nanargmax""".split()  # noqa: SIM905
)
JOINING = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")  # a list of them
AS_ARRAYS_BY_PREFIX = (
    *("np.linalg.", "scipy.linalg.", "scipy.spatial.", "scipy.stats.", "scipy.ndimage."),
    *(f"scipy.special.{name}" for name in ("logsumexp", "softmax", "log_softmax")),
)
# Where pandas and NumPy disagree about a divisor of 0, or about what is not a bool.
FOR_FLOATS = (operator.floordiv, operator.mod, np.floor_divide, np.remainder)
FOR_BOOLS = (
    operator.and_,
    operator.or_,
    operator.xor,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
)
REDUCTIONS = {
    name: getattr(np, f"nan{name}")
    for name in "sum prod mean median min max var std".split()  # noqa: SIM905
} | {"any": np.any, "all": np.all}


def apply(operation: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """As `operations.apply`, where some operand is a table."""
    name, whole = operations.short_name(operation), operations.full_name(operation)
    is_index = operation is operator.getitem and not isinstance(args[0], Labelled)
    joins = name in JOINING and bool(args) and not isinstance(args[0], Labelled)
    is_plain = name in AS_ARRAYS or joins or whole.startswith(AS_ARRAYS_BY_PREFIX)
    is_method = isinstance(operation, str) and name != "clip"  # of an array
    if is_index or is_method or (is_plain and not isinstance(operation, tuple)):
        return operations.apply(operation, *as_arrays((args, kwargs)))
    # On captured tables alone, pandas may yet align labels that differ.
    if sum(isinstance(x, Labelled) for x in args) < 2 or not tables.is_known((args, kwargs)):
        with contextlib.suppress(NotStaged):
            return _staged(operation, name, args, kwargs)
    if "out" in kwargs:
        raise tables.cannot_change()
    plain = lambda *a, **k: operations.run(operation, a, k)  # noqa: E731
    return tables.run(plain, f"`{whole}`", args, **kwargs)


def _staged(operation: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if operation in (operator.matmul, np.matmul) and len(args) == 2 and not kwargs:
        return _product(*args)
    is_ufunc = isinstance(operation, np.ufunc) and operation.nout == 1 and not operation.signature
    if (is_ufunc and len(args) == operation.nin) or operation in (*OPERATORS, operator.pos):
        return _elementwise(operation, args, kwargs)
    if isinstance(operation, tuple) or not args or not isinstance(args[0], Labelled):
        raise NotStaged
    name = {"amax": "max", "amin": "min"}.get(name, name)
    if name in REDUCTIONS and len(args) < 3 and kwargs.keys() <= {"axis", "ddof"}:
        options = {"axis": args[1] if args[1:] else None, "ddof": 0, **kwargs}
        return _reduce(name, args[0], **options)
    if name == "clip" and len(args) == 3 and not kwargs:
        return _clip(*args)
    if name in ("round", "around") and len(args) < 3 and not kwargs:
        return _round(*args)
    if name == "cumsum" and len(args) == 1 and not kwargs:
        return _cumsum(*args)
    raise NotStaged


def as_arrays(tree: Any) -> Any:
    """The arguments of a call, with each table as its array."""
    if type(tree) in (list, tuple):
        return type(tree)(map(as_arrays, tree))
    if type(tree) is dict:
        return {key: as_arrays(item) for key, item in tree.items()}
    return tree.to_numpy() if type(tree) is Labelled else tree


def in_place(function: Any, x: Labelled, other: Any) -> Labelled:
    """`x += other`, which all names for `x` see."""
    new = apply(function, (x, other), {})
    same = labels_of(new).axes, labels_of(new).dtypes, values_of(new).dtype
    if same[1:] != (labels_of(x).dtypes, values_of(x).dtype) or ndim(new) != ndim(x):
        raise tables.cannot_change()
    for a, b in zip(axes_of(x), axes_of(new)):
        try:
            tables.align(a, b)
        except NotStaged:
            raise tables.cannot_change() from None
    writes.set_item(values_of(x), ..., values_of(new))
    return x


def _elementwise(operation: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Labelled:
    given = [x for x in args if isinstance(x, Labelled)]
    widest = max(given, key=ndim)
    if kwargs or (isinstance(operation, np.ufunc) and any(ndim(x) < ndim(widest) for x in given)):
        raise NotStaged
    operands = [_operand(x) for x in args]
    kinds = {value(x).dtype.kind for x in operands}
    may_be_by_zero = operation in FOR_FLOATS and not (type(args[1]) in (int, float) and args[1])
    if (may_be_by_zero and kinds != {"f"}) or (operation in FOR_BOOLS and kinds != {"b"}):
        raise NotStaged
    operands = _as_pandas_promotes(operation, args, operands)
    for x in given:
        for a, b in zip(axes_of(widest)[::-1], axes_of(x)[::-1]):
            tables.align(a, b)
    sizes = values_of(widest).sizes
    for y in (y for y in operands if isinstance(y, arrays.Array) and y.ndim):
        if y.ndim > len(sizes) or (y.ndim == 1 and y.sizes[0] == 1 != sizes[-1]):
            raise NotStaged
    result = operations.apply(operation, operands)
    if result.sizes != sizes:
        result = operations.apply(np.broadcast_to, (result, values_of(widest).shape))
    names = {repr(labels_of(x).name) for x in given}
    return labelled(result, axes_of(widest), labels_of(widest).name if len(names) == 1 else None)


def _operand(x: Any) -> Any:
    if isinstance(x, Labelled):
        return values_of(x)
    if isinstance(x, (list, tuple)) and not tables.holds_a_table(x):
        x = operations.apply(np.array, (x,))
    is_number = type(x) in (bool, int, float) or isinstance(x, (np.number, np.bool_))
    if not is_number and not (isinstance(x, arrays.Staged) and x.dtype.kind in "biuf"):
        raise NotStaged
    return x


def _as_pandas_promotes(operation: Any, args: Sequence[Any], operands: list[Any]) -> list[Any]:
    """The operands with which NumPy gives pandas' dtype: it takes most scalars for Python's."""

    def sample(x: Any) -> Any:
        if isinstance(x, arrays.Staged):
            return operations.example(x) + x.dtype.type(1) if x.ndim else operations.example(x)
        return x

    def outcome(*samples: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return np.asarray(operation(*samples)).dtype
        except (TypeError, ValueError, ArithmeticError, NotImplementedError):
            raise NotStaged from None

    pairs = list(zip(args, operands))
    wanted = outcome(*(tables.example(x) if type(x) is Labelled else sample(y) for x, y in pairs))
    for table in (x for x in args if type(x) is Labelled and labels_of(x).dtypes):
        for dtype in set(labels_of(table).dtypes or ()):  # no column may keep a dtype of its own
            column = (np.ones(1, dtype) if x is table else sample(y) for x, y in pairs)
            if outcome(*column) != wanted:
                raise NotStaged
    if outcome(*map(sample, operands)) == wanted:
        return operands
    weak = [x if getattr(x, "ndim", 0) else arrays.wrap(ops.weaken(value(x))) for x in operands]
    if outcome(*map(sample, weak)) != wanted:
        raise NotStaged
    return weak


def _product(a: Any, b: Any) -> Any:
    import pandas as pd

    left, right = _operand(a), _operand(b)
    if not all(getattr(x, "ndim", 0) in (1, 2) for x in (left, right)):
        raise NotStaged
    if isinstance(a, Labelled) and isinstance(b, Labelled):
        tables.align(axes_of(a)[-1], axes_of(b)[0])
    result = operations.apply(operator.matmul, (left, right))
    if not any(isinstance(x, Labelled) and ndim(x) == 2 for x in (a, b)):
        return result
    axes = [
        axes_of(x)[k] if isinstance(x, Labelled) else pd.RangeIndex(_length(y, k))
        for x, y, k in ((a, left, 0), (b, right, 1))
        if y.ndim == 2
    ]
    return labelled(result, axes, labels_of(a).name if isinstance(a, Labelled) else None)


def _length(x: Any, axis: int) -> int:
    if not isinstance(x.sizes[axis], int):
        raise NotStaged
    return x.sizes[axis]


def _reduce(name: str, x: Labelled, axis: Any = 0, skipna: Any = True, **options: Any) -> Any:
    axis = {"index": 0, "rows": 0, "columns": 1}.get(axis, axis) if type(axis) is str else axis
    ddof, values = options.pop("ddof", 1), values_of(x)
    if options or type(skipna) is not bool or axis not in (None, *range(ndim(x))):
        raise NotStaged
    if name in ("any", "all") and values.dtype != bool:
        raise NotStaged
    sample = np.asarray(getattr(tables.example(x), name)(axis=axis))
    if axis is None and sample.ndim:  # the versions of pandas differ on which axes None means
        raise NotStaged
    dtype = sample.dtype
    if labels_of(x).dtypes and values.dtype != np.float64:
        raise NotStaged
    if name in ("mean", "median", "var", "std") and values.dtype.kind != "f":
        values = values.astype(np.float64)
    more = {"ddof": ddof} if name in ("var", "std") else {}
    function = REDUCTIONS[name] if values.dtype.kind == "f" else getattr(np, name)
    result = operations.apply(function, (values, axis), more)
    if not skipna and values.dtype.kind == "f":
        missing = operations.apply(np.isnan, (values,)).any(axis)
        result = operations.apply(np.where, (missing, np.nan, result))[()]
    result = result if result.dtype == dtype else result.astype(dtype)
    return labelled(result, [axes_of(x)[1 - axis]]) if result.ndim else result


def _like(x: Labelled, values: Any) -> Labelled:
    return labelled(values, axes_of(x), labels_of(x).name)


def _floats(x: Labelled) -> Any:
    if labels_of(x).dtypes or values_of(x).dtype.kind != "f":
        raise NotStaged
    return values_of(x)


def _clip(x: Labelled, lower: Any = None, upper: Any = None) -> Labelled:
    bounds = [bound for bound in (lower, upper) if bound is not None]
    if not all(type(b) in (int, float) and b == b for b in bounds) or bounds != sorted(bounds):
        raise NotStaged
    return _like(x, operations.apply(np.clip, (_floats(x), lower, upper)))


def _round(x: Labelled, decimals: Any = 0) -> Labelled:
    if type(decimals) is not int:
        raise NotStaged
    return _like(x, operations.apply(np.round, (_floats(x), decimals)))


def _cumsum(x: Labelled) -> Labelled:
    values = _floats(x)
    sums = operations.apply(np.nancumsum, (values, 0))
    return _like(x, operations.apply(np.where, (values != values, np.nan, sums)))


def _shift(x: Labelled, periods: Any = 1) -> Labelled:
    if type(periods) is not int:
        raise NotStaged
    values = _floats(x)
    has_source = operations.apply(np.ones_like, (values, bool))
    has_source[slice(periods) if periods >= 0 else slice(periods, None)] = False
    moved = operations.apply(np.roll, (values, periods, 0))
    return _like(x, operations.apply(np.where, (has_source, moved, np.nan)))


def _drop(x: Labelled, labels: Any = None, *, axis: Any = 0, columns: Any = None) -> Any:
    """Only of columns."""
    names = columns if labels is None else labels if axis in (1, "columns") else None
    is_staged = isinstance(axes_of(x)[-1], arrays.Array) or arrays.staged_in(names)
    if names is None or (labels is not None and columns is not None) or ndim(x) < 2 or is_staged:
        raise NotStaged
    return x[list(axes_of(x)[1].drop(names))]


def _dropna(x: Labelled) -> Any:
    if tables.is_known(x):  # real pandas gives a length that is known when compiling
        raise NotStaged
    present = values_of(x) == values_of(x)
    return x[present.all(1) if ndim(x) == 2 else present]


def _fillna(x: Labelled, value: Any) -> Labelled:
    values, labels = values_of(x), labels_of(x)
    if type(value) not in (int, float) or np.float32 in (labels.dtypes or [values.dtype]):
        raise NotStaged
    if values.dtype.kind == "f":
        values = operations.apply(np.where, (values != values, value, values))
    return labelled(values, axes_of(x), labels.name, labels.dtypes)


def _astype(x: Labelled, dtype: Any) -> Labelled:
    if not any(dtype is kind for kind in (float, np.float64, np.float32)):
        raise NotStaged
    return _like(x, values_of(x).astype(dtype))


def _operator(function: Any) -> Callable[..., Any]:
    return lambda *operands: apply(function, operands, {})


tables.METHODS.update({name: functools.partial(_reduce, name) for name in REDUCTIONS})
tables.METHODS.update(
    dot=_product,
    clip=_clip,
    round=_round,
    cumsum=_cumsum,
    shift=_shift,
    diff=lambda x, periods=1: x - _shift(x, periods),
    drop=_drop,
    dropna=_dropna,
    fillna=_fillna,
    astype=_astype,
    abs=_operator(abs),
    isna=lambda x: _like(x, values_of(x) != values_of(x)),
    notna=lambda x: _like(x, values_of(x) == values_of(x)),
)
