"""The formulas on a row of the ladder: what its statements do to the derivatives.

Those of reverse mode are `derive`'s. Those of forward mode are the rules of a statement's
operations, put into each other.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from compiler import ops
from compiler.tooling.ir import COMPUTE, Binding, Var, is_differentiable, type_of
from compiler.tooling.sweeps import Frame, Move, Sweep, rule_of
from compiler.tooling.text import Expr, Formula, leaf

from .ladder import Row
from .replay import Replay

LONGEST_PART = 12  # operations of a temporary's tangent, for it to be written in its reader's place


def formulas_of(run: Replay, row: Row) -> list[Formula]:
    """In the order of the sweep. An operation has none here: its rules are on its cards."""
    if not row.pages or row.first is None or row.kind == "run":
        return []
    sweep, roots = run.sweep, list(_statements(run.sweep, row))
    if sweep.mode == "reverse":
        return [x for frame, root in roots for x in _adjoints(run, frame, root)]
    moves = (run.ladder.rules[frame, root.id] for frame, root in reversed(roots))
    return [formula for own in moves if own for formula in _tangents(sweep, own)]


def _statements(sweep: Sweep, row: Row) -> Iterator[tuple[Frame, Binding]]:
    """The binding that ends each, from the last to the first. What a loop repeats is given once."""
    seen = set()
    for frame, binding in _backwards(row.frame, row.bindings):
        place = row.kind == "loop" and binding.origin.stack
        if sweep.words.statement_of(binding) == binding.id and not (place and place in seen):
            seen.add(place)
            yield frame, binding


def _backwards(frame: Frame, bindings: Sequence[Binding]) -> Iterator[tuple[Frame, Binding]]:
    """A loop stands for its first iteration, and a branch for the side that ran."""
    for binding in reversed(bindings):
        yield frame, binding
        for inner in frame.inside(binding)[:1] if binding.blocks else ():
            yield from _backwards(inner, inner.block.bindings)


def _adjoints(run: Replay, frame: Frame, root: Binding) -> list[Formula]:
    """A kernel's adjoint is loops, which no row has room for. The cards of its rules have them."""
    bindings = run.sweep.words.statements[root.id].of(root).bindings
    kernels = [binding for binding in bindings if binding.op is COMPUTE]
    if not kernels:
        return run.derivation.adjoints(root)
    names, own = run.sweep.names(root), {var for binding in bindings for var in binding.results}

    def adjoints(variables: Iterable[Var]) -> tuple[Expr, ...]:
        active = (x for x in dict.fromkeys(variables) if run.walker.get(frame, x) is not None)
        return tuple(leaf(Var(x.type, names.derivative(x))) for x in active)

    left = adjoints(var for binding in bindings for var in binding.uses if var not in own)
    callee = f"back_through_{_name_of(kernels[-1]) if kernels[-1] is root else 'this_line'}"
    right = Expr(ops.call, adjoints(root.results), {"callee": callee}, None)
    return [Formula(right, names, left, "+=")] if left and right.operands else []


def _tangents(sweep: Sweep, moves: list[Move]) -> Iterator[Formula]:
    names, found = sweep.names(moves[0].binding), dict[Any, Expr]()
    inlined, named = set[Any](), set[Any]()

    def tangent_of(x: Any, times: int = 1) -> Expr:
        if x in found and found[x].size * times**2 <= LONGEST_PART:
            inlined.add(x)
            return found[x]
        named.add(x)
        return leaf(Var(type_of(x), names.derivative(x)))

    for move in moves:
        assert move.binding is not None and move.target is not None
        rule, varied = rule_of(sweep, move), move.differentiated
        if rule and rule.expression:
            counts = Counter(x for binding in rule.block.bindings for x in binding.operands)
            given = {leaf(p): tangent_of(x, counts[p]) for p, x in zip(rule.block.params, varied)}
            term = rule.expression.replaced(given.get)
        else:
            varied = varied or [x for x in move.binding.uses if is_differentiable(x.type)]
            attrs = {"callee": f"tangent_of_{_name_of(move.binding)}"}
            term = Expr(ops.call, tuple(map(tangent_of, varied)), attrs, move.target.type)
        before = found.get(move.target)
        found[move.target] = _plus(before, term) if before else term
    for var, expression in found.items():
        if var in named or var not in inlined:
            yield names.equation(names.derivative(var), expression)


def _name_of(binding: Binding) -> str:
    composite = binding.blocks and (binding.origin.composite or "").rpartition(".")[2]
    return binding.attrs.get("callee") or composite or binding.op.name


def _plus(total: Expr, term: Expr) -> Expr:
    op, right = (ops.subtract, term.operands[0]) if term.op is ops.negative else (ops.add, term)
    return Expr(op, (total, right), {}, term.type)
