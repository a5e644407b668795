"""A step is a rule and its arguments. It finds its loops by name, so it can be written by hand.

@step
def unroll(kernel: Kernel, loop: str) -> list[Binding]: ...

unroll("k")        a Step, which `Schedule` applies to the kernel that has a loop `k`
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, Concatenate, ParamSpec

from ...errors import ArgumentError, ScheduleError
from ...ir.nodes import Binding, Var, fresh_id, index_var
from ...ir.polynomials import Size, leaves_of
from ..access import walk
from ..grids import axis_of
from ..loops import LOOP, with_bodies

P = ParamSpec("P")


def index_of(loop: Binding) -> Var:
    return loop.blocks[0].params[0]


def name_of(loop: Binding) -> str:
    return str(index_of(loop).name)


def extent_of(loop: Binding) -> Size:
    return loop.attrs["shape"][0]


def loops_in(binding: Binding) -> list[Binding]:
    return [each for each in walk(binding) if each.op is LOOP]


def with_attributes(binding: Binding, **attrs: Any) -> Binding:
    return dataclasses.replace(binding, attrs={**binding.attrs, **attrs})


def rewritten(binding: Binding, change: Callable[[Binding], list[Binding] | None]) -> list[Binding]:
    """Replaces each binding for which `change` has an answer, and looks inside the others."""
    changed = change(binding)
    if changed is not None:
        return changed
    bodies = [[new for x in b.bindings for new in rewritten(x, change)] for b in binding.blocks]
    return [with_bodies(binding, bodies)]


class LoopNames:
    """Gives each loop of a module a name of its own: `i`, then `i1`, `i2` and so on."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken, self.counts = set(taken), Counter[str]()

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self.taken:
            self.counts[hint] += 1
            name = f"{hint}{self.counts[hint]}"
        self.taken.add(name)
        return name


@dataclass(frozen=True)
class Kernel:
    """What a step works on: an outermost loop, and the names that the module's loops have."""

    root: Binding
    names: LoopNames

    def find(self, name: str) -> Binding:
        loops = {name_of(each): each for each in loops_in(self.root)}
        if name not in loops:
            advice = f"Its loops are {', '.join(loops)}."
            raise ScheduleError(f"this kernel has no loop {name!r}", advice)
        return loops[name]

    def find_plain(self, name: str) -> Binding:
        """A loop that is not yet bound or unrolled."""
        loop = self.find(name)
        if how := axis_of(loop) or ("unrolled" if loop.attrs["unrolled"] else ""):
            how = f"bound to {how}" if axis_of(loop) else how
            raise ScheduleError(f"`{name}` is already {how}", "Bind and unroll a loop last.")
        return loop

    def around(self, target: Binding) -> list[Binding]:
        """The loops and branches that enclose a binding, outermost first."""
        path = [self.root]
        while path[-1] is not target:
            inside = (each for block in path[-1].blocks for each in block.bindings)
            path.append(next(each for each in inside if target in walk(each)))
        return path[:-1]

    def is_known_at_launch(self, size: Size) -> bool:
        """Whether the host can compute it, before the kernel runs."""
        return all(leaf in self.root.reads for leaf in leaves_of(size))

    def new_index(self, extent: Size, hint: str) -> Var:
        index = index_var(extent, self.names.fresh(hint))
        index.settled = True
        return index

    def replace(self, old: Binding, new: Iterable[Binding]) -> list[Binding]:
        return rewritten(self.root, lambda each: list(new) if each is old else None)


@dataclass(frozen=True, repr=False)
class Step:
    rule: Callable[..., list[Binding]]
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]
    loop: str  # the first that it names, which tells its kernel

    def apply(self, kernel: Kernel) -> list[Binding]:
        """What the kernel becomes: one or more kernels, and the arrays between them."""
        try:
            made = self.rule(kernel, *self.args, **self.keywords)
        except ScheduleError as error:
            stack = error.stack or kernel.root.origin.stack
            raise ScheduleError(
                f"{self} is refused: {error.problem}", error.advice, stack
            ) from None
        return _with_the_id_outermost(made, kernel.root.id)

    def __repr__(self) -> str:
        keywords = (f"{name}={value!r}" for name, value in self.keywords.items())
        return f"{self.rule.__name__}({', '.join([*map(repr, self.args), *keywords])})"


def _with_the_id_outermost(made: list[Binding], id_: int) -> list[Binding]:
    """The explorer follows a kernel by its id, so that stays with the first outermost loop."""
    first = next(each for each in made if each.op is LOOP)
    if first.id == id_:
        return made

    def renumber(each: Binding) -> list[Binding] | None:
        return [dataclasses.replace(each, id=fresh_id())] if each.id == id_ else None

    return [
        dataclasses.replace(new, id=id_) if old is first else new
        for old in made
        for new in rewritten(old, renumber)
    ]


def step(rule: Callable[Concatenate[Kernel, P], list[Binding]]) -> Callable[P, Step]:
    """Makes a rule into a function of its other arguments, which returns a `Step`."""
    _, *parameters = inspect.signature(rule).parameters.values()
    signature = inspect.Signature(parameters)

    @functools.wraps(rule)
    def make(*args: P.args, **keywords: P.kwargs) -> Step:
        try:
            loop = next(iter(signature.bind(*args, **keywords).arguments.values()))
        except TypeError as error:
            raise ArgumentError(f"{rule.__name__}: {error}") from None
        if not isinstance(loop, str):
            problem = f"{rule.__name__} takes the name of a loop first, not {loop!r:.40}"
            raise ArgumentError(problem, 'Write it as text, as in `split("i", 256)`.')
        return Step(rule, args, keywords, loop)

    vars(make)["__signature__"] = signature
    return make


def require_steps(steps: Any) -> tuple[Step | EllipsisType, ...]:
    listed = tuple(steps) if isinstance(steps, Iterable) and not isinstance(steps, str) else None
    for each in [steps] if listed is None else listed:
        if listed is None or not (isinstance(each, Step) or each is ...):
            advice = 'Write `[split("i", 256), bind("i_inner", "threadIdx.x")]`, for example.'
            raise ArgumentError(f"a schedule is a list of steps, and {each!r:.60} is none", advice)
    return listed or ()
