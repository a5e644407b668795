"""The end of a module's call: its effects are applied, and its records become objects again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from compiler.errors import ArgumentError

from ..module import Interface
from ..pytrees.arguments import in_order
from ..pytrees.records import as_object, as_tree_like, has_objects, is_tree_like
from ..pytrees.trees import tree_paths
from .statements import argument_name, write_back

APART = "Compiled code takes its inputs to be apart. Pass a `.copy()` for one of them."
MAX_WORK = 10_000  # to tell whether two strided arrays share an element


def share_memory(a: np.ndarray, b: np.ndarray) -> bool:
    try:
        return np.shares_memory(a, b, max_work=MAX_WORK)
    except np.exceptions.TooHardError:
        return True


def overlaps(arrays: Sequence[np.ndarray], count: int) -> Iterable[tuple[int, int]]:
    """The positions of arrays that share memory, where one is among the first `count`."""
    owners = [x if x.base is None else x.base for x in arrays]
    if not all(type(owner) is np.ndarray and owner.base is None for owner in owners):
        owners = [None] * len(arrays)  # any two may be over one buffer
    elif len(set(map(id, owners))) == len(arrays):
        return
    groups: dict[int, list[int]] = {}
    for k, owner in enumerate(owners):
        group = groups.setdefault(id(owner), [])
        yield from ((j, k) for j in group if share_memory(arrays[j], arrays[k]))
        group += [k] * (k < count)


def finish_call(
    interface: Interface, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any, values: Any
) -> Any:
    """What the caller gets. One that passes records gets records."""
    if not applies_effects(interface) and not has_objects(interface.result):
        return result
    given = in_order(interface, args, kwargs)
    if has_objects(interface.result) and not _holds_records(interface, given):
        result = as_object(result)
    if not applies_effects(interface):
        return result

    def check(indexed: list[Any]) -> None:
        trees = list(map(as_tree_like, given, interface.types))
        _require_writable(interface, trees, [x for x in indexed if isinstance(x, np.ndarray)])

    names = tuple(map(argument_name, interface.names))
    return write_back(interface.effects, names, True)(given, result, values, check)


def _holds_records(interface: Interface, given: list[Any]) -> bool:
    return any(has_objects(t) and is_tree_like(x, t) for x, t in zip(given, interface.types))


def _require_writable(interface: Interface, trees: list[Any], written: list[np.ndarray]) -> None:
    ids = set(map(id, written))
    found = [each for x, name in zip(trees, interface.names) for each in tree_paths(x, name)]
    inputs = [(name, x) for name, x in found if isinstance(x, np.ndarray)]
    inputs.sort(key=lambda each: id(each[1]) not in ids)
    count = sum(id(x) in ids for _, x in inputs)
    for name, x in inputs[:count]:
        if not x.flags.writeable:
            raise ValueError(f"assignment destination is read-only: `{name}`")
    for j, k in overlaps([x for _, x in inputs], count):
        problem = f"`{inputs[j][0]}` is written, and shares memory with `{inputs[k][0]}`"
        raise ArgumentError(problem, APART)


def applies_effects(interface: Interface) -> bool:
    return any(each.is_applied for each in interface.effects)
