"""Scheduling a module for a GPU. Each kernel goes through three phases.

plain loops    as for a CPU, but each loop has a name that no other loop of the module has
steps          the user's, or else the automatic ones, which are of the same kind
a launch       with the guards and barriers that make it right for threads that run at once
"""

from __future__ import annotations

from ...ir.nodes import Binding, Block
from ...kernels.ops import SCATTER
from ..grids import axis_of
from ..loops import LOOP
from ..schedule.scatters import read_before_writing, reads_only_what_it_writes
from ..schedule.scheduler import Scheduler, write_loops
from ..schedule.views import view_in_place
from ..steps.dependence import note_collisions
from ..steps.step import loops_in
from .automatic import choose_steps
from .launches import launch
from .scalars import place_scalars
from .scatters import last_write_wins


class GPUScheduler(Scheduler):
    level = "grids"

    def body(self, block: Block) -> Block:
        return place_scalars(self.block(block), self.name)

    def kernel(self, kernel: Binding) -> list[Binding]:
        if view := view_in_place(kernel, self.fixed):
            return self.viewed(kernel, view)
        if kernel.op is SCATTER and not reads_only_what_it_writes(kernel):
            return self.each(self.applied(read_before_writing, kernel, read_before_writing(kernel)))
        loops = [self.names.given(note_collisions(each)) for each in write_loops(kernel)]
        made = []
        for each in self.applied(write_loops, kernel, loops):
            passes = last_write_wins(each, self.names.given)
            made += self.applied(last_write_wins, each, passes) if passes else [each]
        return self.each(made)

    def loop(self, loop: Binding) -> list[Binding]:
        made = self.by_hand(loop)
        if self.is_automatic:
            made = [new for each in made for new in self.automatically(each)]
        return [launch(each, self.name) if each.op is LOOP else each for each in made]

    def automatically(self, binding: Binding) -> list[Binding]:
        """A choice of steps either binds the kernel's loops, or makes simpler kernels of it."""
        if binding.op is not LOOP or any(map(axis_of, loops_in(binding))):
            return [binding]
        made, steps = [binding], choose_steps(self.as_kernel(binding))
        for step in steps:
            made = self.apply(step, made)
        return [new for each in made for new in self.automatically(each)] if steps else made
