"""Loose bindings as lines, as the module's listing prints them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from compiler.ir.nodes import Binding, Block
from compiler.text.loops import list_bindings


class Line(NamedTuple):
    text: str
    depth: int
    ids: tuple[int, ...]
    header: Binding | None


def lines_of(bindings: Sequence[Binding], names: Mapping[Any, str]) -> list[Line]:
    listing = list_bindings(bindings, {var: f"({name})" for var, name in names.items()})
    out = listing.text.splitlines()
    headers: dict[int | None, Binding] = {}
    ids: dict[int, tuple[int, ...]] = {}
    inner: dict[int, tuple[int, ...]] = {}
    for binding in Block((), tuple(bindings), ()).walk():
        first, last = listing.lines.get(("", binding.id), (0, -1))
        for row in (rows := range(first, last + 1)):
            if binding.blocks:
                ids[row] = (binding.id,)
            else:
                inner[row] = (*inner.get(row, ()), binding.id)
        if binding.blocks:
            headers[next((i for i in rows if out[i].split("  #")[0].endswith(":")), None)] = binding
    depths = [(len(text) - len(text.lstrip())) // 4 for text in out]
    return [
        Line(text.strip().split("  #")[0], depth, inner.get(i) or ids.get(i, ()), headers.get(i))
        for i, (text, depth) in enumerate(zip(out, depths))
    ]
