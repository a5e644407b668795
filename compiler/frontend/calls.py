"""What a call means during a capture, by who wrote the callee.

the user's        its source is walked, so its operations land in the caller
NumPy's           run or staged, by `operations`
Python's          a builtin has a staged twin; the rest of the standard library just runs
the compiler's    runs on the immutable values of the IR
"""

from __future__ import annotations

import ast
import contextlib
import copy
import dataclasses
import functools
import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence, ValuesView
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..ir.builder import current
from ..ir.value import FUNCTIONS, name_of
from ..ops.library import register_optional
from . import (  # noqa: F401  (they fill STAGED)
    attributes,
    builtins,
    collecting,
    folds,
    generators,
    iterators,
    objects,
    operations,
    sourceless,
    stand_ins,
    statements,
    subscripts,
    texts,
)
from .arrays import Array, Staged, lift, lower, map_staged, staged_in
from .failures import advised
from .frames import Frame
from .joins import Maybe
from .known import need
from .libraries import (
    NUMERIC,
    STAGED,
    check_repeatable,
    is_library,
    is_users,
    module_of,
    only_shows,
)
from .limits import MAX_DEPTH, step, too_deep
from .outside import Outside, name_of_container, reference
from .pinning import pin, unwatched
from .sequences import ranges_as_arrays
from .source import Definition, definition_of
from .state import Poison, force, now, tick

CALL_BACK = (np.fromfunction, np.apply_along_axis, np.piecewise, np.vectorize.__call__)
CONTAINERS = (list, dict, set, deque, bytearray)
CHANGES = frozenset(  # the methods by which those change
    """append appendleft extend extendleft insert pop popleft popitem remove clear sort reverse
    rotate update setdefault add discard move_to_end subtract difference_update intersection_update
    symmetric_difference_update __setitem__ __delitem__ __iadd__ __imul__ __ior__ __iand__ __isub__
    __ixor__""".split()  # noqa: SIM905
)


def call(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if isinstance(callee, FunctionType) and is_users(callee):
        return _call_function(callee, args, kwargs)
    if isinstance(callee, MethodType) and not is_library(callee.__func__):
        return call(callee.__func__, (_brought_in(callee.__self__, "self"), *args), kwargs)
    if type(callee) is functools.partial:
        parts = (force(attributes.get_attribute(callee, n)) for n in ("func", "args", "keywords"))
        function, first, keywords = parts
        return call(function, (*first, *args), {**keywords, **kwargs})
    if hasattr(type(callee), "__inline__"):  # what `jit` and `function` return
        return callee.__inline__(*args, **kwargs)
    if isinstance(callee, type) and not is_library(callee):
        return _instantiate(callee, args, kwargs)
    if method := objects.special(callee, "__call__"):
        return method(*args, **kwargs)
    if not callable(callee):
        raise TypeError(f"this {type(callee).__name__} is not a function, and cannot be called")
    if isinstance(callee, operations.Method):
        return callee(*map(force, args), **{name: force(x) for name, x in kwargs.items()})
    if module_of(callee) == "contextlib" and is_users(
        inner := getattr(callee, "__wrapped__", None)
    ):
        return now().register(contextlib.contextmanager(walked(inner))(*args, **kwargs))
    if module_of(callee) == "functools" and hasattr(callee, "dispatch"):  # `singledispatch`
        return call(callee.dispatch(call(type, args[:1], {})), args, kwargs)
    if callee is isinstance and args and isinstance(args[0], Maybe):
        return objects.either_way(args[0], lambda x: call(isinstance, (x, *args[1:]), kwargs))
    if hasattr(callee, "cache_info"):
        return _call_cached(callee, args, kwargs)
    return _call_library(callee, list(map(force, args)), {k: force(x) for k, x in kwargs.items()})


def _brought_in(thing: Any, name: str) -> Any:
    return thing if now().is_inside(thing) else reference(thing, name).force()


def _call_function(fn: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    state, builder = now(), current()
    defaults, keywords = fn.__defaults__, fn.__kwdefaults__
    if not state.birth(fn):
        outside = reference(fn)
        outside.attribute("__code__").force()
        defaults = defaults and _defaults(fn, outside.attribute("__defaults__"))
        keywords = keywords and outside.attribute("__kwdefaults__").force()
    definition = state.definitions.get(id(fn.__code__)) or definition_of(fn.__code__)
    if state.depth >= MAX_DEPTH:
        raise too_deep(f"calls nest more than {MAX_DEPTH} deep")
    step()
    origin = builder.origin
    state.depth += 1
    try:
        if definition is None:
            result = sourceless.call(fn, defaults, keywords, args, kwargs)
        else:
            bind = FunctionType(_binder(definition), {}, None, defaults)
            bind.__kwdefaults__ = keywords
            result = _walk(Frame(fn, definition), bind(*args, **kwargs))
    finally:
        state.depth -= 1
    builder.origin = origin
    return result


def _defaults(fn: FunctionType, given: Outside) -> tuple[Any, ...]:
    """Each is imported under its parameter's name, which errors and listings then use."""
    guards, code = now().guards, fn.__code__
    for back, name in enumerate(code.co_varnames[: code.co_argcount][::-1][: len(given.thing)], 1):
        guards.item(given.path, len(given.thing) - back, name)
    return given.force()


@functools.lru_cache(maxsize=512)
def _binder(definition: Definition) -> CodeType:
    """A function with the same parameters, which returns them by name: Python matches them."""
    args = copy.deepcopy(definition.node.args)
    args.defaults, args.kw_defaults = [], [None] * len(args.kwonlyargs)
    names = [node for node in ast.walk(args) if isinstance(node, ast.arg)]
    for node in names:
        node.annotation = None
    pairs = ", ".join(f"{node.arg!r}: {node.arg}" for node in names)
    code = eval(f"lambda {ast.unparse(args)}: {{{pairs}}}").__code__
    return code.replace(co_qualname=definition.code.co_name)


def _walk(frame: Frame, arguments: dict[str, Any]) -> Any:
    code, exits = frame.definition.code, frame.exits
    if keywords := frame.definition.node.args.kwarg:
        frame.state.register(arguments[keywords.arg])
    for name, x in arguments.items():
        frame.store(name, x)
    if code.co_flags & inspect.CO_GENERATOR:
        made = generators.generate(frame)
        frame.state.births[id(made)] = frame.born, made  # its variables are a part of it
        return made
    statements.run(frame, frame.definition.body)
    exits.unless(exits.returned, lambda: frame.state.store(exits.result, None))
    frame.at(frame.definition.last_return)
    frame.state.returned_at = frame.builder.origin.stack
    if isinstance(result := exits.result.read(), Poison):
        result.force()
    return result


def _call_cached(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`functools.cache`, with a table of this capture's own, since the real one may be stale."""
    plain = all(type(x) in (int, float, str, bool) for x in (*args, *kwargs.values()))
    key, table = (callee, repr(args), repr(kwargs)), current().cache
    if plain and key in table:
        return table[key]
    start = tick()
    result = call(callee.__wrapped__, args, kwargs)
    if plain and not staged_in(result):
        table[key] = result
    for x in staged_in(result) if plain else ():
        if isinstance(x, Array) and x.buffer.born > start:  # in Python, later calls would share it
            x.buffer.owner = x.buffer.owner or f"the cached result of `{callee.__name__}`"
    return result


def _instantiate(kind: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    state = now()
    if type(kind).__call__ is not type.__call__ or kind.__new__ is not object.__new__:
        if not is_users(kind.__init__):  # type: ignore[misc]
            return adopt(kind(*args, **kwargs))  # a named tuple, an enum or an exception
        made: Any = state.register(kind.__new__(kind, *args, **kwargs))
    else:
        made = state.register(object.__new__(kind))
    start = objects.special(made, "__init__")
    code = getattr(made.__init__, "__code__", None)
    if dataclasses.is_dataclass(kind) and code and code.co_filename == "<string>":
        _fill_dataclass(made, args, kwargs)
    else:
        (start or made.__init__)(*args, **kwargs)
    return made


def _fill_dataclass(made: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """What the generated `__init__` does, which has no source to walk."""
    given = inspect.signature(made.__init__).bind(*args, **kwargs).arguments
    for field in dataclasses.fields(made):
        if field.name in given:
            attributes.store_attribute(made, field.name, given.pop(field.name))
        elif field.default_factory is not dataclasses.MISSING:
            attributes.store_attribute(made, field.name, call(field.default_factory, (), {}))
        elif field.default is not dataclasses.MISSING:
            attributes.store_attribute(made, field.name, _brought_in(field.default, field.name))
    if finish := objects.special(made, "__post_init__"):
        finish(*given.values())


def _call_library(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if staged := STAGED.get(id(callee)):
        return staged(*args, **kwargs)
    owner = getattr(callee, "__self__", None)
    module = module_of(callee if owner is None or isinstance(owner, ModuleType) else type(owner))
    check_repeatable(callee, module)
    if module.startswith("compiler.frontend"):
        return adopt(callee(*args, **kwargs))
    if module.startswith("compiler."):
        args, kwargs = lower((args, kwargs))
        return lift(callee(*args, **kwargs))
    if only_shows(callee):
        return texts.log(callee, args, kwargs)
    if isinstance(callee, np.ufunc) or module.partition(".")[0] in NUMERIC:
        return _call_numeric(callee, owner, args, kwargs)
    return call_python(callee, args, kwargs)


def _call_numeric(callee: Any, owner: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(owner, np.ufunc):
        return operations.apply((owner, callee.__name__), args, kwargs)
    if isinstance(callee, np.vectorize):
        callee, args = np.vectorize.__call__, [callee, *args]
    is_function = isinstance(callee, (FunctionType, type, np.ufunc, BuiltinMethodType))
    if not is_function and not hasattr(callee, "_implementation"):
        pin(callee)  # an object, which may hold the user's data
    for x in (*args, *kwargs.values()):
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
        return lift(operations.stage(callee, FUNCTIONS[callee], args, kwargs))
    if callee is not np.vectorize:
        args = [_on_plain_arrays(x, name_of(callee)) if is_users(x) else x for x in args]
    made = operations.apply(callee, args, kwargs)
    return now().register(made) if isinstance(made, Iterator) else made


def _on_plain_arrays(fn: Any, caller: str) -> Callable[..., Any]:
    """A user's function, for a library to call back."""

    def callback(*args: Any, **kwargs: Any) -> Any:
        result = call(fn, lift(args), lift(kwargs))
        return map_staged(lambda x: np.array(need(x, f"a result for {caller}"))[()], result)

    return callback


def call_python(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Runs a function that moves values about, and watches what it does to containers."""
    state, owner = now(), getattr(callee, "__self__", None)
    given = [*args, *kwargs.values()]
    if is_users(kwargs.get("key")):
        kwargs = {**kwargs, "key": walked(kwargs["key"])}
    if isinstance(owner, CONTAINERS) and callee.__name__ in CHANGES:
        state.check_resizable(owner, name_of_container(owner))
    is_fold = type(owner) in (list, tuple) and callee.__name__ in folds.METHODS
    if is_fold and len(args) < 2 and staged_in((owner, args)):
        return folds.METHODS[callee.__name__](owner, *args, **kwargs)
    for x in (owner, *given):
        if isinstance(x, Iterator):
            state.check_resizable(x, "an iterator")
        elif is_library(type(x)) or x is owner:
            unwatched(x)
    if module_of(callee) in ("builtins", "itertools", "collections"):
        return adopt(callee(*args, **kwargs))
    for x in (getattr(callee, "__wrapped__", None), *given):
        if not isinstance(x, (Staged, *CONTAINERS, tuple)):
            pin(x)
    with watching() as watch:
        for x in given:
            watch(x)
        return adopt(callee(*args, **kwargs))


@contextlib.contextmanager
def watching() -> Iterator[Callable[[Any], None]]:
    """Holds code that Python runs to the rules for changing the containers that it is shown."""
    watched: list[tuple[Any, list[int]]] = []

    def watch(x: Any) -> None:
        if isinstance(x, CONTAINERS):
            watched.append((x, _fingerprint(x)))

    yield watch
    for x, before in watched:
        if _fingerprint(x) != before:
            now().check_resizable(x, f"a {type(x).__name__}")


def _fingerprint(container: Any) -> list[int]:
    return [
        *map(id, container),
        *map(id, container.values() if isinstance(container, dict) else ()),
    ]


def walked(fn: Any) -> Callable[..., Any]:
    """`fn` for Python's own code to call, such that its source is still walked."""
    return lambda *args, **kwargs: force(call(fn, args, kwargs))


def adopt(result: Any) -> Any:
    """Takes in what Python's own code has made."""
    if isinstance(result, (int, float, str, Staged, Maybe, type, ModuleType)) or result is None:
        return result
    result = lift(result)
    return result if isinstance(result, (FunctionType, Staged)) else now().register(result)
