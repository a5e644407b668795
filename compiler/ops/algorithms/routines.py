"""Long lowerings become functions, so that an unrolled loop compiles each only once.

    for b in (b1, b2, b3):      →     x1 = ...the loops of elimination...
        x = solve(a, b)               x2 = solve(a, b2)
                                      x3 = solve(a, b3)

Only one line of the user's shares a function, since its errors quote that line.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from compiler.ir.builder import current
from compiler.ir.names import settle_names
from compiler.ir.nodes import Function, Var
from compiler.ir.polynomials import Size, Symbol, size_of
from compiler.ir.pytrees.trees import tree_leaves
from compiler.ir.structured import call_function, trace
from compiler.ir.types import Tensor
from compiler.ir.value import Value


def routine(lower: Callable[..., Any]) -> Callable[..., Any]:
    """`lower`, written out the first time that a line needs it, and called after that."""

    @functools.wraps(lower)
    def written_or_called(*operands: Value, **attrs: Any) -> Any:
        builder, types = current(), _general_types(operands)
        key = lower, types, tuple(attrs.items()), builder.origin.stack
        if key not in builder.cache:
            builder.cache[key] = None
            return lower(*operands, **attrs)
        if builder.cache[key] is None:
            name = builder.cache[key] = builder.function_name(lower.__name__)
            body = trace(map(Var, types), lambda *params: tree_leaves(lower(*params, **attrs)))
            builder.functions[name] = settle_names(Function(name, body))
        return call_function(builder.cache[key], operands)

    return written_or_called


def _general_types(operands: Sequence[Value]) -> tuple[Tensor, ...]:
    """Their types, with a symbol for each size that is not a number."""
    symbols: dict[Size, Size] = {}

    def general(n: Size) -> Size:
        return (
            n if isinstance(n, int) else symbols.setdefault(n, size_of(Symbol(f"n{len(symbols)}")))
        )

    return tuple(Tensor(tuple(map(general, x.shape)), x.dtype) for x in operands)
