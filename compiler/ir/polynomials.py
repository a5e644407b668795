"""Integer polynomials in a normal form, so that equal sizes compare equal.

    (n + 1) * m - m   ==   n * m

A size is a plain `int` wherever it can be, and otherwise a `Poly` over three kinds of factor:
symbols, integer variables of the program, and the opaque terms `//`, `%`, `min` and `max`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from operator import attrgetter
from typing import Any

from .cached import cached

MAX_SYMBOL = 1 << 48  # no array has a longer axis, unless it is empty

_serials = itertools.count()
_ORDER = attrgetter("order")


@dataclass(frozen=True)
class Symbol:
    """A size that the caller chooses: any integer from 0 up."""

    name: str

    @property
    def order(self) -> tuple:
        return (0, self.name)


class Variable:
    """What sizes know of a program's variable: its identity and its inclusive bounds."""

    __slots__ = ("high", "low", "name", "order")

    def __init__(self, name: str | None, low: Size | None, high: Size | None) -> None:
        self.name, self.low, self.high = name, low, high
        self.order = (1, next(_serials))


@dataclass(frozen=True)
class Opaque:
    """`a // b`, `a % b`, `min(...)` or `max(...)`. A divisor is never negative; 0 gives 0."""

    kind: str
    args: tuple[Size, ...]

    @cached
    def order(self) -> tuple:
        return (2, self.kind, tuple(map(order_of, self.args)))

    @cached
    def leaves(self) -> dict[Symbol | Variable, None]:
        return {leaf: None for arg in self.args for leaf in leaves_of(arg)}

    @cached
    def weight(self) -> int:
        return sum(map(weight_of, self.args))


Factor = Symbol | Variable | Opaque
Monomial = tuple[Factor, ...]  # sorted; a power repeats its factor


class Poly:
    """A sum of `coefficient * monomial` that is not a constant. `==` is structural."""

    __slots__ = ("_hash", "leaves", "terms")
    __array_ufunc__ = None  # so that `np.int64(2) * n` comes to `__rmul__`

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms
        self._hash = hash(terms)
        leaves: dict[Symbol | Variable, None] = {}
        for monomial, _ in terms:
            for factor in monomial:
                if type(factor) is Opaque:
                    leaves |= factor.leaves
                else:
                    leaves[factor] = None  # type: ignore[index]
        self.leaves = tuple(leaves)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __repr__(self) -> str:
        return show_size(self)

    def __neg__(self) -> Size:
        return self * -1

    def __add__(self, other: Any) -> Size:
        if not _is_size(other):
            return NotImplemented
        if isinstance(other, Poly):
            return from_terms(self.terms + other.terms)
        *terms, (last, constant) = self.terms  # a constant comes last, and the rest stay in order
        if last:
            return Poly((*self.terms, ((), int(other)))) if other else self
        constant += int(other)
        return Poly((*terms, ((), constant)) if constant else tuple(terms))

    def __sub__(self, other: Any) -> Size:
        return self + -other if _is_size(other) else NotImplemented

    def __rsub__(self, other: Any) -> Size:
        return -self + other if _is_size(other) else NotImplemented

    def __mul__(self, other: Any) -> Size:
        if not _is_size(other):
            return NotImplemented
        if not isinstance(other, Poly):  # the terms keep their order
            if other == 1 or not other:
                return self if other else 0
            return Poly(tuple([(a, c * int(other)) for a, c in self.terms]))
        return from_terms(
            (tuple(sorted(a + b, key=_ORDER)), c * d) for a, c in self.terms for b, d in other.terms
        )

    __radd__, __rmul__ = __add__, __mul__

    @property
    def factor(self) -> Factor | None:
        """The one factor that this polynomial is, if it is no more than that."""
        (monomial, coefficient), *others = self.terms
        return monomial[0] if not others and coefficient == 1 and len(monomial) == 1 else None


Size = int | Poly


def _is_size(x: object) -> bool:
    return isinstance(x, (int, Poly, Integral))


@lru_cache(maxsize=256)
def size_of(factor: Factor) -> Poly:
    return Poly((((factor,), 1),))


def symbol(name: str) -> Poly:
    return size_of(Symbol(name))


def terms_of(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Poly) else (((), int(size)),)


def leaves_of(size: Size) -> tuple[Symbol | Variable, ...]:
    """The symbols and variables that a size mentions, inside opaque terms too."""
    return size.leaves if isinstance(size, Poly) else ()


def weight_of(size: Size) -> int:
    """How long it is, written out: the number of symbols, variables and constants."""
    return sum(
        sum(f.weight if type(f) is Opaque else 1 for f in monomial) or 1
        for monomial, _ in terms_of(size)
    )


def order_of(size: Size) -> tuple:
    return tuple((tuple(f.order for f in monomial), c) for monomial, c in terms_of(size))


def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Size:
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    kept = [term for term in total.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=lambda term: (-len(term[0]), *map(_ORDER, term[0])))
    elif not kept or not kept[0][0]:
        return total.get((), 0)
    return Poly(tuple(kept))


def linear_in(size: Size, factor: Factor) -> tuple[Size, Size] | None:
    """`(a, b)` such that `size == a * factor + b`, or None for a higher power.

    Opaque terms are not looked into: `a` and `b` may still mention the factor inside one.
    """
    derivative, rest = [], []
    for monomial, coefficient in terms_of(size):
        power = monomial.count(factor)
        if power == 0:
            rest.append((monomial, coefficient))
        elif power == 1:
            k = monomial.index(factor)
            derivative.append((monomial[:k] + monomial[k + 1 :], coefficient))
        else:
            return None
    return from_terms(derivative), from_terms(rest)


def show_size(size: Size, name: Callable[[Any], str] = lambda leaf: leaf.name or "?") -> str:
    """The size as Python. The order of terms depends on names alone, so texts are stable."""

    def grouped(part: Size) -> str:
        return show_size(part, name) if is_tight(part) else f"({show_size(part, name)})"

    def show_factor(factor: Factor, alone: bool) -> str:
        if not isinstance(factor, Opaque):
            return name(factor)
        if _is_infix(factor):
            text = f" {factor.kind} ".join(map(grouped, factor.args))
            return text if alone else f"({text})"
        args = sorted((isinstance(arg, int), show_size(arg, name)) for arg in factor.args)
        return f"{factor.kind}({', '.join(text for _, text in args)})"

    if not isinstance(size, Poly):
        return str(size)
    parts = []
    for monomial, c in size.terms:
        factors = sorted(show_factor(f, len(monomial) == 1 and c == 1) for f in monomial)
        number = [str(abs(c))] if abs(c) != 1 or not factors else []
        parts.append((c < 0, -len(monomial), " * ".join(number + factors)))
    text = "".join(f" {'-' if negative else '+'} {part}" for negative, _, part in sorted(parts))
    return text[3:] if text[1] == "+" else "-" + text[3:]


def is_tight(size: Size) -> bool:
    """Whether its text can stand beside any operator without brackets."""
    if isinstance(size, Poly):
        return size.factor is not None and not _is_infix(size.factor)
    return size >= 0


def _is_infix(factor: Factor) -> bool:
    return isinstance(factor, Opaque) and factor.kind in ("//", "%")
