"""The incomplete gamma and beta functions and their inverses, which many a `cdf` and `ppf` is.

SciPy finds the value. The derivative by the last operand is a density, which the caller gives as
ordinary ops. That by a shape parameter has no closed form, and is an error.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.errors import GradientError, UnsupportedError
from compiler.ir.op import Op
from compiler.ir.types import Tensor
from compiler.ir.value import Value

from ..batching import as_a_stack
from .delegation import routine_op

# By SciPy's name: (result, *operands) → the derivative by the last operand. The library fills it.
DERIVATIVES: dict[str, Callable[..., Value]] = {}


@functools.cache
def _in_scipy(name: str) -> np.ufunc:
    from scipy import special

    if name not in DERIVATIVES:
        raise UnsupportedError(f"there is no incomplete function {name!r:.60}")
    return getattr(special, name)


def plain_incomplete(*operands: Any, name: str) -> Any:
    return _in_scipy(name)(*operands)


def by_the_point(position: int, g: Value, z: Value, *operands: Value, name: str) -> Value:
    if position < len(operands) - 1:
        raise GradientError(
            f"this needs the derivative of scipy.special.{name} by a shape parameter",
            "It has no closed form. Hold it constant with `stop_gradient`, or give the "
            "call a rule of your own through `external`.",
        )
    return g * DERIVATIVES[name](z, *operands)


# Its operands are float64, and of one shape.
incomplete: Op = routine_op(
    "incomplete",
    plain_incomplete,
    lambda *operands, name: Tensor(operands[-1].shape, np.float64),
    may_warn=False,  # SciPy clears the processor's flags itself
    show=lambda show, types, *xs, name: (
        f"{show.helper('incomplete')}({', '.join(xs)}, name={name!r})"
    ),
    read={"incomplete": lambda *operands, name: incomplete(*operands, name=name)},
    vjp=by_the_point,
    pattern="elementwise",
    batch=as_a_stack,
)
