"""Comparisons, truth values and bits, which have no derivative, and `where`, which uses them."""

from __future__ import annotations

import numpy as np

from ..errors import DomainError
from ..ir.op import OnInts, Trait
from ..ir.ranges import hull
from ..ir.types import Tensor
from ..kernels.integers import bound_of_power
from .casts import cast
from .elementwise import INTEGERS, POSITIVE, SIGNED, declare, elementwise

__all__ = [
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "equal",
    "greater",
    "greater_equal",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "not_equal",
    "right_shift",
    "signbit",
    "where",
]

less = elementwise(np.less, symbol="<", on_ints=OnInts(margin=lambda a, b: b - a - 1))
less_equal = elementwise(np.less_equal, symbol="<=", on_ints=OnInts(margin=lambda a, b: b - a))
greater = elementwise(np.greater, symbol=">", on_ints=OnInts(margin=lambda a, b: a - b - 1))
greater_equal = elementwise(
    np.greater_equal, symbol=">=", on_ints=OnInts(margin=lambda a, b: a - b)
)
equal = elementwise(np.equal, symbol="==")
not_equal = elementwise(np.not_equal, symbol="!=")

isnan = elementwise(np.isnan)
isinf = elementwise(np.isinf)
isfinite = elementwise(np.isfinite)
signbit = elementwise(np.signbit)

logical_and = elementwise(np.logical_and, sample=(INTEGERS, SIGNED > 0))
logical_or = elementwise(np.logical_or, sample=(INTEGERS, SIGNED > 0))
logical_not = elementwise(np.logical_not, sample=[INTEGERS])


def _shift_count(count: int) -> int:
    if count < 0:
        raise DomainError(f"cannot shift by {count}, which is negative")
    return min(count, 64)


_BITS = OnInts(bound=lambda a, b: 2 * (a + b))
bitwise_and = elementwise(np.bitwise_and, symbol="&", sample=(INTEGERS, INTEGERS[0]), on_ints=_BITS)
bitwise_or = elementwise(np.bitwise_or, symbol="|", sample=(INTEGERS, INTEGERS[0]), on_ints=_BITS)
bitwise_xor = elementwise(np.bitwise_xor, symbol="^", sample=(INTEGERS, INTEGERS[0]), on_ints=_BITS)
invert = elementwise(
    np.invert, symbol="~", sample=[INTEGERS], on_ints=OnInts(bound=lambda a: a + 1)
)
left_shift = elementwise(
    np.left_shift,
    symbol="<<",
    sample=(INTEGERS, 7 * abs(INTEGERS)),
    on_ints=OnInts(lambda a, n: a << _shift_count(n), lambda a, n: a * bound_of_power(2, n), True),
)
right_shift = elementwise(
    np.right_shift,
    symbol=">>",
    sample=(INTEGERS, 7 * abs(INTEGERS)),
    on_ints=OnInts(lambda a, n: a >> _shift_count(n), lambda a, n: a),
)


def common_dtype(*types: Tensor) -> np.dtype:
    """NumPy's promotion, in which a Python number takes the other side's dtype."""
    return np.result_type(*[t.dtype.type(0).item() if t.weak else t.dtype for t in types])


where = declare(
    "where",
    evaluate=np.where,
    dtypes=lambda test, x, y: (np.dtype(bool), *[common_dtype(x, y)] * 3),
    vjp=(
        None,
        lambda g, z, test, x, y: np.where(test, g, 0),
        lambda g, z, test, x, y: np.where(test, 0, g),
    ),
    traits=Trait.FORWARDS,
    bounds=lambda test, x, y: hull(x, y),
    selects=lambda i, z, test, x, y: (test if test.dtype == bool else cast(test, bool), i == 1),
    samples=[(lambda x, y: np.where(x > 0, x, y), SIGNED, POSITIVE)],
)
