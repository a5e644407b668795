"""Every value and every true adjoint of a program, to look a hand-written one up among them.

The interpreter runs the gradient once. The steps of the backward sweep say which of its variables
are adjoints, and of what.
"""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ...autodiff.modules import adjoint_module, with_result_like
from ...autodiff.steps import AdjointStep
from ...ir.interpreter import Interpreter
from ...ir.module import Module
from ...ir.names import is_temporary
from ...ir.nodes import Binding, Const, Var
from ...ir.record import Log, recording
from ..compare import Comparison
from ..variants import bindings_of
from .sketches import fit, is_floats, sketch

MOST_VALUES = 200_000
MOST_ROWS = 64  # of an array whose rows are kept too, for a function that takes one at a time


class Role(IntEnum):
    ADJOINT = 0
    CONTRIBUTION = 1  # one of several that add up to an adjoint
    VALUE = 2  # of the forward pass
    STEP = 3  # a derivative on the way to an adjoint


class Match(NamedTuple):
    role: Role
    subject: str  # in the user's words
    factor: float = 1.0

    @property
    def is_adjoint(self) -> bool:
        return self.role < Role.VALUE


class _Enough(Exception):
    pass


class TrueAdjoints:
    def __init__(self, whole: Comparison, args: Sequence[Any], tolerance: float) -> None:
        self.tolerance, self.count = tolerance, 0
        self.known: dict[int, list[tuple[Match, np.ndarray]]] = defaultdict(list)  # by size
        self.names: dict[str, tuple[int, ...]] = {}  # the forward variables, with their shapes
        with recording(log := Log()):
            fixed = with_result_like(whole.module, whole.runner.result)
            adjoint = adjoint_module(fixed, whole.wrt, whole.seeded, whole.masks)
        steps = [r.detail for r in log.rewrites if isinstance(r.detail, AdjointStep)]
        self.roles = _roles(steps, whole.module)
        for atom in self.roles.keys() - {x for x in self.roles if isinstance(x, Var)}:
            self.add(self.roles[atom], atom.value)
        for param, x in zip(adjoint.main.params, args):
            self.keep(param, x, is_forward=True)
        with np.errstate(all="ignore"), contextlib.suppress(_Enough):
            Interpreter(adjoint, self.observe).call(adjoint.main, list(args))
        self.tables = {n: np.array([s for _, s in rows]) for n, rows in self.known.items()}

    def observe(self, binding: Binding, env: dict, _: object) -> None:
        for var in binding.results:
            self.keep(var, env[var], binding.origin.adjoint_of is None)
        if self.count > MOST_VALUES:
            raise _Enough

    def keep(self, var: Var, x: Any, is_forward: bool) -> None:
        if not is_floats(x):
            return
        if is_forward and not is_temporary(var.name):
            self.names[str(var.name)] = np.shape(x)
        match = self.roles.get(var, Match(Role.VALUE if is_forward else Role.STEP, ""))
        self.add(match, x)
        for row in x if np.ndim(x) and 1 < len(x) <= MOST_ROWS else ():
            self.add(match, row)

    def add(self, match: Match, x: Any) -> None:
        self.count += 1
        self.known[np.size(x)].append((match, sketch(x)))

    def find(
        self,
        shape: tuple[int, ...],
        sketches: Sequence[np.ndarray],
        among: Sequence[float] | None = None,
    ) -> Match | None:
        """The best match: an equal value, or else a multiple of an adjoint, by one of `among`."""
        size, found = int(np.prod(shape)), []
        for own in sketches if size in self.tables else ():
            factors = fit(self.tables[size], own, self.tolerance)
            is_equal = abs(factors - 1) < self.tolerance
            if size == 1:  # Any two numbers have a ratio.
                factors[~is_equal & ~(abs(factors + 1) < self.tolerance)] = np.nan
            for k in np.flatnonzero(np.isfinite(factors))[:1000]:
                match = self.known[size][k][0]
                if is_equal[k] or match.is_adjoint:
                    found.append(match._replace(factor=1.0 if is_equal[k] else float(factors[k])))
        if among is not None:
            found = [m for m in found if np.isclose(m.factor, among, 1e-3, 0).any()]
        # Of several multiples, the last is the nearest to what the line was meant to give.
        return min(reversed(found), key=lambda m: (m.factor != 1, m.role), default=None)


def _roles(steps: list[AdjointStep], module: Module) -> dict[Any, Match]:
    """What each atom of the adjoint program is, if the sweep gave it to some variable."""
    makers = {var: binding for binding in bindings_of(module) for var in binding.results}
    steps = [s for s in steps if s.target and isinstance(s.outcome, (Var, Const))]
    last = {step.target: step for step in steps}
    sums = Counter(step.target for step in steps if step.kind == "accumulate")
    ranks: dict[Any, tuple[Role, bool]] = {}
    roles: dict[Any, Match] = {}
    for step in steps:
        assert step.target is not None
        is_whole = last[step.target] is step or not sums[step.target]
        role = Role.ADJOINT if is_whole else Role.CONTRIBUTION
        # The same array may be several adjoints. That of a variable with a name says the most.
        rank = role, is_temporary(step.target.name) or last[step.target] is not step
        if step.outcome not in ranks or rank < ranks[step.outcome]:
            ranks[step.outcome] = rank
            roles[step.outcome] = Match(role, _words(step.target, makers.get(step.target)))
    return roles


def _words(var: Var, maker: Binding | None) -> str:
    """A variable as the source has it: a name is made unique by the printer, as in `h_2`."""
    if maker is None or not maker.origin.stack:
        return str(var.name)
    place = maker.origin.stack[-1]
    written = " ".join(place.lines).partition("=")[0].strip()
    stem = str(var.name).rstrip("0123456789").rstrip("_")
    is_assigned = not is_temporary(var.name) and stem in written and "=" in place.lines[0]
    return (
        written if is_assigned and "," not in written and written[-1] not in "+-*/" else place.text
    )
