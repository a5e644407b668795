"""Which buffers are free, and how a block leaves its arrays where the code after it looks.

    for t in range(n):
        h = buffer0.view(...)
        h_next = buffer1.alloc(...)             the next iteration looks for it in buffer0
        buffer0, buffer1 = buffer1, buffer0

Fixed buffers swap only with those of the same capacity, so each keeps its size for good.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from compiler.ir.nodes import Atom, Binding, Origin, Var, type_of
from compiler.ir.types import Tensor

from ..costs import TUNING, typical
from .buffers import Slot, can_swap, copy_to, swap

Owned = dict[Atom, Slot]  # by root


class FreeBuffers:
    """The buffers of one function that are free at the point being planned."""

    def __init__(self, all_growing: bool, root: Callable[[Atom], Atom]) -> None:
        self.root = root
        self.all_growing = all_growing  # what a call returns must be able to swap with any of them
        self.count = 0
        self.free: dict[tuple[str, int], dict[Slot, None]] = {}

    def model_for(self, type_: Tensor, exact: bool) -> Slot:
        """The kind and the capacity of the best buffer for an array: a free one's, if any fits."""
        size = type_.size * type_.dtype.itemsize
        fixed = isinstance(size, int) and size <= TUNING.max_fixed_bytes and not self.all_growing
        kind, size = "fixed" if fixed else "growing", typical(size)
        most = size if exact and fixed else size * TUNING.max_waste
        fits = [
            n for (k, n), slots in self.free.items() if slots and k == kind and size <= n <= most
        ]
        return Slot(kind, 0, min(fits, default=size))

    def has(self, model: Slot) -> bool:
        return bool(self.free.get((model.kind, model.capacity)))

    def take_like(self, model: Slot) -> Slot:
        if slots := self.free.get((model.kind, model.capacity)):
            return slots.popitem()[0]  # the last to be freed is the likeliest to be in the cache
        self.count += 1
        return Slot(model.kind, self.count - 1, model.capacity)

    def claim(self, slot: Slot) -> bool:
        """Takes that very buffer, if it is free."""
        slots = self.free.get((slot.kind, slot.capacity), {})
        is_free = slot in slots or slot.kind == "return"
        slots.pop(slot, None)
        return is_free

    def release(self, slots: Iterable[Slot]) -> None:
        for slot in slots:
            if slot.kind in ("fixed", "growing"):
                self.free.setdefault((slot.kind, slot.capacity), {})[slot] = None

    def hand_over(
        self, arrays: Sequence[Atom], targets: Sequence[Slot] | None, owned: Owned, origin: Origin
    ) -> tuple[list[Binding], list[Slot]]:
        """An array gets to its buffer by a swap of pointers, or by a copy if it is borrowed."""
        moves: list[Binding] = []
        slots: list[Slot] = []
        for k, array in enumerate(arrays):
            root, target = self.root(array), targets[k] if targets else None
            slot = owned.get(root)
            if slot and (target in (None, slot) or can_swap(slot, target or slot)):
                del owned[root]
            else:
                if target is None:
                    slot = self.take_like(self.model_for(type_of(array), exact=True))
                elif target.kind == "result" or self.claim(target):
                    slot = target
                else:
                    slot = self.take_like(target)
                moves += copy_to(slot, array, Var(type_of(array)), origin)
            slots.append(slot)
        self.release(owned.values())
        if targets:
            moves += self._swaps(slots, targets, origin)
        return moves, list(targets or slots)

    def _swaps(self, slots: list[Slot], targets: Sequence[Slot], origin: Origin) -> list[Binding]:
        """Gets the array that is in each of `slots` into its target."""
        swaps, holds = [], {slot: k for k, slot in enumerate(slots)}
        for k, target in enumerate(targets):
            slot = slots[k]
            if slot == target:
                continue
            swaps.append(swap(slot, target, origin))
            del holds[slot]
            if (displaced := holds.pop(target, None)) is not None:
                slots[displaced], holds[slot] = slot, displaced
            else:
                self.claim(target)
                self.release([slot])
        return swaps
