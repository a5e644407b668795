"""What a pass changed, as pairs of lines: each thing that it removed, beside what took its place.

    − e_adjoint = broadcast_to(1 / 32, (32,)) * y       + e_adjoint = 0.03125 * y

Operations that changed together are written as one expression. What stayed goes by its name.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

from compiler import ops
from compiler.tooling.ir import Atom, Binding, Block, Module, Var, effect, memoized, operations
from compiler.tooling.text import Expr, Words, leaf

from ..model.program import Program
from .changes import Changes, changes_of, copies
from .ladders import Data
from .places import Place, Places, places_at, words
from .words import show_type

Pair = tuple[Data, Data]  # a line of each side
LARGEST = 6  # operations in one line
TUPLES = ops.make_tuple, ops.field


@memoized
def changes(program: Program, index: int) -> Changes:
    return changes_of(program.stage(index))


class _Lines:
    """The changed operations of one side. One with a single reader among them joins its line."""

    def __init__(
        self, side: Mapping[int, Binding], changed: Collection[int], places: Places, names: Words
    ) -> None:
        self.names, self.places = names, places
        self.changed = [b for id_, b in side.items() if id_ in changed]
        self.members = {b.id: [b] for b in self.changed}  # by the last operation of each line
        self.inlined: dict[Atom, Expr] = {}
        self.definers: dict[Atom, Binding] = {x: b for b in side.values() for x in b.results}
        self.readers: dict[Var, list[Binding]] = defaultdict(list)
        for binding in side.values():
            for var in binding.uses:
                self.readers[var].append(binding)

    def join(self, kept: Collection[Atom] = ()) -> None:
        for binding in self.changed:
            if binding.blocks or len(binding.results) != 1 or binding.result in kept:
                continue
            readers = self.readers[binding.result]
            if len(readers) != 1 or self.names.is_named(binding.result) or readers[0].blocks:
                continue
            line, own = self.members.get(readers[0].id), self.members[binding.id]
            is_near = line and self.places[readers[0].id] == self.places[binding.id]
            if line and is_near and len(line) + len(own) <= LARGEST:
                self.inlined[binding.result] = self.expression(binding)
                line[:0] = self.members.pop(binding.id)

    def spell_out(
        self, binding: Binding, kept: Collection[Atom], final: Callable[[Atom], Atom]
    ) -> None:
        """Writes out an operand that the rewrite looked through: `-(-x)`, where `x` is kept."""
        for atom in binding.operands:
            inner = self.definers.get(atom)
            if not inner or inner.blocks or final(atom) in kept or self.names.is_named(atom):
                continue
            if any(isinstance(x, Var) and final(x) in kept for x in inner.operands):
                self.inlined.setdefault(atom, self.expression(inner))

    def expression(self, binding: Binding) -> Expr:
        operands = tuple(self.inlined.get(x) or leaf(x) for x in binding.operands)
        type_ = binding.result.type if len(binding.results) == 1 else None
        return Expr(binding.op, operands, binding.attrs, type_)

    def take(self, binding: Binding, mark: str) -> Data:
        members = self.members.pop(binding.id)
        whole = self.expression(binding) if self.inlined.keys() & binding.operands else None
        text = self.names.operation(binding, whole)
        return {"text": text, "mark": mark, "bindings": [b.id for b in members]}

    def roots(self) -> list[Binding]:
        return [b for b in self.changed if b.id in self.members]


def differences(program: Program, index: int) -> dict[Place, list[Pair]]:
    stage, changed = program.stage(index), changes(program, index)
    names, places = words(program), places_at(program, index)
    rules = {b.id: rewrite.rule for rewrite in stage.rewrites for b in rewrite.consumed}
    replaced = {var: atom for rewrite in stage.rewrites for var, atom in rewrite.replaced}
    moved = {old: (new, x.rule) for x in stage.rewrites for old, new in copies(x).items()}
    batched = replaced.keys() - {var for rewrite in stage.rewrites for var in rewrite.equals}

    def final(atom: Atom) -> Atom:
        while isinstance(atom, Var) and replaced.get(atom, atom) is not atom:
            atom = replaced[atom]
        return atom

    lowers = stage.before.level != stage.after.level
    # `Legalize` takes every tuple apart, which the picture says once.
    removed = {id_ for id_ in changed.removed if not (lowers and changed.before[id_].op in TUPLES)}
    added = {id_ for id_ in changed.added if not (lowers and changed.after[id_].op in TUPLES)}
    before = _Lines(changed.before, removed, places, names)
    after = _Lines(changed.after, added, places, names)
    if not lowers:
        before.join()
        after.join({final(var) for old in before.roots() for var in old.results})
    definers: dict[Atom, Binding] = {var: b for b in after.changed for var in b.results}

    found: dict[Place, list[Pair]] = defaultdict(list)
    for old in before.roots():
        atoms = [final(var) for var in old.results]
        copy, moved_by = moved.get(old.id, (old.id, ""))
        heirs = [changed.after.get(copy), *map(definers.get, atoms)]
        heir = next((b for b in heirs if b and b.id in after.members), None)
        if not lowers and batched.isdisjoint(old.results):
            before.spell_out(old, {*atoms, *(heir.operands if heir else ())}, final)
        left = before.take(old, "removed")
        if heir and places[heir.id] == places[old.id]:
            right = after.take(heir, "added")
            if not lowers:
                _mark_difference(left, right)
        else:
            value = names.atoms(atoms)
            earlier = "the earlier " * (left["text"] == value)
            text = f"replaced by {earlier}{value}" if atoms != list(old.results) else "dropped"
            text = "now a result, which the call stores" if old.op is effect else text
            right = {"text": text, "mark": "instead"}
        if lowers:  # A sum over an axis shows best what a kernel is.
            left["rank"] = right["rank"] = " in range(" not in right["text"]
        else:
            right["note"] = (moved_by or rules.get(old.id, "")).replace("_", " ")
            if (
                heir
                and "bindings" in right
                and not moved_by
                and not batched.isdisjoint(old.results)
            ):
                left["note"], right["note"] = show_type(old.results), show_type(heir.results)
        found[places[old.id]].append((left, right))
    returned = {x for block in _blocks(stage.after) for x in block.results}
    for new in after.roots():
        is_read = any(var in returned or after.readers[var] for var in new.results)
        note = {"note": "left over, unused"} if new.results and not is_read else {}
        found[places[new.id]].append(({"text": " "}, after.take(new, "added") | note))
    return dict(found)


def _blocks(module: Module) -> Iterator[Block]:
    for function in module.functions.values():
        yield function.body
        yield from (inner for binding in operations(function.body) for inner in binding.blocks)


def _mark_difference(*lines: Data) -> None:
    """Notes in each line the stretch between the words that both start and end with."""
    old, new = (re.findall(r"⟦[^⟧]*⟧\w*|[\w.]+|\*\*|.", line["text"]) for line in lines)
    start = len(os.path.commonprefix([old, new]))
    end = len(os.path.commonprefix([old[start:][::-1], new[start:][::-1]]))
    for line, tokens in zip(lines, (old, new)):
        parts = tokens[:start], tokens[start : len(tokens) - end], tokens[len(tokens) - end :]
        line["pieces"] = ["".join(part) for part in parts]
