"""A module of launches, as a function that takes and returns NumPy's arrays.

    upload the arguments  →  the host queues each launch  →  download the results

If the host never had to wait for the device, its commands are kept under the sizes of that call.
The next call at those sizes makes them one CUDA graph, and from then on a call is the uploads, one
launch of the graph, and the downloads. The graph reads its arguments from fixed addresses.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from compiler.backend.llvm import engine
from compiler.errors import CompilerError
from compiler.ir.cached import cached
from compiler.ir.effects import paired_result
from compiler.ir.effects.calls import finish_call
from compiler.ir.interpreter import evaluate_size
from compiler.ir.module import Module
from compiler.ir.nodes import type_of
from compiler.ir.op import constant
from compiler.ir.pytrees.arguments import bind_arguments, captured_array, pack_result
from compiler.lowering.gpu.scalars import in_device_memory
from compiler.lowering.grids import on_host

from .crosscheck import require_agreement
from .device import Command, Device
from .driver import Driver
from .emulator import Emulator
from .host import Run
from .memory import Buffer
from .program import Program
from .ptx import NVPTX, PTXEmitter
from .resident import Resident

MAX_GRAPHS = 16  # sets of sizes; the one that was used longest ago makes room


@dataclass
class Recording:
    inputs: list[int]  # where each array goes
    commands: list[Command] | None
    results: list[tuple[Any, tuple[int, ...], np.dtype]]  # a buffer or a number, and its form
    graph: Callable[[], None] | None = None


class GPUNative:
    """It takes the same arguments as the function that it came from. Calls take turns.

    Its first run and its first replay must agree with one of the builds that `references` make.
    """

    def __init__(
        self, module: Module, target: str, references: Sequence[Callable[[], Any]] = ()
    ) -> None:
        self.module, self.target = module, target
        self._references = [functools.cache(build) for build in references]
        self._unchecked = {"run", "replay"} if references else set()
        on_device = in_device_memory(module.main)
        self._is_uploaded = [param in on_device for param in module.main.params]
        everything = (x for f in module.functions.values() for x in on_host(f.body))
        constants = (x for x in everything if x.op is constant and x.attrs["data"].external)
        self._captured = {id(x.attrs["data"]): (x.attrs["data"], x.result.type) for x in constants}
        self.device: Device = Driver(self.assembly) if target == "cuda" else Emulator(module)
        program = self.device.program if isinstance(self.device, Emulator) else self.program
        self.resident = Resident(self.device, program)
        self.recordings: dict[Hashable, Recording] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, self.resident.clear).atexit = False

    @cached
    def program(self) -> Program:
        return Program(self.module, PTXEmitter)

    @cached
    def annotated_program(self) -> Program:
        return Program(self.module, PTXEmitter, annotated=True)

    @property
    def llvm_ir(self) -> str:
        return self.program.text

    @cached
    def assembly(self) -> str:
        return engine.assembly(self.llvm_ir, NVPTX)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, sizes = bind_arguments(self.module.interface, args, kwargs)
        arrays = [x for x, uploaded in zip(leaves, self._is_uploaded) if uploaded]
        arrays += [captured_array(*each) for each in self._captured.values()]
        numbers = [x.item() for x, uploaded in zip(leaves, self._is_uploaded) if not uploaded]
        key = (*sizes.values(), *numbers)
        with self._lock, self.device.in_use():
            try:
                recording = self.recordings.pop(key, None)
                way = "replay" if recording else "run"
                if recording:
                    self._replay(recording, arrays)
                else:
                    recording = self._run(leaves, arrays, sizes)
                results = self._results_of(recording)
            except BaseException:
                self.recordings.clear()
                self.resident.clear()
                raise
            self._keep(key, recording)
        result, values = pack_result(paired_result(self.module.interface), results)
        if way in self._unchecked:
            require_agreement(result, (build()(*args, **kwargs) for build in self._references))
            self._unchecked.discard(way)
        return finish_call(self.module.interface, args, kwargs, result, values)

    def _run(
        self, leaves: Sequence[np.ndarray], arrays: list[np.ndarray], sizes: dict
    ) -> Recording:
        main, workspace, env = self.module.main, self.resident.workspace, dict(sizes)
        workspace.begin()
        inputs = [workspace.take(array.nbytes) for array in arrays]
        self.device.upload([(buffer.address, array) for buffer, array in zip(inputs, arrays)])
        rest = iter(inputs)
        args = [
            next(rest) if uploaded else x.item() if param.type.weak else x[()]
            for x, param, uploaded in zip(leaves, main.params, self._is_uploaded)
        ]
        run = Run(self.module, self.resident, dict(zip(self._captured, rest)))
        try:
            with np.errstate(all="ignore"):
                values = run.call(main, args, env)
        except (CompilerError, MemoryError):
            self.resident.download([])  # if a kernel has failed, that came first
            raise
        types = map(type_of, main.body.results)
        results = [
            (value, tuple(max(evaluate_size(n, env), 0) for n in type_.shape), type_.dtype)
            for value, type_ in zip(values, types)
        ]
        return Recording([buffer.address for buffer in inputs], run.commands, results)

    def _replay(self, recording: Recording, arrays: list[np.ndarray]) -> None:
        if recording.graph is None:
            recording.graph = self.device.capture(recording.commands or [])
        self.device.upload(zip(recording.inputs, arrays))
        recording.graph()

    def _results_of(self, recording: Recording) -> list[np.ndarray]:
        results, transfers = [], []
        for value, shape, dtype in recording.results:
            if type(value) is Buffer:
                results.append(np.empty(shape, dtype))
                transfers.append((value.address, results[-1]))
            else:
                results.append(np.array(value, dtype))
        self.resident.download(transfers)
        return results

    def _keep(self, key: Hashable, recording: Recording) -> None:
        """A workspace that has grown is moved, and every recording has its old addresses."""
        if len(self.resident.workspace.chunks) > 1:
            self.recordings.clear()
            self.resident.workspace.make_one_piece()
        elif recording.commands is not None:
            self.recordings[key] = recording
            if len(self.recordings) > MAX_GRAPHS:
                del self.recordings[next(iter(self.recordings))]

    def workspace_bytes(self, /, *args: Any, **kwargs: Any) -> int:
        """Runs a call, and gives the device's memory that it used, with arguments and results."""
        self.recordings.clear()
        self(*args, **kwargs)
        return self.resident.workspace.used

    def __repr__(self) -> str:
        names = ", ".join(self.module.interface.names)
        return f"<native {self.module.entry}({names}) for {self.target}>"
