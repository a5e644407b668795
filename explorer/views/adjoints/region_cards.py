"""The cards of the moves into and out of a call, a branch or a loop, with what the tape saves."""

from __future__ import annotations

import numpy as np

from compiler import ops
from compiler.tooling.sweeps import DEEPEST, Frame, Move, Sweep, kernel_loops, tensors

from .cards import Card, Tile

MOST_NAMED = 8


def _tape(sweep: Sweep, frames: list[Frame], who: str) -> str:
    if sweep.mode != "reverse" or not frames:
        return ""
    if not (saved := _saved(sweep, frames[0])):
        return f" {who} saved no values on the tape."
    names = ", ".join(f"`{name}`" for name, _, _ in saved[:MOST_NAMED])
    if len(saved) > MOST_NAMED:
        names += f" and {len(saved) - MOST_NAMED} more"
    size = sum(np.asarray(x).nbytes for _, x, _ in saved)
    return f" {who} saved {names} on the tape (●): {size:,} byte{'s' * (size != 1)}."


def _saved(sweep: Sweep, frame: Frame) -> list[Tile]:
    kept = [var for var in frame.block.defined() if var in sweep.saved]
    leaves = (x for var in kept for x in tensors(var.type, frame.read(var), sweep.names()(var)))
    return [(name, x, "value") for name, _, x in leaves if x is not None]


def _inside(sweep: Sweep, frame: Frame, title: str, text: str) -> Card:
    return Card(title, text, saved=_saved(sweep, frame) if sweep.mode == "reverse" else [])


def over_call(sweep: Sweep, move: Move) -> Card:
    """A call that the walk does not go into."""
    binding = move.binding
    assert binding is not None
    callee = sweep.source.functions[binding.attrs["callee"]]
    if callee.is_kernel:
        text = f"It has no registered rule, so its {sweep.noun} is derived from its body."
        return Card(f"Through the kernel `{callee.name}`", text, loops=kernel_loops(sweep, binding))
    text = "The call ran, but its steps are left out, to keep the walk short."
    if len(move.frame.place) >= DEEPEST:
        text = f"The call ran, but a walk goes no deeper than {DEEPEST} calls, branches and loops."
    return Card(f"Over `{callee.name}`", text)


def enter(sweep: Sweep, move: Move) -> Card:
    frame = move.frame
    assert frame.binding is not None
    text = "Its parameters take the tangents of the arguments."
    if sweep.mode == "reverse":
        text = "What it returns starts with the adjoint that the call has in the caller."
    tape = _tape(sweep, [frame], "This call")
    if tape and frame.binding.attrs.get("checkpoint"):
        tape = " It is a checkpoint: it saved nothing, and now runs a second time to fill its tape."
    return _inside(sweep, frame, f"Inside `{frame.title}`", text + tape)


def branch(sweep: Sweep, move: Move) -> Card:
    frame = move.frame
    text = f"The test was {not frame.number}. The other side never ran, so it has no part in this."
    text += _tape(sweep, [frame], "This side")
    return _inside(sweep, frame, f"Through the `{frame.title}` side", text)


def into_loop(sweep: Sweep, move: Move) -> Card:
    loop = move.binding
    assert loop is not None
    if loop not in move.frame.block.bindings:
        return Card(
            "Through a kernel's loops", "Each read sends its contribution back by a scatter."
        )
    count = move.frame.runs[loop.id]
    order = "the last one first" if sweep.mode == "reverse" else "with tangents beside the values"
    text = (
        f"It made {count:,} iteration{'s' * (count != 1)}. The sweep takes them in turn, {order}."
    )
    tape = _tape(sweep, move.frame.inside(loop), "Each one")
    return Card("Into the loop", text + tape)


def iteration(sweep: Sweep, move: Move) -> Card:
    frame = move.frame
    assert frame.parent is not None and frame.binding is not None
    count = frame.parent.runs[frame.binding.id]
    text = f"The tangents come from {'the one before' if frame.number else 'before the loop'}."
    if sweep.mode == "reverse":
        reader = "the next one" if frame.number < count - 1 else "the code after the loop"
        text = (
            f"What this iteration handed on was read by {reader}, and gets its adjoint from there."
        )
    return _inside(sweep, frame, frame.title.capitalize(), text + _tape(sweep, [frame], "It"))


def skipped_title(skipped: range) -> str:
    first, last = skipped[0] + 1, skipped[-1] + 1
    return f"iteration {first:,}" if first == last else f"iterations {first:,} to {last:,}"


def skip(sweep: Sweep, move: Move) -> Card:
    text = "The same steps again, on other numbers."
    return Card(skipped_title(move.skipped).capitalize(), text)


def leave(sweep: Sweep, move: Move) -> Card:
    assert move.binding is not None
    what = {ops.call: "call", ops.if_: "branch"}.get(move.binding.op, "loop")
    text = "Its results leave with their tangents."
    if sweep.mode == "reverse":
        text = (
            "What the first iteration started from gets its adjoint from that one. What every "
            "iteration read has the sum over all of them."
        )
    return Card(f"Out of the {what}", text)
