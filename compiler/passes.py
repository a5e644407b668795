"""The passes by name, and the pipeline that `build` runs. A pass takes a module and gives one.

capture → BindSymbols → Gradient → Inline → Simplify → CSE → DCE
        → Legalize → Fuse → Schedule → PlanMemory → LLVM

For a GPU, `Schedule(target="cuda")` is the last pass, and LLVM makes PTX.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .autodiff.masks import Masks
from .autodiff.modules import adjoint_module, tangent_module
from .batching.modules import batch_loops
from .errors import ArgumentError
from .ir.builder import collector_paused
from .ir.module import Module
from .ir.record import Log, recording
from .ir.verify import verify
from .lowering.fuse import fuse
from .lowering.gpu.schedule import GPUScheduler
from .lowering.legalize import legalize
from .lowering.memory.planner import plan_memory
from .lowering.schedule.cpu import CPUScheduler
from .lowering.steps.step import Step, require_steps
from .rewrite.bind_symbols import bind_symbols
from .rewrite.cse import eliminate_common_subexpressions
from .rewrite.dead_code import eliminate_dead_code
from .rewrite.inline import inline
from .rewrite.simplify import simplify

__all__ = [
    "CSE",
    "DCE",
    "BindSymbols",
    "Fuse",
    "Gradient",
    "Inline",
    "Legalize",
    "PlanMemory",
    "Schedule",
    "Simplify",
    "Tangent",
    "Vmap",
]

TARGETS = ("cpu", "cuda", "cuda-emulator")


class Pass:
    """Checks that the module is at a level that the pass takes, and verifies what it makes."""

    takes: tuple[str, ...] = ("graph",)
    makes = ""  # the level that a lowering pass leaves a module at
    needed_because = ""  # if there is no native code without it

    def run(self, module: Module) -> Module:
        raise NotImplementedError

    def __call__(self, module: Module) -> Module:
        name = type(self).__name__
        if not isinstance(module, Module):
            advice = "Make one from a function with `capture(fn, *args)`."
            raise ArgumentError(f"{name} takes a Module, not {type(module).__name__}", advice)
        if module.level == "grids":
            raise ArgumentError(
                f"{name} cannot follow a schedule for a GPU, which is the last pass"
            )
        if module.level not in self.takes:
            made_by = {kind.makes: kind.__name__ for kind in (Legalize, Schedule, PlanMemory)}
            levels = ["graph", *made_by]
            if levels.index(module.level) < levels.index(self.takes[0]):
                raise ArgumentError(f"{name} must run after {made_by[self.takes[0]]}")
            limit = made_by[levels[levels.index(self.takes[-1]) + 1]]
            raise ArgumentError(
                f"{name} must run before {limit}, which this module has been through"
            )
        with collector_paused():
            done = self.run(module)
            return done if done is module else verify(done, module)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class BindSymbols(Pass):
    """Substitutes integers or expressions for symbolic sizes, all at once."""

    def __init__(self, mapping: Mapping[str, int | str], function: str | None = None) -> None:
        if not isinstance(mapping, Mapping):
            raise ArgumentError("BindSymbols takes a dict", 'Write `BindSymbols({"n": 32})`.')
        self.mapping, self.function = dict(mapping), function

    def run(self, module: Module) -> Module:
        return bind_symbols(module, self.mapping, self.function)


class Gradient(Pass):
    """Reverse mode: adds `<entry>_adjoint`, which returns `(value, (gradients...))`.

    The result must be a scalar, unless `seeded` adds a last parameter for its cotangent.
    With `masked=False`, a discarded entry's zero meets its derivative, and may make a NaN.
    """

    def __init__(self, wrt: Any = None, seeded: bool = False, masked: bool = True) -> None:
        self.wrt, self.seeded, self.masked = wrt, seeded, masked

    def run(self, module: Module) -> Module:
        return adjoint_module(
            module, self.wrt, self.seeded, Masks.ALL if self.masked else Masks.NONE
        )


class Tangent(Pass):
    """Forward mode: adds `<entry>_tangent`, which takes tangents and returns `(value, tangent)`."""

    def __init__(self, wrt: Any = None) -> None:
        self.wrt = wrt

    def run(self, module: Module) -> Module:
        return tangent_module(module, self.wrt)


class Vmap(Pass):
    """Turns each loop over independent examples into operations on the whole batch."""

    def run(self, module: Module) -> Module:
        return batch_loops(module)


class Inline(Pass):
    """Replaces calls by their callees' bodies."""

    def run(self, module: Module) -> Module:
        return inline(module)


class Simplify(Pass):
    """Applies identities, folds constants and decided branches.

    `rules` are tried first.
    """

    def __init__(self, rules: Iterable[Any] | None = None) -> None:
        self.rules = tuple(rules or ())

    def run(self, module: Module) -> Module:
        return simplify(module, self.rules)


class CSE(Pass):
    """Computes each value once."""

    takes = ("graph", "kernels")

    def run(self, module: Module) -> Module:
        return eliminate_common_subexpressions(module)


class DCE(Pass):
    """Removes what no result depends on."""

    takes = ("graph", "kernels")

    def run(self, module: Module) -> Module:
        return eliminate_dead_code(module)


class Legalize(Pass):
    """Turns each op into a kernel that says how one element is computed."""

    makes = "kernels"
    needed_because = "The back end knows only kernels, and this pass makes them."

    def run(self, module: Module) -> Module:
        return legalize(module)


class Fuse(Pass):
    """Merges kernels, so that values pass between them in registers."""

    takes, makes = ("kernels",), "kernels"

    def run(self, module: Module) -> Module:
        return fuse(module)


class Schedule(Pass):
    """Chooses the loops of each kernel: their order, vectors, tiles and threads. It may cut
    a kernel in two.

    The choice is a list of `steps`, in which `...` stands for the automatic ones.
    """

    takes, makes = ("kernels",), "loops"
    needed_because = "LLVM needs loops, and this pass turns each kernel into them."

    def __init__(self, steps: Iterable[Any] | None = None, target: str = "cpu") -> None:
        self.target = require_target(target)
        self.steps = require_steps([...] if steps is None else steps)

    def run(self, module: Module) -> Module:
        return (CPUScheduler if self.target == "cpu" else GPUScheduler)(module, self.steps).run()

    def steps_for(self, module: Module) -> list[Step]:
        """The steps that it takes, with `...` written out. A graph is first lowered and fused."""
        if isinstance(module, Module) and module.level == "graph":
            with recording(None):
                for one in default_passes(module, "cuda")[:-1]:
                    module = one(module)
        with recording(log := Log()):
            self(module)
        return [each.detail for each in log.rewrites if isinstance(each.detail, Step)]


class PlanMemory(Pass):
    """Gives each array a buffer, and reuses those whose arrays are dead."""

    takes, makes = ("loops",), "buffers"
    needed_because = "Native code needs an address for each array, and this pass gives it one."

    def run(self, module: Module) -> Module:
        return plan_memory(module)


def require_target(target: Any) -> str:
    if not isinstance(target, str) or target not in TARGETS:
        advice = f"The targets are {', '.join(map(repr, TARGETS))}."
        raise ArgumentError(f"{target!r:.40} is not a target", advice)
    return target


def default_passes(module: Module, target: str = "cpu", steps: Any = None) -> list[Pass]:
    """What `build` still has to run on this module."""
    scheduled_for = {"loops": "cpu", "buffers": "cpu", "grids": "cuda"}.get(module.level, target)
    if (scheduled_for == "cpu") != (require_target(target) == "cpu"):
        advice = f'Build it with `target="{scheduled_for}"`, or take it from before `Schedule`.'
        kind = "a CPU" if scheduled_for == "cpu" else "a GPU"
        raise ArgumentError(f"this module has been scheduled for {kind}", advice)
    if steps is not None and module.level not in ("graph", "kernels"):
        raise ArgumentError("this module has a schedule already", "Take it from before `Schedule`.")
    pipeline = [Inline(), Simplify(), CSE(), DCE(), Legalize(), Fuse(), Schedule(steps, target)]
    pipeline += [PlanMemory()] if target == "cpu" else []  # a GPU's host reuses memory as it goes
    first = {"graph": Inline, "kernels": Fuse, "loops": PlanMemory}.get(module.level)
    kinds = [type(one) for one in pipeline]
    return pipeline[kinds.index(first) :] if first else []
