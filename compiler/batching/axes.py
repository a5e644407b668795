"""`in_axes` and `out_axes`: an axis or None, or a tree of those that is like the top of a value.

in_axes=(0, {"w": None, "b": 1})        for the arguments (x, {"w": (u, v), "b": b})
"""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

from ..errors import ArgumentError, ShapeError
from ..ir.pytrees.tables import Table
from ..ir.pytrees.trees import split, tree_leaves, tree_paths


class Leaf(NamedTuple):
    path: str  # as the user would write it
    value: Any
    axis: int | None

    def position(self, ndim: int, option: str) -> int:
        """Its axis, counted from 0, among `ndim`."""
        assert self.axis is not None
        if not -ndim <= self.axis < ndim:
            has = f"has {ndim} ax{'i' if ndim == 1 else 'e'}s" if ndim else "is a single number"
            problem = f"`{option}` names axis {self.axis} of `{self.path}`, which {has}"
            advice = "Give None for an argument that all the examples share."
            raise ShapeError(problem, advice if option == "in_axes" else "That counts the batch.")
        return self.axis % ndim


def require_axes(axes: Any, option: str) -> None:
    for axis in tree_leaves(axes):
        if getattr(axis, "ndim", 0):
            advice = "`vmap` makes a function, and that takes the batch: `vmap(f)(xs)`."
            raise ArgumentError(f"`{option}` holds integers and None, not an array", advice)
        if axis is not None and (not isinstance(axis, Integral) or isinstance(axis, bool)):
            problem = f"`{option}` holds integers and None, not {axis!r:.40}"
            raise ArgumentError(problem, "Write `in_axes=(None, 0)` to share the first argument.")


def with_axes(axes: Any, tree: Any, path: str, option: str) -> Iterator[Leaf]:
    """Each leaf of `tree`, in order, with the axis that `axes` gives to it."""
    given, parts = split(axes), split(tree)
    if axes is not None and parts is not None and parts[0].kind is Table:
        problem = f"`vmap` cannot take a pandas object apart or stack it, and `{path}` is one"
        raise ArgumentError(problem, "Use `.to_numpy()`.")
    if given is None and (parts is None or axes is None):
        yield from (Leaf(*leaf, axes and int(axes)) for leaf in tree_paths(tree, path))
        return
    keys = () if parts is None else parts[0].keys or range(len(parts[1]))
    by_key = dict.fromkeys(keys, axes)
    if given is not None:
        by_key = dict(zip(given[0].keys or range(len(given[1])), given[1]))
    if parts is None or by_key.keys() != set(keys):
        has = "is not a container" if parts is None else f"has the items {list(keys)!r:.200}"
        problem = f"`{option}` gives {axes!r:.80} for `{path}`, which {has}"
        raise ArgumentError(problem, "Give one axis for all of it, or one for each of its items.")
    for position, (key, item) in enumerate(zip(keys, parts[1])):
        yield from with_axes(by_key[key], item, path + parts[0].show_key(position), option)
