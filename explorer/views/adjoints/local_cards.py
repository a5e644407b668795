"""The cards of the moves within one block: the seed, a local rule, a sum, and the end."""

from __future__ import annotations

import numpy as np

from compiler.ir.nodes import Binding, Block
from compiler.ir.structured import call
from compiler.ir.trees import tree_leaves

from ...graph.labels import show_atom
from .cards import Card, Tile, derivative_name, derivative_tile, incoming, news
from .loops import as_loops, has_kernels
from .region_cards import kernel_loops
from .rules import work_out
from .sweep import Sweep
from .walker import Move, like_the_value

_SELECTS = "Only the operand that was chosen moves the result. At a tie, each gets half."
_EXTREME = "Only the extreme entry moves the result, so it gets all of the adjoint. Ties share it."
_MOVES = "The entries were only moved about, so their adjoints are moved back."
# Why a reverse rule is what it is, where that is more than the slope of one function.
REASONS = {
    "add": "A sum moves one for one with each term, so the adjoint passes on unchanged.",
    "where": "The adjoint goes to the side that was taken, and the other side gets 0.",
    "maximum": _SELECTS,
    "minimum": _SELECTS,
    "max": _EXTREME,
    "min": _EXTREME,
    "sum": "Each entry went into the sum once, so each gets the whole adjoint of that sum.",
    "prod": "Each factor is weighed by the product of all the others.",
    "cumsum": "Each entry went into all the sums from its place on, so it collects their adjoints.",
    "matmul": "Each entry met a whole row or column of the other factor, which weighs its adjoint.",
    "index": "The adjoint goes back to the entries that were read. The others get 0.",
    "update": "What was written gets the adjoint of its place. What it overwrote gets 0.",
    "add_at": "The array keeps its adjoint, and what was added gets the adjoint of its place.",
    "broadcast_to": "Each entry was copied to many places, so it gets the sum over them.",
    **dict.fromkeys(("reshape", "transpose", "concatenate", "split"), _MOVES),
}


def seed(sweep: Sweep, move: Move) -> Card:
    tiles = news(sweep, move)
    if move.target is not None:
        tiles.insert(0, (str(move.target.name), move.frame.read(move.target), "value"))
    name = f"`{move.target.name}`" if move.target else "the result"
    if sweep.mode == "forward":
        moving = [x for x in tree_leaves(move.outcome) if np.any(x)]
        if not moving:
            return Card("seed", f"{name} stands still", "So its tangent is 0.", tiles)
        what = "its tangent is 1" if np.size(moving[0]) == 1 else "each entry has a tangent of 1"
        return Card("seed", f"{name} moves", f"This sweep goes along it, so {what}.", tiles)
    text = f"If {name} changes by 1, so does the result, because it is the result."
    if len(sweep.stage.after.main.params) > len(sweep.source.main.params):
        text = (
            "The result is not one number, so the sweep starts from a seeded random cotangent: "
            "it finds the gradient of a randomly weighted sum of the result."
        )
    return Card("seed", "Start at the result", text, tiles)


def rule(sweep: Sweep, move: Move) -> Card:
    binding, rewrite = move.binding, move.rewrite
    assert binding is not None and rewrite is not None and move.target is not None
    target = f"`{move.target.name}`"
    left = "share" if move.pending or move.adds else derivative_name(sweep, move.target)
    made: Tile = (left, like_the_value(move.outcome, move.target), "derivative")
    if binding.op is call and "rule" not in binding.attrs:
        text = f"This is what the backward sweep of `{binding.attrs['callee']}` found for it."
        loops = kernel_loops(sweep, binding)
        return Card("return", f"Back from the call, to {target}", text, [made], loops=loops)

    if sweep.mode == "reverse":
        start = ", ".join(f"`{var.name}`" for var in binding.results[:4])
        title = f"From {start} back to {target}"
    else:
        moving = [binding.operands[k] for k in move.operands] or binding.uses
        start = ", ".join(dict.fromkeys(f"`{show_atom(x)}`" for x in moving[:4]))
        title = f"From {start} on to {target}"
    card = Card(
        "rule", title, _reason(sweep, move, binding, start), source=sweep.source_of(rewrite)
    )
    work_out(sweep, move, card, left)
    card.tiles = card.tiles[:5] or incoming(sweep, move)
    if move.outcome is not None:
        card.tiles.append(made)
    elif move.pending:
        card.text += " The compiled code adds it in place, and never builds this array."
    if not card.loops and has_kernels(own := Block((), rewrite.produced, ())):
        card.loops = as_loops(own)
    return card


def _reason(sweep: Sweep, move: Move, binding: Binding, start: str) -> str:
    assert move.rewrite is not None and move.target is not None
    name, reverse = move.rewrite.rule, sweep.mode == "reverse"
    if "rule" in binding.attrs:
        how = f"in place of the body of `{binding.attrs['callee']}`" if reverse else "turned round"
        return f"By the registered rule `{name}`, {how}."
    if reverse and name in REASONS:
        reason = REASONS[name]
    elif binding.op.kind == "elementwise":
        result, operand = (start, f"`{move.target.name}`")[:: 1 if reverse else -1]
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
    """What happens to a share on its way into the total."""
    assert move.target is not None
    target = f"`{move.target.name}`"
    if move.kind == "cast":
        title, text = f"Back to the dtype of {target}", "A gradient has the dtype of its value."
    elif move.kind == "unbroadcast":
        copies = np.size(move.inputs[0]) // max(np.size(move.outcome), 1)
        title = f"Sum back to the shape of {target}"
        text = f"Each entry of {target} was broadcast to {copies:,} places, so it gets the sum of "
        text += "their shares."
    else:
        title, text = f"Add to the {sweep.noun} of {target}", f"Each operand moves {target}"
        if sweep.mode == "reverse":
            text = f"{target} is used more than once. Each use moves the result"
        text += ", so their shares add up."
    card = Card(move.kind, title, text)
    left = "new share" if move.pending else derivative_name(sweep, move.target)
    work_out(sweep, move, card, left)
    card.tiles.append((left, move.outcome, "derivative"))
    return card


def mask(sweep: Sweep, move: Move) -> Card:
    assert move.rewrite is not None
    tiles: list[Tile] = [("after the mask", move.outcome, "derivative")]
    return Card("mask", "Discarded entries pass nothing on", move.rewrite.identity, tiles)


def zero(sweep: Sweep, move: Move) -> Card:
    assert move.target is not None
    name = f"`{move.target.name}`"
    what = f"some fields of {name}" if move.adds else name
    text = f"No path leads from {what} to the result. This zero is an answer, not a blank."
    return Card(
        "zero", f"Nothing reached {what}", text, [derivative_tile(sweep, move.target, move.outcome)]
    )


def unused(sweep: Sweep, move: Move) -> Card:
    assert move.rewrite is not None
    name = f"`{move.rewrite.detail.owners[0].name}`"
    text = (
        f"What would have read {name} did not run, so no gradient comes back through it. Its rule "
        "is skipped: its slope may be infinite or NaN, and 0 times that would be NaN."
    )
    return Card("zero", f"{name} was not used this time", text, news(sweep, move))


def done(sweep: Sweep, move: Move) -> Card:
    if sweep.mode == "forward":
        text = "This is how fast the result moves along one direction. Another takes another sweep."
        tile = derivative_tile(sweep, None, move.outcome)
        return Card("done", "The tangent of the result", text, [tile])
    pairs = zip(sweep.inputs, move.outcome)
    tiles: list[Tile] = [(derivative_name(sweep, var), g, "derivative") for var, g in pairs]
    return Card("done", "The gradient", "One sweep gave the adjoint of every input.", tiles)
