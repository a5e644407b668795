"""A list holds objects, and its rows are copies of them. The two agree as long as nothing changes.

    for _ in range(n):
        x += step               Python's list would hold this one array n times,
        path.append(x)          so once `x` is stored, a write into it is refused

Such a thing *may alias* one that is read-only, and the joins hand that on like any other alias.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from compiler.ir.builder import current

from ...arrays.arrays import Array, Buffer
from ...state.slots import Memory, real
from ...state.state import capture_state
from .. import collecting, joins
from . import contents


class _ReadOnly(NamedTuple):
    array: Buffer
    container: Memory


def _read_only() -> _ReadOnly:
    cache, state = current().cache, capture_state()
    if _read_only not in cache:
        made = cache[_read_only] = _ReadOnly(
            Buffer(None, owner="an item of a list that grows in a loop or a branch"),
            state.memory_of(state.register([])),
        )
        made.array.born = made.container.born = 0
        state.fleeting.add(id(made.container.container))
    return cache[_read_only]


def freeze(x: Any, depth: int = 0) -> Any:
    if isinstance(x, Array):
        _read_only().array.may_alias({x.buffer, *x.buffer.aliases})
    elif isinstance(x, collecting.CollectedList):
        freeze(tuple(x.columns))
    elif isinstance(x, joins.OptionalValue):
        freeze(x.value, depth)
    elif depth < joins.MAX_DEPTH and (parts := joins.split_object(x)):
        if not isinstance(x, tuple):
            memory = capture_state().memory_of(real(x))
            _read_only().container.may_alias({memory, *memory.aliases})
        for part in parts[1]:
            freeze(part, depth + 1)
    elif isinstance(x, contents.Contents):  # the contents of a list in the list
        freeze((*x.head, *x.tail), depth + 1)
    return x


def all_rows() -> list[Memory]:
    """They stand for the arrays, and for the containers, in the rows of all lists."""
    return list(current().cache.get(_read_only, ()))


def is_frozen(x: Array) -> bool:
    return _read_only in current().cache and _read_only().array in x.buffer.aliases


def count_frozen(horizon: int) -> int:
    """Of the things from before that time. A pass that adds one may already have changed it."""
    found = current().cache.get(_read_only, ())
    return sum(other.born < horizon for memory in found for other in memory.aliases)
