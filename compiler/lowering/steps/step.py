"""A step is a rule and its arguments. It finds its loops by name, so it can be written by hand.

@step
def unroll(kernel: Kernel, loop: str) -> list[Binding]: ...

unroll("k")        a Step, which `Schedule` applies to the kernel that has a loop `k`
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, Concatenate, NamedTuple, ParamSpec

import numpy as np

from ...errors import ArgumentError, ScheduleError
from ...ir.nodes import Binding, Var, fresh_id, index_var
from ...ir.polynomials import Size, leaves_of
from ...ir.sizes import product
from ..grids import axis_of
from ..loops import LOOP, PRODUCT, with_bodies
from .names import LoopNames, name_of

P = ParamSpec("P")

_MARKS = {"interleave": "vectorized", "unrolled": "unrolled", "threads": "parallel"}


def index_of(loop: Binding) -> Var:
    return loop.blocks[0].params[-1]


def extent_of(loop: Binding) -> Size:
    return product(loop.attrs["shape"])


def loops_in(binding: Binding) -> list[Binding]:
    """Those that a step can name, each before the ones inside it."""
    found = [binding] if binding.op is LOOP else []
    for block in binding.blocks if binding.op is not PRODUCT else ():
        found += [loop for each in block.bindings if each.blocks for loop in loops_in(each)]
    return found


def path_to(target: Binding, binding: Binding) -> list[Binding]:
    """From the binding down to the target, through loops and branches. Empty if it is not there."""
    if binding is target:
        return [target]
    for each in (each for block in binding.blocks for each in block.bindings):
        if (each is target or each.blocks) and (path := path_to(target, each)):
            return [binding, *path]
    return []


def rewritten(binding: Binding, change: Callable[[Binding], list[Binding] | None]) -> list[Binding]:
    """Replaces each binding for which `change` has an answer, and looks inside the others."""
    changed = change(binding)
    if changed is not None or not binding.blocks:
        return [binding] if changed is None else changed
    bodies = [[new for x in b.bindings for new in rewritten(x, change)] for b in binding.blocks]
    return [with_bodies(binding, bodies)]


def how_it_runs(loop: Binding) -> str:
    """What a step has marked it with, or "" for a plain loop."""
    if axis := axis_of(loop):
        return f"bound to {axis}"
    return next((words for mark, words in _MARKS.items() if loop.attrs[mark]), "")


class Producer(NamedTuple):
    """A kernel that waits to be computed inside another."""

    formula: Binding
    loops: list[Binding]


@dataclass(frozen=True)
class Kernel:
    """What a step works on: an outermost loop, or for `tensorize` a formula that is none yet."""

    root: Binding
    names: LoopNames
    is_gpu: bool
    producers: Mapping[str, Producer] = field(default_factory=dict)  # by the name of an array

    def find(self, name: str) -> Binding:
        loops = loops_in(self.root)
        for loop in loops:
            if name_of(loop) == name:
                return loop
        advice = f"Its loops are {', '.join(map(name_of, loops))}."
        raise ScheduleError(f"this kernel has no loop {name!r}", advice)

    def find_plain(self, name: str, unless: str = "") -> Binding:
        """A loop that has not been told how to run, or only in that way."""
        loop = self.find(name)
        if (how := how_it_runs(loop)) not in ("", unless):
            advice = "Split and collapse a loop first, and then say in one step how it runs."
            raise ScheduleError(f"`{name}` is already {how}", advice)
        return loop

    def require(self, *, gpu: bool) -> None:
        if gpu and not self.is_gpu:
            advice = 'A CPU has `parallel` and `vectorize`. For a GPU, pass `target="cuda"`.'
            raise ScheduleError("it is a step for a GPU", advice)
        if self.is_gpu and not gpu:
            advice = 'A GPU has `bind` and `stage`. For a CPU, pass `target="cpu"`.'
            raise ScheduleError("it is a step for a CPU", advice)

    def around(self, target: Binding) -> list[Binding]:
        """The loops and branches that enclose a binding, outermost first."""
        return path_to(target, self.root)[:-1]

    def is_known_at_launch(self, size: Size) -> bool:
        """Whether the host can compute it, before the kernel runs."""
        return all(leaf in self.root.reads for leaf in leaves_of(size))

    def new_index(self, extent: Size, hint: str) -> Var:
        index = index_var(extent, self.names.fresh(hint))
        index.settled = True
        return index

    def at(self, root: Binding) -> Kernel:
        return dataclasses.replace(self, root=root)

    def replace(self, old: Binding, new: Iterable[Binding]) -> list[Binding]:
        made = list(new)
        for parent in reversed(self.around(old)):
            bodies = (
                [y for x in block.bindings for y in (made if x is old else (x,))]
                for block in parent.blocks
            )
            old, made = parent, [with_bodies(parent, bodies)]
        return made


@dataclass(frozen=True, repr=False)
class Step:
    rule: Callable[..., list[Binding]]
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]
    arguments: Mapping[str, Any]  # both of those, by the parameters' names

    @property
    def loop(self) -> str:
        """The first that it names, which tells its kernel."""
        return self.arguments.get("loop", next(iter(self.arguments.values())))

    def is_a(self, kind: Callable[..., Step]) -> bool:
        return self.rule is inspect.unwrap(kind)

    def apply(self, kernel: Kernel, check: Callable[[Binding], None] | None) -> list[Binding]:
        """What the kernel becomes: one or more kernels, and the arrays between them."""
        try:
            made = self.rule(kernel, *self.args, **self.keywords)
            for each in made if check else ():
                check(each)  # type: ignore[misc]
        except ScheduleError as error:
            raise self.refused(error.at(kernel.root.origin.stack)) from None
        if any(each.id == kernel.root.id for each in made):
            return made
        first = next(each for each in made if each.op is LOOP)
        return [with_id(each, kernel.root.id) if each is first else each for each in made]

    def refused(self, error: ScheduleError) -> ScheduleError:
        refusal = ScheduleError(f"{self} is refused: {error.problem}", error.advice, error.stack)
        refusal.step = self
        return refusal

    def __repr__(self) -> str:
        keywords = (f"{name}={_written(value)}" for name, value in self.keywords.items())
        return f"{self.rule.__name__}({', '.join([*map(_written, self.args), *keywords])})"


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else f"{value!r:.80}"


def with_id(loop: Binding, id_: int) -> Binding:
    """The explorer follows a kernel by its id, so that stays with the outermost loop."""
    inner = next((each for each in loops_in(loop)[1:] if each.id == id_), None)
    new = [inner.with_id(fresh_id())] if inner else []
    (loop,) = rewritten(loop, lambda each: new if each is inner else None)
    return loop.with_id(id_)


def step(rule: Callable[Concatenate[Kernel, P], list[Binding]]) -> Callable[P, Step]:
    """Makes a rule into a function of its other arguments, which returns a `Step`."""
    _, *parameters = inspect.signature(rule).parameters.values()
    signature = inspect.Signature(parameters)

    @functools.wraps(rule)
    def make(*args: P.args, **keywords: P.kwargs) -> Step:
        plain = tuple(map(_plain, args)), {name: _plain(x) for name, x in keywords.items()}
        try:
            made = Step(rule, *plain, signature.bind(*plain[0], **plain[1]).arguments)
        except TypeError as error:
            raise ArgumentError(f"{rule.__name__}: {error}") from None
        for name in (made.loop, next(iter(made.arguments.values()))):
            if not isinstance(name, str):
                problem = f"{rule.__name__} takes the name of a loop first, not {name!r:.40}"
                raise ArgumentError(problem, 'Write it as text, as in `split("i", 256)`.')
        return made

    vars(make)["__signature__"] = signature
    return make


def _plain(value: Any) -> Any:
    """A NumPy integer as Python's, since a factor often comes out of an array."""
    return value.item() if isinstance(value, np.generic) else value


def require_steps(steps: Any) -> tuple[Step | EllipsisType, ...]:
    listed = tuple(steps) if isinstance(steps, Iterable) and not isinstance(steps, str) else None
    for each in [steps] if listed is None else listed:
        if listed is None or not (isinstance(each, Step) or each is ...):
            advice = 'Write `[split("i", 8), unroll("i_inner")]`, for example.'
            raise ArgumentError(f"a schedule is a list of steps, and {each!r:.60} is none", advice)
    return listed or ()
