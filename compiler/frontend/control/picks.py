"""An item of a short list, by an index that is known only at run time.

    clusters[k].append(x)        →        if k < 1: clusters[0].append(x)
                                          else:     clusters[1].append(x)

Arrays and numbers come out of the tests as one value. Objects and lists cannot, so a call or an
assignment goes into the tests.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from compiler.errors import UnsupportedError

from ..arrays.arrays import Scalar
from ..state.slots import Deferred
from .branches import array_truth, choose
from .joins import held


@dataclass(frozen=True, eq=False)
class Picked(Deferred):
    items: tuple[Any, ...]
    position: Scalar  # which has been checked to be inside them
    refusal: UnsupportedError  # for items that cannot be made one value

    def each(self, action: Callable[[Any], Any]) -> Any:
        """`action(items[position])`"""

        def among(low: int, high: int) -> Any:
            if high - low == 1:
                return action(self.items[low])
            middle = (low + high) // 2
            sides = functools.partial(among, low, middle), functools.partial(among, middle, high)
            return choose(array_truth(self.position < middle), *sides)

        return among(0, len(self.items))

    def force(self) -> Any:
        try:
            return self.each(held)
        except UnsupportedError:
            raise self.refusal from None
