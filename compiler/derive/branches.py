"""A side of a branch assigns its result where it computes it.

if size > limit:                          if size > limit:
    g_1 = g * limit / size                    g_2 = g * limit / size
    g_2 = g_1
"""

from __future__ import annotations

from typing import Any

from ..ir.types import INT
from ..text.expressions import Expr, leaf
from .program import Assign, Nest, Unit


def assign_results_at_once(unit: Unit) -> None:
    becomes: dict[Any, Any] = {}
    nests = [line for line in unit.lines() if isinstance(line, Nest) and line.kind == "if"]
    for nest in nests:
        for side in nest.bodies:
            own = {x for line in side for x in _given_once(line) if x.type != INT}  # no size
            for move in [x for x in side if isinstance(x, Assign) and x.is_move]:
                source, (target, *others) = move.value.atom, move.targets
                is_result = target in nest.results and not others
                if is_result and source in own and source.type == target.type:
                    own.remove(source)
                    side.remove(move)
                    becomes[source] = target

    def final(var: Any) -> Any:
        return final(becomes[var]) if var in becomes else var

    def renamed(e: Expr) -> Expr | None:
        return leaf(final(e.atom)) if e.atom in becomes else None

    for line in unit.lines():
        line.targets = tuple(map(final, line.targets))
        line.values = tuple([e.replaced(renamed) for e in line.values])
        if isinstance(line, Nest):
            line.results = tuple(map(final, line.results))
    for source, target in becomes.items():
        if target not in unit.hints and target not in unit.owners:
            unit.name_after(target, source)
    unit.owners = {var: final(owner) for var, owner in unit.owners.items()}


def _given_once(line: Assign | Nest) -> tuple[Any, ...]:
    """What a loop carries changes again, and a backward loop may need it apart."""
    if isinstance(line, Nest):
        return line.results if line.kind == "if" else ()
    return line.targets if line.is_equation or line.unpacks else ()
