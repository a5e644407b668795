"""Transposes, slices, reshapes, broadcasts and fills cost nothing: they only change an index.

    t = compute((m, n), lambda i, j: x[j, i])
    y = compute((m, n), lambda i, j: exp(t[i, j]))    →    ... lambda i, j: exp(x[j, i]))

Such a kernel is left only where its array must exist: as a result, or as the start of a loop.
This walk comes first, so it also tidies the kernels that read no index map.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ... import ops
from ...ir.nodes import Atom, Binding, Block, Var, size_of_atom
from ...ir.polynomials import Size
from ...ir.record import record
from ...ir.substitute import Substitution
from ...kernels.ops import LOAD, is_kernel
from ...rewrite.dead_code import needed_for
from ..access import divisions, offset_of
from ..costs import TUNING, typical
from ..schedule.domains import tidy_domains
from .axes import drop_unused_axes, split_short_axis
from .blocks import Notes, Rule, remove_unused, replacements, with_bindings
from .copier import Copier
from .hazards import may_overwrite, taken_in
from .summary import divisions_in, is_map, loops_of, summarise, volume

MAX_DIVISIONS = 12  # in the indices of one map; each reshape of a transpose doubles them
THIN = 32  # multiply-adds for each element of an operand

Products = defaultdict[Var, set[Binding]]


def inline_index_map(kernel: Binding) -> bool:
    """t = x.T;  f(t[i, j])   →   f(x[j, i])"""
    if not is_map(kernel) or len(kernel.results) != 1:
        return False
    match kernel.blocks[0].bindings:
        case ():  # a fill, or np.arange
            return True
        case (only,) if only.op is LOAD and not only.attrs["checked"]:
            return sum(divisions_in(size_of_atom(i)) for i in only.operands[1:]) <= MAX_DIVISIONS
        case (only,):  # np.arange, with its dtype
            return only.op is ops.astype
    return False


def tidy(copier: Copier, binding: Binding, renaming: Substitution) -> list[Binding]:
    """Compute each value once, in the outermost loop that can; write out sums of a few terms."""
    copier.copy(binding, renaming)
    return copier.take()


@dataclass
class IndexStep:
    rule: Rule
    consumed: list[Binding]
    produced: list[Binding]
    replaced: list[tuple[Var, Atom]] = field(default_factory=list)


@dataclass
class Progress:
    """What the walks over the blocks of one function have in common."""

    notes: Notes
    strided: Products  # that read each array, directly or through index maps
    cuts: dict[Binding, set[Size]] = field(default_factory=dict)  # of a product's axes, by `//`
    renaming: Substitution = field(default_factory=Substitution)
    # Recorded at the end, when it is known which step took the last reader from each map.
    steps: list[IndexStep] = field(default_factory=list)
    last_read: dict[Binding, IndexStep] = field(default_factory=dict)


def read_through_index_maps(body: Block, notes: Notes) -> Block:
    progress = Progress(notes, _operands_of_products(body, defaultdict(set)))
    body = _Sweep(progress, body, {}).run()
    for step in progress.steps:
        record(step.rule, notes.function, step.consumed, step.produced, step.replaced)
    return body


def _operands_of_products(block: Block, found: Products) -> Products:
    for binding in reversed(block.bindings):
        if not is_kernel(binding):
            for inner in binding.blocks:
                _operands_of_products(inner, found)
        elif inline_index_map(binding):
            for array in binding.uses if binding.result in found else ():
                found[array] |= found[binding.result]
        else:
            for access in (x for a, b, _ in summarise(binding).products for x in (a, b)):
                found[access.array].add(binding)
    return found


def _is_thin(product: Binding) -> bool:
    """Whether it reads whole operands, each element so few times that a copy would be felt."""
    operands = (x for a, b, _ in summarise(product).products for x in (a, b))
    return all(
        x.count <= THIN * volume(x.array.type.shape)
        and set(zip(x.indices, x.array.type.shape)) <= set(x.loops)
        for x in operands
    )


def _has_long_strides(index_map: Binding) -> bool:
    """Whether its axes split into long ones that have strides, as the GEMM routine needs."""
    *_, split = tidy_domains(index_map)
    parts = [n for i, n in loops_of(split) if i not in index_map.blocks[0].params]
    loads = (each for each in split.blocks[0].bindings if each.op is LOAD)
    is_long = bool(parts) and typical(parts[-1]) >= TUNING.long_axis
    return is_long and not any(divisions_in(offset_of(x)) for x in loads)


class _Sweep:
    def __init__(self, progress: Progress, block: Block, outer_maps: dict[Var, Binding]) -> None:
        self.progress, self.block, self.stored = progress, block, taken_in(block)
        self.copier = Copier()
        self.maps = self.copier.producers
        self.maps_of: dict[Atom, list[Var]] = defaultdict(list)  # by the array that they read
        self.bindings: list[Binding] = []
        for array in filter(outer_maps.__contains__, block.reads):
            self.offer(outer_maps[array])  # type: ignore[index]

    def run(self) -> Block:
        renaming = self.progress.renaming
        params = tuple(map(renaming.define, self.block.params))
        for old in self.block.bindings:
            for source in renaming.atoms(may_overwrite(old)):
                for array in self.maps_of.pop(source, ()):
                    self.store(array, "the array that it reads may be overwritten before its use")
            if self.is_worth_copying(old):
                self.copy(old)
            else:
                inner = () if is_kernel(old) else old.blocks
                blocks = tuple([_Sweep(self.progress, b, self.maps).run() for b in inner])
                self.add(renaming.binding(old, blocks or None))
        results = renaming.atoms(self.block.results)
        kept = needed_for(results, self.bindings)
        self.note_removals(set(kept))
        new = with_bindings(self.block, kept, results)
        return new if params == new.params else Block(params, kept, results)

    def is_worth_copying(self, binding: Binding) -> bool:
        if not is_kernel(binding):
            return binding.op in (LOAD, ops.check) or binding.op.kind == "elementwise"
        # Most kernels are one operation on stored arrays, and there is nothing to tidy in those.
        summary = summarise(binding)
        plain = is_map(binding) and not summary.nested and summary.size <= 3
        shape = binding.attrs["shape"]
        return not (
            plain and shape and 1 not in shape and self.maps.keys().isdisjoint(binding.uses)
        )

    def copy(self, old: Binding) -> None:
        progress, absorbed = self.progress, self.copier.absorbed
        made = tidy(self.copier, old, progress.renaming)
        if made != [old]:
            rule = inline_index_map if absorbed else tidy
            progress.steps.append(
                IndexStep(rule, [old], made, replacements(old, progress.renaming))
            )
            progress.last_read.update(dict.fromkeys(absorbed, progress.steps[-1]))
        absorbed.clear()
        for binding in made:
            self.add(binding)

    def add(self, binding: Binding) -> None:
        if inline_index_map(binding):
            self.offer(binding)
        elif is_map(binding) and len(binding.results) == 1 and not binding.has_effect:
            # The parts of a split have new indices to tidy; those of a dropped axis have none.
            for rule, go_on in ((drop_unused_axes, self.add), (split_short_axis, self.copy)):
                if parts := rule(binding, binding.result in self.stored):
                    self.progress.steps.append(IndexStep(rule, [binding], parts))
                    for part in parts:
                        go_on(part)
                    return
        self.bindings.append(binding)

    def offer(self, index_map: Binding) -> None:
        """Lets the kernels that follow read through it."""
        array, loads = index_map.result, [b for b in index_map.blocks[0].bindings if b.op is LOAD]
        products = self.progress.strided.get(array, ())
        if any(divisions_in(offset_of(x)) for x in loads if products):
            cuts = {divisor for x in loads for _, divisor in divisions(offset_of(x))}
            agree = all(self.progress.cuts.get(each, cuts) == cuts for each in products)
            if not (agree and all(map(_is_thin, products)) and _has_long_strides(index_map)):
                reason = "a matrix product reads its operands from memory, with fixed strides"
                return self.store(array, reason)
            self.progress.cuts.update(dict.fromkeys(products, cuts))
        self.maps[array] = index_map
        for load in loads:
            self.maps_of[load.operands[0]].append(array)

    def store(self, array: Var, reason: str) -> None:
        self.maps.pop(array, None)
        self.progress.notes.stored_because[array] = inline_index_map, reason

    def note_removals(self, alive: set[Binding]) -> None:
        unused: list[Binding] = []
        for binding in self.bindings:
            if binding not in alive:
                step = self.progress.last_read.get(binding)
                (step.consumed if step else unused).append(binding)
        if unused:
            self.progress.steps.append(IndexStep(remove_unused, unused, []))
