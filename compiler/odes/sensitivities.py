"""The derivatives of a solution by its first state and its parameters, found at run time.

    forward      dy' = df/dy @ dy + df/dp @ dp        one solve for each varied number
    backward     -a' = a @ df/dy                      one for each interval, and  ∫ a @ df/dp

Going backward, the state is read from a stored solution: solving it backward too would blow up for
any system that forgets its start. Neither way sees a jump of the right-hand side that depends on
the state or a parameter. Where there may be one, differences are taken too, and a derivative that
they contradict is NaN.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .solvers import Unsolved

if TYPE_CHECKING:
    from .systems import System

STEP, DISAGREEMENT = 1e-4, 1e-3  # of the differences, both relative


def tangent(
    system: System,
    y0: np.ndarray,
    t: np.ndarray,
    parameters: Sequence[Any],
    tangents: Sequence[Any],
) -> np.ndarray:
    """The solution, and its tangent, given those of the state and the float parameters."""
    rhs = system.tangent.rhs([*parameters, *tangents[1:]])
    try:
        both = system.solver.solve_precisely(rhs, np.concatenate([y0, tangents[0]]), t)
        dy = both[:, len(y0) :]
        if system.may_jump and not _agrees(system, y0, t, parameters, tangents, dy):
            dy[...] = np.nan
    except Unsolved:  # an infinite derivative, perhaps by a parameter that nobody asks about
        return np.full((len(t), 2 * len(y0)), np.nan)
    return both


def _agrees(
    system: System, y0: Any, t: Any, parameters: Sequence[Any], tangents: Sequence[Any], dy: Any
) -> bool:
    points = [y0, *itertools.compress(parameters, system.are_floats)]
    x, dx = (np.concatenate([np.ravel(part) for part in parts]) for parts in (points, tangents))
    if not dx.any():
        return True
    h = STEP * (np.max(abs(x[dx != 0])) or 1) / np.max(abs(dx))

    def solved(step: float) -> np.ndarray:
        start, *floats = (x + step * dx for x, dx in zip(points, tangents))
        moved = [floats.pop(0) if f else x for x, f in zip(parameters, system.are_floats)]
        return system.solver.solve_precisely(system.rhs(moved), start, t)

    after, before = solved(h), solved(-h)
    noise = 1e-8 * np.max(abs(after), initial=0) / h
    allowed = DISAGREEMENT * np.max(abs(dy), initial=0) + noise
    return bool(np.all(abs((after - before) / (2 * h) - dy) <= allowed))


def adjoint(
    system: System, g: np.ndarray, y0: np.ndarray, t: np.ndarray, parameters: Sequence[Any]
) -> list[Any]:
    points = [np.asarray(x) for x in (y0, *itertools.compress(parameters, system.are_floats))]
    gradients = [np.zeros_like(x) for x in points]

    def along(position: int, direction: np.ndarray) -> float:
        tangents = [np.zeros_like(x) for x in points]
        tangents[position][...] = direction.reshape(points[position].shape)
        return np.sum(g * tangent(system, y0, t, parameters, tangents)[:, len(y0) :])

    if not g.any():
        return gradients
    # An interval backward costs about as much as two whole solves forward.
    if sum(x.size for x in points) <= 2 * len(t) + 8:
        for position, out in enumerate(gradients):
            for k in range(out.size):
                out.flat[k] = along(position, np.arange(out.size) == k)
        return gradients
    totals = _backward(system, g, y0, t, parameters, sum(x.size for x in points[1:]))
    for position, out in enumerate(gradients):
        out.flat, totals = totals[: out.size], totals[out.size :]
        if system.may_jump and np.isnan(along(position, np.cos(np.arange(out.size)))):
            out[...] = np.nan
    return gradients


def _backward(
    system: System, g: np.ndarray, y0: Any, t: Any, parameters: Sequence[Any], count: int
) -> np.ndarray:
    """All the gradients in one vector. The parameters have `count` numbers."""
    from scipy.integrate import quad_vec

    solver, scale = system.solver.precise(len(y0)), np.max(abs(g))
    if not np.isfinite(scale):
        return np.full(len(y0) + count, np.nan)
    y = solver.integrate(system.rhs(parameters), t[0], t[-1], y0, dense_output=True).sol
    products = system.transpose.rhs(parameters)

    def at(time: float, a: np.ndarray) -> np.ndarray:
        return products(time, np.concatenate([y(time), a]))

    a, total = np.zeros(len(y0)), np.zeros(count)
    for i in range(len(t) - 1, 0, -1):
        a = a + g[i] / scale
        if t[i] != t[i - 1] and a.any():
            rhs = lambda time, a: -at(time, a)[: len(a)]  # noqa: E731
            back = solver.integrate(rhs, t[i], t[i - 1], a, dense_output=True)
            if count:
                rate = lambda time, back=back: at(time, back.sol(time))[len(y0) :]  # noqa: E731
                total += quad_vec(rate, t[i - 1], t[i], epsabs=1e-14, epsrel=1e-8, limit=500)[0]
            a = back.y[:, -1]
    return np.concatenate([a * scale + g[0], total * scale])
