"""The picture of a pass: the statements in the order in which they run, before it and after it.

    return mean(e ** 2)             return mean(e ** 2)
      − e ** 2                        + e * e
    backward through e          =   backward through e

What is removed stands level with what takes its place.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from compiler.tooling.ir import Binding, is_kernel

from ..model.program import Program
from .differences import TUPLES, Pair, changes, differences
from .ladders import Data, Drawn, bar_legend, gathered, heading, reads, skeleton
from .places import Place, outline, places_at
from .rows import Row
from .words import plural

LOWERED = "A kernel is a formula for one element; [… for i, j] is the array."
ALL_AT_ONCE = "the whole batch at once"
UNPACKED = "Tuples are taken apart."
SCALARS = "There are no kernels: operations on single numbers need none."


@dataclass
class Rung:
    place: Place
    index: int
    parent: int
    children: list[Rung] = field(default_factory=list)

    def places(self) -> Iterator[Place]:
        yield self.place
        for child in self.children:
            yield from child.places()


def _in_running_order(program: Program, used: Collection[Place]) -> dict[Place, Rung]:
    """Those places and the places around them: forward from the top, and then backward."""
    needed = {Place(row, place.backward) for place in used for row in place.row.ancestry()}
    found: dict[Place, Rung] = {}

    def visit(row: Row, backward: bool, parent: Rung | None) -> None:
        for child in reversed(row.children) if backward else row.children:
            if (place := Place(child, backward)) in needed:
                found[place] = Rung(place, len(found), parent.index if parent else -1)
                if parent:
                    parent.children.append(found[place])
                visit(child, backward, found[place])

    for backward in (False, True):
        visit(outline(program).root, backward, None)
    return found


def _batched_loops(program: Program, index: int) -> set[int]:
    """The loops of the source that `Vmap` has taken away by that stage."""
    rewrites = (x for k in range(index + 1) for x in program.stage(k).rewrites)
    return {x.consumed[-1].id for x in rewrites if x.rule == "drop_the_loop"}


def comparison(program: Program, index: int) -> Drawn:
    stage, changed = program.stage(index), changes(program, index)
    places = places_at(program, index)
    rungs = _in_running_order(program, {places[id_] for id_ in changed.before | changed.after})
    pairs = differences(program, index)
    has_kernels = any(map(is_kernel, changed.after.values()))
    lowers = stage.before.level != stage.after.level and has_kernels
    batched = [_batched_loops(program, at) for at in (index - 1, index)]

    def cells(place: Place, inside: list[Place]) -> list[Data]:
        found = [pair for one in inside for pair in pairs.get(one, ())]
        found = found if lowers else _each_rule_first(found)
        base, made = heading(program, place), []
        base["looks"] += ["compared", *["quiet"] * (not found)]
        for side, sign in enumerate("−+"):
            lines = [pair[side] for pair in found]
            shown = gathered(lines) if len(inside) > 1 else {"lines": lines}
            ids = (id_ for line in lines for id_ in line.get("bindings", ()))
            own = [(changed.before, changed.after)[side][id_] for id_ in ids]
            words = _census(own) if lowers else sign + plural(len(own), "operation")
            cell = base | {"count": words if own else "", "type": ""}
            if not batched[side].isdisjoint(b.id for b in place.row.bindings):
                cell |= {"head": ALL_AT_ONCE, "tag": ""}
            made.append(cell if place.row.kind == "run" else cell | shown)
        return made

    positions = {place: rung.index for place, rung in rungs.items()}
    wires = [reads(program, at, positions.get) for at in (index - 1, index)]
    rows = []
    for place, rung in rungs.items():
        inside = list(rung.places())
        row = skeleton(program, place.row, rung.index, rung.parent)
        row |= {"cells": cells(place, inside), "quiet": pairs.keys().isdisjoint(inside)}
        row |= {"operations": not rung.children, "reads": [x.get(place, []) for x in wires]}
        rows.append(row | {"opened": cells(place, [place])} if rung.children else row)

    picture = {
        "titles": [
            (f"Before {stage.name}", _census(changed.before.values())),
            (f"After {stage.name}", _census(changed.after.values())),
        ],
        "rows": rows,
        "lowers": lowers,
        "legend": [LOWERED if lowers else "Pale statements are unchanged."]
        + [UNPACKED] * (stage.before.level != stage.after.level)
        + [SCALARS] * (stage.after.level == "kernels" and not has_kernels)
        + bar_legend(program),
    }
    return Drawn(picture, {id_: positions[at] for id_, at in places.items() if at in positions})


def _each_rule_first(pairs: list[Pair]) -> list[Pair]:
    """Ranked, so that a box with little room shows each rule once before it shows any twice."""
    uses: Counter[str] = Counter()
    ranked = []
    for left, right in pairs:
        rank = {"rank": uses[right.get("note", "")] + ("bindings" not in left)}
        uses[right.get("note", "")] += 1
        ranked.append((left | rank, right | rank))
    return ranked


def _census(bindings: Collection[Binding]) -> str:
    kernels = sum(map(is_kernel, bindings))
    others = sum(b.op not in TUPLES for b in bindings) - kernels
    if not kernels:
        return plural(others, "operation")
    return plural(kernels, "kernel") + f", {plural(others, 'other operation')}" * (others > 0)
