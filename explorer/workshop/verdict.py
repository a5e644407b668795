"""What a learner sees after a check, as a card and as text.

    ✗ Not yet: The rule for x * x
    The incoming gradient `g` is ignored.
    It fails on 24 of 24 random inputs. Here is one:   g, x, yours, wanted
    ▸ Hint 1   ▸ Solution

The card is plain HTML with no script, so that a saved notebook keeps it whole.
"""

from __future__ import annotations

import html
import inspect
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from compiler.tooling.records import Rule

from . import evidence
from .trials import Trial

if TYPE_CHECKING:
    from .exercise import Exercise

Status = Literal["unchecked", "open", "right", "wrong"]

# Each colour can be read on white and on near black.
LOOKS = {
    "unchecked": ("○ Not run", "#7d8590"),
    "open": ("○ Open", "#7d8590"),
    "right": ("✓ Right", "#009270"),
    "wrong": ("✗ Not yet", "#d5501e"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """The outcome of `Exercise.check`. It is true if the answer is right."""

    exercise: Exercise
    status: Status
    hint: str = ""  # about this answer in particular
    trials: Sequence[Trial] = ()

    def __bool__(self) -> bool:
        return self.status == "right"

    def _counterexample(self) -> Trial | None:
        return evidence.simplest([trial for trial in self.trials if trial.failed])

    def _sentences(self) -> list[str]:
        count, failed = len(self.trials), sum(trial.failed for trial in self.trials)
        drawn = self.exercise.inputs is not None
        if self.status == "open":
            said = ["Replace each `...` with your answer, and run the cell again."]
        elif self.status == "right":
            said = [f"It holds on all {count} random inputs." * drawn, self.exercise.explanation]
        elif drawn and count:
            said = [self.hint, f"It fails on {failed} of {count} random inputs. Here is one."]
        else:
            said = [self.hint or "That is not it. Open a hint, and try again."]
        return [sentence for sentence in said if sentence]

    def __repr__(self) -> str:
        lines = [f"{LOOKS[self.status][0]}: {self.exercise.title}", *self._sentences()]
        if trial := self._counterexample():
            lines += evidence.as_text(trial, advise=not self.hint)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        exercise, (label, colour) = self.exercise, LOOKS[self.status]
        title = f'<b style="color:{colour}">{label}</b>&ensp;{_prose(exercise.title)}'
        parts = [f'<div style="font-size:1.15em">{title}</div>']
        parts += map(_paragraph, self._sentences())
        if trial := self._counterexample():
            parts.append(evidence.as_html(trial, exercise.tolerance, advise=not self.hint))
        parts.append(evidence.curves(self.trials))
        solution = f"<pre>{html.escape(_source(exercise.solution))}</pre>"
        if not self:
            parts += [_fold(f"Hint {i}", _paragraph(x)) for i, x in enumerate(exercise.hints, 1)]
            parts.append(_fold("Solution", solution + _paragraph(exercise.explanation)))
        elif exercise.inputs:
            parts.append(_fold("Compare with the solution", solution))
        return _card(colour, "".join(parts))


@dataclass(frozen=True, repr=False)
class Summary:
    statuses: Mapping[str, Status]  # by title

    def _headline(self) -> str:
        right = sum(status == "right" for status in self.statuses.values())
        return f"{right} of {len(self.statuses)} exercises done"

    def __repr__(self) -> str:
        rows = [f"{LOOKS[status][0]}: {title}" for title, status in self.statuses.items()]
        return "\n".join([self._headline(), *rows])

    def _repr_html_(self) -> str:
        rows = [f'<div style="font-size:1.15em;margin-bottom:.4em">{self._headline()}</div>']
        for title, status in self.statuses.items():
            label, colour = LOOKS[status]
            mark = f'<b style="color:{colour};display:inline-block;width:6.5em">{label}</b>'
            rows.append(f"<div>{mark}{_prose(title)}</div>")
        is_done = set(self.statuses.values()) == {"right"}
        return _card(LOOKS["right" if is_done else "open"][1], "".join(rows))


def _source(solution: Any) -> str:
    if isinstance(solution, tuple) and solution and all(map(callable, solution)):
        return "\n\n".join(map(_source, solution))
    if isinstance(solution, Rule):
        return _source(solution.code)
    if not callable(solution):
        return repr(solution)
    try:
        return textwrap.dedent(inspect.getsource(solution)).strip()
    except (OSError, TypeError):
        return getattr(solution, "__name__", repr(solution))


def _card(colour: str, body: str) -> str:
    style = f"border-left:5px solid {colour};padding:.4em 1em;max-width:60em;line-height:1.5"
    return f'<div class="ae-exercise tex2jax_ignore mathjax_ignore" style="{style}">{body}</div>'


def _fold(label: str, body: str) -> str:
    head = f'<summary style="cursor:pointer">{label}</summary>'
    inside = f'<div style="padding:.2em 0 .4em 1.1em">{body}</div>'
    return f'<details style="margin-top:.2em">{head}{inside}</details>'


def _paragraph(text: str) -> str:
    return f'<p style="margin:.3em 0">{_prose(text)}</p>' if text else ""


def _prose(text: str) -> str:
    pieces = map(html.escape, text.split("`"))
    return "".join(f"<code>{piece}</code>" if i % 2 else piece for i, piece in enumerate(pieces))
