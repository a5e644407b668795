"""The picture of `Fuse`: each kernel, in running order, as an outline around what it swallowed.

    h: [@] [+] [tanh]  →  12 kB        [ h: @ + tanh ]  →  h 4 kB

The bytes are those that the kernels write to memory, each time that they run. Kernels that are
alike, such as those of like layers, are drawn once, with their number.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable

from compiler import ops
from compiler.tooling.ir import (
    CONTROL,
    Binding,
    Block,
    Size,
    Var,
    is_backward,
    is_kernel,
    operations,
    show_size,
    within,
)
from compiler.tooling.records import Stage
from compiler.tooling.text import shorten

from ..model.program import Program
from ..model.provenance import lineage
from .changes import reached
from .differences import changes
from .ladders import Data, Drawn, bar_legend, heading, opened, short_name
from .places import Place, flows, places_at, words
from .words import few, plural, tag_of

MOST_PARTS = 10  # statements that a kernel names
WIDEST = 60  # characters in a call of Python
LEGEND = "Each heavy outline is one kernel: one loop, whose results go to memory."


def swallowed(stage: Stage, before: dict[int, Binding]) -> dict[int, list[int]]:
    """For each operation that the pass made or kept, those before it whose work it does."""
    members = {id_: {id_} for id_ in before}
    definers: dict[Var, Binding] = {var: b for b in before.values() for var in b.results}
    for rewrite in stage.rewrites:
        olds, news = (
            [b for b in side if b.op not in CONTROL]
            for side in (rewrite.consumed, rewrite.produced)
        )
        read = {var for b in news for var in b.uses}
        for old in olds:  # A kernel that is copied into several readers is consumed by the last.
            copied = (definers.get(var) for var in old.uses if news and var not in read)
            olds += [b for b in dict.fromkeys(copied) if b and is_kernel(b) and b not in olds]
        whole = set().union(*(members.get(b.id, ()) for b in olds))
        if news:
            members[max(news, key=lambda b: len([*within([b])])).id] = whole
        definers.update((var, b) for b in news for var in b.results)
    order = {id_: position for position, id_ in enumerate(before)}
    return {id_: sorted(ids, key=order.__getitem__) for id_, ids in members.items()}


def written(kernels: Iterable[Binding]) -> Size:
    arrays = [var.type for b in kernels if is_kernel(b) for var in b.results]
    return sum(math.prod(x.shape, start=x.dtype.itemsize) for x in arrays)


def show_bytes(count: Size) -> str:
    if not isinstance(count, int):
        return f"{show_size(count)} B"
    power = min((len(str(round(count * 1.0005))) - 1) // 3, 4)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


class _Fusion:
    def __init__(self, program: Program, index: int) -> None:
        self.program, self.stage = program, program.stage(index)
        self.before, self.places = changes(program, index).before, places_at(program, index)
        self.names, self.known = words(program), lineage(program, index)
        self.members = swallowed(self.stage, self.before)
        self.rows: list[Data] = []
        self.positions: dict[int, int] = {}  # of the kernels after the pass
        self.repeats: set[int] = set()
        self.counted: set[Binding] = set()

    def olds(self, kernel: Binding) -> list[Binding]:
        found = (self.before[id_] for id_ in self.members.get(kernel.id, ()))
        return list(filter(is_kernel, found)) or [kernel]

    def statement(self, binding: Binding) -> tuple[str, str, str]:
        """The sweep, the name and the text of the statement that the source's picture shows."""
        place = self.places[binding.id]
        rows = reversed(list(place.row.ancestry()))
        closed = (x for x in rows if x not in opened(self.program) and x.kind != "run")
        row = next(closed, place.row)
        name = short_name(row)
        return place.side, shorten(name, 20), name if place.backward else row.text

    def parts(self, kernel: Binding) -> dict[tuple[str, str, str], list[Binding]]:
        found, firsts = defaultdict(list), dict[tuple[str, str], tuple[str, str, str]]()
        for old in self.olds(kernel):
            statement = self.statement(old)
            found[firsts.setdefault(statement[:2], statement)].append(old)
        return found

    def owner(self, kernel: Binding) -> tuple[str, str]:
        """The sweep and the name of the statement that gives it most of its work."""
        return max(self.parts(kernel).items(), key=lambda part: len(part[1]))[0][:2]

    def likeness(self, binding: Binding) -> Hashable:
        if _calls_python(binding):
            return self.statement(binding), self.names.brief(binding)
        if not is_kernel(binding):
            return binding
        parts = tuple((self.statement(b)[:2], self.names.brief(b)) for b in self.olds(binding))
        return parts, tuple(var.type for var in binding.results)

    def add(self, parent: int, name: str, cells: list[Data], **more: object) -> int:
        row = {"index": len(self.rows), "parent": parent, "name": name, "cells": cells}
        self.rows.append(row | more)
        return len(self.rows) - 1

    def block(self, block: Block, parent: int) -> None:
        alike: dict[Hashable, list[Binding]] = defaultdict(list)
        for binding in block.bindings:
            if _is_drawn(binding) or any(_has_work(inner) for inner in binding.blocks):
                alike[self.likeness(binding)].append(binding)

        def row_key(group: list[Binding]) -> Hashable:
            """Kernels of one statement share a row."""
            return self.owner(group[0]) if is_kernel(group[0]) else group[0]

        for _, run in itertools.groupby(alike.values(), row_key):
            groups = list(run)
            if is_kernel(groups[0][0]):
                self.kernels(groups, parent)
            elif _calls_python(groups[0][0]):
                self.python(groups[0], parent)
            else:
                self.control(groups[0][0], parent)

    def python(self, alike: list[Binding], parent: int) -> None:
        first, times = alike[0], f" ×{len(alike)}" * (len(alike) > 1)
        head = shorten(self.names.operation(first), WIDEST)
        tag, subjects = tag_of(first.attrs["callee"]) + times, sorted(self.known.whole(*alike))
        cell = {"side": self.places[first.id].side, "head": head, "tag": tag, "subjects": subjects}
        row = self.add(parent, head, [cell | {"looks": ["python"]}] * 2)
        self.positions |= {b.id: row for b in alike}

    def control(self, binding: Binding, parent: int) -> None:
        cell = heading(self.program, Place(self.places[binding.id].row, is_backward(binding)))
        row = self.add(parent, cell["head"], [cell | {"type": ""}] * 2, open=True)
        self.positions[binding.id] = row
        for inner in binding.blocks:
            self.block(inner, row)

    def kernels(self, groups: list[list[Binding]], parent: int) -> None:
        firsts, every = [group[0] for group in groups], [b for group in groups for b in group]
        side, name = self.owner(firsts[0])
        cell = {"side": side, "name": name, "subjects": sorted(self.known.whole(*every))}
        outlines = list(map(self.outline, groups))
        cells = [
            cell | {"looks": ["kernels", look], "kernels": [pair[k] for pair in outlines]}
            for k, look in enumerate(("apart", "together"))
        ]
        # A kernel that was copied into several others wrote its array once.
        olds = {x for b in every for x in self.olds(b)} - self.counted
        self.counted |= olds
        cells[0]["bytes"] = show_bytes(written(olds))
        name = "the kernels of " + "backward " * (side == "adjoint") + name
        row = self.add(parent, name, cells, operations=True, weight=len(every))
        self.positions |= {b.id: row for b in every}
        repeats = [b for group in groups for b in group[1:]]
        self.repeats |= {b.id for kernel in repeats for b in (kernel, *self.olds(kernel))}
        self.repeats -= {b.id for kernel in firsts for b in self.olds(kernel)}

    def outline(self, alike: list[Binding]) -> tuple[Data, Data]:
        kernel, olds = alike[0], self.olds(alike[0])
        parts = [
            {"side": side, "name": name, "text": text, "ops": list(map(self.names.brief, olds))}
            for (side, name, text), olds in self.parts(kernel).items()
        ]
        shared = {"parts": parts[:MOST_PARTS], "more": len(parts[MOST_PARTS:]), "times": len(alike)}
        shared["subjects"] = sorted(self.known.whole(*alike))
        stored = ", ".join(few(list(map(self.names.name, kernel.results)), 4))
        return (
            {**shared, "bytes": show_bytes(written(olds)), "stored": plural(len(olds), "array")},
            {**shared, "bytes": show_bytes(written([kernel])), "stored": stored},
        )


def _calls_python(binding: Binding) -> bool:
    return binding.op is ops.external and binding.attrs["callee"].kind != "marker"


def _is_drawn(binding: Binding) -> bool:
    return is_kernel(binding) or _calls_python(binding)


def _has_work(block: Block) -> bool:
    return any(map(_is_drawn, operations(block)))


def fusion(program: Program, index: int) -> Drawn:
    made, stage, changed = _Fusion(program, index), program.stage(index), changes(program, index)
    for name in reached(stage.after):
        body, parent = stage.after.functions[name].body, -1
        if name != stage.after.entry and _has_work(body):
            parent = made.add(-1, name, [{"side": "forward", "head": f"def {name}"}] * 2, open=True)
        made.block(body, parent)
    rows, positions = made.rows, made.positions
    wires: list[dict[int, None]] = [{} for _ in rows]
    for source, reader in flows(stage.after):
        is_shown = isinstance(source, Binding) and {source.id, reader.id} <= positions.keys()
        if isinstance(source, Binding) and is_shown and reader.id not in made.repeats:
            wires[positions[reader.id]][positions[source.id]] = None
    for row, sources in zip(rows, wires):
        row["reads"] = [[], list(sources)]
    # What came and went during the pass stands with the kernel that it ended in.
    for kernel, row_index in list(positions.items()):
        for member in made.members.get(kernel, ()):
            positions.setdefault(member, row_index)
    for id_, members in made.members.items():
        if members and members[-1] in positions:
            positions.setdefault(id_, positions[members[-1]])
    picture = {
        "titles": [
            (f"Before {stage.name}", _traffic(changed.before.values())),
            (f"After {stage.name}", _traffic(changed.after.values())),
        ],
        "rows": rows,
        "noun": "kernel",
        "legend": [LEGEND] + ["×2: two like it."] * bool(made.repeats) + bar_legend(program),
    }
    return Drawn(picture, positions, made.repeats)


def _traffic(bindings: Collection[Binding]) -> str:
    kernels = list(filter(is_kernel, bindings))
    return f"{plural(len(kernels), 'kernel')}, writing {show_bytes(written(kernels))} to memory"
