"""The record that holds everything about one primitive, and the call that emits it.

    y = ops.transpose(x, axes=(1, 0))      checks the types, appends one binding, gives a Value

Calling an op does exactly that and no more. Defaults, negative axes and run-time checks belong
to the NumPy function that stands in front of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from ..errors import CompilerError, DTypeError
from .builder import current
from .nodes import Binding, Block, Const, Data, Var, atom_of_size, const, type_of
from .polynomials import Poly, Size
from .ranges import Range
from .types import Tensor, Type, as_dtype
from .value import Value, dispatch

OPS: dict[str, Op] = {}


def always(_: Binding) -> bool:
    return True


class Trait(Flag):
    """Where an op's value or derivative stops being finite. It decides which masks are needed."""

    FINITE = 0  # both are finite wherever the operands are
    FORWARDS = auto()  # it forwards its gradient: no operand is a factor of its derivative
    OVERFLOWS = auto()  # both may be too large for the dtype: exp(95)
    POLE = auto()  # both are infinite at some point, as a power is: 1 / 0
    LOG_POLE = auto()  # the same, as a logarithm is: log(0)
    VERTICAL = auto()  # the value is finite where some derivative is not: sqrt(0)
    LEVELS_OFF = auto()  # it is flat at an infinite operand, as a power is: 1 / inf
    SATURATES = auto()  # the same, as an exponential is: tanh(inf)
    TAKES_INFINITY = auto()  # people pass it infinite data on purpose: erf(inf)
    SINGULAR = POLE | LOG_POLE | VERTICAL
    UNKNOWN = OVERFLOWS | POLE | VERTICAL


class OnInts(NamedTuple):
    """An op on Python's ints, which grow where NumPy's wrap, and on sizes."""

    exact: Callable[..., int] | None = None  # computed far enough to tell whether it fits
    bound: Callable[..., Size] | None = None  # on its absolute value, from those on the operands'
    grows: bool = False  # whether it may not fit where the operands do
    margin: Callable[..., Size] | None = None  # of a comparison: at least 0 just when it holds


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """Each function here takes the operands, in its own terms, and then the attributes by name."""

    name: str
    # Types → a type, or a list of them. None if the results are declared by whoever emits it.
    infer: Callable[..., Any] | None = None
    # Arrays → an array, or a list of them: the reference.
    evaluate: Callable[..., Any] | None = None
    has_many_results: bool = False
    # Operands as text, after `show(attribute)` and the operands' types → a Python expression.
    show: Callable[..., str] | None = None
    # For each function name that `show` may write, what emits the op again from its arguments.
    read: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    # One rule for each operand, or one for all that also gets the position `i`:
    # (g, result, *operands) → its contribution. None in place of a rule: the derivative is zero.
    vjp: Sequence[Callable[..., Any] | None] | Callable[..., Any] | None = None
    # How forward mode follows: "elementwise", "linear" in its floats together, "multilinear" in
    # each alone, or "" to transpose the derivative.
    kind: str = ""
    # The operands that it is linear in, each alone.
    linear_in: tuple[int, ...] = ()
    # Its traits, or the operands' ranges → its traits on those.
    traits: Trait | Callable[..., Trait] = Trait.UNKNOWN
    # The operands' ranges → the result's. A linear op that only moves entries needs none.
    bounds: Callable[..., Range] | None = None
    # Which entries of the operands go into which of the result: see autodiff/masks/patterns.py.
    pattern: str = ""
    # (position, result, *operands) → booleans, and their value where that operand is selected.
    selects: Callable[..., tuple[Any, bool]] | None = None
    # Of an op with a kink where its operands are equal, or its only one is 0: its rules, which at
    # the kink take the side where the first operand is the smaller, and the side where it is not.
    one_sided: tuple[Sequence[Callable[..., Any]], Sequence[Callable[..., Any]]] | None = None
    # Of a cone, such as a norm: Values → its square, written without the tip.
    squared: Callable[..., Any] | None = None
    # (op, *operands) → its results for a whole batch: see ops/batching.py. None: a loop does it.
    batch: Callable[..., Any] | None = None
    # Values → the same result from kernels or from simpler ops. None if the back end takes it.
    lower: Callable[..., Any] | None = None
    # Of an elementwise op with no code in the back end: Values → the same from other ops.
    expand: Callable[..., Any] | None = None
    # About how long one element takes, where an addition takes 1.
    cost: int = 1
    on_ints: OnInts = field(default_factory=OnInts)
    # For elementwise ops: operand types → the dtypes that they are cast to, then the result's.
    dtypes: Callable[..., tuple[np.dtype, ...]] | None = None
    # Whether a binding may raise an error, and so must run even if its results are not used.
    effect: Callable[[Binding], bool] = lambda binding: False
    # Ops with blocks take over from the printer, the interpreter and the verifier.
    write: Callable[[Any, Binding], None] | None = None
    run: Callable[[Binding, dict], Sequence[Any]] | None = None
    verify: Callable[[Binding], None] | None = None
    # (function, *example arguments): uses of the op, from which its tests are generated.
    samples: Sequence[tuple[Any, ...]] = ()

    def __post_init__(self) -> None:
        OPS[self.name] = self

    def __repr__(self) -> str:
        return f"ops.{self.name}"

    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        assert self.infer is not None, f"{self.name} is emitted with its result types"
        atoms = tuple([(x if type(x) is Value else value(x)).atom for x in operands])
        builder = current()
        try:
            types = self.infer(*map(type_of, atoms), **attrs)
        except CompilerError as error:
            raise error.at(builder.origin.stack) from None
        many = self.has_many_results
        results = tuple(map(Var, types)) if many else (Var(types),)
        builder.append(Binding(results, self, atoms, attrs, (), builder.origin))
        return list(map(Value, results)) if many else Value(results[0])


def emit(
    op: Op,
    results: Iterable[Type | Var],
    operands: Iterable[Any] = (),
    blocks: Iterable[Block] = (),
    **attrs: Any,
) -> list[Value]:
    """Appends a binding whose results are declared, not inferred."""
    atoms = tuple([value(operand).atom for operand in operands])
    made = tuple([r if isinstance(r, Var) else Var(r) for r in results])
    builder = current()
    builder.append(Binding(made, op, atoms, attrs, tuple(blocks), builder.origin))
    return list(map(Value, made))


def value(x: Any) -> Value:
    """Anything that NumPy would take as an array, an operand, or a size, as a staged value."""
    if isinstance(x, Value):
        return x
    if isinstance(x, (float, int, np.number, np.bool_)):
        return Value(const(x))
    if isinstance(x, Poly):
        return Value(atom_of_size(x))
    if hasattr(type(x), "__staged__"):  # the front end's mutable arrays
        return x.__staged__()
    if isinstance(x, (Var, Const)):
        return Value(x)
    if isinstance(x, (list, tuple)) and _holds_staged(x):
        return dispatch(np.array, x)
    if isinstance(x, np.ma.MaskedArray):
        raise DTypeError("masked arrays are not supported", "Pass `x.filled(...)` and the mask.")
    if x is None or isinstance(x, (str, dict, set, EllipsisType)) or callable(x):
        raise DTypeError(f"expected a number or an array, not {type(x).__name__} {x!r:.40}")
    array = np.asarray(x)
    array = np.array(array, as_dtype(array.dtype), order="C")
    array.flags.writeable = False
    return constant(data=Data(array)) if array.ndim else Value(const(array[()]))


def _holds_staged(items: Sequence[Any]) -> bool:
    return any(
        _holds_staged(x)
        if isinstance(x, (list, tuple))
        else isinstance(x, (Value, Poly)) or hasattr(type(x), "__staged__")
        for x in items
    )


# A `shape` is given for a captured array whose lengths vary, and has variables for those.
constant = Op(
    "constant",
    infer=lambda data, shape=None: Tensor(shape or data.array.shape, data.array.dtype),
    evaluate=lambda data, shape=None: np.asarray(data.array, as_dtype(data.array.dtype)),
    show=lambda show, types, data, shape=None: show(data),
    vjp=(),
    traits=Trait.FINITE,
)
