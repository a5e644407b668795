"""The cards of the moves within one block: the seed, a local rule, a sum, and the end."""

from __future__ import annotations

import numpy as np

from compiler import ops
from compiler.tooling.ir import Binding, sort_op, tree_leaves
from compiler.tooling.sweeps import Move, Sweep, kernel_loops, own_loops

from .cards import Card, conclude, left_side, work_out

_SELECTS = "Only the operand that was chosen moves the result."
_EXTREME = "Only the extreme entry moves the result, so it gets all of the adjoint. Ties split it."
_MOVES = "The entries were only moved about, so their adjoints are moved back."
# Why a reverse rule is what it is, where that is more than the derivative of one function.
REASONS = {
    ops.add: "A sum moves one for one with each term, so the adjoint passes on unchanged.",
    ops.where: "The adjoint goes to the side that was taken, and the other side gets 0.",
    ops.maximum: _SELECTS,
    ops.minimum: _SELECTS,
    ops.max: _EXTREME,
    ops.min: _EXTREME,
    ops.sum: "Each entry went into the sum once, so each gets the whole adjoint of that sum.",
    ops.prod: "Each factor is weighed by the product of all the others.",
    ops.cumsum: "Each entry went into all the sums from its place on, "
    "so it collects their adjoints.",
    ops.matmul: "Each entry met a whole row or column of the other factor, "
    "which weighs its adjoint.",
    ops.index: "The adjoint goes back to the entries that were read. The others get 0.",
    ops.update: "What was written gets the adjoint of its place. What it overwrote gets 0.",
    ops.add_at: "The array keeps its adjoint, and what was added gets the adjoint of its place.",
    ops.broadcast_to: "Each entry was copied to many places, so it gets the sum over them.",
    **dict.fromkeys((ops.reshape, ops.transpose, ops.concatenate, ops.split, sort_op), _MOVES),
}


def _target(sweep: Sweep, move: Move) -> str:
    return f"`{sweep.names(move.binding)(move.target)}`" if move.target else "the result"


def seed(sweep: Sweep, move: Move) -> Card:
    if sweep.mode == "forward":
        text = (
            "The input that this sweep goes along has a tangent of 1, in each of its entries. "
            "The others stand still, so theirs are 0."
        )
        return Card("Start at the inputs", text)
    text = "The result changes one for one with itself, so its adjoint is 1."
    if len(sweep.stage.after.main.params) > len(sweep.source.main.params):
        text = (
            "The result is not one number, so the sweep starts from a seeded random cotangent: "
            "it finds the gradient of a randomly weighted sum of the result."
        )
    return Card("Start at the result", text)


def rule(sweep: Sweep, move: Move) -> Card:
    binding, rewrite = move.binding, move.rewrite
    assert binding is not None and rewrite is not None
    name, target, left = sweep.names(binding), _target(sweep, move), left_side(sweep, move)
    if binding.op is ops.call and "rule" not in binding.attrs:
        text = f"This is what the backward sweep of `{binding.attrs['callee']}` found for it."
        card = Card(f"Back from the call, to {target}", text, loops=kernel_loops(sweep, binding))
        return conclude(card, left, move)

    if sweep.mode == "reverse":
        start = ", ".join(f"`{name(var)}`" for var in binding.results[:4])
        title = f"From {start} back to {target}"
    else:
        varied = [binding.operands[k] for k in move.operands] or binding.uses
        start = ", ".join(dict.fromkeys(f"`{name(x)}`" for x in varied[:4]))
        title = f"From {start} on to {target}"
    card = Card(title, _reason(sweep, move, binding, start), source=sweep.source_of(rewrite))
    work_out(sweep, move, card, left)
    if move.outcome is None and move.pending:
        card.text += " The compiled code adds it in place, and never builds this array."
    card.loops = card.loops or own_loops(rewrite)
    return conclude(card, left, move)


def _reason(sweep: Sweep, move: Move, binding: Binding, start: str) -> str:
    assert move.rewrite is not None
    name, reverse = move.rewrite.rule, sweep.mode == "reverse"
    if "rule" in binding.attrs:
        how = f"in place of the body of `{binding.attrs['callee']}`" if reverse else "turned round"
        return f"By the registered rule `{name}`, {how}."
    if reverse and binding.op in REASONS:
        reason = REASONS[binding.op]
    elif binding.op.kind == "elementwise":
        result, operand = (start, _target(sweep, move))[:: 1 if reverse else -1]
        reason = (
            f"The chain rule: the {sweep.noun} of {start}, times how fast {result} changes "
            f"with {operand}."
        )
    else:
        reason = move.rewrite.identity
    composite = binding.origin.composite or ""
    is_part = "." in composite and composite.rpartition(".")[2] != name
    return f"Part of `{composite}`. {reason}" if is_part else reason


def adjust(sweep: Sweep, move: Move) -> Card:
    """What happens to a contribution on its way into the total."""
    target, left = _target(sweep, move), left_side(sweep, move)
    if move.kind == "cast":
        title, text = f"Back to the dtype of {target}", "A gradient has the dtype of its value."
    elif move.kind == "unbroadcast":
        copies = np.size(move.inputs[0]) // max(np.size(move.outcome), 1)
        title = f"Sum back to the shape of {target}"
        text = f"Each entry of {target} was broadcast to {copies:,} places, so it gets the sum of "
        text += "their contributions."
    else:
        title, text = f"Add to the {sweep.noun} of {target}", f"Each operand moves {target}"
        if sweep.mode == "reverse":
            text = f"{target} is used more than once. Each use moves the result"
        text += ", so their contributions add up."
    card = Card(title, text)
    work_out(sweep, move, card, left)
    return conclude(card, left, move)


def zero(sweep: Sweep, move: Move) -> Card:
    what = "some parts of " * move.adds + _target(sweep, move)
    text = f"No path leads from {what} to the result. This zero is an answer, not a blank."
    return Card(f"Nothing reached {what}", text)


def done(sweep: Sweep, move: Move) -> Card:
    if sweep.mode == "forward":
        text = "This is how fast the result moves along one direction. Another takes another sweep."
        return Card("The tangent of the result", text)
    count = sum(x is not None for x in tree_leaves(move.outcome))
    inputs = f"all {count} inputs" if count > 2 else "both inputs" if count > 1 else "the input"
    return Card("The gradient", f"One sweep gave the adjoint of {inputs}.")
