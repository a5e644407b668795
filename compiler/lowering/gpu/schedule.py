"""Scheduling a module for a GPU. Each kernel goes through three phases.

plain loops    as for a CPU, but each loop has a name that no other loop of the module has
steps          the user's, or else the automatic ones, which are of the same kind
a launch       with the guards and barriers that make it right for threads that run at once
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from types import EllipsisType

from ...errors import ScheduleError
from ...ir.module import Module
from ...ir.names import RESERVED, is_index, settle_names, variables
from ...ir.nodes import Binding, Function
from ...ir.record import record
from ...ir.structured import for_loop
from ...ir.substitute import Substitution
from ...kernels.ops import SCATTER
from ..grids import axis_of
from ..loops import LOOP, with_bodies
from ..schedule.scatters import read_before_writing, reads_only_what_it_writes
from ..schedule.scheduler import Scheduler, view_in_place, write_loops
from ..steps.dependence import note_collisions
from ..steps.step import Kernel, LoopNames, Step, extent_of, index_of, loops_in, name_of
from .automatic import choose_steps
from .launches import launch
from .scalars import place_scalars
from .scatters import last_write_wins

Steps = Sequence[Step | EllipsisType]  # `...` leaves the other kernels to the automatic scheduler


def schedule_for_gpu(module: Module, steps: Steps) -> Module:
    names = LoopNames([*RESERVED, *(x for f in module.functions.values() for x in _names_in(f))])
    waiting, seen = [step for step in steps if isinstance(step, Step)], dict[str, None]()
    functions = {
        name: _GPUScheduler(function, names, waiting, ... in steps, seen).function()
        for name, function in module.functions.items()
    }
    if waiting:
        loops = ", ".join(list(seen)[:40]) + " and more" * (len(seen) > 40)
        advice = f"The loops are {loops}." if seen else "This program has no loops to schedule."
        raise ScheduleError(
            f"{waiting[0]} is refused: there is no loop {waiting[0].loop!r}", advice
        )
    return module.replace(functions=functions, level="grids")


def _names_in(function: Function) -> set[str]:
    """The names that a kernel's loops must leave alone."""
    counters = {x.blocks[0].params[0] for x in function.body.walk() if x.op is for_loop}
    kept = (var for var in variables(function.body) if var in counters or not is_index(var))
    return {str(var.name) for var in kept} | {symbol.name for symbol in function.symbols}


class _GPUScheduler(Scheduler):
    def __init__(
        self,
        function: Function,
        names: LoopNames,
        waiting: list[Step],
        automatic: bool,
        seen: dict[str, None],
    ) -> None:
        super().__init__(function)
        self.names, self.waiting, self.automatic = names, waiting, automatic
        self.seen = seen  # the names of the loops, once the user's steps are done

    def function(self) -> Function:
        body = place_scalars(self.block(self.source.body), self.source.name)
        return settle_names(dataclasses.replace(self.source, body=body))

    def kernel(self, kernel: Binding) -> list[Binding]:
        if view := view_in_place(kernel, self.fixed):
            return self.viewed(kernel, view)
        if kernel.op is SCATTER and not reads_only_what_it_writes(kernel):
            return self.each(self.applied(read_before_writing, kernel, read_before_writing(kernel)))
        loops = [self.named(note_collisions(each)) for each in write_loops(kernel)]
        made = []
        for each in self.applied(write_loops, kernel, loops):
            passes = last_write_wins(each, self.named)
            made += self.applied(last_write_wins, each, passes) if passes else [each]
        return self.each(made)

    def named(self, binding: Binding) -> Binding:
        """The binding, with a name for each of its loops that no other loop has."""
        if binding.op is LOOP:
            (block,), old = binding.blocks, index_of(binding)
            hint = (old.name or "i").rstrip("0123456789")
            index = Kernel(binding, self.names).new_index(extent_of(binding), hint)
            block = Substitution({old: index}).block(dataclasses.replace(block, params=(index,)))
            binding = binding.with_blocks((block,))
        return with_bodies(binding, [map(self.named, block.bindings) for block in binding.blocks])

    def loop(self, binding: Binding) -> list[Binding]:
        made = [binding]
        while step := next((s for s in self.waiting if _holder(made, s.loop)), None):
            self.waiting.remove(step)
            made = self.apply(step, made)
        self.seen.update((name_of(x), None) for each in made for x in loops_in(each))
        if self.automatic:
            made = [new for each in made for new in self.automatically(each)]
        return [launch(each, self.source.name) if each.op is LOOP else each for each in made]

    def automatically(self, binding: Binding) -> list[Binding]:
        """A choice of steps either binds the kernel's loops, or makes simpler kernels of it."""
        if binding.op is not LOOP or any(map(axis_of, loops_in(binding))):
            return [binding]
        made, steps = [binding], choose_steps(Kernel(binding, self.names))
        for step in steps:
            made = self.apply(step, made)
        return [new for each in made for new in self.automatically(each)] if steps else made

    def apply(self, step: Step, bindings: list[Binding]) -> list[Binding]:
        old = _holder(bindings, step.loop)
        assert old is not None
        new = step.apply(Kernel(old, self.names))
        summary = str(step.rule.__doc__).partition("\n")[0]
        record(step.rule, self.source.name, [old], new, identity=f"{step}:  {summary}", detail=step)
        return [x for each in bindings for x in (new if each is old else [each])]


def _holder(bindings: Sequence[Binding], loop: str) -> Binding | None:
    return next((each for each in bindings if loop in map(name_of, loops_in(each))), None)
