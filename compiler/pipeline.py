"""Running passes one after another: to native code, or to a record of what each did."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from .backend.cpu.native import compile_module
from .backend.gpu.native import GPUNative
from .errors import ArgumentError
from .ir.builder import collector_paused, not_staging
from .ir.effects import with_effects_held
from .ir.module import Module
from .ir.pytrees.strides import Strided
from .ir.record import Log, Stage, record, recording
from .ir.verify import verify
from .lowering.in_place import read_in_place, strided_constants
from .passes import Pass, default_passes

AnyPass = Callable[[Module], Module]


def _require_module(module: Any, caller: str) -> None:
    if not isinstance(module, Module):
        advice = "Make one from a function with `capture(fn, *args)`."
        raise ArgumentError(f"`{caller}` takes a Module, not {type(module).__name__}", advice)


def pass_name(one: AnyPass) -> str:
    return getattr(one, "__name__", type(one).__name__)


def run_stage(one: AnyPass, before: Module) -> Stage:
    name, log = pass_name(one), Log()
    if isinstance(one, type):
        raise ArgumentError(f"{name} is a kind of pass, not a pass", f"Write `{name}()`.")
    with recording(log), not_staging():
        after = one(before)
        if not isinstance(after, Module):
            raise ArgumentError(f"the pass `{name}` returned {type(after).__name__}, not a Module")
        if not isinstance(one, Pass):
            verify(after, before)
        if not log.rewrites and after != before:
            _record_difference(one, before, after)
        if not log.rewrites and after.level != before.level:
            record(keep_scalar_code, after.entry)
    return Stage(name, before, after, tuple(log.rewrites), tuple(log.refusals))


def keep_scalar_code() -> None:
    """There are no arrays to give loops or buffers: scalar code goes on as it stands."""


def _record_difference(one: AnyPass, before: Module, after: Module) -> None:
    """For a pass that keeps no record of its own: one rewrite for each function that it changed."""
    for name in dict.fromkeys([*before.functions, *after.functions]):
        old, new = (
            list(m.functions[name].body.walk()) if name in m.functions else []
            for m in (before, after)
        )
        if before.functions.get(name) is not after.functions.get(name):
            both = set(old) & set(new)
            gone, made = ([b for b in side if b not in both] for side in (old, new))
            record(one, name, gone, made, name=pass_name(one))


def history(module: Module, passes: Iterable[AnyPass] | None = None) -> list[Stage]:
    """Runs the passes, by default those of `build`, and gives a `Stage` for each."""
    _require_module(module, "history")
    stages = []
    for one in default_passes(module) if passes is None else passes:
        stages.append(run_stage(one, module))
        module = stages[-1].after
    return stages


def build_in_place(module: Module, arguments: Mapping[int, Strided], any_order: bool) -> Any:
    """A build that reads these arguments, and the captured arrays, as they lie now."""
    if arguments or strided_constants(module):
        with recording(None), not_staging(), collector_paused():
            passes = iter(default_passes(module))
            while module.level == "graph":
                module = next(passes)(module)
            module = read_in_place(module, arguments, any_order)
    return build(module)


def build(module: Module, target: str = "cpu", steps: Iterable[Any] | None = None) -> Any:
    """A native callable for a module at any stage. One build serves every size of its symbols."""
    _require_module(module, "build")
    with recording(None), not_staging(), collector_paused():
        source = module
        for one in default_passes(module, target, steps):
            module = one.run(module)
        verify(module)  # once is enough here, and `history` tells which pass is at fault
        if target == "cpu":
            return compile_module(module)
        on_the_cpu = [partial(build, with_effects_held(source))] if source.level != "grids" else []
        references = [*on_the_cpu, partial(build, with_effects_held(module), "cuda-emulator")]
        return GPUNative(module, target, references if target == "cuda" else ())
