"""The card of a mask: the step that keeps `0 * inf` out of a derivative, and why it may.

    y = where(x > 0, sqrt(x), 0)        x_adjoint = where(x > 0, contribution, 0)

It works out an entry that the mask changes, if on this run there is one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler import ops
from compiler.tooling.ir import Var, type_of
from compiler.tooling.sweeps import Move, Sweep, masked_name, short_number
from compiler.tooling.text import Expr, Formula, leaf, number

from .cards import Card, left_side

# By the step's name: the card's title, and the names of a mask that keeps and of one that drops.
KINDS = {
    "discarded": ("Mask what was discarded", "used", "discarded"),
    "unmoved": ("Mask what stands still", "moves", "constant"),
    "infinite": ("Mask what is infinite", "finite", "infinite"),
}
LONGEST_TEST = 8  # operations, for a mask to be written out


def reason(move: Move) -> str:
    """Why a mask sets entries to 0, if on this run it changes any."""
    return move.rewrite.detail.reason if move.rewrite and _changed(move).any() else ""


def _changed(move: Move) -> np.ndarray:
    if move.kind != "mask" or not move.rewrite or any(x is None for x in move.inputs):
        return np.zeros((), bool)
    x, mask = move.inputs
    return np.asarray((mask != move.rewrite.detail.keeps) & (x != 0))


def card(sweep: Sweep, move: Move) -> Card:
    assert move.rewrite is not None
    step, names, changed = move.rewrite.detail, sweep.names(move.binding), _changed(move)
    title, text, role = KINDS[step.rule_name][0], step.reason, "derivative"
    if step.masks_a_factor:
        given, role = names(step.inputs[0]), "value"
        left = masked_name(given)
        text += f" A product adds its terms at once, so `{given}` is masked before it."
    else:
        given, left = "contribution", left_side(sweep, move)
    if count := int(changed.sum()):
        text += f" Here it changes {count:,} of {changed.size:,} entries." * (changed.size > 1)
    made = Card(title, text if count else f"{text} On this run it changes nothing.")
    if any(x is None for x in (*step.inputs, *move.inputs, move.outcome)):
        return made

    def chosen(test: Expr, x: str) -> Expr:
        sides = leaf(Var(type_of(step.inputs[0]), x)), number(0)
        return Expr(ops.where, (test, *sides[:: 1 if step.keeps else -1]), {}, sides[0].type)

    (x, mask), test = move.inputs, _test(sweep, step)
    made.formula = names.equation(left, chosen(test, given))
    made.tiles = [(given, x, role), (Formula(test, names).text, mask, "value")]
    made.tiles.append((left, move.outcome, role))
    if count:
        at = np.unravel_index(np.argmax(np.where(changed, abs(x), -1)), changed.shape)
        dropped = leaf(Var(test.type, str(not step.keeps)))
        worked = chosen(dropped, short_number(np.broadcast_to(x, changed.shape)[at]))
        made.entry = f"at {[int(i) for i in at]}:" if at else ""
        made.numbers = f"{Formula(worked, names).text} = 0"
    return made


def _test(sweep: Sweep, step: Any) -> Expr:
    """The mask in the program's own terms, if that is short. Otherwise it gets a name."""
    mask = step.inputs[1]
    if mask in sweep.words.statements:
        found = sweep.words.statements[mask].expression(mask)
        if found.expr.size <= LONGEST_TEST and all(var in sweep.uses for var in found.reads):
            return found.expr
    return leaf(Var(type_of(mask), KINDS[step.rule_name][1 if step.keeps else 2]))
