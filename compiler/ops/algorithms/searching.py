"""The primitives that look for items: where a mask is true, and whether a table holds a number.

    true_positions([False, True, True], size=2)   is   [1, 2]

A few items are searched by our own loops, and many by NumPy's routines.
"""

from __future__ import annotations

import numpy as np

from compiler.ir.op import Op, Trait, value
from compiler.ir.polynomials import Size
from compiler.ir.structured import repeat
from compiler.ir.types import Tensor
from compiler.ir.value import Value
from compiler.kernels.build import load, scatter

from ..casts import cast, weaken
from ..checks import as_size
from ..elementwise import SIGNED
from ..indexing import index
from ..keys import whole
from ..shapes import zeros
from .delegation import by_size, calling, routine_op

FEW = 16384  # items, up to which our own loop is done before a call of NumPy would be


def plain_true_positions(mask: np.ndarray, size: int) -> np.ndarray:
    """`size` is how many there are."""
    return mask.nonzero()[0]


def _one_by_one(mask: Value, size: Size) -> Value:
    """Every position is written, and the next overwrites it if it was false: there is no branch."""

    def step(i: Value, count: Value, found: Value) -> list[Value]:
        written = scatter(found, (), lambda: (weaken(count), cast(i, np.int64)), "set")
        return [count + cast(load(mask, i), np.int64), written]

    start = value(np.int64(0)), zeros((size + 1,), np.int64)
    return index(repeat(mask.size, start, step)[1], key=(whole(size),))


def _infer(mask: Tensor, size: Size) -> Tensor:
    return Tensor((size,), np.int64)


true_positions: Op = Op(
    "true_positions",
    infer=_infer,
    evaluate=plain_true_positions,
    show=lambda show, types, mask, size: f"{show.helper('true_positions')}({mask}, {show(size)})",
    read={"true_positions": lambda mask, size: true_positions(mask, size=as_size(size))},
    vjp=(None,),
    traits=Trait.FINITE,
    lower=by_size(
        lambda mask, size: (mask.size, FEW),
        _one_by_one,
        calling("true_positions", plain_true_positions, _infer, may_warn=False),
    ),
    samples=[(lambda x: np.sum(x[x > 0] ** 2), SIGNED)],
)

isin_op: Op = routine_op(
    "isin",
    np.isin,
    lambda x, table: Tensor(x.shape, bool),
    read={"isin": lambda x, table: isin_op(x, table)},
    vjp=(None, None),
    traits=Trait.FINITE,
)
