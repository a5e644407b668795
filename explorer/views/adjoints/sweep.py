"""A derivative and its record: the steps of `Gradient` or `Tangent`, sorted by forward block.

The record has each block's steps once, however often the block runs. A walk replays them for
every call and every trip.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from compiler import history, passes
from compiler.autodiff.activity import active_variables
from compiler.autodiff.checking.compare import tensors
from compiler.autodiff.leaves import as_tree
from compiler.ir.module import Module
from compiler.ir.nodes import Binding, Block, Var
from compiler.ir.record import Rewrite, Stage
from compiler.ir.structured import pack

from ...graph.timeline import CONTROL
from ...program import memoized
from ...session import Session
from .frames import forward_of

MOST_DIRECTIONS = 24


@dataclass(frozen=True, eq=False)
class Sweep:
    mode: str  # "reverse" or "forward"
    stage: Stage
    inputs: tuple[Var, ...]  # the parameters that are differentiated
    memo: dict[Any, Any] = field(default_factory=dict)

    @property
    def source(self) -> Module:
        return self.stage.before

    @property
    def noun(self) -> str:
        return "adjoint" if self.mode == "reverse" else "tangent"

    @cached_property
    def blocks(self) -> dict[Block, str]:
        """Every forward block outside kernels, in the order of the text, and its function."""
        functions = sorted(self.source.functions.values(), key=lambda f: f is not self.source.main)
        return {block: f.name for f in functions for block in _nested(f.body)}

    @cached_property
    def _steps(self) -> dict[tuple[str, Block | None], list[Rewrite]]:
        forward = {b.id: b for block in self.blocks for b in block.bindings}
        home: dict[int, Block | None] = {b.id: k for k in self.blocks for b in k.bindings}
        bodies = {function.body for function in self.source.functions.values()}
        # None stands for the body of a function. A step lives where its bindings ended up, if it
        # has any: the adjoint of a loop accumulates both inside its body and after it.
        home = {id_: None if block in bodies else block for id_, block in home.items()}
        derived: dict[tuple[str, int], Block | None] = {}
        for name, function in self.stage.after.functions.items():
            derived.update({(name, b.id): None for b in function.body.bindings})
            for owner in function.body.walk():
                twin = forward.get(forward_of(owner).id)
                for inner, block in zip(owner.blocks, twin.blocks if twin else ()):
                    derived.update({(name, b.id): block for b in inner.bindings})
        found = defaultdict(list)
        for rewrite in self.stage.rewrites:
            step, first = rewrite.detail, [(rewrite.function, b.id) for b in rewrite.produced[:1]]
            if step.kind == "save":
                continue
            if first and first[0] in derived:
                found[rewrite.function, derived[first[0]]].append(rewrite)
            elif step.binding is None or step.binding.id in home:
                found[rewrite.function, step.binding and home[step.binding.id]].append(rewrite)
        return found

    def steps(self, functions: Sequence[str], block: Block | None) -> list[Rewrite]:
        """The steps for one block, as these derived functions hold them."""
        return [rewrite for name in functions for rewrite in self._steps.get((name, block), ())]

    @cached_property
    def saved(self) -> set[Var]:
        """The forward variables that go on a tape."""
        old = {b.id for f in self.source.functions.values() for b in f.body.walk()}
        bindings = (b for f in self.stage.after.functions.values() for b in f.body.walk())
        fields = {x for b in bindings if b.op is pack and b.id not in old for x in b.operands}
        return {var for block in self.blocks for var in block.defined() if var in fields}

    def source_of(self, rewrite: Rewrite) -> str:
        """The rule as it is written. Finding that out takes a millisecond each time."""
        code = getattr(rewrite.code, "__code__", rewrite.code)
        if code not in self.memo:
            self.memo[code] = rewrite.source
        return self.memo[code]

    def carried(self, function: str, loop: Binding) -> list[Var]:
        """The forward variables whose adjoints a backward loop carries, in its order."""
        if function not in self.memo:
            body = self.source.functions[function].body
            entry = function == self.source.entry
            self.memo[function] = active_variables(
                body, self.inputs if entry else body.params, body.results
            )
        (body,) = loop.blocks
        known = (var for var in (*body.params, *body.reads) if isinstance(var, Var))
        return [var for var in known if var in self.memo[function]]


def _nested(block: Block) -> Iterator[Block]:
    yield block
    for binding in block.bindings:
        for inner in binding.blocks if binding.op in CONTROL else ():
            yield from _nested(inner)


def _inputs(session: Session) -> dict[Var, int]:
    """The parameters that are differentiated, and their positions."""
    source = session.source
    return {source.main.params[k]: k for k in map(source.interface.names.index, session.active)}


@memoized
def sweep_of(session: Session, mode: str) -> Sweep:
    stage = session.gradient
    if mode == "forward":
        (stage,) = history(session.source, [passes.Tangent(session.wrt)])
    assert stage is not None
    return Sweep(mode, stage, tuple(_inputs(session)))


def _moving(session: Session) -> Iterator[tuple[Var, str, Any, Any]]:
    """Each differentiated tensor: its parameter, its name, its type and its value."""
    for var, k in _inputs(session).items():
        leaves = tensors(var.type, session.args[k], session.source.interface.names[k])
        yield from ((var, name, type_, x) for name, type_, x in leaves if type_.is_float)


def directions(session: Session) -> list[str]:
    """The inputs along which forward mode may move."""
    return [name for _, name, _, _ in _moving(session)][:MOST_DIRECTIONS]


def arguments(session: Session, sweep: Sweep, along: int) -> tuple[Any, ...]:
    """What the derived module is run on. In forward mode one input has a tangent of ones."""
    if sweep.mode == "reverse":
        return session.inputs(sweep.stage.after)
    leaves = defaultdict(list)
    for number, (var, _, type_, x) in enumerate(_moving(session)):
        leaves[var].append(np.full(np.shape(x), number == along, type_.dtype)[()])
    return (*session.args, *(as_tree(leaves[var], var.type) for var in sweep.inputs))
