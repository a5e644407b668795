"""Writing into arrays, with NumPy's meaning, in an IR that never changes a value.

    y[i] = v         y_1 = update(y, v, i), and the buffer of `y` now holds `y_1`

A write into a view becomes a write into its parent, and so on up to the buffer. Every other way to
write, from `+=` to `np.fill_diagonal`, is expressed through that one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from compiler.ir.builder import current
from compiler.ir.op import value
from compiler.ir.pytrees.trees import tree_leaves, tree_paths
from compiler.ir.sizes import minimum
from compiler.ir.types import INT, Tensor
from compiler.ir.value import Value, run_composite

from ..state import known
from ..state.state import Poison, capture_state, sealed
from . import arrays, operations, patches, table_maths, tables, views


def set_item(x: Any, key: Any, new: Any) -> None:
    _check_writable(x)
    if tables.holds_a_table((key, new)):
        key, new = table_maths.as_arrays((key, new))
    while x.parent is not None:
        items = views.key_items(key)
        joined = views.join_keys(x, items)
        if x.step.kind == "index" and all(i is ... or views.is_whole(i) for i in items):
            key = x.step.args[0]
        elif joined is not None:
            key = joined
        else:
            key, new = _into_parent(x, _assigned(x, key, new))
        x = x.parent
    _replace(x, _assigned(x, key, new))


def _assigned(x: Any, key: Any, new: Any) -> Any:
    """The contents of `x` after `x[key] = new`."""
    whole = key is ... or (views.is_whole(key) and x.ndim > 0)
    if whole and isinstance(new, arrays.Array) and (new.sizes, new.dtype) == (x.sizes, x.dtype):
        return new.contents()
    if all(map(arrays.is_known, arrays.staged_in((x, key, new)))):
        array, key, new = arrays.map_staged(known.find, (x, key, new))
        array = array.copy()
        array[key] = new
        return arrays.read_only(array)
    return run_composite("setitem", _assign, value(x), _staged_key(key), arrays.unwrap(new))


def _assign(x: Value, key: Any, new: Any) -> Value:
    """NumPy casts an array without a look, but refuses a single number that does not fit.

    Its own scalars it takes for arrays if `x` is unsigned, or if the key holds an index array.
    """
    is_listed = isinstance(new, (list, tuple))
    is_basic = not any(isinstance(k, list) or getattr(k, "ndim", 0) for k in views.key_items(key))
    numbers = [v for v in tree_leaves(new) if isinstance(v, (Value, int, float, np.number))]
    for number in map(value, numbers) if x.dtype.kind in "iu" else ():
        if number.type == INT and not is_listed:  # `assign` has a quicker check for these
            continue
        is_checked = number.type.weak or (x.dtype.kind == "i" and (is_basic or is_listed))
        if is_checked and not number.shape and not np.can_cast(number.dtype, x.dtype):
            _require_range(number, x.dtype)
    return ops.assign(x, key, new)


def _require_range(number: Value, dtype: np.dtype) -> None:
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if number.type.is_float:  # it is cut towards zero
        whole = np.trunc(ops.cast(number, np.float64))
        fits = (whole >= float(low)) & (whole < float(high + 1))
    else:
        own = np.iinfo(number.dtype)
        fits = (number >= max(low, own.min)) & (number <= min(high, own.max))
    problem = f"cannot store this number in an array of {dtype}"
    advice = f"It is NaN, or outside the range from {low} to {high}. NumPy refuses this too."
    ops.require(fits, f"{problem}\n{advice}", error="value")


def _staged_key(key: Any) -> Any:
    """A known mask stays plain, so that the number of its entries is known too."""
    return arrays.map_staged(
        lambda x: known.find(x) if x.dtype == bool and arrays.is_known(x) else value(x), key
    )


def _into_parent(x: Any, contents: Any) -> tuple[Any, Any]:
    """The write into the parent of `x` that gives `x` these contents."""
    new, parent = arrays.fresh(contents), x.parent
    if x.step.kind == "index":
        return x.step.args[0], new
    if x.step.kind == "reshape":
        return ..., new.reshape(parent.shape)
    # Whatever the view does to the elements, it does to their positions.
    positions = operations.apply(np.arange, (parent.size,)).reshape(parent.shape)
    moved = arrays.fresh(x.step.read(positions))
    flat = arrays.fresh(_assigned(views.flat(parent), moved, new))
    return ..., flat.reshape(parent.shape)


def _replace(x: arrays.Array, contents: Any) -> None:
    state, buffer = capture_state(), x.buffer
    if isinstance(contents, Value):
        contents.named(buffer.name)
    if buffer.keeps_writes:
        patches.note(x, contents)
    state.store(buffer.slot, contents)
    state.writes += 1
    state.guards.relies_on_order |= any(b.is_reshaped for b in (buffer, *buffer.aliases))
    stack = current().origin.stack
    where = f"`{stack[-1].text}` on line {stack[-1].line}" if stack else "a write"
    for other in sorted([*buffer.aliases, *[buffer] * buffer.overlaps], key=lambda b: b.born):
        name = f"`{other.name}`" if other.name else "this array"
        problem = f"{name} may have been changed by {where}, or may not"
        advice = "Whether the two share memory is known only at run time. Write into a `.copy()`."
        state.store(other.slot, Poison(problem, advice, other.hint or buffer.hint))
    for twin in buffer.twins:
        problem = f"this array is differentiated, and {where} changes it under another name"
        state.store(twin.slot, Poison(problem, "Use one name for it, or write into a `.copy()`."))


def _owner(buffer: arrays.Buffer) -> str | None:
    """An argument that a transform has made, as `vmap` does a row, goes by its parameter's name."""
    if buffer.owner != arrays.ARGUMENT:
        return buffer.owner
    named = capture_state().argument_names.values()
    leaves = (pair for name, tree in named for pair in tree_paths(tree, name))
    paths = (path for path, x in leaves if isinstance(x, arrays.Array) and x.buffer is buffer)
    name = next(paths, buffer.name)
    return f"{buffer.owner} `{name}`" if name else "an argument"


def _check_writable(x: Any) -> None:
    if not isinstance(x, arrays.Array):
        what = x.describe() if isinstance(x, arrays.Staged) else f"a {type(x).__name__}"
        raise ArgumentError(f"cannot write into {what}: it is not an array")
    for buffer in (x.buffer, *x.buffer.aliases):
        if buffer.owner is not None and not (buffer is x.buffer and buffer.keeps_writes):
            problem = f"cannot write into {_owner(buffer)}"
            if buffer is not x.buffer:
                problem = f"cannot write into {x.describe()}, which may be {_owner(buffer)}"
            raise sealed(
                problem,
                "The change would not get through to it. Make a copy first, as in `x = x.copy()`, "
                "or write `x = x * 2` for `x *= 2`, and return the result.",
            )
    patches.require_writeable(x.buffer)
    while x.parent is not None and x.step is not None:
        if x.step.kind == "read-only":
            name = operations.full_name(x.step.operation)
            raise ShapeError(f"the result of {name} is read-only", "Write into a `.copy()`.")
        x = x.parent


def in_place(function: Any, x: Any, other: Any) -> Any:
    """`x += other`, which for a number makes a new one."""
    if not isinstance(x, arrays.Array):
        return operations.apply(function, (x, other))
    _check_writable(x)
    if tables.holds_a_table(other):
        raise UnsupportedError(
            "with a pandas object, this rebinds the array's name", tables.WAY_OUT
        )
    _store_result(x, operations.apply(function, (x, other)))
    return x


def update_item(function: Any, x: Any, key: Any, old: Any, other: Any) -> None:
    """`x[key] += other`, where `old` is `x[key]`."""
    _check_writable(x)
    result = function(old, table_maths.as_arrays(other))
    if isinstance(old, arrays.Array):
        _check_fits(old, result, "same_kind")
    set_item(x, key, result)


def _store_result(out: Any, result: Any, where: Any = True, casting: Any = "same_kind") -> None:
    _check_writable(out)
    _check_fits(out, result, casting)
    if where is not True:
        result = operations.apply(np.where, (where, _cast(result, out.dtype), out))
    set_item(out, ..., result)


def _check_fits(out: arrays.Array, result: Any, casting: Any) -> None:
    dtype = result.dtype if isinstance(result, arrays.Staged) else np.asarray(result).dtype
    if not np.can_cast(dtype, out.dtype, casting):
        raise DTypeError(
            f"cannot store a result of {dtype} in {out.describe()}, which holds {out.dtype}",
            "NumPy refuses this too. Make the array with the wider dtype, or write `x = x + y`.",
        )
    sizes = result.sizes if isinstance(result, arrays.Staged) else np.shape(result)
    if len(sizes) > out.ndim:
        made, has = Tensor(sizes, dtype), Tensor(out.sizes, out.dtype)
        raise ShapeError(
            f"cannot store a result of {made} in {out.describe()}, a {has}",
            "An operation in place cannot change the array's shape. Write `x = x + y`.",
        )


def _cast(x: Any, dtype: np.dtype) -> Any:
    return operations.apply(np.asarray, (x, dtype))


def is_write(operation: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if name in WRITERS and (name not in METHODS_ONLY or isinstance(operation, str)):
        return True
    if name == "nan_to_num" and not kwargs.get("copy", True):
        kwargs.update(copy=True, out=args[0])
    if "out" in kwargs and kwargs["out"] is None:
        del kwargs["out"]
    position = _position_of_out(operation, name)
    return "out" in kwargs or (position is not None and len(args) > position)


def _position_of_out(operation: Any, name: str) -> int | None:
    return operation.nin if isinstance(operation, np.ufunc) else {"clip": 3, "dot": 2}.get(name)


def write(operation: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name in WRITERS:
        first = (operation[0],) if isinstance(operation, tuple) else ()
        return WRITERS[name](*first, *args, **kwargs)
    position = _position_of_out(operation, name) or len(args)
    out = kwargs.pop("out", None) if len(args) <= position else tuple(args[position:])
    outs = out if isinstance(out, tuple) else (out,)
    options: dict[str, Any] = {}
    if isinstance(operation, np.ufunc):
        options = {key: kwargs.pop(key) for key in ("where", "casting") if key in kwargs}
    operands = [_where_computed(x, options.get("where", True)) for x in args[:position]]
    result = operations.apply(operation, operands, kwargs)
    results = list(result) if len(outs) > 1 else [result]
    for target, item in zip(outs, results, strict=True):
        if not isinstance(target, arrays.Array | None):
            raise ArgumentError(
                f"{operations.full_name(operation)} cannot store its result: `out` is not an array",
                f"It computes with {position} of its arguments, and the next one is `out`.",
            )
        if target is not None:
            _store_result(target, item, **options)
    stored = tuple(item if target is None else target for target, item in zip(outs, results))
    return stored if len(outs) > 1 else stored[0]


def _where_computed(x: Any, where: Any) -> Any:
    """NumPy never computes the entries that `where=` leaves out, so they get a harmless 1."""
    if where is True or not isinstance(x, arrays.Staged) or value(x).type.weak:
        return x
    return operations.apply(np.where, (where, x, x.dtype.type(1)))


def _at(ufunc: np.ufunc, x: Any, key: Any, *others: Any) -> None:
    _check_writable(x)
    if all(map(arrays.is_known, arrays.staged_in((x, key, others)))):
        array, key, others = arrays.map_staged(known.find, (x, key, others))
        ufunc.at(contents := array.copy(), key, *others)
    else:
        contents = operations.compute((ufunc, "at"), (x, key, *others), {})
    set_item(x, ..., arrays.wrap(contents))


def _copy_to(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    if not isinstance(src, arrays.Staged) and np.ndim(src) == 0:
        src = np.result_type(dst.dtype, src).type(src)
    _store_result(dst, src, where, casting)


def _repeated(values: Any, count: Any) -> Any:
    """As many values as are needed, by going round them."""
    values = operations.apply(np.ravel, (values,))
    if values.sizes == (1,):
        return values[0]
    return values[operations.apply(np.arange, (count,)) % values.size]


def _put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    _check_writable(a)
    ind = operations.apply(np.ravel, (ind,))
    if mode != "raise":
        ind = ind % a.size if mode == "wrap" else operations.apply(np.clip, (ind, 0, a.size - 1))
    set_item(views.flat(a), ind, _repeated(v, ind.size))


def _put_mask(a: Any, mask: Any, values: Any) -> None:
    _check_writable(a)
    mask = _cast(mask, np.dtype(bool)).reshape(-1)
    _store_result(views.flat(a), _repeated(values, a.size), mask, "unsafe")


def _place(arr: Any, mask: Any, vals: Any) -> None:
    _put(arr, operations.apply(np.flatnonzero, (mask,)), vals)


def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        arr, axis = views.flat(arr), 0
    key = [
        operations.apply(np.arange, (n,))[(..., *[None] * (arr.ndim - 1 - other))]
        for other, n in enumerate(arr.shape)
    ]
    key[axis] = indices
    set_item(arr, tuple(key), values)


def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    _check_writable(a)
    if a.ndim < 2 or wrap:
        raise UnsupportedError("np.fill_diagonal needs two axes or more, and `wrap=False`")
    count = arrays.wrap(minimum(*a.sizes))
    set_item(a, (operations.apply(np.arange, (count,)),) * a.ndim, _repeated(val, count))


def _through(function: Any) -> Callable[..., None]:
    """A method that stores in the array what the function of the same name returns."""
    return lambda x, *args, **kwargs: set_item(
        x, ..., operations.apply(function, (x, *args), kwargs)
    )


def _resize(x: Any, *_: Any, **__: Any) -> None:
    raise UnsupportedError("an array cannot change its shape in place", "Use `np.resize`.")


METHODS_ONLY = {"sort", "partition", "resize"}
WRITERS: dict[str, Callable[..., Any]] = {
    "at": _at,
    "fill": lambda x, fill: set_item(x, ..., fill),
    "sort": _through(np.sort),
    "partition": _through(np.partition),
    "resize": _resize,
    "copyto": _copy_to,
    "put": _put,
    "putmask": _put_mask,
    "place": _place,
    "put_along_axis": _put_along_axis,
    "fill_diagonal": _fill_diagonal,
}
