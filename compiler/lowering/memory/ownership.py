"""Which buffers are free, and how a block leaves its arrays where the code after it looks.

    for t in range(n):
        h = buffer0.holding(...)
        h_next = buffer1.room_for(...)             the next trip looks for it in buffer0
        buffer0, buffer1 = buffer1, buffer0

Fixed buffers swap only with those of the same capacity, so each keeps its size for good.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from compiler.ir.nodes import Atom, Binding, Origin, Var, type_of
from compiler.ir.types import Tensor

from ..costs import TUNING, typical
from .buffers import Home, can_swap, copy_to, swap

Owned = dict[Atom, Home]  # by root


class FreeBuffers:
    """The buffers of one function that are free at the point being planned."""

    def __init__(self, all_growing: bool, root: Callable[[Atom], Atom]) -> None:
        self.root = root
        self.all_growing = all_growing  # what a call returns must be able to swap with any of them
        self.count = 0
        self.free: dict[tuple[str, int], dict[Home, None]] = {}

    def model_for(self, type_: Tensor, exact: bool) -> Home:
        """The kind and the capacity of the best buffer for an array: a free one's, if any fits."""
        size = type_.size * type_.dtype.itemsize
        fixed = isinstance(size, int) and size <= TUNING.max_fixed_bytes and not self.all_growing
        kind, size = "fixed" if fixed else "growing", typical(size)
        most = size if exact and fixed else size * TUNING.max_waste
        fits = [
            n for (k, n), homes in self.free.items() if homes and k == kind and size <= n <= most
        ]
        return Home(kind, 0, min(fits, default=size))

    def has(self, model: Home) -> bool:
        return bool(self.free.get((model.kind, model.capacity)))

    def take_like(self, model: Home) -> Home:
        if homes := self.free.get((model.kind, model.capacity)):
            return homes.popitem()[0]  # the last to be freed is the likeliest to be in the cache
        self.count += 1
        return Home(model.kind, self.count - 1, model.capacity)

    def claim(self, home: Home) -> bool:
        """Takes that very buffer, if it is free."""
        homes = self.free.get((home.kind, home.capacity), {})
        is_free = home in homes or home.kind == "return"
        homes.pop(home, None)
        return is_free

    def release(self, homes: Iterable[Home]) -> None:
        for home in homes:
            if home.kind in ("fixed", "growing"):
                self.free.setdefault((home.kind, home.capacity), {})[home] = None

    def hand_over(
        self, arrays: Sequence[Atom], targets: Sequence[Home] | None, owned: Owned, origin: Origin
    ) -> tuple[list[Binding], list[Home]]:
        """An array gets to its buffer by a swap of pointers, or by a copy if it is borrowed."""
        moves: list[Binding] = []
        homes: list[Home] = []
        for k, array in enumerate(arrays):
            root, target = self.root(array), targets[k] if targets else None
            home = owned.get(root)
            if home and (target in (None, home) or can_swap(home, target or home)):
                del owned[root]
            else:
                if target is None:
                    home = self.take_like(self.model_for(type_of(array), exact=True))
                elif target.kind == "result" or self.claim(target):
                    home = target
                else:
                    home = self.take_like(target)
                moves += copy_to(home, array, Var(type_of(array)), origin)
            homes.append(home)
        self.release(owned.values())
        if targets:
            moves += self._swaps(homes, targets, origin)
        return moves, list(targets or homes)

    def _swaps(self, homes: list[Home], targets: Sequence[Home], origin: Origin) -> list[Binding]:
        """Gets the array that is in each of `homes` into its target."""
        swaps, holds = [], {home: k for k, home in enumerate(homes)}
        for k, target in enumerate(targets):
            home = homes[k]
            if home == target:
                continue
            swaps.append(swap(home, target, origin))
            del holds[home]
            if (displaced := holds.pop(target, None)) is not None:
                homes[displaced], holds[home] = home, displaced
            else:
                self.claim(target)
                self.release([home])
        return swaps
