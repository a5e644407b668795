"""Looking inside a compiled function: its kernels, their code, their times and their memory.

    for kernel in kernels(native):
        code = assembly_of(native, kernel.id)      each line with the binding that it is for

A call needs none of this, so each answer comes from a build of its own, made when it is asked for.
"""

from __future__ import annotations

import ctypes
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from compiler.backend.target import Target
from compiler.ir.nodes import Binding
from compiler.lowering.access import walk
from compiler.lowering.counting import Count, count, dtype_of
from compiler.lowering.loops import LOOP, PRODUCT, describe
from compiler.lowering.memory.liveness import outside_kernels

from .cpu.codegen.emitter import Unit
from .cpu.codegen.probes import CALLS, SAMPLES, STRIDE, TICKS, Probe
from .cpu.codegen.program import Program
from .cpu.native import Native
from .cpu.timeline import Buffer, Plan, Tenant, memory_plan
from .llvm import engine
from .llvm.locations import (
    Annotated,
    read_assembly,
    read_llvm,
    read_printed,
    with_debug_information,
)

__all__ = [
    "Annotated",
    "Buffer",
    "Cost",
    "Kernel",
    "Plan",
    "Tenant",
    "Timing",
    "assembly_of",
    "costs",
    "kernels",
    "llvm_of",
    "llvm_passes",
    "memory_plan",
    "time_kernels",
    "together",
]

T = TypeVar("T")
TIMING_SECONDS = 0.05


class Kernel(NamedTuple):
    id: int
    function: str
    binding: Binding
    name: str
    schedule: str


class Timing(NamedTuple):
    seconds: float
    calls: int


class Cost(NamedTuple):
    """Over all of its runs in one call. `compiler.lowering.counting` says what is counted."""

    parts: Count
    seconds: float
    calls: int

    @property
    def flops(self) -> int:
        return self.parts.flops.total()

    @property
    def weighted(self) -> int:
        """The operations in additions' time, in which a division is 4 and an `exp` 24."""
        return self.parts.weighted.total()

    @property
    def bytes(self) -> int:
        return self.parts.bytes.total()

    @property
    def exact(self) -> bool:
        return self.parts.exact

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.parts)


def together(costs: Iterable[Cost]) -> Cost:
    """Several kernels as if they were one."""
    parts, seconds = Count(), 0.0
    for cost in costs:
        parts.add(cost.parts, 1)
        seconds += cost.seconds
    return Cost(parts, seconds, 1)


def kernels(native: Native) -> list[Kernel]:
    """Every kernel, in the order of the program."""
    found: list[Kernel] = []
    for name, function in native.module.functions.items():
        for binding in outside_kernels(function.body):
            if binding.op in (LOOP, PRODUCT):
                label = f"kernel_{len(found)}"
                found.append(Kernel(binding.id, name, binding, label, _schedule(binding)))
    return found


def _schedule(kernel: Binding) -> str:
    if kernel.op is PRODUCT:
        return describe(kernel)
    loops = [each for each in walk(kernel) if each.op is LOOP and describe(each)]
    indices = [", ".join(str(i.name) for i in each.blocks[0].params) for each in loops]
    notes = [f"{names}: {describe(each)}" for names, each in zip(indices, loops)]
    return "; ".join(notes) or "plain loops"


_builds: weakref.WeakKeyDictionary[Native, dict[Any, Any]] = weakref.WeakKeyDictionary()


def _once(native: Native, key: Any, build: Callable[[], T]) -> T:
    builds = _builds.setdefault(native, {})
    if key not in builds:
        builds[key] = build()
    return builds[key]


def _annotated(native: Native, target: Target | None) -> Program:
    unit = Unit(target or native.unit.target, annotated=True)
    return _once(native, unit.target, lambda: Program(native.module, native.layout, unit))


def _definitions(program: Program, kernel_id: int | None) -> list[str]:
    texts = program.kernels.texts
    return [texts[kernel_id]] if kernel_id in texts else program.functions


def llvm_of(
    native: Native, kernel_id: int | None = None, target: Target | None = None
) -> Annotated:
    """The LLVM IR of one kernel, or of the functions that call the kernels."""
    program = _annotated(native, target)
    whole = read_llvm("\n\n".join(_definitions(program, kernel_id)))
    return whole if kernel_id in (None, *program.kernels.texts) else _lines_of(whole, kernel_id)


def assembly_of(
    native: Native, kernel_id: int | None = None, target: Target | None = None
) -> Annotated:
    """The assembly of one kernel, or of the functions that call the kernels."""
    program = _annotated(native, target)
    text = with_debug_information(program.alone(_definitions(program, kernel_id)))
    whole = read_assembly(engine.assembly(text, program.unit.target))
    return whole if kernel_id in (None, *program.kernels.texts) else _lines_of(whole, kernel_id)


def llvm_passes(native: Native, kernel_id: int | None = None) -> dict[str, Annotated]:
    """The LLVM IR as it is "written", and after each of LLVM's passes, by name.

    A product with no epilogue has no function of its own, and so no entries.
    """
    program = _annotated(native, None)
    if kernel_id not in (None, *program.kernels.texts):
        return {}
    text = with_debug_information(program.alone(_definitions(program, kernel_id)))
    texts = engine.after_each_pass(text, program.unit.target)
    return dict(zip(("written", *engine.PASSES), map(read_printed, texts)))


def _lines_of(code: Annotated, id_: int | None) -> Annotated:
    """A product has no function of its own, so its code is the call of the GEMM routine."""
    lines = [line for line, owner in zip(code.text.split("\n"), code.bindings) if owner == id_]
    return Annotated("\n".join(lines), [id_] * max(len(lines), 1))


def time_kernels(native: Native, /, *args: Any, **kwargs: Any) -> dict[int, Timing]:
    """How long each kernel takes in one call, and how often it runs."""
    probes, words, seconds = _probed_calls(native, args, kwargs)
    return {
        probe.binding.id: Timing(spent, int(words[probe.start + CALLS]))
        for probe, spent in zip(probes, seconds)
        if probe.binding.op in (LOOP, PRODUCT)
    }


def costs(native: Native, /, *args: Any, **kwargs: Any) -> dict[int, Cost]:
    """Of each kernel in one call; and of each copy and scalar step, which are not timed."""
    probes, words, seconds = _probed_calls(native, args, kwargs)
    found = {}
    for probe, spent in zip(probes, seconds):
        total, runs = Count(), probe.runs(words)
        with np.errstate(all="ignore"):
            for values, times in runs.items():
                total.add(count(probe.binding, dict(zip(probe.sizes, values))), times)
        total.exact &= len(runs) == 1 or runs.total() <= SAMPLES
        found[probe.binding.id] = Cost(total, spent, runs.total())
    return found


def _probed_calls(
    native: Native, args: tuple, kwargs: dict[str, Any]
) -> tuple[list[Probe], np.ndarray, list[float]]:
    """The probes, their words after the last call, and the usual time of each."""
    unit = Unit(native.unit.target, timed=True)
    timed = _once(native, "timed", lambda: Native(native.module, unit))
    starts = np.array([probe.start for probe in timed.probes], int)
    words = np.zeros(timed.probes[-1].end if timed.probes else 1, np.int64)
    workspace = timed.new_workspace()
    workspace.set(clock=words.ctypes.data)
    runs: list[np.ndarray] = []
    first_tick, began = _ticks(), time.perf_counter()
    while len(runs) < 2 or time.perf_counter() - began < TIMING_SECONDS:
        words[starts + STRIDE] = np.maximum(-(-words[starts + CALLS] // SAMPLES), 1)
        words[starts + TICKS] = words[starts + CALLS] = 0
        timed.call_in(workspace, args, kwargs)
        runs.append(words[starts + TICKS])
    tick = (time.perf_counter() - began) / max(_ticks() - first_tick, 1)
    return (
        timed.probes,
        words,
        (tick * np.median(runs[1:], axis=0)).tolist(),
    )  # The first allocates.


@engine.once
def _clock() -> engine.Code:
    text = "define i64 @ticks() nounwind { %t = call i64 @llvm.readcyclecounter()  ret i64 %t }"
    return engine.load(text, ["ticks"])


def _ticks() -> int:
    return ctypes.PYFUNCTYPE(ctypes.c_int64)(_clock()["ticks"])()
