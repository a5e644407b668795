"""An exercise is a solution, a way to draw inputs, and some wrong answers with a hint each.

    def square_rule(g, x):
        return g * 2 * x

    square = Exercise(
        "The rule for x * x",
        square_rule,
        inputs=lambda rng: rng.normal(size=(2, 3)),
        mistakes=[(lambda g, x: 2 * x, "The incoming gradient `g` is ignored.")],
    )
    square.check(my_rule)

An answer is right if it gives what the solution gives. Its text is never read.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .diagnosis import pattern, resemblance
from .trials import Trial, attempt, differences, holds_blank
from .verdict import Status, Summary, Verdict

_latest: dict[str, Status] = {}  # by title, so that running a cell again replaces its entry


@dataclass(frozen=True, eq=False, repr=False)
class Exercise:
    """A task that judges its answers. In all its texts, `backticks` mark code.

    title        names it in its verdicts and in `summary()`
    solution     a right answer: a function or, for a prediction, a value
    inputs       draws the arguments of one trial from a NumPy generator; a prediction has none
    run          `run(answer, *inputs)` gives what is compared; by default, `answer(*inputs)`,
                 or a prediction itself
    mistakes     pairs of a wrong answer and the hint for any answer that behaves like it
    diagnose     `diagnose(wanted, got)` gives a hint or None, for a whole family of mistakes
    hints        each is shown behind a click
    explanation  shown with the solution, and after a right answer
    trials       how many inputs to draw
    tolerance    the relative error that is still right
    """

    title: str
    solution: Any
    _: KW_ONLY
    inputs: Callable[[np.random.Generator], Iterable[Any]] | None = None
    run: Callable[..., Any] | None = None
    mistakes: Sequence[tuple[Any, str]] = ()
    diagnose: Callable[[Any, Any], str | None] | None = None
    hints: Sequence[str] = ()
    explanation: str = ""
    trials: int = 24
    tolerance: float = 1e-6

    def __post_init__(self) -> None:
        if callable(self.solution) and not (self.inputs or self.run):
            raise TypeError("a function is judged on random inputs: give `inputs=lambda rng: ...`")
        if isinstance(self.hints, str):
            raise TypeError("`hints` is a list of texts, even if there is only one")
        if any(not isinstance(pair, tuple) or len(pair) != 2 for pair in self.mistakes):
            raise TypeError("`mistakes` is a list of pairs: (a wrong answer, its hint)")
        if self.trials < 1:
            raise ValueError("`trials` must be at least 1")
        if callable(self.solution):
            self._check_mistakes()
        _latest.setdefault(self.title, "unchecked")

    def _check_mistakes(self) -> None:
        """One that cannot be called as the solution is would never match, and nobody would know."""
        parameters = _parameters(self.solution)
        count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
        for place, (mistake, _) in enumerate(self.mistakes, 1):
            if not callable(mistake) or (count and not _takes(mistake, count)):
                raise TypeError(
                    f"mistake {place} of {self.title!r} must be a function with the solution's "
                    f"parameters: ({', '.join(p.name for p in parameters)})"
                )

    def __repr__(self) -> str:
        return f"<Exercise: {self.title}>"

    def check(self, answer: Any = ...) -> Verdict:
        """Judges an answer. One that still holds a `...` leaves the exercise open."""
        verdict = self._judge(answer)
        _latest[self.title] = verdict.status
        return verdict

    def _judge(self, answer: Any) -> Verdict:
        if holds_blank(answer):
            return Verdict(self, "open")
        if callable(self.solution) and not callable(answer):
            what = "class" if isinstance(self.solution, type) else "function"
            hint = f"This exercise takes a {what}. Pass its name alone, without calling it."
            return Verdict(self, "wrong", hint)
        trials = [self._try(answer, inputs) for inputs in self._draw()]
        failed = [trial for trial in trials if trial.failed]
        if not failed:
            return Verdict(self, "right", trials=trials)
        if any(trial.outcome.is_blank for trial in failed):
            return Verdict(self, "open")
        return Verdict(self, "wrong", self._hint(trials), trials)

    def _draw(self) -> list[tuple[Any, ...]]:
        if self.inputs is None:
            return [()]
        # Seeded, so that a counterexample stays put while the learner works on it.
        draws = [self.inputs(np.random.default_rng(seed)) for seed in range(self.trials)]
        return list(map(self._arguments, draws))

    def _arguments(self, drawn: Any) -> tuple[Any, ...]:
        is_many = np.iterable(drawn) and not isinstance(drawn, (str, Mapping))
        arguments = tuple(drawn) if is_many else ()
        if not is_many or not _takes(self.run or self.solution, len(arguments) + bool(self.run)):
            gave = f"{type(drawn).__name__}{f' of length {len(arguments)}' * is_many}"
            raise ValueError(
                f"`inputs` of {self.title!r} must return a tuple with one item for each parameter "
                f"of the solution, but its result is of type {gave}. For a single argument, "
                "write `inputs=lambda rng: (x,)`."
            )
        return arguments

    def _run(self, answer: Any, *inputs: Any) -> Any:
        if self.run:
            return self.run(answer, *inputs)
        return answer(*inputs) if self.inputs else answer

    def _try(self, answer: Any, inputs: tuple[Any, ...]) -> Trial:
        wanted, outcome = (attempt(self._run, one, inputs) for one in (self.solution, answer))
        if wanted.error:
            raise ValueError(
                f"the solution of {self.title!r} fails on its inputs"
            ) from wanted.error
        found = () if outcome.error else differences(wanted.value, outcome.value, self.tolerance)
        named = dict(zip(self._input_names(), inputs))
        return Trial(named, wanted.value, outcome, next(iter(found), None))

    def _input_names(self) -> Iterable[str]:
        names = [parameter.name for parameter in _parameters(self.run or self.solution)]
        spare = (f"argument {place}" for place in itertools.count(1))
        return itertools.chain(names[1:] if self.run else names, spare)

    def _hint(self, trials: list[Trial]) -> str:
        best, hint = 0, ""
        for mistake, its_hint in self.mistakes:
            outcomes = [attempt(self._run, mistake, list(t.inputs.values())) for t in trials]
            if (score := resemblance(trials, outcomes, self.tolerance)) > best:
                best, hint = score, its_hint
        if self.diagnose and not hint:
            found = (self.diagnose(t.wanted, t.outcome.value) for t in trials if t.difference)
            hint = next(filter(None, found), "")
        # A pattern would give a prediction away.
        return hint or (pattern(trials, self.tolerance) if self.inputs else "")


def _parameters(fn: Any) -> list[inspect.Parameter]:
    """None, if it has no signature to read."""
    try:
        return list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        return []


def _takes(fn: Any, count: int) -> bool:
    """Whether it can be called with so many arguments, as far as its signature tells."""
    try:
        signature = inspect.signature(fn)
    except (TypeError, ValueError):
        return True
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def summary() -> Summary:
    """Lists the exercises that this notebook has made or imported, with each one's last verdict."""
    return Summary(dict(_latest))
