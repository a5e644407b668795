"""A variable for each size that has become long, so that the next ones are short again.

for _ in range(8):               Each slice mentions the size before it three times. Written
    x = x[k:-k]                  out in `n` and `k`, the last size would fill pages.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.builder import current
from compiler.ir.op import value
from compiler.ir.polynomials import Size, Symbol, leaves_of, weight_of
from compiler.ir.sizes import maximum
from compiler.ir.value import Value

from .state import capture_state

MAX_WEIGHT = 48  # of an axis. The prover knows nothing of a variable, so this is generous.


def as_variable(size: Size) -> Size:
    """The same number, which no pass takes apart again."""
    with capture_state().scaffold():
        return ops.as_size(ops.cast(value(size), np.int64))


def with_short_sizes(x: Any) -> Any:
    """The result of an operation, which may be several arrays."""
    if type(x) in (list, tuple):
        return type(x)(map(with_short_sizes, x))
    shape = getattr(x.type, "shape", ()) if isinstance(x, Value) else ()
    if not any(map(_is_long, shape)) or current().in_kernel:
        return x
    shape = tuple(maximum(_variable_for(n), 0) if _is_long(n) else n for n in shape)
    with capture_state().scaffold():
        return ops.reshape(x, shape=shape)


def _is_long(size: Size) -> bool:
    return type(size) is not int and weight_of(size) > MAX_WEIGHT


def _variable_for(size: Size) -> Size:
    """Equal sizes get the same one. It is defined outside all loops and branches, if it can be."""
    state, builder = capture_state(), current()
    top, made = state.scopes[-1].bindings, builder.cache.setdefault(_variable_for, {})
    block, variable = made.get(size, (None, None))
    if block is not top and not state.is_open(block):
        known = {leaves_of(x)[0] for where, x in made.values() if where is top}
        is_fixed = all(isinstance(leaf, Symbol) or leaf in known for leaf in leaves_of(size))
        with state.at_top(builder.origin) if is_fixed else nullcontext():
            block, variable = made[size] = builder.bindings, as_variable(size)
    return variable
