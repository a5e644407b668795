"""The types of the IR.

f32["n", 64]      a tensor: a shape of sizes, and a dtype
float, int, bool  Python numbers: scalars that are weak, as in NumPy 2
TupleType         a tuple, list, dict, named tuple or dataclass
StaticType        a value known at compile time, such as "sum" or None
TAPE              what a forward pass saves for its backward pass
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import DTypeError, ShapeError
from .cached import cached
from .polynomials import Poly, Size, show_size, symbol
from .pytrees.trees import Container, Leaf, split
from .sizes import floordiv, maximum, minimum, mod, product

Shape = tuple[Size, ...]

DTYPE_NAMES = {
    np.dtype(f"{kind}{size}"): f"{kind}{8 * size}"
    for kind, sizes in {"f": (4, 8), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8)}.items()
    for size in sizes
} | {np.dtype(bool): "boolean"}
_USUAL = {dtype: np.dtype(dtype.name) for dtype in DTYPE_NAMES}  # `longlong` equals `int64`


def as_dtype(dtype: Any) -> np.dtype:
    """`dtype` in the machine's byte order, or an error if the compiler does not have it."""
    try:
        found = np.dtype(dtype).newbyteorder("=")
    except TypeError:
        raise DTypeError(f"{dtype!r} is not a dtype") from None
    if found not in DTYPE_NAMES:
        advice = "The compiler has float32, float64, bool and the integers of every width."
        raise DTypeError(f"the dtype {found} is not supported", advice)
    return _USUAL[found]


_OPERATORS: dict[type, Callable[[Any, Any], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: floordiv,
    ast.Mod: mod,
}


def read_size(size: Any, lookup: Callable[[str], Size] = symbol) -> Size:
    """A size from an integer, or from text such as "2 * n + 1"."""
    advice = 'A size is an integer from 0 up, a name, or an expression such as "2 * n + 1".'

    def read(node: ast.expr) -> Size:
        match node:
            case ast.Constant(value) if type(value) is int:
                return value
            case ast.Name(name):
                return lookup(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -read(operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](read(left), read(right))
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as args, []):
                return (minimum if name == "min" else maximum)(*map(read, args))
        raise ShapeError(f"{size!r} is not a size", advice)

    found = size
    if isinstance(size, str):
        try:
            found = read(ast.parse(size.strip(), mode="eval").body)
        except SyntaxError:
            raise ShapeError(f"{size!r} is not a size", advice) from None
    if isinstance(found, Poly):
        return found
    if not isinstance(found, Integral) or isinstance(found, bool) or int(found) < 0:
        raise ShapeError(f"{size!r} is not a size", advice)
    return int(found)


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Tensor(Leaf):
    """An array type. A string in `shape` is a symbolic size or an expression of them."""

    shape: Shape
    dtype: np.dtype
    weak: bool

    def __init__(self, shape: Any, dtype: Any, weak: bool = False) -> None:
        sizes = shape if isinstance(shape, (tuple, list)) else (shape,)
        known = isinstance(dtype, np.dtype) and dtype in DTYPE_NAMES
        shape = tuple([s if type(s) is int and s >= 0 else read_size(s) for s in sizes])
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "dtype", dtype if known else as_dtype(dtype))
        object.__setattr__(self, "weak", weak)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def __repr__(self) -> str:
        if self.weak:
            return {"f": "float", "i": "int", "b": "bool"}[self.dtype.kind]
        return f"{DTYPE_NAMES[self.dtype]}[{', '.join(map(show_size, self.shape)) or '()'}]"


@dataclass(frozen=True, slots=True)
class TensorFamily(Leaf):
    """`f32`, which gives the type `f32["n", 64]` when it is indexed."""

    dtype: np.dtype

    def __getitem__(self, shape: Any) -> Tensor:
        return Tensor(shape, self.dtype)

    def __repr__(self) -> str:
        return DTYPE_NAMES[self.dtype]


FAMILIES = {name: TensorFamily(dtype) for dtype, name in DTYPE_NAMES.items()}
SCALARS = {dtype: Tensor((), dtype) for dtype in DTYPE_NAMES}
FLOAT, INT, BOOL = (Tensor((), dtype, weak=True) for dtype in ("float64", "int64", "bool"))


@dataclass(frozen=True, repr=False)
class TupleType(Leaf):
    container: Container
    fields: tuple[Type, ...]

    # Kept, since a model may have thousands of parameters and each read of one asks for these.
    @cached
    def derivative_types(self) -> tuple[Type, ...]:
        return tuple(t for field in self.fields for t in derivative_types(field))

    @cached
    def derivatives_before(self) -> tuple[int, ...]:
        """For each field, and then for the end, how many of those come before it."""
        return tuple(accumulate((len(derivative_types(t)) for t in self.fields), initial=0))

    def __repr__(self) -> str:
        return repr(self.container.build(self.fields))


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class StaticType(Leaf):
    """The type of exactly one value, which takes no room at run time."""

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StaticType) or type(self.value) is not type(other.value):
            return False
        return self.value is other.value or bool(self.value == other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, slots=True, repr=False)
class TapeType(Leaf):
    """A record of saved values. Its fields are known only to its `pack` and its `unpack`."""

    def __repr__(self) -> str:
        return "Tape"


TAPE = TapeType()
Type = Tensor | TupleType | StaticType | TapeType


def type_of_tree(tree: Any, leaf: Callable[[Any], Type] = lambda type_: type_) -> Type:
    """The type of a Python tree, given the type of each leaf."""
    parts = split(tree)
    if parts is None:
        return leaf(tree)
    return TupleType(parts[0], tuple(type_of_tree(item, leaf) for item in parts[1]))


def tree_of_type(type_: Type) -> Any:
    """A Python tree whose leaves are types."""
    if isinstance(type_, TupleType):
        return type_.container.build(map(tree_of_type, type_.fields))
    return type_


def leaf_types(type_: Type) -> Iterator[Type]:
    if isinstance(type_, TupleType):
        for field in type_.fields:
            yield from leaf_types(field)
    else:
        yield type_


def is_differentiable(type_: Type) -> bool:
    if isinstance(type_, Tensor):
        return type_.is_float
    if isinstance(type_, TupleType):
        return bool(type_.derivative_types)
    return type_ == TAPE


def derivative_types(type_: Type) -> tuple[Type, ...]:
    """A type for each float tensor or tape in a value. A Python float's is a NumPy float."""
    if isinstance(type_, TupleType):
        return type_.derivative_types
    if not is_differentiable(type_):
        return ()
    return (Tensor((), type_.dtype) if isinstance(type_, Tensor) and type_.weak else type_,)
