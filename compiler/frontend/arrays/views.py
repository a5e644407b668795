"""Views: arrays that share another's memory, so that each sees what is written into the other.

    row = y[1]       reads as `y[1]`, again after each write to `y`; `row[2] = v` is `y[1, 2] = v`

Where NumPy's choice between a view and a copy depends on something that we do not know, the two
arrays are marked as possible aliases: after a write into one, reading the other is refused.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.builder import current
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.sizes import floordiv, mod
from compiler.ir.types import DTYPE_NAMES
from compiler.ops.indexing import checked_position
from compiler.ops.keys import resolve_slice

from ..state.state import capture_state
from . import arrays, operations
from .callbacks import Callbacks


@dataclass(frozen=True, eq=False)
class ViewStep:
    """How a view follows from its parent: `operation(parent, *args, **kwargs)[part]`."""

    kind: str  # "index", "reshape", "move" for any other rearrangement, or "read-only"
    operation: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    part: int | None = None  # for functions such as `np.split`, which give several views

    def read(self, parent: Any) -> Any:
        result = operations.compute(self.operation, (parent, *self.args), self.kwargs)
        return result if self.part is None else result[self.part]


def view(
    parent: arrays.Array, step: ViewStep, layout: arrays.MemoryOrder, seen: Any
) -> arrays.Array:
    made = arrays.Array(parent.buffer, layout, seen)
    made.parent, made.step = parent, step
    return made


def whole_of(x: Any) -> Any:
    while isinstance(x, arrays.Array) and x.parent is not None:
        x = x.parent
    return x


def likewise(x: arrays.Array, old: arrays.Array, new: arrays.Array) -> arrays.Array:
    """What is to `new` as the view `x` is to `old`. It is read when it is used."""
    if x is old:
        return new
    assert x.parent is not None and x.step is not None
    made = view(likewise(x.parent, old, new), x.step, x.layout, x.last_read[2])
    made.dtype, made.last_read = new.dtype, (None, *made.last_read[1:])
    return made


def key_items(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def is_position(item: Any) -> bool:
    """Whether an item of a key is one integer."""
    if isinstance(item, arrays.Scalar):
        return item.dtype.kind in "iu"
    return isinstance(item, (int, np.integer)) and not isinstance(item, bool)


def is_whole(item: Any) -> bool:
    return type(item) is slice and item.start is None and item.stop is None and item.step is None


def _index(operation: Any, x: arrays.Array, args: tuple, kwargs: dict) -> Any:
    items = key_items(args[0])
    if not all(is_position(i) or type(i) is slice or i is None or i is ... for i in items):
        return None
    if len(items) == x.ndim and all(map(is_position, items)):
        return _element(x, items)
    step = ViewStep("index", operation, args, kwargs)
    with capture_state().scaffold():  # `y[i][j] = v` never reads the row
        seen = step.read(x)
    rest = [item for item in items if item is not None]
    while rest and is_position(rest[0]):
        rest.pop(0)
    unbroken = not rest or (type(rest[0]) is slice and rest[0].step is None)
    unbroken = unbroken and all(item is ... or is_whole(item) for item in rest[1:])
    return view(x, step, x.layout if unbroken else min(x.layout, arrays.MemoryOrder.STRIDED), seen)


def _element(x: arrays.Array, items: tuple[Any, ...]) -> Any:
    """`y[i][j]` reads one element of `y`, not a row and then an element.

    A row whose adjoint is wanted is read, though, or the gradient would go past it.
    """
    named = names.views if (names := capture_state().names) else ()
    while x.parent is not None and id(x) not in named:
        if (joined := join_keys(x, items)) is None:
            break
        x, items = x.parent, joined
    key = items[0] if len(items) == 1 else items
    return arrays.wrap(operations.compute(operator.getitem, (x, key), {}))


def join_keys(x: arrays.Array, items: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The key that picks from the parent of `x` what `items` picks from `x`, if one is plain."""
    assert x.step is not None
    if len(items) > x.ndim or not all(is_position(i) or type(i) is slice for i in items):
        return None
    if x.step.operation == "T" and len(items) == x.ndim and all(map(is_position, items)):
        return items[::-1]
    outer = key_items(x.step.args[0]) if x.step.kind == "index" else (None,)
    if all(is_position(item) or is_whole(item) for item in outer):
        inner = iter(items)
        return (*[next(inner, item) if is_whole(item) else item for item in outer], *inner)
    # Any other way costs arithmetic on the index, which pays only for an element in a loop.
    is_element = len(items) == x.ndim and all(map(is_position, items))
    if is_element and arrays.staged_in(items) and not current().in_kernel:
        if x.step.kind == "reshape":
            return _unravel(x, items)
        if all(is_position(item) or _is_plain_slice(item) for item in outer):
            return _offset(x, outer, items)
    return None


def _is_plain_slice(item: Any) -> bool:
    return type(item) is slice and not isinstance(item.step, arrays.Staged)


def _from_zero(x: arrays.Array, items: tuple[Any, ...]) -> list[Size]:
    """The positions of an element of `x`, checked, and none of them negative."""
    positions = (checked_position(value(i), n, k) for k, (i, n) in enumerate(zip(items, x.sizes)))
    return list(map(ops.as_size, positions))


def _unravel(x: arrays.Array, items: tuple[Any, ...]) -> tuple[Any, ...]:
    assert x.parent is not None
    flat: Size = 0
    for position, extent in zip(_from_zero(x, items), x.sizes):
        flat = flat * extent + position
    found = []
    for extent in reversed(x.parent.sizes):
        found.append(arrays.wrap(mod(flat, extent)))
        flat = floordiv(flat, extent)
    return tuple(reversed(found))


def _as_size(end: Any) -> Size | None:
    return None if end is None else ops.as_size(value(end))


def _offset(x: arrays.Array, outer: tuple[Any, ...], items: tuple[Any, ...]) -> tuple[Any, ...]:
    assert x.parent is not None
    inner, found = iter(_from_zero(x, items)), []
    for item, extent in zip(outer, x.parent.sizes):
        if type(item) is slice:
            start, stop = (_as_size(end) for end in (item.start, item.stop))
            span = resolve_slice(start, stop, int(item.step or 1), extent)
            item = arrays.wrap(span.start + span.step * next(inner))
        found.append(item)
    return (*found, *map(arrays.wrap, inner))


def _viewer(kind: str, layout: Callable[[arrays.Array], arrays.MemoryOrder]) -> Callable[..., Any]:
    def make(operation: Any, x: arrays.Array, args: tuple, kwargs: dict) -> Any:
        args, kwargs = _snapshot((args, kwargs))
        seen = operations.compute(operation, (x, *args), kwargs)
        if not isinstance(seen, (list, tuple)):
            return view(x, ViewStep(kind, operation, args, kwargs), layout(x), seen)
        steps = (ViewStep(kind, operation, args, kwargs, part) for part in range(len(seen)))
        return capture_state().register(
            type(seen)(view(x, s, layout(x), y) for s, y in zip(steps, seen))
        )

    return make


def _snapshot(args: Any) -> Any:
    """A view is made again after each write, from arguments that may have changed since."""
    if isinstance(args, arrays.Array):
        return arrays.fresh(args.contents())
    if isinstance(args, dict):
        return {name: _snapshot(item) for name, item in args.items()}
    return type(args)(map(_snapshot, args)) if type(args) in (list, tuple) else args


_same_order = _viewer("reshape", lambda x: x.layout)
_moved = _viewer("move", lambda x: arrays.MemoryOrder(x.ndim < 2 and x.layout > 0))
_parted = _viewer("move", lambda x: min(x.layout, arrays.MemoryOrder.STRIDED))
_read_only = _viewer("read-only", lambda x: arrays.MemoryOrder.UNKNOWN)


def _reshape(operation: Any, x: arrays.Array, args: tuple, kwargs: dict) -> Any:
    if kwargs.get("copy"):
        return None
    orders = [a for a in (*args, kwargs.get("order")) if isinstance(a, str) and a != "C"]
    x.buffer.is_reshaped |= _has_order(x)
    if not orders and x.layout is arrays.MemoryOrder.CONTIGUOUS:
        return _same_order(operation, x, args, kwargs)
    made = arrays.wrap(operations.compute(operation, (x, *args), kwargs))
    if isinstance(made, arrays.Array) and (orders or _may_be_view(operation, x, made)):
        made.layout = arrays.MemoryOrder.UNKNOWN
        _may_view(made, x, ViewStep("reshape", operation, *_snapshot((args, kwargs))))
    elif isinstance(made, arrays.Array):
        made.buffer.is_reshaped = True  # in another order it might have been a view
    return made


def _may_view(made: arrays.Array, x: arrays.Array, step: ViewStep) -> None:
    """If `made` is stored, NumPy takes the step again at the end of the call, and so decides."""
    made.buffer.may_alias({x.buffer, *x.buffer.aliases})
    made.buffer.address = Callbacks.address_of(view(x, step, made.layout, made.contents()))


def _has_order(x: arrays.Array) -> bool:
    return x.ndim > 1 or (x.parent is not None and _has_order(x.parent))


def _may_be_view(operation: Any, x: arrays.Array, made: arrays.Array) -> bool:
    """Asks NumPy, where the steps from a contiguous array to `x` are all known."""
    steps: list[ViewStep] = []
    while x.parent is not None and x.step is not None:
        steps.insert(0, x.step)
        x = x.parent
    sizes = (*x.sizes, *made.sizes)
    if x.layout is not arrays.MemoryOrder.CONTIGUOUS or not all(isinstance(n, int) for n in sizes):
        return True
    if arrays.staged_in([(step.args, step.kwargs) for step in steps]) or x.size > 10**7:
        return True
    seen = model = np.empty(x.sizes, bool)
    for step in steps:
        seen = step.read(seen)
    is_ravel = operations.short_name(operation) == "ravel"
    return np.may_share_memory(model, seen.ravel() if is_ravel else seen.reshape(made.shape))


def _at_least(operation: Any, x: arrays.Array, args: tuple, kwargs: dict) -> Any:
    if args:
        return tuple(operations.apply(operation, (item,)) for item in (x, *args))
    return _same_order(operation, x, args, kwargs)


def _unless_converted(operation: Any, x: arrays.Array, args: tuple, kwargs: dict) -> Any:
    """`np.asarray(x)` is `x` itself, unless it has to convert."""
    name = operations.short_name(operation)
    copies = kwargs.get("copy", name in ("array", "astype"))
    dtype = args[0] if args else kwargs.get("dtype")
    if copies or (dtype is not None and np.dtype(dtype) != x.dtype):
        return None
    if kwargs.get("ndmin", 0) > x.ndim:
        return _same_order(operation, x, args, kwargs)
    x.buffer.is_reshaped |= name == "ascontiguousarray" and _has_order(x)
    needs_order = name in ("asfortranarray", "require") or "order" in kwargs or len(args) > 1
    if needs_order or (
        name == "ascontiguousarray" and x.layout is not arrays.MemoryOrder.CONTIGUOUS
    ):
        made = arrays.fresh(x.contents(), arrays.MemoryOrder.CONTIGUOUS)
        if needs_order:
            made.layout = arrays.MemoryOrder.UNKNOWN
        if needs_order or _may_be_view(np.ravel, x, made):
            _may_view(made, x, ViewStep("move", operation, args, kwargs))
        made.buffer.is_reshaped = True
        return made
    return x if x.dtype.kind != "c" else None


def _conjugate(operation: Any, x: arrays.Array, args: tuple, kwargs: dict) -> Any:
    """The method gives a real array itself, and the function a copy."""
    return x if isinstance(operation, str) and x.dtype.kind != "c" else None


def _diag(operation: Any, x: arrays.Array, args: tuple, kwargs: dict) -> Any:
    return _read_only(operation, x, args, kwargs) if x.ndim == 2 else None


def flat(x: arrays.Array) -> arrays.Array:
    """`x.flat` writes through in any layout."""
    return _same_order("reshape", x, (-1,), {})


def note_shared_memory(
    operation: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    result: Any,
    operands: Sequence[arrays.Array],
) -> None:
    """Other functions may give views too, or their very operand, which we do not follow."""
    name = operations.short_name(operation)
    suspect = name in MAY_VIEW or (name, len(operands)) == ("einsum", 1)
    suspect = suspect or (name == "meshgrid" and not kwargs.get("copy", True))
    held = [x for x in operands if suspect or name in MAY_DO_NOTHING or arrays.is_known(x)]
    for part, made in enumerate(arrays.staged_in(result) if held else ()):
        if not isinstance(made, arrays.Array):
            continue
        for x in held:
            a, b = made.contents(), x.contents()
            if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
                shares = np.may_share_memory(a, b)
            else:
                shares = suspect or (name in MAY_DO_NOTHING and value(made).atom is value(x).atom)
            if shares:
                place = next((k for k, arg in enumerate(args) if arg is x), len(args))
                call = functools.partial(_with_operand, operation, place)
                rest = (*args[:place], *args[place + 1 :])
                _may_view(
                    made, x, ViewStep("move", call, rest, kwargs, None if made is result else part)
                )


def _with_operand(operation: Any, place: int, x: Any, /, *rest: Any, **kwargs: Any) -> Any:
    return operations.run(operation, (*rest[:place], x, *rest[place:]), kwargs)


MAY_VIEW = {"broadcast_arrays", "as_strided", "ix_"}
MAY_DO_NOTHING = {  # and then give their operand back, as `np.diff(x, 0)` does
    *("diff", "polyder", "matrix_power", "histogram", "histogram_bin_edges", "asarray_chkfinite"),
    *(dtype.name for dtype in DTYPE_NAMES),
}
VIEWS: dict[str, Callable[..., Any]] = {
    name: make
    for make, names in {
        _index: "getitem",
        _reshape: "reshape ravel",
        _same_order: "squeeze expand_dims",
        _at_least: "atleast_1d atleast_2d atleast_3d",
        _moved: "T mT transpose permute_dims matrix_transpose swapaxes moveaxis rollaxis rot90",
        _parted: "flip fliplr flipud split array_split hsplit vsplit dsplit unstack trim_zeros",
        _read_only: "broadcast_to diagonal sliding_window_view",
        _diag: "diag",
        _conjugate: "conj conjugate",
        _unless_converted: "asarray asanyarray array astype view real ascontiguousarray "
        "asfortranarray require",
    }.items()
    for name in names.split()
}
