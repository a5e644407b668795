"""Where paths meet: one description of a slot that covers its value on each of them.

    (x, "relu", 0.0)  and  (y, "relu", s)      →      (f32[n], "relu", f32[()])

What is the same on all paths stays in Python. The rest are the leaves that an `if` or a loop hands
out. Values that have no common form are lost, which is an error only if the slot is read again.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.builder import current
from compiler.ir.nodes import Data, Origin, const, leaves_in
from compiler.ir.op import value
from compiler.ir.pytrees.arguments import has_own_operators
from compiler.ir.pytrees.records import attributes_of
from compiler.ir.pytrees.trees import Container, split
from compiler.ir.structured import pack
from compiler.ir.types import BOOL, DTYPE_NAMES, INT, TAPE, Shape, Tensor
from compiler.ir.value import Value
from compiler.ops.checks import Provided
from compiler.ops.operators import fit_python_int

from ..arrays import promotion, resizing
from ..arrays.arrays import Array, Scalar, fresh, stage, wrap
from ..arrays.weak_paths import NEVER, WeakPath, join_numbers, weak_path
from ..state.holders import is_holder, is_object
from ..state.slots import UNBOUND, UNSET, UNTOUCHED, Items, Kept, Lost, Slot, force, real
from ..state.state import Poison, capture_state
from . import addresses, collecting
from .growth import contents, forms

VARIES: Any = object()
NUMBERS = (bool, int, float, np.bool_, np.integer, np.float32, np.float64)
MAX_DEPTH = 20  # of a tree; objects may refer to each other in a circle
SAME_TYPE = "Give it one shape and one dtype on every path, as with `np.zeros_like(x)`."


@dataclass(frozen=True, eq=False)
class OptionalValue(Kept):
    """A value that some paths leave unbound, or None."""

    present: Scalar  # whether this path has set it
    value: Any
    otherwise: Any
    name: str

    def force(self) -> Any:
        return force(self.unwrap())

    def __bool__(self) -> bool:
        raise UnsupportedError(f"whether {self.name} is None is known only at run time")

    def unwrap(self) -> Any:
        if capture_state().assumed(self.present.value.atom) is not True:
            problem = "is None" if self.otherwise is None else "has no value"
            advice = "The branch or the loop that sets it did not run."
            ops.require(self.present.value, f"{self.name} {problem} here\n{advice}", error="value")
        return self.value


@dataclass(frozen=True, eq=False)
class OptionalResult(OptionalValue):
    """One that a library gives only for some data, as `ops.checks.Provided` says."""

    problem: str
    origin: Origin

    def unwrap(self) -> Any:
        with current().at(self.origin):
            ops.require(self.present.value, self.problem, error="value")
        return self.value


def optional_result(x: Any) -> Any:
    if not isinstance(x, Provided):
        return x
    return OptionalResult(Scalar(x.ok), wrap(x.result), UNBOUND, "", x.problem, current().origin)


def held(x: Any) -> Any:
    """A value for storing or passing on, which may still turn out to be None, or be unmade text."""
    return x if isinstance(x, Kept) else force(x)


@dataclass(frozen=True, eq=False)
class AbstractValue:
    # "static"; "number", "array" or "contents" of a type; "node" with a container and parts;
    # "maybe" with what it is otherwise, and one part; "lost" with a Poison; or, as the one part of
    # a list's node, "grown": see `growth/forms`.
    kind: str
    detail: Any = None
    parts: tuple[AbstractValue, ...] = ()
    value: Any = VARIES  # if it is the same on all paths
    is_old: bool = False  # the object is from before the paths parted, and is the same after them
    axes: tuple[int, ...] = ()  # of an array, those on which its type gives only a capacity
    variant: Tensor | None = None  # of a number, the integer type that it has on some paths
    weak: Any = NEVER  # of a number, what it is on the paths where it is Python's own
    address: int = 0  # of an array or a container, how many integers say which one it is

    @property
    def has_weak_path(self) -> bool:
        return self.weak is not NEVER and not self.detail.weak


NOTHING = AbstractValue("static", value=UNSET)


def describe(x: Any, name: str, local: Collection[Any] = (), horizon: int = 0) -> AbstractValue:
    """The form of one value. `local` are the variables that cannot be mentioned outside, and
    `horizon` is the time at which the paths parted."""

    def form_of(x: Any, depth: int) -> AbstractValue:
        if isinstance(x, Array) and isinstance(x.buffer.cell_contents, Poison):
            x = x.buffer.cell_contents
        if isinstance(x := real(x), (Poison, Lost)):
            return AbstractValue("lost", x.why if isinstance(x, Lost) else x)
        if isinstance(x, contents.Contents):
            return forms.describe(x, name, local, lambda item: form_of(item, depth + 1))
        if isinstance(x, OptionalValue):
            return _node("maybe", x.otherwise, [form_of(x.value, depth)], x)
        if isinstance(x, Scalar):
            variant, weak = x.variant and x.variant.type, weak_path(x).number
            return AbstractValue("number", x.value.type, value=x, variant=variant, weak=weak)
        if promotion.is_subclassed(x):
            is_number = isinstance(x, Enum) and not has_own_operators(type(x))
            return (
                AbstractValue("number", const(promotion.strong(x)).type, value=x)
                if is_number
                else AbstractValue("static", value=x)
            )
        if isinstance(x, NUMBERS):
            return AbstractValue("number", const(x).type, value=x, weak=weak_path(x).number)
        if isinstance(x, (Array, Value, np.ndarray, Data)):
            return _array_form(x, name, local, horizon)
        parts = split_object(x) if depth < MAX_DEPTH else None
        if parts is None:
            return AbstractValue("static", value=x)
        form = _node("node", parts[0], [form_of(item, depth + 1) for item in parts[1]], x)
        state = capture_state()
        is_old = (
            state.is_inside(x) and state.birth(x) < horizon if horizon else id(x) in state.whole
        )
        address = addresses.length_for(x) if form.kind == "node" else 0
        return replace(form, is_old=is_old and not isinstance(x, tuple), address=address)

    return form_of(x, 0)


def _array_form(x: Any, name: str, local: Collection[Any], horizon: int) -> AbstractValue:
    like = x.array if isinstance(x, Data) else x
    if like.dtype not in DTYPE_NAMES:
        return AbstractValue("static", value=x)
    type_ = Tensor(x.sizes if isinstance(x, Array) else like.shape, like.dtype)
    if any(leaf in local for leaf in leaves_in(type_)):
        problem = f"the size of {name}, a {type_}, depends on a branch or a loop"
        return AbstractValue("lost", Poison(problem, "Keep its size fixed, and use a mask."))
    if not isinstance(x, Array):
        return AbstractValue("contents", type_, value=x)
    is_old = x.parent is None and x.buffer.born < horizon
    return AbstractValue("array", type_, value=x, is_old=is_old, address=addresses.length_for(x))


def split_object(x: Any) -> tuple[Container, list[Any]] | None:
    """As `split`, but also for the instances of the user's classes that this capture has made."""
    if type(x := real(x)) is Items:
        return Container(Items), list(x)
    if isinstance(x, collecting.CollectedList):
        return Container(list), [contents.of_collected(x)]
    is_plain = is_object(x) or hasattr(type(x), "__example__")  # or our stand-in for a library's
    is_new = capture_state().birth(x) and is_plain and not hasattr(x, "__next__")
    if is_new and (stored := attributes_of(x)):
        return Container(type(x), tuple(stored)), list(stored.values())
    return split(x)


def _node(
    kind: str, detail: Any, parts: list[AbstractValue], x: Any = VARIES, address: int = 0
) -> AbstractValue:
    lost = [part for part in parts if part.kind == "lost"]
    return lost[0] if lost else AbstractValue(kind, detail, tuple(parts), x, address=address)


def _updated(
    form: AbstractValue,
    detail: Any,
    parts: list[AbstractValue],
    variant: Tensor | None = None,
    weak: Any = NEVER,
    address: int = 0,
) -> AbstractValue:
    """The same object if nothing is new, which is how a loop sees that it has settled."""
    same = form.value is VARIES and (form.detail, form.variant) == (detail, variant)
    address = max(address, form.address) if form.kind in ("array", "node") else 0
    same = same and address == form.address
    if same and all(map(operator.is_, parts, form.parts)) and (weak is form.weak or detail.weak):
        return form
    if parts:
        return _node(form.kind, detail, parts, address=address)
    return AbstractValue(form.kind, detail, variant=variant, weak=weak, address=address)


def loosen(form: AbstractValue) -> AbstractValue:
    """The form of a value that only one path gives, so that its staged parts are handed out."""
    if form.is_old or form.kind in ("static", "lost") or isinstance(form.value, NUMBERS):
        return form
    if form.kind == "grown":
        return forms.loosen(form)
    return _updated(form, form.detail, list(map(loosen, form.parts)), form.variant, form.weak)


def join_values(a: AbstractValue, b: AbstractValue, name: str) -> AbstractValue:
    if a.kind == "lost" or b.kind == "lost":
        return a if a.kind == "lost" else b
    if a.value is not VARIES and _identical(a.value, b.value):
        return a
    if a.value is UNSET or b.value is UNSET:
        return loosen(a if b.value is UNSET else b)
    for absent in (UNTOUCHED, UNBOUND, None):
        if may_be(a, absent) or may_be(b, absent):
            inner = [join_values(_otherwise(a, absent), _otherwise(b, absent), name)]
            keeps = a.kind == "maybe" and a.detail is absent
            return _updated(a, absent, inner) if keeps else _node("maybe", absent, inner)
    if a.kind == b.kind == "grown":
        return forms.join(a, b, name)
    if a.kind == b.kind == "node" and a.detail == b.detail:
        if len(a.parts) == len(b.parts) and forms.is_grown(a) == forms.is_grown(b):
            parts = [join_values(p, q, name) for p, q in zip(a.parts, b.parts)]
            return _updated(a, a.detail, parts, address=b.address)
        if a.detail.kind in (list, Items):
            part = forms.join(forms.of_list(a), forms.of_list(b), name)
            if forms.is_grown(a):
                return _updated(a, a.detail, [part], address=b.address)
            return _node("node", a.detail, [part], address=max(a.address, b.address))
    if isinstance(a.detail, Tensor) and isinstance(b.detail, Tensor):
        type_ = common_type(a.detail, b.detail)
        if type_ is not None:  # a number and an array of no axes make a number
            types, known = (a.detail, b.detail, a.variant, b.variant), (a.value, b.value)
            variant = promotion.variant_type(type_, types, (*known, a.variant, b.variant))
            if (a.kind, b.kind) == ("array", "number"):
                return AbstractValue("number", type_)
            return _updated(a, type_, [], variant, join_numbers(a.weak, b.weak), b.address)
    problem = f"{name} is {show(a)} on one path and {show(b)} on another"
    plain = "Only arrays and numbers may depend on data: pick with `if` where it is used."
    return AbstractValue(
        "lost", Poison(problem, plain if "static" in (a.kind, b.kind) else SAME_TYPE)
    )


def dynamically_sized(
    arrays: tuple[Array, Array], shapes: list[Shape], local: Collection[Any]
) -> AbstractValue | None:
    found = resizing.cover(shapes, local)
    dtype, address = arrays[0].dtype, addresses.length_for(*arrays)
    return found and AbstractValue("array", Tensor(found[0], dtype), axes=found[1], address=address)


def common_type(a: Tensor, b: Tensor) -> Tensor | None:
    """A Python number takes the other side's dtype. Nothing else is converted."""
    if a.shape != b.shape or not (a.weak or b.weak or a.dtype == b.dtype):
        return None
    dtype = np.result_type(*(t.dtype.type(0).item() if t.weak else t.dtype for t in (a, b)))
    return Tensor(a.shape, dtype, a.weak and b.weak)


def _identical(a: Any, b: Any) -> bool:
    plain = type(a) is type(b) and isinstance(a, (str, bytes, range, *NUMBERS))
    return a is b or (plain and repr(a) == repr(b))


def may_be(form: AbstractValue, absent: Any) -> bool:
    return form.value is absent or (form.kind == "maybe" and form.detail is absent)


def _otherwise(form: AbstractValue, absent: Any) -> AbstractValue:
    if form.value is absent:
        return NOTHING
    return form.parts[0] if may_be(form, absent) else form


def show(form: AbstractValue) -> str:
    if form.kind == "static" and split(form.value):
        return f"a {type(form.value).__name__} that holds itself, or is nested very deep,"
    if form.kind == "static" and is_object(form.value):
        return f"a {type(form.value).__name__} from outside the function"
    if form.kind == "static":
        return f"`{getattr(form.value, '__name__', None) or repr(form.value):.40}`"
    if form.kind == "node":
        kind = list if form.detail.kind is Items else form.detail.kind
        return "a list" if forms.is_grown(form) else f"a {kind.__name__} of {len(form.parts)}"
    return str(form.detail)


def leaves(
    form: AbstractValue, x: Any = UNSET, is_row: bool = False
) -> Iterator[tuple[Tensor | None, Any]]:
    """The type of each leaf that varies, and what `x` has there. A flag's type is None."""
    if form.value is not VARIES or form.kind == "lost":
        return
    if is_row and form.kind in ("array", "node"):
        addresses.note_row(x)
    yield from ((INT, number) for number in addresses.fitted(x, form.address))
    if form.kind == "maybe":
        if isinstance(x, OptionalValue) and x.otherwise is form.detail:
            present, x = x.present, x.value
        else:
            present = x is not form.detail and x is not UNSET  # type: ignore[assignment]
            x = x if present else UNSET
        yield None, present
        yield from leaves(form.parts[0], x, is_row)
    elif form.kind == "node":
        for part, item in zip(form.parts, parts_of(form, x)):
            yield from leaves(part, item, is_row)
    elif form.kind == "grown":
        yield from forms.leaves(form, x, is_row)
    else:
        yield from ((INT, x if x is UNSET else wrap(x.sizes[axis])) for axis in form.axes)
        if form.variant:
            yield None, x is not UNSET and promotion.has_type(x, form.variant)
        if form.has_weak_path:
            yield None, weak_path(x).flag
        yield form.detail, x


def parts_of(node: AbstractValue, x: Any) -> list[Any]:
    if x is UNSET:
        return [UNSET] * len(node.parts)
    items = split_object(x)[1]  # type: ignore[index]
    return [contents.contents_of(items)] if forms.is_grown(node) else items


def convert(x: Any, type_: Tensor | None) -> Value:
    """A leaf as an operand of exactly this type. Where nothing will read it, zeros will do."""
    type_ = type_ or BOOL
    if type_ == TAPE:
        return pack() if x is UNSET else x
    if x is UNSET:
        x = ops.zeros(type_.shape, type_.dtype) if type_.shape else False
    if isinstance(x, NUMBERS):
        with np.errstate(over="ignore"):  # its variant stands for it
            number = type_.dtype.type(x)
        return value(number.item() if type_.weak else number)
    staged = stage(x) if isinstance(x, (np.ndarray, Data)) else value(x)
    if staged.type == type_:
        return staged
    if staged.shape != type_.shape:
        return resizing.pad(staged, type_)
    staged = fit_python_int(staged, type_.dtype)
    return ops.astype(staged, dtype=type_.dtype, weak=type_.weak)


def rebuild(form: AbstractValue, operands: Iterator[Value], name: str | None) -> Any:
    """The value that has these leaves."""
    if form.value is not VARIES or form.kind == "lost":
        return form.detail if form.kind == "lost" else form.value
    if form.kind == "maybe":
        present = Scalar(next(operands).named(name and f"has_{name}"))
        inner = rebuild(form.parts[0], operands, name)
        return OptionalValue(present, inner, form.detail, f"`{name}`" if name else "the value")
    if form.kind == "grown":
        return forms.rebuild(form, operands, name)
    address = tuple(wrap(next(operands).named(name and f"{name}_at")) for _ in range(form.address))
    if form.kind == "node":
        container = _rebuild_node(form, operands, name)
        if is_holder(container):
            addresses.memory_of(container).address = address
        return container
    sizes = {axis: next(operands).named(name and f"{name}_size") for axis in form.axes}
    flag = form.variant and Scalar(next(operands).named(name and f"{name}_is_int"))
    is_weak = form.has_weak_path and Scalar(next(operands).named(name and f"{name}_is_python"))
    operand = next(operands)
    if sizes:
        with capture_state().scaffold():
            operand = resizing.trim(operand.named(name and f"{name}_buffer"), sizes)
    operand.named(name)
    if form.kind == "contents":
        return operand
    made = fresh(operand, name=name) if form.kind == "array" else wrap(operand)
    if form.kind == "array":
        made.buffer.address = address
    if form.variant and isinstance(made, Scalar):
        made.variant = promotion.Variant(form.variant, flag)
    if form.has_weak_path and isinstance(made, Scalar):
        made.weak_path = WeakPath(is_weak, form.weak)
    return made


def _rebuild_node(form: AbstractValue, operands: Iterator[Value], name: str | None) -> Any:
    if forms.is_grown(form):
        made = form.detail.build([rebuild(form.parts[0], operands, name)])
        capture_state().list_names.update({id(made): name} if name else {})
    else:
        keys = form.detail.keys or range(len(form.parts))
        names = (key if isinstance(key, str) else name and f"{name}_{key}" for key in keys)
        made = form.detail.build([rebuild(p, operands, n) for p, n in zip(form.parts, names)])
    return capture_state().register(made)


def label(slot: Slot) -> str:
    return f"`{slot.name}`" if slot.name else "the result"


def vary(form: AbstractValue) -> AbstractValue:
    return replace(form, value=VARIES)


def vary_like(form: AbstractValue, other: AbstractValue) -> AbstractValue:
    """`form`, with its own types, but varying in the places where `other` does."""
    same_keys = form.kind != "node" or form.detail == other.detail
    is_alike = same_keys and (form.kind, len(form.parts)) == (other.kind, len(other.parts))
    if other.value is not VARIES or not is_alike or forms.is_grown(form) or forms.is_grown(other):
        return form
    parts = tuple(map(vary_like, form.parts, other.parts))
    return replace(form, parts=parts, value=VARIES, is_old=False, axes=())
