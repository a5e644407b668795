"""The loop nest: each loop is a box around its body, with how it runs.

for i in range(32)   threads                   {"text", "index", "extent", "marks", "body"}
    for j in range(16)   vectors of 8
        h[i, j] = np.tanh(x[i, j])             {"text"}
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from compiler.backend.cpu.codegen.loops import lanes_of
from compiler.backend.target import host
from compiler.ir.nodes import Binding
from compiler.ir.polynomials import show_size
from compiler.ir.sizes import product
from compiler.kernels.ops import is_kernel
from compiler.lowering.grids import LAUNCH, axis_of
from compiler.lowering.loops import LOOP, PRODUCT
from compiler.lowering.steps.names import name_of
from compiler.tooling.records.lineage import within
from explorer.model.program import memoized
from explorer.model.session import Session

from . import grids
from .build import Build, general
from .reading import Reader, readers
from .tiles import tiled

Node = dict[str, Any]


def nests(session: Session, stage: int) -> dict[str, Any]:
    """Each kernel before and after `Schedule`, and each of that pass's rewrites.

    A program with no kernel is all scalar code, which is then its picture.
    """
    build = general(session.program)
    found, read = build.stages[stage], readers(build, stage, session.example.current_sizes())
    kernels = build.kernels_at(stage)
    owners = owners_at(build, stage)
    table: dict[tuple[Binding, ...], int] = {}
    drawn: list[list[Node]] = []

    def place_of(function: str, bindings: Sequence[Binding]) -> int:
        """What one step makes, the next one takes, so each nest is sent once."""
        if tuple(bindings) not in table:
            table[tuple(bindings)] = len(drawn)
            drawn.append(nest(read(function), bindings))
        return table[tuple(bindings)]

    rows = [
        {**read(function).heading(binding), "nest": place_of(function, [binding])}
        for function, binding in kernels
    ]
    steps = [
        {
            "kernel": next((owners[b.id] for b in r.produced[::-1] if b.id in owners), None),
            "before": place_of(r.function, r.consumed),
            "after": place_of(r.function, r.produced),
        }
        for r in found.rewrites
    ]
    entry = found.after.main
    scalars = None if kernels else _boxes(read(entry.name), entry.body.bindings)
    return {"kernels": rows, "steps": steps, "nests": drawn, "scalars": scalars}


@memoized
def owners_at(build: Build, stage: int) -> dict[int, int]:
    """For each form that a kernel took during `Schedule`, the position of the kernel it led to."""
    owners = {binding.id: place for place, (_, binding) in enumerate(build.kernels_at(stage))}
    for rewrite in reversed(build.stages[stage].rewrites):
        if led_to := [owners[b.id] for b in rewrite.produced if b.id in owners]:
            owners.update({b.id: led_to[-1] for b in rewrite.consumed if b.id not in owners})
    return owners


def nest(reader: Reader, bindings: Sequence[Binding]) -> list[Node]:
    nodes: list[Node] = []
    for binding in bindings:
        if binding.op is PRODUCT:
            nodes.append(
                tiled(reader, binding, [nest(reader, b.bindings) for b in binding.blocks[1:]])
            )
        elif is_kernel(binding):
            nodes.append({"text": reader.formula(binding), "subjects": reader.subjects(binding)})
        else:
            nodes += _boxes(reader, [binding])
    return nodes


def _boxes(reader: Reader, bindings: Sequence[Binding]) -> list[Node]:
    bodies: list[list[Node]] = [[]]  # the open ones, outermost first
    inner = {each.id: each for each in within(bindings)}
    for line, subjects in reader.lines(bindings):
        del bodies[line.depth + 1 :]
        while len(bodies) <= line.depth:
            bodies.append(bodies[-1][-1].setdefault("body", []))
        node: Node = {"text": line.text, "subjects": subjects}
        if line.header is not None and line.header.op is LOOP:
            node |= _loop(reader, line.header)
        elif line.header is not None and line.header.op is LAUNCH:
            node |= {"grid": grids.grid(reader, line.header)}
        elif line.header is None and reader.build.is_gpu:
            node |= grids.statement([inner[id_] for id_ in line.ids if id_ in inner])
        bodies[-1].append(node)
    return bodies[0]


def _loop(reader: Reader, loop: Binding) -> Node:
    extent, lanes = product(loop.attrs["shape"]), lanes_of(loop, host())
    return {
        "extent": show_size(extent, reader.name),
        "count": reader.size(extent),
        "lanes": extent if loop.attrs.get("jammed") else lanes,
        "bound": bool(axis_of(loop)),
        "marks": [*grids.marks(loop), *_marks(loop, lanes)],
    }


def _marks(loop: Binding, lanes: int) -> Iterator[grids.Mark]:
    attrs = loop.attrs
    if len(attrs["shape"]) > 1:
        about = "The axes lie end to end in memory, so one counter walks them."
        yield "flat", f"flattened as {name_of(loop)}", about
    if attrs["threads"]:
        yield "threads", "threads", "Stretches of the iterations are shared among the cores."
    if attrs["interleave"]:
        inner = " Its inner loops run for each lane in turn." * attrs["loops_per_lane"]
        yield "vectors", f"vectors ×{lanes}", f"Up to {lanes} iterations run at once (SIMD).{inner}"
    if attrs["rows"] > 1:
        about = f"It serves {attrs['rows']} rows of the outer loop at once, which share its loads."
        yield "unrolled", f"unroll-and-jam ×{attrs['rows']}", about
    if attrs.get("jammed"):
        about = "The body is written out for each iteration, and the copies share its inner loops."
        yield "unrolled", "unroll-and-jam", about
    elif attrs["unrolled"]:
        yield "unrolled", "unrolled", "The body is written out for each iteration, with no counter."
