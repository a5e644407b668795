"""Buffers over time: a column for each kernel, a row for each buffer, and a bar for each array.

            h         logits    loss
buffer 0   [h           ▴    ][loss   ]      ▴ marks a read
buffer 1             [logits     ▴    ]      `loss` takes the buffer of `h`, which is dead
"""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from typing import Any

from compiler.backend.cpu.timeline import Buffer, timeline
from compiler.ir.nodes import Binding
from compiler.ir.polynomials import Symbol
from compiler.ir.structured import call, for_loop, if_, while_loop
from compiler.lowering.loops import LOOP, PRODUCT
from compiler.lowering.memory.buffers import ASSIGN, SWAP
from compiler.lowering.memory.liveness import Liveness, outside_kernels
from compiler.tooling.ir.walks import outputs

from .build import Build
from .reading import Reader, readers

EVENTS = (LOOP, PRODUCT, ASSIGN, SWAP, call, for_loop, while_loop, if_)


def buffer_charts(build: Build, index: int, sizes: Mapping[str, int]) -> list[dict[str, Any]]:
    """The plan of each function after `PlanMemory`, and the arrays that each rewrite placed."""
    found = build.stages[index]
    read, module = readers(build, index, sizes), found.after
    planned, steps = timeline(module, {Symbol(name): size for name, size in sizes.items()})
    placed_in = {b.id: step for step, r in enumerate(found.rewrites, 1) for b in r.produced}
    starts = {name: step for step, (name, _) in reversed(list(enumerate(steps)))}
    charts = [
        _chart(read(name), [b for b in planned if b.function == name], starts[name], placed_in)
        for name in sorted(starts, key=lambda name: name != module.entry)
    ]
    return [chart for chart in charts if chart["buffers"]]


def _chart(
    reader: Reader, planned: list[Buffer], start: int, placed_in: dict[int, int]
) -> dict[str, Any]:
    steps = dict(enumerate(outside_kernels(reader.function.body), start))
    events = [step for step, binding in steps.items() if binding.op in EVENTS]
    root = Liveness(reader.function).root
    reads: dict[Any, list[int]] = {}
    first_writes: dict[Any, int] = {}
    for moment, binding in enumerate(steps[step] for step in events):
        if binding.op in (LOOP, PRODUCT, ASSIGN, call):
            for var in _written(binding):
                first_writes.setdefault(root(var), moment)
            for array in {root(var) for var in binding.uses if var not in _written(binding)}:
                reads.setdefault(array, []).append(moment)

    def row(buffer: Buffer) -> dict[str, Any]:
        bars: list[dict[str, Any]] = []
        for tenant in buffer.tenants:
            var = next(x for x in steps[tenant.first].results if str(x.name) == tenant.name)
            first = min(bisect.bisect_left(events, tenant.first), len(events) - 1)
            if steps[tenant.first].attrs.get("fresh"):  # Its room may be set aside earlier.
                first = first_writes.get(var, first)
            last = max(bisect.bisect_right(events, tenant.last) - 1, first)
            if bars and bars[-1]["last"] >= first:  # It is overwritten, or pushed down the tape.
                bars[-1]["last"] = first - 1
            writer = steps[events[first]]
            bars.append(
                {
                    "name": reader.name(var),
                    "bytes": tenant.bytes,
                    "first": first,
                    "last": last,
                    "reads": reads.get(var, []),
                    "step": placed_in.get(tenant.id, 0),
                    "adjoint": reader.is_adjoint(var, writer),
                    "subjects": reader.subjects(writer),
                }
            )
        return {"name": buffer.name, "kind": buffer.kind, "bytes": buffer.bytes, "arrays": bars}

    order = ("workspace", "tape", "result")
    rows = sorted(map(row, planned if events else []), key=lambda row: order.index(row["kind"]))
    headings = [reader.heading(steps[step]) for step in events]
    return {"function": reader.function.name, "events": headings, "buffers": rows}


def _written(binding: Binding) -> tuple[Any, ...]:
    return binding.operands[:1] if binding.op is ASSIGN else outputs(binding)
