"""Reasoning about sizes and indices: division, `min` and `max`, substitution, and a small prover.

    x[1:]   has size  max(n - min(1, n), 0)  →  max(n - 1, 0)
    x[:-1]  has size  max(max(n - 1, 0), 0)  →  max(n - 1, 0)

The prover is sound and incomplete, and gives up after a fixed number of steps.
"No" means "not shown", and costs a check at run time.
What it shows of `a % b` holds only if `b` is not 0, so whoever makes one must see to that.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from .polynomials import (
    Factor,
    Monomial,
    Opaque,
    Poly,
    Size,
    Symbol,
    from_terms,
    leaves_of,
    linear_in,
    order_of,
    size_of,
    terms_of,
    weight_of,
)

PROOF_DEPTH, PROOF_STEPS = 8, 200
MAX_SPREAD = 16  # A sum of k maxima is one maximum of 2**k sums.
MAX_WEIGHT = 24  # of a size that others are built on; each use computes it again


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` can be shown."""
    claim = b - a
    return _search(claim, PROOF_DEPTH)[0] if isinstance(claim, Poly) else claim >= 0


def in_range(index: Size, extent: Size) -> bool:
    return at_most(0, index) and at_most(index + 1, extent)


@lru_cache(maxsize=8192)
def _search(size: Poly, depth: int) -> tuple[bool, int]:
    """Whether `size >= 0` is shown, and in how many steps.

    A remembered claim counts in full, so that no answer depends on what was asked before.
    """
    if all(c > 0 and all(isinstance(f, Symbol) for f in m) for m, c in size.terms):
        return True, 1
    steps = 1

    def holds(claim: Size) -> bool:
        nonlocal steps
        if not isinstance(claim, Poly):
            return claim >= 0
        if steps > PROOF_STEPS:
            return False
        is_shown, taken = _search(claim, depth - 1)
        steps += taken
        return is_shown

    return depth > 0 and _nonnegative(size, holds), steps


def _nonnegative(size: Poly, holds: Callable[[Size], bool]) -> bool:
    """Replaces the most recently defined factor by its bounds, and asks whether the rest holds."""
    # A case split loses nothing, so it goes before any bound that is only a guess.
    splits = [
        m[0]
        for m, c in size.terms
        if len(m) == 1 and getattr(m[0], "kind", None) == ("min" if c > 0 else "max")
    ]
    factor = max(splits or [f for monomial, _ in size.terms for f in monomial], key=_recency)
    split = linear_in(size, factor)
    if split is None:
        return all(c > 0 and all(holds(size_of(f)) for f in m) for m, c in size.terms)
    derivative, rest = split
    rising = holds(derivative)
    if not rising and not holds(-derivative):
        return False
    if not isinstance(factor, Opaque):
        low, high = (0, None) if isinstance(factor, Symbol) else (factor.low, factor.high)
        bound = low if rising else high
        return bound is not None and holds(derivative * bound + rest)
    if factor.kind in ("min", "max"):
        needed = any if rising == (factor.kind == "max") else all
        return needed(holds(derivative * arg + rest) for arg in factor.args)
    a, b = factor.args
    if factor.kind == "%":
        if rising:
            return holds(rest)
        return holds(derivative * (b - 1) + rest) or (holds(a) and holds(derivative * a + rest))
    if rising and holds(a) and holds(rest):
        return True
    # b * (a // b) lies between a - b + 1 and a, and an integer above -1 is at least 0.
    return holds(derivative * (a - b + 1 if rising else a) + b * rest + b - 1)


def _recency(factor: Factor) -> tuple:
    """A variable's bounds may mention earlier ones, and a term goes before what is in it."""
    latest = max(leaf.order for leaf in size_of(factor).leaves or [Symbol("")])
    return (latest if latest[0] else (0,), factor.order)


def maximum(*sizes: Size) -> Size:
    return _extreme("max", sizes)


def minimum(*sizes: Size) -> Size:
    return _extreme("min", sizes)


def _extreme(kind: str, sizes: tuple[Size, ...]) -> Size:
    if all(isinstance(size, int) for size in sizes):
        return (max if kind == "max" else min)(sizes)  # type: ignore[type-var]

    def beats(a: Size, b: Size) -> bool:
        return at_most(b, a) if kind == "max" else at_most(a, b)

    parts: set[Size] = set()
    for given in sizes:
        spread = list(itertools.islice(_spread(kind, given), MAX_SPREAD + 1))
        parts.update(spread if len(spread) <= MAX_SPREAD else [given])
    kept: list[Size] = []
    for size in sorted(parts, key=order_of):
        if not any(beats(other, size) for other in kept):
            kept = [other for other in kept if not beats(size, other)] + [size]
    return kept[0] if len(kept) == 1 else size_of(Opaque(kind, tuple(kept)))


def _spread(kind: str, size: Size) -> Iterable[Size]:
    """The arguments of a `max` that equals `size`: `c + max(a, b)` is `max(c + a, c + b)`."""
    for monomial, c in terms_of(size):
        match monomial:
            case (Opaque("min" | "max" as inner, args) as factor,) if (c > 0) == (inner == kind):
                rest = size - c * size_of(factor)
                return (part for arg in args for part in _spread(kind, rest + c * arg))
    return [size]


def floordiv(a: Size, b: Size) -> Size:
    """`a // b`, for a divisor that is not negative."""
    return _divide(a, b)[0]


def mod(a: Size, b: Size) -> Size:
    """`a % b`, for a divisor that is not negative."""
    return _divide(a, b)[1]


def _divide(a: Size, b: Size) -> tuple[Size, Size]:
    if b == 0:
        return 0, 0
    if isinstance(a, int) and isinstance(b, int):
        return divmod(a, b)
    lead, scale = terms_of(b)[0]
    whole = from_terms(
        (quotient, c // scale)
        for monomial, c in terms_of(a)
        if (quotient := _without(monomial, lead)) is not None and (c % scale == 0 or not monomial)
    )
    rest = a - whole * b
    if rest == 0 or in_range(rest, b):
        return whole, rest
    if len(terms_of(b)) > 1:
        whole, rest = 0, a
    return whole + size_of(Opaque("//", (rest, b))), size_of(Opaque("%", (rest, b)))


def _without(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    left = list(monomial)
    for factor in divisor:
        if factor not in left:
            return None
        left.remove(factor)
    return tuple(left)


def recombine(size: Size) -> Size:
    """`b * (a // b) + a % b  →  a`, which undoes a reshape that follows a reshape."""
    for monomial, c in terms_of(size):
        for factor in monomial:
            if isinstance(factor, Opaque) and factor.kind == "%":
                a, b = factor.args
                quotient = Opaque("//", factor.args)
                if not any(quotient in m for m, _ in terms_of(size)):
                    continue
                scale = from_terms([(_without(monomial, (factor,)) or (), c)])
                other = size + scale * (a - b * size_of(quotient) - size_of(factor))
                if not any(quotient in m for m, _ in terms_of(other)):
                    return recombine(other)
    return size


BUILD: dict[str, Callable[..., Size]] = {"//": floordiv, "%": mod, "min": minimum, "max": maximum}


def fold_size(
    size: Size,
    leaf: Callable[[Any], Any],
    opaque: Mapping[str, Callable[..., Any]],
    add: Callable[[Any, Any], Any] = operator.add,
    multiply: Callable[[Any, Any], Any] = operator.mul,
) -> Any:
    """Computes a size in another arithmetic: other sizes, arrays, or emitted code."""
    if not isinstance(size, Poly):
        return size

    def of(factor: Factor) -> Any:
        if not isinstance(factor, Opaque):
            return leaf(factor)
        return opaque[factor.kind](
            *(fold_size(a, leaf, opaque, add, multiply) for a in factor.args)
        )

    total = None
    for monomial, coefficient in size.terms:
        term = None if coefficient == 1 and monomial else coefficient
        for factor in monomial:
            term = of(factor) if term is None else multiply(term, of(factor))
        total = term if total is None else add(total, term)
    return total


def substitute_size(size: Size, values: Mapping[Any, Size]) -> Size:
    """Replaces symbols and variables, all at once."""
    if not any(leaf in values for leaf in leaves_of(size)):
        return size
    return recombine(fold_size(size, lambda x: values[x] if x in values else size_of(x), BUILD))


def is_static(size: Size) -> bool:
    """Whether the size is a plain polynomial of symbols, which no run-time value can change."""
    return all(isinstance(f, Symbol) for monomial, _ in terms_of(size) for f in monomial)


def is_short(size: Size) -> bool:
    return weight_of(size) <= MAX_WEIGHT
