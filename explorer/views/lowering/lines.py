"""Loose bindings as lines, as the module's listing prints them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from compiler.ir.nodes import Binding, Block
from compiler.text.printer import Listing, Printer
from compiler.text.spelling import Globals


class Line(NamedTuple):
    text: str
    depth: int
    ids: tuple[int, ...]
    header: Binding | None


def lines_of(bindings: Sequence[Binding], names: Mapping[Any, str]) -> list[Line]:
    out: list[str] = []
    block, printer = Block((), tuple(bindings), ()), Printer(Globals(()), out, Listing())
    printer.names = {var: f"({name})" for var, name in names.items()}
    printer.bindings(block)
    headers, ids = {}, {}
    for binding in block.walk():
        first, last = printer.listing.lines.get(("", binding.id), (0, -1))
        ids.update(dict.fromkeys(rows := range(first, last + 1), (binding.id,)))
        if binding.blocks:
            headers[next((i for i in rows if out[i].split("  #")[0].endswith(":")), None)] = binding
    depths = [(len(text) - len(text.lstrip())) // 4 for text in out]
    return [
        Line(text.strip().split("  #")[0], depth, ids.get(i, ()), headers.get(i))
        for i, (text, depth) in enumerate(zip(out, depths))
    ]
