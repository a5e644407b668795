"""Which arguments a derivative is taken with respect to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import ArgumentError, GradientError
from ..frontend.effects.targets import targets_of
from ..frontend.entry.parameters import Signature
from ..ir.pytrees.trees import split, tree_leaves
from ..ir.types import StaticType, Tensor, Type, is_differentiable, leaf_types


def is_single(wrt: Any) -> bool:
    return isinstance(wrt, (str, Integral))


def positions_of(wrt: Any, names: Sequence[str]) -> list[int]:
    """The positions that `wrt` means: a position, a name, or a tuple of them."""
    takes = f"The arguments are ({', '.join(names)})."
    found = []
    for item in wrt if isinstance(wrt, (tuple, list, range)) else [wrt]:
        if isinstance(item, str) and item in names:
            found.append(names.index(item))
        elif isinstance(item, Integral) and -len(names) <= int(item) < len(names):
            found.append(int(item) % len(names))
        else:
            raise ArgumentError(f"wrt={item!r} is not an argument of the function", takes)
    if not found:
        raise GradientError("there is nothing to differentiate: `wrt` is empty", takes)
    return found


def choose(wrt: Any, names: Sequence[str], types: Sequence[Type]) -> list[int]:
    """The positions to differentiate, each of which holds a float. None means all that do."""
    floats = [k for k, type_ in enumerate(types) if is_differentiable(type_)]
    if wrt is None and not floats:
        listed = ", ".join(f"`{name}` is {_describe(t)}" for name, t in zip(names, types))
        advice = "Only floats have gradients. Convert one with `.astype(float)`."
        raise GradientError(
            f"there is nothing to differentiate: {listed or 'no arguments'}", advice
        )
    chosen = floats if wrt is None else positions_of(wrt, names)
    for k in chosen:
        if k not in floats:
            problem = f"`{names[k]}` is {_describe(types[k])}, which has no gradient"
            advice = "Only floats have one. Convert it with `.astype(float)`, or change `wrt`."
            if isinstance(types[k], StaticType):
                advice = "Keep the arrays in a container or in an object of yours, or change `wrt`."
            raise GradientError(problem, advice)
    return chosen


def _describe(type_: Type) -> str:
    if isinstance(type_, Tensor) and not type_.weak:
        return f"an array of {type_.dtype}"
    if isinstance(type_, StaticType) and type(type_.value).__repr__ is object.__repr__:
        return f"a {type(type_.value).__name__} object"
    dtypes = {str(t.dtype) for t in leaf_types(type_) if isinstance(t, Tensor)}
    return f"{type_!r:.60}" + f" ({', '.join(sorted(dtypes))})" * bool(dtypes)


def is_float(leaf: Any) -> bool:
    """Whether a leaf of the arguments, be it an example, a type or a staged value, holds floats."""
    if not hasattr(leaf, "dtype") and hasattr(type(leaf), "__array__"):
        leaf = np.asarray(leaf)
    return isinstance(leaf, float) or getattr(getattr(leaf, "dtype", None), "kind", "") == "f"


def ints_as_floats(tree: Any) -> Any:
    """A Python int that is differentiated is a float. One in a model may be a count, and waits."""
    container, items = split(tree) or (None, [])
    if container is None:
        return float(tree) if type(tree) is int else tree
    is_model = is_dataclass(tree) and any(getattr(x, "ndim", 0) for x in tree_leaves(tree))
    return tree if is_model else container.build(map(ints_as_floats, items))


def with_floats(args: Sequence[Any], names: Sequence[str], wrt: Any) -> list[Any]:
    """The arguments, with floats for the Python ints that `wrt` differentiates.

    With `wrt=None` those are all of them if there is no float argument, and otherwise none.
    """
    if wrt is None:
        return list(args) if any(map(is_float, tree_leaves(args))) else ints_as_floats(list(args))
    chosen = [names.index(x.root) for x in targets_of(wrt, names) if x.text in names]
    return [ints_as_floats(x) if k in chosen else x for k, x in enumerate(args)]


def call_with_floats(
    fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], wrt: Any
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """`with_floats`, for the arguments of a call of `fn`."""
    parameters = Signature(fn).bind(args, kwargs)
    names = [p.name for p in parameters]
    given = with_floats([p.value for p in parameters], names, wrt)
    return tuple(given[: len(args)]), {key: given[names.index(key)] for key in kwargs}
