"""One move's rule as an expression in the source's own variables.

    lambda g, z, x: g * (1 - z * z)      →      h_adjoint * (1 - h * h)

The derived module holds this too, but on copies from a tape, and with a seed of 1 or a mask mixed
in. So the recorded rule is applied once more, to the forward variables themselves.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from compiler import ops
from compiler.autodiff.forward.rules import its_own_derivative
from compiler.autodiff.leaves import sum_back
from compiler.autodiff.registry import apply_rule
from compiler.ir.builder import Builder
from compiler.ir.nodes import Atom, Block, Var, type_of
from compiler.ir.op import value
from compiler.ir.record import recording
from compiler.ir.types import Tensor, derivative_types
from compiler.ir.value import Value
from compiler.rewrite.dead_code import remove_dead
from compiler.text.expressions import LARGEST, Expr, leaf

from .names import Names
from .sweep import Sweep
from .walker import Move

Recipe = tuple[list[Var], Callable[..., Any]]  # variables for what goes in, and the rule


@dataclass(frozen=True)
class Rule:
    block: Block  # its parameters stand for the move's inputs
    expression: Expr | None  # None if it has loops, or is too long to read


def rule_of(sweep: Sweep, move: Move) -> Rule | None:
    """None if the move has no rule that can be written out."""
    key = move.rewrite, tuple(move.operands)
    if key not in sweep.memo:
        recipe = _recipe(sweep, move) if move.rewrite else None
        sweep.memo[key] = recipe and _stage(sweep, *recipe)
    return sweep.memo[key]


def varied_operands(move: Move) -> list[Atom]:
    """In forward mode, those whose tangents go in. One that is an operand twice has one tangent."""
    assert move.binding is not None
    return list(dict.fromkeys(move.binding.operands[k] for k in move.operands))


def _stage(sweep: Sweep, params: Sequence[Var], rule: Callable[..., Any]) -> Rule:
    with recording(None), Builder(sweep.source.functions) as builder:
        outcome = rule(*map(value, params))
    result = value(0.0 if outcome is None else outcome).atom
    block = remove_dead(Block(tuple(params), tuple(builder.bindings), (result,)), lambda _: False)
    parts: dict[Atom, Expr] = {}
    for binding in block.bindings:
        if binding.blocks or len(binding.results) > 1:
            return Rule(block, None)
        operands = tuple(parts.get(x) or leaf(x) for x in binding.operands)
        for var in binding.results:
            parts[var] = Expr(binding.op, operands, binding.attrs, var.type)
    whole = parts.get(result) or leaf(result)
    return Rule(block, whole if whole.size <= LARGEST else None)


def _recipe(sweep: Sweep, move: Move) -> Recipe | None:
    assert move.rewrite is not None
    step = move.rewrite.detail
    if move.kind == "rule":
        binding = step.binding
        plain = all(isinstance(x.type, Tensor) for x in (step.target, *binding.results))
        if not plain or len(binding.results) != 1 or not move.operands:
            return None
        return _backwards(sweep, move) if sweep.mode == "reverse" else _forwards(sweep, move)
    if not isinstance(step.outcome, Var) or not isinstance(type_ := step.outcome.type, Tensor):
        return None
    if move.kind == "accumulate":
        names = sweep.names(step.binding).derivative(step.target), "contribution"
        return [Var(type_, name) for name in names], operator.add
    if not step.inputs or not all(isinstance(x, Atom) for x in step.inputs):
        return None
    given = Var(type_of(step.inputs[0]), "contribution")
    if move.kind == "cast":
        return [given], lambda x: ops.cast(x, type_.dtype)
    return ([given], lambda x: sum_back(x, type_)) if move.kind == "unbroadcast" else None


def _derivative(names: Names, atom: Atom) -> Var:
    return Var(derivative_types(type_of(atom))[0], names.derivative(atom))


def _by_rule(move: Move, g: Value) -> Any:
    binding = move.binding
    assert binding is not None and move.rewrite is not None
    rule = move.rewrite.detail.rule  # At a kink it may be a one-sided one.
    return rule(g, Value(binding.result), *map(Value, binding.operands), **binding.attrs)


def _backwards(sweep: Sweep, move: Move) -> Recipe | None:
    binding = move.binding
    assert binding is not None
    g = _derivative(sweep.names(binding), binding.result)
    if "rule" in binding.attrs:
        return [g], lambda g: apply_rule(binding, [g])[move.operands[0]][0]
    if binding.op.vjp and not binding.op.has_many_results:
        return [g], functools.partial(_by_rule, move)
    return None


def _forwards(sweep: Sweep, move: Move) -> Recipe | None:
    binding, varied = move.binding, varied_operands(move)
    assert binding is not None
    op, operands = binding.op, binding.operands
    is_plain = all(isinstance(type_of(x), Tensor) for x in varied)
    if len(varied) != len(move.inputs) or not is_plain or not op.kind or op.has_many_results:
        return None

    def rule(*given: Value) -> Any:
        tangents = [dict(zip(varied, given)).get(x) for x in operands]
        if op.kind == "elementwise":
            return _by_rule(move, given[0])
        if op.kind == "linear":
            return its_own_derivative(binding, tangents)[0]
        terms = (
            op(*operands[:k], tangents[k], *operands[k + 1 :], **binding.attrs)
            for k in move.operands
        )
        return functools.reduce(operator.add, terms)

    return [_derivative(sweep.names(binding), x) for x in varied], rule
