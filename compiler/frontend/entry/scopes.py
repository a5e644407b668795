"""The border between the immutable values of the IR and the arrays of the user's code.

    invoke(rule, g, x)        Values go in, the rule's source is walked, and Values come out

Every function body of a module, every kernel's lambda and every registered rule crosses it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from types import BuiltinMethodType
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import CompilerError, UnsupportedError
from compiler.ir.builder import Hooks, current
from compiler.ir.nodes import Binding, Origin, Var, static
from compiler.ir.op import value
from compiler.ir.pytrees.trees import tree_leaves, tree_map, tree_paths, tree_refill
from compiler.ir.structured import from_tree, to_tree
from compiler.ir.types import FLOAT, Type, tree_of_type
from compiler.ir.value import Value
from compiler.library import register_optional

from ..arrays import inputs
from ..arrays.arrays import ARGUMENT, map_staged, wrap
from ..arrays.operations import Method, check_operand
from ..arrays.outside import is_imported, read_entry, reference
from ..arrays.promotion import forbid_variant, is_subclassed, variant_of
from ..control.collecting import StagedList
from ..python import calls
from ..python.builtins import like
from ..state.failures import located
from ..state.guards import Guards
from ..state.limits import MAX_ITEMS, check_tree
from ..state.prune import prune
from ..state.slots import force
from ..state.state import Kind, Region, Scope, State, active, capture_state


@contextmanager
def capturing(guards: Guards, hints: Collection[Hashable] = ()) -> Iterator[State]:
    register_optional()
    state = State(guards, hints)
    token = active.set(state)
    try:
        yield state
    finally:
        active.reset(token)


@contextmanager
def own_block(kind: Kind, start: int | None = None) -> Iterator[Region]:
    """A region for the body of a function, whose errors no `except` around it catches."""
    state, builder = capture_state(), current()
    origin, scopes = builder.origin, state.scopes
    in_kernel = builder.in_kernel and bool(scopes) and scopes[-1].builder is builder
    handlers, state.handlers = state.handlers, []
    try:
        with state.region(kind, start) as region:
            scope = Scope(builder, region.bindings, is_inline=kind is Kind.DIFFERENTIATED)
            scopes.append(scopes[-1] if in_kernel else scope)
            try:
                yield region
            finally:
                scopes.pop()
    except Exception as error:
        raise located(error).with_traceback(None) from None
    finally:
        builder.origin, state.handlers = origin, handlers


def run_sealed(body: Callable[[], Any], start: int | None = None) -> tuple[list[Binding], Any]:
    """The bindings that `body` emits, and the tree of Values that it gives.

    It may read what is around it, but may change nothing that was born before `start`, or now.
    """
    with own_block(Kind.SEALED, start) as region:
        result = body()
    return prune(
        region.bindings, atoms_in(tree_leaves(result)), capture_state().scaffolding
    ), result


def atoms_in(leaves: Iterable[Any]) -> list[Any]:
    return [leaf.atom for leaf in leaves if isinstance(leaf, Value)]


def invoke(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if active.get() is None:  # a pass is running a rule
        with capturing(Guards()):
            return invoke(fn, *args, **kwargs)

    def body() -> Any:
        return handed_out(calls.call(fn, *wrap((args, kwargs), owner=ARGUMENT)), no_method)

    bindings, result = run_sealed(body)
    current().bindings.extend(bindings)
    return result


def handed_out(
    result: Any,
    leaf: Callable[[Any], Any],
    opens_lists: bool = True,
    stage: Callable[[Any], Value] = value,
) -> Any:
    """A function's result as Values. What is wrong with it is reported at the `return`."""
    try:
        check_tree(result, "the result", MAX_ITEMS)
        return tree_map(leaf, map_staged(stage, result, opens_lists))
    except (CompilerError, TypeError) as error:
        raise located(error).at(capture_state().returned_at) from None  # type: ignore[attr-defined]


def no_method(x: Any) -> Any:
    if isinstance(x, Method):
        check_operand(x)
    return x


def depend(mapping: Mapping, key: Any) -> None:
    if active.get() is not None and (entry := read_entry(mapping, key, str(key))):
        capture_state().guards.expect_same(entry.path, entry.thing)


def with_own_type(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = force(calls.call(fn, args, kwargs))
    if variant := variant_of(result):
        problem = (
            f"the first result is {variant.type}, so NumPy would convert all the others to that\n"
            "Return one type on every path, such as `0.0` for `0`."
        )
        ops.require(np.logical_not(value(variant.flag)), problem, error="value")
    return result


Hooks.invoke, Hooks.depend = staticmethod(invoke), staticmethod(depend)
Hooks.with_own_type = staticmethod(with_own_type)


def enter(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Python itself is calling one of our function objects in the middle of a capture."""
    if active.get() is None or atoms_in(tree_leaves((args, kwargs))):
        return invoke(callee, *args, **kwargs)
    return callee.__inline__(*wrap(args), **wrap(kwargs))


def unpack_argument(
    param: Var, objects: Iterable[Any], given: Any, like: Type | None = None
) -> Any:
    """What the user's code gets for a parameter: stand-ins for its arrays and containers.

    Where the parameter's type has None, the leaf is the one of `objects` in that place. `given` is
    what the caller passed. `like` has the containers, if they are not those of the parameter.
    """
    name = str(param.name)
    with capture_state().scaffold():
        tree = to_tree(Value(param), name)
    leaves = (y if x is None else x for x, y in zip(tree_leaves(tree), objects))
    tree = tree_refill(tree if like is None else tree_of_type(like), leaves)
    pairs = zip(tree_leaves(given), tree_leaves(tree))
    inputs.note((x, staged) for x, staged in pairs if isinstance(staged, Value))
    for path, leaf in tree_paths(tree, ""):
        if re.search(r"\[\d+\]$", path) and isinstance(var := getattr(leaf, "atom", None), Var):
            capture_state().made_up_names[var.name] = var
    return wrap(tree_map(functools.partial(_imported, name), tree), owner=ARGUMENT)


def _imported(name: str, x: Any) -> Any:
    """A container that is not a tree, or a method of one, is a constant whose items may change."""
    holder = x.__self__ if isinstance(x, BuiltinMethodType) else x
    is_outside = is_imported(holder) and not capture_state().is_inside(holder)
    return reference(x, name).force() if is_outside else x


def pack_result(result: Any) -> Value:
    def leaf(x: Any) -> Any:
        if (
            isinstance(x, (np.dtype, type, Enum))
            or is_subclassed(x)
            or (type(x) is int and abs(x) >= 2**63)
        ):
            return Value(static(x))
        if x is None or isinstance(x, (Value, str, int, float, np.generic, np.ndarray)):
            return x
        if isinstance(x, StagedList):
            raise x.refusal("a result")
        raise UnsupportedError(
            f"a compiled function cannot return a {type(like(no_method(x))).__name__}",
            "It can return arrays, numbers, and containers of them. Unless it is a `@function`, it "
            "can return your own objects too.",
        )

    packed = from_tree(handed_out(result, leaf)).named("out")
    current().origin = Origin(capture_state().returned_at)
    for x in tree_leaves(result):
        if (variant := variant_of(x)) and variant.type == FLOAT:
            forbid_variant(x)
    return packed
