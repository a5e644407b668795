"""A walk as plain data: its frames, steps and cards, and shelves of the numbers they refer to.

The page finds a variable by its name. A loop's carried variable shares its name with the loop's
result, so inside the loop it gets a prime: `h'`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from compiler.gradcheck.nonfinite import Trouble
from compiler.ir.nodes import Var
from compiler.ir.types import StaticType

from ...graph.labels import one_line
from ...provenance import subject_of
from ...session import Session
from . import local_cards, region_cards
from .frames import Frame, Place, place_of
from .replay import attempt_replay, replay_of
from .summaries import Shelf
from .sweep import Sweep, directions
from .walker import FOLLOWERS, Move, home, like_the_value

PAGE = 200  # steps
MOST_TILES = 8
EXPORTED_DIRECTIONS = 4  # of forward mode, in a page that has no kernel to compute others
CARDS = {
    "seed": local_cards.seed,
    "rule": local_cards.rule,
    **dict.fromkeys(FOLLOWERS, local_cards.adjust),
    "mask": local_cards.mask,
    "zero": local_cards.zero,
    "guard": local_cards.unused,
    "done": local_cards.done,
    "call": region_cards.into_call,
    "enter": region_cards.enter,
    "branch": region_cards.branch,
    "loop": region_cards.into_loop,
    "trip": region_cards.trip,
    "skip": region_cards.skip,
    "return": region_cards.leave,
}


Pin = Sequence[Sequence[int]]  # a `Place`, as it comes from the page


def _place(pin: Pin) -> Place:
    return tuple((binding, trip) for binding, trip in pin)


def page(session: Session, mode: str, along: int, pin: Pin, number: int) -> dict[str, Any]:
    """The cards of `PAGE` steps. They take most of a walk's time, so they are made on demand."""
    run = replay_of(session, mode, along, _place(pin))
    shelf, texts = Shelf(), dict[str, int]()

    def shown(move: Move) -> dict[str, Any]:
        card = CARDS[move.kind](run.sweep, move)
        return {
            **vars(card),
            "line": move.binding and one_line(move.binding),
            "tiles": [[name, shelf.put(x), role] for name, x, role in card.tiles[:MOST_TILES]],
            "loops": texts.setdefault(card.loops, len(texts)),
            "source": texts.setdefault(card.source, len(texts)),
        }

    cards = [shown(move) for move in run.walker.moves[number * PAGE : (number + 1) * PAGE]]
    return {"cards": cards, "texts": list(texts), "shelf": shelf.summaries()}


def walk(session: Session, mode: str, along: int, pin: Pin) -> dict[str, Any]:
    """All that the graph shows at each step."""
    place = _place(pin)
    run = attempt_replay(session, mode, along, place)
    if isinstance(run, str):
        return {"absent": run}
    sweep, moves, shelf = run.sweep, run.walker.moves, Shelf()
    numbers = {frame: number for number, frame in enumerate(run.walker.root.walk())}
    last = {slot: move for move in moves for slot in move.sets}

    def step(move: Move) -> dict[str, Any]:
        binding = move.binding
        along: list[Any] = [binding.operands[k] for k in move.operands] if binding else []
        along = along or [move.target] * (mode == "reverse" and binding is not None)
        return {
            "frame": numbers[move.frame],
            "kind": move.kind,
            "binding": binding and binding.id,
            "subjects": _subjects(session, move),
            "target": _key(move.frame, move.target),
            "reaches": [
                subject_of(session, v) for at, v in move.sets if at.is_call and v in at.block.params
            ],
            "along": [key for x in along if (key := _key(move.frame, x))],
            "sets": [
                [numbers[at], _key(at, v), shelf.put(like_the_value(x, v)), last[at, v] is move]
                for (at, v), x in move.sets.items()
            ],
            "end": move.end,
            "skipped": _skipped(move),
        }

    frames = [_frame(frame, numbers, shelf) for frame in numbers]
    steps = [step(move) for move in moves]
    saved: dict[str, list[str]] = defaultdict(list)
    for block, function in sweep.blocks.items():
        carried = block.params if block is not sweep.source.functions[function].body else ()
        saved[function] += [
            f"{v.name}" + "'" * (v in carried) for v in block.defined() if v in sweep.saved
        ]
    return {
        "mode": mode,
        "directions": directions(session) if mode == "forward" else [],
        "exported": EXPORTED_DIRECTIONS,
        "frames": frames,
        "steps": steps,
        "saved": saved,
        "page": PAGE,
        "shelf": shelf.summaries(),
        "trouble": run.trouble and _trouble(sweep, run.trouble, moves),
        "pinned": next((i + 1 for i, move in enumerate(moves) if move.frame.place == place), 0),
    }


def _key(frame: Frame, var: Any) -> str | None:
    slot = home(frame, var)
    return slot and f"{var.name}" + "'" * (not slot[0].is_call and var in slot[0].block.params)


def _subjects(session: Session, move: Move) -> list[int]:
    if move.about:
        return [binding.id for binding in move.about]
    target = move.target
    if isinstance(target, Var) and target in move.frame.block.params:
        return [subject_of(session, target)]
    return [b.id for b in move.frame.block.bindings if target in b.results]


def _skipped(move: Move) -> dict[str, Any] | None:
    if not move.skipped or move.binding is None:
        return None
    first, last = sorted((move.skipped[0], move.skipped[-1]))
    return {"path": move.frame.place, "binding": move.binding.id, "first": first, "last": last}


def _frame(frame: Frame, numbers: dict[Frame, int], shelf: Shelf) -> dict[str, Any]:
    shown = [var for var in frame.block.defined() if not isinstance(var.type, StaticType)]
    return {
        "parent": frame.parent and numbers[frame.parent],
        "binding": frame.binding and frame.binding.id,
        "function": frame.function,
        "isCall": frame.is_call,
        "title": frame.title,
        "values": {_key(frame, var): shelf.put(frame.read(var)) for var in shown},
    }


def _trouble(sweep: Sweep, trouble: Trouble, moves: Sequence[Move]) -> dict[str, Any]:
    place, binding = place_of(sweep, trouble.path), trouble.binding

    def nearness(position: int) -> tuple[bool, bool, int]:
        move = moves[position]
        here = move.frame.place == place[: len(move.frame.place)]
        made = move.rewrite is not None and any(b is trouble.made_by for b in move.rewrite.produced)
        return here, made, len(move.frame.place)

    def moves_about(*ids: int) -> list[int]:
        return [i for i, move in enumerate(moves) if any(b.id in ids for b in move.about)]

    about = (moves_about(binding.id) or moves_about(*dict(place))) if binding else []
    location = binding.origin.stack[-1] if binding and binding.origin.stack else None
    summary = {
        "value": "The result is not finite.",
        "gradient": f"The {'gradient' if sweep.mode == 'reverse' else 'tangent'} is not finite.",
        "nothing": "Something on the way is not finite, but it does not reach the result.",
    }
    return {
        "summary": summary[trouble.reaches],
        "harmless": trouble.reaches == "nothing",
        "kind": trouble.kind,
        "action": "Go to the first NaN"
        if "NaN" in trouble.headline
        else "Go to the first infinity",
        "headline": trouble.headline,
        "explanation": trouble.explanation,
        "arithmetic": trouble.arithmetic,
        "place": location and str(location),
        "quote": location and location.quote(),
        "subjects": [binding.id] if binding else [],
        "position": max(about, key=nearness, default=-1) + 1,
    }
