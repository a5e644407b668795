"""What `Gradient` recorded, as tables: which adjoint belongs to which value and statement."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from .. import ops
from ..autodiff.steps import AdjointStep
from ..ir.names import variables
from ..ir.nodes import Binding, Var
from ..ir.record import Rewrite, Stage
from ..ir.types import Tensor
from ..text.statements import Statement, Statements
from .sides import branch_totals

_FOLLOW_A_RULE = ("mask", "unbroadcast", "cast", "accumulate")


class SweepRecord:
    def __init__(self, stage: Stage) -> None:
        self.sources = [Statements(function) for function in stage.before.functions.values()]
        self.source_of = {b.id: each for each in self.sources for b in each.body.walk()}
        self._owner = {x: each for each in self.sources for x in variables(each.body)}
        self.words = {word for each in self.sources for word in each.users.written}
        self.masks: dict[int, AdjointStep] = {}  # by the id of the binding that applies it
        self.forward_of: dict[int, Binding] = {}  # by the id of a backward binding
        self.produced: set[int] = set()  # the ids of all the backward steps' bindings
        self.owners: dict[Var, Var] = {}  # whose adjoint a variable is, or is so far
        self.kept: set[Var] = set()  # what a statement leaves as the adjoint of a named value
        self.contributions: dict[int, list[Var]] = {}  # what the rules of each binding gave
        # By the id of an accumulation: the value whose total so far is another's adjoint, that
        # adjoint, and the statement that handed it on.
        self.borrowed: dict[int, tuple[Var, Var, int | None]] = {}
        self.incoming: dict[int, set[Any]] = {}  # the adjoints of each forward binding's results
        # By what a backward branch gives or a loop carries, and a side: who last added to it.
        self.last_added: dict[tuple[Var, int], int] = {}
        self.receivers: dict[int | None, dict[Var, None]] = {}  # what each statement adds to
        after = (b for f in stage.after.functions.values() for b in f.body.walk())
        self._aliases = {b.result: b.operands[0] for b in after if b.op is ops.alias}
        self._read_steps([each for each in stage.rewrites if hasattr(each.detail, "kind")])

    def statement(self, binding: Binding | None) -> Statement | None:
        """The user's statement that a binding computes, or differentiates."""
        while binding is not None and binding.id not in self.source_of:
            for var in binding.results:
                if (owner := self._owner.get(var)) and var in owner.definitions:  # it was made anew
                    return owner.of(owner.definitions[var])
            binding = self.forward_of.get(binding.id) or binding.origin.adjoint_of
        return None if binding is None else self.source_of[binding.id].of(binding)

    def is_backward(self, binding: Binding) -> bool:
        """A program that takes a gradient itself has adjoints in its forward pass too."""
        is_new = binding.id not in self.source_of and binding.origin.adjoint_of is not None
        return is_new or binding.id in self.produced

    def is_named(self, var: Var) -> bool:
        owner = self._owner.get(var, self.sources[0])
        return owner.is_named(var) or owner.is_returned(var)

    def is_users(self, var: Var) -> bool:
        """Whether the user wrote its name. A helper's result is only named after the helper."""
        return self._owner.get(var, self.sources[0]).is_named(var)

    def path(self, var: Any) -> str | None:
        """`ws[29]`, for an item of an argument that the user has not named."""
        owner = self._owner.get(var)
        if owner is None or getattr(owner.definitions.get(var), "op", None) is not ops.field:
            return None
        name = owner.name(var)
        return name if self.is_users(var) and not name.isidentifier() else None

    def hint(self, var: Var) -> str | None:
        """A Python name for a value that the user named, or that a helper returned."""
        owner = self._owner.get(var, self.sources[0])
        if owner.is_returned(var):
            called = re.match(r"(?:\w+\.)*_*([^\W\d_]\w*)(\[[^]]*\])?\(", owner.call_of(var).text)
            return called[1] if called else "result"
        if self.path(var):
            return str(var.name)
        return owner.users(str(var.name)) if owner.is_named(var) else None

    def _read_steps(self, steps: list[Rewrite]) -> None:
        totals: dict[tuple[Var, Any], Var] = {}  # after each statement
        latest: dict[Var, int | None] = {}
        of_branches, carried = branch_totals(steps), list[tuple[Var, Var, Any]]()
        for rewrite, following in zip(steps, [*(each.detail for each in steps[1:]), None]):
            step = rewrite.detail
            if step.kind == "save":
                continue
            self.produced.update(binding.id for binding in rewrite.produced)
            if step.binding is not None:
                self.forward_of.update((binding.id, step.binding) for binding in rewrite.produced)
            if step.kind in ("rule", "call") and step.binding is not None:
                self._note_incoming(step.binding, step.inputs)
            if step.kind == "loop" and all(isinstance(x.type, Tensor) for x in step.owners):
                for loop in rewrite.produced[-1:]:
                    self.owners.update(zip(loop.blocks[0].params[1:], step.owners))
                    self.owners.update(zip(loop.results, step.owners))
                    carried += zip(loop.blocks[0].params[1:], step.owners, loop.blocks[0].results)
            if step.kind == "mask":
                selections = [b.id for b in rewrite.produced if b.op is ops.where]
                self.masks.update(dict.fromkeys(selections[-1:], step))
            for total in of_branches.get(step, ()):
                self.owners[total.result] = total.owner
                self.kept.update([total.result] * self.is_named(total.owner))
                for side, binding in total.last_added.items():
                    if statement := self.statement(binding):
                        self.last_added[total.result, side] = statement.id
            if step.kind in ("loop", "branch", "call"):
                continue
            target, outcome = step.target, step.outcome
            if target is None or not isinstance(target.type, Tensor):
                continue
            about = getattr(self.statement(step.binding), "id", None)
            self.receivers.setdefault(about, {})[target] = None
            if step.kind == "rule" and isinstance(outcome, Var):
                self.contributions.setdefault(step.binding.id, []).append(outcome)
            if step.kind == "accumulate" and rewrite.produced and latest.get(target) != about:
                self.borrowed[rewrite.produced[0].id] = target, step.inputs[0], latest.get(target)
            if following is None or following.kind not in _FOLLOW_A_RULE:
                latest[target] = about
                if isinstance(outcome, Var):
                    totals[target, about] = outcome
            for binding in rewrite.produced:
                if binding.op is ops.alias:
                    self.owners[binding.result] = target
                    self.kept.add(binding.result)
        self._choose_owners(totals)
        givers = {(target, total): about for (target, about), total in totals.items()}
        for param, owner, end in carried:
            if (giver := givers.get((owner, end))) is not None:
                self.last_added[param, 0] = giver

    def _note_incoming(self, binding: Binding, adjoints: Iterable[Any]) -> None:
        found = self.incoming.setdefault(binding.id, set())
        for var in adjoints:
            while isinstance(var, Var):
                found.add(var)
                var = self._aliases.get(var)

    def _choose_owners(self, totals: dict[tuple[Var, Any], Var]) -> None:
        """One variable may be the adjoint of several. A name beats none, and a whole a part."""
        last = {target: total for (target, _), total in totals.items()}
        first_statement: dict[Var, Any] = {}
        best: dict[Var, tuple[bool, bool]] = {}
        for (target, about), total in totals.items():
            is_taken = total in self.kept or total in self._aliases
            if first_statement.setdefault(total, about) != about or is_taken:
                continue
            rank = self.is_named(target), last[target] is total
            if total not in self.owners or rank > best.get(total, (True, True)):
                self.owners[total], best[total] = target, rank
        self.kept.update(total for total, rank in best.items() if rank[0])
