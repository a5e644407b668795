"""A key for each name that the user's code gives to a float which depends on the inputs.

h = np.tanh(x @ w)              h
for w in ws: h = layer(h, w)    h (1), h (2), ...   and z (1), z (2), ... from inside `layer`
z, in two functions             z for the outer one, layer.z for the other
if c: y = a   else: y = b       y
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..autodiff.activity import downstream
from ..autodiff.intermediates import Probe
from ..frontend.arrays.names import Name
from ..ir.nodes import Binding, Block, Var
from ..ir.structured import CONTROL, if_
from ..ir.types import Tensor
from .found import numbered


class Entry(NamedTuple):
    key: str
    name: Name
    probe: Probe


@dataclass(eq=False)
class _Place:
    name: Name
    loops: tuple[Binding, ...]  # around it
    variables: list[Var]


def entries_of(
    block: Block, names: Mapping[Var, Sequence[Name]], taken: Collection[str]
) -> list[Entry]:
    """In the order of the forward pass. The keys in `taken` are those of the inputs."""
    places = _with_peeled_joined(_places(block, names))
    labels = _labels(place.name for place in places)
    totals = Counter(labels[place.name.qualified] for place in places) + Counter(taken)
    seen, entries = Counter[str](), []
    for place in places:
        label = labels[place.name.qualified]
        seen[label] += 1
        key = numbered(label, seen[label]) if totals[label] > 1 else label
        entries.append(Entry(key, place.name, Probe(tuple(place.variables), bool(place.loops))))
    return entries


def _places(whole: Block, names: Mapping[Var, Sequence[Name]]) -> list[_Place]:
    varied = downstream(whole, whole.params)
    found: dict[Hashable, _Place] = {}

    def note(var: Var, is_new: bool, loops: tuple[Binding, ...], counts: Counter[str]) -> None:
        if var in varied and isinstance(var.type, Tensor):
            for name in _worth_keeping(names.get(var, ()), is_new):
                counts[name.qualified] += 1
                key = name.qualified, counts[name.qualified], var.type, loops
                found.setdefault(key, _Place(name, loops, [])).variables.append(var)

    def visit(block: Block, loops: tuple[Binding, ...], counts: Counter[str]) -> Counter[str]:
        for var in block.params:
            note(var, False, loops, counts)
        for binding in block.bindings:
            if binding.op is if_:  # Both sides count from the same number.
                for side in [visit(side, loops, Counter(counts)) for side in binding.blocks]:
                    counts |= side
            elif binding.op in CONTROL:
                visit(binding.blocks[0], (*loops, binding), counts)
            for var in binding.results:
                note(var, binding.op not in CONTROL, loops, counts)
        return counts

    visit(whole, (), Counter())
    return list(found.values())


def _worth_keeping(names: Sequence[Name], is_new: bool) -> Iterator[Name]:
    """Each name that was assigned, once. Failing those, a new value takes the first offer."""
    assigned = {name.qualified: name for name in reversed(names) if name.is_assigned}
    return reversed(assigned.values()) if assigned else iter(names[:is_new])


def _with_peeled_joined(places: list[_Place]) -> list[_Place]:
    """An iteration that was staged before its loop gives the first row of that loop's names."""
    by_line: dict[Name, list[_Place]] = defaultdict(list)
    for place in places:
        by_line[place.name].append(place)
    for same in by_line.values():
        runs = [list(run) for _, run in itertools.groupby(same, lambda place: place.loops)]
        for early, late in itertools.pairwise(runs):
            if late[0].loops[:-1] == early[0].loops and len(early) % len(late) == 0:
                for place, twin in zip(early, itertools.cycle(late)):
                    if place.variables[0].type == twin.variables[0].type:
                        twin.variables += place.variables
                        place.variables = []
    return [place for place in places if place.variables]


def _labels(names: Iterable[Name]) -> dict[str, str]:
    """By qualified name. Of the functions that share a name, only the outermost has it bare."""
    depths: dict[str, dict[str, int]] = defaultdict(dict)
    for name in names:
        depths[name.text].setdefault(name.qualified, len(name.stack))
    labels: dict[str, str] = {}
    for text, users in depths.items():
        least = min(users.values())
        is_clear = list(users.values()).count(least) == 1
        labels |= {
            own: text if is_clear and depth == least else own for own, depth in users.items()
        }
    return labels
