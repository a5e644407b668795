"""The stand-in for a pandas Series or DataFrame of numbers, and how its labels are read.

    (X @ w - y).mean()        is staged, with a check that `X` and `y` have the same row labels
    TABLE.rolling(3).mean()   is not, so real pandas runs it, if it reads only captured tables

Whatever is neither is refused. `table_maths` has the arithmetic.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.op import value
from compiler.ir.pytrees.tables import Labels, Table, is_pandas

from ..state import known
from ..state.state import capture_state
from . import arrays, operations
from .callbacks import Callbacks

WAY_OUT = "For NumPy's meaning, with no labels, use `.to_numpy()`."
MISALIGNED = (
    "the labels of these pandas objects differ, and aligning them cannot be compiled\n"
    "Align them before the call. To pair the entries by position, use `.to_numpy()`."
)


class NotStaged(Exception):
    """This use of a table has no staged version."""


def _forward(function: Any) -> Callable[..., Any]:
    return lambda *operands: operations.apply(function, operands)


def _both_ways(function: Any) -> tuple[Callable[..., Any], ...]:
    return _forward(function), lambda b, a: operations.apply(function, (a, b))


class Labelled:
    """pandas' interface, for the user's code: every use goes to `operations`."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, table: Table) -> None:
        self._table = table

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _attribute(self, name)

    def __getitem__(self, key: Any) -> Any:
        return _staged_or_run(_select, operator.getitem, "`[...]`", (self, key))

    def __setitem__(self, *_: Any) -> None:
        raise cannot_change()

    def __len__(self) -> int:
        return len(values_of(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(values_of(self).tolist() if ndim(self) == 1 else Callbacks.adopt(self.columns))

    def __contains__(self, label: Any) -> bool:
        return label in _known_axis(self, ndim(self) - 1)

    def __bool__(self) -> bool:
        return bool(example(self))  # raises what pandas would

    def __repr__(self) -> str:
        if capture_state().displaying:
            return f"<{type(example(self)).__name__} of {value(values_of(self)).type}>"
        return repr(run(lambda x: x, "text", (self,), False))

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        return values_of(self).__array__(*args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return operations.apply(ufunc if method == "__call__" else (ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return operations.apply(function, args, kwargs)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __lt__, __le__, __eq__ = map(_forward, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_forward, (operator.gt, operator.ge, operator.ne))
    __neg__, __pos__, __invert__ = map(_forward, (operator.neg, operator.pos, operator.invert))
    __abs__ = _forward(abs)


Table.staged = Labelled
METHODS: dict[str, Callable[..., Any]] = {}  # the staged ones, which `table_maths` adds to


def values_of(x: Labelled) -> Any:
    return x._table["values"]


def labels_of(x: Labelled) -> Labels:
    return x._table.labels


def ndim(x: Labelled) -> int:
    return len(labels_of(x).axes)


def axes_of(x: Labelled) -> list[Any]:
    """The labels of each axis: a pd.Index, or an array of integers."""
    return [x._table["rows"] if axis is None else axis for axis in labels_of(x).axes]


def labelled(values: Any, axes: Sequence[Any], name: Any = None, dtypes: Any = None) -> Labelled:
    """A new table. It shares no memory with another, as under pandas' copy on write."""
    rows = [axis for axis in axes if isinstance(axis, arrays.Array)]
    if len(rows) > 1:
        raise NotStaged
    constant = tuple(None if isinstance(axis, arrays.Array) else axis for axis in axes)
    table = Table(Labels(constant, name, dtypes), values=arrays.fresh(values.contents()))
    return capture_state().register(
        Labelled(Table(table.labels, **table, **dict(zip(["rows"], rows))))
    )


def example(x: Labelled) -> Any:
    """A pandas object of the class and dtype of `x`, with one entry."""
    import pandas as pd

    kind = pd.Series if ndim(x) == 1 else pd.DataFrame
    return kind(np.ones((1,) * ndim(x), values_of(x).dtype))


def align(a: Any, b: Any) -> None:
    """Requires two axes to have the same labels in the same order."""
    staged = [isinstance(axis, arrays.Array) for axis in (a, b)]
    if not any(staged):
        if not a.equals(b):
            raise NotStaged
        return
    if any(axis.dtype != np.int64 for axis in (a, b)):
        raise NotStaged
    a, b = (x if is_staged else arrays.wrap(x.to_numpy()) for x, is_staged in zip((a, b), staged))
    if a is b:
        return
    with capture_state().scaffold():
        same = operations.apply(np.array_equal, (a, b))
    if isinstance(same, arrays.Staged):
        ops.require(value(same), MISALIGNED, error="value")
    elif not same:
        raise NotStaged


def is_known(tree: Any) -> bool:
    """Whether it depends on no argument. This pins nothing."""
    return all(map(known.is_computable, arrays.staged_in(tree)))


def run(
    function: Any, what: str, args: Sequence[Any], lifted: bool = True, /, **kwargs: Any
) -> Any:
    """Real pandas, on operands that depend on no argument. New contents compile again."""
    if not is_known((args, kwargs)):
        raise UnsupportedError(
            f"pandas has its own meaning for {what}, which cannot be compiled here", WAY_OUT
        )
    args, kwargs = arrays.map_staged(
        lambda x: np.array(known.find(x))[()] if x.ndim else known.find(x), (args, kwargs)
    )
    result = function(*args, **kwargs)
    return Callbacks.adopt(result) if lifted else result


def _staged_or_run(staged: Any, plain: Any, what: str, args: Any) -> Any:
    try:
        return staged(*args)
    except NotStaged:
        return run(plain, what, args)


def cannot_change() -> UnsupportedError:
    return UnsupportedError(
        "cannot change a pandas object in a compiled function",
        "Make a new one, or write into `.to_numpy().copy()`.",
    )


def _attribute(x: Labelled, name: str) -> Any:
    values, labels = values_of(x), labels_of(x)
    if name == "values":
        return _to_numpy(x)
    if name in ("shape", "ndim", "size") or (name == "dtype" and ndim(x) == 1):
        return getattr(values, name)
    if name == "name" and ndim(x) == 1:
        return labels.name
    if name == "index" or (name == "columns" and ndim(x) == 2):
        return _known_axis(x, name == "columns")
    if name in ("attrs", "flags"):
        raise UnsupportedError(f"`.{name}` of a pandas object is not supported", "Read it outside.")
    if name == "iloc":
        return Positions(x)
    if name == "T":
        return _staged_or_run(_transpose, operator.attrgetter("T"), "`.T`", (x,))
    member = getattr(type(example(x)), name, None)
    if callable(member) and not isinstance(member, type):
        return _Method(x, name)
    if member is None and name in x:
        return x[name]
    if member is None:
        getattr(example(x), name)  # raises what pandas would
    return run(operator.attrgetter(name), f"`.{name}`", (x,))


class _Method:
    """`table.mean`, before it is called."""

    def __init__(self, x: Labelled, name: str) -> None:
        self.x, self.__name__ = x, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_method(self.x, self.__name__, args, kwargs)


def call_method(x: Labelled, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if staged := METHODS.get(name):
        try:
            return staged(x, *args, **kwargs)
        except (NotStaged, TypeError):  # such as an option that the staged one lacks
            pass
    method = run(operator.attrgetter(name), f"`.{name}`", (x,), False)
    return Callbacks.call(method, args, kwargs)


def _known_axis(x: Labelled, axis: int) -> Any:
    found = axes_of(x)[axis]
    if isinstance(found, arrays.Array):
        import pandas as pd

        return run(pd.Index, "the row labels of an argument", (found,))
    return capture_state().register(found)


def _to_numpy(x: Labelled, dtype: Any = None, copy: bool = False) -> Any:
    values = operations.apply(np.asarray, (values_of(x), dtype))
    made = arrays.fresh(values.contents(), arrays.MemoryOrder(2 * (ndim(x) == 1)))
    if not copy and values is values_of(x):
        made.buffer.owner = "the array of a pandas object"
    return made


def _transpose(x: Labelled) -> Labelled:
    return labelled(values_of(x).T, axes_of(x)[::-1], labels_of(x).name)


def _select(x: Labelled, key: Any) -> Any:
    """`x[key]`: rows by a mask or a slice, or else what has these labels on the last axis."""
    if isinstance(key, Labelled) and ndim(key) == 1 and values_of(key).dtype == bool:
        align(axes_of(x)[0], axes_of(key)[0])
        key = values_of(key)
    is_mask = isinstance(key, arrays.Array) and key.dtype == bool and key.ndim == 1
    if is_mask or (type(key) is slice and _are_integers(key.start, key.stop, key.step)):
        return _take(x, (key,))
    axis = axes_of(x)[-1]
    if isinstance(axis, arrays.Array) and _are_integers(key) and key is not None:
        matches = axis == key
        problem = f"exactly one entry must have this label\nFor a position, use `.iloc`. {WAY_OUT}"
        ops.require(value(matches.sum()) == 1, problem, error="index")
        return _take(x, (*[slice(None)] * (ndim(x) - 1), matches.argmax()))
    names = key if type(key) is list else [key]
    if isinstance(axis, arrays.Array) or axis.nlevels > 1 or not axis.is_unique:
        raise NotStaged
    if not names or not all(type(name) in (str, int) for name in names):
        raise NotStaged
    places = [axis.get_loc(name) for name in names]
    if not all(type(place) is int for place in places):  # such as a whole month of dates
        raise NotStaged
    return _take(x, (*[slice(None)] * (ndim(x) - 1), places if names is key else places[0]))


def _are_integers(*items: Any) -> bool:
    def is_integer(item: Any) -> bool:
        is_number = isinstance(item, (arrays.Scalar, np.integer))
        return item is None or type(item) is int or (is_number and item.dtype.kind in "iu")

    return all(map(is_integer, items))


class Positions:
    """`table.iloc`"""

    def __init__(self, x: Labelled) -> None:
        self.x = x

    def __getitem__(self, key: Any) -> Any:
        keys = key if type(key) is tuple else (key,)
        return _staged_or_run(
            _take, lambda x, _: x.iloc[_ if keys is key else _[0]], "`.iloc`", (self.x, keys)
        )


def _take(x: Labelled, keys: tuple[Any, ...]) -> Any:
    """The entries at these positions, with one key for each of the first axes."""
    values, axes, labels = values_of(x), axes_of(x), labels_of(x)
    name, dtypes = labels.name, labels.dtypes
    if len(keys) > ndim(x) or any(is_pandas(k) or isinstance(k, Labelled) for k in keys):
        raise NotStaged
    for k, key in reversed(list(enumerate(keys))):
        if key is None or key is ... or getattr(key, "ndim", 0) > 1:
            raise NotStaged
        values = values[(*[slice(None)] * k, key)]
        is_staged = isinstance(axes[k], arrays.Array)
        if not is_staged and not is_known(key):
            raise NotStaged
        place = key if is_staged else arrays.map_staged(known.find, key)
        axes[k] = axes[k][place]
        if dtypes and k == 1:
            dtypes = tuple(np.atleast_1d(np.array(dtypes, object)[place]))
            values = values.astype(np.result_type(*dtypes))
        if _are_integers(key):
            name, dtypes = axes.pop(k), None  # a row's label, which may be known only at run time
            name = None if isinstance(name, arrays.Staged) else name
    dtypes = dtypes if dtypes and len(set(dtypes)) > 1 else None
    return labelled(values, axes, name, dtypes) if axes else values


def _copy(x: Labelled) -> Labelled:
    return labelled(values_of(x), axes_of(x), labels_of(x).name, labels_of(x).dtypes)


def _to_list(x: Labelled) -> Any:
    if ndim(x) == 2:
        raise NotStaged
    return values_of(x).tolist()


METHODS.update(to_numpy=_to_numpy, transpose=_transpose, copy=_copy)
METHODS.update(tolist=_to_list, to_list=_to_list)


def holds_a_table(tree: Any) -> bool:
    """Whether a stand-in is among these arguments, or in a list of them."""
    if type(tree) in (list, tuple):
        return not arrays.needs_no_walk(tree) and any(map(holds_a_table, tree))
    return type(tree) is Labelled or (type(tree) is dict and holds_a_table(list(tree.values())))
