"""All that a user can change from the widget. Each command gives a new session, or raises."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from compiler.errors import ArgumentError, BoundsError, CompilerError, ShapeError, Stack
from compiler.passes import default_passes
from compiler.tooling.calls import (
    Example,
    Signature,
    as_loops,
    capture_call,
    frozen,
    rules_of,
    using_rules,
)
from compiler.tooling.ir import Module, Size, StaticType, Tensor, show_size

from . import pipeline, schedules
from .editing import editable_text, edited
from .program import describe
from .session import Session, checked, evaluate_briefly, open_session

Axes = dict[tuple[str, int], str]
MOST_TRIES = 12  # captures, in the search for the axes that must be symbolic together


def resize(session: Session, name: str, size: int) -> Session:
    example = replace(session.example, sizes={**session.example.sizes, name: max(int(size), 0)})
    return checked(replace(session, example=example))


def set_scalar(session: Session, path: str, value: float) -> Session:
    example = replace(session.example, scalars={**session.example.scalars, path: value})
    return checked(replace(session, example=example))


def switch_pass(session: Session, position: int, on: bool) -> Session:
    steps = pipeline.switch(session.program.pipeline, position, on)
    return replace(session, program=replace(session.program, pipeline=steps))


def move_pass(session: Session, position: int, to: int) -> Session:
    steps = pipeline.move(session.program.pipeline, position, to)
    return replace(session, program=replace(session.program, pipeline=steps))


def set_target(session: Session, name: str) -> Session:
    program = session.program
    default_passes(program.source, name)  # refuses a target that the module cannot have
    return replace(session, program=program.for_target(program.target.moved_to(name)))


def pin(session: Session) -> Session:
    """Keeps the session as it is now, to compare it with what later commands make of it."""
    return beside(session, session)


def beside(left: Session, right: Session) -> Session:
    for failure in filter(None, (left.program.failure, right.program.failure)):
        raise ArgumentError(
            "a function that does not compile cannot be compared", describe(failure)
        )
    return replace(right, pinned=unpin(left) if left.pinned else left)


def unpin(session: Session) -> Session:
    return replace(session, pinned=None)


def swap(session: Session) -> Session:
    return beside(session, session.pinned or session)


def set_steps(session: Session, kernel: int, steps: list[str] | None) -> Session:
    """Gives one kernel these steps, each as it prints, or for None the automatic ones."""
    program, own = session.program, None if steps is None else list(map(schedules.parsed, steps))
    target = replace(program.target, steps=tuple(schedules.with_steps(program, kernel, own)))
    return replace(session, program=program.for_target(target))


def edit(session: Session, text: str) -> Session:
    old, first = session.program, (*session.texts, editable_text(session) or "")[0]
    with using_rules(dict(old.rules)), edited(session, text) as target:
        fn, given, wrt, keywords = None, session.example.given, old.wrt, session.keywords
        variables = {}
        if isinstance(target, Module):
            module = target
            keywords = tuple(name for name in keywords if name in module.interface.names)
        else:
            if any(pipeline.is_vmap(step.run) for step in old.pipeline):
                target = as_loops(target) or target
            args, rest = session.as_call(given)
            kwargs = {name: rest[name] for name in keywords}
            names = [parameter.name for parameter in Signature(target).bind(args, kwargs)]
            fn, wrt = frozen(target), _renamed(session, names)
            variables = {name: rest[name] for name in session.variables}
            if (call := capture_call(fn, args, kwargs, wrt, variables)).failure:
                raise call.failure
            module, given = call.module, call.values
        if module.interface.result == StaticType(None):
            raise ArgumentError(f"`{module.entry}` returns nothing", "End it with a `return`.")
        program = replace(old, wrt=wrt, rules=rules_of(module), failure=None)
        example = replace(session.example, given=given)
        new = replace(session, fn=fn, program=program, example=example, concrete=module)
        new = replace(new, texts=(first, text), keywords=keywords, variables=tuple(variables))
        return _with_axes(new, session.axes if fn else {})


def update(session: Session, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Session:
    """The user's function at other arguments. Once it has been edited, that stands for it."""
    old, target = session.program, session.original or session.fn
    if session.texts or session.fn is None:
        target = session.fn or session.concrete
    with using_rules(dict(old.rules)):
        new = open_session(target, args, old.wrt, kwargs=kwargs)
    if new.program.failure:
        raise new.program.failure
    return moved_to(session, replace(new, texts=session.texts))


def moved_to(session: Session, new: Session) -> Session:
    """`new`, with the passes, target, symbolic axes and pin that were chosen in `session`.

    If it is the same program, it stays the same object: the page knows its parts by their ids.
    """
    old, fresh = session.program, new.program
    program = replace(old, source=fresh.source, wrt=fresh.wrt, failure=fresh.failure)
    kept = {name: getattr(session, name) for name in ("notebook", "original", "mode", "pinned")}
    new = replace(new, program=program, **kept)
    if session.axes and new.fn:
        with contextlib.suppress(CompilerError):  # The axes that were tied may now differ.
            new = _with_axes(new, session.axes)
    if not old.failure and new.source == old.source and _lines(new.source) == _lines(old.source):
        return replace(new, program=old)
    return new


def _lines(module: Module) -> list[Stack]:
    return [b.origin.stack for function in module.functions.values() for b in function.body.walk()]


def _renamed(session: Session, names: list[str]) -> tuple[str, ...] | None:
    """`wrt`, in which a parameter that has another name now is known by its position."""
    now = dict(zip(session.source.interface.names, names))
    now |= {name: name for name in (*names, *session.variables)}
    found = (re.sub(r"^\w+", lambda x: now.get(x[0], x[0]), text) for text in session.wrt or ())
    return session.wrt and tuple(dict.fromkeys(found))


def toggle_axis(session: Session, path: str, axis: int) -> Session:
    """Makes an axis symbolic, with those that have to agree with it, or concrete again."""
    _check_unchanged(session)
    if name := session.axes.get((path, axis)):
        return _with_axes(session, {k: other for k, other in session.axes.items() if other != name})
    names = itertools.chain("nmkpqr", (f"n{i}" for i in itertools.count()))
    taken = {*session.source.symbols, *session.source.interface.names}
    name = next(name for name in names if name not in taken)
    found: list[Session] = []
    errors = []
    for together in _candidates(session, path, axis):
        try:
            found.append(_with_axes(session, session.axes | dict.fromkeys(together, name)))
        except ShapeError as error:
            errors.append(error)
        else:
            if _follows_its_slider(found[-1], name):
                return found[-1]
    if not found:
        raise errors[-1]
    return found[0]


def tie(session: Session, name: str, to: str) -> Session:
    """Gives the axes of one symbolic size another, so that one slider moves them all."""
    _check_unchanged(session)
    tied = [key for key, size in _sizes(session).items() if show_size(size) == name]
    return _with_axes(session, session.axes | dict.fromkeys(tied, to))


def _check_unchanged(session: Session) -> None:
    if session.fn is None:
        raise ArgumentError("a module's sizes are fixed", "Explore its function to change them.")
    if session.captured_on(session.example.given) != session.concrete:
        problem = f"something that `{session.source.entry}` reads has changed since it was explored"
        raise ArgumentError(problem, "Run the cell again, to explore it as it is now.")


def _follows_its_slider(session: Session, name: str) -> bool:
    """No type says that `labels` must be as long as `z` in `z[np.arange(len(labels)), labels]`.
    An index that is out of bounds at another size does."""
    size = session.example.current_sizes()[name]
    for other in (max(size // 2, 1), size + 1):
        try:
            with np.errstate(all="ignore"):
                evaluate_briefly(session.source, resize(session, name, other).args)
        except BoundsError:
            return False
        except (CompilerError, TimeoutError, RecursionError):
            break
    return True


def _sizes(session: Session) -> dict[tuple[str, int], Size]:
    shapes = (
        (x.path, x.type.shape) for x in session.example.inputs() if isinstance(x.type, Tensor)
    )
    return {(path, i): size for path, shape in shapes for i, size in enumerate(shape)}


def _candidates(session: Session, path: str, axis: int) -> Iterator[list[tuple[str, int]]]:
    """The axis alone, then with more and more of the others that are as long, then with all."""
    lengths = _sizes(session)
    length = lengths.pop((path, axis))
    others = [key for key, size in lengths.items() if size == length]
    subsets = (s for n in range(len(others)) for s in itertools.combinations(others, n))
    for subset in (*itertools.islice(subsets, MOST_TRIES), others):
        yield [(path, axis), *subset]


def _with_axes(session: Session, axes: Axes) -> Session:
    module, given = session.concrete, session.example.given
    assert module is not None
    concrete = Example(module.interface, given)
    # An edit may have renamed an input: its axes are known by its position too.
    paths = {x.path: y.path for x, y in zip(session.example.inputs(), concrete.inputs())}
    axes = {(paths[path], i): name for (path, i), name in axes.items() if path in paths}
    scalars = {paths[path]: x for path, x in session.example.scalars.items() if path in paths}
    if axes:
        module = session.captured_on(concrete.types(axes)[: len(given) or None], module)
    sizes = {name: size for name, size in session.example.sizes.items() if name in module.symbols}
    example = replace(session.example, interface=module.interface, sizes=sizes, scalars=scalars)
    program = replace(session.program, source=module)
    return checked(replace(session, program=program, example=example, axes=axes))


_CHANGES = (resize, set_scalar, switch_pass, move_pass, set_target, edit, toggle_axis, tie)
COMMANDS: dict[str, Any] = {fn.__name__: fn for fn in (*_CHANGES, set_steps, pin, unpin, swap)}
