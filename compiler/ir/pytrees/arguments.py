"""Between Python's objects and a module's typed values: arguments in, and results out.

Every message names the argument at fault as the user would read it, such as `params['w']`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from compiler.errors import ArgumentError, DTypeError, ShapeError

from ..module import Interface
from ..nodes import Data
from ..polynomials import Symbol, leaves_of
from ..signatures import all_sizes, plan_symbols, solve_symbols
from ..sizes import substitute_size
from ..types import FLOAT, StaticType, Tensor, TupleType, Type, as_dtype
from .packing import is_taken_as_arrays, with_arrays
from .records import as_tree_like
from .tables import Table
from .trees import split

ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift divmod"
OPERATOR_METHODS = frozenset(
    [f"__{side}{name}__" for name in ARITHMETIC.split() for side in ("", "r", "i")]
    + [f"__{name}__" for name in "lt le gt ge eq ne neg pos abs invert bool round".split()]  # noqa: SIM905
)


def has_own_operators(kind: type) -> bool:
    """Whether a subclass of `int` or `float` computes in a way of its own."""
    own = (base for base in kind.__mro__ if base.__module__ != "builtins")
    return any(not OPERATOR_METHODS.isdisjoint(vars(base)) for base in own)


# What an array-like may define for itself, since it changes no result.
HARMLESS = frozenset(
    """__init__ __new__ __array__ __array_finalize__ __array_priority__ __array_interface__ __len__
    __repr__ __str__ __format__ __reduce__ __reduce_ex__ __getstate__ __setstate__ __copy__
    __deepcopy__ __module__ __doc__ __hash__ __class_getitem__ __init_subclass__ __subclasshook__
    shape dtype ndim size data""".split()  # noqa: SIM905
)
ARRAY_MEMBERS = (frozenset(dir(np.ndarray)) | OPERATOR_METHODS | {"__call__"}) - HARMLESS


def overridden(x: Any) -> list[str]:
    """The operators and methods of an array that `x` defines in its own way."""
    storage = (np.memmap, np.recarray, *np.ndarray.__mro__, *np.float64.__mro__)
    own = [vars(kind) for kind in type(x).__mro__ if kind not in storage]
    every = (*own, getattr(x, "__dict__", ()))
    return [name for names in every for name in names if name in ARRAY_MEMBERS]


def reads_as_array(x: Any) -> bool:
    """Whether `x` means the array that NumPy makes of it, or is a subclass that must be checked."""
    if isinstance(x, (np.ndarray, np.generic)):
        return not isinstance(x, np.str_)
    return hasattr(type(x), "__array__") and not overridden(x)


def require_plain(x: Any, what: str) -> None:
    """Refuses the kinds of array whose operators mean something else."""
    if type(x) is np.ndarray or not isinstance(x, np.ndarray):  # `np.ma` is slow to import
        return
    if isinstance(x, np.ma.MaskedArray):
        advice = "The mask would be ignored. Use `x.filled(...)` and the mask as two arrays."
        raise ArgumentError(f"{what} is a masked array, which is not supported", advice)
    if isinstance(x, np.matrix):
        advice = "Its `*` means something else than an array's. Use `np.asarray(...)` of it."
        raise ArgumentError(f"{what} is an np.matrix, which is not supported", advice)
    for name in overridden(x):
        problem = f"{what} is a {type(x).__name__}, an array with a `{name}` of its own"
        raise ArgumentError(problem, "That would be ignored. Use `np.asarray(...)` of it.")


def as_array(x: Any, name: str) -> np.ndarray:
    """`x` as NumPy reads it, in a dtype that the compiler has."""
    require_plain(x, f"`{name}`")
    if isinstance(x, Tensor):
        advice = "A call needs numbers. Types are for `capture` and for annotations."
        raise ArgumentError(f"`{name}` is the type {x}, not an array", advice)
    try:
        array = np.asarray(x)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"`{name}` cannot be read as an array", str(error)) from None
    try:
        return array.astype(as_dtype(array.dtype), copy=False)
    except DTypeError as error:
        problem = f"`{name}` has the dtype {array.dtype}, which is not supported"
        mixed = "It may hold text or None. Pick the columns of numbers, and use `.astype(float)`."
        raise DTypeError(problem, mixed if array.dtype == object else error.advice) from None


def type_of_argument(x: Any, name: str) -> Type:
    """The type of an example. Arrays and floats are inputs; anything else is a static value."""
    if isinstance(x, (Tensor, TupleType, StaticType)):
        return x
    if parts := split(x):
        container, items = parts
        names = (name + container.show_key(position) for position in range(len(items)))
        return TupleType(container, tuple(map(type_of_argument, items, names)))
    if isinstance(x, complex) or reads_as_array(x):
        array = as_array(x, name)
        return Tensor(array.shape, array.dtype)
    return FLOAT if type(x) is float else StaticType(x)


def in_order(interface: Interface, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """One value for each parameter."""
    names = interface.names
    takes = f"The function takes ({', '.join(names)})."
    if len(args) > len(names):
        raise ArgumentError(f"got {len(args)} arguments, but expected {len(names)}", takes)
    given = dict(zip(names, args))
    for name in kwargs:
        if name in given or name not in names:
            fault = "twice" if name in given else "but there is no such parameter"
            raise ArgumentError(f"`{name}` was passed {fault}", takes)
    given = {**interface.defaults, **given, **kwargs}
    for name in names:
        if name not in given:
            raise ArgumentError(f"the argument `{name}` is missing", takes)
    return [given[name] for name in names]


def _match(x: Any, type_: Type, name: str) -> Iterator[tuple[str, Tensor, np.ndarray]]:
    if isinstance(type_, Tensor):
        yield name, type_, _match_tensor(x, type_, name)
    elif isinstance(type_, TupleType):
        container, fields = type_.container, type_.fields
        x = with_arrays(x, ()) if is_taken_as_arrays(x, type_) else x
        found, items = split(x) or (None, [])
        same_keys = found and set(found.keys or ()) == set(container.keys or ())
        if container.kind is Table and found and found != container:
            advice = "Labels are fixed when the module is captured. Capture again, or use `jit`."
            raise ArgumentError(f"`{name}` has other labels than the module was made for", advice)
        if not found or not same_keys or len(items) != len(fields):
            is_small = len(items) <= 20 and not any(map(split, items))
            got = type_of_argument(x, name) if is_small else f"a {type(x).__name__} of {len(items)}"
            raise ArgumentError(f"`{name}` is {got}, but the module was made for {type_}")
        if container.keys and found.keys:
            items = [items[found.keys.index(key)] for key in container.keys]
        for position, (item, field) in enumerate(zip(items, fields)):
            yield from _match(item, field, name + container.show_key(position))
    elif StaticType(x) != type_:
        advice = "Such a value is fixed when the module is captured. Capture again, or use `jit`."
        raise ArgumentError(f"`{name}` is {x!r:.60}, but the module was made for {type_}", advice)


def _match_tensor(x: Any, type_: Tensor, name: str) -> np.ndarray:
    array = as_array(x, name)
    # Python's numbers are weak, so they take the parameter's dtype if that loses no kind.
    is_python = not hasattr(type(x), "__array__")
    kinds = {"f": "fiub", "i": "iub", "u": "iub", "b": "b"}[type_.dtype.kind]
    if array.dtype != type_.dtype and (is_python or type_.weak) and array.dtype.kind in kinds:
        cast = array.astype(type_.dtype)
        if type_.is_float or np.array_equal(cast, array):
            array = cast
    if array.dtype != type_.dtype:
        advice = f"Convert it with `np.asarray({name}, np.{type_.dtype})`, or capture again."
        raise DTypeError(f"`{name}` is {array.dtype}, but the module was made for {type_}", advice)
    if array.ndim != type_.ndim:
        raise ShapeError(f"`{name}` has shape {array.shape}, but the module was made for {type_}")
    return np.require(array, requirements=["C", "A"])


def bind_arguments(
    interface: Interface, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[np.ndarray], dict[Symbol, int]]:
    """The tensors of the arguments, contiguous and aligned, and the value of each symbol."""
    given = zip(in_order(interface, args, kwargs), interface.types, interface.names)
    trees = ((as_tree_like(x, type_, name), type_, name) for x, type_, name in given)
    leaves = [leaf for tree in trees for leaf in _match(*tree)]
    expected = all_sizes(type_ for _, type_, _ in leaves)
    axes = [(name, type_, x, n) for name, type_, x in leaves for n in x.shape]
    sizes: dict = solve_symbols(expected, [n for *_, n in axes], {})
    for size, (name, type_, x, n) in zip(expected, axes):
        if substitute_size(size, sizes) != n or any(sizes[s] < 0 for s in leaves_of(size)):
            why = [
                f"`{s.symbol.name}` is {sizes[s.symbol]}, "
                f"since `{axes[s.position][0]}` has shape {axes[s.position][2].shape}."
                for s in plan_symbols(expected)
                if s.symbol in leaves_of(size)
            ]
            advice = " ".join(why) or "Capture again, with a symbolic size if it should vary."
            raise ShapeError(f"`{name}` has shape {x.shape}, but must be {type_}", advice)
    return [x for _, _, x in leaves], sizes


def _pack(type_: Type, leaves: Iterator[np.ndarray]) -> Any:
    if isinstance(type_, TupleType):
        return type_.container.build([_pack(field, leaves) for field in type_.fields])
    if isinstance(type_, StaticType):
        return type_.value
    assert isinstance(type_, Tensor), "a tape cannot leave the module"
    x = next(leaves)
    return x if x.ndim else x.item() if type_.weak else x[()]


def pack_result(type_: Type, leaves: Iterable[np.ndarray]) -> Any:
    """The Python tree of that type which holds these tensors."""
    return _pack(type_, iter(leaves))


def pack_arguments(interface: Interface, leaves: Iterable[np.ndarray]) -> list[Any]:
    remaining = iter(leaves)
    return [_pack(type_, remaining) for type_ in interface.types]


def _has_fixed_sizes(array: np.ndarray, type_: Tensor) -> bool:
    """The other sizes are read from the array itself."""
    pairs = zip(array.shape, type_.shape)
    return array.ndim == type_.ndim and all(n == m for n, m in pairs if isinstance(m, int))


def captured_array(data: Data, type_: Tensor) -> np.ndarray:
    """An array of the user's, as it is now, in the layout that kernels need."""
    array = data.array
    if type(array) is not np.ndarray or array.dtype != type_.dtype or not array.flags.carray:
        array = np.require(array, type_.dtype, ["C", "A", "E"])
    if array.shape != type_.shape and not _has_fixed_sizes(array, type_):
        problem = f"`{data.name}` now has shape {array.shape}, but the module was made for {type_}"
        raise ShapeError(problem, "Capture the function again.")
    return array
