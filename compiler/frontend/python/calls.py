"""What a call means during a capture. The user's own code is walked, so that its operations land
in the caller: functions, methods, partials and classes. `library_calls` has the rest."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from compiler.ir.builder import current

from ..arrays import operations
from ..arrays.arrays import Array, Staged, staged_in, wrap
from ..arrays.callbacks import Callbacks
from ..arrays.outside import Outside, reference
from ..control import shadows
from ..control.joins import OptionalValue, held
from ..state.known import UNKNOWN
from ..state.libraries import is_library, is_users, module_of
from ..state.limits import MAX_DEPTH, LimitError, calling, step, steps, too_deep
from ..state.slots import force, tick
from ..state.source import Definition, definition_of
from ..state.state import Poison, capture_state
from . import (  # noqa: F401  (they fill STAGED)
    attributes,
    builtins,
    copying,
    folds,
    generators,
    iterators,
    library_calls,
    objects,
    plain,
    sourceless,
    stand_ins,
    statements,
    texts,
)
from .frames import Frame
from .library_code import checks
from .oversight import overseen
from .run_time import clocks, distributions, draws, outputs  # noqa: F401


def call(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if isinstance(callee, FunctionType) and is_users(callee):
        return call_function(callee, args, kwargs)
    if isinstance(callee, MethodType) and not is_library(callee.__func__):
        return call(callee.__func__, (brought_in(callee.__self__, "self"), *args), kwargs)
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
        return capture_state().register(contextlib.contextmanager(walked(inner))(*args, **kwargs))
    if module_of(callee) == "functools" and hasattr(callee, "dispatch"):  # `singledispatch`
        return call(_dispatched(callee, call(type, args[:1], {})), args, kwargs)
    if (callee is isinstance or callee is type) and args and isinstance(args[0], texts.Text):
        return callee("", *args[1:])
    if callee is isinstance and args and isinstance(args[0], OptionalValue):
        return objects.either_way(args[0], lambda x: call(isinstance, (x, *args[1:]), kwargs))
    if hasattr(callee, "cache_info"):
        return _call_cached(callee, args, kwargs)
    if version := texts.version_of(callee, args) or outputs.version_of(callee):
        return version(*map(held, args), **{name: held(x) for name, x in kwargs.items()})
    if version := draws.version_of(callee) or distributions.version_of(callee):
        return version(*args, **kwargs)
    args, kwargs = list(map(force, args)), {name: force(x) for name, x in kwargs.items()}
    if version := checks.version_of(callee):
        return version(*args, **kwargs)
    return library_calls.call(callee, args, kwargs)


def _dispatched(callee: Any, kind: type) -> Any:
    guards, found = capture_state().guards, callee.dispatch(kind)
    names = map(guards.constant, (callee, kind, found))
    guards.expect("{}.dispatch({}) is {}".format(*names))
    return found


def brought_in(thing: Any, name: str) -> Any:
    return thing if capture_state().is_inside(thing) else reference(thing, name).force()


def call_function(fn: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    state, builder = capture_state(), current()
    defaults, keywords = fn.__defaults__, fn.__kwdefaults__
    if not state.birth(fn):
        outside = reference(fn)
        outside.attribute("__code__").force()
        defaults = defaults and _defaults(fn, outside.attribute("__defaults__"))
        for variation in state.variations:
            defaults = variation.vary_entry(fn, "__defaults__", defaults)
        keywords = keywords and outside.attribute("__kwdefaults__").force()
    definition = state.definitions.get(id(fn.__code__))
    definition = definition or definition_of(fn.__code__, fn.__globals__.get("__file__"))
    if state.depth >= MAX_DEPTH:
        raise too_deep(f"calls nest more than {MAX_DEPTH} deep")
    origin, start = builder.origin, steps()
    if start > plain.PATIENCE and (result := plain.run(fn, args, kwargs)) is not UNKNOWN:
        return result
    state.depth += 1
    try:
        with calling(fn.__code__):
            if definition is None:
                result = sourceless.call(fn, defaults, keywords, args, kwargs)
            else:
                bind = FunctionType(_binder(definition), {}, None, defaults)
                bind.__kwdefaults__ = keywords
                result = _walk(Frame(fn, definition), bind(*args, **kwargs))
    except LimitError:
        failed_at, builder.origin = builder.origin, origin
        if (result := plain.run(fn, args, kwargs)) is UNKNOWN:
            builder.origin = failed_at
            raise
        builder.cache[step] = start
    finally:
        state.depth -= 1
    builder.origin = origin
    return result


def _defaults(fn: FunctionType, given: Outside) -> tuple[Any, ...]:
    """Each is imported under its parameter's name, which errors and listings then use."""
    guards, code = capture_state().guards, fn.__code__
    for back, name in enumerate(code.co_varnames[: code.co_argcount][::-1][: len(given.thing)], 1):
        guards.item(given.path, len(given.thing) - back, name)
    return given.force()


@functools.lru_cache(maxsize=512)
def _binder(definition: Definition) -> CodeType:
    """A function with the same parameters, which returns them by name: Python matches them."""
    old = definition.node.args
    first, second, last = (
        [ast.arg(x.arg) for x in xs] for xs in (old.posonlyargs, old.args, old.kwonlyargs)
    )
    rest, keywords = (x and ast.arg(x.arg) for x in (old.vararg, old.kwarg))
    args = ast.arguments(first, second, rest, last, [None] * len(last), keywords, [])
    names = filter(None, (*first, *second, rest, *last, keywords))
    pairs = ", ".join(f"{node.arg!r}: {node.arg}" for node in names)
    code = eval(f"lambda {ast.unparse(args)}: {{{pairs}}}").__code__
    return code.replace(co_qualname=definition.code.co_name)


def _walk(frame: Frame, arguments: dict[str, Any]) -> Any:
    code, exits, names = frame.definition.code, frame.exits, frame.names
    if keywords := frame.definition.node.args.kwarg:
        frame.state.register(arguments[keywords.arg])
    for name, x in arguments.items():
        frame.store(name, x)
        if names:
            frame.at(frame.definition.node)
            names.offer(name, x)
    if code.co_flags & inspect.CO_GENERATOR:
        made = generators.generate(frame)
        frame.state.births[id(made)] = frame.born, made  # its variables are a part of it
        return made
    statements.run(frame, frame.definition.body)
    exits.unless(exits.returned, lambda: frame.state.store(exits.result, None))
    frame.at(frame.definition.last_return)
    frame.state.returned_at = frame.builder.origin.stack
    if names:
        names.leave(frame.born, {name: slot.read() for name, slot in frame.slots.items()})
    if isinstance(result := exits.result.read(), Poison):
        result.force()
    return result


def _call_cached(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`functools.cache`. One from outside may hold an old result, so it is asked on every call."""
    state, given = capture_state(), [force(x) for x in (*args, *kwargs.values())]
    is_plain = plain.is_constant(tuple(given))
    is_key = all(
        plain.is_constant(x) or (state.guards.has_met(x) and shadows.is_untouched(x)) for x in given
    )
    if is_key and not state.birth(callee):
        with contextlib.suppress(Exception):  # the walk will quote the line
            return reference(callee).result(tuple(args), callee.__name__, **kwargs)
    key, table = (
        (callee, repr(args) if is_plain else None, repr(kwargs) if is_plain else None),
        current().cache,
    )
    if is_plain and key in table:
        return table[key]
    start = tick()
    result = call(callee.__wrapped__, args, kwargs)
    if is_plain and not staged_in(result):
        table[key] = result
    for x in staged_in(result) if is_plain else ():
        if isinstance(x, Array) and x.buffer.born > start:  # in Python, later calls would share it
            x.buffer.owner = x.buffer.owner or f"the cached result of `{callee.__name__}`"
    return result


def _instantiate(kind: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    state = capture_state()
    if defaults := vars(kind).get("_field_defaults"):  # of a named tuple
        defaults, given = brought_in(defaults, kind.__name__), vars(kind)["_fields"][: len(args)]
        kwargs = {name: x for name, x in defaults.items() if name not in given} | dict(kwargs)
    if type(kind).__call__ is not type.__call__ or kind.__new__ is not object.__new__:
        if not is_users(kind.__init__):  # type: ignore[misc]
            with overseen(*_own_constructors(kind)):
                return adopt(kind(*args, **kwargs))  # a named tuple, an enum or an exception
        with overseen(*_own_constructors(kind)):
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


def _own_constructors(kind: type) -> list[Any]:
    found = (kind.__new__, type(kind).__call__)
    return [f for f in found if is_users(f) and f.__code__.co_filename != "<string>"]


def _fill_dataclass(made: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """What the generated `__init__` does, which has no source to walk."""
    given = inspect.signature(made.__init__).bind(*args, **kwargs).arguments
    for field in dataclasses.fields(made):
        if field.name in given:
            attributes.store_attribute(made, field.name, given.pop(field.name))
        elif field.default_factory is not dataclasses.MISSING:
            attributes.store_attribute(made, field.name, call(field.default_factory, (), {}))
        elif field.default is not dataclasses.MISSING:
            attributes.store_attribute(made, field.name, brought_in(field.default, field.name))
    if finish := objects.special(made, "__post_init__"):
        finish(*given.values())


def walked(fn: Any) -> Callable[..., Any]:
    """`fn` for Python's own code to call, such that its source is still walked."""
    return lambda *args, **kwargs: force(call(fn, args, kwargs))


def adopt(result: Any) -> Any:
    """Takes in what Python's own code has made."""
    if (
        isinstance(result, (int, float, str, Staged, OptionalValue, type, ModuleType))
        or result is None
    ):
        return result
    result = wrap(result)
    return (
        result if isinstance(result, (FunctionType, Staged)) else capture_state().register(result)
    )


Callbacks.call, Callbacks.adopt = call, adopt
