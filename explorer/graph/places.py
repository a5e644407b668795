"""The place of each operation of each stage: the statement that it belongs to, and the sweep.

A binding of the source lies in a row of the outline. An adjoint stands level with its forward
binding, and what a pass makes goes where the operation that it replaces was.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from compiler import ops
from compiler.tooling.ir import (
    CONTROL,
    Atom,
    Binding,
    Block,
    Module,
    Var,
    is_backward,
    is_kernel,
    memoized,
    operations,
)
from compiler.tooling.records import Stage
from compiler.tooling.sweeps import Derivation
from compiler.tooling.text import Words

from ..model.program import Program
from .changes import by_id, copies, reached
from .outline import Outline
from .rows import Row


class Place(NamedTuple):
    row: Row
    backward: bool

    @property
    def side(self) -> str:
        return "adjoint" if self.backward else "forward"


Places = Mapping[int, Place]  # by a binding's id


@memoized
def words(program: Program) -> Words:
    return Words(*(stage.after for stage in program.first_stages))


@memoized
def derivation(program: Program, not_finite: frozenset[int]) -> Derivation:
    """`not_finite` are the positions of the arguments that may hold a NaN or an infinity."""
    return Derivation(program.stage(1), not_finite)


@memoized
def outline(program: Program) -> Outline:
    return Outline(program.source, words(program))


@memoized
def places_at(program: Program, index: int) -> Places:
    """Of the operations of that stage, and of all that came and went before it."""
    stage, rows = program.stage(index), outline(program)
    if index == 0:
        found = {id_: Place(row, False) for id_, row in rows.by_id.items()}
    else:
        found = dict(places_at(program, index - 1))
    if index >= len(program.first_stages):
        _follow(stage, found, words(program))
    for bindings in reached(stage.after).values():
        _settle(bindings, found, Place(rows.end, False))
    # A source that is itself a gradient is still the forward sweep of this program.
    return found if index else {id_: Place(place.row, False) for id_, place in found.items()}


def _follow(stage: Stage, found: dict[int, Place], names: Words) -> None:
    for rewrite in stage.rewrites:
        known = [b for b in rewrite.consumed if b.id in found]
        heirs = {var: b for b in known for var in b.results}
        made = list(operations(Block((), rewrite.produced, ())))
        names.learn(made)
        for old, new in rewrite.equals.items():
            if any(new in b.results for b in made):
                names.replaces.setdefault(new, old)
        if len(known) == 1 and not known[0].blocks and known[0].op is not ops.call:
            names.lowered.update((b.id, known[0]) for b in made if is_kernel(b))
        for old_id, new_id in copies(rewrite).items():
            if old_id in found:
                found.setdefault(new_id, found[old_id])
        for binding in made if known else ():
            olds = [heirs[var] for var in binding.results if var in heirs]
            found.setdefault(binding.id, found[max(olds or known[-1:], key=known.index).id])
    names.learn(by_id(stage.after).values())


def _settle(bindings: list[Binding], found: dict[int, Place], end: Place) -> None:
    """What has no place of its own, such as a seed or a tape, stands with its first reader."""
    readers: dict[Var, Place] = {}
    for binding in bindings:
        forward = binding.origin.adjoint_of
        if forward and forward.id in found:
            found.setdefault(binding.id, Place(found[forward.id].row, True))
    for binding in reversed(bindings):
        if binding.id in found:
            own = binding.operands if binding.op in CONTROL else binding.uses
            results = [x for block in binding.blocks for x in block.results]
            readers.update(dict.fromkeys(variables([*own, *results]), found[binding.id]))
    definers = {var: b for b in bindings for var in b.results}
    for binding in reversed(bindings):
        if binding.id not in found:
            places = [readers[var] for var in binding.results if var in readers]
            if places:
                row, backward = places[0]
                found[binding.id] = Place(row, backward or is_backward(binding))
                readers = dict.fromkeys(binding.uses, found[binding.id]) | readers
    for binding in bindings:
        if binding.id not in found:
            sources = [found.get(definers[var].id) for var in binding.uses if var in definers]
            found[binding.id] = next(filter(None, reversed(sources)), end)


def variables(atoms: Iterable[Atom]) -> list[Var]:
    return [atom for atom in dict.fromkeys(atoms) if isinstance(atom, Var)]


def flows(module: Module) -> Iterator[tuple[Binding | Var, Binding]]:
    """Each operation or parameter, with an operation that reads its value.

    A value is followed into and out of loops and branches, so it may lead back up a loop's body.
    """
    bindings = list(by_id(module).values())
    definers = {var: b for b in bindings for var in b.results}
    passed: dict[Var, list[Atom]] = defaultdict(list)
    for binding in bindings:
        for block in binding.blocks if binding.op in CONTROL else ():
            for result, atom in zip(reversed(binding.results), reversed(block.results)):
                passed[result].append(atom)
            carried = block.params[len(block.params) - len(binding.results) :]
            for param, *atoms in zip(*map(reversed, (carried, binding.operands, block.results))):
                passed[param] += atoms
    for binding in bindings:
        if binding.op is ops.make_tuple:
            continue
        is_control = binding.op in CONTROL
        waiting = variables(binding.operands[:1] if is_control else binding.uses)
        for var in waiting:
            waiting += [x for x in variables(passed.get(var, ())) if x not in waiting]
            if var not in passed and (var in definers or var in module.main.params):
                yield definers.get(var, var), binding
