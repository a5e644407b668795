"""The solution of an ordinary differential equation, and its adjoint.

    y = ode_solution(y0, t, *parameters, system=f)       y[i] is the state at the time t[i]

The system holds the right-hand side, compiled, and knows how to solve and differentiate it. That
takes the whole compiler, so it is in `compiler/odes/`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.ir.op import Op, Trait
from compiler.ir.types import Tensor

from .delegation import calling


def ode_solution(y0: np.ndarray, t: np.ndarray, *parameters: Any, system: Any) -> np.ndarray:
    return system.solve(y0, t, parameters)


def ode_adjoint_of(g: np.ndarray, y0: np.ndarray, t: np.ndarray, *others: Any, system: Any) -> list:
    """The gradients of `np.sum(g * y)`, by the first state and by each float parameter."""
    return system.solve_adjoint(g, y0, t, others)


def _op(name: str, routine: Any, infer: Any, **parts: Any) -> Op:
    def show(show: Any, _: Any, *operands: str, system: Any) -> str:
        return f"{show.helper(routine.__name__)}({', '.join(operands)}, system={show(system)})"

    def call(*operands: Any, system: Any) -> Any:
        """An external call takes a single result bare, as from a system with no parameters."""
        found = routine(*operands, system=system)
        return found[0] if isinstance(found, list) and len(found) == 1 else found

    read = {routine.__name__: lambda *operands, system: op(*operands, system=system)}
    lower = calling(name, call, infer)
    op: Op = Op(
        name, infer, routine, show=show, read=read, lower=lower, traits=Trait.FINITE, **parts
    )
    return op


def by_the_sensitivities(position: int, g: Any, y: Any, *operands: Any, system: Any) -> Any:
    """How the solution moves is itself the solution of a differential equation."""
    return system.contribution(position, g, y, *operands)


def by_the_tangent_system(position: int, u: Any, _: Any, *operands: Any, system: Any) -> Any:
    """The adjoint is the transpose of the tangent, which solves a system of twice the size."""
    return system.contribution_of_adjoint(position, u, *operands)


ode = _op(
    "ode",
    ode_solution,
    lambda y0, t, *_, system: Tensor((*t.shape, *y0.shape), np.float64),
    vjp=by_the_sensitivities,
)

ode_adjoint = _op(
    "ode_adjoint",
    ode_adjoint_of,
    lambda g, y0, t, *others, system: [
        y0,
        *[Tensor(x.shape, x.dtype) for x in others if x.is_float],
    ],
    has_many_results=True,
    vjp=by_the_tangent_system,
)
