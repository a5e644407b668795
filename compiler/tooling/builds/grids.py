"""What a loop nest says of a GPU: its grid, its bound loops, its barriers and its memories."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from compiler.ir.nodes import Binding
from compiler.ir.polynomials import show_size
from compiler.lowering.grids import ALL_THREADS, BLOCK_AXES, SCRATCH, SYNC, axis_of

from .reading import Reader

Mark = tuple[str, str, str]  # a kind, a label and an explanation

SPACES = {
    "shared": "Fast memory that the threads of one block have in common.",
    "local": "Each thread has this array to itself.",
    "global": "The array is too large for the chip, so it is in the device's main memory.",
}


def grid(reader: Reader, launch: Binding) -> dict[str, Any]:
    """The counts along x, y and z. Those of the blocks are also given on the example."""
    blocks = launch.attrs["blocks"]
    return {
        "blocks": [show_size(count, reader.name) for count in blocks],
        "counts": [reader.size(count) for count in blocks],
        "threads": launch.attrs["threads"],
    }


def marks(loop: Binding) -> Iterator[Mark]:
    axis = axis_of(loop)
    if axis in BLOCK_AXES:
        yield "blocks", axis, "Each iteration is a block of threads. Blocks run in any order."
    elif axis == ALL_THREADS:
        yield "lanes", axis, "The iterations are dealt out among all the threads of the block."
    elif axis:
        yield "lanes", axis, "Each iteration is a thread of the block."
    if axis and loop.results:
        yield "total", "total across threads", "The threads combine their parts, by shuffles."
    if loop.attrs.get("unchecked"):
        yield "unchecked", "unchecked", "The compiler adds no atomic update or barrier for it."


def statement(bindings: Sequence[Binding]) -> dict[str, Any]:
    """For a line that opens no loop. Its ids are how a finding of the emulator's is placed."""
    found: list[Mark] = []
    for binding in bindings:
        if binding.op is SYNC:
            found.append(("barrier", "barrier", "No thread goes on until its whole block is here."))
        elif binding.op is SCRATCH:
            space = binding.attrs["space"]
            found.append(("space", f"{space} memory", SPACES[space]))
        elif binding.attrs.get("atomic"):
            found.append(("atomic", "atomic", "Threads take turns, so that no update is lost."))
    return {"ids": [binding.id for binding in bindings], "marks": found}
