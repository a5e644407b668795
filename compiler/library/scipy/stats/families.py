"""From the formulas of a standard distribution to the methods that SciPy gives it.

    pdf(x, *shapes, loc, scale)   is   exp(log_density((x - loc) / scale, *shapes)) / scale

A formula need only hold inside the support and for valid parameters. Elsewhere `np.where` puts
SciPy's 0, infinity or NaN in its place, and what it discards passes no gradient back.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from compiler.ir.offered import np
from compiler.ir.value import Value
from compiler.ops.checks import require

from ...arguments import asarray

Formula = Callable[..., Any]
INF = math.inf


@dataclass(frozen=True)
class Family:
    """Each formula takes the shape parameters, after the point or the probability if it has one."""

    log_density: Formula  # its parameters' names are SciPy's
    support: Formula = lambda *_: (-INF, INF)
    is_valid: Formula = lambda *shapes: functools.reduce(
        np.logical_and, [x > 0 for x in shapes] or [True]
    )
    is_discrete: bool = False
    is_open: bool = False  # whether the ends of the support have no density
    density: Formula | None = None  # where it is not best found from its logarithm
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    ppf: Formula | None = None
    isf: Formula | None = None
    mean: Formula | None = None
    var: Formula | None = None
    entropy: Formula | None = None

    def methods(self) -> dict[str, Formula]:
        """Those of SciPy's methods that the formulas are enough for, with SciPy's parameters."""
        density, point = ("pmf", "k") if self.is_discrete else ("pdf", "x")
        has_tails = bool(self.cdf or self.logcdf)
        table: list[tuple[str, Any, Formula, str]] = [
            (density, True, Member.density, point),
            (f"log{density}", True, Member.log_density, point),
            ("cdf", has_tails, Member.cdf, point),
            ("sf", has_tails, Member.sf, point),
            ("logcdf", has_tails, Member.logcdf, point),
            ("logsf", has_tails, Member.logsf, point),
            ("ppf", self.ppf, Member.ppf, "q"),
            ("isf", self.ppf, Member.isf, "q"),
            ("interval", self.ppf, Member.interval, "confidence"),
            ("median", self.ppf, lambda member: member.ppf(asarray(0.5)), ""),
            ("mean", self.mean, Member.mean, ""),
            ("var", self.var, Member.var, ""),
            ("std", self.var, lambda member: np.sqrt(member.var()), ""),
            ("entropy", self.entropy, Member.entropy, ""),
        ]
        return {name: self._method(run, first) for name, known, run, first in table if known}

    def _method(self, run: Formula, first: str) -> Formula:
        shapes = list(inspect.signature(self.log_density).parameters)[1:]
        defaults = {"loc": 0} if self.is_discrete else {"loc": 0, "scale": 1}
        names, kind = [*filter(None, [first]), *shapes, *defaults], Parameter.POSITIONAL_OR_KEYWORD
        own = [Parameter(name, kind, default=defaults.get(name, Parameter.empty)) for name in names]
        signature = inspect.Signature(own)

        def staged(*args: Any, **kwargs: Any) -> Any:
            given = defaults | signature.bind(*args, **kwargs).arguments
            parameters = [asarray(given[name], float) for name in shapes]
            member = Member(self, parameters, given["loc"], given.get("scale", 1))
            return run(member, asarray(given[first], float)) if first else run(member)

        staged.__signature__ = signature  # type: ignore[attr-defined]
        return staged


def _where(test: Any, then: Any, otherwise: Any) -> Any:
    """`np.where`, which leaves nothing in the listing if its test is known."""
    known = test.constant if isinstance(test, Value) else test
    return np.where(test, then, otherwise) if known is None else then if known else otherwise


class Member:
    """A distribution with its parameters."""

    def __init__(self, family: Family, shapes: list[Value], loc: Any, scale: Any) -> None:
        self.family, self.shapes = family, shapes
        self.loc, self.scale = asarray(loc, float), asarray(scale, float)
        self.low, self.high = family.support(*shapes)

    def _if_valid(self, x: Any, *others: Value) -> Value:
        """NaN for wrong parameters, in the shape of all the arguments together."""
        known = [s if s.constant is None else s.constant for s in (self.scale, *self.shapes)]
        x = _where(known[0] > 0, _where(self.family.is_valid(*known[1:]), x, np.nan), np.nan)
        others = self.loc, self.scale, *self.shapes, *others
        return np.broadcast_arrays(asarray(x, float), *others)[0]

    def _standard(self, x: Value) -> Value:
        z = x if self.loc.constant == 0 else x - self.loc
        return z if self.scale.constant == 1 else z / self.scale

    def _placed(self, z: Any) -> Any:
        return z * self.scale + self.loc

    def _on_support(self, formula: Formula, x: Value, outside: float) -> Value:
        z, family = self._standard(x), self.family
        out = formula(z, *self.shapes)
        if family.is_discrete:
            out = np.where(np.floor(z) < z, outside, out)
        if not _is(self.low, -INF):
            out = np.where(z <= self.low if family.is_open else z < self.low, outside, out)
        if not _is(self.high, INF):
            out = np.where(z >= self.high if family.is_open else z > self.high, outside, out)
        return out

    def log_density(self, x: Value) -> Value:
        out = self._on_support(self.family.log_density, x, -INF)
        return self._if_valid(out if self.scale.constant == 1 else out - np.log(self.scale), x)

    def density(self, x: Value) -> Value:
        formula = self.family.density or (lambda *args: np.exp(self.family.log_density(*args)))
        out = self._on_support(formula, x, 0.0)
        return self._if_valid(out if self.scale.constant == 1 else out / self.scale, x)

    def _tail(self, formula: Formula, x: Value, below: float, above: float) -> Value:
        z = self._standard(x)
        z = np.floor(z) if self.family.is_discrete else z
        out = formula(z, *self.shapes)
        out = np.where(z < self.low if self.family.is_discrete else z <= self.low, below, out)
        return self._if_valid(np.where(z >= self.high, above, out), x)

    def cdf(self, x: Value) -> Value:
        return self._tail(_probability(self.family.cdf, self.family.logcdf), x, 0.0, 1.0)

    def sf(self, x: Value) -> Value:
        return self._tail(_probability(self.family.sf, self.family.logsf), x, 1.0, 0.0)

    def logcdf(self, x: Value) -> Value:
        return self._tail(_logarithm(self.family.cdf, self.family.logcdf), x, -INF, 0.0)

    def logsf(self, x: Value) -> Value:
        return self._tail(_logarithm(self.family.sf, self.family.logsf), x, 0.0, -INF)

    def _quantile(self, formula: Any, q: Value, at_0: Any, at_1: Any) -> Value:
        edge = np.where(q == 0, at_0, np.where(q == 1, at_1, np.nan))
        z = np.where((q > 0) & (q < 1), formula(q, *self.shapes), edge)
        return self._if_valid(self._placed(z))

    def ppf(self, q: Value) -> Value:
        return self._quantile(self.family.ppf, q, self.low, self.high)

    def isf(self, q: Value) -> Value:
        return self._quantile(self.family.isf, q, self.high, self.low)

    def interval(self, confidence: Value) -> tuple[Value, Value]:
        ok = np.all(~((confidence < 0) | (confidence > 1)))
        require(ok, "a confidence must be between 0 and 1", error="value")
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def _summary(self, formula: Any) -> Value:
        return asarray(formula(*self.shapes), float)

    def mean(self) -> Value:
        return self._if_valid(self._placed(self._summary(self.family.mean)))

    def var(self) -> Value:
        return self._if_valid(self._summary(self.family.var) * self.scale**2)

    def entropy(self) -> Value:
        return self._if_valid(self._summary(self.family.entropy) + np.log(self.scale))


def _is(bound: Any, number: float) -> bool:
    return not isinstance(bound, Value) and bound == number


def _probability(plain: Formula | None, logarithm: Any) -> Formula:
    return plain or (lambda *args: np.exp(logarithm(*args)))


def _logarithm(plain: Any, logarithm: Formula | None) -> Formula:
    return logarithm or (lambda *args: np.log(plain(*args)))
