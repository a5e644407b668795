"""What a check found, as text and as HTML.

    Gradient check of f: fail

      a  f64[5, 5]  wrong at [2, 1]: autodiff 0.1236, finite differences 0.1235

    The rule `scale_grad` is at fault: ...

Both are the same on every machine, so they hold no digits that round-off could change.
"""

from __future__ import annotations

import html
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ..errors import Location
from ..ir.nodes import Binding
from ..ir.structured import call
from .blame import Fault
from .delivered import Delivered
from .differences import Status
from .mistakes import scaled, steady
from .nonfinite import Trouble, describe
from .probes import Input, Probe, Verdict

UNJUDGED: dict[Status, tuple[str, str]] = {
    "kink": (
        "at a kink",
        "At a kink the one-sided derivatives differ, so there is no derivative to "
        "check. Autodiff picks a value by convention.",
    ),
    "jump": (
        "at a jump",
        "At a jump the function has no derivative. Autodiff gives that of one side.",
    ),
    "round-off": (
        "lost in round-off",
        "Where a step changes the result by little more than its round-off, finite differences "
        "cannot tell right from wrong.",
    ),
    "undefined": (
        "where the function is not finite",
        "Finite differences need a function that is finite at the point and on both sides of it.",
    ),
    "cut": ("cut by stop_gradient", ""),
}


@dataclass(frozen=True)
class Remark:
    """A sentence or two of diagnosis, and the binding or the line that it is about."""

    text: str
    binding: Binding | None = None
    line: Location | None = None

    @property
    def location(self) -> Location | None:
        stack = self.binding.origin.stack if self.binding else ()
        return stack[-1] if stack else self.line


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The outcome of `check_gradient`. It is true if the check passed."""

    function: str
    inputs: tuple[Input, ...]
    faults: tuple[Fault, ...] = ()
    trouble: Trouble | None = None  # the cause of a NaN or an infinity
    cuts: tuple[Binding, ...] = ()  # the uses of stop_gradient, if they made a difference
    seeded: bool = False  # whether a random cotangent made the result a scalar
    seconds_per_run: float = 0.0  # an estimate, for whoever looks closer at a probe
    delivered: Delivered = field(default_factory=lambda: Delivered((), is_narrow=False))
    mismatch: str | None = None  # how the value differs from plain Python's
    not_run: str = ""  # why there is no such value
    is_vacuous: bool = False  # whether the function never reads what the check is about
    backward: str = ""  # the name of the user's backward function, if that is what was checked
    mistakes: tuple[Remark, ...] = ()  # in that

    @property
    def verdict(self) -> Verdict:
        """One of "pass", "fail", and "inconclusive" when there was too little to judge."""
        if self.faults or self.mismatch or self.delivered.error or self._has("wrong"):
            return "fail"
        if any(found.problem for found in self.inputs):
            return "fail"
        return "pass" if self._has("agrees") and not self.is_vacuous else "inconclusive"

    @property
    def ok(self) -> bool:
        return self.verdict == "pass"

    @property
    def culprits(self) -> tuple[str, ...]:
        """The names of the rules, or of the backward function, at fault."""
        rules = [fault.rule for fault in self.faults]
        if self._has("wrong") and self.trouble and self.trouble.kind == "derivative":
            rules += [b.attrs["rule"] for b in [self.trouble.binding] if b and "rule" in b.attrs]
        return tuple(dict.fromkeys([*rules, *[self.backward] * bool(self.mistakes)]))

    def __bool__(self) -> bool:
        return self.ok

    def _has(self, status: Status) -> bool:
        return any(found.counts[status] for found in self.inputs)

    @property
    def remarks(self) -> tuple[Remark, ...]:
        """The diagnosis, with what matters most first."""
        first = {fault.rule: fault for fault in reversed(self.faults)}
        remarks = [Remark(text) for text in self._on_the_program()]
        remarks += [_accuse(first[rule]) for rule in self.culprits if rule in first]
        remarks += self.mistakes
        if self.trouble:
            text = f"{self.trouble.headline} {self.trouble.explanation}"
            remarks.append(Remark(text, self.trouble.binding))
        elif self._has("wrong") and not (self.faults or self.mistakes or self.delivered.differs):
            text = (
                "Each rule is right on its own. Look for a kink or a test such as `x == 0` that "
                "sits exactly on this point: autodiff follows the side that is taken, even if the "
                "function as a whole is smooth there."
            )
            remarks.append(Remark(text))
        for binding in self.cuts[:3]:
            text = (
                f"{describe(binding)} hides a dependence from autodiff, on purpose, while finite "
                "differences still see it. The entries that it changes are not judged."
            )
            remarks.append(Remark(text, binding))
        remarks += [Remark(why) for key, (_, why) in UNJUDGED.items() if why and self._has(key)]
        if self.seeded:
            text = "The result is not a scalar, so it was weighed with a seeded random cotangent."
            remarks.append(Remark(text))
        if self.delivered.is_narrow and not self.delivered.differs:
            text = "The float32 gradient was checked against finite differences of a float64 copy."
            remarks.append(Remark(text))
        if self.not_run:
            remarks.append(
                Remark(f"The value was not compared with plain Python's: {self.not_run}.")
            )
        return tuple(remarks)

    def _on_the_program(self) -> Iterator[str]:
        """What is wrong before any rule is."""
        precision = "In float32" if self.delivered.is_narrow else "In native code"
        if self.mismatch:
            yield f"{self.mismatch} So the gradient is that of another function than yours."
        if self.delivered.error:
            yield f"{precision} the gradient raises an error: {self.delivered.error}."
        if self.delivered.differs:
            other = "in float64" if self.delivered.is_narrow else "when they are interpreted"
            yield f"{precision}, as you get it, the gradient is not what the rules give {other}."
        if names := listed([found.name for found in self.inputs if not found.is_read]):
            yield (
                f"The function never reads {names}, so a gradient of 0 says nothing. Does it read "
                "a variable from outside in its place? If it is meant so, leave it out of `wrt`."
            )

    def _title(self, show: Callable[[str], str]) -> str:
        return f"{show(self.backward)}, for " * bool(self.backward) + show(self.function)

    def _summary(self, found: Input) -> str:
        return summary(found, "yours" if self.backward else "autodiff")

    def __repr__(self) -> str:
        rows = [(found.name, str(found.type), self._summary(found)) for found in self.inputs]
        wide = [max((len(row[column]) for row in rows), default=0) for column in (0, 1)]
        table = "\n".join(f"  {a:{wide[0]}}  {b:{wide[1]}}  {c}" for a, b, c in rows)
        parts = [f"Gradient check of {self._title(str)}: {self.verdict}", table]
        for remark in self.remarks:
            parts.append(textwrap.fill(remark.text, 96))
            if remark.location:
                parts[-1] += f"\n  {remark.location}\n"
                parts[-1] += textwrap.indent(remark.location.quote(), "    ")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        sign, colour = _LOOKS[self.verdict]
        cell = '<td style="text-align:left;padding:.2em 1.2em .2em 0">{}</td>'.format
        rows = ""
        for found in self.inputs:
            mark = _LOOKS[found.verdict]
            cells = [f'<b style="color:{mark[1]}">{mark[0]}</b> ' + _code(found.name)]
            cells += [_code(str(found.type)), html.escape(self._summary(found))]
            rows += f'<tr style="background:none">{"".join(map(cell, cells))}</tr>'
        remarks = ""
        for remark in self.remarks:
            pieces = remark.text.split("`")
            text = "".join((html.escape, _code)[i % 2](piece) for i, piece in enumerate(pieces))
            remarks += f'<p style="margin:.5em 0 0">{text}</p>'
            if remark.location:
                quote = f"{remark.location}\n{textwrap.indent(remark.location.quote(), '  ')}"
                remarks += f'<pre style="margin:.4em 0 0 1em">{html.escape(quote)}</pre>'
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="border-left:5px solid {colour};'
            'padding:.4em 1em;max-width:60em"><div style="font-size:1.15em">'
            f'<b style="color:{colour}">{sign} {self.verdict.capitalize()}</b>'
            f"&ensp;Gradient check of {self._title(_code)}</div>"
            f'<table style="margin:.4em 0;font-size:1em;table-layout:auto">{rows}</table>'
            f"{remarks}</div>"
        )


# Each of these colours can be read on white and on near black.
_LOOKS = {"pass": ("✓", "#009270"), "fail": ("✗", "#d5501e"), "inconclusive": ("?", "#a87b00")}


def _code(text: str) -> str:
    return f"<code>{html.escape(text)}</code>"


def telling(found: Input) -> Probe | None:
    """The wrong probe that makes the best example: a single entry, and far off."""

    def rank(probe: Probe) -> tuple[bool, float]:
        miss = abs(probe.autodiff - probe.numeric)
        return probe.index is not None, float(f"{miss:.3g}") if math.isfinite(miss) else math.inf

    return max((p for p in found.probes if p.status == "wrong"), key=rank, default=None)


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:4])
    return shown + f" and {len(names) - 4} more" * (len(names) > 4)


def summary(found: Input, who: str = "autodiff") -> str:
    """One line on one input."""
    if found.problem or not found.is_given:
        return found.problem or "not judged: no gradient is given"
    counts, total = found.counts, len(found.probes)
    if worst := telling(found):
        where = f" at {list(worst.index)}" if worst.index else ""
        where = " along a random direction" if worst.index is None else where
        digits = 4 if not worst.error < 5e-3 else 5 if worst.error > 5e-4 else 7
        ours, theirs = (steady(x, digits) for x in (worst.autodiff, worst.numeric))
        if worst.at_kink:
            return f"wrong{where}: {who} {ours}, at a kink"
        if not math.isfinite(worst.numeric):
            return f"wrong{where}: {who} {ours}, where the function is finite"
        return f"wrong{where}: {who} {ours}, finite differences {theirs}"
    if not found.is_read:
        return "not judged: the function never reads it"
    reasons = " or ".join(words for key, (words, _) in UNJUDGED.items() if counts[key])
    if not counts["agrees"]:
        return f"not judged: {reasons}" if total else "not judged"
    if any(probe.index is None for probe in found.probes):
        agreed = "agrees along random directions"
    else:
        agreed = "agrees" if reasons or total == 1 else f"all {total} entries agree"
    where = "where " * reasons.startswith(("lost", "cut"))
    return f"{agreed}, except {where}{reasons}" if reasons else agreed


def _accuse(fault: Fault) -> Remark:
    """Says how the rule is off, if there is a pattern to it."""
    binding, operand = fault.binding, fault.operands[0]
    judged = [p for p in operand.probes if p.status in ("wrong", "agrees") and p.numeric]
    ratios = [p.autodiff / p.numeric for p in judged]
    wrong = [p for p in operand.probes if p.status == "wrong"]
    if any(not math.isfinite(p.autodiff) for p in wrong):
        how = "is not finite, though the function is"
    elif fault.ignores_cotangent:
        how = "does not depend on `out_grad`, which a rule must multiply by"
    elif all(p.at_kink for p in wrong):
        how = "is, at a kink, not between the derivatives to the left and to the right"
    elif not ratios:
        how = "is not 0, though the function is flat there"
    elif not any(ratios):
        how = "is 0, though the function does depend on it"
    elif max(ratios) - min(ratios) > 1e-4 * abs(ratios[0]):
        how = "does not match finite differences"
    else:
        how = scaled(ratios[0])
    derived = binding.op is call and "rule" not in binding.attrs
    who = "The gradient derived from the kernel" if derived else "The rule"
    text = f"{who} `{fault.rule}` is at fault. Tested alone, its gradient for `{operand.name}`"
    return Remark(f"{text} {how}.", binding)
