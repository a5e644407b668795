"""Python's operators and NumPy's ufuncs on staged values: what stands in front of the ops.

x + n      broadcasts, with a check at run time if two sizes only may be equal
n + 1      on Python ints emits nothing: the result is a size, like those in shapes
n > 0      is a constant if the prover can decide it
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import DomainError, DTypeError, UnsupportedError
from ..ir.builder import current
from ..ir.nodes import Var, const, size_of_atom
from ..ir.offered import NUMPY
from ..ir.op import Op, value
from ..ir.polynomials import Size, leaves_of, terms_of
from ..ir.sizes import at_most, floordiv, mod
from ..ir.types import BOOL, FLOAT, INT, Tensor
from ..ir.value import Value, implements
from ..kernels.integers import may_divide_by_zero
from . import arithmetic as arith
from . import logic, transcendental  # noqa: F401  (they fill UFUNCS)
from .casts import cast, weaken
from .checks import broadcast_together, require
from .elementwise import SYMBOLS, UFUNCS
from .shapes import expand

OPERATORS: dict[Callable[..., Any], Op] = {
    operator.add: arith.add,
    operator.sub: arith.subtract,
    operator.mul: arith.multiply,
    operator.truediv: arith.divide,
    operator.floordiv: arith.floor_divide,
    operator.mod: arith.remainder,
    operator.pow: arith.power,
    operator.neg: arith.negative,
    abs: arith.absolute,
    operator.abs: arith.absolute,
    operator.lt: logic.less,
    operator.le: logic.less_equal,
    operator.gt: logic.greater,
    operator.ge: logic.greater_equal,
    operator.eq: logic.equal,
    operator.ne: logic.not_equal,
    operator.and_: logic.bitwise_and,
    operator.or_: logic.bitwise_or,
    operator.xor: logic.bitwise_xor,
    operator.invert: logic.invert,
    operator.lshift: logic.left_shift,
    operator.rshift: logic.right_shift,
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_VERBS = {"add": "add", "subtract": "subtract", "multiply": "multiply", "divide": "divide"}


def _is_checked() -> bool:
    """The compiler's own kernels are trusted."""
    return not current().in_kernel or current().in_users_kernel


def apply(op: Op, *operands: Any) -> Value:
    """Emits an elementwise op, with the checks that NumPy would make."""
    values = broadcast_together(*operands, verb=_VERBS.get(op.name, "combine"))
    assert op.dtypes
    dtypes = op.dtypes(*[x.type for x in values])
    values = [fit_python_int(x, dtype) for x, dtype in zip(values, dtypes)]
    if op is arith.power and dtypes[-1].kind == "i" and _is_checked():
        exponent = values[1]
        lowest = np.min(exponent, initial=0) if exponent.shape else exponent
        message = "an integer cannot be raised to a negative power\nMake the base a float."
        require(
            lowest >= 0 if lowest.constant is None else lowest.constant >= 0, message, error="value"
        )
    return op(*values)


def fit_python_int(x: Value, dtype: np.dtype) -> Value:
    """Like NumPy, refuses a Python int that the dtype which it must take cannot hold."""
    if x.type != INT or dtype.kind == "b":
        return x
    too_long = x.constant is not None and not -(2**63) <= x.constant < 2**63
    if dtype.kind == "f":
        return value(float(x.constant)) if too_long else x
    limits = np.iinfo(dtype)
    if x.constant is not None:
        if not limits.min <= x.constant <= limits.max:
            raise DomainError(f"the Python int {x.constant} does not fit in {dtype}")
        return value(dtype.type(x.constant)) if too_long else x
    if dtype != INT.dtype and _is_checked():
        fits = (x >= limits.min) & (x <= min(limits.max, 2**63 - 1))
        require(fits, f"the Python int {{}} does not fit in {dtype}", x, error="value")
    return x


def decide(op: Op, a: Size, b: Size) -> bool | None:
    """The outcome of a comparison of sizes, if it is always the same."""
    # Each comparison, by whether it holds where a < b, where a == b and where a > b.
    holds = [op.evaluate(sign, 0) for sign in (-1, 0, 1)]  # type: ignore[misc]
    possible = [not at_most(b, a), not (at_most(a + 1, b) or at_most(b + 1, a)), not at_most(a, b)]
    outcomes = {bool(outcome) for outcome, may in zip(holds, possible) if may}
    return outcomes.pop() if len(outcomes) == 1 else None


def _fits_64_bits(size: Size) -> bool:
    return all(abs(c) < 2**63 for _, c in terms_of(size))


def fold_sizes(op: Op, a: Size, b: Size = 0) -> Any:
    """What an operator gives on Python ints, as a size or a bool, or None if it must be run."""
    symbol = SYMBOLS.get(op)
    if symbol in COMPARISONS:
        return decide(op, a, b)
    if op is arith.negative:
        return -a
    if op is arith.absolute:
        return a if at_most(0, a) else -a if at_most(a, 0) else None
    if symbol in ("+", "-", "*"):
        size = a + b if symbol == "+" else a - b if symbol == "-" else a * b
    elif symbol in ("//", "%") and at_most(0, b) and (isinstance(a, int) or _fits_64_bits(b)):
        size = floordiv(a, b) if symbol == "//" else mod(a, b)
    elif symbol == "**" and isinstance(b, int) and 0 <= b <= 3:
        size = [1, a, a * a, a * a * a][b]
    else:
        return None
    # Sizes are recomputed wherever they are used, so a long or a large one gets a binding.
    terms = terms_of(size)
    small = len(terms) <= 8 and all(len(m) <= 4 and abs(c) < 2**40 for m, c in terms)
    return size if isinstance(size, int) or (small and len(repr(size)) < 160) else None


def _python_operator(op: Op, *values: Value) -> Value:
    """An operator on Python's own numbers, for which bools are ints and a zero divisor is wrong."""
    symbol = SYMBOLS[op]
    if symbol in ("&", "|", "^") and all(x.type == BOOL for x in values):
        for known, other in (values, values[::-1]):
            if known.constant is not None and symbol != "^":
                return other if known.constant == (symbol == "&") else known
        return op(*values)
    values = tuple(weaken(x, INT) if x.type == BOOL else x for x in values)
    if any(x.type != INT for x in values):
        if symbol in COMPARISONS and not all(map(_is_exact_as_float, values)):
            return _compare_exactly(op, *values)
        return apply(op, *values)
    sizes = [size_of_atom(x.atom) for x in values]
    if symbol in ("//", "%") and _is_checked() and may_divide_by_zero(*sizes):
        require(values[1] != 0, "integer division by zero", error="zero")
        if current().in_kernel:  # `if_then_else` moves a check with the binding that it guards
            return apply(op, *values)
    if symbol == "**" and values[1].constant != 0 and at_most(size_of_atom(values[1].atom), 0):
        return apply(op, weaken(values[0], FLOAT), values[1])
    folded = fold_sizes(op, *sizes)
    return apply(op, *values) if folded is None else value(folded)


def _is_exact_as_float(x: Value) -> bool:
    """An array's size or a loop's index is taken to be below 2**53."""
    if x.type != INT or x.constant is not None:
        return x.type != INT or abs(x.constant) <= 2**53
    size = size_of_atom(x.atom)
    is_linear = all(len(m) <= 1 and abs(c) < 2**10 for m, c in terms_of(size))
    return is_linear and all(not isinstance(v, Var) or v.high is not None for v in leaves_of(size))


def _compare_exactly(op: Op, a: Value, b: Value) -> Value:
    """Python compares an int with a float without rounding it. Rounding can only make a tie."""
    whole, real = (a, b) if a.type == INT else (b, a)
    if real.constant is not None and not 2**53 <= abs(real.constant) < np.inf:
        return apply(op, a, b)
    if whole.constant is not None:
        lost = value(whole.constant - int(float(whole.constant)))
    else:
        low = whole % 2048  # what is left above these bits is exact as a float
        lost = (weaken(whole - low, FLOAT) - weaken(whole, FLOAT)) + low
    tied = op(lost, 0) if whole is a else op(0, lost)
    return weaken(np.where(apply(logic.equal, a, b), tied, apply(op, a, b)))


def _is_mask(x: Value) -> bool:
    return isinstance(x.type, Tensor) and x.dtype == bool and x.ndim > 0


def _register_operator(function: Callable[..., Any], op: Op) -> None:
    @implements(function)
    def staged(*operands: Any) -> Any:
        if op in (logic.equal, logic.not_equal) and any(
            x is None or isinstance(x, str) for x in operands
        ):
            shape = max(getattr(x, "shape", ()) for x in operands)
            return expand(op is logic.not_equal, shape) if shape else op is logic.not_equal
        values = [value(x) for x in operands]
        if all(isinstance(x.type, Tensor) and x.type.weak for x in values):
            return _python_operator(op, *values)
        if op is arith.power and values[1].atom == const(2) and _is_mask(values[0]):
            # An array's `** 2` may be `np.square`, whose dtype for booleans is not `np.power`'s.
            values[0] = cast(values[0], (np.ones(1, bool) ** 2).dtype)
        return apply(op, *values)


def _loop_for(ufunc: np.ufunc, values: list[Value], dtype: Any) -> tuple[np.dtype, ...]:
    """What NumPy casts the operands to when `dtype=` names the result's."""
    weak = {"f": float, "i": int}
    given = [weak.get(x.dtype.kind, x.dtype) if x.type.weak else x.dtype for x in values]
    try:
        return ufunc.resolve_dtypes(
            (*given, None), signature=(*[None] * len(given), np.dtype(dtype))
        )
    except TypeError as error:
        raise DTypeError(f"np.{ufunc.__name__} cannot give {np.dtype(dtype)}", str(error)) from None


def _register_ufunc(ufunc: np.ufunc, op: Op) -> None:
    @implements(ufunc)
    def staged(*operands: Any, dtype: Any = None, **others: Any) -> Value:
        if others or len(operands) != ufunc.nin:
            what = f"`{next(iter(others))}=`" if others else f"{len(operands)} arguments"
            raise UnsupportedError(f"np.{ufunc.__name__} does not take {what} here")
        values = [value(x) for x in operands]
        if dtype is not None:
            values = list(map(cast, values, _loop_for(ufunc, values, dtype)))
        if op in SYMBOLS and all(getattr(x.type, "weak", False) for x in values):
            values[0] = cast(values[0], values[0].dtype)
        return apply(op, *values)


for _function, _op in OPERATORS.items():
    _register_operator(_function, _op)
for _ufunc, _op in UFUNCS.items():
    _register_ufunc(_ufunc, _op)


@implements(operator.pos)
def _positive(x: Any) -> Value:
    return value(x)


@implements(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    values = [value(x) for x in choices]
    dtype = logic.common_dtype(*[x.type for x in values])
    return apply(logic.where, condition, *[_wrapped(x, dtype) for x in values])


def _wrapped(x: Value, dtype: np.dtype) -> Value:
    """Unlike a ufunc, `np.where` wraps a Python int that its result cannot hold, before 2.5."""
    if NUMPY >= (2, 5) or x.type != INT or dtype.kind not in "iu" or dtype == INT.dtype:
        return x
    fits = x.constant is not None and np.iinfo(dtype).min <= x.constant <= np.iinfo(dtype).max
    return x if fits else cast(x, dtype)
