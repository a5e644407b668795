"""A call of one of SciPy's solvers, with the options that the user gave."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..errors import DomainError

RightHandSide = Callable[[float, np.ndarray], np.ndarray]
RTOL, ATOL = 1e-10, 1e-12  # for a derivative, which a solver's usual tolerances would leave rough
LARGE = 1000  # states, from which LSODA's dense Jacobian costs too much memory
MAX_STEPS = 100_000  # between two times, for a derivative


class Unsolved(DomainError):
    """The solver gave up."""


def _unsolved(message: str) -> Unsolved:
    advice = "The solution may blow up, or the right-hand side may give a NaN."
    return Unsolved(f"the differential equation could not be solved: {message}", advice)


def with_ends(y0: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A row for each time, from the columns that `solve_ivp` gives. Nothing reads the two ends."""
    rows = np.reshape(np.transpose(y), (len(t) - 2, len(y0)))
    return np.vstack([y0, rows, rows[-1] if len(rows) else y0])


class Solver(NamedTuple):
    """`solve_ivp` with a method, or else `odeint`.

    The times start with that of the first state. For `solve_ivp` they stop with the end of the
    span. Those between are its "t_eval", the "steps" that it took before, or where its "dense"
    output is read, or any at which a "precise" solution is wanted.
    """

    method: str | None
    options: tuple[tuple[str, Any], ...]
    times: str = "t_eval"

    def solve(self, f: RightHandSide, y0: np.ndarray, t: np.ndarray) -> np.ndarray:
        if self.times == "precise":
            return self.solve_precisely(f, y0, t)
        if self.method is None:
            return self._odeint(f, y0, t)
        if self.times == "t_eval":
            y = self.integrate(f, t[0], t[-1], y0, t_eval=t[1:-1]).y
        elif self.times == "dense":
            y = self.integrate(f, t[0], t[-1], y0, dense_output=True).sol(t)[:, 1:-1]
        else:
            y = self.integrate(f, t[0], t[-1], y0).y
        return with_ends(y0, t, y)

    def _odeint(self, f: RightHandSide, y0: np.ndarray, t: np.ndarray) -> np.ndarray:
        from scipy.integrate import odeint

        if not y0.size or len(t) < 2 or (t == t[0]).all():
            return np.tile(y0, (len(t), 1))
        y, report = odeint(f, y0.copy(), t, tfirst=True, full_output=True, **dict(self.options))
        if report["message"] != "Integration successful.":
            raise _unsolved(report["message"])
        return y

    def integrate(
        self, f: RightHandSide, start: float, end: float, y0: np.ndarray, **more: Any
    ) -> Any:
        from scipy.integrate import solve_ivp

        if not np.isfinite(f(start, y0)).all():  # on which `solve_ivp` may never return
            raise _unsolved("its right-hand side is not finite at the start")
        found = solve_ivp(f, (start, end), y0.copy(), self.method, **dict(self.options), **more)
        if not found.success:
            raise _unsolved(found.message)
        return found

    def precise(self, size: int) -> Solver:
        """The `solve_ivp` for the derivatives of a system of this size."""
        given = dict(self.options)
        options = {
            "rtol": min(RTOL, np.min(given.get("rtol") or RTOL)),
            "atol": min(ATOL, np.min(given.get("atol") or ATOL)),
            "max_step": given.get("max_step") or given.get("hmax") or np.inf,
        }
        method = self.method if self.method and size > LARGE else "LSODA"
        return Solver(method, tuple(options.items()))

    def solve_precisely(self, f: RightHandSide, y0: np.ndarray, t: np.ndarray) -> np.ndarray:
        solver = self.precise(y0.size)
        if solver.method != "LSODA":
            return solver.integrate(f, t[0], t[-1], y0, dense_output=True).sol(t).T
        # The same method, without a step of Python for each of its own.
        options = dict(solver.options)
        longest = options.pop("max_step")
        options |= {"hmax": 0.0 if np.isinf(longest) else longest, "mxstep": MAX_STEPS}
        options["tcrit"] = t[-1:] if self.method else dict(self.options).get("tcrit")
        return Solver(None, tuple(options.items())).solve(f, y0, t)
