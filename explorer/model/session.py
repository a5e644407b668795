"""A session: one program on one example. It is all that the views know.

It never changes, and holds its own copy of the function's globals and gradient rules. An edit or a
slider makes a new one (see commands.py), so that after an error the last good session is simply
the one still in use.
"""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from compiler.errors import ArgumentError, CompilerError
from compiler.tooling.calls import (
    Call,
    Example,
    as_loops,
    capture_call,
    capture_with,
    frozen,
    interpret,
    is_finite,
    picked_from,
    rules_of,
    snapshot,
    time_limit,
    with_lists,
)
from compiler.tooling.ir import Module, is_differentiable
from compiler.tooling.records import Stage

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

    @property
    def active(self) -> tuple[str, ...]:
        """What is differentiated, in the order of the gradients."""
        names, types = self.source.interface.names, self.source.interface.types
        return self.wrt or tuple(n for n, type_ in zip(names, types) if is_differentiable(type_))

    def as_given(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """With a list again for each one that the module takes as an array."""
        return with_lists(tuple(values), self.example.given)

    def as_call(
        self, values: Sequence[Any], module: Module | None = None
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        """Values in the order of the parameters, as arguments and keywords."""
        names, values = (module or self.source).interface.names, self.as_given(values)
        count = self.positional if self.keywords or self.variables else len(values)
        return values[:count], dict(zip(names[count:], values[count:]))

    def captured_on(self, values: Sequence[Any], module: Module | None = None) -> Module:
        """The function, on examples or types in the order of the parameters."""
        args, kwargs = self.as_call(values, module)
        variables = {name: kwargs.pop(name) for name in self.variables}
        by_item = picked_from(self.wrt, self.fn, args, kwargs)
        return capture_with(self.fn, args, kwargs, variables, by_item=by_item)

    def inputs(self, module: Module) -> tuple[Any, ...]:
        """The arguments of a module of the history, which may take a cotangent or tangents too."""
        return (*self.args, *map(self.example.cotangent, module.interface.types[len(self.args) :]))

    @property
    def notes(self) -> list[str]:
        notes = list(self.example.notes())
        if self.gradient and self.program.is_seeded:
            notes.append("The result is not a scalar: gradients use a seeded random cotangent.")
        return notes


def evaluate_briefly(module: Module, args: Sequence[Any]) -> Any:
    """For what runs unasked."""
    return interpret(module, args, time_limit(PATIENCE))


def _is_finite_on(module: Module, args: Sequence[Any]) -> bool:
    if module.level not in ("graph", "kernels"):
        return True
    try:
        return is_finite(evaluate_briefly(module, args))
    except (CompilerError, TimeoutError, RecursionError):
        return False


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
    kwargs = kwargs or {}
    wrt = tuple(wrt) if isinstance(wrt, (list, range)) else wrt
    if isinstance(target, Module):
        fn, call = None, Call(target, args, kwargs, {})
        if len(args) > len(target.interface.names):
            takes = ", ".join(target.interface.names)
            raise ArgumentError(f"`{target.entry}({takes})` cannot take {len(args)} arguments")
    elif callable(target):
        if wrt in (None, ()) and (loops := as_loops(target)):  # so that batching is a pass to see
            target, wrt, passes = loops, (), with_vmap(passes)
        call = capture_call(target, args, kwargs, wrt)
        fn = frozen(target)
    else:
        advice = "Pass the function itself, and then its arguments: `explore(f, x)`."
        raise ArgumentError(f"cannot explore a {type(target).__name__}", advice)
    module, failure, wrt = call.module, call.failure, call.parts(wrt, untied=fn is not None)
    program = Program(module, wrt, plan(module, passes, rules), rules_of(module), masked, failure)
    if (chosen := choose_target(module, program.pipeline, machine, steps)) != Target():
        program = program.for_target(chosen)
    example = Example(module.interface, snapshot(call.values))
    notebook = getattr(inspect.unwrap(target), "__globals__", {}) if fn else {}
    session = Session(fn, program, example, concrete=module, notebook=notebook)
    session = replace(session, keywords=tuple(call.kwargs), variables=tuple(call.variables))
    return checked(replace(session, positional=len(args)))


def checked(session: Session) -> Session:
    """Raises now if the example does not fit the program, before any view meets that."""
    if session.program.failure:
        return session
    if not session.example.drawn() and not session.axes:
        session.example.require_fit(session.example.given)
    session.example.require_fit(session.args)
    return session
