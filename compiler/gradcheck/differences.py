"""Finding a derivative by finite differences, and knowing how far to trust it.

No one step suits every function. A large one errs by truncation, a small one by round-off:

    step      1e-1     1e-3     1e-5     1e-7     1e-11
    error     1e-3     1e-7     1e-11    1e-9     1e-5        for sin(x) at 1

So the derivative is taken over a ladder of steps, and the rung that its neighbours confirm best is
believed. The derivatives to the left and to the right are kept apart: where they do not meet as the
step shrinks there is a kink, and where the rise does not shrink at all there is a jump.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Status = Literal["agrees", "wrong", "kink", "jump", "round-off", "undefined", "cut"]

EPSILON = float(np.finfo(float).eps)
TOLERANCE = 1e-6  # leaves room for a rule's constants, if they are written to float32's precision
RESOLUTION = 3e-5  # agreement counts only if an error of 0.1% would have shown
FIRST_STEP = -17  # as a power of two, relative to the input: near the cube root of EPSILON


@dataclass(frozen=True)
class Line:
    """A function along one direction, and what autodiff says its derivative is."""

    rise: Callable[[float], float]  # step → f(x + step) - f(x), or NaN where f is not defined
    scale: float  # how large x is
    claim: float
    size: float  # of the claim, before the terms of a random direction cancel
    # How much round-off there is in the function, and in the claim. Finding out takes some runs.
    noise: Callable[[], tuple[float, float]]


class Finding(NamedTuple):
    status: Status
    derivative: float


def judge(line: Line, seen: Collection[Status] = ()) -> Finding:
    """Compares the claim with finite differences, on as few steps as will decide.

    A few steps may show that the claim is right. It takes the whole ladder to say anything else,
    unless that has been `seen` often enough on the neighbouring entries.
    """
    with np.errstate(all="ignore"):
        found = _at_a_glance(line)
        if found is None:
            found = _on_ladder(line, _steps(line.scale, range(FIRST_STEP + 6, FIRST_STEP - 5, -2)))
            if found.status not in seen and (found.status != "agrees" or found.derivative == 0):
                found = _on_ladder(line, _whole_ladder(line.scale))
    return found


def is_between_the_sides(line: Line, exactly: bool) -> bool:
    """Whether a claim at a kink is a convention: between the derivatives to the left and the right.

    The conventions of several kinks in a row may add up to a little more, so unless `exactly`, any
    claim of about their size will do.
    """
    sides: list[float] = []
    for scale in {max(line.scale, 1e-300), max(line.scale, 1.0)}:
        near, nearer = (
            [line.rise(h) / h, -line.rise(-h) / h]
            for h in (math.ldexp(scale, FIRST_STEP), math.ldexp(scale, FIRST_STEP - 6))
        )
        if not max(map(abs, nearer)) <= 1.2 * max(map(abs, near)):
            return True  # a vertical tangent
        sides += near + nearer
    steepest = max(map(abs, sides))
    leeway = (1e-2 if exactly else 10) * steepest
    return min(sides) - leeway <= line.claim <= max(sides) + leeway


def _steps(scale: float, powers: range) -> list[float]:
    """Powers of two, because `x + step` is then exact."""
    exponent = math.frexp(scale)[1] - 1
    return [step for power in powers if (step := math.ldexp(1.0, exponent + power))]


def _whole_ladder(scale: float) -> list[float]:
    """From a few percent of x down to its last bits. A small x also gets steps that are not."""
    own = _steps(scale, range(-3, -50, -2))
    return [h for h in _steps(1.0, range(-3, -32, -2)) if not own or h > 3 * own[0]] + own


def _at_a_glance(line: Line) -> Finding | None:
    """Settles the usual case in two runs, or in four if a gentle derivative needs a longer step."""
    flat = True
    for scale in (max(line.scale, 1e-300), 64 * max(line.scale, 1.0)):
        # Not a power of two: a coarsely rounded rise would give a round slope, such as a wrong 1.
        step = math.ldexp(scale, FIRST_STEP) * math.log(2)
        right, left = line.rise(step) / step, -line.rise(-step) / step
        derivative = (right + left) / 2
        flat = flat and right == left == line.claim == 0
        straight = abs(right - left) < 1e-2 * line.size < math.inf
        if straight and abs(derivative - line.claim) <= TOLERANCE * line.size:
            return Finding("agrees", derivative)
    return Finding("agrees", 0.0) if flat else None


def _on_ladder(line: Line, ladder: list[float]) -> Finding:
    noise, claim_noise = line.noise()
    rises = np.array([(h, line.rise(h), line.rise(-h)) for h in ladder]).reshape(-1, 3)
    rises = rises[np.isfinite(rises).all(axis=1)]
    if len(rises) < 4:
        return Finding("undefined", math.nan)
    steps, right, left = rises[:, 0], rises[:, 1] / rises[:, 0], -rises[:, 2] / rises[:, 0]
    derivatives, errors = _extrapolate(steps, right, left, noise)
    best = _most_trusted(derivatives, errors)
    derivative, error = float(derivatives[best]), float(errors[best]) + claim_noise
    steepest = float(np.maximum(abs(right), abs(left))[: best + 2].max())
    miss = abs(derivative - line.claim) - TOLERANCE * line.size
    miss = miss if math.isfinite(line.claim) else math.inf

    if abs(rises[:, 1:]).max() <= 4 * noise:  # as far as float64 can tell, a constant
        if abs(line.claim) <= min(4 * claim_noise, 100 * noise / steps[0]):
            return Finding("agrees", 0.0)
        return Finding("wrong" if miss > 20 * error else "round-off", derivative)
    if error <= 1e-3 * steepest:  # the two sides meet in one derivative
        if miss > 20 * error:
            return Finding("wrong", derivative if abs(derivative) > error else 0.0)
        level = abs(line.claim) <= error <= TOLERANCE * steepest  # as at the bottom of a valley
        sharp = level or error <= RESOLUTION * line.size
        return Finding("agrees" if sharp and miss <= 3 * error else "round-off", derivative)
    status = _obstacle(steps, right, left, noise)
    usual = np.argmin(abs(np.log2(steps / max(line.scale, 1.0)) - FIRST_STEP))
    shown = {"kink": float(right[usual] + left[usual]) / 2, "jump": math.nan}
    return Finding(status, shown.get(status, derivative))


def _extrapolate(
    steps: np.ndarray, right: np.ndarray, left: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each two rungs, the Richardson extrapolation to a step of zero, and its likely error."""
    ratio = steps[:-1] / steps[1:]
    central, gap = (right + left) / 2, right - left
    derivatives = central[1:] + np.diff(central) / (ratio**2 - 1)
    corner = abs(gap[1:] + np.diff(gap) / (ratio - 1))  # curvature cancels here; a kink does not
    change = np.pad(abs(np.diff(derivatives)), 1, mode="edge")
    return derivatives, np.maximum(change[:-1], change[1:]) + corner + 2 * noise / steps[1:]


def _most_trusted(derivatives: np.ndarray, errors: np.ndarray) -> int:
    """The rung with the least error, among those that no smaller step contradicts.

    A derivative is a limit, so small steps have the last word: seen from far enough away, every
    bounded function is convincingly flat.
    """
    apart = abs(derivatives[:, None] - derivatives) > errors[:, None] + 3 * errors
    contradicted = np.triu(apart).any(axis=1)
    return int(np.argmin(np.where(contradicted | np.isnan(errors), np.inf, errors)))


def _obstacle(steps: np.ndarray, right: np.ndarray, left: np.ndarray, noise: float) -> Status:
    """Why no derivative could be found, judged on the smallest steps above the noise."""
    rise, gap = np.maximum(abs(right), abs(left)) * steps, abs(right - left)
    if noise > 1e-6 * rise.max():
        return "round-off"
    clear = np.flatnonzero(rise > 100 * noise)
    if len(clear) > 1 and rise[clear[-1]] > 0.8 * rise[clear[-2]]:
        return "jump"
    clear = np.flatnonzero(gap * steps > 100 * noise)
    if len(clear) > 1 and gap[clear[-1]] > 0.5 * gap[clear[-2]]:
        return "kink"
    steeper = rise[-1] > 100 * noise and rise[-1] / steps[-1] > 1.1 * rise[-2] / steps[-2]
    return "kink" if steeper else "round-off"  # a vertical tangent, as the cube root's at 0
