"""`jit`: a function that compiles itself for each new kind of argument, and checks on every call.

    step = jit(loss)
    step(w, x)        captured, compiled and run
    step(w2, x2)      the same types, and nothing that it read has changed: only run

The usual call goes through one generated function, which takes the arguments apart, checks them
and what was read from outside, enters the native code, and applies the effects.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from .errors import ArgumentError, CompilerError
from .frontend.arrays import inputs
from .frontend.arrays.arrays import unwrap, wrap
from .frontend.effects.arguments import Passed
from .frontend.entry.capture import capture_typed, types_of
from .frontend.entry.fast_path import FastPath, Retry, fast_path
from .frontend.entry.generalising import (
    Lists,
    generalised,
    holds_short_lists,
    note_sizes,
    suspects_among,
)
from .frontend.entry.parameters import (
    EMPTY,
    Parameter,
    Signature,
    name_for,
    pickled,
    require_function,
)
from .frontend.entry.reuse import build_or_reuse, history_of
from .frontend.entry.scopes import enter
from .frontend.python import calls
from .frontend.state.guards import Guards, Recapture, SeenValues
from .frontend.state.holders import is_model
from .frontend.state.limits import MAX_SUSPECTS, LimitError
from .ir.builder import active_builder
from .ir.effects.statements import write_back
from .ir.module import Interface, Module, rich_display
from .ir.pytrees.strides import strided, strided_among
from .ir.pytrees.trees import split, tree_leaves, tree_map, tree_refill
from .ir.pytrees.unpacking import is_value
from .ir.signatures import all_sizes
from .ir.types import StaticType, Tensor, Type, leaf_types
from .lowering.in_place import strided_constants
from .ops.externals.runs import resumed
from .pipeline import build_in_place

MAX_BUILDS = 64  # for one function; the one that was used longest ago makes room
MAX_FAST_PATHS = 8

_compiling = threading.RLock()


def _after_fork() -> None:
    global _compiling
    _compiling = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def jit(fn: Callable[..., Any]) -> Jitted:
    """The native version of `fn`, compiled once for each signature."""
    return fn if isinstance(fn, Jitted) else Jitted(fn)


@dataclass(eq=False)
class _Build:
    key: Hashable
    types: Sequence[Type]  # of the arguments; the module has None for the objects among them
    native: Any
    holds: Callable[..., Any]  # of the arguments: whether what it read from outside is still so
    finish: Callable[..., Any] | None  # applies the effects, to what `holds` has found
    is_general: bool  # whether a number that could be a constant is an input
    takes_any_order: bool  # whether it holds for arrays that are not in C order too
    fast_paths: dict[Hashable, FastPath] = field(default_factory=dict)  # by the form of the call

    @property
    def is_symbolic(self) -> bool:
        return not all(isinstance(size, int) for size in all_sizes(self.types))


@dataclass(frozen=True)
class Transform:
    """What is compiled in place of a function, under that function's signature."""

    staged: Callable[..., Any]  # is what gets captured, on Values
    subject: Callable[..., Any]  # the user's function
    convert: Callable[..., Any] = lambda args, kwargs: (args, kwargs)  # is done to them first
    takes_arrays: bool = False  # the front end's own in place of Values, so that effects get out


class Jitted:
    """A compiled function."""

    def __init__(self, fn: Callable[..., Any], transform: Transform | None = None) -> None:
        require_function(fn)
        functools.update_wrapper(self, fn, updated=())
        self.__wrapped__ = fn
        self.recipe: tuple[Any, ...] = (jit, fn)  # the call that made it
        self._transform = transform
        self._signature: Signature | None = None
        self._history = history_of(transform.subject if transform else fn)
        self._builds: list[_Build] = []  # the latest first; replaced, never changed in place
        self._fast_paths: tuple[FastPath, ...] = ()

    @property
    def builds(self) -> list[Any]:
        """The native functions that have been compiled so far, the latest used first."""
        return [made.native for made in self._builds]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if active_builder() is not None:
            return enter(self, args, kwargs)
        try:
            try:
                for attempt in self._fast_paths:
                    result = attempt(args, kwargs)
                    if result is not NotImplemented:
                        return result
                return self._call(args, kwargs)
            except Retry as retry:
                (failure,) = retry.args
            return self._call_with_constants(args, kwargs, failure)
        except CompilerError as error:
            raise error.with_traceback(None) from None

    def __inline__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._transform is None:
            return calls.call(self.__wrapped__, args, kwargs)
        if self._transform.takes_arrays:
            return self._transform.staged(*args, **kwargs)
        inputs.note_arguments((args, kwargs))
        args, kwargs = self._transform.convert(*unwrap((args, kwargs)))
        return wrap(self._transform.staged(*args, **kwargs))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """A copy, or another process, compiles for itself."""
        return pickled(self, self.recipe)

    def __repr__(self) -> str:
        return f"<compiled {name_for(self)}>"

    def _repr_html_(self) -> str | None:
        return rich_display("jitted", self)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        signature = self._signature
        if signature is None or signature.is_stale():
            signature = self._signature = Signature(self)
        while True:
            with contextlib.suppress(Recapture):
                return self._call_slowly(signature, args, kwargs)

    def _bind(self, signature: Signature, args: tuple, kwargs: dict, lists: Lists) -> tuple:
        """The parameters as they are captured, the caller's own values, and the converted call."""
        given = [p.value for p in signature.bind(args, kwargs)]
        args, kwargs = signature.map(self._passed, args, kwargs)
        args, kwargs = signature.map(lists, args, kwargs)
        signature.check_sizes(args, kwargs)
        if self._transform:
            args, kwargs = self._transform.convert(args, kwargs)
        parameters = [p._replace(value=self._passed(p)) for p in signature.bind(args, kwargs)]
        return parameters, given, (args, kwargs)

    def _call_slowly(self, signature: Signature, args: tuple, kwargs: dict[str, Any]) -> Any:
        parameters, given, converted = self._bind(
            signature, args, kwargs, lists := Lists(history := self._history)
        )
        may_copy = not any(p.value is Passed.BY_REFERENCE for p in parameters)
        if may_copy and (result := self._call_on_copies(*converted)) is not NotImplemented:
            return result
        for name in (p.name for p in parameters if p.value is EMPTY):
            raise ArgumentError(f"the argument `{name}` is missing")
        call = _Call(signature, parameters, types_of(parameters), given)
        note_sizes(history, parameters, call.types, lists)
        try:
            made = self._find(call, history)
        except CompilerError as error:
            call, made = self._find_unpacked(signature, args, kwargs, lists, error)
        form = len(args), *kwargs, signature
        if form not in made.fast_paths:
            parts = made.types, made.native, made.holds, made.finish, made.is_general
            made.fast_paths[form] = fast_path(
                signature,
                len(args),
                list(kwargs),
                *parts,
                _no_axes(call.parameters),
                made.takes_any_order,
            )
        first = made.fast_paths[form]
        latest = (first, *(s for s in self._fast_paths if s is not first))[:MAX_FAST_PATHS]
        # A build for one shape is faster, and so goes before any that serves it among others.
        symbolic = {s for b in self._builds if b.is_symbolic for s in b.fast_paths.values()}
        self._fast_paths = tuple(sorted(latest, key=symbolic.__contains__))
        try:
            return _run(made, call)
        except CompilerError as error:
            raise Retry(error) if made.is_general else error from None

    def _find_unpacked(
        self, signature: Signature, args: tuple, kwargs: dict, lists: Lists, failure: CompilerError
    ) -> tuple[_Call, _Build]:
        """Python may need the items of a list that has been taken for data."""
        for fixed in suspects_among(lists.found):
            try:
                call = self._call_of(signature, args, kwargs, Lists(lists.history, fixed))
                made = self._find(call, lists.history)
            except CompilerError as error:
                failure = failure if isinstance(error, LimitError) else error
            else:
                self._history.fixed.update(fixed)
                return call, made
        raise failure

    def _call_of(self, signature: Signature, args: tuple, kwargs: dict, lists: Lists) -> _Call:
        parameters, given, _ = self._bind(signature, args, kwargs, lists)
        return _Call(signature, parameters, types_of(parameters), given)

    def _call_with_constants(self, args: Any, kwargs: Any, failure: CompilerError) -> Any:
        """Python's own numbers may succeed where the machine's do not, as in `2 ** -k`."""
        if not failure.may_retry:
            raise failure
        call = self._call_of(Signature(self), args, kwargs, Lists(None, self._history.fixed))
        made = self._find(call, None)
        with resumed(failure.recording):  # what has been drawn or printed is not done again
            return _run(made, call)

    def _passed(self, p: Parameter) -> Any:
        """A model is read like a global, and so is a container that is found to hold a log."""
        holds_a_log = p.name in self._history.by_reference and split(p.value)
        is_typed = isinstance(p.annotation, Tensor) or (p.annotation and not holds_a_log)
        return (
            Passed.BY_REFERENCE if not is_typed and (holds_a_log or is_model(p.value)) else p.value
        )

    def _call_on_copies(self, args: tuple, kwargs: dict[str, Any]) -> Any:
        """Tries the fast paths again, with copies of the arrays that no build reads in place."""
        tidy = tree_map(_in_order, (args, kwargs))
        is_unordered = any(map(inputs.is_unordered, tree_leaves((args, kwargs))))
        fitting = (
            b for b in self._builds if not b.finish and (b.takes_any_order or not is_unordered)
        )
        for attempt in (s for b in fitting for s in b.fast_paths.values() if s in self._fast_paths):
            if (result := attempt(*tidy)) is not NotImplemented:
                return result
        return NotImplemented

    def _find(self, call: _Call, history: SeenValues | None) -> _Build:
        """A build for these arguments. With no history, every number that can be is a constant."""
        parameters = call.parameters
        with _compiling:
            general = generalised(parameters, call.types, Guards(history))
            keys = _key(parameters, general), _key(parameters, call.types)
            builds = sorted(self._builds, key=lambda b: b.is_symbolic)
            usable = (b for b in builds if b.key in keys and (history or not b.is_general))
            if any(map(inputs.is_unordered, tree_leaves([p.value for p in parameters]))):
                usable = (b for b in usable if b.takes_any_order)
            made = next((b for b in usable if b.holds(call.given)), None)
            if made is None:
                module, types, guards = _capture(call, history or SeenValues(learns=False))
                native, key = _build(module, parameters, guards), _key(parameters, types)
                is_packed = any(holds_short_lists(p.value) for p in parameters)
                holds, is_general = (
                    guards.compile(),
                    bool(guards.varying) or (bool(history) and is_packed),
                )
                finish = _finisher(native.module.interface, guards)
                made = _Build(key, types, native, holds, finish, is_general, guards.takes_any_order)
            if len(self._builds) >= MAX_BUILDS and made not in self._builds:
                self._fast_paths = ()
            self._builds = [made, *(b for b in self._builds if b is not made)][:MAX_BUILDS]
            return made


class _Call(NamedTuple):
    signature: Signature
    parameters: Sequence[Parameter]
    types: Sequence[Type]
    given: Sequence[Any]  # the caller's own arguments, which the guards and the effects get


def _build(module: Module, parameters: Sequence[Parameter], guards: Guards) -> Any:
    arguments = strided_among([p.value for p in parameters], module.interface.types)
    any_order = not guards.asks_for_order
    build = functools.partial(build_in_place, arguments=arguments, any_order=any_order)
    layouts = tuple(arguments.items()), tuple(strided_constants(module).values()), any_order
    return build_or_reuse(module, build, layouts)


def _finisher(interface: Interface, guards: Guards) -> Callable[..., Any] | None:
    names = tuple(f"x{k}" for k in range(len(guards.wanted))) or ("nothing",)
    return write_back(interface.effects, names) if interface.effects else None


def _capture(call: _Call, history: SeenValues) -> tuple[Module, list[Type], Guards]:
    """Captures with the numbers that vary as inputs, but for those that Python needs to know."""
    signature, parameters, types, given = call

    def attempt(guards: Guards) -> tuple[Module, list[Type], Guards]:
        general = generalised(parameters, types, guards)
        return capture_typed(signature, parameters, general, guards, given), general, guards

    suspects: list[Hashable] = []
    while True:
        guards = Guards(history, frozenset(suspects))
        try:
            found = attempt(guards)
            break
        except CompilerError:
            if not guards.varying:
                raise
            suspects += guards.varying
    for suspect in list(suspects) if 1 < len(suspects) <= MAX_SUSPECTS else ():
        try:
            found = attempt(Guards(history, frozenset(suspects) - {suspect}))
            suspects.remove(suspect)
        except CompilerError:
            continue
    history.fixed.update(suspects)
    return found


def _key(parameters: Sequence[Parameter], types: Sequence[Type]) -> Hashable:
    """Objects count by identity, since it is their attributes that the guards watch."""
    statics = (t.value for type_ in types for t in leaf_types(type_) if isinstance(t, StaticType))
    ids = tuple(id(x) for x in statics if not is_value(x))
    names = tuple((p.name, p.by_keyword) for p in parameters)
    layouts = tuple(strided_among([p.value for p in parameters], types).items())
    return ids, names, tuple(types), _no_axes(parameters), layouts


def _no_axes(parameters: Sequence[Parameter]) -> tuple[int, ...]:
    """An annotation makes one array of a list."""
    is_listed = (isinstance(p.annotation, Tensor) and split(p.value) for p in parameters)
    return inputs.which_have_no_axes(
        [None if x else p.value for p, x in zip(parameters, is_listed)]
    )


def _in_order(x: Any) -> Any:
    """An array as the fast paths take it."""
    is_copied = type(x) is np.ndarray and not strided(x)
    return np.require(x, requirements=["C", "A"]) if is_copied else x


def _run(made: _Build, call: _Call) -> Any:
    pairs = zip(call.parameters, made.types, made.native.module.interface.types)
    args = tuple(p.value if a == b else _as_shown(p.value, b) for p, a, b in pairs)
    if made.finish is None:
        return made.native(*args)
    found = made.holds(call.given, is_new=True)
    assert found, "the guards of a new build hold"
    return made.finish(found, *made.native.paired(args, {}))


def _as_shown(tree: Any, type_: Type) -> Any:
    pairs = zip(tree_leaves(tree), leaf_types(type_))
    return tree_refill(tree, (t.value if isinstance(t, StaticType) else x for x, t in pairs))
