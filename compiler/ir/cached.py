"""A property or a function that is computed once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

T = TypeVar("T")
Result = TypeVar("Result")
Params = ParamSpec("Params")


class cached(Generic[T]):
    """`functools.cached_property` without the lock that it has in Python 3.11.

    That lock costs more than most of these values, and a forked child may inherit it locked.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, owner: Any, _: Any = None) -> T:
        found = self.compute(owner)
        object.__setattr__(owner, self.name, found)  # the owner may be frozen
        return found


def memoized(
    fn: Callable[Concatenate[T, Params], Result],
) -> Callable[Concatenate[T, Params], Result]:
    """Keeps each result on the first argument, so that it is freed along with that."""

    @functools.wraps(fn)
    def lookup(owner: Any, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        key = (fn, args, tuple(kwargs.items()))
        if key in owner.memo:
            return owner.memo[key]
        return owner.memo.setdefault(key, fn(owner, *args, **kwargs))

    return lookup
