"""A log that the call reads all of. Its old items are the rows of one hidden input.

    self.keys.append(k)
    np.stack(self.keys)        one build serves the list at many lengths

That takes items which are all alike, and which the call neither changes nor differentiates.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.types import DTYPE_NAMES, Tensor

from ...arrays.lengths import import_varying, length_key
from ...arrays.logs import Log, Run
from ...arrays.weak_paths import NEVER, UNKNOWN
from ...state.slots import force
from ...state.state import capture_state
from .. import addresses
from ..joins import AbstractValue
from .contents import Contents
from .forms import types_of
from .rows import Rows


def stacked(items: list[Any], kind: type, dtype: np.dtype) -> np.ndarray:
    """It raises unless all are of that class, and of one shape and dtype."""
    has_own_dtypes = kind is np.ndarray and any(x.dtype != dtype for x in items)
    if set(map(type, items)) != {kind} or has_own_dtypes:
        raise ValueError("the items differ")
    return np.array(items, dtype)


def to_read(x: Any, at_once: bool = False) -> Any:
    """`x`, or for a log a copy. Unless that is read `at_once`, it gets what the log gets later."""
    if not isinstance(x, Log):
        return x
    state, items, added = capture_state(), x.outside.thing, x.surely_added()
    if x.variations() or any(isinstance(each, Run) for each in added):
        x.read_whole()
    if id(items) not in state.outer.histories:
        state.outer.histories[id(items)] = x, _imported(x) or x.read_whole()
    copy = state.register([state.outer.histories[id(items)][1].appended(*added)])
    state.list_names[id(copy)] = x.outside.path.name
    x.copies += [] if at_once else [copy]
    return force(copy)


def _imported(log: Log) -> Contents | None:
    guards, items, path = capture_state().guards, log.outside.thing, log.outside.path
    if guards.history is None or type(items) is not list or not items:
        return None
    kind = type(items[0])
    if kind not in (int, float, np.ndarray) and not issubclass(kind, np.number):
        return None
    try:
        rows = stacked(items, kind, dtype := np.result_type(items[0]))
    except (ValueError, TypeError, AttributeError, OverflowError):
        return None
    guards.history.written.add(key := length_key(path.key, 0))
    is_odd = dtype not in DTYPE_NAMES or (kind is np.ndarray and rows.ndim == 1)
    if is_odd or not guards.varies(key, len(items)):
        return None
    code = "{}({{}}, {}, {})".format(*map(guards.constant, (stacked, kind, dtype)))
    column = import_varying(rows, guards.follow(path, code, path.name), [0])
    item, count = Tensor(rows.shape[1:], dtype, kind in (int, float)), column.shape[0]
    form = AbstractValue(
        "array" if item.shape else "number", item, weak=UNKNOWN if item.weak else NEVER
    )
    storage = [column]
    if item.shape and addresses.are_wanted():
        with capture_state().scaffold():
            number = ops.full((count,), addresses.number_of(log), np.int64)
            form, storage = replace(form, address=2), [number, ops.iota(size=count), column]
    return Contents((), Rows(types_of(form), count, count, tuple(storage)), form, most=count)
