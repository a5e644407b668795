"""Looking inside a compiled function: its kernels, their code, their times and their memory.

    for kernel in kernels(native):
        code = assembly_of(native, kernel.id)      each line with the binding that it is for

A call needs none of this, so each answer comes from a build of its own, made when it is asked for.
"""

from __future__ import annotations

import ctypes
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from compiler.backend.target import Target
from compiler.ir.nodes import Binding
from compiler.lowering.access import walk
from compiler.lowering.loops import LOOP, PRODUCT, describe
from compiler.lowering.memory.liveness import outside_kernels

from .cpu.codegen.emitter import Unit
from .cpu.codegen.program import Program
from .cpu.native import Native
from .cpu.timeline import Buffer, Plan, Tenant, memory_plan
from .llvm import engine
from .llvm.locations import Annotated, read_assembly, read_llvm, with_debug_information

__all__ = [
    "Annotated",
    "Buffer",
    "Kernel",
    "Plan",
    "Tenant",
    "Timing",
    "assembly_of",
    "kernels",
    "llvm_of",
    "memory_plan",
    "time_kernels",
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


def _lines_of(code: Annotated, id_: int | None) -> Annotated:
    """A product has no function of its own, so its code is the call of the GEMM routine."""
    lines = [line for line, owner in zip(code.text.split("\n"), code.bindings) if owner == id_]
    return Annotated("\n".join(lines), [id_] * max(len(lines), 1))


def time_kernels(native: Native, /, *args: Any, **kwargs: Any) -> dict[int, Timing]:
    """How long each kernel takes in one call, and how often it runs."""
    unit = Unit(native.unit.target, timed=True)
    timed = _once(native, "timed", lambda: Native(native.module, unit))
    clocks = np.zeros((len(timed.clocked) + 1, 2), np.int64)  # ticks and calls
    workspace = timed.new_workspace()
    workspace.set(clock=clocks.ctypes.data)
    runs: list[np.ndarray] = []
    first_tick, began = _ticks(), time.perf_counter()
    while len(runs) < 2 or time.perf_counter() - began < TIMING_SECONDS:
        clocks[:] = 0
        timed.call_in(workspace, args, kwargs)
        runs.append(clocks.copy())
    tick = (time.perf_counter() - began) / max(_ticks() - first_tick, 1)
    usual = np.median(runs[1:], axis=0)  # the first run allocates
    return {id_: Timing(float(t * tick), int(n)) for id_, (t, n) in zip(timed.clocked, usual)}


@engine.once
def _clock() -> engine.Code:
    text = "define i64 @ticks() nounwind { %t = call i64 @llvm.readcyclecounter()  ret i64 %t }"
    return engine.load(text, ["ticks"])


def _ticks() -> int:
    return ctypes.PYFUNCTYPE(ctypes.c_int64)(_clock()["ticks"])()
