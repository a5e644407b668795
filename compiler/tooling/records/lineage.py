"""What each binding of each stage stands for.

The *subjects* are parameters and first bindings. Every later binding stands for some of them,
found by replaying the passes' records:

    t0 = x @ w      {7}
    h = tanh(t0)    {8}      Legalize, Fuse  →     h = compute(...)    {7, 8}
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass

from compiler.ir.nodes import Binding, Var
from compiler.ir.record import Rewrite, Stage
from compiler.tooling.ir.walks import bindings_of, within

Subjects = frozenset[int]
NONE: Subjects = frozenset()


def _place(binding: Binding) -> Hashable:
    """Equal for a binding and its copies, which keep its place in the source."""
    origin = binding.origin
    at = origin.stack[-1] if origin.stack else None
    where = at and (at.source.file, at.line, at.column, at.end_line, at.end_column)
    return where, origin.adjoint_of and origin.adjoint_of.id


@dataclass(frozen=True)
class Lineage:
    """The subjects of the bindings of one stage, and of those that came and went before it."""

    by_id: dict[int, Subjects]
    by_place: dict[Hashable, Subjects]  # for what a pass made without saying from what
    parameters: dict[str, int]

    @classmethod
    def of(cls, subjects: Collection[Binding], parameters: dict[str, int]) -> Lineage:
        found: dict[Hashable, set[int]] = defaultdict(set)
        for binding in (each for each in subjects if each.origin.stack):
            found[_place(binding)].add(binding.id)
        by_place = {place: frozenset(ids) for place, ids in found.items()}
        return cls({b.id: frozenset([b.id]) for b in subjects}, by_place, parameters)

    def after(self, stage: Stage) -> Lineage:
        if not stage.rewrites:
            return self
        after = Lineage(dict(self.by_id), self.by_place, self.parameters)
        definitions = {var: b for b in bindings_of(stage.before) for var in b.results}
        for rewrite in stage.rewrites:
            after._follow(rewrite, definitions)
        return after

    def own(self, binding: Binding) -> Subjects:
        found = self.by_id.get(binding.id)
        return self.by_place.get(_place(binding), NONE) if found is None else found

    def whole(self, *bindings: Binding) -> Subjects:
        return NONE.union(*map(self.own, within(bindings)))

    def author(self, binding: Binding) -> int | None:
        """The one subject that pays for it: of its own, the one that is written at its place."""
        own = self.own(binding)
        return min(own & self.by_place.get(_place(binding), NONE) or own, default=None)

    def of_parameter(self, param: Var) -> Subjects:
        found = self.parameters.get(str(param.name))
        return NONE if found is None else frozenset([found])

    def _follow(self, rewrite: Rewrite, definitions: dict[Var, Binding]) -> None:
        consumed: dict[Hashable, Subjects] = defaultdict(frozenset)
        for binding in within(rewrite.consumed):
            consumed[_place(binding)] |= self.own(binding)
        everything = NONE.union(*consumed.values())
        for binding in within(rewrite.produced):
            definitions.update(dict.fromkeys(binding.results, binding))
            if binding.id not in self.by_id:
                place = _place(binding)
                self.by_id[binding.id] = consumed.get(place) or self.own(binding) or everything
        # What has no trace in the new bindings lives on in whatever now gives its value.
        lost = everything - self.whole(*rewrite.produced)
        others = (definitions.get(atom) for _, atom in rewrite.replaced if isinstance(atom, Var))
        for heir in rewrite.produced[-1:] or filter(None, others):
            self.by_id[heir.id] = self.own(heir) | lost
