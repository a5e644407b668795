"""Numbers whose type is not simply that of their operand in the IR.

    m = max(pixel, 16)       a uint8 in the IR, though Python's own 16 on one path,
    m * 20                   where the product is 320 and does not wrap around

Such a scalar carries its *variant*: the integer type that it has on some paths, and a flag that is
set on those. Arithmetic that would differ there is done both ways, and a check compares the two.

A subclass of `int` or `float`, such as an `IntEnum`, is weak for Python and strong for NumPy.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from compiler import ops
from compiler.ir.op import value
from compiler.ir.types import FLOAT, INT, Tensor
from compiler.ops.operators import OPERATORS

from ..state.state import capture_state
from . import arrays, operations
from .callbacks import Callbacks

DIFFERS = (
    "this number is {} on this path and {} on another, and here they give different results\n"
    "Convert it first, with `int(...)`, `float(...)` or `.astype(...)`."
)


class Variant(NamedTuple):
    type: Tensor
    flag: Any  # a staged bool; or True, past a call that takes Values, which hands on no flag


def variant_type(joined: Tensor, types: Iterable[Any], known: Iterable[Any] = ()) -> Tensor | None:
    """Of the types that meet in `joined`, the integer type that wraps around first.

    Or Python's float, if float32 cannot hold one: `known` has the values and variant types.
    """
    if joined.dtype == np.float32 and any(x is FLOAT or _is_beyond_float32(x) for x in known):
        return FLOAT
    others = [t for t in types if t and t != joined and t.dtype.kind in "iu" and not t.shape]
    return min(others, key=lambda t: (t.weak, t.dtype.itemsize, t.dtype.kind), default=None)


def _is_beyond_float32(x: Any) -> bool:
    low, high = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
    return type(x) is float and (0 < abs(x) < low or high < abs(x) < np.inf)


def narrow_variant(x: Any) -> Tensor | None:
    """The variant type of an integer that is narrower here than on that path."""
    variant = variant_of(x)
    return variant.type if variant and x.dtype.kind in "iu" and x.dtype != np.int64 else None


def forbid_variant(x: Any) -> None:
    """For a use that cannot follow a number's variant: a check that the path is another."""
    ops.require(
        np.logical_not(value(x.variant.flag)),
        DIFFERS.format(x.variant.type, value(x).type),
        error="value",
    )


def check_dtype(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], made: Any) -> None:
    """Checks that no operand's variant would have given the result a wider dtype."""

    def dtype_with(varied: Any) -> Any:
        def example(x: Any) -> Any:
            one = x.variant.type.dtype.type(1) if x is varied else operations.example(x)
            return one.item() if x is varied and x.variant.type.weak else one

        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            return np.asarray(
                operations.run(operation, *arrays.map_staged(example, (args, kwargs)))
            ).dtype

    is_checked = _is_arithmetic(operation) and not kwargs  # by `check_variants`, more exactly
    for x in filter(variant_of, arrays.staged_in((args, kwargs))):
        is_lost = x.variant.type == FLOAT or (narrow_variant(x) and not is_checked)
        if (
            is_lost
            and getattr(made, "dtype", None) == x.dtype
            and dtype_with(x) != dtype_with(None)
        ):
            forbid_variant(x)


def _is_arithmetic(operation: Any) -> bool:
    return isinstance(operation, np.ufunc) or operation in OPERATORS


def variant_of(x: Any) -> Variant | None:
    return x.variant if isinstance(x, arrays.Scalar) else None


def _negated(flag: Any) -> Any:
    with capture_state().scaffold():
        return not flag if isinstance(flag, bool) else arrays.Scalar(ops.logical_not(flag.value))


def has_type(x: Any, type_: Tensor) -> Any:
    """Whether a number has this type on the path that is taken."""
    variant = variant_of(x)
    if variant and variant.type == type_:
        return variant.flag
    return value(x).type == type_ and (not variant or _negated(variant.flag))


def check_variants(operation: Any, args: Sequence[Any], made: Any) -> None:
    """Checks that `made` is the result whichever type its operands have, and notes its variant."""
    options: list[list[Any]]
    options = [[None, v] if (v := variant_of(x)) and _may_wrap(v, x) else [None] for x in args]
    if not _is_arithmetic(operation) or not isinstance(made, arrays.Staged) or made.dtype == bool:
        return
    flags: dict[Tensor, list[Any]] = {}
    for choice in list(itertools.product(*options))[1:]:
        types = [v.type if v else value(x).type for x, v in zip(args, choice)]
        with capture_state().scaffold():
            tests = (
                v.flag if v else _negated(all_[1].flag)
                for v, all_ in zip(choice, options)
                if all_[1:]
            )
            flag = functools.reduce(operator.and_, tests)
            type_ = _promoted(types, operation in OPERATORS)
            if type_.dtype != _promoted([value(x).type for x in args], True).dtype:
                compare = functools.partial(_compare, operation, args, choice, made)
                Callbacks.only_if(flag, compare)
        flags.setdefault(type_, []).append(flag)
    if not isinstance(made, arrays.Scalar) or operation is operator.truediv:
        return
    if kept := variant_type(made.value.type, flags):
        with capture_state().scaffold():
            made.variant = Variant(kept, functools.reduce(operator.or_, flags[kept]))


def _may_wrap(variant: Variant, x: Any) -> bool:
    """A Python int that became a float computes as it would have."""
    return variant.type != FLOAT and (variant.type != INT or x.dtype.kind != "f")


def _promoted(types: Sequence[Tensor], keeps_weak: bool) -> Tensor:
    dtype = np.result_type(*(t.dtype.type(0).item() if t.weak else t.dtype for t in types))
    return Tensor((), dtype, keeps_weak and all(t.weak for t in types))


def _compare(operation: Any, args: Sequence[Any], choice: Sequence[Any], made: Any) -> None:
    with capture_state().scaffold():
        operands = [
            arrays.Scalar(ops.astype(value(x), dtype=v.type.dtype, weak=v.type.weak)) if v else x
            for x, v in zip(args, choice)
        ]
        other, ours = value(operations.compute(operation, operands, {})), value(made)
        if other.dtype.kind in "iu":  # floats differ only by rounding
            types = next((v.type, value(x).type) for x, v in zip(args, choice) if v)
            ops.require(np.all(other == ours), DIFFERS.format(*types), error="value")


def is_subclassed(x: Any) -> bool:
    return isinstance(x, (int, float)) and type(x) not in (int, float, bool, np.float64)


def plain_numbers(operation: Any, args: Sequence[Any]) -> Sequence[Any]:
    """The operands, with what a subclass of `int` or `float` counts as in this operation."""
    if not any(map(is_subclassed, args)):
        return args
    numbers = [x for x in args if not is_subclassed(x)]
    is_pythons = operation in OPERATORS and all(
        isinstance(x, arrays.Scalar) and x.value.type.weak for x in numbers
    )
    convert = (lambda x: strong(x).item()) if is_pythons else strong
    return [convert(x) if is_subclassed(x) else x for x in args]


def strong(x: int | float) -> Any:
    return np.asarray(x)[()]
