"""`odeint` and `solve_ivp` with SciPy's arguments."""

from __future__ import annotations

import dataclasses
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..errors import ShapeError, UnsupportedError
from ..ir.builder import Hooks
from ..ir.types import INT, Tensor
from ..ir.value import CALLS_BACK, Value, implements
from ..library.arguments import asarray, choose_from, expect_ndim, is_plain, known
from ..library.arguments import stack as stacked
from ..ops.algorithms.odes import ode
from ..ops.externals import call_external, named
from .solvers import Solver
from .systems import System, system_of

METHODS = ("RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA")
OF_ODEINT = "ml mu rtol atol tcrit h0 hmax hmin mxstep mxhnil mxordn mxords".split()  # noqa: SIM905
OF_SOLVE_IVP = ("first_step", "max_step", "min_step", "rtol", "atol", "lband", "uband")
HINTS = ("Dfun", "col_deriv", "jac", "jac_sparsity")  # they only save the solver some work


class OdeResult(NamedTuple):
    """What `solve_ivp` gives. A failure is an error, so it always tells of success."""

    t: Any
    y: Any
    sol: DenseOutput | None
    success: bool = True
    status: int = 0
    message: str = "The solver successfully reached the end of the integration interval."

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else tuple.__getitem__(self, key)


def _options(given: dict[str, Any], taken: Any) -> tuple[tuple[str, Any], ...]:
    options = []
    for name, x in given.items():
        if x is None or x is False or name in HINTS:
            continue
        if name not in taken:
            advice = "Give the times at which you need the state, and look at it afterwards."
            raise UnsupportedError(
                f"`{name}=` is not supported for a differential equation", advice
            )
        if not is_plain(known(x)):
            raise UnsupportedError(f"`{name}=` must be known when compiling")
        options.append((name, known(x)))
    return tuple(options)


def _system(rhs: Any, y0: Value, solver: Solver) -> tuple[System, list[Value]]:
    def checked(t: Value, y: Value) -> Value:
        out = rhs(t, y)
        if isinstance(out, (list, tuple)):  # of numbers, or of arrays of one
            out = stacked([np.reshape(x, ()) if x.size == 1 else x for x in map(asarray, out)])
        out = asarray(out, float)
        if not out.ndim and solver.method:  # `solve_ivp` broadcasts it
            return np.broadcast_to(out, y.shape)
        if out.ndim > 1 or ops.checks.plainly_differ(out.size, y.size):
            raise ShapeError(f"the right-hand side gives {out.type} for a state of {y.type}")
        return ops.conform(np.atleast_1d(out), y.shape)

    return system_of(checked, y0.shape[0], solver)


def odeint(
    func: Any, y0: Any, t: Any, args: Any = (), *, tfirst: Any = False, **more: Any
) -> Value:
    if not isinstance(args, tuple):
        raise ShapeError("`args` must be a tuple", "Write `args=(x,)`, with the comma.")
    y0, t = (expect_ndim(np.atleast_1d(asarray(x, float)), 1, 1) for x in (y0, t))
    steps = np.diff(t)
    problem = "the times must rise or fall throughout"
    ops.require(np.all(steps >= 0) | np.all(steps <= 0), problem, error="value")

    def rhs(t: Value, y: Value) -> Any:
        return Hooks.invoke(func, *((t, y) if tfirst else (y, t)), *args)

    system, parameters = _system(rhs, y0, Solver(None, _options(more, OF_ODEINT)))
    return ode(y0, t, *parameters, system=system)


@named("ode_steps")
def _step_count(y0: np.ndarray, span: np.ndarray, *parameters: Any, system: System) -> int:
    return len(system.take_steps(y0, span, parameters).t)


@named("ode_times")
def _step_times(y0: np.ndarray, span: np.ndarray, *parameters: Any, system: System) -> np.ndarray:
    return system.steps_taken(y0, span, parameters).t


def _own_times(y0: Value, span: Value, parameters: list[Value], system: System) -> Value:
    """Where the solver steps. Only the two ends vary, so each state is one at a fixed time."""
    operands = [ops.stop_gradient(x) if x.type.is_float else x for x in (y0, span, *parameters)]
    (count,) = call_external(_step_count, [INT], *operands, system=system)
    size = ops.as_extent(count)
    (t,) = call_external(_step_times, [Tensor((size,), float)], *operands, system=system)
    place = ops.iota(size=size)
    return np.where(place == 0, span[0], np.where(place == count - 1, span[1], t))


def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: str = "RK45",
    t_eval: Any = None,
    dense_output: Any = False,
    *,
    args: Any = None,
    **more: Any,
) -> OdeResult:
    choose_from("method", method, METHODS)
    y0, span = expect_ndim(asarray(y0, float), 1, 1), ops.conform(asarray(t_span, float), (2,))
    solver = Solver(method, _options(more, OF_SOLVE_IVP), "steps" if t_eval is None else "t_eval")
    args = () if args is None else args
    system, parameters = _system(lambda t, y: Hooks.invoke(fun, t, y, *args), y0, solver)
    if t_eval is None:
        t = _own_times(y0, span, parameters, system)
    else:
        t = expect_ndim(asarray(t_eval), 1, 1)
    dense = System(system.module, solver._replace(times="dense"))
    sol = DenseOutput(dense, y0, span, parameters) if dense_output else None
    problem = "`t_eval` must lie within `t_span`, and in its order"
    return OdeResult(t, _states(system, y0, span, parameters, t, problem), sol)


def _states(
    system: System, y0: Value, span: Value, parameters: list[Value], t: Value, problem: str
) -> Value:
    times = np.concatenate([span[:1], t, span[1:]])
    ops.require(np.all(np.diff(times) * np.sign(span[1] - span[0]) >= 0), problem, error="value")
    return ops.conform(ode(y0, times, *parameters, system=system)[1:-1], (*t.shape, *y0.shape)).T


@dataclasses.dataclass
class DenseOutput:
    """The `sol` of a result. Each call solves the equation again."""

    system: System
    y0: Value
    span: Value
    parameters: list[Value]

    def __call__(self, t: Any) -> Value:
        given, span = expect_ndim(asarray(t, float), 0, 1), asarray(self.span)
        times = np.atleast_1d(given)
        order = np.argsort(times * np.sign(span[1] - span[0]))
        problem = "the dense output is read outside `t_span`"
        y = _states(self.system, asarray(self.y0), span, self.parameters, times[order], problem)
        return y[:, np.argsort(order)] if given.ndim else y[:, 0]


def register(integrate: ModuleType) -> None:
    for staged in (odeint, solve_ivp):
        implements(getattr(integrate, staged.__name__))(staged)
        CALLS_BACK.add(getattr(integrate, staged.__name__))
