"""The emulator as a device. Its memory is the host's, and each command is done at once."""

from __future__ import annotations

import contextlib
import ctypes
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from compiler.backend.gpu.device import Command, Copy, Launch, Transfer
from compiler.backend.gpu.kernel import Memory
from compiler.backend.gpu.program import Program
from compiler.backend.llvm import engine
from compiler.backend.llvm.pieces import in_pieces
from compiler.backend.machine import memory_limit
from compiler.ir.interpreter import evaluate_size
from compiler.ir.module import Module
from compiler.ir.nodes import Binding

from .findings import error_for
from .scheduler import scheduler
from .state import FRAME, MACHINE, SHADOW_WORDS, TRACE_DEPTH
from .threads import ThreadEmitter

POLL_SECONDS = 0.02  # between two looks for Ctrl-C
LARGE = 1 << 24  # bytes, from which it is worth asking whether there is room


class Emulator:
    def __init__(self, module: Module) -> None:
        self.program = Program(module, ThreadEmitter)
        definitions, routines = self.program.definitions, self.program.unit.routines
        runs = in_pieces(definitions.values())
        pieces = ["\n".join([engine.prelude(routines), *run]) for run in runs]
        self.code = engine.load(pieces, definitions, routines, effort=1) if definitions else None
        self.arrays: dict[int, np.ndarray] = {}
        # If wanted: for each launch, what its first block touched when it first ran.
        self.traces: dict[Binding, tuple[Launch, np.ndarray]] | None = None

    def in_use(self) -> Any:
        return contextlib.nullcontext()

    def allocate(self, size: int) -> int:
        """Fresh memory holds NaNs, so that an element that no thread writes is soon noticed."""
        if size > LARGE and size > memory_limit():
            return 0
        try:
            array = np.full(size // 8 + 1, -1, np.int64)
        except MemoryError:
            return 0
        self.arrays[array.ctypes.data] = array
        return array.ctypes.data

    def free(self, address: int) -> None:
        del self.arrays[address]

    def upload(self, transfers: Iterable[Transfer]) -> None:
        for address, array in transfers:
            ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, transfers: Iterable[Transfer]) -> None:
        for address, array in transfers:
            ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def run(self, command: Command) -> None:
        if isinstance(command, Launch):
            self.launch(command)
        elif isinstance(command, Copy):
            ctypes.memmove(*command)
        else:
            ctypes.memset(command.address, 0, command.size)

    def capture(self, commands: Sequence[Command]) -> Callable[[], None]:
        def replay() -> None:
            for command in commands:
                self.run(command)

        return replay

    def launch(self, launch: Launch) -> None:
        kernel, blocks = launch.kernel, math.prod(launch.blocks)
        emitter: ThreadEmitter = kernel.emitter
        threads = math.prod(emitter.along.values())
        env = dict(zip(kernel.signature.inputs, launch.arguments))
        # One thread cannot race, and what it costs should not depend on the length of an array.
        shadows = [_shadow(x, env) if blocks * threads > 1 else None for x in emitter.watched]
        machine = np.zeros(len(MACHINE), np.int64)
        arrays = {
            "arguments": np.array([x % 2**64 for x in launch.arguments], np.uint64),
            "shadows": np.array([0 if x is None else x.ctypes.data for x in shadows], np.int64),
            "frames": _frames(emitter, machine.ctypes.data),
            "shared": np.full(emitter.shared_bytes // 8, -1, np.int64),
            "first_epochs": np.zeros(blocks, np.int64),
        }
        if self.traces is not None and kernel.launch not in self.traces:
            arrays["trace"] = np.zeros((len(emitter.accesses), threads, TRACE_DEPTH + 1), np.int64)
            self.traces[kernel.launch] = launch, arrays["trace"]
        fields = {name: array.ctypes.data for name, array in arrays.items()}
        fields |= {"frame_words": emitter.f.words, "threads": threads}
        fields |= dict(zip(("blocks.x", "blocks.y"), launch.blocks))
        machine[:] = [fields.get(name, 0) for name in MACHINE]

        assert self.code is not None
        run, done, count = scheduler(), 0, 1
        while done < blocks:
            began = time.perf_counter()
            run(machine.ctypes.data, self.code[kernel.name], done, min(done + count, blocks))
            state = dict(zip(MACHINE, machine.tolist()))
            if state["finding"]:
                error = error_for(launch, state, arrays["first_epochs"], env)
                error.kernel = kernel.launch.id
                raise error
            machine[list(MACHINE).index("trace")] = 0
            done += count
            count *= 4 if time.perf_counter() - began < POLL_SECONDS / 4 else 1


def _frames(emitter: ThreadEmitter, machine: int) -> np.ndarray:
    counts = list(emitter.along.values())
    frames = np.zeros((math.prod(counts), emitter.f.words), np.int64)
    numbers = np.arange(len(frames))
    positions = np.unravel_index(numbers, counts, order="F")
    for name, column in {
        "machine": machine,
        "number": numbers,
        **dict(zip(emitter.along, positions)),
    }.items():
        frames[:, list(FRAME).index(name)] = column
    return frames


def _shadow(memory: Memory, env: dict) -> np.ndarray:
    words = SHADOW_WORDS * max(evaluate_size(memory.copies * memory.array.type.size, env), 1)
    if 8 * words > LARGE and 8 * words > memory_limit():
        problem = (
            f"the emulator has no room to watch an array of {words // SHADOW_WORDS:,} elements"
        )
        raise MemoryError(f"{problem}. It needs {8 * SHADOW_WORDS} bytes for each.")
    return np.zeros(words, np.int64)
