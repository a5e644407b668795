"""A call of code that the user did not write.

np.tanh(x)            goes to `operations`
stats.zscore(x)       has no staged version, so `library_code` walks its source after all
sorted(items)         has a staged twin
items.append(x)       just runs, and is held to the rules for changing a container
"""

from __future__ import annotations

import builtins
import contextlib
import decimal
import functools
import inspect
import itertools
import logging
import operator
import pickle
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence, ValuesView
from types import BuiltinMethodType, FunctionType, ModuleType
from typing import Any

from compiler.errors import UnsupportedError
from compiler.ir.builder import current
from compiler.ir.offered import np
from compiler.ir.value import CALLS_BACK, FUNCTIONS, name_of, unsupported
from compiler.library import register_optional
from compiler.ops.checks import Provided

from ..arrays import distributions, inputs, operations, sparse, table_maths
from ..arrays.arrays import Array, MemoryOrder, Staged, map_staged, staged_in, unwrap, wrap
from ..arrays.logs import Log
from ..arrays.outside import name_of_container, reference
from ..control import collecting
from ..control.growth import methods
from ..control.growth.histories import to_read
from ..control.growth.lists import GrownList
from ..control.joins import optional_result
from ..control.sequences import Indexable, ranges_as_arrays
from ..state.failures import advised, better_peeled
from ..state.holders import CHANGES, entries_of, is_holder
from ..state.known import is_computable, need
from ..state.libraries import NUMERIC, STAGED, TAKE_ARRAYS, is_library, is_users, module_of
from ..state.purity import draws_numbers, identify, impure, is_pure, refusal_of
from ..state.slots import force, is_unlisted
from ..state.state import capture_state
from . import calls, comprehensions, folds, library_code, objects
from .oversight import overseen
from .value_guards import pin, unwatched

CALL_BACK = (np.fromfunction, np.apply_along_axis, np.piecewise, np.vectorize.__call__)
WALKS = (enumerate, zip, reversed)
CONTAINERS = (list, dict, set, deque, bytearray)


def call(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if any(isinstance(x, Log) for x in args) and _only_reads(callee):
        args = [to_read(x, not any(callee is walk for walk in WALKS)) for x in args]
    if staged := STAGED.get(id(callee)):
        with overseen(*(x for x in args if not is_library(type(x)))):
            return staged(*args, **kwargs)
    owner = getattr(callee, "__self__", None)
    module = module_of(callee if owner is None or isinstance(owner, ModuleType) else type(owner))
    if module.startswith("compiler.frontend") or id(callee) in TAKE_ARRAYS:
        return calls.adopt(callee(*args, **kwargs))
    if module.startswith("compiler."):
        if name_of(callee).startswith("nn."):  # each layer starts with `np.asarray`
            args, kwargs = table_maths.as_arrays((args, kwargs))
        layout = inputs.note_arguments((args, kwargs))
        args, kwargs = unwrap((args, kwargs))
        return wrap(callee(*args, **kwargs), layout)
    if sparse.is_sparse(owner) and callee.__name__ == "dot" and len(args) == 1 and staged_in(args):
        return objects.binary(operator.matmul, owner, *args)
    if type(callee) is weakref.ref and not args:
        return reference(callee).result((), "referent")
    if not is_pure(callee, args, kwargs):
        return library_code.walk(callee, args, kwargs, _refusal(callee, args, kwargs))
    if library_code.cannot_just_run(callee, args, kwargs):
        return library_code.walk(callee, args, kwargs, unsupported(name_of(callee)))
    if isinstance(owner, logging.Logger):  # it asks for a level
        return reference(callee).result(tuple(args), "level", **kwargs)
    if module.endswith("decimal"):
        guards, context = capture_state().guards, decimal.getcontext()
        path = guards.follow(guards.root(decimal.getcontext, "context"), "{}()", "context")
        for name in ("prec", "rounding"):
            guards.expect(f"{path.variable}.{name} == {getattr(context, name)!r}")
    if not isinstance(callee, np.ufunc) and module.partition(".")[0] not in NUMERIC:
        return call_python(callee, args, kwargs)
    if module.startswith("scipy.integrate"):
        register_optional()
        if isinstance(callee, FunctionType) and callee in CALLS_BACK:
            return _call_solver(callee, args, kwargs)
    origin = current().origin
    try:
        with overseen(*args, *kwargs.values(), *_hidden_code(callee, owner)):
            return _call_numeric(callee, owner, args, kwargs)
    except UnsupportedError as error:
        if not error.missing or error.stack or current().origin is not origin:
            raise  # it is about something that the callee calls
        return library_code.walk(callee, args, kwargs, error)


def _only_reads(callee: Any) -> bool:
    readers = (sum, min, max, any, all, *WALKS)
    is_numpys = module_of(callee).startswith("numpy")
    return any(callee is x for x in readers) or (is_numpys and "random" not in module_of(callee))


def _call_solver(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The function that it is given is compiled, and may read what is staged."""
    args = list(map(ranges_as_arrays, args))
    try:
        return wrap(operations.stage(callee, FUNCTIONS[callee], args, kwargs), MemoryOrder.UNKNOWN)
    except UnsupportedError as error:
        with contextlib.suppress(UnsupportedError), overseen(*args, *kwargs.values()):
            return _apply(callee, args, kwargs)  # on known values, any option will do
        raise error from None


def _refusal(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> UnsupportedError:
    """Whether scikit-learn's code is pure is beside the point, once it is given data."""
    has_data = not all(map(is_computable, staged_in((args, kwargs))))
    if has_data and identify(callee)[0].startswith("sklearn"):
        return unsupported(name_of(callee))
    return refusal_of(callee, kwargs)


def _hidden_code(callee: Any, owner: Any) -> list[Any]:
    """The callee, if it is an object that may hold a function of the user's."""
    if isinstance(callee, np.ufunc):
        return [callee] if callee.__name__.endswith("(vectorized)") else []
    is_function = inspect.isroutine(callee) or isinstance(callee, type)
    return [] if is_function and (owner is None or isinstance(owner, ModuleType)) else [callee]


def _call_numeric(callee: Any, owner: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(owner, np.ufunc):
        return operations.apply((owner, callee.__name__), args, kwargs)
    if isinstance(callee, np.vectorize):
        callee, args = np.vectorize.__call__, [callee, *args]
    if (made := distributions.call(callee, args, kwargs)) is not distributions.ELSEWHERE:
        return made
    is_function = isinstance(callee, (FunctionType, type, np.ufunc, BuiltinMethodType))
    if not is_function and not hasattr(callee, "_implementation"):
        pin(callee)  # an object, which may hold the user's data
    for x in (owner, *args, *kwargs.values()):
        unwatched(x)
    if isinstance(callee, np.poly1d):
        callee, args = np.polyval, [callee.coeffs.copy(), *args]
    if type(callee).__hash__ is None:
        callee = functools.wraps(type(callee), updated=())(functools.partial(callee))
    if callee not in FUNCTIONS:
        register_optional()
    if args and isinstance(args[0], (Iterator, ValuesView)) and name_of(callee).startswith("np."):
        operations.check_operand(args[0])
    if callee is np.concatenate and args[1:] and isinstance(args[1], Array):
        advice = "Write `np.concatenate([a, b])`."
        raise advised(TypeError("np.concatenate takes its arrays in one list"), advice)
    callee, args = collecting.for_numpy(callee, list(map(ranges_as_arrays, args)), kwargs)
    if callee in CALL_BACK:  # the user's function may read what is staged
        return wrap(operations.stage(callee, FUNCTIONS[callee], args, kwargs))
    return _apply(callee, args, kwargs)


def _apply(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if callee is not np.vectorize:
        args = [_on_plain_arrays(x, name_of(callee)) for x in args]
        kwargs = {key: _on_plain_arrays(x, name_of(callee)) for key, x in kwargs.items()}
    made = operations.apply(callee, args, kwargs)
    if type(made) is tuple and any(isinstance(x, Provided) for x in made):
        return tuple(map(optional_result, made))
    return capture_state().register(made) if isinstance(made, Iterator) else made


def _on_plain_arrays(fn: Any, caller: str) -> Any:
    """An argument for a library, which can call it back if it is a function of the user's."""
    if not is_users(fn):
        return fn

    def callback(*args: Any, **kwargs: Any) -> Any:
        result = calls.call(fn, wrap(args), wrap(kwargs))
        return map_staged(lambda x: np.array(need(x, f"a result for {caller}"))[()], result)

    return callback


def call_python(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Runs a function that moves values about, and watches what it does to containers."""
    state, owner = capture_state(), getattr(callee, "__self__", None)
    given = [*args, *kwargs.values()]
    if is_users(kwargs.get("key")):
        kwargs = {**kwargs, "key": calls.walked(kwargs["key"])}
    if type(owner) is list and (is_unlisted(owner) or _extends_by_a_loop(callee, args)):
        force(owner)  # it may be lost
        return methods.attribute(GrownList.of(owner), callee.__name__)(*args, **kwargs)
    if type(owner) is dict and callee.__name__ == "setdefault" and args and type(args[0]) is str:
        if args[0] in owner:
            return owner[args[0]]
        try:
            state.check_resizable(owner, name_of_container(owner))
        except UnsupportedError as error:  # in a loop, later iterations may find the key
            raise better_peeled(error) from None
    if isinstance(owner, CONTAINERS) and callee.__name__ in CHANGES:
        state.check_resizable(owner, name_of_container(owner))
    is_fold = type(owner) in (list, tuple) and callee.__name__ in folds.METHODS
    if is_fold and len(args) < 2 and staged_in((owner, args)):
        return folds.METHODS[callee.__name__](owner, *args, **kwargs)
    if identify(callee)[0] == "itertools" or callee is filter:  # they call `__next__` later
        args = args if callee is itertools.repeat else list(map(_walked_items, args))
        given = [*args, *kwargs.values()]
    for x in (owner, *given):
        if isinstance(x, Iterator):
            state.check_resizable(x, "an iterator")
        elif x is owner or (is_library(type(x)) and not (state.in_library and draws_numbers(x))):
            unwatched(x)
    if module_of(callee) in ("builtins", "itertools", "collections"):
        only_stores = isinstance(owner, CONTAINERS) and callee.__name__ in ("append", "pop", "get")
        with overseen(*() if only_stores else (owner, *given) if owner is not builtins else given):
            return calls.adopt(callee(*args, **kwargs))
    held = callee if type(callee) is operator.methodcaller else getattr(callee, "__wrapped__", None)
    for x in (held, *given):
        if not isinstance(x, (Staged, *CONTAINERS, tuple)):
            pin(x)
    with watching() as watch, overseen(callee):
        for x in given:
            watch(x)
        return calls.adopt(callee(*args, **kwargs))


def _extends_by_a_loop(callee: Any, args: Sequence[Any]) -> bool:
    if callee.__name__ not in ("extend", "__iadd__") or len(args) != 1:
        return False
    (more,) = args
    is_rows = isinstance(more, Array) and more.ndim and not isinstance(more.sizes[0], int)
    return is_rows or isinstance(more, (Indexable, comprehensions.Generator))


def _walked_items(x: Any) -> Any:
    is_iterable = any(objects.special(x, name) for name in ("__iter__", "__getitem__"))
    if isinstance(x, (tuple, ValuesView)) and any(map(is_unlisted, x)):
        x = list(x)
    is_iterable |= type(x) is list
    return capture_state().register(objects.iterate(x)) if is_iterable and not callable(x) else x


@contextlib.contextmanager
def watching() -> Iterator[Callable[[Any], None]]:
    """Holds code that Python runs to the rules for the containers and random generators that it
    is shown."""
    watched: list[tuple[Any, Any]] = []

    def watch(x: Any) -> None:
        if isinstance(x, CONTAINERS) or is_holder(x) or draws_numbers(x):
            watched.append((x, _fingerprint(x)))

    yield watch
    for x, before in watched:
        if _fingerprint(x) != before:
            if draws_numbers(x):
                raise impure(module_of(type(x)), "")
            capture_state().check_resizable(x, f"a {type(x).__name__}")


def _fingerprint(x: Any) -> Any:
    if draws_numbers(x):
        return pickle.dumps(x)
    if isinstance(x, bytearray):
        return bytes(x)
    return [(key, id(item)) for key, item in entries_of(x).items()]
