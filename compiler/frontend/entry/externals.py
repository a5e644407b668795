"""`external`: a Python function that the compiled code calls as it runs, and never looks into.

    bessel = external(lambda x: scipy.special.jv(0, x))
    y = bessel(2 * x)                 t0 = 2 * x;  y = external(bessel, f64[n], t0)

It gets copies of its arguments, so whatever it does to them stays with it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, FunctionType
from typing import Any

import numpy as np

from compiler.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from compiler.ir.builder import is_staging
from compiler.ir.nodes import leaves_in
from compiler.ir.op import value
from compiler.ir.polynomials import Symbol
from compiler.ir.pytrees.trees import split, tree_leaves, tree_map, tree_refill
from compiler.ir.types import FLOAT, Tensor, TupleType, Type, type_of_tree
from compiler.ir.value import Value, run_composite
from compiler.ops.externals import Callee, call_external
from compiler.ops.externals.calls import PYTHONS

from ..arrays.arrays import map_staged, wrap
from ..control.shadows import changed_by
from ..effects.stores import may_change, stores_of
from ..effects.unseen import require_unaffected
from ..python import texts
from ..python.run_time.generators import Made
from ..python.value_guards import pin
from ..state.known import UNKNOWN, find
from ..state.slots import CELL, UNBOUND, Slot, force
from ..state.state import capture_state
from .functions import Marked
from .parameters import name_at_call, name_for, pickled, require_function
from .scopes import enter

TYPES = "A type is written as `f64[3]`, `Tensor(x.shape, x.dtype)`, `float` or `int`; `()` is none."


def external(fn: Callable[..., Any], returns: Any = None) -> External:
    """`fn`, called at run time on NumPy arrays.

    `returns` is a type, a tree of types, or a function from the arguments' types to those. By
    default it is the type of the first argument.
    """
    return External(fn, returns)


class External:
    """A function that compiled code calls through Python. Outside a capture it just runs."""

    def __init__(self, fn: Callable[..., Any], returns: Any = None) -> None:
        require_function(fn)
        self.fn, self.returns = fn, returns
        self.__name__, self.__doc__ = getattr(fn, "__name__", name_for(fn)), fn.__doc__
        self.__qualname__ = getattr(fn, "__qualname__", self.__name__)
        self.__module__ = getattr(fn, "__module__", None) or __name__
        if returns is not None and not _is_a_rule(returns):
            _as_types(returns)

    def with_gradient(self, name: str, /, **kwargs: Any) -> Marked:
        """This function, differentiated by the rule registered as `name`, which gets `kwargs`."""
        return Marked(self).with_gradient(name, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_staging():
            return enter(self, args, kwargs)
        args, kwargs = tree_map(
            lambda x: x.copy() if isinstance(x, np.ndarray) else x, (args, kwargs)
        )
        return self.fn(*args, **kwargs)

    def __reduce__(self) -> Any:
        return pickled(self, (External, self.fn, self.returns))

    def __repr__(self) -> str:
        return f"<external {self.__name__}>"

    def __inline__(self, /, *args: Any, **kwargs: Any) -> Any:
        name, (args, kwargs) = name_at_call(self), texts.snapshot((args, kwargs))
        for x in tree_leaves((args, kwargs)):
            if isinstance(x, Made) or capture_state().birth(x):
                _refuse_what_is_staged(name, x)
        fn = _detached(name, self.fn)
        args, kwargs = tree_map(functools.partial(_detached, name), (args, kwargs))
        require_unaffected(name, [fn, *tree_leaves((args, kwargs))])
        returns = self.result_types(name, args, kwargs)
        if split(returns):
            fn = _Flattened(fn, name, type_of_tree(returns, lambda _: FLOAT))
        emit = functools.partial(call_external, Callee(name, fn, "user"), tree_leaves(returns))
        return wrap(tree_refill(returns, run_composite(name, lambda: emit(*args, **kwargs))))

    def result_types(self, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if self.returns is None:
            first = next(iter((*args, *kwargs.values())), None)
            if not all(isinstance(x, (Value, int, float, np.generic)) for x in tree_leaves(first)):
                raise ArgumentError(
                    f"`{name}` has no array as its first argument, to take its result's type from",
                    f"Say what it returns, with `external(fn, returns=...)`. {TYPES}",
                )
            return tree_map(lambda x: value(x).type, first)
        args, kwargs = tree_map(lambda x: x.type if isinstance(x, Value) else x, (args, kwargs))
        if _is_a_rule(self.returns):
            pin(self.returns)
        types = _as_types(
            self.returns(*args, **kwargs) if _is_a_rule(self.returns) else self.returns
        )
        given = leaves_in([x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)])
        for leaf in set(leaves_in(list(tree_leaves(types)))) - set(given):
            if isinstance(leaf, Symbol) and leaf.name not in capture_state().symbols.taken:
                raise ShapeError(
                    f"`{name}` returns an array of the size `{leaf.name}`, which no argument has",
                    "Take it from an argument: `returns=lambda x: Tensor(x.shape[:1], x.dtype)`.",
                )
        return types


def _is_a_rule(returns: Any) -> bool:
    return callable(returns) and not isinstance(returns, type)


def _as_types(tree: Any) -> Any:
    def leaf(x: Any) -> Tensor:
        if not isinstance(found := PYTHONS.get(x) if isinstance(x, type) else x, Tensor):
            raise ArgumentError(f"`returns` takes types, not {x!r:.40}", TYPES)
        return found

    return tree_map(leaf, tree)


@dataclass(frozen=True)
class _Flattened:
    """A function whose result is a tree, as the op wants it: one leaf, or a list of them."""

    fn: Callable[..., Any]
    name: str
    outline: Type

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self.fn(*args, **kwargs)
        is_empty = isinstance(self.outline, TupleType) and not self.outline.fields
        leaves = [] if result is None and is_empty else self.leaves(result, self.outline)
        return leaves[0] if len(leaves) == 1 else leaves

    def leaves(self, x: Any, like: Type) -> list[Any]:
        if not isinstance(like, TupleType):
            return [x]
        container, items = split(x) or (None, [])
        if isinstance(x, dict) and set(x) == set(like.container.keys or [None]):
            items = [x[key] for key in like.container.keys or ()]
        elif not isinstance(x, (tuple, list)) and container != like.container:
            items = []
        if len(items) != len(like.fields) or not (items or container):
            raise DTypeError(
                f"`{self.name}` returned {type(x).__name__} {x!r:.40}, but `returns` says a "
                f"{like.container.kind.__name__} of {len(like.fields)}"
            )
        return [leaf for pair in zip(items, like.fields) for leaf in self.leaves(*pair)]


def _detached(name: str, fn: Any, copies: dict[int, Any] | None = None) -> Any:
    """A function that the program has defined, with what its variables hold at this moment."""
    state, copies = capture_state(), {} if copies is None else copies
    if not isinstance(fn, FunctionType) or not state.birth(fn):
        return fn
    if id(fn) in copies:
        return copies[id(fn)]

    def known(x: Any) -> Any:
        return _refuse_what_is_staged(name, x) if (found := find(x)) is UNKNOWN else found

    def plain(x: Any) -> Any:
        return tree_map(lambda y: _detached(name, y, copies), map_staged(known, force(x)))

    old = fn.__closure__ or ()
    cells = tuple(CellType() if state.birth(cell) else cell for cell in old)
    twin = copies[id(fn)] = FunctionType(fn.__code__, fn.__globals__, closure=cells)
    twin.__defaults__, twin.__kwdefaults__ = plain((fn.__defaults__, fn.__kwdefaults__))
    for variable, cell, new in zip(fn.__code__.co_freevars, old, cells):
        if new is not cell and (held := Slot(cell, CELL, 0, None).read()) is not UNBOUND:
            new.cell_contents = plain(held)
            if may_change(stores_of(fn), variable, new.cell_contents):
                raise changed_by(name, variable)
    return twin


def _refuse_what_is_staged(name: str, x: Any) -> None:
    if isinstance(x, FunctionType):
        return
    if hasattr(x, "__staged__"):
        problem = f"`{name}` reads {x.describe()} from around it, which is known only at run time"
        raise UnsupportedError(problem, "Pass it as an argument.")
    if isinstance(x, Made) or hasattr(x, "__dict__"):
        what = "a generator" if isinstance(x, Made) else f"a {type(x).__name__}"
        problem = f"`{name}` is given {what} that the compiled function has made"
        raise UnsupportedError(
            problem, "Pass arrays and numbers, or tuples, lists and dicts of them."
        )
