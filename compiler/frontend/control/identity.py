"""`a is b`. The front end follows most objects, and so knows the answer when compiling.

def kernel(x, y):         Two inputs are the exception: the caller may have passed one array
    if y is x: ...        twice. If their contents differ, it did not, and a check says so.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.op import value
from compiler.ir.pytrees.trees import split
from compiler.ir.sizes import minimum
from compiler.ir.value import Value

from ..arrays.arrays import Array, Scalar, Staged
from ..state.slots import force, is_unlisted, real
from ..state.state import capture_state
from .branches import Predicate, array_truth, negate
from .growth.freezing import is_frozen
from .joins import OptionalValue

EQUAL_INPUTS = (
    "cannot tell whether these two inputs are the same object: their contents are equal\n"
    "Compiled code gets only the numbers. Pass None for the second, or a flag, and test that."
)


def identical(a: Any, b: Any) -> Predicate:
    for x, other in ((a, b), (b, a)):
        if isinstance(x, OptionalValue) and other is None:
            return negate(array_truth(x.present))
        if isinstance(x, Scalar) and isinstance(other, bool) and x.dtype == bool:
            if not x.value.type.weak:  # where paths met, it may have been Python's on one of them
                problem = f"{x.describe()} is NumPy's kind of bool, which `is {other}` never finds"
                raise UnsupportedError(problem, "Test it as it is, or with `not` or `==`.")
            return x if other else negate(x)
    a, b = force(a), force(b)
    if real(a) is real(b):
        return True
    are_arrays = isinstance(a, Array) and isinstance(b, Array)
    if are_arrays and (b.buffer in a.buffer.aliases or (is_frozen(a) and is_frozen(b))):
        raise UnsupportedError("whether these are the same array is known only at run time")
    if all(is_unlisted(real(x)) and _is_input(real(x)) for x in (a, b)):
        raise UnsupportedError("whether these are the same list is known only at run time")
    if _is_input(a) and _is_input(b):
        with capture_state().scaffold():
            ops.require(_differ(a, b), EQUAL_INPUTS, error="value")
    return False


def _is_input(x: Any) -> bool:
    if isinstance(x, Array):
        return x.parent is None and x.buffer.owner is not None
    return id(x) in capture_state().arguments or id(x) in capture_state().guards.copies


def _differ(a: Any, b: Any) -> Any:
    if isinstance(a, Staged) and isinstance(b, Staged):
        return (a.ndim, a.dtype) != (b.ndim, b.dtype) or _differ_somewhere(value(a), value(b))
    left, right = split(a), split(b)
    if not left or not right:
        return a is not b
    if left[0] != right[0] or len(left[1]) != len(right[1]):
        return True
    return functools.reduce(operator.or_, map(_differ, left[1], right[1]), False)


def _differ_somewhere(a: Value, b: Value) -> Any:
    if any(isinstance(n - m, int) and n != m for n, m in zip(a.shape, b.shape)):
        return True
    shape = tuple(map(minimum, a.shape, b.shape))
    x, y = (ops.conform(z[tuple(map(slice, shape))], shape) for z in (a, b))
    sizes = (value(n) != value(m) for n, m in zip(a.shape, b.shape))
    return functools.reduce(operator.or_, sizes, np.any((x != y) & ((x == x) | (y == y))))
