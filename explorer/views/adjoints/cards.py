"""What the page says about one move of a walk: a title, a reason, a formula and some numbers."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compiler.tooling.sweeps import NUMBERS, Move, Sweep, masked_name, rule_of
from compiler.tooling.text import Formula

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
    card.loops = rule.loops(names, left) if rule else ""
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
    card.entry, card.numbers = rule.worked(values)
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
