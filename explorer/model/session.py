"""A session: one program on one example. It is all that the views know.

It never changes, and holds its own copy of the function's globals and gradient rules. An edit or a
slider makes a new one (see commands.py), so that after an error the last good session is simply
the one still in use.
"""

from __future__ import annotations

import contextlib
import inspect
import time
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from compiler import capture
from compiler.autodiff.parts import choose_parts, require_untied
from compiler.autodiff.registry import Rules, registered
from compiler.autodiff.wrt import call_with_floats, ints_as_floats
from compiler.errors import ArgumentError, CompilerError
from compiler.frontend.entry.capture import capture_with, variables_in
from compiler.frontend.entry.parameters import Signature
from compiler.gradcheck.compare import random_cotangent
from compiler.ir.interpreter import Observer, run
from compiler.ir.module import Module
from compiler.ir.pytrees.arguments import bind_arguments
from compiler.ir.pytrees.records import as_tree_like
from compiler.ir.pytrees.trees import tree_leaves
from compiler.ir.record import Stage
from compiler.ir.types import is_differentiable
from compiler.tooling.calls.example import Example, snapshot, zeros_of
from compiler.tooling.calls.freezing import frozen
from compiler.transforms import as_loops

from .pipeline import Target, choose_target, plan, with_vmap
from .program import Program

PATIENCE = 3  # seconds


@dataclass(frozen=True, eq=False)
class Session:
    fn: Any  # None for a module
    program: Program
    example: Example
    # The axes that were made symbolic in the widget: (an input's path, its axis) → a name.
    axes: dict[tuple[str, int], str] = field(default_factory=dict)
    # `fn` as it was captured before any axis became symbolic: a new capture must give the same.
    concrete: Module | None = None
    notebook: Mapping[str, Any] = field(default_factory=dict)  # the live globals, for an edit
    texts: tuple[str, ...] = ()  # once the source has been edited: its first text, and its last
    keywords: tuple[str, ...] = ()  # the parameters that were given by name
    positional: int = 0  # how many came before those
    original: Any = None  # the user's own function, of which `fn` began as a copy
    mode: str = "reverse"  # or "forward"
    pinned: Session | None = None  # what it is compared with
    variables: tuple[str, ...] = ()  # the last parameters, which stand for what `wrt` names outside
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def source(self) -> Module:
        return self.program.source

    @property
    def wrt(self) -> tuple[str, ...] | None:
        return self.program.wrt

    @property
    def history(self) -> list[Stage]:
        return self.program.history

    @property
    def gradient(self) -> Stage | None:
        found = self.program.gradient
        return found if isinstance(found, Stage) else None

    @property
    def no_gradient(self) -> str:
        found = self.program.gradient
        return found if isinstance(found, str) else ""

    @cached_property
    def args(self) -> tuple[Any, ...]:
        args = self.example.values()
        if self.program.failure:
            return args
        if self.example.drawn() and not _is_finite_on(self.source, args):
            return self.example.values(positive=True)  # It may take a logarithm or a root.
        return args

    @cached_property
    def cotangent(self) -> Any:
        if self.gradient is None or not self.program.is_seeded:
            return None
        return random_cotangent(
            zeros_of(self.source.interface.result, self.example.current_sizes())
        )

    @property
    def active(self) -> tuple[str, ...]:
        """What is differentiated, in the order of the gradients."""
        names, types = self.source.interface.names, self.source.interface.types
        return self.wrt or tuple(n for n, type_ in zip(names, types) if is_differentiable(type_))

    def as_call(
        self, values: Sequence[Any], module: Module | None = None
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        """Values in the order of the parameters, as arguments and keywords."""
        names = (module or self.source).interface.names
        count = self.positional if self.keywords or self.variables else len(values)
        return values[:count], dict(zip(names[count:], values[count:]))

    def captured_on(self, values: Sequence[Any], module: Module | None = None) -> Module:
        """The function, on examples or types in the order of the parameters."""
        args, kwargs = self.as_call(values, module)
        variables = {name: kwargs.pop(name) for name in self.variables}
        return capture_with(self.fn, args, kwargs, variables)

    def inputs(self, module: Module) -> tuple[Any, ...]:
        """The arguments of a module of the history, which may take a cotangent or tangents too."""
        more, sizes = module.interface.types[len(self.args) :], self.example.current_sizes()
        return (*self.args, *(random_cotangent(zeros_of(type_, sizes)) for type_ in more))

    @property
    def notes(self) -> list[str]:
        notes = list(self.example.notes())
        if self.gradient and self.program.is_seeded:
            notes.append("The result is not a scalar: gradients use a seeded random cotangent.")
        return notes


def time_limit(seconds: float) -> Observer:
    """For the interpreter: an endless loop in the program must not keep the kernel busy."""
    deadline = time.thread_time() + seconds

    def watch(*_: object) -> None:
        if time.thread_time() > deadline:
            raise TimeoutError(f"the interpreter needs over {seconds} s for this example")

    return watch


def evaluate_briefly(module: Module, args: Sequence[Any]) -> Any:
    """For what runs unasked."""
    return run(module, tuple(args), {}, time_limit(PATIENCE))


def _is_finite_on(module: Module, args: Sequence[Any]) -> bool:
    if module.level not in ("graph", "kernels"):
        return True
    try:
        leaves = tree_leaves(evaluate_briefly(module, args))
    except (CompilerError, TimeoutError, RecursionError):
        return False
    return all(np.isfinite(x).all() for x in leaves if np.asarray(x).dtype.kind == "f")


def open_session(
    target: Any,
    args: Sequence[Any],
    wrt: Any = None,
    passes: Iterable[Any] | None = None,
    rules: Sequence[Any] = (),
    *,
    machine: str | None = None,
    steps: Any = None,
    masked: bool = True,
    kwargs: Mapping[str, Any] | None = None,
) -> Session:
    kwargs, variables = kwargs or {}, dict[str, Any]()
    wrt = tuple(wrt) if isinstance(wrt, (list, range)) else wrt
    if isinstance(target, Module):
        fn, module, failure = None, target, None
        if len(args) > len(module.interface.names):
            takes = ", ".join(module.interface.names)
            raise ArgumentError(f"`{module.entry}({takes})` cannot take {len(args)} arguments")
    elif callable(target):
        Signature(target).check_sizes(args, kwargs)
        if wrt in (None, ()) and (loops := as_loops(target)):  # so that batching is a pass to see
            target, wrt, passes = loops, (), with_vmap(passes)
        fn, failure = frozen(target), None
        try:
            variables = variables_in(None if wrt == () else wrt, target, args, kwargs)
            module, args, kwargs = capture_for_gradient(target, args, kwargs, wrt, variables)
        except CompilerError as error:
            if error.captured is None or not error.stack:
                raise
            module, failure = error.captured, error.with_traceback(None)
    else:
        advice = "Pass the function itself, and then its arguments: `explore(f, x)`."
        raise ArgumentError(f"cannot explore a {type(target).__name__}", advice)
    if wrt not in (None, ()):
        wrt = tuple(dict.fromkeys(part.text for part in choose_parts(wrt, module.interface)))
    if wrt != () and fn and not failure and any(map(is_differentiable, module.interface.types)):
        require_untied(wrt, module, in_place(module, args, {**kwargs, **variables}))
    program = Program(module, wrt, plan(module, passes, rules), rules_of(module), masked, failure)
    if (chosen := choose_target(module, program.pipeline, machine, steps)) != Target():
        program = program.for_target(chosen)
    example = Example(module.interface, snapshot(in_place(module, args, {**kwargs, **variables})))
    notebook = getattr(inspect.unwrap(target), "__globals__", {}) if fn else {}
    session = Session(fn, program, example, concrete=module, notebook=notebook)
    return checked(
        replace(session, keywords=tuple(kwargs), positional=len(args), variables=tuple(variables))
    )


def rules_of(module: Module) -> Rules:
    """The gradients that are registered now. Those that the module names are frozen."""
    bodies = (function.body for function in module.functions.values())
    named = {binding.attrs.get("rule") for body in bodies for binding in body.walk()}
    return {name: frozen(rule) if name in named else rule for name, rule in registered().items()}


def checked(session: Session) -> Session:
    """Raises now if the example does not fit the program, before any view meets that."""
    if session.program.failure:
        return session
    interface = session.source.interface
    if not session.example.drawn() and not session.axes:
        bind_arguments(interface, session.example.given, {})
    bind_arguments(interface, session.args, {})
    return session


def capture_for_gradient(
    fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], wrt: Any, variables: Mapping[str, Any]
) -> tuple[Module, Sequence[Any], Mapping[str, Any]]:
    """The module, and the arguments with each differentiated Python int as a float."""
    if wrt not in (None, ()):
        args, kwargs = call_with_floats(fn, args, kwargs, wrt)
    module = capture_with(fn, args, kwargs, variables)
    if wrt is None and not any(map(is_differentiable, module.interface.types)):
        floats, more = ints_as_floats((args, kwargs))
        with contextlib.suppress(CompilerError):  # They are counts, then, or indices.
            return capture(fn, *floats, **more), floats, more
    return module, args, kwargs


def in_place(module: Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    """The arguments, with each keyword's value at the position of its parameter.

    Objects become records.
    """
    face = module.interface
    rest = face.names[len(args) :] if kwargs else ()
    for name in kwargs.keys() - set(rest):
        takes = f"It takes ({', '.join(face.names)})."
        raise ArgumentError(f"`{module.entry}` has no parameter `{name}` left to give", takes)
    values = (*args, *(kwargs.get(name, face.defaults.get(name)) for name in rest))
    return tuple(map(as_tree_like, values, face.types, face.names))


def parameter_names(fn: Any, count: int) -> list[str]:
    """As the module will name them: `*args` becomes args0, args1 and so on."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:  # a function written in C
        return [f"args{i}" for i in range(count)]
    names: list[str] = []
    for p in parameters:
        is_rest = p.kind is p.VAR_POSITIONAL
        names += [f"{p.name}{i}" for i in range(count - len(names))] if is_rest else [p.name]
    return names
