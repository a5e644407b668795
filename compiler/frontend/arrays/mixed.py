"""A number whose type depends on the path, as it goes into or out of a `@function`.

    m = max(x[0], 0)        the caller has a flag for the path on which `m` is Python's 0,
    inverse(m)              but a call hands on only the number

So the other side takes it to have either type wherever its value allows, and raises where the two
would give different results.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from compiler import ops
from compiler.ir.op import value
from compiler.ir.types import FLOAT, Tensor
from compiler.ir.value import Value

from ..state.state import capture_state
from .arrays import Scalar
from .promotion import Variant
from .weak_paths import EITHER, NEVER, UNKNOWN, WeakPath


class Mixed(NamedTuple):
    variant: Tensor | None
    number: Any  # as in a `WeakPath`

    def assume_of(self, x: Any) -> None:
        if not isinstance(x, Scalar):
            return
        with capture_state().scaffold():
            is_known = self.number not in (NEVER, UNKNOWN, EITHER) and self.number == self.number
            may_be_pythons = x.value == self.number if is_known else value(np.True_)
            if self.variant:
                flag = may_be_pythons if self.variant.weak else _fits(x.value, self.variant.dtype)
                x.variant = Variant(self.variant, Scalar(flag))
        if self.number is not NEVER and not x.value.type.weak:
            x.weak_path = WeakPath(Scalar(may_be_pythons), EITHER)


def _fits(x: Value, dtype: np.dtype) -> Value:
    """Whether an integer of this type could have that value."""
    number, limits = ops.cast(x, np.float64), np.iinfo(dtype)
    is_whole = number == np.floor(number)
    return is_whole & (number >= float(limits.min)) & (number <= float(limits.max))


def mixed(x: Any) -> Mixed | None:
    if not isinstance(x, Scalar):
        return None
    variant = x.variant.type if x.variant and x.variant.type != FLOAT else None
    number = x.weak_path.number if x.weak_path else NEVER
    return Mixed(variant, number) if variant or number is not NEVER else None
