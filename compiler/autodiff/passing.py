"""How a list of derivatives goes into or out of a function or a tape: values, then some masks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

from ..ir.nodes import Atom, Var
from ..ir.structured import pack, unpack_as
from ..ir.types import TAPE, Type
from ..ir.value import Value
from .leaves import Derivatives, Masked, mask_of, zero
from .masks import ALL, Mask
from .masks.slots import Slot, slot_for


class Passing(NamedTuple):
    present: tuple[bool, ...]  # the others are symbolic zeros, and are left out
    slots: tuple[Slot | None, ...]  # None where the mask is taken to be all true

    @staticmethod
    def plain(count: int) -> Passing:
        return Passing((True,) * count, (None,) * count)

    @staticmethod
    def of(leaves: Derivatives) -> Passing:
        nothing = Passing(tuple(leaf is not None for leaf in leaves), (None,) * len(leaves))
        return nothing.widened(ALL if leaf is None else leaf.mask for leaf in leaves)

    @staticmethod
    def on_tape(types: Sequence[Type], with_masks: bool) -> Passing:
        """An empty tape unpacks to zeros, and so to masks that are all false."""
        whole = Slot(is_scalar=False, strict=True)
        slots = (whole if with_masks and type_ != TAPE else None for type_ in types)
        return Passing((True,) * len(types), tuple(slots))

    def widened(self, masks: Iterable[Mask]) -> Passing:
        """With room for these masks too."""
        pairs = zip(masks, self.slots, strict=True)
        return self._replace(slots=tuple(s if m == ALL else slot_for([m], s) for m, s in pairs))

    @property
    def count(self) -> int:  # type: ignore[override]
        return sum(self.present) + sum(map(bool, self.slots))

    def types(self, types: Sequence[Type]) -> list[Type]:
        masks = [slot.type_for(type_) for slot, type_ in zip(self.slots, types) if slot]
        return [*compress(types, self.present), *masks]

    def parameters(self, types: Sequence[Type], owners: Sequence[object], noun: str) -> list[Var]:
        names = [f"{owner}_{noun}" for owner in compress(owners, self.present)]
        names += [f"{owner}_mask" for owner in compress(owners, self.slots)]
        return [Var(type_, name) for type_, name in zip(self.types(types), names)]

    def send(self, leaves: Derivatives, types: Sequence[Type]) -> list[Value]:
        pairs = list(zip(leaves, types, strict=True))
        values = [zero(t) if g is None else g.value for g, t in compress(pairs, self.present)]
        return values + [s.store(mask_of(g), t) for s, (g, t) in zip(self.slots, pairs) if s]

    def receive(self, atoms: Sequence[Atom]) -> Derivatives:
        values, masks = iter(atoms), iter(atoms[sum(self.present) :])
        return [
            Masked(Value(next(values)), slot.load(next(masks)) if slot else ALL)
            if present
            else None
            for present, slot in zip(self.present, self.slots)
        ]


def packed(leaves: Derivatives, types: Sequence[Type], with_masks: bool) -> Value:
    return pack(*Passing.on_tape(types, with_masks).send(leaves, types))


def unpacked(tape: Value, types: Sequence[Type], with_masks: bool) -> Derivatives:
    passing = Passing.on_tape(types, with_masks)
    return passing.receive([x.atom for x in unpack_as(tape, passing.types(types))])
