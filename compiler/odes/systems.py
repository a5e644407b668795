"""A right-hand side as a module of its own, and the derivatives of its solution.

    def rhs(rate, t, y): return -rate * y

All that the user's function reads from around it becomes a parameter. Every derivative is again a
solution or an adjoint, of the system with its tangent beside it, so there is no highest order.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..autodiff.activity import downstream
from ..autodiff.leaves import Masked
from ..autodiff.staged import pull, push, trace_call
from ..errors import UnsupportedError
from ..ir.builder import Builder, current
from ..ir.module import Module, interface_of
from ..ir.names import settle_names
from ..ir.nodes import Block, Function, Var
from ..ir.polynomials import Size, Symbol, size_of
from ..ir.record import recording
from ..ir.signatures import all_sizes, solve_symbols
from ..ir.structured import callees, reachable, repeat, trace
from ..ir.substitute import Substitution, splice
from ..ir.types import FLOAT, Tensor
from ..ir.value import Value
from ..ops.algorithms.odes import ode, ode_adjoint
from ..ops.externals import has_ordered
from ..pipeline import build
from . import sensitivities
from .solvers import RightHandSide, Solver, with_ends


def system_of(
    f: Callable[[Value, Value], Value], size: Size, solver: Solver
) -> tuple[System, list[Value]]:
    """Traces `f(t, y)`. Gives its system, and the values of that one's parameters."""
    builder = current()
    block = trace([Var(FLOAT, "t"), Var(Tensor((size,), float), "y")], lambda t, y: [f(t, y)])
    if has_ordered(block, builder.functions):
        problem = "the right-hand side of a differential equation cannot draw, print or call out"
        raise UnsupportedError(problem, "The solver decides how often it runs.")
    captured = [b for b in block.bindings if b.op is ops.constant and b.attrs["data"].external]
    for binding in captured:
        builder.append(binding)
    block = Block(
        block.params, tuple(b for b in block.bindings if b not in captured), block.results
    )
    # An empty array for each symbol tells the module its value.
    shapes = [ops.zeros((size_of(x), 0), bool) for x in block.reads if isinstance(x, Symbol)]
    variables = [x for x in block.reads if isinstance(x, Var)]
    copy = Substitution(fresh=True)
    params = [*(Var(x.type) for x in shapes), *map(copy.define, variables)]
    block = copy.block(block)
    whole = Block((*params, *block.params), block.bindings, block.results)
    return System(_module(whole), solver), [*shapes, *map(Value, variables)]


def _module(block: Block) -> Module:
    functions = current().functions
    main = settle_names(Function(current().function_name("rhs"), block))
    needed = {name: functions[name] for name in sorted(reachable(functions, callees(main)))}
    return Module(needed | {main.name: main}, main.name, interface_of(main))


def _halves(x: Value, size: Size) -> list[Value]:
    return [ops.conform(part, (*x.shape[:-1], size)) for part in (x[..., :size], x[..., size:])]


def _contents(*operands: Any) -> list[Any]:
    return [(x.shape, x.tobytes()) for x in map(np.asarray, operands)]


class System:
    """Its module takes the parameters, the time and the state. A tangent system has a `base`."""

    latest: tuple[list[Any], Any] | None = None  # a problem, and SciPy's steps through it

    def __init__(self, module: Module, solver: Solver, base: System | None = None) -> None:
        self.module, self.solver, self.base = module, solver, base
        self.__name__ = "SYSTEM"  # in a module's text
        self.types = [x.type for x in module.main.params[:-2]]
        self.are_floats = [x.is_float for x in self.types]

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in ("native", "latest")}

    # At run time.

    @functools.cached_property
    def native(self) -> Any:
        return build(self.module)

    def rhs(self, parameters: Sequence[Any]) -> RightHandSide:
        arrays = (np.asarray(x, type_.dtype) for x, type_ in zip(parameters, self.types))
        given = [x.item() if type_.weak else x[()] for x, type_ in zip(arrays, self.types)]
        native = self.native
        return lambda t, y: native(*given, float(t), y)

    def solve(self, y0: np.ndarray, t: np.ndarray, parameters: Sequence[Any]) -> np.ndarray:
        if self.base is None and self.solver.times == "steps":
            found, self.latest = self.steps_taken(y0, t[[0, -1]], parameters), None
            return with_ends(y0, t, found.y)
        if self.base is None:
            return self.solver.solve(self.rhs(parameters), y0, t)
        count, (start, dy0) = len(self.base.types), np.split(y0, 2)
        tangents = [dy0, *parameters[count:]]
        return sensitivities.tangent(self.base, start, t, parameters[:count], tangents)

    def take_steps(self, y0: np.ndarray, span: np.ndarray, parameters: Sequence[Any]) -> Any:
        """A program asks for the number of steps, then for their times, then for the states. The
        first question solves the equation, and the solution is kept until the last."""
        found = self.solver.integrate(self.rhs(parameters), span[0], span[1], y0)
        self.latest = _contents(y0, span, *parameters), found
        return found

    def steps_taken(self, y0: np.ndarray, span: np.ndarray, parameters: Sequence[Any]) -> Any:
        latest = self.latest  # another thread, or another example of a batch, may have replaced it
        if latest and latest[0] == _contents(y0, span, *parameters):
            return latest[1]
        return self.take_steps(y0, span, parameters)

    def solve_adjoint(self, g: Any, y0: Any, t: Any, parameters: Sequence[Any]) -> list[Any]:
        return sensitivities.adjoint(self, g, y0, t, parameters)

    @functools.cached_property
    def may_jump(self) -> bool:
        """Whether something that has no derivative, such as a comparison, reads a varied value."""
        for function in self.module.functions.values():
            time = function.params[-2:-1] if function is self.module.main else ()
            varied = downstream(function.body, [x for x in function.params if x not in time])
            for binding in function.body.walk():
                reads = not binding.blocks and not varied.isdisjoint(binding.operands)
                if reads and not varied.issuperset(binding.results):
                    return True
        return False

    # The systems that are derived from it, each with a second state beside the first.

    def _emit(self, parameters: Sequence[Value], t: Value, y: Value) -> Value:
        for name, function in self.module.functions.items():
            if name != self.module.entry:
                current().functions.setdefault(name, function)
        body, args = self.module.main.body, [*parameters, ops.weaken(t), y]
        expected, given = (all_sizes(x.type for x in side) for side in (body.params, args))
        return splice(body, args, solve_symbols(expected, given, {}))[0]

    def _doubled(self, body: Callable[..., list[Value]], with_tangents: bool) -> Module:
        """`body` gets the traced call, by the state and the float parameters, and their seeds."""
        *params, t, y = map(Substitution(fresh=True).define, self.module.main.params)
        floats, (size,) = list(itertools.compress(params, self.are_floats)), y.type.shape
        tangents = [Var(Tensor(x.type.shape, x.type.dtype)) for x in floats if with_tangents]

        def rhs(point: list[Value]) -> Value:
            moved = dict(zip(floats, point[1:]))
            return self._emit([moved.get(x, Value(x)) for x in params], Value(t), point[0])

        def both(*given: Value) -> list[Value]:
            first, second = _halves(given[-1], size)
            traced = trace_call(rhs, [first, *map(Value, floats)])
            parts = body(traced, [Masked(x) for x in (second, *map(Value, tangents))])
            return [np.concatenate([np.ravel(x) for x in parts], dtype=float)]

        with Builder(), recording(None):
            return _module(
                trace([*params, *tangents, t, Var(Tensor((2 * size,), float), "y")], both)
            )

    @functools.cached_property
    def tangent(self) -> System:
        return System(self._doubled(lambda *args: list(push(*args)), True), self.solver, self)

    @functools.cached_property
    def transpose(self) -> System:
        """The second state times the Jacobian of the right-hand side. It is never solved."""
        module = self._doubled(lambda traced, seeds: pull(traced, lambda: seeds)[2], False)
        return System(module, self.solver)

    # The rules.

    def contribution(self, position: int, g: Value, y: Value, *operands: Value) -> Value:
        _ = self.tangent, self.transpose  # now, under the registered rules that hold now
        _, t, *parameters = operands
        gradients = ode_adjoint(g, *operands, system=self)
        if position != 1:
            return gradients[position and sum(self.are_floats[: position - 1])]

        def at_time(i: Value, out: Value) -> list[Value]:
            """A later time has a later state, and a later start is an earlier first state."""
            adjoint = g[i] - np.where(i == 0, gradients[0], 0)
            return [ops.assign(out, i, adjoint @ self._emit(parameters, t[i], y[i]))]

        return repeat(t.shape[0], [ops.zeros(t.shape, t.dtype)], at_time)[0]

    def contribution_of_adjoint(
        self,
        position: int,
        tangents: list[Value],
        g: Value,
        y0: Value,
        t: Value,
        *parameters: Value,
    ) -> Value:
        """The adjoint's results times `tangents` are `g` times the solution's tangent."""
        operands = np.concatenate([y0, tangents[0]]), t, *parameters, *tangents[1:]
        both = ode(*operands, system=self.tangent)
        if position == 0:
            return _halves(both, y0.shape[0])[1]
        seed = np.concatenate([np.zeros_like(g), g], 1)
        found = self.tangent.contribution(position - 1, seed, both, *operands)
        return _halves(found, y0.shape[0])[0] if position == 1 else found
