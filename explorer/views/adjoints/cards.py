"""What the page says about one move of a walk: a title, a reason, a formula and some numbers."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compiler.text.formulas import Formula
from compiler.tooling.sweeps.kernels import as_loops, has_kernels
from compiler.tooling.sweeps.names import masked_name
from compiler.tooling.sweeps.rules import rule_of
from compiler.tooling.sweeps.sweep import Sweep
from compiler.tooling.sweeps.walker import Move
from compiler.tooling.sweeps.working import run, worked_entry

from .summaries import NUMBERS

Tile = tuple[str, Any, str]  # a name, its numbers, and "value" or "derivative"


@dataclass
class Card:
    """In its sentences, backticks mark code."""

    title: str
    text: str
    tiles: list[Tile] = field(default_factory=list)  # with none, the page shows what the move sets
    saved: list[Tile] = field(default_factory=list)  # what comes off the tape
    formula: Formula | None = None
    entry: str = ""  # the one that `numbers` works out
    numbers: str = ""
    loops: str = ""  # the kernels of the derivative
    source: str = ""  # the rule


def work_out(sweep: Sweep, move: Move, card: Card, left: str) -> None:
    """Puts on the card how `left` is computed, if the move has a rule that can be written out."""
    rule, names = rule_of(sweep, move), sweep.names(move.binding)
    if rule and has_kernels(rule.block):
        read = {var: names(var) for var in rule.block.reads}
        card.loops = as_loops(rule.block, {**read, rule.block.results[0]: left})
    if not rule or not rule.expression:
        return
    inputs = move.inputs
    if move.kind == "accumulate" and inputs[1] is None and inputs[0] is not None:
        with np.errstate(all="ignore"):  # Added in place, the contribution was never built.
            inputs = inputs[0], move.outcome - inputs[0]
    given = dict(zip(rule.block.params, inputs))
    values = ChainMap(given, move.masked, move.frame.values)
    renamed = {var: masked_name(names(var)) for var in move.masked}
    card.formula = formula = names.equation(left, rule.expression).renamed(renamed.get)
    if (env := run(rule.block, values)) is not None:
        card.entry, card.numbers = worked_entry(rule.block, env)
    for var in formula.reads:
        name = "before" if move.kind == "accumulate" and not card.tiles else formula.names(var)
        role = "derivative" if var in given and var.type.is_float else "value"
        card.tiles.append((name, values.get(var), role))


def left_side(sweep: Sweep, move: Move) -> str:
    """What the move computes: its target's derivative, or a contribution to that."""
    is_total = not move.pending and (move.kind == "accumulate" or not move.adds)
    return sweep.names(move.binding).derivative(move.target) if is_total else "contribution"


def conclude(card: Card, left: str, move: Move) -> Card:
    if isinstance(move.outcome, NUMBERS):
        card.tiles.append((left, move.outcome, "derivative"))
    return card
