"""Computing an array's elements where they are read, so that the array is never stored.

    e = compute(n, lambda i: exp(x[i]))
    s = sum(n, lambda i: e[i])              →      s = sum(n, lambda i: exp(x[i]))

It is a gain if no element is then computed twice, or if twice is cheaper than an iteration to
memory. All the choices are made first, from summaries, and each kernel that is left is then built
once.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict

from ...ir.nodes import Binding, Block, Var
from ...ir.polynomials import Poly
from ...ir.record import record
from ...ir.structured import barrier
from ...ir.substitute import Substitution
from ...kernels.ops import COMPUTE, LOAD, is_kernel
from .blocks import Notes, Rule, remove_unused, replacements, with_bindings
from .copier import Copier
from .hazards import may_overwrite, taken_in
from .summary import Access, divisions_in, is_map, loops_of, summarise, volume

CHEAP = 6  # additions
MAX_SIZE = 96  # bindings, which also bounds how deep the copier recurses
MAX_ARRAYS = 8  # large ones, all of which must stay in memory until the kernel runs
FAR = 40  # bindings between a producer and its reader


class Formula:
    """A kernel as it will be, with the producers that were given to it so far."""

    def __init__(self, binding: Binding, position: int) -> None:
        summary = summarise(binding)
        self.binding, self.position = binding, position
        self.size, self.cost, self.is_costly = summary.size, summary.cost, summary.is_costly
        self.arrays = {access.array for access in summary.accesses}
        self.products, self.long_products = len(summary.products), summary.long_products
        self.reshapes = 0  # how deeply `//` and `%` of indices are nested

    def absorb(self, producer: Formula, accesses: list[Access]) -> None:
        self.size += len(accesses) * producer.size
        self.cost += len(accesses) * producer.cost
        self.is_costly |= producer.is_costly
        self.arrays = (self.arrays - {producer.binding.result}) | producer.arrays
        self.products += producer.products
        self.long_products |= producer.long_products
        self.reshapes = max(self.reshapes, _reshapes(producer, accesses))

    @property
    def large_arrays(self) -> int:
        points = volume(self.binding.attrs.get("shape", ()))
        return sum(4 * volume(array.type.shape) >= points for array in self.arrays)


# Each rule takes a producer and its readers, and returns why it does not apply, or None if it does.
Readers = list[tuple[Formula, list[Access]]]


def _times_read(producer: Formula, readers: Readers) -> float:
    reads = sum(access.count for _, accesses in readers for access in accesses)
    return reads / max(volume(producer.binding.attrs["shape"]), 1)


def inline_producer(producer: Formula, readers: Readers) -> str | None:
    """t = f(x);  g(t[i])   →   g(f(x[i])), if no element of t is read twice"""
    if _times_read(producer, readers) > 1:
        return "its elements are read more than once, and cost too much to compute again"
    return None


def recompute_cheap(producer: Formula, readers: Readers) -> str | None:
    """t = a - b;  f(t[i]);  g(t[i])   →   f(a[i] - b[i]);  g(a[i] - b[i])"""
    if producer.is_costly or producer.cost > CHEAP:
        return inline_producer(producer, readers)
    if _times_read(producer, readers) > 4 * (3 - producer.large_arrays):
        return "reading it back takes less memory traffic than reading all its inputs again"
    return None


def attach_epilogue(producer: Formula, readers: Readers) -> str | None:
    """z = a @ b;  f(z[i, j])   →   f(sum(a[i, k] * b[k, j])), while the tile is in the cache"""
    (reader, (access, *again)), *others = readers
    if others or again:
        return "it is read more than once, and a matrix product is never computed twice"
    if not is_map(reader.binding) or summarise(reader.binding).nested:
        return "only elementwise work can follow a matrix product in its kernel"
    if len(producer.long_products | reader.long_products) > 1:
        return "its reader has a product of other matrices already"
    own = {index for index, extent in loops_of(reader.binding) if extent != 1}
    shape = producer.binding.attrs["shape"]
    read = [index for index, extent in zip(access.indices, shape) if extent != 1]
    if set(read) != own or len(read) != len(own) or access.count != volume(shape):
        return "its reader does not go over the product's elements one by one"
    return None


def inline_producers(block: Block, notes: Notes) -> Block:
    chosen = _Chooser(block, notes).choose()
    if not chosen:
        return block
    copier, renaming, bindings = Copier(), Substitution(), []
    steps = []
    for old in block.bindings:
        if old in chosen:
            copier.producers[old.result] = renaming.binding(old)
        elif copier.producers.keys().isdisjoint(old.uses):
            bindings.append(renaming.binding(old))
        else:
            copier.copy(old, renaming)
            made, absorbed = copier.take(), list(dict.fromkeys(copier.absorbed))
            steps.append((old, absorbed, made, replacements(old, renaming)))
            copier.absorbed.clear()
            bindings += made
    rules = {binding.id: rule for binding, rule in chosen.items()}
    last = {producer: old for old, absorbed, _, _ in steps for producer in absorbed}
    for old, absorbed, made, replaced in steps:
        used = {rules[producer.id] for producer in absorbed}
        rule = next((r for r in (attach_epilogue, recompute_cheap) if r in used), inline_producer)
        record(
            rule, notes.function, [*(p for p in absorbed if last[p] is old), old], made, replaced
        )
    unread = [producer for producer in copier.producers.values() if producer not in last]
    if unread:
        record(remove_unused, notes.function, unread)
    return remove_unused(with_bindings(block, bindings, renaming.atoms(block.results)), notes)


class _Chooser:
    def __init__(self, block: Block, notes: Notes) -> None:
        self.block, self.notes, self.stored = block, notes, taken_in(block)
        self.formulas: dict[Binding, Formula] = {}
        self.users: dict[Var, list[Binding]] = defaultdict(list)
        self.overwrites: dict[Var, list[int]] = defaultdict(list)
        self.barriers: list[int] = []
        for position, binding in enumerate(block.bindings):
            for var in binding.uses:
                self.users[var].append(binding)
            for array in may_overwrite(binding):
                self.overwrites[array].append(position)
            if binding.op is barrier:
                self.barriers.append(position)
            if is_kernel(binding) or binding.op is LOAD:
                self.formulas[binding] = Formula(binding, position)

    def choose(self) -> dict[Binding, Rule]:
        """The kernels that are to be computed where they are read, and the rule that says so."""
        chosen = {}
        for binding, producer in self.formulas.items():
            if binding.op is not COMPUTE or not any(var.type.shape for var in binding.results):
                continue
            rule: Rule = inline_producer
            reason = self.why_stored(binding)
            if reason is None:
                readers = self.readers(binding.result)
                if producer.products:
                    rule = attach_epilogue
                elif _times_read(producer, readers) > 1:
                    rule = recompute_cheap
                reason = (
                    _too_often(producer, readers)
                    or rule(producer, readers)
                    or self.hazard(producer, readers)
                    or _too_large(producer, readers)
                )
            if reason is None:
                chosen[binding] = rule
                for reader, accesses in readers:
                    reader.absorb(producer, accesses)
            else:
                for var in binding.results:
                    self.notes.stored_because.setdefault(var, (rule, reason))
        return chosen

    def why_stored(self, kernel: Binding) -> str | None:
        summary = summarise(kernel)
        if kernel.has_effect:
            return "its kernel checks indices, and an error must not be lost"
        if not is_map(kernel) or summary.nested > len(summary.products):
            return "a reduction is computed in one place only: a copy could round otherwise"
        if len(kernel.results) > 1:
            return "its kernel has several results"
        if kernel.result in self.stored:
            return "a result, a loop, a tape or a write in place needs the whole array"
        if not all(user in self.formulas for user in self.users[kernel.result]):
            return "it is read inside a loop or a branch"
        if not self.users[kernel.result]:
            return "nothing reads it"
        return None

    def readers(self, array: Var) -> Readers:
        return [
            (self.formulas[user], [a for a in summarise(user).accesses if a.array is array])
            for user in self.users[array]
        ]

    def hazard(self, producer: Formula, readers: Readers) -> str | None:
        start, end = producer.position, readers[-1][0].position

        def any_between(positions: list[int]) -> bool:
            return bisect_right(positions, start) != bisect_right(positions, end)

        if any(access.checked for _, accesses in readers for access in accesses):
            return "its reader checks the index against it"
        if any_between(self.barriers):
            return "a checkpoint's barrier lies between it and its reader"
        if any(any_between(self.overwrites.get(array, [])) for array in producer.arrays):
            return "an array that it reads may be overwritten before it is used"
        if end - start > FAR and producer.large_arrays > 2:
            return "its inputs would stay in memory for long, and they are larger than it is"
        return None


def _too_often(producer: Formula, readers: Readers) -> str | None:
    elements = volume(producer.binding.attrs["shape"])
    for reader, accesses in readers:
        operands = [x for a, b, _ in summarise(reader.binding).products for x in (a, b)]
        if any(access in operands for access in accesses):
            return "a matrix product reads its operands from memory, many times over"
        if any(access.count > 1.5 * elements for access in accesses):  # a border adds a few
            return "it is read under a broadcast, so each element would be computed many times"
    return None


def _reshapes(producer: Formula, accesses: list[Access]) -> int:
    computed = [i for access in accesses for i in access.indices if isinstance(i, Poly)]
    return producer.reshapes + any(map(divisions_in, computed))


def _too_large(producer: Formula, readers: Readers) -> str | None:
    for reader, accesses in readers:
        size = reader.size + len(accesses) * producer.size
        if size > MAX_SIZE or _reshapes(producer, accesses) > 2:
            return "its reader would grow too long"
        if producer.large_arrays > 1 and reader.large_arrays + producer.large_arrays > MAX_ARRAYS:
            return "its reader would read too many arrays at once"
    return None
