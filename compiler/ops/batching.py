"""What an op's batching rule is given, and the rules that many ops share.

    y = np.sum(x, axis=0)       on f64[3, 4]      →      np.sum(x, axis=1)       on f64[n, 3, 4]

A rule is `batch(op, *operands, **attrs)`. At least one operand holds a batch of examples, along a
new first axis, and every result must. An op with no rule runs in a loop over the examples.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..ir.op import OPS, Op
from ..ir.polynomials import Size
from ..ir.types import Shape, Tensor
from ..ir.value import Value


@dataclass(frozen=True, eq=False)
class Mapped:
    """An operand under `vmap`: a batch of values, or one value that all the examples share."""

    value: Value
    type: Tensor  # of one example
    size: Size  # of the batch

    @property
    def is_batched(self) -> bool:
        return self.value.ndim > self.type.ndim

    def reshaped(self, shape: Shape) -> Value:
        """With this shape for each example."""
        shape = (self.size, *shape) if self.is_batched else shape
        return self.value if shape == self.value.shape else OPS["reshape"](self.value, shape=shape)

    def aligned(self, ndim: int) -> Value:
        """In a shape that broadcasts against a batch of arrays of `ndim` axes."""
        ones = (1,) * (ndim - self.type.ndim)
        return self.reshaped((*ones, *self.type.shape)) if self.is_batched else self.value

    def repeated(self) -> Value:
        """As a batch, with a copy for each example if they share it."""
        if self.is_batched:
            return self.value
        return OPS["broadcast_to"](self.value, shape=(self.size, *self.type.shape))


def on_the_whole_batch(op: Op, *operands: Mapped, **attrs: Any) -> Value:
    """An elementwise op takes the whole batch, once the axes line up."""
    assert op.dtypes is not None
    ndim = max(x.type.ndim for x in operands)

    def lined_up(x: Mapped, dtype: Any) -> Value:
        # A Python number takes the other operand's dtype, and a batch of them has to be told to.
        must_cast = x.is_batched and x.type.weak and x.type.dtype != dtype
        return x.aligned(ndim).astype(dtype) if must_cast else x.aligned(ndim)

    return op(*map(lined_up, operands, op.dtypes(*[x.type for x in operands], **attrs)), **attrs)


def one_axis_later(op: Op, *operands: Mapped, axis: Any, **attrs: Any) -> Any:
    """The batch is axis 0, so what was axis k is now axis k + 1."""
    later = tuple(k + 1 for k in axis) if isinstance(axis, tuple) else axis + 1
    return op(*[x.repeated() for x in operands], axis=later, **attrs)


def as_a_stack(op: Op, *operands: Mapped, **attrs: Any) -> Any:
    """The op already takes a stack of matrices, and the batch is one more axis of the stack."""
    return op(*[x.repeated() for x in operands], **attrs)
