"""A number whose type depends on the path, as it goes into or out of a `@function`.

    m = max(x[0], 0)        the caller has a flag for the path on which `m` is Python's 0,
    inverse(m)              but a call hands on only the number

So the other side takes it to have either type wherever its value allows, and raises where the two
would give different results.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from compiler.ir.op import value
from compiler.ir.types import FLOAT, Tensor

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
        if self.variant:
            x.variant = Variant(self.variant, True)
        if self.number is not NEVER and not x.value.type.weak:
            with capture_state().scaffold():
                is_known = self.number not in (UNKNOWN, EITHER) and self.number == self.number
                flag = x.value == self.number if is_known else value(np.True_)
            x.weak_path = WeakPath(Scalar(flag), EITHER)


def mixed(x: Any) -> Mixed | None:
    if not isinstance(x, Scalar):
        return None
    variant = x.variant.type if x.variant and x.variant.type != FLOAT else None
    number = x.weak_path.number if x.weak_path else NEVER
    return Mixed(variant, number) if variant or number is not NEVER else None
