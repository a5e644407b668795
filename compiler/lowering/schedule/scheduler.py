"""Schedule: each kernel becomes plain loops, and steps then say how those run.

    y = compute((n, 64), lambda i, j: np.exp(x[i, j]))

    y = np.empty((n, 64))                    [collapse("i", "j"), vectorize("ij"), parallel("ij")]
    for i, j in np.ndindex(n, 64):  # as one loop ij, threads, vectors
        y[i, j] = np.exp(x[i, j])

This is the walk that both targets share. The user's steps wait until it comes to their loops.
"""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from types import EllipsisType
from typing import Any

from ...errors import ScheduleError
from ...ir.module import Module
from ...ir.names import settle_names
from ...ir.nodes import Atom, Binding, Block, Function, size_of_atom
from ...ir.op import constant
from ...ir.record import is_recording, record
from ...ir.structured import carried_through, for_loop, unpack, while_loop
from ...kernels.ops import COMPUTE, is_kernel
from ...ops.externals import external
from ..costs import TUNING, typical
from ..externals import make_room_for_results
from ..loops import COPY, LOOP, PRODUCT
from ..steps.checks import check
from ..steps.names import LoopNames, name_of
from ..steps.step import Kernel, Step, loops_in
from .domains import tidy_domains
from .nests import Place, compute_loops, scatter_loops
from .ordering import write_after_reading
from .taps import join_taps
from .views import view_in_place

Steps = Sequence[Step | EllipsisType]  # `...` leaves the rest to the automatic schedule
Rule = Callable[..., Any]


def write_loops(kernel: Binding) -> list[Binding]:
    """compute(shape, f)  →  y = np.empty(shape);  for i in range(...): y[i] = f(i)"""
    if kernel.op is COMPUTE:
        return compute_loops(kernel, {})
    base = kernel.operands[0]
    copy = Binding(kernel.results, COPY, (base,), {}, (), kernel.origin)
    return [copy, *scatter_loops(kernel, {base: Place(kernel.result)})]


def hoist_invariants(kernel: Binding) -> list[Binding]:
    """for i: a * b + x[i]  →  c = a * b;  for i: c + x[i]"""
    return tidy_domains(kernel)


class Waiting:
    """The user's steps that have not been taken yet."""

    def __init__(self, steps: Steps) -> None:
        self.steps = [step for step in steps if isinstance(step, Step)]
        self.by_loop: dict[str, deque[int]] = defaultdict(deque)
        for position, step in enumerate(self.steps):
            self.by_loop[step.loop].append(position)
        self.seen: dict[str, None] = {}  # the names of the loops, once the user's steps are done

    def next_for(self, bindings: Iterable[Binding]) -> Step | None:
        names = (name_of(x) for each in bindings for x in loops_in(each)) if self.steps else ()
        firsts = [queue[0] for name in names if (queue := self.by_loop.get(name))]
        return self.steps[min(firsts)] if firsts else None

    def taken(self, step: Step) -> Step:
        self.by_loop[step.loop].popleft()
        return step

    def saw(self, bindings: Iterable[Binding]) -> None:
        if self.steps:
            self.seen.update((name_of(x), None) for each in bindings for x in loops_in(each))

    def refuse_the_rest(self, module: Module) -> None:
        left = [queue[0] for queue in self.by_loop.values() if queue]
        if not left:
            return
        step = self.steps[min(left)]
        for each in (x for f in module.functions.values() for x in f.body.walk()):
            if each.op is for_loop and each.blocks[0].params[0].name == step.loop:
                raise step.refused(_not_a_kernel(each, step.loop))
        loops = ", ".join(list(self.seen)[:40]) + " and more" * (len(self.seen) > 40)
        advice = f"The loops are {loops}." if self.seen else "No loops are left to schedule."
        raise step.refused(ScheduleError(f"there is no loop {step.loop!r}", advice))


def _not_a_kernel(loop: Binding, name: str) -> ScheduleError:
    problem = f"`{name}` is a loop of the program, which runs in order"
    if carried := [var.name for var in carried_through(loop)[0]]:
        problem = f"each iteration of `{name}` needs the `{carried[0]}` of the one before"
    advice = "Steps are for the loops of a kernel: an array operation, or a `C.compute`."
    return ScheduleError(problem, advice, loop.origin.stack)


def trips_of(control: Binding) -> int:
    """A guess at how often it runs each of its blocks."""
    if control.op is for_loop:
        return typical(size_of_atom(control.operands[0]))
    return TUNING.typical_size if control.op is while_loop else 1


class Scheduler(ABC):
    """Walks a module. `kernel` and `loop` hold what is particular to a target."""

    level: str

    def __init__(self, module: Module, steps: Steps) -> None:
        self.module, self.names = module, LoopNames(module)
        self.waiting, self.is_automatic = Waiting(steps), ... in steps
        self.name = ""  # of the function that it is in
        self.fixed: set[Atom] = set()  # arrays that nothing ever writes
        self.runs = 1  # about how often one call comes to this binding

    @abstractmethod
    def kernel(self, kernel: Binding) -> list[Binding]:
        """What a tidy kernel becomes."""

    @abstractmethod
    def loop(self, loop: Binding) -> list[Binding]:
        """What a plain outermost loop becomes."""

    def run(self) -> Module:
        functions = {name: self.function(f) for name, f in self.module.functions.items()}
        self.waiting.refuse_the_rest(self.module)
        return self.module.replace(functions=functions, level=self.level)

    def function(self, function: Function) -> Function:
        self.name, self.fixed = function.name, set(function.params)
        body = self.body(function.body)
        if body is function.body:
            return function
        return settle_names(dataclasses.replace(function, body=body))

    def body(self, block: Block) -> Block:
        return self.block(block)

    def block(self, block: Block) -> Block:
        bindings = tuple(self.each(write_after_reading(block.bindings, self.name)))
        return block if bindings == block.bindings else Block(block.params, bindings, block.results)

    def each(self, bindings: Iterable[Binding]) -> list[Binding]:
        return [made for binding in bindings for made in self.binding(binding)]

    def applied(self, rule: Rule, old: Binding, new: list[Binding]) -> list[Binding]:
        record(rule, self.name, [old], new)
        return new

    def binding(self, binding: Binding) -> list[Binding]:
        if is_kernel(binding):
            if (joined := join_taps(binding)) is not binding:
                (binding,) = self.applied(join_taps, binding, [joined])
            *before, kernel = tidied = hoist_invariants(binding)
            if before:
                self.applied(hoist_invariants, binding, tidied)
            return self.each(before) + self.kernel(kernel)
        if binding.op is LOOP:
            return self.loop(binding)
        if binding.op is external:
            return self.applied(make_room_for_results, binding, make_room_for_results(binding))
        if binding.op in (constant, unpack):
            self.fixed.update(binding.results)
        if binding.blocks and binding.op is not PRODUCT:
            outer, self.runs = self.runs, self.runs * trips_of(binding)
            blocks, self.runs = tuple(map(self.block, binding.blocks)), outer
            return [binding.with_blocks(blocks)]
        return [binding]

    def viewed(self, kernel: Binding, view: Binding) -> list[Binding]:
        if view.operands[0] in self.fixed:
            self.fixed.add(view.result)
        return self.applied(view_in_place, kernel, [view])

    def as_kernel(self, root: Binding) -> Kernel:
        return Kernel(root, self.names, is_gpu=self.level == "grids")

    def by_hand(self, loop: Binding) -> list[Binding]:
        made = [loop]
        while step := self.waiting.next_for(made):
            made = self.apply(self.waiting.taken(step), made)
        self.waiting.saw(made)
        return made

    def apply(self, step: Step, bindings: list[Binding], rule: Rule | None = None) -> list[Binding]:
        """The bindings after a step: the user's, or one that an automatic `rule` has chosen."""
        old = next(x for x in bindings if step.loop in map(name_of, loops_in(x)))
        new = step.apply(self.as_kernel(old), check)
        self.record(step, rule, [old], new)
        return [x for each in bindings for x in (new if each is old else [each])]

    def record(self, step: Step, rule: Rule | None, old: list[Binding], new: list[Binding]) -> None:
        if is_recording():
            rule = rule or step.rule
            summary = str(rule.__doc__).partition("\n")[0]
            record(rule, self.name, old, new, identity=f"{step}:  {summary}", detail=step)
