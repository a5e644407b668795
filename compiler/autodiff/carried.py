"""The derivatives that a loop carries, in either mode, and the masks that must go with them.

The first attempt assumes that each mask is the same after an iteration as before it. One that is
not gets a slot, and the body is differentiated again. Most loops need one attempt and no slot.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Var
from ..ir.types import TAPE, derivative_types
from ..ir.value import Value
from .leaves import Derivatives, Masked, mask_at_exit, mask_of, zero
from .masks import ALL, NONE, Mask, Masking
from .masks.slots import Slot, defined_by, has_run, over_iterations, slot_for


class _Entry(NamedTuple):
    owner: Var
    type: Any
    start: Masked | None
    is_total: bool  # the body only adds to it


class Carried:
    def __init__(
        self,
        loop: Binding,
        owners: Sequence[Var],
        starts: Sequence[Derivatives],
        masking: Masking,
        wants: Callable[[Var, bool], bool],
        totals: Collection[Var] = (),
    ) -> None:
        """`wants(owner, strict)` says whether such a mask is worth knowing."""
        self.loop, self.journal, self.wants = loop, masking.journal, wants
        self.entries = [
            _Entry(var, type_, start, var in totals)
            for var, leaves in zip(owners, starts)
            for type_, start in zip(derivative_types(var.type), leaves)
        ]
        # By the position of the entry. An outer loop's next attempt starts from what is known.
        self.known: dict[int, Slot] = masking.slots.setdefault((loop.id, *owners), {})
        self.first = [self._worth(entry, mask_at_exit(entry.start)) for entry in self.entries]
        self.slots = {
            k: slot_for([self.first[k].as_strict(False)], slot) for k, slot in self.known.items()
        }
        self.params: tuple[Var, ...] = ()
        self.last: list[Mask] = []  # as an iteration ends
        self.local: set[Var] = set()
        self.is_settled = False

    def _worth(self, entry: _Entry, mask: Mask) -> Mask:
        # Whether a total that nothing has reached is strict is for the body to say.
        is_open = entry.is_total and mask == NONE
        if entry.type == TAPE or not self.wants(entry.owner, mask.strict or is_open):
            return ALL
        return NONE if is_open else mask

    def attempts(self) -> Iterator[Derivatives]:
        """The derivatives as an iteration begins. Each attempt must call `end_with`."""
        while not self.is_settled:
            undo = self.journal.checkpoint()
            values = [Var(entry.type) for entry in self.entries]
            masks = {
                k: Var(
                    slot.type_for(self.entries[k].type),
                    f"{self.entries[k].owner.name or 'value'}_mask",
                )
                for k, slot in self.slots.items()
            }
            self.params = (*values, *masks.values())
            yield [
                Masked(Value(x), self.slots[k].load(masks[k]) if k in masks else self._assumed(k))
                for k, x in enumerate(values)
            ]
            if not self.is_settled:
                undo()

    def _assumed(self, k: int) -> Mask:
        """A total starts each iteration afresh, so that its end shows what one iteration adds."""
        return NONE if self.entries[k].is_total and self.first[k] != ALL else self.first[k]

    def end_with(
        self, ends: Sequence[Derivatives], bindings: Sequence[Binding]
    ) -> tuple[Atom, ...]:
        """Emits what the iteration hands to the next, which matches `params`."""
        leaves = [leaf for own in ends for leaf in own]
        self.local = {*defined_by(bindings), *self.params, *self.loop.blocks[0].params}
        self.last, before = list(map(mask_at_exit, leaves)), dict(self.slots)
        for k, end in enumerate(self.last):
            with current().block():  # only to see whether it can be done
                is_closed = k not in self.slots and self._closed(k) is not None
            if not is_closed:
                # If an iteration reads all of it, a NaN among the discarded entries would spread.
                lasts = k not in self.slots and (
                    self.entries[k].is_total or end != ALL or self.first[k].is_scalar
                )
                start = self.first[k].as_strict(self.first[k].strict and lasts)
                self.slots[k] = slot_for([start, end], self.slots.get(k))
        self.is_settled = self.slots == before
        self.known.update(self.slots)
        values = [zero(e.type) if g is None else g.value for e, g in zip(self.entries, leaves)]
        values += [s.store(mask_of(leaves[k]), self.entries[k].type) for k, s in self.slots.items()]
        return tuple(x.atom for x in values)

    def _closed(self, k: int) -> Mask | None:
        """The mask after the whole loop, if it has a closed form."""
        entry, first, end = self.entries[k], self.first[k], self.last[k]
        if first == ALL and (entry.is_total or self._worth(entry, end) == ALL):
            return ALL
        if not entry.is_total:
            return first if end == first else None
        added = over_iterations(end, self.loop, self.local)
        return added and first | added

    def starts(self) -> list[Value]:
        values = [zero(e.type) if e.start is None else e.start.value for e in self.entries]
        return values + [
            s.store(self.first[k], self.entries[k].type) for k, s in self.slots.items()
        ]

    def after(self, results: Sequence[Atom]) -> Derivatives:
        """The derivatives that the loop gives, from its results that match `params`."""
        arrays = dict(zip(self.slots, results[len(self.entries) :]))

        def mask(k: int) -> Any:
            if k not in arrays:
                return self._closed(k)
            if self.last[k] != ALL:
                return self.slots[k].load(arrays[k])
            return has_run(self.loop) | self.first[k].as_strict(False)

        return [Masked(Value(results[k]), mask(k)) for k in range(len(self.entries))]
