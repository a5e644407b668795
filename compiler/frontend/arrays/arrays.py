"""The arrays and numbers that the user's code holds while it is captured.

    y = x * 2        Array → Buffer → the variable `y`
    row = y[1]       Array → the same Buffer, seen through one step
    row += 1         the Buffer now holds a new variable, so `y` sees the write

The IR never changes a value, and a Buffer is the one mutable cell in front of it. It holds a plain
ndarray for as long as its contents are known, so code on constants simply runs under NumPy.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from compiler import ops
from compiler.errors import ArgumentError, UnsupportedError
from compiler.ir.builder import current, is_staging
from compiler.ir.nodes import Const, Data, Var
from compiler.ir.op import constant, value
from compiler.ir.polynomials import Poly
from compiler.ir.pytrees.arguments import require_plain
from compiler.ir.pytrees.trees import split
from compiler.ir.types import Shape, Tensor, as_dtype
from compiler.ir.value import Value, run_composite

from ..state import known
from ..state.limits import MAX_ITEMS, counted, too_many_items
from ..state.slots import CELL, Deferred, Memory, Slot, StandIn, force, is_unlisted, tick
from ..state.state import Poison, capture_state
from . import operations, writes

if TYPE_CHECKING:
    from .promotion import Variant
    from .views import ViewStep
    from .weak_paths import WeakPath


ARGUMENT = "the argument"  # an owner; alone, that of one which has come with no name
ANY_ORDER = "any order"  # a hint, which `inputs` explains
PYTHONS = frozenset({int, float, bool, str, type(None), np.float64, np.int64})


class MemoryOrder(IntEnum):
    """What is certain about the order in memory, which decides whether `reshape` gives a view."""

    UNKNOWN = 0
    STRIDED = 1  # the axes are in C order, perhaps with gaps
    CONTIGUOUS = 2


class Buffer(Memory):
    """The memory that an array and its views share."""

    def __init__(self, contents: Any, name: str | None = None, owner: str | None = None) -> None:
        self.cell_contents: np.ndarray | Data | Value | Poison = contents
        self.name = name
        self.owner = owner  # what it is, if the capture did not make it: "the argument `x`"
        self.keeps_writes = False  # whether a write gets through to that
        self.twins: list[Buffer] = []  # the same memory under `grad`, as another variable
        self.hint: Hashable = None  # what would make its aliases certain, as for a `Poison`
        self.is_reshaped = False  # whether what shares its memory depends on an order in memory
        self.overlaps = False  # whether two of its rows may be the same memory
        super().__init__(tick())
        self.origin = current().origin

    @property
    def slot(self) -> Slot:
        return Slot(self, CELL, self.born, self.name)


def _forward(function: Any) -> Callable[..., Any]:
    return lambda *operands: operations.apply(function, operands)


def _both_ways(function: Any) -> tuple[Callable[..., Any], ...]:
    return (
        lambda a, b: operations.apply(function, (a, b)),
        lambda b, a: operations.apply(function, (a, b)),
        lambda a, b: writes.in_place(function, a, b),
    )


class Staged:
    """NumPy's interface, for the code that Python runs itself: every use goes to `operations`."""

    sizes: Shape
    dtype: np.dtype

    def __staged__(self) -> Value:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(wrap, self.sizes))

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def size(self) -> Any:
        return wrap(Tensor(self.sizes, bool).size)

    def describe(self) -> str:
        text = self.__staged__().describe()
        return "this integer" if "?" in text else text  # a size whose parts have no names

    def __repr__(self) -> str:
        if not is_staging():
            return f"<{Tensor(self.sizes, self.dtype)}>"
        return self._text(repr)

    def __str__(self) -> str:
        return self._text(str) if is_staging() else repr(self)

    def __format__(self, spec: str) -> str:
        return self._text(lambda x: format(x, spec))

    def _text(self, show: Callable[[Any], str]) -> str:
        if capture_state().displaying and not is_known(self):
            return f"<{self.__staged__().type}>"
        return show(known.need(self, "text"))

    def __len__(self) -> int:
        if not self.sizes:
            raise ArgumentError(f"{self.describe()} is a scalar, and has no length")
        return known.need(wrap(self.sizes[0]), "a Python length")

    def __iter__(self) -> Iterator[Any]:
        if not self.sizes:
            advice = "To count up to it, write `range(...)` of it." * (self.dtype.kind in "iu")
            raise ArgumentError(f"cannot iterate over {self.describe()}, a scalar", advice)
        if not isinstance(self.sizes[0], int):
            raise UnsupportedError(
                f"cannot list the rows of {self.describe()}: "
                f"their number, `{self.sizes[0]}`, is known only at run time",
                "Walk it with a `for` statement, or index it.",
            )
        return counted(map(self.__getitem__, range(self.sizes[0])), self.sizes[0])

    def __contains__(self, item: Any) -> bool:
        return bool(operations.apply(np.any, (self == item,)))

    def __bool__(self) -> bool:
        return bool(known.need(self, "a Python truth value"))

    def __index__(self) -> int:
        return operator.index(known.need(self, "a Python integer"))

    def __int__(self) -> int:
        return int(known.need(self, "a Python integer"))

    def __float__(self) -> float:
        return float(known.need(self, "a Python float"))

    def __hash__(self) -> int:
        return hash(known.need(self, "a key"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(known.need(self, "a plain NumPy array"), dtype)

    def __copy__(self, *_: Any) -> Any:
        return self.copy() if isinstance(self, Array) else self

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return operations.attribute(self, name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return operations.apply(ufunc if method == "__call__" else (ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return operations.apply(function, args, kwargs)

    def __setitem__(self, key: Any, new: Any) -> None:
        writes.set_item(self, key, new)

    __add__, __radd__, __iadd__ = _both_ways(operator.add)
    __sub__, __rsub__, __isub__ = _both_ways(operator.sub)
    __mul__, __rmul__, __imul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__, __imod__ = _both_ways(operator.mod)
    __pow__, __rpow__, __ipow__ = _both_ways(operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _both_ways(operator.matmul)
    __and__, __rand__, __iand__ = _both_ways(operator.and_)
    __or__, __ror__, __ior__ = _both_ways(operator.or_)
    __xor__, __rxor__, __ixor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _both_ways(operator.rshift)
    __lt__, __le__, __eq__ = map(_forward, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_forward, (operator.gt, operator.ge, operator.ne))
    __neg__, __pos__, __invert__ = map(_forward, (operator.neg, operator.pos, operator.invert))
    __abs__, __getitem__ = map(_forward, (abs, operator.getitem))


class Scalar(Staged):
    """A Python number or a NumPy scalar that is known only at run time. It never changes."""

    sizes = ()
    weak_path: WeakPath | None = None

    def __init__(self, staged: Value, variant: Variant | None = None) -> None:
        self.value, self.dtype, self.variant = staged, staged.dtype, variant

    def __staged__(self) -> Value:
        return self.value


class Array(Staged):
    """An ndarray: a whole buffer, or what one `step` makes of its `parent`."""

    layout: MemoryOrder

    def __init__(self, buffer: Buffer, layout: MemoryOrder, seen: Any = None) -> None:
        self.buffer, self.layout, self.born = buffer, layout, tick()
        self.parent: Array | None = None
        self.step: ViewStep | None = None
        seen = buffer.cell_contents if seen is None else seen
        like: Any = seen.array if isinstance(seen, Data) else seen
        self.sizes, self.dtype = like.shape, like.dtype.newbyteorder("=")
        self.last_read = buffer.cell_contents, current().bindings, seen

    def contents(self) -> np.ndarray | Value:
        """What it holds now."""
        held = self.buffer.cell_contents
        if isinstance(held, Poison):
            held.force()
        if self.parent is None or self.step is None:
            return stage(held, self.buffer) if isinstance(held, Data) else held
        source, block, seen = self.last_read
        if source is not held or not (
            isinstance(seen, np.ndarray) or capture_state().is_open(block)
        ):
            with capture_state().scaffold():
                seen = self.step.read(self.parent)
            self.last_read = held, current().bindings, seen
        return seen

    def __staged__(self) -> Value:
        return stage(self.contents(), self.buffer if self.parent is None else None)

    def describe(self) -> str:
        if self.parent is None and self.buffer.name:
            return f"`{self.buffer.name}`"
        return "the array" if is_known(self) else super().describe()


def is_known(x: Staged) -> bool:
    if not isinstance(x, Array) or not isinstance(x.buffer.cell_contents, np.ndarray):
        return False
    return isinstance(x.contents(), np.ndarray)


def stage(contents: Any, buffer: Buffer | None = None) -> Value:
    """The operand for what a buffer holds. A constant is defined once in each function."""
    if isinstance(contents, Value):
        return contents
    state = capture_state()
    constants = state.scopes[-1].constants
    if id(contents) not in constants:
        name = buffer.name if buffer else None
        with state.at_top(buffer.origin if buffer else current().origin):
            made = constant(data=contents) if isinstance(contents, Data) else _constant(contents)
        constants[id(contents)] = contents, made.named(name)
    return constants[id(contents)][1]


def _constant(array: np.ndarray) -> Value:
    """Zeros, ones and counts are written as such, which keeps them out of memory."""
    dtype = as_dtype(array.dtype)
    if not array.size:
        return run_composite("np.zeros", ops.zeros, array.shape, dtype)
    if array.size > 1:
        bits = array.view(f"u{dtype.itemsize}")
        if bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all():
            fill = array.flat[0]
            name = "np.zeros" if bits.flat[0] == 0 else "np.ones" if fill == 1 else "np.full"
            return run_composite(name, ops.full, array.shape, fill, dtype)
        if dtype == np.int64 and np.array_equal(array, np.arange(len(array))):
            return run_composite("np.arange", ops.iota, size=len(array))
    return value(array)


def fresh(contents: Any, layout: MemoryOrder = MemoryOrder.CONTIGUOUS, **about: Any) -> Array:
    return Array(Buffer(contents, **about), layout)


def wrap(x: Any, layout: MemoryOrder = MemoryOrder.CONTIGUOUS, owner: str | None = None) -> Any:
    """What the user's code gets for a result of the layers beneath, or of NumPy itself."""
    if isinstance(x, Poly):
        x = value(x)
    if isinstance(x, Value):
        if isinstance(x.atom, Const):
            return x.atom.value
        if not isinstance(x.type, Tensor):
            return x
        name = x.atom.name if owner and isinstance(x.atom, Var) else None
        if not x.shape and (x.type.weak or not name or name not in capture_state().no_axes):
            return Scalar(
                x, capture_state().variants.get(name) if name and x.dtype.kind in "iu" else None
            )
        layout = MemoryOrder.UNKNOWN if owner and ANY_ORDER in capture_state().hints else layout
        layout = layout if x.ndim > 1 else MemoryOrder.CONTIGUOUS
        return fresh(x, layout, name=name, owner=f"{owner} `{name}`" if name else owner)
    if isinstance(x, np.ndarray):
        require_plain(x, "this")
        layout = MemoryOrder.CONTIGUOUS if x.flags.c_contiguous else MemoryOrder.UNKNOWN
        return fresh(read_only(x), layout)
    state = capture_state()
    parts = None if state.is_inside(x) else split(x)
    if parts is None:
        return x
    items = parts[1] if needs_no_walk(parts[1]) else [wrap(y, layout, owner) for y in parts[1]]
    made = x if all(map(operator.is_, items, parts[1])) else parts[0].build(items)
    if owner:
        state.arguments.add(id(made))
    return state.register(made)


def needs_no_walk(items: Sequence[Any]) -> bool:
    """Whether these are all plain values. It refuses more staged ones than a walk could finish."""
    kinds = set(map(type, items))
    if len(items) > MAX_ITEMS and not kinds.isdisjoint((Array, Scalar)):
        raise too_many_items("this list", MAX_ITEMS)
    return kinds <= PYTHONS


def read_only(array: np.ndarray) -> np.ndarray:
    """Known contents are shared freely, so a function that would write into them must fail."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def map_staged(fn: Callable[[Staged], Any], tree: Any, opens_lists: bool = False) -> Any:
    """`tree` with `fn` of each array and staged number. Parts that hold none are not copied."""
    if opens_lists and isinstance(tree, StandIn):
        tree = tree.as_list("an argument or a result here")
    if isinstance(tree, Staged):
        return fn(tree)
    if type(tree) is slice:
        return slice(*map_staged(fn, (tree.start, tree.stop, tree.step)))
    if isinstance(tree, Deferred) or is_unlisted(tree):
        return map_staged(fn, force(tree), opens_lists)
    parts = split(tree)
    if parts is None or needs_no_walk(parts[1]):
        return tree
    items = [map_staged(fn, item, opens_lists) for item in parts[1]]
    return tree if all(map(operator.is_, items, parts[1])) else parts[0].build(items)


def staged_in(tree: Any) -> list[Staged]:
    found: list[Staged] = []
    map_staged(lambda x: found.append(x) or x, tree)  # type: ignore[func-returns-value]
    return found


unwrap = functools.partial(map_staged, value, opens_lists=True)  # the reverse of `wrap`


def suggest_name(x: Any, name: str) -> None:
    """Gives the user's name to a value that has none yet, or only one such as `params_0`."""
    if type(x) is list and capture_state().is_inside(x):
        capture_state().list_names.setdefault(id(x), name)
    if id(x) in capture_state().arguments:
        capture_state().argument_names.setdefault(id(x), (name, x))
    if isinstance(x, Array):
        held = x.buffer.cell_contents if x.parent is None else x.last_read[2]
    else:
        held = x.value if isinstance(x, Scalar) else None
    var = held.atom if isinstance(held, Value) and isinstance(held.atom, Var) else None
    is_made_up = var is not None and var.name in capture_state().made_up_names
    if var is not None and is_made_up:  # under `grad`, it is a copy of the one that will be seen
        original = capture_state().made_up_names.pop(var.name)
        var.name = original.name = name
    if isinstance(x, Array) and x.parent is None and (x.buffer.name is None or is_made_up):
        x.buffer.name = name
    if isinstance(held, Value):
        held.named(name)
