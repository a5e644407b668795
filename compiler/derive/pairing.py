"""Which forward block each backward block undoes, and which variable each taped copy stands for.

    t3 = t2 / length                      t3_saved, angle_saved = unpack(tape)
    tape = pack(t3, angle)

With the copies read as the forward variables themselves, the rewrites can see what they compute.
The derivation then saves only what its own formulas read.
"""

from __future__ import annotations

from typing import Any

from ..ir.nodes import Binding, Block, Function, Var
from ..ir.polynomials import size_of
from ..ir.record import Stage
from ..ir.structured import call, for_loop, if_, pack, unpack
from ..ir.substitute import Substitution
from ..ir.types import TAPE


class _Originals(Substitution):
    def define(self, var: Var) -> Var:
        return var if var in self.mapping else super().define(var)

    def binding(self, old: Binding, blocks: tuple[Block, ...] | None = None) -> Binding:
        return super().binding(old, tuple(map(self.block, old.blocks)))  # the copies are in there


class Pairing:
    def __init__(self, stage: Stage) -> None:
        self.functions = stage.after.functions
        self.halves: dict[str, str] = {}  # `f_backward` → `f_forward`
        self.resumes: dict[int, int] = {}  # a backward loop or branch → the forward one, by id
        self.originals: dict[Any, Any] = {}
        self.unpacked: set[int] = set()  # the ids of the bindings that make the copies
        self._steps: dict[str, list[tuple[int, list[Binding]]]] = {}
        for rewrite in stage.rewrites:
            if getattr(rewrite.detail, "kind", "") in ("loop", "branch", "call"):
                made = [b for b in rewrite.produced if b.op in (call, for_loop, if_)]
                steps = self._steps.setdefault(rewrite.function, [])
                steps += [(rewrite.detail.binding.id, made)] * bool(made)
        self._within(stage.after.main, stage.after.main)
        self.made_from: dict[Var, Var] = {}  # for those whose types mention a copy
        self.called = [stage.after.entry]
        for name in self.called:
            calls = (b for b in self.functions[name].body.walk() if b.op is call)
            self.called += {b.attrs["callee"]: None for b in calls}.keys() - set(self.called)

    def reading_originals(self, function: Function) -> Function:
        """The function, with the forward variables in the place of their copies."""
        renaming = _Originals(self.originals)
        body = renaming.block(function.body)
        self.made_from.update(
            (new, old) for old, new in renaming.mapping.items() if old not in self.originals
        )
        return Function(function.name, body)

    def _within(self, first: Function, second: Function) -> None:
        """Pairs the backward steps of one function with the forward bindings of another."""
        forwards = {binding.id: binding for binding in first.body.walk()}
        for id_, made in self._steps.get(second.name, ()):
            forward, backward = forwards.get(id_), made[-1]
            if backward.op is call:
                forward = made[0] if len(made) > 1 else forward  # a checkpoint calls both
                if forward is not None and forward.op is call:
                    self._halves(*(self.functions[b.attrs["callee"]] for b in (forward, backward)))
            elif forward is not None and len(forward.blocks) == len(backward.blocks):
                self.resumes[backward.id] = forward.id
                for before, after in zip(forward.blocks, backward.blocks):
                    ours = (b for b in after.bindings if _adjoint_of(b) == id_)
                    self._copies(before, next((b for b in ours if b.op is unpack), None))
                if forward.op is for_loop:
                    self.originals[backward.blocks[0].params[0]] = forward.blocks[0].params[0]

    def _halves(self, first: Function, second: Function) -> None:
        tape = next((param for param in second.params if param.type == TAPE), None)
        if second.name in self.halves or tape is None:
            return
        sizes = second.params[: second.params.index(tape)]
        known = {x.name: x for x in first.params} | {x.name: size_of(x) for x in first.symbols}
        if all(size.name in known for size in sizes):
            self.halves[second.name] = first.name
            self.originals.update((size, known[size.name]) for size in sizes)
            reading = (b for b in second.body.bindings if b.op is unpack and b.operands == (tape,))
            self._copies(first.body, next(reading, None))
            self._within(first, second)

    def _copies(self, forward: Block, reading: Binding | None) -> None:
        packing = last_pack(forward)
        if reading and packing and len(packing.operands) == len(reading.results):
            self.originals.update(zip(reading.results, packing.operands))
            self.unpacked.add(reading.id)


def last_pack(block: Block) -> Binding | None:
    return next((binding for binding in reversed(block.bindings) if binding.op is pack), None)


def _adjoint_of(binding: Binding) -> int | None:
    return getattr(binding.origin.adjoint_of, "id", None)
