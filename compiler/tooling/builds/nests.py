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
from compiler.kernels.ops import LOAD, is_kernel
from compiler.lowering.access import offset_of, stride_of
from compiler.lowering.grids import LAUNCH, axis_of
from compiler.lowering.loops import LOOP, PRODUCT, STORE
from compiler.lowering.steps.names import name_of
from compiler.lowering.steps.step import index_of
from compiler.tooling.ir.walks import within

from . import grids
from .reading import Reader
from .tiles import tiled

Node = dict[str, Any]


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
            nodes += boxes(reader, [binding])
    return nodes


def boxes(reader: Reader, bindings: Sequence[Binding]) -> list[Node]:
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


def lanes_here(loop: Binding) -> int:
    """How many of its iterations run at once on this processor."""
    return lanes_of(loop, host())


def gathers_in(loop: Binding) -> Iterator[Binding]:
    """The loads and stores whose elements, from one iteration to the next, are not neighbours."""
    accesses = (x for x in within([loop]) if x.op in (LOAD, STORE))
    return (x for x in accesses if stride_of(offset_of(x), index_of(loop)) not in (0, 1))


def _loop(reader: Reader, loop: Binding) -> Node:
    extent, lanes = product(loop.attrs["shape"]), lanes_here(loop)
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
