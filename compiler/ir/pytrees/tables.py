"""A pandas Series or DataFrame of numbers, as a tree of arrays.

    pd.Series([1.5, 2.5], index=[7, 3], name="y")   →   values [1.5, 2.5], rows [7, 3], Labels("y")

Integer row labels are an array like the values, so that each batch of a table has the same type.
All other labels are a part of the type. pandas is never imported here unless the user has.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True, eq=False)
class Labels:
    """What a table has beside its arrays."""

    axes: tuple[Any, ...]  # a pd.Index for each, or None for the one whose labels are `rows`
    name: Any = None  # of a Series
    dtypes: tuple[np.dtype, ...] | None = None  # of the columns, if they differ

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels) or len(self.axes) != len(other.axes):
            return False
        same_axes = all(map(_is_same_axis, self.axes, other.axes))
        return same_axes and (repr(self.name), self.dtypes) == (repr(other.name), other.dtypes)

    def __hash__(self) -> int:
        return hash(tuple(None if axis is None else len(axis) for axis in self.axes))


def _is_same_axis(a: Any, b: Any) -> bool:
    if a is None or b is None:
        return a is b
    return a.dtype == b.dtype and a.identical(b)


class Table(dict):
    """The arrays by name: "values", and "rows" if an axis has integer labels."""

    staged: ClassVar[Callable[[Table], Any]]  # the front end's stand-in for a pandas object

    def __init__(self, labels: Labels, **arrays: Any) -> None:
        super().__init__(arrays)
        self.labels = labels

    def __reduce__(self) -> Any:
        return Table, (self.labels,), None, None, iter(self.items())


def is_pandas(x: Any) -> bool:
    return any(kind.__module__.startswith("pandas") for kind in type(x).__mro__[:-1])


def as_table(x: Any) -> Table | None:
    """None, unless `x` is a Series or a DataFrame that one array can hold, or stands for one."""
    if type(x) is Table:
        return x
    if type(x) is Table.staged:
        return x._table
    pd = sys.modules.get("pandas")
    if pd is None or type(x) not in (pd.Series, pd.DataFrame):
        return None
    dtypes = (x.dtype,) if x.ndim == 1 else tuple(x.dtypes.to_numpy())
    kinds = set(dtypes)
    if not kinds or not all(isinstance(d, np.dtype) and d.char in "?bBhHiIlLqQfd" for d in kinds):
        return None
    values = np.ascontiguousarray(x.to_numpy())
    if len(kinds) > 1 and not _holds_exactly(values, dtypes):
        return None
    name, mixed = x.name if x.ndim == 1 else None, dtypes if len(kinds) > 1 else None
    if x.index.dtype != np.int64 or x.index.name is not None:
        return Table(Labels(tuple(x.axes), name, mixed), values=values)
    rows = np.ascontiguousarray(x.index)
    return Table(Labels((None, *x.axes[1:]), name, mixed), values=values, rows=rows)


def _holds_exactly(values: np.ndarray, dtypes: tuple[np.dtype, ...]) -> bool:
    if values.dtype.kind != "f":
        return values.dtype != object
    return bool((abs(values[:, [d.kind != "f" for d in dtypes]]) < 2**53).all())


def assemble(table: Table) -> Any:
    """The pandas object that a table of plain arrays is, or the stand-in for one of staged ones."""
    values, labels = table["values"], table.labels
    if table.get("rows", ...) is None:  # a derivative, which integers do not have
        return values
    if hasattr(type(values), "__staged__"):
        return Table.staged(table)
    if not all(isinstance(x, np.ndarray) for x in table.values()):
        return table
    import pandas as pd

    axes = [table["rows"] if axis is None else axis for axis in labels.axes]
    if values.ndim == 1:
        return pd.Series(values, axes[0], name=labels.name)
    frame = pd.DataFrame(values, axes[0])
    if labels.dtypes:
        frame = frame.astype(dict(enumerate(labels.dtypes)))
    return frame.set_axis(axes[1], axis=1)
