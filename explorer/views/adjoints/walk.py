"""A walk as plain data: its rows, slots and moves, their cards, and shelves of the numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from compiler.tooling.ir import memoized
from compiler.tooling.sweeps import (
    DEEPEST,
    FOLLOWERS,
    NUMBERS,
    Move,
    Place,
    Slot,
    Sweep,
    Trouble,
    derivative_name,
)
from compiler.tooling.text import Formula, shorten
from explorer.model.provenance import subject_of
from explorer.model.session import Session

from . import local_cards, masks, region_cards
from .equations import formulas_of
from .ladder import Row, WalkStep
from .replay import Replay, attempt_replay, replay_of
from .summaries import CLOSE_UP_CELLS, Shelf, summarise

PAGE = 200  # cards
LONGEST_NAME = 16
EXPORTED_DIRECTIONS = 4  # of forward mode, in a page that has no kernel to compute others
CARDS = {
    "seed": local_cards.seed,
    "rule": local_cards.rule,
    **dict.fromkeys(FOLLOWERS, local_cards.adjust),
    "mask": masks.card,
    "zero": local_cards.zero,
    "done": local_cards.done,
    "call": region_cards.over_call,
    "enter": region_cards.enter,
    "branch": region_cards.branch,
    "loop": region_cards.into_loop,
    "iteration": region_cards.iteration,
    "skip": region_cards.skip,
    "return": region_cards.leave,
}

Pin = Sequence[Sequence[int]]  # a `Place`, as it comes from the page


def walk(session: Session, mode: str, along: int, pin: Pin) -> dict[str, Any]:
    """All that the ladder shows, at every step."""
    run = attempt_replay(session, mode, along, _place(pin))
    if isinstance(run, str):
        return {"absent": run}
    ladder, root, shelf = run.ladder, run.walker.root, _shelf(run)
    ends = run.sweep.inputs if mode == "reverse" else root.block.results
    steps = ladder.steps
    return {
        "name": root.function,
        "mode": mode,
        "directions": run.sweep.directions if mode == "forward" else [],
        "exported": EXPORTED_DIRECTIONS,
        "rows": [_row(run, row) for row in ladder.rows],
        "slots": [_slot(session, run, slot, shelf) for slot in ladder.slots.all],
        "ends": [x.index for x in ladder.slots.of(root, *ends) if x.derivative is not None],
        "moves": [_move(run.sweep, step, shelf) for step in steps],
        "page": PAGE,
        "shelf": shelf.summaries(),
        "trouble": run.trouble and _trouble(run, run.trouble),
        "pinned": next((i for i, x in enumerate(steps) if x.move.frame.place == _place(pin)), 0),
    }


def page(session: Session, mode: str, along: int, pin: Pin, number: int) -> dict[str, Any]:
    """The cards of `PAGE` moves. They take most of a walk's time, so they are made on demand."""
    cards, texts, shelf = _cards(replay_of(session, mode, along, _place(pin)), number)
    return {"cards": cards, "texts": texts, "shelf": shelf.summaries(60_000)}


def close_up(
    session: Session, mode: str, along: int, pin: Pin, page: int | None, number: int, index: int
) -> dict[str, Any]:
    """One slice, in detail, of an array on the shelf of the walk or of one page of its cards."""
    run = replay_of(session, mode, along, _place(pin))
    shelf = _shelf(run) if page is None else _cards(run, page)[2]
    return summarise(shelf.values[number], CLOSE_UP_CELLS, index)


def _place(pin: Pin) -> Place:
    return tuple((binding, number) for binding, number in pin)


@memoized
def _shelf(run: Replay) -> Shelf:
    shelf = Shelf()
    for slot in run.ladder.slots.all:
        shelf.put(slot.value)
    for step in run.ladder.steps:
        _move(run.sweep, step, shelf)
    return shelf


@memoized
def _cards(run: Replay, number: int) -> tuple[list[dict[str, Any]], list[str], Shelf]:
    shelf, texts = Shelf(), dict[str, int]()

    def shown(move: Move) -> dict[str, Any]:
        card = CARDS[move.kind](run.sweep, move)
        return {
            **vars(card),
            "kind": move.kind,
            "formula": card.formula and _formula(card.formula),
            "tiles": [[name, shelf.put(x), role] for name, x, role in card.tiles],
            "saved": [[name, shelf.put(x), role] for name, x, role in card.saved],
            "loops": texts.setdefault(card.loops, len(texts)),
            "source": texts.setdefault(card.source, len(texts)),
            "leftOut": _left_out(run, move),
        }

    steps = run.ladder.steps[number * PAGE : (number + 1) * PAGE]
    return [shown(step.move) for step in steps], list(texts), shelf


def _left_out(run: Replay, move: Move) -> dict[str, Any] | None:
    """The frames that the move stands for, any of which a kernel can put into the walk."""
    binding, numbers = move.binding, move.skipped
    if move.kind == "call" and binding:
        numbers = range(not run.sweep.source.functions[binding.attrs["callee"]].is_kernel)
    if not numbers or binding is None or len(move.frame.place) >= DEEPEST:
        return None
    first, last = sorted((numbers[0], numbers[-1]))
    return {"path": move.frame.place, "binding": binding.id, "first": first, "last": last}


def _formula(formula: Formula) -> dict[str, str]:
    return {"text": formula.written_out, "mathml": formula.mathml}


def _row(run: Replay, row: Row) -> dict[str, Any]:
    formulas = formulas_of(run, row)
    needs = run.ladder.slots.of(row.frame, *(var for formula in formulas for var in formula.reads))
    return {
        "kind": row.kind,
        "code": row.code,
        "tag": row.tag,
        "key": row.key,
        "parent": row.parent and row.parent.index,
        "page": row.page.number,
        "pages": [{"title": p.title, "moves": p.moves, "leftOut": p.left_out} for p in row.pages],
        "link": row.link and [row.link[0].index, row.link[1].number],
        "opensFirst": row.opens_first and row.first is not None,
        "repeats": row.repeats,
        "first": row.first,
        "subjects": [binding.id for binding in row.bindings],
        "slots": [slot.index for slot in row.slots],
        "reads": [slot.index for slot in row.reads],
        "needs": [slot.index for slot in needs],
        "formulas": [_formula(formula) for formula in formulas],
    }


def _slot(session: Session, run: Replay, slot: Slot, shelf: Shelf) -> dict[str, Any]:
    return {
        "name": slot.name,
        "derivative": derivative_name(slot.name, run.sweep.noun),
        "row": slot.row.index,
        "value": shelf.put(slot.value),
        "saved": slot.var in run.sweep.saved,
        "subjects": [subject_of(session, slot.var)] if slot.row.kind == "inputs" else [],
    }


def _move(sweep: Sweep, step: WalkStep, shelf: Shelf) -> dict[str, Any]:
    move = step.move
    added = move.inputs[1] if move.kind == "accumulate" else None if move.adds else move.outcome
    return {
        "row": step.row and step.row.index,
        "page": step.page and step.page.number,
        "sets": [[slot.index, shelf.put(total)] for slot, total in step.sets],
        "contribution": shelf.put(added) if step.sets and isinstance(added, NUMBERS) else None,
        "through": _through(sweep, move) if step.sets else "",
        "mask": masks.reason(move),
    }


def _through(sweep: Sweep, move: Move) -> str:
    """What the value is called by way of which a contribution comes."""
    results = move.binding.results if move.binding else ()
    return shorten(sweep.names(move.binding)(results[0]), LONGEST_NAME) if results else ""


def _trouble(run: Replay, trouble: Trouble) -> dict[str, Any]:
    sweep, moves = run.sweep, [step.move for step in run.ladder.steps]
    place, binding = sweep.place_of(trouble.path), trouble.binding

    def nearness(position: int) -> tuple[bool, bool, int]:
        move = moves[position]
        here = move.frame.place == place[: len(move.frame.place)]
        made = move.rewrite is not None and any(b is trouble.made_by for b in move.rewrite.produced)
        return here, made, len(move.frame.place)

    def moves_about(*ids: int) -> list[int]:
        return [i for i, move in enumerate(moves) if move.binding and move.binding.id in ids]

    about = (moves_about(binding.id) or moves_about(*dict(place))) if binding else []
    location = binding.origin.stack[-1] if binding and binding.origin.stack else None
    noun = "gradient" if sweep.mode == "reverse" else "tangent"
    summary = {
        "value": "The result is not finite.",
        "gradient": f"The {noun} is not finite.",
        "nothing": f"A value on the way is not finite, but the result and its {noun} are.",
    }
    return {
        "summary": summary[trouble.reaches],
        "harmless": trouble.reaches == "nothing",
        "kind": trouble.kind,
        "action": f"Go to the first {'NaN' if 'NaN' in trouble.headline else 'infinity'}",
        "headline": trouble.headline,
        "explanation": trouble.explanation,
        "arithmetic": trouble.arithmetic,
        "place": location and str(location),
        "quote": location and location.quote(),
        "subjects": [binding.id] if binding else [],
        "move": max(about, key=nearness, default=None),
    }
