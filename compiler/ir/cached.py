"""A property that is computed once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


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
