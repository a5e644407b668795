"""A sweep, replayed on the numbers of one run: a flat list of moves, through calls and loops.

    seed   rule of sum   loop   iteration 40   rule of tanh ...   skip ...   return   done

Each move says which derivatives it sets, so the page can show the state after any number of them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compiler.autodiff.activity import rule_for
from compiler.autodiff.leaves import as_tree
from compiler.autodiff.steps import AdjointStep
from compiler.gradcheck.compare import tensors
from compiler.gradcheck.nonfinite import Trouble, find_trouble
from compiler.ir.nodes import Atom, Binding, Var, type_of
from compiler.ir.record import Rewrite
from compiler.ir.structured import carried_through
from compiler.ir.types import TupleType, derivative_types
from compiler.tooling.calls.running import is_finite

from .frames import Frame, trace
from .sweep import Place, Sweep, carried

Definition = tuple[Frame, Var]  # a variable, in the frame that defines it
FOLLOWERS = ("mask", "unbroadcast", "cast", "accumulate")


@dataclass(eq=False)
class Move:
    kind: str  # a step's kind, or "iteration", "enter", "skip", "return" or "done"
    frame: Frame
    binding: Binding | None = None
    target: Var | None = None
    inputs: Sequence[Any] = ()  # numbers, like the outcome
    outcome: Any = None
    rewrite: Rewrite | None = None
    operands: Sequence[int] = ()  # the positions of those that a rule is about
    pending: bool = False  # the contribution is not yet added to the target
    adds: bool = False  # the target has had a contribution before
    skipped: range = range(0)
    sets: dict[Definition, Any] = field(default_factory=dict)
    masked: dict[Var, Any] = field(default_factory=dict)  # a factor, as the rule gets it

    @property
    def differentiated(self) -> list[Atom]:
        """The operands that a rule is about. One that is an operand twice has one tangent."""
        assert self.binding is not None
        return list(dict.fromkeys(self.binding.operands[k] for k in self.operands))


def definition_of(frame: Frame, var: Atom | None) -> Definition | None:
    while var not in frame.defines and frame.parent and not frame.is_call:
        frame = frame.parent
    return (frame, var) if isinstance(var, Var) and var in frame.defines else None


class Walker:
    def __init__(self, sweep: Sweep, root: Frame, result: Any) -> None:
        self.sweep, self.root = sweep, root
        self.reverse = sweep.mode == "reverse"
        self.moves: list[Move] = []
        self.totals: dict[Definition, Any] = {}
        self.visit(root)
        ends = sweep.by_input(result[1]) if self.reverse else zip(root.block.results, result[1:])
        self.move("done", root, outcome=result[1])
        for var, tree in ends:
            self.set(root, var, [x for _, t, x in tensors(type_of(var), tree) if t.is_float])

    def move(self, *args: Any, **fields: Any) -> Move:
        self.moves.append(Move(*args, **fields))
        return self.moves[-1]

    def get(self, frame: Frame, var: Atom | None) -> Any:
        """The derivative so far: an array, or for a tuple a list of them."""
        slot = definition_of(frame, var)
        return slot and self.totals.get(slot)

    def set(self, frame: Frame, var: Atom | None, total: Any, only_first: bool = False) -> None:
        """Lets the last move set a derivative, unless that would be no news."""
        slot = definition_of(frame, var)
        if slot is None or total is None:
            return
        is_tuple = isinstance(slot[1].type, TupleType)
        leaves = total if isinstance(total, list) else [total]
        total = leaves if is_tuple else leaves[0] if leaves else None
        known = slot in self.totals
        if total is not None and not (known and (only_first or same(self.totals[slot], total))):
            self.totals[slot] = self.moves[-1].sets[slot] = total

    def hand(self, frame: Frame, var: Atom | None, derivative: Any) -> None:
        """Starts a value off with what comes from another block, if that is not a mere part.

        The sweep follows no value that the inputs do not move. Such a value may have other uses,
        whose contributions nobody computes.
        """
        is_only_use = self.sweep.uses[var] == 1 and var in frame.defines
        is_tracked = any(var in self.sweep.tracked(function) for function in frame.derived)
        if not self.reverse or is_only_use or is_tracked:
            self.set(frame, var, derivative, only_first=True)

    def visit(self, frame: Frame) -> None:
        rewrites = self.sweep.steps(frame.derived, None if frame.is_call else frame.block)
        masked: dict[Var, Any] = {}
        done: Counter[Any] = Counter()
        for rewrite, after in zip(rewrites, [*rewrites[1:], None]):
            step: AdjointStep = rewrite.detail
            inputs, outcome = frame.read(step.inputs), frame.read(step.outcome)
            move = self.move(step.kind, frame, step.binding, step.target, inputs, outcome, rewrite)
            if step.masks_a_factor:
                move.target, move.outcome = None, _with_mask(step, *inputs)
                masked = {step.inputs[0]: move.outcome}
                continue
            move.masked, masked = masked, {}
            if self.reverse and step.binding and step.kind not in FOLLOWERS:
                for var, adjoint in zip(step.binding.results, inputs):
                    self.set(frame, var, adjoint, only_first=True)
            if step.kind in ("call", "branch", "loop"):
                {"call": self.call, "branch": self.branch, "loop": self.loop}[step.kind](move)
                continue
            if step.kind == "rule":
                move.operands = self.operands(move, done[step.binding, step.target])
                done[step.binding, step.target] += 1
            follower: Any = after and after.detail
            goes_on = follower and (follower.binding, follower.target) == (
                step.binding,
                step.target,
            )
            move.pending = bool(goes_on and follower.kind in FOLLOWERS)
            self.arrive(move)

    def arrive(self, move: Move) -> None:
        slot, old = definition_of(move.frame, move.target), self.get(move.frame, move.target)
        move.adds = old is not None
        if move.kind in ("seed", "zero"):
            self.set(move.frame, move.target, move.outcome)
        elif move.target is not None and isinstance(move.target.type, TupleType):
            # A tuple's fields are accumulated one by one, by steps that do not say which.
            if move.kind not in FOLLOWERS and move.outcome is not None:
                parts = move.outcome if isinstance(move.outcome, list) else [move.outcome]
                pairs = zip(old or [None] * len(parts), parts)
                total = [b if a is None else a if b is None else a + b for a, b in pairs]
                self.set(move.frame, move.target, total)
        elif slot and not move.pending and move.outcome is not None:
            self.totals[slot] = move.sets[slot] = move.outcome

    def operands(self, move: Move, earlier: int) -> list[int]:
        """Which operands a rule is about. In `x * x` each of the two has a step of its own."""
        binding = move.binding
        assert binding is not None
        if self.reverse:
            found = [k for k, x in enumerate(binding.operands) if x is move.target]
        else:
            found = [
                k for k, x in enumerate(binding.operands) if self.get(move.frame, x) is not None
            ]
        if binding.op.vjp:
            found = [k for k in found if rule_for(binding, k)]
        one_by_one = self.reverse or binding.op.kind == "elementwise"
        return found[earlier : earlier + 1] if one_by_one else found

    def hand_in(self, move: Move, child: Frame) -> None:
        """Starts a callee or a side of a branch from the derivatives outside."""
        assert move.binding is not None
        if self.reverse:
            pairs = zip(child.block.results, move.inputs)
        else:
            pairs = zip(
                child.block.params, [self.get(move.frame, x) for x in move.binding.operands]
            )
        for var, derivative in pairs:
            self.hand(child, var, derivative)

    def hand_out(self, move: Move) -> None:
        """In forward mode, gives the results of a call, a branch or a loop their tangents."""
        assert move.binding is not None and move.rewrite is not None
        if self.reverse:
            return
        self.move("return", move.frame, move.binding, move.target)
        if move.target is not None:
            self.set(move.frame, move.target, move.outcome)
        else:
            for var, tangent in _totals(move.rewrite, move.frame, move.rewrite.produced[0].results):
                self.set(move.frame, var, tangent)

    def call(self, move: Move) -> None:
        for child in move.frame.inside(move.binding):
            self.move("enter", child)
            self.hand_in(move, child)
            self.visit(child)
        self.hand_out(move)

    def branch(self, move: Move) -> None:
        for child in move.frame.inside(move.binding):
            move.frame, outer = child, move.frame
            if self.reverse:
                self.hand_in(move, child)
            self.visit(child)
            self.hand_out(Move("branch", outer, move.binding, rewrite=move.rewrite))

    def loop(self, move: Move) -> None:
        frame, loop, rewrite = move.frame, move.binding, move.rewrite
        assert loop is not None and rewrite is not None
        if not rewrite.produced or loop not in frame.block.bindings:
            return
        derived, (params, ends) = rewrite.produced[0], carried_through(loop)
        running = carried_through(derived)[0]
        # An iteration's first derivatives belong at its ends, or in forward mode at its start.
        entries = dict(zip(params, ends) if self.reverse else zip(loop.results, params))
        kept = frame.inside(loop)[:: -1 if self.reverse else 1]
        descending = self.reverse != bool(loop.attrs.get("reverse"))
        ahead = range(frame.runs[loop.id])[:: -1 if descending else 1]
        for child in kept:
            gap = ahead[: ahead.index(child.number)]
            ahead = ahead[len(gap) + 1 :]
            totals = list(_totals(rewrite, child, running))
            if gap:
                self.move("skip", frame, loop, skipped=gap)
                for var, total in totals if self.reverse else ():
                    self.set(frame, var, total)
            self.move("iteration", child, loop)
            for var, total in totals:
                self.hand(child, entries.get(var), total)
            self.visit(child)
        if ahead:
            self.move("skip", frame, loop, skipped=ahead)
        self.hand_out(move)
        if self.reverse:
            self.move("return", frame, loop)
            starts = dict(zip(params, loop.operands[1:]))
            for var, total in _totals(rewrite, frame, derived.results):
                (self.hand if var in starts else self.set)(frame, starts.get(var, var), total)


def _with_mask(step: AdjointStep, x: Any, mask: Any) -> Any:
    return None if x is None or mask is None else np.where(mask == step.keeps, x, 0)


def _totals(rewrite: Rewrite, frame: Frame, slots: Sequence[Var]) -> Iterator[tuple[Var, Any]]:
    """The derivatives that a loop or a branch carries, read from its parameters or its results."""
    for var, places in carried(rewrite).items():
        yield var, [None if k is None else frame.read(slots[k]) for k in places]


def same(a: Any, b: Any) -> bool:
    if isinstance(a, list):
        return all(map(same, a, b))
    return a is b or (a is not None and b is not None and np.array_equal(a, b, equal_nan=True))


def like_the_value(derivative: Any, atom: Atom | None) -> Any:
    """A tuple's derivative in the shape of the tuple, and not as a flat list."""
    if atom is None or derivative is None or not isinstance(type_ := type_of(atom), TupleType):
        return derivative
    leaves = derivative if isinstance(derivative, list) else [derivative]
    return as_tree(leaves, type_) if len(leaves) == len(derivative_types(type_)) else derivative


def replayed(sweep: Sweep, args: Sequence[Any], pin: Place) -> tuple[Walker, Trouble | None]:
    """The moves of one run, which do not leave out `pin`, and the cause of what is not finite."""
    root, result = trace(sweep, args, [pin])
    seen = [frame.read(var) for frame in root.walk() for var in frame.defines]
    trouble = None if is_finite([result, seen]) else find_trouble(sweep.stage.after, args)
    place = sweep.place_of(trouble.path) if trouble else ()
    if all(frame.place != place for frame in root.walk()):  # Nor may they leave that out.
        root, result = trace(sweep, args, [pin, place])
    return Walker(sweep, root, result), trouble
