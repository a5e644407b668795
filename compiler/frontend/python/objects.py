"""Python's protocols during a capture: operators, truth and iteration.

Each has three cases. An array or a staged number goes to NumPy's rules; a special method that the
user wrote is walked like any helper; and anything else is left to Python.
"""

from __future__ import annotations

import functools
import operator
from argparse import Namespace
from collections.abc import Callable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.op import value
from compiler.ir.pytrees.trees import tree_leaves

from ..arrays import operations, sparse, table_maths, writes
from ..arrays.arrays import Array, Scalar, Staged, staged_in, wrap
from ..arrays.logs import Log
from ..arrays.promotion import is_subclassed
from ..arrays.tables import Labelled
from ..control.branches import Predicate, array_truth, as_python_bool, choose, choose_test
from ..control.collecting import StagedList
from ..control.growth import methods
from ..control.growth.lists import GrownList
from ..control.joins import OptionalValue
from ..control.sequences import Indexable, Range
from ..state.failures import advised
from ..state.known import need
from ..state.libraries import is_library, is_users
from ..state.slots import UNBOUND, StandIn, Unlisted, force, is_unlisted
from ..state.state import capture_state
from . import attributes, calls, texts
from .oversight import overseen
from .value_guards import pin, unwatched

MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
SEQUENCES = (list, tuple, str)


def special(x: Any, name: str) -> Callable[..., Any] | None:
    """The method `name` of `x`, if the user wrote it."""
    found = watched_member(x, name)
    if not isinstance(found, FunctionType) or not is_users(found):
        return None
    return lambda *args, **kwargs: calls.call(found, (x, *args), kwargs)


def watched_member(x: Any, name: str) -> Any:
    """What the class of `x` has under a name. A later cell may add it, or replace it."""
    state, kind = capture_state(), type(x)
    if not is_library(kind) and not state.birth(kind):
        guards = state.guards
        k, member = guards.constant(kind), getattr(kind, name, None)
        guards.expect(f"getattr({k}, {name!r}, None) == {guards.constant(member)}")
        if not state.is_inside(x) and not isinstance(x, tuple):
            guards.expect(f"type({guards.root(x).variable}) is {k}")
    return class_member(kind, name)


def class_member(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), UNBOUND)


def unary(function: Any, x: Any) -> Any:
    method = None if isinstance(x, Staged) else special(x, f"__{function.__name__}__")
    return method() if method else function(unwatched(x))


def binary_or_text(function: Any, a: Any, b: Any) -> Any:
    """As `binary`, for operands and a result that may be text which is not made yet."""
    is_text = isinstance(a, (str, texts.Text)) or isinstance(b, (str, texts.Text))
    text = texts.combined(function, a, b) if is_text else None
    return binary(function, force(a), force(b)) if text is None else text


def binary(function: Any, a: Any, b: Any) -> Any:
    name = function.__name__.rstrip("_")
    if isinstance(a, Labelled) or isinstance(b, Labelled):
        return operations.apply(function, (unwatched(a), unwatched(b)))
    if isinstance(a, StagedList) or isinstance(b, StagedList):
        are_lists = isinstance(a, (list, StagedList)) and isinstance(b, (list, StagedList))
        if are_lists and name == "add":
            return methods.added(a, b)
        if are_lists and name in ("eq", "ne") and [] in (x for x in (a, b) if type(x) is list):
            return binary(function, *(calls.call(len, (x,), {}) for x in (a, b)))
        a, b = _beside(a, b), _beside(b, a)
    elif name in MIRRORED and any(isinstance(x, (Unlisted, StandIn)) for x in tree_leaves((a, b))):
        problem = "cannot compare containers that hold a list which has grown in a loop"
        raise UnsupportedError(problem, "Compare arrays, with `np.array_equal`.")
    sides = [(a, b, name), (b, a, mirrored := MIRRORED.get(name, f"r{name}"))]
    left = type(operations.example(a) if isinstance(a, Scalar) else a)
    if left is not type(b) and isinstance(b, left):  # a subclass with its own goes first
        members = (class_member(kind, f"__{mirrored}__") for kind in (left, type(b)))
        sides = sides if operator.is_(*members) else sides[::-1]
    elif is_subclassed(b) and _answers_first(left, b):
        del sides[1]
    for x, other, dunder in sides:
        method = type(x) not in (Array, Scalar, int, float) and special(x, f"__{dunder}__")
        if method and x is b and isinstance(a, Array) and a.ndim and not _numpy_defers_to(b):
            problem = f"NumPy would make an array of objects from this {type(b).__name__}"
            raise UnsupportedError(problem, "Set `__array_ufunc__ = None` in its class.")
        if method and (result := method(other)) is not NotImplemented:
            return result
    if isinstance(a, SEQUENCES) or isinstance(b, SEQUENCES):
        if name in MIRRORED and type(a) is type(b) and staged_in((a, b)):
            return as_python_bool(_compare_items(function, a, b))
        if name == "mul":  # `[0.0] * n` repeats the list
            a, b = (need(x, "the length of a list") if is_integer(x) else x for x in (a, b))
    if name == "mod" and isinstance(a, str):
        return force(texts.percent(a, b))
    if sparse.is_sparse(a) or sparse.is_sparse(b):
        a, b = unwatched(a), unwatched(b)
        return sparse.combine(name, a, b) if staged_in((a, b)) else calls.adopt(function(a, b))
    if name in ("eq", "ne"):
        for x, other in ((a, b), (b, a)):
            if isinstance(x, Staged) and (other is None or isinstance(other, str)):
                return _never_equal(x, name == "ne")
    elif name != "or":  # `int | None`
        operations.check_operand(a)
        operations.check_operand(b)
    if name == "xor" and any(isinstance(x, Staged) and x.dtype.kind == "f" for x in (a, b)):
        raise advised(TypeError("`^` is the bitwise xor of integers"), "A power is `x ** 2`.")
    with overseen(*() if name == "add" and type(a) is type(b) is list else (a, b)):
        if isinstance(a, Staged) or isinstance(b, Staged):
            return operations.apply(function, (a, b))
        for x in (a, b) if name in ("eq", "ne") else ():
            if isinstance(x, (SimpleNamespace, Namespace)):  # they compare all that they hold
                pin(x)
        return calls.adopt(function(unwatched(a), unwatched(b)))


def _numpy_defers_to(x: Any) -> bool:
    has_priority = not hasattr(x, "__array_ufunc__") and getattr(x, "__array_priority__", 0) > 0
    return has_priority or getattr(type(x), "__array_ufunc__", True) is None


def _answers_first(left: type, number: int | float) -> bool:
    """Whether the left operand takes a subclass of `int` or `float` for a plain number."""
    if issubclass(left, (Array, np.generic)):
        return not _numpy_defers_to(number)
    return left is float or (left in (int, bool) and isinstance(number, int))


def _beside(x: Any, other: Any) -> Any:
    """A staged list as an operand. It is an array only where NumPy would convert it."""
    if not isinstance(x, StagedList):
        return x
    return x.as_array() if isinstance(other, Array) else x.as_list("an operator of lists")


def compare(function: Any, a: Any, b: Any) -> Any:
    """As `binary`, where `==` and `!=` also take a value that is None on some paths."""
    for x, other in ((a, b), (b, a)) if function in (operator.eq, operator.ne) else ():
        if isinstance(x, OptionalValue):
            return either_way(x, functools.partial(compare, function, b=other))
        if isinstance(x, texts.Text) and type(other) is str and (choice := x.as_choice()):
            words, position = choice
            answers = value(np.array([function(word, other) for word in words]))
            return wrap(ops.weaken(answers[position]))
    return binary(function, force(a), force(b))


def either_way(x: OptionalValue, action: Callable[[Any], Any]) -> Any:
    return choose(truth(x.present), lambda: action(x.value), lambda: action(None))


def _never_equal(x: Staged, answer: bool) -> Any:
    """`x == None` or `x == "auto"`, which an array answers for each element."""
    return operations.apply(np.full, (x.shape, answer)) if x.ndim else answer


def is_integer(x: Any) -> bool:
    return isinstance(x, Staged) and not x.ndim and x.dtype.kind in "iu"


def _compare_items(function: Any, a: Any, b: Any) -> Predicate:
    """Two tuples or lists, such as shapes with symbolic sizes: the first difference decides."""
    if not a or not b or (len(a) != len(b) and function in (operator.eq, operator.ne)):
        return function(len(a), len(b))

    def differs() -> Predicate:
        if function in (operator.eq, operator.ne):
            return function is operator.ne
        return truth(binary(function, force(a[0]), force(b[0])))

    return choose_test(equal(a[0], b[0]), lambda: _compare_items(function, a[1:], b[1:]), differs)


def equal(a: Any, b: Any) -> Predicate:
    """As a container compares its items: by identity first."""
    return a is b or truth(compare(operator.eq, a, b))


def in_place(function: Any, a: Any, b: Any) -> Any:
    if isinstance(a, (str, texts.Text)):
        return binary_or_text(function, a, b)
    a, b = force(a), force(b)
    if isinstance(a, Array):
        return writes.in_place(function, a, b)
    if isinstance(a, Labelled):
        return table_maths.in_place(function, a, b)
    name = f"__i{function.__name__.rstrip('_')}__"
    if isinstance(a, Staged) or not hasattr(list if isinstance(a, GrownList) else type(a), name):
        return binary(function, a, b)
    return calls.call(force(attributes.get_attribute(a, name)), (b,), {})


def truth(x: Any) -> Predicate:
    if isinstance(x, OptionalValue):
        return choose_test(truth(x.present), lambda: truth(x.value), lambda: False)
    if isinstance(x, Staged):
        return array_truth(x)
    if isinstance(x, Indexable) or is_unlisted(x):
        return truth(wrap(force(x).length))
    if isinstance(x, Log):
        return truth(x.length())
    method = (
        None if type(x) in (bool, int, str) else special(x, "__bool__") or special(x, "__len__")
    )
    return truth(method()) if method else bool(unwatched(x))


def contains(container: Any, item: Any) -> Predicate:
    if isinstance(item, OptionalValue):
        return truth(either_way(item, functools.partial(contains, container)))
    if method := special(container, "__contains__"):
        return truth(method(item))
    if not isinstance(container, (dict, set)) and (
        special(container, "__iter__") or special(container, "__getitem__")
    ):
        container = capture_state().register(list(iterate(container)))
    if isinstance(container, StagedList):
        matches = Indexable(container.count, lambda i: equal(container.item(i), item))
        return truth(calls.call(any, (matches,), {}))
    if isinstance(container, Staged):
        return truth(operations.apply(np.any, (container == item,)))
    if isinstance(container, (range, Range)) and staged_in((item, getattr(container, "stop", 0))):
        start, stop, step = container.start, container.stop, container.step
        inside = ((item - start) * step >= 0) & ((stop - item) * step > 0)
        return truth(inside & ((item - start) % step == 0))
    items = container if isinstance(container, (list, tuple)) else ()
    if not any(isinstance(x, OptionalValue) for x in items) and not staged_in((item, items)):
        with overseen(item, items):
            return item in unwatched(container)
    found: Predicate = False
    for other in container:
        found = choose_test(found, lambda: True, functools.partial(equal, other, item))
    return found


def iterate(x: Any) -> Iterator[Any]:
    if type(x) is list:
        return iter(force(x)) if is_unlisted(x) else ListIterator(x, iter(x))
    if method := special(x, "__iter__"):
        x = method()
    if step := special(x, "__next__"):
        return _stepping(functools.partial(_advance, x, step))
    if isinstance(x, Iterator):
        capture_state().check_resizable(x, "an iterator")
        return _stepping(functools.partial(_advance, x, x.__next__))
    if not isinstance(x, (Staged, Indexable)) and (get := special(x, "__getitem__")):
        return _stepping(functools.partial(_next_item, get, iter(range(2**62))))
    if isinstance(x, int):
        raise advised(TypeError(f"cannot iterate over the number {x}"), "Write `range(...)` of it.")
    return iter(unwatched(x))


class ListIterator:
    """Python's own would stop short if the list's items were no longer in it."""

    def __init__(self, items: list[Any], own: Any) -> None:
        self.items, self.own = items, own
        capture_state().register(self)

    def __iter__(self) -> ListIterator:
        return self

    def __next__(self) -> Any:
        if is_unlisted(self.items):
            problem = "this list is being walked, and its length has come to depend on data"
            raise UnsupportedError(problem, "Use `while i < len(...)`, with an index.")
        return force(item) if is_unlisted(item := next(self.own)) else item

    def __length_hint__(self) -> int:
        return self.own.__length_hint__()


def _stepping(step: Callable[[], Any]) -> Iterator[Any]:
    while True:
        try:
            item = step()
        except StopIteration:
            return
        yield item


def _advance(iterator: Any, step: Callable[[], Any]) -> Any:
    state = capture_state()
    if state.overrunning is not None:
        state.overrunning.append(iterator)
    elif id(iterator) in state.overrun:
        raise UnsupportedError(
            "a loop may have stopped part of the way through this iterator",
            "Make a new iterator, or walk a list or an array by its index.",
        )
    return step()


def _next_item(get: Callable[[int], Any], positions: Iterator[int]) -> Any:
    try:
        return get(next(positions))
    except IndexError as error:
        raise StopIteration from error


def with_length(x: Array, count: int) -> Any:
    """`a, b = x` says how long `x` is."""
    if isinstance(x.sizes[0], int):
        return x
    length = value(x.sizes[0])
    ops.require(length == count, f"cannot unpack {{}} values into {count} names", length)
    return [x[i] for i in range(count)]


def is_number(x: Any) -> bool:
    return isinstance(x, (int, float, np.number)) or (isinstance(x, Staged) and not x.ndim)
