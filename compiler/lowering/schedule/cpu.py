"""Scheduling a module for a CPU. Each kernel goes through three phases.

its formula    may go to the GEMM routine, be cut in parts, or wait to be computed inside another
plain loops    each with a name that no other loop of the module has
steps          the user's, and then those that `choices` has for a kernel with no marks
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ...errors import ScheduleError
from ...ir.module import Module
from ...ir.nodes import Binding, Block
from ...ir.record import is_recording, record, refuse
from ...kernels.ops import SCATTER
from ..costs import TUNING
from ..loops import LOOP
from ..steps.checks import check
from ..steps.dependence import note_collisions, without_notes
from ..steps.gemm import tensorize
from ..steps.producers import compute_at
from ..steps.step import Kernel, Producer, Step, how_it_runs, loops_in, rewritten
from .choices import (
    call_the_library,
    merge_axes,
    prefetch_next_rows,
    reason_for_one_thread,
    sum_rows_in_parts,
    unroll_short_loops,
    use_threads,
)
from .columns import pack_columns, transpose_before_loop
from .epilogues import finish_each_tile
from .scatters import read_before_writing, reads_only_what_it_writes
from .scheduler import Rule, Scheduler, Steps, trips_of, write_loops
from .vectors import use_vectors
from .views import view_in_place

RULES = (merge_axes, use_vectors, use_threads, unroll_short_loops, prefetch_next_rows)


class CPUScheduler(Scheduler):
    level = "loops"

    def __init__(self, module: Module, steps: Steps) -> None:
        super().__init__(module, steps)
        self.prefix = ""  # of the names of the loops that a step on a formula leads to
        self.to_move = {x.arguments["array"] for x in self.waiting.steps if x.is_a(compute_at)}
        self.producers: dict[str, Producer] = {}  # that wait for `compute_at`
        self.held: dict[Binding, list[Binding]] = {}  # their formulas, each with its plain loops
        self.moved: dict[Binding, Step] = {}

    def as_kernel(self, root: Binding) -> Kernel:
        return Kernel(root, self.names, is_gpu=False, producers=self.producers)

    def binding(self, binding: Binding) -> list[Binding]:
        is_hot = trips_of(binding) >= TUNING.long_axis
        if is_hot and len(made := transpose_before_loop(binding)) > 1:
            return self.each(self.applied(transpose_before_loop, binding, made))
        return super().binding(binding)

    def kernel(self, kernel: Binding) -> list[Binding]:
        if view := view_in_place(kernel, self.fixed):
            return self.viewed(kernel, view)
        if len(packed := pack_columns(kernel)) > 1:
            return self.each(self.applied(pack_columns, kernel, packed))
        loops = [self.names.given(each, self.prefix) for each in write_loops(kernel)]
        step, arrays = self.waiting.next_for(loops), [str(var.name) for var in kernel.results]
        if step and (step.is_a(tensorize) or step.arguments.get("parts") is not None):
            return self.on_formula(self.waiting.taken(step), None, kernel, loops)
        is_free = self.is_automatic and not step and self.to_move.isdisjoint(arrays)

        def reject(reason: str) -> None:
            refuse(call_the_library, self.name, reason, kernel)

        if is_free and (step := call_the_library(self.as_kernel(kernel), reject)):
            return self.on_formula(step, call_the_library, kernel, loops)
        if kernel.op is SCATTER and not reads_only_what_it_writes(kernel):
            return self.each(self.applied(read_before_writing, kernel, read_before_writing(kernel)))
        if is_free and (step := sum_rows_in_parts(self.as_kernel(kernel))):
            return self.on_formula(step, sum_rows_in_parts, kernel, loops)
        self.applied(write_loops, kernel, loops)
        if self.to_move.isdisjoint(arrays):
            return self.each(loops)
        self.producers |= dict.fromkeys(arrays, Producer(kernel, list(map(note_collisions, loops))))
        self.held[kernel] = loops
        return [kernel]

    def on_formula(
        self, step: Step, rule: Rule | None, formula: Binding, loops: list[Binding]
    ) -> list[Binding]:
        """The step is named by the plain loops and takes their place, but works on the formula."""
        prefix = f"{step.loop}_"
        made = [self.names.given(x, prefix) for x in step.apply(self.as_kernel(formula), None)]
        self.record(step, rule, self.applied(write_loops, formula, loops), made)
        if step.arguments.get("epilogue"):
            if not (fused := finish_each_tile(made)):
                problem = "the kernel does not go on with plain arithmetic on one whole product"
                raise step.refused(ScheduleError(problem, stack=formula.origin.stack))
            record(finish_each_tile, self.name, made, fused)
            return fused
        outer, self.prefix = self.prefix, prefix
        made, self.prefix = self.each(made), outer
        return made

    def loop(self, loop: Binding) -> list[Binding]:
        if not self.waiting.next_for([loop]):
            self.waiting.saw([loop])
            return [self.automatically(loop, None)]
        made = self.by_hand(note_collisions(loop))
        return [without_notes(self.automatically(each, check)) for each in made]

    def automatically(self, kernel: Binding, check: Callable[[Binding], None] | None) -> Binding:
        """The rules know what is legal for plain loops. After a user's steps, `check` decides."""
        is_marked = any(map(how_it_runs, loops_in(kernel)))
        if is_marked or not self.is_automatic or kernel.op is not LOOP:
            return kernel
        for rule in RULES:
            for step in use_vectors(kernel, self.runs) if rule is use_vectors else rule(kernel):
                with contextlib.suppress(*[ScheduleError] if check else []):
                    (new,) = step.apply(self.as_kernel(kernel), check)
                    self.record(step, rule, [kernel], [new])
                    kernel = new
        if is_recording():
            self.explain(kernel)
        return kernel

    def explain(self, kernel: Binding) -> None:
        if not any(each.attrs["interleave"] for each in loops_in(kernel)):
            reason = "its elements lie far apart, are too few, or must be written in order"
            refuse(use_vectors, self.name, f"no vectors, since {reason}", kernel)
        if not kernel.attrs["threads"] and (reason := reason_for_one_thread(kernel)):
            refuse(use_threads, self.name, f"one thread, since {reason}", kernel)

    def record(self, step: Step, rule: Rule | None, old: list[Binding], new: list[Binding]) -> None:
        if step.is_a(compute_at):
            formula, loops = self.producers[step.arguments["array"]]
            self.moved[formula], old = step, [*loops, *old]
            for var in formula.results:
                del self.producers[str(var.name)]
        super().record(step, rule, old, new)

    def body(self, block: Block) -> Block:
        """A producer has kept its place until now, in case no step came for it."""
        made = self.block(block)
        if not self.held:
            return made

        def release(each: Binding) -> list[Binding] | None:
            if each in self.held:
                return [] if each in self.moved else self.each(self.held[each])
            return None

        self.producers = {}
        bindings = tuple(new for each in made.bindings for new in rewritten(each, release))
        made = Block(made.params, bindings, made.results)
        for formula, step in self.moved.items():
            _refuse_other_readers(formula, step, made)
        self.held, self.moved = {}, {}
        return made


def _refuse_other_readers(formula: Binding, step: Step, body: Block) -> None:
    for var in (var for var in formula.results if var in body.reads):
        readers = [each for each in body.walk() if var in each.operands]
        where = "is also read outside this kernel" if readers else "is a result"
        problem = f"`{var.name}` {where}, so all of it must be kept"
        raise step.refused(ScheduleError(problem, stack=[*readers, formula][0].origin.stack))
