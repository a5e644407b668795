"""The ops of the level "grids", where each kernel is launched on a GPU's blocks and threads.

    with launch(blocks=((n + 255) // 256,), threads=(256,)):
        for i_outer in range((n + 255) // 256):  # blockIdx.x
            for i_inner in range(256):  # threadIdx.x
                if 256 * i_outer + i_inner < n:
                    y[256 * i_outer + i_inner] = -x[256 * i_outer + i_inner]

Every thread runs the whole body. Of a loop that is bound to an axis it runs one iteration: the one
whose number is its own along that axis. If such a loop has totals, the threads add theirs up, and
each gets the sum. What stands outside any launch runs on the host.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..ir.nodes import Binding, Block, Origin, Var
from ..ir.op import Op, always
from ..ir.types import BOOL
from .access import walk
from .loops import LOOP, show_dtype, show_shape

BLOCK_AXES = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
THREAD_AXES = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
# In place of an axis: the iterations are dealt out among all the threads of a block, in turn.
ALL_THREADS = "all threads"

# What every GPU of compute capability 7.5 or later allows.
WARP = 32
MAX_THREADS = 1024
MAX_THREADS_ALONG = (1024, 1024, 64)
MAX_BLOCKS_ALONG = (2**31 - 1, 65535, 65535)
MAX_SHARED_BYTES = 40 << 10  # of 48 kB; a reduction may need 8 bytes for each thread


def axis_of(binding: Binding) -> str:
    """The axis that a loop is bound to, or "" for any other binding."""
    return binding.attrs.get("axis", "") if binding.op is LOOP else ""


def is_collective(binding: Binding) -> bool:
    """Whether all the threads of a block must get to it, because they wait for each other in it."""
    return any(
        each.op is SYNC
        or axis_of(each) == ALL_THREADS
        or (axis_of(each) in THREAD_AXES and bool(each.results))
        for each in walk(binding)
    )


def on_host(block: Block) -> Iterator[Binding]:
    """Every binding that is not inside a launch, each before those that are nested in it."""
    for binding in block.bindings:
        yield binding
        if binding.op is not LAUNCH:
            for inner in binding.blocks:
                yield from on_host(inner)


def _write_launch(printer: Any, binding: Binding) -> None:
    (block,), attrs = binding.blocks, binding.attrs
    blocks, threads = (show_shape(printer, attrs[name]) for name in ("blocks", "threads"))
    printer.line(f"with launch(blocks={blocks}, threads={threads}):")
    with printer.indented():
        printer.bindings(block)
        for result, item in zip(binding.results, block.results):
            printer.line(f"{printer.define(result)} = {printer.atom(item)}")


def _write_scratch(printer: Any, binding: Binding) -> None:
    type_, attrs = binding.result.type, binding.attrs
    what = f"{show_shape(printer, type_.shape)}, {show_dtype(type_.dtype)}"
    owner = "thread" if attrs["private"] else " and ".join(("block", *attrs["owners"]))
    array = f"{attrs['space']}_memory({what})"
    printer.line(f"{printer.define(binding.result)} = {array}", f"one for each {owner}")


# `blocks` and `threads` are the counts along x, y and z, without trailing ones. Its results are
# scalars, which stay in the device's memory.
LAUNCH = Op("launch", write=_write_launch)
# No thread of the block goes on until all are here. Each then sees what the others have written.
SYNC = Op("sync", write=lambda printer, binding: printer.line("barrier()"), effect=always)
# An array that lives inside a kernel, in the "local", "shared" or "global" `space`. Each thread has
# a `private` one to itself. Otherwise threads share it if they agree along the axes in `owners`.
SCRATCH = Op("scratch", write=_write_scratch)
# Whether this thread is the first along each of `axes`.
IS_FIRST = Op(
    "is_first",
    infer=lambda axes: BOOL,
    show=lambda show, types, axes: " == ".join([*axes, "0"]),
)


def sync(origin: Origin) -> Binding:
    return Binding((), SYNC, (), {}, (), origin)


def scratch(
    array: Var, origin: Origin, space: str, owners: tuple[str, ...] = (), private: bool = False
) -> Binding:
    attrs = {"space": space, "owners": owners, "private": private}
    return Binding((array,), SCRATCH, (), attrs, (), origin)
