"""Two programs, aligned by their source.

    e = exp(z)               m = z.max()
                             e = exp(z - m)          the same name
    return e / e.sum()       return e / e.sum()      the same text

Where neither says, those with the same operations go together.
A statement is one place in the source, however often it runs. The subjects of statements that
stand level are twins. Whatever shows one of them lists its twins too, so there is one selection.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from compiler.errors import Location
from compiler.tooling.ir import PARSED_FILE, Binding, is_kernel, memoized, within
from explorer.graph import syntax
from explorer.graph.places import outline, places_at
from explorer.graph.rows import Row
from explorer.model.program import Program
from explorer.model.provenance import parameters, roots
from explorer.model.session import Session
from explorer.model.sides import both

from ..diff import aligned


@dataclass(eq=False)
class Statement:
    text: str
    name: str  # what it assigns to, or its first word
    helper: str  # the function that it is in, unless that is the outermost
    ops: Counter[str] = field(default_factory=Counter)  # as it is written, with its helpers'
    # By sweep: its own subjects, and those with the subjects of the helpers that it calls.
    own: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))
    whole: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))


Pair = tuple[Statement | None, Statement | None]
MOST_WEIGHED = 2500  # pairs of statements. Past that, they go by position.
LEVEL = 0.01  # Statements with nothing in common still stand level, if nothing else needs to.


@memoized
def statements(program: Program) -> list[Statement]:
    """In the order in which they are first reached."""
    found: dict[Hashable, Statement] = {}

    def at_place(at: Location, depth: int) -> Statement:
        nodes, text = syntax.enclosing(at), syntax.text_at(at)
        name = (nodes and syntax.target_of(nodes[-1])) or text.partition(" ")[0]
        made = Statement(text, name, at.source.function * (depth > 0))
        key = syntax.key_of(at.source, nodes[-1]) if nodes else (at.source, at.line)
        return found.setdefault(key, made)

    def of_row(row: Row) -> Statement:
        return found.setdefault(row, Statement(row.text, row.name, ""))

    paths: dict[int, list[Statement]] = {}
    for row in outline(program).rows:
        for binding in row.bindings:
            stack = [at for at in binding.origin.stack if at.source.file != PARSED_FILE]
            paths[binding.id] = [at_place(at, i) for i, at in enumerate(stack)] or [of_row(row)]
            for statement in paths[binding.id]:
                statement.ops[binding.op.name] += 1

    places = places_at(program, len(program.first_stages) - 1)
    written = {roots(program)[id_].origin.stack: path for id_, path in paths.items()}
    seeds = []  # Forward mode's unit vectors, which stand with the first tangent.
    for id_, binding in _with_owners(program):
        origin, place = binding.origin, places.get(binding.id)
        if place is None:  # in a function that nothing calls
            continue
        forward = origin.adjoint_of or binding
        path = paths.get(forward.id) or (origin.stack and written.get(origin.stack))
        if path:
            _enter(id_, path, origin.adjoint_of is not None)
        elif program.differentiation and not origin.adjoint_of:
            seeds.append(id_)
        else:
            near = (paths[b.id] for b in reversed(place.row.whole) if b.id in paths)
            is_backward = place.backward or origin.adjoint_of is not None
            _enter(id_, next(near, []) or [of_row(place.row)], is_backward)
    first = [statement for statement in found.values() if statement.own[True]][:1]
    for id_ in seeds if first else ():
        _enter(id_, first, True)
    return list(found.values())


def _enter(subject: int, path: list[Statement], is_backward: bool) -> None:
    """`path` leads from the outermost call to the subject's own statement."""
    path[-1].own[is_backward].append(subject)
    for statement in dict.fromkeys(path):
        statement.whole[is_backward].append(subject)


def _with_owners(program: Program) -> Iterator[tuple[int, Binding]]:
    """Each subject with its operation, which for the inside of a user's kernel is that kernel."""
    kernels = reversed([binding for binding in roots(program).values() if is_kernel(binding)])
    owners = {inner.id: kernel for kernel in kernels for inner in within([kernel])}
    return ((id_, owners.get(id_, binding)) for id_, binding in sorted(roots(program).items()))


@memoized
def statement_of(program: Program) -> dict[int, tuple[Statement, bool]]:
    """For each subject, with whether it is of the backward sweep."""
    return {
        id_: (statement, is_backward)
        for statement in statements(program)
        for is_backward in (False, True)
        for id_ in statement.own[is_backward]
    }


@memoized
def pairs(session: Session) -> list[Pair]:
    left, right = (statements(side.program) for side in both(session))
    return list(_paired(left, right, [lambda x: x.text, lambda x: x.name]))


def _paired(
    left: Sequence[Statement], right: Sequence[Statement], keys: list[Callable[[Statement], str]]
) -> Iterator[Pair]:
    """By the first key; what is left between, by the next; and in the end by likeness."""
    if not keys:
        is_long = len(left) * len(right) > MOST_WEIGHED
        yield from itertools.zip_longest(left, right) if is_long else _most_alike(left, right)
        return
    for olds, news, is_same in aligned(*(list(map(keys[0], side)) for side in (left, right))):
        parts = [left[i] for i in olds], [right[i] for i in news]
        yield from zip(*parts) if is_same else _paired(*parts, keys[1:])


def _most_alike(left: Sequence[Statement], right: Sequence[Statement]) -> list[Pair]:
    """The pairing, in order, whose pairs have the most operations in common."""
    best: dict[tuple[int, int], tuple[float, list[Pair]]] = {}  # for each two beginnings
    for i, j in itertools.product(range(len(left) + 1), range(len(right) + 1)):
        steps: list[tuple[tuple[int, int], float, Pair]] = []
        if j:
            steps.append(((i, j - 1), 0, (None, right[j - 1])))
        if i:
            steps.append(((i - 1, j), 0, (left[i - 1], None)))
        if i and j:
            a, b = left[i - 1], right[j - 1]
            common = (a.ops & b.ops).total() / max((a.ops | b.ops).total(), 1)
            steps.append(((i - 1, j - 1), common + LEVEL, (a, b)))
        ways = ((best[at][0] + gain, [*best[at][1], pair]) for at, gain, pair in steps)
        best[i, j] = max(ways, key=lambda way: way[0], default=(0, []))
    return best[len(left), len(right)][1]


@memoized
def twins(session: Session) -> dict[int, set[int]]:
    """For each subject of one side, those of the other side that do its work."""
    programs = [side.program for side in both(session)]
    found: dict[int, set[int]] = defaultdict(set)
    for pair, is_backward in itertools.product(pairs(session), (False, True)):
        if pair[0] and pair[1]:
            ids = [x.own[is_backward] or x.whole[is_backward] for x in pair if x]
            for left, right in _matched(programs, ids):
                found[left].add(right)
                found[right].add(left)
    return dict(found)


def _matched(programs: list[Program], ids: list[list[int]]) -> Iterator[tuple[int, int]]:
    """First the same op at the same words, and then the rest of the statement in order."""
    groups: dict[Hashable, list[list[int]]] = defaultdict(lambda: [[], []])
    for side, program in enumerate(programs):
        for id_ in ids[side]:
            binding = roots(program)[id_]
            groups[binding.op, *(at.text for at in binding.origin.stack[-1:])][side].append(id_)
    rest = [[x for group in groups.values() if not all(group) for x in group[k]] for k in (0, 1)]
    if any(rest):  # With nothing left opposite, they go with the statement's last operation.
        groups[None] = [own or whole[-1:] for own, whole in zip(rest, ids)]
    for left, right in filter(all, groups.values()):
        count = max(len(left), len(right))  # The items of the shorter list are repeated.
        for i in range(count):
            yield left[i * len(left) // count], right[i * len(right) // count]


def shared(session: Session, side: int, subjects: Iterable[int]) -> list[int]:
    """Those subjects of that side, and their twins. A parameter goes by its name."""
    names, ids = (parameters(x.program) for x in (both(session)[side], session))
    renamed = {id_: ids.get(name) for name, id_ in names.items()}
    own = {found for id_ in subjects if (found := renamed.get(id_, id_)) is not None}
    return sorted(own.union(*(twins(session).get(id_, ()) for id_ in own)))
