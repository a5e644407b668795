"""The pattern in a wrong gradient: a factor, a sign, a transpose, a missing sum.

    wanted g.sum(0), got g.mean(0)      →      "is 0.25 times what it should be"

A check of a backward function and an exercise both say what they find in these words.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

Pair = tuple[np.ndarray, np.ndarray]  # what is wanted, and what was given
Close = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of such a pair, entry by entry
MOST_AXES = 5  # whose orders and subsets are all tried


class Mistake(NamedTuple):
    how: str  # ends a sentence that begins with the gradient
    advice: str = ""
    factor: float = 1.0


def find_mistake(pairs: Sequence[Pair], close: Close, distinct: int = 1) -> Mistake | None:
    """What is wrong in the same way with each pair. Any two numbers have a ratio, so a factor
    counts only if that many `distinct` numbers are wanted."""
    if any(np.isfinite(wanted).all() and not np.isfinite(got).all() for wanted, got in pairs):
        return Mistake("is not finite", "Look for a division by 0, or a logarithm of it.")
    is_shaped = all(wanted.shape == got.shape for wanted, got in pairs)
    if is_shaped and not any(got.any() for _, got in pairs):
        return Mistake("is 0", "Nothing reaches it, or it is overwritten.", 0.0)
    repairs = [dict(_repairs(*pair)) for pair in pairs]
    shared = [mistake for mistake in repairs[0] if all(mistake in own for own in repairs)]
    found = []
    for mistake in shared:
        wanted = np.concatenate([np.ravel(wanted) for wanted, _ in pairs])
        got = np.concatenate([np.ravel(own[mistake]) for own in repairs])
        if mistake.how and close(wanted, got).all():
            return mistake
        if len(np.unique(wanted)) >= max(distinct, 3 * bool(mistake.how)):
            found.append((mistake, common_factor(wanted, got, close)))
    for mistake, factor in found:
        if factor is not None and (mistake.how or abs(factor - 1) > 1e-7):
            how = " and ".join(filter(None, (mistake.how, scaled(factor))))
            return Mistake(how, mistake.advice, factor)
    return None


def _repairs(wanted: np.ndarray, got: np.ndarray) -> Iterator[tuple[Mistake, np.ndarray]]:
    """Each mistake of layout that could have given this shape, and `got` with it put right."""
    if got.shape == wanted.shape:
        yield Mistake(""), got
    elif got.squeeze().shape == wanted.squeeze().shape:
        advice = "An axis of length 1 is missing or left over."
        yield Mistake("has the right numbers in the wrong shape", advice), got
        return
    if got.ndim > 1 and got.T.shape == wanted.shape:
        yield Mistake("is the transpose of what it should be"), got.T
    if got.ndim > MOST_AXES:
        return
    for axes in itertools.permutations(range(got.ndim)) if got.ndim > 2 else ():
        if axes != tuple(sorted(axes)) and got.transpose(axes).shape == wanted.shape:
            yield Mistake(f"needs `.transpose{axes}`"), got.transpose(axes)
    if got.shape != wanted.shape and got.size == wanted.size:
        yield Mistake("has the right numbers in the wrong shape", "Reshape it."), got
    for count in range(1, got.ndim + 1) if got.size > wanted.size else ():
        for axes in itertools.combinations(np.flatnonzero(np.array(got.shape) != 1), count):
            if (total := got.sum(axes)).squeeze().shape == wanted.squeeze().shape:
                over = f"axis {axes[0]}" if count == 1 else f"the axes {tuple(map(int, axes))}"
                advice = "What was broadcast must be summed back."
                yield Mistake(f"is missing a sum over {over}", advice), total
    if got.size == 1 < wanted.size and np.isclose(got, wanted.sum(), 1e-4, 0).all():
        yield Mistake("is summed over every axis", "Give the sum an `axis`."), wanted


def common_factor(wanted: np.ndarray, got: np.ndarray, close: Close) -> float | None:
    with np.errstate(all="ignore"):
        factor = float(np.vdot(got, wanted) / np.vdot(wanted, wanted))
        fits = factor and np.isfinite(factor) and close(wanted, got / factor).all()
    return factor if fits else None


def scaled(factor: float) -> str:
    if abs(factor + 1) < 1e-4:
        return "has the wrong sign"
    return f"is {steady(factor, 4 if abs(factor - 1) > 9e-4 else 7)} times what it should be"


def steady(x: float, digits: int) -> str:
    """Rounds twice, so that 1.0625 gives the same digits whichever way its last bit fell."""
    return f"{float(f'{x:.{digits + 2}g}') + 0.0:.{digits}g}"


def swapped(same: Sequence[Sequence[bool]]) -> dict[int, int]:
    """For each wrong result that is right for another place, that place. `same[i][j]` says
    whether result `i` is what is wanted at `j`."""
    wrong = [i for i, row in enumerate(same) if not row[i]]
    return {i: j for i in wrong for j in reversed(wrong) if same[i][j]}
