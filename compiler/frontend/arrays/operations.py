"""A call of NumPy during a capture: run if all that it gets is known, and staged otherwise.

    np.linspace(0, 1, 5)      runs, and gives an array whose contents are known
    np.linspace(0, 1, n)      goes to the staged version in the registry

An operation is a function, a `(ufunc, "reduce")` pair, or the name of a method or attribute.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence, ValuesView
from types import SimpleNamespace
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import CompilerError, UnsupportedError
from compiler.ir.op import value
from compiler.ir.pytrees.trees import tree_leaves
from compiler.ir.types import DTYPE_NAMES
from compiler.ir.value import (
    ATTRIBUTES,
    FUNCTIONS,
    METHODS,
    Value,
    name_of,
    run_composite,
    unsupported,
)

from ..state import known, traps
from ..state.failures import WHY_NONE, advised
from ..state.long_sizes import with_short_sizes
from ..state.slots import StandIn
from ..state.state import capture_state
from . import arrays, promotion, sparse, table_maths, tables, views, weak_paths, writes
from .callbacks import Callbacks

# Their results' axes may lie in memory in any order, even if their operands' do not.
REORDERING = frozenset(
    """getitem einsum tensordot apply_along_axis asfortranarray cross argwhere broadcast_arrays
    linspace logspace geomspace""".split()  # noqa: SIM905
)
# With no axes, these still give an array, which can be written into.
NEVER_SCALAR = {"array", "asarray", "asanyarray", "copy", "full", "where", "broadcast_to"} | {
    f"{fill}_like" for fill in ("zeros", "ones", "empty", "full")
}
FIRST_PARAMETERS = {"a", "m", "v", "x", "ary", "array", "filt", "object", "val"}
TYPE_ONLY = {"result_type", "can_cast", "common_type", "iterable"} | {
    f"is{what}" for what in ("scalar", "complexobj", "realobj")
}


def apply(operation: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Any:
    name, kwargs = short_name(operation), dict(kwargs or {})
    if any(isinstance(x, StandIn) for x in args):
        args = [x.as_array() if isinstance(x, StandIn) else x for x in args]
    if tables.holds_a_table((*args, kwargs)):
        return table_maths.apply(operation, args, kwargs)
    if operation == "copy" or name in ("ascontiguousarray", "require") or "order" in kwargs:
        capture_state().guards.asks_for_order = True
    if writes.is_write(operation, name, args, kwargs):
        return writes.write(operation, name, args, kwargs)
    if not args and name in views.VIEWS:  # as in `np.flip(m=x)`
        args = [kwargs.pop(key) for key in FIRST_PARAMETERS & kwargs.keys()]
    if args and isinstance(args[0], arrays.Array) and name in views.VIEWS:
        made = views.VIEWS[name](operation, args[0], tuple(args[1:]), kwargs)
        if made is not None:
            return made
    operands = arrays.staged_in((args, kwargs))
    args = promotion.plain_numbers(operation, args) if operands else args
    traps.guard(operation, args)
    result = compute(operation, args, kwargs, operands)
    given = [x for x in operands if isinstance(x, arrays.Array)]
    ordered = name not in REORDERING and all(x.layout for x in given)
    ordered = ordered and not full_name(operation).startswith("scipy.linalg")  # LAPACK's order
    ordered = (ordered or (operation == "copy" and len(args) == 1)) and "order" not in kwargs
    made = arrays.wrap(
        result, arrays.MemoryOrder.CONTIGUOUS if ordered else arrays.MemoryOrder.UNKNOWN
    )
    keeps_kind = operation in ("copy", "astype") and isinstance(args[0], arrays.Array)
    is_array = keeps_kind or (name in NEVER_SCALAR and not isinstance(operation, str))
    if is_array and isinstance(result, Value):
        made = made if result.shape else arrays.fresh(_as_contents(result))
    views.note_shared_memory(operation, args, kwargs, made, given)
    weak_paths.follow(operation, args, made)
    if any(map(promotion.variant_of, operands)):
        promotion.check_dtype(operation, args, kwargs, made)
        if not kwargs:
            promotion.check_variants(operation, args, made)
    return made


def _as_contents(scalar: Value) -> Any:
    return scalar if scalar.constant is None else arrays.read_only(np.array(scalar.constant))


def compute(
    operation: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    operands: Sequence[arrays.Staged] | None = None,
) -> Any:
    """The result as plain data or as staged values, with no regard for aliases."""
    operands = arrays.staged_in((args, kwargs)) if operands is None else operands
    staged = staged_version(operation)
    if all(map(arrays.is_known, operands)):
        return run(operation, *arrays.map_staged(known.find, (args, kwargs)))
    if staged is None and short_name(operation) in TYPE_ONLY:
        return run(operation, *arrays.map_staged(example, (args, kwargs)))
    if staged is None:
        if not all(map(known.is_computable, operands)):
            raise unsupported(full_name(operation))
        return run(operation, *arrays.map_staged(known.find, (args, kwargs)))
    try:
        return stage(operation, staged, args, kwargs)
    except UnsupportedError:
        # It may still be possible with the values of those operands that depend on no argument.
        found = {id(x): known.find(x) for x in operands}
        missing = [x for x in operands if found[id(x)] is known.UNKNOWN]
        if missing and len(missing) == len(operands):
            raise
    args, kwargs = arrays.map_staged(
        lambda x: x if found[id(x)] is known.UNKNOWN else found[id(x)], (args, kwargs)
    )
    return stage(operation, staged, args, kwargs) if missing else run(operation, args, kwargs)


def run(operation: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if isinstance(operation, str):
        member = getattr(args[0], operation)
        return member(*args[1:], **kwargs) if callable(member) else member
    function = getattr(*operation) if isinstance(operation, tuple) else operation
    return function(*args, **kwargs)


def stage(operation: Any, staged: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name, module = full_name(operation), getattr(operation, "__module__", "")
    computes = isinstance(operation, np.ufunc) or module == "_operator"

    def operand(x: arrays.Staged) -> Any:
        # Known integers and masks may decide a shape, as the counts of `np.repeat` do.
        decides = x.dtype.kind == "b" if operation is operator.getitem else not computes
        plain = x.dtype not in DTYPE_NAMES or (decides and x.dtype.kind != "f")
        return known.find(x) if plain and arrays.is_known(x) else x.__staged__()

    for x in (*args, *kwargs.values()):
        _refuse_own_meaning(x, name)
    args, kwargs = arrays.map_staged(operand, (args, kwargs))
    try:
        return with_short_sizes(run_composite(name, staged, *args, **kwargs))
    except CompilerError as error:
        given = (x.atom for x in tree_leaves((args, kwargs)) if isinstance(x, Value))
        error.operands = error.operands or tuple(given)
        raise
    except TypeError as error:
        detail = str(error).rpartition("() ")[2]
        raise UnsupportedError(f"{name} cannot be called like this: {detail}") from None


def _refuse_own_meaning(x: Any, name: str) -> None:
    """NumPy hands a call over to an operand of another kind, if that has a hook for it."""
    if isinstance(x, (arrays.Staged, Value, np.ndarray, np.generic, type)):
        return
    if any(hasattr(type(x), f"__array_{hook}__") for hook in ("ufunc", "function", "priority")):
        way = "`.to_numpy()`" if hasattr(x, "to_numpy") else "`np.asarray(...)` of it"
        problem = (
            f"this {type(x).__name__} has its own meaning for `{name}`, which cannot be compiled"
        )
        raise UnsupportedError(problem, f"For NumPy's meaning, use {way}.")


def staged_version(operation: Any) -> Callable[..., Any] | None:
    if isinstance(operation, str):
        return METHODS.get(operation) or ATTRIBUTES.get(operation)
    return FUNCTIONS.get(operation)


def short_name(operation: Any) -> str:
    """What NumPy's function and the array's method have in common, or "" if it is not NumPy's."""
    if isinstance(operation, (str, tuple)):
        return operation if isinstance(operation, str) else operation[1]
    module = getattr(operation, "__module__", None) or ""
    return getattr(operation, "__name__", "") if module.startswith(("numpy", "_operator")) else ""


def full_name(operation: Any) -> str:
    if isinstance(operation, str):
        return f".{operation}" if staged_version(operation) else f"ndarray.{operation}"
    return name_of(operation)


def example(x: arrays.Staged) -> Any:
    """A plain object of the class that `x` would have under NumPy."""
    if isinstance(x, arrays.Array):
        return np.zeros((1,) * x.ndim, x.dtype)
    one = x.dtype.type(1)
    return one.item() if x.__staged__().type.weak else one


def attribute(x: arrays.Staged, name: str) -> Any:
    if name == "itemsize":
        return x.dtype.itemsize
    if name == "nbytes":
        return x.size * x.dtype.itemsize
    if name == "flat" and isinstance(x, arrays.Array):
        return views.flat(x)
    if name == "flags" and capture_state().in_library:  # which asks before it writes
        return SimpleNamespace(writeable=True)
    if name in ("base", "flags", "strides", "data", "ctypes"):
        raise UnsupportedError(
            f"`.{name}` is not supported", "The compiler lays out memory itself."
        )
    like = example(x)
    member = getattr(type(like), name, getattr(np.ndarray, name, None))
    if member is None:
        getattr(like, name)  # raises the error that NumPy would
    if callable(member):
        return Method(x, name)
    return apply(name, (x,))


class Method:
    """`x.sum`, before it is called."""

    def __init__(self, x: arrays.Staged, name: str) -> None:
        self.x, self.__name__ = x, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.__name__ in ("tolist", "item"):
            return (_item if self.__name__ == "item" else _to_list)(self.x, *args)
        if self.__name__ == "is_integer":
            return Callbacks.call(bool, (self.x % 1 == 0,), {})
        return apply(self.__name__, (self.x, *args), kwargs)

    def __repr__(self) -> str:
        return f"the method `.{self.__name__}`"


def check_operand(x: Any) -> None:
    """Explains the things that most often stand where an array was meant."""
    if x is None:
        raise advised(TypeError("expected an array or a number, not None"), WHY_NONE)
    if isinstance(x, (Iterator, ValuesView)):
        advice = "Make a list of it first, with `list(...)` or square brackets."
        raise advised(TypeError("expected an array or a list, not an iterator"), advice)
    if sparse.is_sparse(x):
        raise sparse.unsupported()
    if isinstance(x, Method):
        advice = f"Call it, with brackets: `.{x.__name__}()`."
        raise advised(TypeError(f"expected an array or a number, not {x}"), advice)


def _to_list(x: arrays.Staged) -> Any:
    if (found := known.find(x)) is not known.UNKNOWN:
        return arrays.wrap(found.tolist())
    if x.ndim and not isinstance(x.sizes[0], int):
        return Callbacks.call(list, (Callbacks.call(map, (_to_list, x), {}),), {})
    return arrays.wrap([_to_list(row) for row in x]) if x.ndim else _item(x)


def _item(x: arrays.Staged, *position: Any) -> Any:
    if position:
        x = x[position] if len(position) > 1 else x.reshape(-1)[position[0]]
    if not isinstance(x, arrays.Staged) or arrays.is_known(x):
        return known.find(x).item()
    return arrays.wrap(ops.weaken(value(x).reshape(())))
