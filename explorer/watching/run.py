"""A run: the compiled step, and all that is known of the calls so far. It needs no browser."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from compiler.errors import ArgumentError, CompilerError
from compiler.tooling.calls import Signature, first_of_two, frozen, name_for
from compiler.tooling.ir import places_changed, tree_paths
from compiler.tooling.training import Plan, hold_at, measured_step, noting_states

from ..model.commands import moved_to
from ..model.session import Session, evaluate_briefly, open_session
from .marks import Marks
from .moments import Moments
from .record import Record


class Run:
    def __init__(self, fn: Callable[..., Any], wrt: Any, has_aux: bool) -> None:
        self.fn, self.wrt, self.has_aux = fn, wrt, has_aux
        self._numbers: dict[Plan, int] = {}
        self._plans: dict[int, tuple[Plan, Any]] = {}  # by number, with their columns
        self._step = measured_step(fn, wrt, has_aux, self._numbers)
        self.name, self.count = name_for(fn), 0
        self.record, self.marks, self.moments = Record(), Marks(), Moments()

    def step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """A call that fails is not a step."""
        step, call = self.count, (self.fn, args, kwargs)
        moment, states = self.moments.take(step, call), dict[Any, Any]()
        with noting_states(states):
            output, aux, gradients, found = self._step(*args, **kwargs)
        if found.plan not in self._plans:
            plan = list(self._numbers)[found.plan]
            self._plans[found.plan] = plan, self.record.columns(plan)
        (plan, columns), loss = self._plans[found.plan], float(output)
        self.count += 1
        self.marks.judge(step, loss, gradients, found, plan, lambda: self._leaves(args, kwargs))
        self.record.add(step, loss, found, columns, self.marks.steps)
        self.moments.keep(step, moment, call, states, self.marks.steps)
        return ((output, aux) if self.has_aux else output), gradients

    def _leaves(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for parameter in Signature(self.fn).bind(args, kwargs):
            yield from tree_paths(parameter.value, parameter.name)

    def step_number(self, step: int) -> int:
        """A negative one counts back through the steps whose arguments were kept."""
        kept = self.moments.steps
        if not -len(kept) <= step < self.count:
            advice = f"The steps so far are 0 to {self.count - 1}." if self.count else ""
            raise ArgumentError(f"there is no step {step}", advice or "Call the function first.")
        return kept[step] if step < 0 else step

    def session_at(self, step: int, like: Session | None = None) -> Session:
        """The function on the arguments and the draws that it had then, with `like`'s settings."""
        if (moment := self.moments.at(step)) is None:
            near = sorted(sorted(self.moments.steps, key=lambda kept: abs(kept - step))[:2])
            raise ArgumentError(
                f"the arguments of step {step} were not kept",
                f"Only some are. The nearest steps are {' and '.join(map(str, near))}.",
            )
        fn, args, kwargs = frozen(moment.call)  # which the explorer may write into
        notebook = getattr(inspect.unwrap(self.fn), "__globals__", {})
        session = replace(open_session(fn, args, self.wrt, kwargs=kwargs), notebook=notebook)
        session = _without_extras(session) if self.has_aux else session
        session = moved_to(like, session) if like else session
        hold_at(session.source, moment.states)
        return session

    def caution(self, session: Session, step: int) -> str:
        """Classes and modules are not copied, so what they hold may have changed since."""
        sizes, moment = self.record.sizes, self.moments.at(step)
        if moment and moment.is_late and (changed := places_changed(session.source)):
            return (
                f"Step {step} was copied only after it had run, so what it stores, such as "
                f"`{changed[0]}`, is as it left it."
            )
        for then in sizes.rows[sizes.steps == step, 0].tolist():
            try:
                with np.errstate(all="ignore"):
                    now = float(evaluate_briefly(session.source, session.args))
            except (CompilerError, TimeoutError, RecursionError):
                break
            is_close = math.isclose(now, then, rel_tol=1e-4, abs_tol=1e-6)
            if not is_close and (math.isfinite(then) or math.isfinite(now)):
                return (
                    f"At step {step} the loss was {then:.6g}, but here it is {now:.6g}: something "
                    "that the function reads is not as it was."
                )
        return ""


def _without_extras(session: Session) -> Session:
    """The function returns `(loss, extras)`, and only the loss was differentiated."""
    cut = first_of_two(session.source)
    return replace(
        session,
        fn=None,
        program=replace(session.program, source=cut),
        example=replace(session.example, interface=cut.interface),
        concrete=cut,
    )
