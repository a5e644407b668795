"""One rewrite as two small graphs: what it used, and what it made, each with its neighbours."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from compiler import ops
from compiler.tooling.ir import CONTROL, Atom, Binding, Var, memoized
from compiler.tooling.records import Rewrite

from ..model.program import Program
from .changes import by_id

MOST_READERS = 2


class Sides(NamedTuple):
    """Operations, in order. Those that are not the rewrite's own are there to give it a context."""

    before: list[Binding]
    after: list[Binding]


def subject_of(rewrite: Rewrite) -> list[Binding]:
    """A step of the backward sweep is about a forward binding, which it leaves as it is."""
    return [b for b in [getattr(rewrite.detail, "binding", None)] if isinstance(b, Binding)]


def _looked_through(rewrite: Rewrite, definers: dict[Atom, Binding]) -> list[Binding]:
    """What the pattern matched besides: the inner negation of `-(-x)`, which stays until `DCE`."""
    kept = {*(x for b in rewrite.produced for x in b.uses), *(x for _, x in rewrite.replaced)}
    skipped = (x for b in rewrite.consumed if kept for x in b.uses if x not in kept)
    found = dict.fromkeys(definers[x] for x in skipped if x in definers)
    return [b for b in found if b not in rewrite.consumed and b.op not in CONTROL][:MOST_READERS]


@memoized
def replay(program: Program, index: int) -> list[Sides]:
    """For each rewrite of that stage, the operations around it as they were at that moment."""
    stage = program.stage(index)
    readers: dict[Var, dict[int, Binding]] = defaultdict(dict)

    definers: dict[Atom, Binding] = {}

    def add(binding: Binding) -> None:
        definers.update(dict.fromkeys(binding.results, binding))
        if not binding.blocks and binding.op is not ops.make_tuple:
            for var in binding.uses:
                readers[var][binding.id] = binding

    def remove(binding: Binding) -> None:
        for var in binding.uses:
            readers[var].pop(binding.id, None)

    for binding in by_id(stage.before).values():
        add(binding)
    found = []
    gone: set[int] = set()
    batched: set[Var] = set()
    for rewrite in stage.rewrites:
        gone.update(b.id for b in rewrite.consumed)
        matched = [b for b in _looked_through(rewrite, definers) if b.results[0] not in batched]
        mapping = rewrite.equals
        batched.update(var for var, _ in rewrite.replaced if var not in mapping)
        users = {b.id: b for var in mapping for b in readers[var].values() if b.id not in gone}
        redirected = list(map(rewrite.redirected, users.values()))
        for old, new in zip(users.values(), redirected):
            remove(old)
            add(new)
        for binding in rewrite.produced:
            gone.discard(binding.id)
            add(binding)
        olds = [*matched, *rewrite.consumed, *list(users.values())[:MOST_READERS]]
        found.append(
            Sides(olds or subject_of(rewrite), [*rewrite.produced, *redirected[:MOST_READERS]])
        )
    return found
