"""What to call the twins of a model: the shortest way to each from what `wrt` names.

wrt="self"   →   "self.layers[0].w", "self.layers[0].b", "self.rate"
"""

from __future__ import annotations

from collections import deque
from typing import Any

from ..state.holders import ATOMS, Attribute, is_holder
from .variations import Place, Variation

Way = tuple[Any, Any]  # the way to the holder, or None; and the key in it, or the first text


class Paths:
    def __init__(self, variation: Variation) -> None:
        self.variation = variation
        self.ways: dict[int | Place, Way] = {}

    def add(self, target: Any, place: Place, text: str) -> None:
        """Before the call, which may put other things in their places."""
        self.ways.setdefault(place, (None, text))
        pending = deque[tuple[Any, Way]]([(target, (None, text))])
        while pending:
            x, way = pending.popleft()
            if (key := self.variation.identity(x := self.variation.now(x))) not in self.ways:
                self.ways[key] = way
                entries = self.variation.entries(x) if is_holder(x) or isinstance(x, tuple) else {}
                pending += ((y, (way, k)) for k, y in entries.items() if type(y) not in ATOMS)

    def of(self, key: int | Place) -> str | None:
        found = self.steps_to(key)
        return found and found[0] + "".join(map(spelled, found[1]))

    def steps_to(self, key: int | Place) -> tuple[str, list[Any]] | None:
        """To an array, by its identity, or to a number, by its place: a target and its keys."""
        way, steps = self.ways.get(key), list[Any]()
        if way is None and isinstance(key, tuple):  # from its holder, or from a tuple's place
            known = 1 if key[0] in self.ways else 2
            way, steps = self.ways.get(key[0] if known == 1 else key[:2]), list(key[known:][::-1])
        if way is None:
            return None
        while way[0] is not None:
            way, step = way
            steps.append(step)
        return way[1], steps[::-1]


def spelled(step: Any) -> str:
    return f".{step.name}" if isinstance(step, Attribute) else f"[{step!r}]"
