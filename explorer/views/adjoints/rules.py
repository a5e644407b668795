"""One move of a walk, worked out: its formula, that formula on numbers, and what goes into it."""

from __future__ import annotations

import functools
import operator
from collections import ChainMap
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler import ops
from compiler.autodiff.activity import rule_for
from compiler.autodiff.forward import its_own_derivative
from compiler.autodiff.leaves import sum_back
from compiler.autodiff.registry import apply_rule
from compiler.ir.interpreter import evaluate_atom
from compiler.ir.nodes import Atom, Var, type_of
from compiler.ir.types import Tensor, derivative_types
from compiler.ir.value import Value

from ...graph.labels import show_atom
from .cards import Card
from .formulas import Formula, stage
from .loops import as_loops, has_kernels
from .sweep import Sweep
from .walker import Move

NOT_MOVING_YET = (
    "No tangent has come this far on this run, so the rule is set aside: its slope here is not "
    "finite, and 0 times that would be NaN."
)

Recipe = tuple[list[Var], Callable[..., Any]]  # variables for the derivatives that go in; the rule


def work_out(sweep: Sweep, move: Move, card: Card, left: str) -> None:
    """Puts on the card how `left` is computed, if the move has a rule that can be written out."""
    key = move.rewrite, tuple(move.operands)
    if key not in sweep.memo:
        recipe = _recipe(sweep, move)
        sweep.memo[key] = recipe and stage(sweep.source, *recipe)
    formula: Formula | None = sweep.memo[key]
    if formula is None:
        return
    if has_kernels(formula.block):
        card.loops = as_loops(formula.block, {formula.block.results[0]: left})
    if not formula.tree:
        return
    inputs = move.inputs
    if move.kind == "accumulate" and inputs[1] is None and inputs[0] is not None:
        with np.errstate(all="ignore"):  # Added in place, the share itself was never built.
            inputs = inputs[0], move.outcome - inputs[0]
    given = dict(zip(formula.block.params, inputs))
    values = ChainMap(given, move.frame.values)
    card.formula = left, str(formula)
    env = formula.run(values)
    if env is not None and sweep.mode == "forward" and _is_held_at_zero(formula, env, move):
        card.formula, card.text = (left, "0"), NOT_MOVING_YET
    elif env is not None:
        card.entry, card.numbers = formula.with_numbers(env, move.outcome)
    for var in formula.reads:
        name = "so far" if move.kind == "accumulate" and not card.tiles else str(var.name)
        card.tiles.append((name, values.get(var), "derivative" if var in given else "value"))


def _is_held_at_zero(formula: Formula, env: dict[Any, Any], move: Move) -> bool:
    """Whether the sweep set aside what the rule gave: see autodiff/unreached.py."""
    given = evaluate_atom(formula.block.results[0], env)
    return move.outcome is not None and not np.any(move.outcome) and bool(np.isnan(given).any())


def _derivative(atom: Atom, name: str) -> Var:
    return Var(derivative_types(type_of(atom))[0], name)


def _recipe(sweep: Sweep, move: Move) -> Recipe | None:
    assert move.rewrite is not None
    step = move.rewrite.detail
    if move.kind == "rule":
        binding = step.binding
        plain = all(isinstance(x.type, Tensor) for x in (step.target, *binding.results))
        if not plain or len(binding.results) != 1 or not move.operands:
            return None
        return _backwards(move) if sweep.mode == "reverse" else _forwards(move)
    if not isinstance(step.outcome, Var) or not isinstance(step.outcome.type, Tensor):
        return None
    if move.kind == "accumulate":
        names = f"{step.target.name}_{sweep.noun}", "share"
        return [Var(step.outcome.type, name) for name in names], operator.add
    if step.inputs[0] is None:
        return None
    share, type_ = Var(type_of(step.inputs[0]), "share"), step.outcome.type
    if move.kind == "cast":
        return [share], lambda x: ops.cast(x, type_.dtype)
    return [share], lambda x: sum_back(x, type_)


def _by_rule(move: Move, g: Value) -> Any:
    binding = move.binding
    assert binding is not None
    rule: Any = rule_for(binding, move.operands[0])
    return rule(g, Value(binding.result), *map(Value, binding.operands), **binding.attrs)


def _backwards(move: Move) -> Recipe | None:
    binding = move.binding
    assert binding is not None
    g = _derivative(binding.result, f"{binding.result.name}_adjoint")
    if "rule" in binding.attrs:
        return [g], lambda g: apply_rule(binding, [g])[move.operands[0]][0]
    if binding.op.derivative and not binding.op.has_many_results:
        return [g], functools.partial(_by_rule, move)
    return None


def _forwards(move: Move) -> Recipe | None:
    binding = move.binding
    assert binding is not None
    op, operands = binding.op, binding.operands
    if op.kind == "elementwise":
        moving = [operands[move.operands[0]]]
    else:  # The step has one tangent for each variable, even if that is an operand twice.
        moving = list(dict.fromkeys(operands[k] for k in move.operands))
    if len(moving) != len(move.inputs) or not op.kind or op.has_many_results:
        return None
    params = [_derivative(x, f"{show_atom(x)}_tangent") for x in moving]

    def rule(*given: Value) -> Any:
        tangents = [dict(zip(moving, given)).get(x) for x in operands]
        if op.kind == "elementwise":
            return _by_rule(move, given[0])
        if op.kind == "linear":
            return its_own_derivative(binding, tangents)[0]
        terms = (
            op(*operands[:k], tangents[k], *operands[k + 1 :], **binding.attrs)
            for k in move.operands
        )
        return functools.reduce(operator.add, terms)

    return params, rule
