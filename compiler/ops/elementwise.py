"""How an elementwise op is declared: a ufunc gives its name, its reference and its dtype rule.

    divide = elementwise(np.divide, lambda g, z, x, y: g / y, lambda g, z, x, y: -g * z / y)

Each rule multiplies `g` by one partial derivative of `z = op(x, y)`. With the adjoint of `z` for
`g` that is reverse mode; with the tangent of the operand it is forward mode. Broadcasting and
casts are the driver's business.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import DTypeError
from ..ir.op import Op, Trait
from ..ir.types import DTYPE_NAMES, Tensor
from ..ir.value import Value
from ..kernels.build import compute, load_broadcast
from .batching import on_the_whole_batch
from .checks import broadcast_shapes

Rule = Callable[..., Any] | None
UFUNCS: dict[np.ufunc, Op] = {}
SYMBOLS: dict[Op, str] = {}  # how Python writes the ops that it has an operator for

POLYNOMIAL = 24  # about the cost of a function that is computed from one, as `exp` is

# Inputs for the samples: away from every kink, and inside every domain but arccosh's.
UNIT = np.array([[0.15, 0.8, 0.45], [0.7, 0.3, 0.6]])
SIGNED = np.array([[-1.35, 0.8, 2.45], [0.7, -0.3, -2.6]])
POSITIVE = np.array([1.3, 0.55, 1.9])
INTEGERS = np.array([[5, -3, 0], [12, 1, -7]], np.int32)


def declare(
    name: str,
    evaluate: Callable[..., Any],
    dtypes: Callable[..., tuple[np.dtype, ...]],
    is_weak: Callable[..., bool] = lambda *_, **__: False,
    **parts: Any,
) -> Op:
    """An op that applies a scalar function to operands that broadcast."""

    def infer(*types: Tensor, **attrs: Any) -> Tensor:
        shape = broadcast_shapes(*[type_.shape for type_ in types])
        return Tensor(shape, dtypes(*types, **attrs)[-1], is_weak(*types, **attrs))

    def lower(*operands: Value, **attrs: Any) -> Value:
        shape = broadcast_shapes(*[x.shape for x in operands])
        return compute(shape, lambda *i: op(*[load_broadcast(x, i) for x in operands], **attrs))

    infer = functools.lru_cache(maxsize=256)(infer)
    parts |= {"kind": "elementwise", "pattern": "elementwise", "lower": lower, "dtypes": dtypes}
    parts.setdefault("batch", on_the_whole_batch)
    op: Op = Op(name, infer, evaluate, **parts)
    return op


def elementwise(
    ufunc: np.ufunc, *vjp: Rule, symbol: str = "", sample: Sequence[Any] = (), **facts: Any
) -> Op:
    """The op of a ufunc. With no rules, its derivative is zero wherever it has one."""
    facts.setdefault("traits", Trait.UNKNOWN if vjp else Trait.FINITE)

    def dtypes(*types: Tensor) -> tuple[np.dtype, ...]:
        return _loop(ufunc, *[(type_.dtype, type_.weak) for type_ in types])

    def show(_: Any, types: Sequence[Tensor], *operands: Any) -> str:
        if not symbol:
            return f"np.{ufunc.__name__}({', '.join(operands)})"
        if len(operands) == 2:
            return f"{operands[0].tight} {symbol} {operands[1].tight}"
        (x,) = operands
        if symbol == "abs":
            return f"abs({x})" if types[0].weak else f"np.abs({x})"
        # `-1.0` would read back as a number, not as a negation.
        return symbol + (f"{types[0]}({x})" if x.is_literal and types[0].weak else x.tight)

    op: Op = declare(
        ufunc.__name__,
        ufunc,
        dtypes,
        # Python's operators on Python's numbers give Python's numbers; NumPy's functions do not.
        is_weak=lambda *types: bool(symbol) and all(type_.weak for type_ in types),
        show=show,
        read={} if symbol else {ufunc.__name__: lambda *operands: op(*operands)},
        vjp=vjp or (None,) * ufunc.nin,
        samples=[(ufunc, *(sample or (SIGNED, POSITIVE)[: ufunc.nin]))],
        **facts,
    )
    UFUNCS[ufunc] = op
    if symbol:
        SYMBOLS[op] = symbol
    return op


_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


@functools.cache
def _loop(ufunc: np.ufunc, *operands: tuple[np.dtype, bool]) -> tuple[np.dtype, ...]:
    """The dtypes of the loop that NumPy would pick."""
    given: list[Any] = [dtype for dtype, _ in operands]
    # NumPy compares an integer with a Python int exactly, even one that its dtype cannot hold.
    exact = ufunc in _COMPARISONS and all(dtype.kind != "f" for dtype in given)
    if not exact and not all(weak for _, weak in operands):
        given = [{"f": float, "i": int}.get(d.kind, d) if weak else d for d, weak in operands]
    names = " and ".join(str(dtype) for dtype, _ in operands)
    try:
        found = ufunc.resolve_dtypes((*given, None))
    except TypeError:
        is_float = any(dtype.kind == "f" for dtype, _ in operands)
        advice = (
            "It takes integers or booleans. Put brackets round comparisons: `(a > 0) & (b > 0)`."
            if is_float
            else "Convert with `.astype(...)` first, or use `~` and `^` on booleans."
        )
        raise DTypeError(f"np.{ufunc.__name__} does not take {names}", advice) from None
    found = tuple(np.dtype(dtype.name) for dtype in found)
    if found[-1].kind == "b":  # a test of small integers is the same in float32 as in float16
        found = tuple(np.dtype(np.float32) if dtype == np.float16 else dtype for dtype in found)
    if not all(dtype in DTYPE_NAMES for dtype in found):
        problem = f"np.{ufunc.__name__} of {names} gives {found[-1]}, which is not supported"
        raise DTypeError(problem, "Convert the operand with `.astype(np.float32)` first.")
    return found
