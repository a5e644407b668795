"""One move's rule as an expression in the source's own variables.

    lambda g, z, x: g * (1 - z * z)      →      h_adjoint * (1 - h * h)

The derived module holds this too, but on copies from a tape, and without what nothing read. So it
is taken from the record, which has each rule's bindings as they were emitted.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from compiler import ops
from compiler.autodiff.registry import registered
from compiler.ir.nodes import Atom, Binding, Block, Var, const, type_of
from compiler.ir.record import Rewrite
from compiler.ir.substitute import Substitution
from compiler.ir.types import Tensor
from compiler.rewrite.dead_code import remove_dead
from compiler.text.expressions import LARGEST, Expr, leaf

from .kernels import as_loops
from .names import Names
from .sweep import Sweep
from .walker import Move
from .working import run, worked_entry


@dataclass(frozen=True)
class Rule:
    block: Block  # its parameters stand for the move's inputs

    @cached_property
    def expression(self) -> Expr | None:
        """None if it has loops, or is too long to read."""
        parts: dict[Atom, Expr] = {}
        for binding in self.block.bindings:
            if binding.blocks or len(binding.results) > 1:
                return None
            operands = tuple(parts.get(x) or leaf(x) for x in binding.operands)
            for var in binding.results:
                parts[var] = Expr(binding.op, operands, binding.attrs, var.type)
        whole = parts.get(self.block.results[0]) or leaf(self.block.results[0])
        return whole if whole.size <= LARGEST else None

    def loops(self, names: Names, left: str) -> str:
        """Its kernels, if it has any."""
        read = {var: names(var) for var in self.block.reads}
        return as_loops(self.block, {**read, self.block.results[0]: left})

    def worked(self, values: Mapping[Any, Any]) -> tuple[str, str]:
        """Which entry of the result is worked out on these numbers, and the working."""
        env = run(self.block, values)
        return ("", "") if env is None else worked_entry(self.block, env)


def rule_of(sweep: Sweep, move: Move) -> Rule | None:
    """None if the move has no rule that can be written out."""
    if (key := (move.rewrite, tuple(move.operands))) not in sweep.memo:
        step = move.rewrite and move.rewrite.detail
        names = step and _inputs(sweep, move)
        sweep.memo[key] = Rule(_block(step, names)) if names else None
    return sweep.memo[key]


def _block(step: Any, names: list[str]) -> Block:
    given, operands, bindings, outcome = step.emitted
    params = tuple(map(Var, map(type_of, given), names))
    if step.kind == "accumulate":  # It is a sum, though it may have been made in place.
        total = (Var(params[0].type),)
        return Block(params, (Binding(total, ops.add, params, {}),), total)
    pairs = [*zip(given, params), *zip(operands, step.binding.operands)]
    if step.target in step.binding.results:  # in forward mode
        plain = dict(pairs)
        pairs += [(var, plain.get(x, x)) for var, x in _dressing(step.binding, bindings)]
    own = {id(old): new for old, new in pairs}  # by identity: a seed of 1 is not the rule's own 1
    renaming = Substitution({old: new for old, new in pairs if isinstance(old, Var)})
    named = (replace(b, operands=tuple(own.get(id(x), x) for x in b.operands)) for b in bindings)
    result = const(0.0) if outcome is None else own.get(id(outcome), outcome)
    block = Block(params, tuple(map(renaming.binding, named)), (result,))
    return remove_dead(block, lambda _: False)


def _dressing(forward: Binding, bindings: Sequence[Binding]) -> list[tuple[Var, Atom]]:
    """What forward mode makes of a rule's outcome: it fits its shape, or masks a product."""
    if forward.op.kind == "elementwise":
        return [(b.result, b.operands[0]) for b in bindings[-1:] if b.op is ops.broadcast_to]
    terms = {b.result for b in bindings if b.op is forward.op and b.op.pattern == "product"}
    return [(b.result, x) for b in bindings if b.op is ops.where for x in b.operands if x in terms]


def _inputs(sweep: Sweep, move: Move) -> list[str]:
    """What the derivatives that go into a move are called. No names, unless each is one tensor."""
    step = move.rewrite.detail  # type: ignore[union-attr]
    binding, names = step.binding, sweep.names(step.binding)
    if move.kind in ("cast", "unbroadcast", "accumulate"):
        return [names.derivative(step.target)] * (move.kind == "accumulate") + ["contribution"]
    if move.kind != "rule" or not move.operands or binding.op.has_many_results:
        return []
    if sweep.mode == "reverse":
        has_rule, given = binding.op.vjp or "rule" in binding.attrs, binding.results
    else:
        has_rule, given = binding.op.kind, move.differentiated
    is_plain = all(isinstance(type_of(x), Tensor) for x in (step.target, *binding.results, *given))
    is_whole = len(given) == len(step.inputs) and None not in step.emitted.inputs
    return list(map(names.derivative, given)) if has_rule and is_plain and is_whole else []


def rule_source(binding: Binding) -> str:
    """The gradient rules of a binding, as they are written."""
    rules: Any = registered().get(binding.attrs.get("rule", ""), binding.op.vjp)
    rules = rules if isinstance(rules, (tuple, list)) else [rules]
    texts = (Rewrite("", "", "", code=rule).source for rule in rules)
    return "\n".join(dict.fromkeys(filter(None, texts)))
