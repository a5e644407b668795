"""Looking inside a build for a GPU: its kernels, their code, and which thread touches what.

    for kernel in kernels(native):
        code = ptx_of(native, kernel.id)      each line with the binding that it is for

Only `without_copies` needs a device, and only `sass_of` needs the `cuda` extra.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from compiler.backend.llvm import engine
from compiler.backend.llvm.locations import Annotated, binding_at, read_llvm, with_debug_information
from compiler.errors import ArgumentError, KernelError
from compiler.ir.interpreter import evaluate_size
from compiler.ir.nodes import Binding, Var
from compiler.ir.polynomials import Size
from compiler.lowering.grids import WARP

from .device import Launch
from .emulator import Emulator
from .native import GPUNative
from .ptx import NVPTX
from .sass import MachineCode, assemble

__all__ = [
    "Kernel",
    "MachineCode",
    "Touch",
    "Trace",
    "kernels",
    "llvm_of",
    "ptx_of",
    "sass_of",
    "trace",
    "without_copies",
]

SECTOR = 32  # bytes, the least that a GPU fetches from global memory


class Kernel(NamedTuple):
    id: int
    function: str
    binding: Binding  # its launch
    name: str  # in the PTX. Launches with the same code share one
    blocks: tuple[Size, ...]  # along x, y and z, without trailing ones
    threads: tuple[int, ...]
    shared_bytes: int


class Touch(NamedTuple):
    """One load or store of a kernel, as the threads of its first block did it."""

    binding: Binding
    array: Var
    shape: tuple[int, ...]
    kind: str  # "read", "write" or "atomic"
    space: str  # "global", "shared" or "local"
    elements: np.ndarray  # [thread, k]: the flat index of its k-th access here, or -1
    counts: np.ndarray  # [thread]: how many it made in all. Only the first few are kept

    def sectors(self, warp: int = 0, k: int = 0) -> tuple[int, int]:
        """How many sectors one access of a warp needs, and how few it would if it coalesced."""
        found = np.unique(self.elements[WARP * warp : WARP * (warp + 1), k])
        starts = found[found >= 0] * self.itemsize
        return len(np.unique(starts // SECTOR)), -(starts.size * self.itemsize // -SECTOR)

    @property
    def itemsize(self) -> int:
        return int(self.array.type.dtype.itemsize)


class Trace(NamedTuple):
    blocks: tuple[int, ...]  # at the sizes of this call
    touches: list[Touch]
    finding: KernelError | None  # if the emulator stopped the run in this kernel


def kernels(native: GPUNative) -> list[Kernel]:
    """Every launch, in the order of the program."""
    functions = {x: name for name, f in native.module.functions.items() for x in f.body.walk()}
    return [
        Kernel(x.id, functions[x], x, name, x.attrs["blocks"], x.attrs["threads"], e.shared_bytes)
        for name, x, _, e in native.program.kernels.values()
    ]


def _definition(native: GPUNative, kernel_id: int) -> str:
    names = {x.id: kernel.name for x, kernel in native.program.kernels.items()}
    if kernel_id not in names:
        raise ArgumentError(f"this build has no kernel with the id {kernel_id!r}")
    program = native.annotated_program
    own = next(kernel.name for x, kernel in program.kernels.items() if x.id == kernel_id)
    return program.definitions[own].replace(f"@{own}", f"@{names[kernel_id]}")


def llvm_of(native: GPUNative, kernel_id: int) -> Annotated:
    return read_llvm(_definition(native, kernel_id))


def _ptx(native: GPUNative, kernel_id: int) -> str:
    text = _definition(native, kernel_id)
    routines = (each for each in native.program.unit.routines if f"{each.name}(" in text)
    return engine.assembly(with_debug_information(engine.prelude(routines) + text), NVPTX)


def ptx_of(native: GPUNative, kernel_id: int) -> Annotated:
    body = re.search(r"^\.visible \.entry.*?^}", _ptx(native, kernel_id), re.DOTALL | re.MULTILINE)
    assert body is not None
    lines: list[str] = []
    ids: list[int | None] = []
    current = None
    for line in body[0].split("\n"):
        words = line.split()
        if words[:1] == [".loc"]:
            current = binding_at(words[2])
        elif words and not re.match(r"\$L__(tmp|func)|//", words[0]):
            is_instruction = line.startswith("\t")
            lines.append("  " * is_instruction + " ".join(words))
            ids.append(current if is_instruction else None)
    return Annotated("\n".join(lines), ids)


def sass_of(native: GPUNative, kernel_id: int, architecture: str = NVPTX.cpu) -> MachineCode:
    return assemble(_ptx(native, kernel_id), architecture)


def trace(native: GPUNative, /, *args: Any, **kwargs: Any) -> dict[int, Trace]:
    """Runs a call in the emulator. Gives the first launch of each kernel that ran, by its id."""
    if not isinstance(native.device, Emulator):
        return trace(GPUNative(native.module, "cuda-emulator"), *args, **kwargs)
    emulator, finding = native.device, None
    found: dict[Binding, tuple[Launch, np.ndarray]] = {}
    emulator.traces = found
    try:
        native(*args, **kwargs)
    except KernelError as error:
        finding = error
    finally:
        emulator.traces = None
    return {
        x.id: Trace(
            launch.blocks[: len(x.attrs["blocks"])],
            _touches(launch, rows),
            finding if finding and finding.kernel == x.id else None,
        )
        for x, (launch, rows) in found.items()
    }


def _touches(launch: Launch, rows: np.ndarray) -> list[Touch]:
    env, touches = dict(zip(launch.kernel.signature.inputs, launch.arguments)), []
    for (binding, memory, kind), row in zip(launch.kernel.emitter.accesses, rows):
        counts, elements = row[:, 0], row[:, 1:]
        if counts.any():
            shape = tuple(evaluate_size(extent, env) for extent in memory.array.type.shape)
            elements = np.where(np.arange(elements.shape[1]) < counts[:, None], elements, -1)
            touches.append(
                Touch(binding, memory.array, shape, kind, memory.space, elements, counts)
            )
    return touches


def without_copies(native: GPUNative, /, *args: Any, **kwargs: Any) -> Callable[[], None]:
    """For timing: a function that replays this call's graph on the device, and waits for it."""
    for _ in range(3):  # to size the workspace, to record, and to capture
        native(*args, **kwargs)
    graph = next((each.graph for each in reversed(native.recordings.values())), None)
    if graph is None:
        raise ArgumentError("this call has no graph, since the host waits for the device in it")

    def replay() -> None:
        with native.device.in_use():
            graph()
            native.device.download([])

    return replay
