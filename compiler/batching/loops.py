"""The loop over the examples: what `vmap` means, and what is left where it can do no better.

ys = np.zeros((n, 3))
for example in range(n):
    ys[example] = f(xs[example])
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .. import ops
from ..ir.nodes import Var, index_var
from ..ir.op import emit
from ..ir.polynomials import Size
from ..ir.structured import trace
from ..ir.types import Tensor
from ..ir.value import Value
from ..ops.indexing import along
from ..ops.keys import TAKE


def row(batch: Value, example: Value, like: Tensor) -> Value:
    x = ops.index(batch, example, key=along(batch.shape, 0, TAKE))
    return ops.weaken(x, like) if like.weak else x


def one_by_one(
    size: Size, types: Sequence[Tensor], body: Callable[[Value], Sequence[Value]]
) -> list[Value]:
    """Emits a loop that stacks what `body(example)` gives, which has these types."""
    empty = [ops.zeros_like(Tensor((size, *t.shape), t.dtype)) for t in types]

    def iteration(example: Value, *stacks: Value) -> list[Value]:
        return [
            ops.update(stack, ops.cast(y, y.dtype), example, key=along(stack.shape, 0, TAKE))
            for stack, y in zip(stacks, body(example), strict=True)
        ]

    block = trace([index_var(size, "example"), *(Var(x.type) for x in empty)], iteration)
    return emit(ops.for_loop, [x.type for x in empty], [size, *empty], [block], reverse=False)
