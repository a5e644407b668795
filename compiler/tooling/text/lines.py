"""Lowered bindings on their own, line by line, as the module's listing prints them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from compiler.ir.names import is_index, variables
from compiler.ir.nodes import Binding, Block
from compiler.text.loops import LoopPrinter
from compiler.text.naming import index_names
from compiler.text.printer import Listing
from compiler.text.spelling import Globals


@dataclass
class Line:
    text: str
    depth: int
    ids: tuple[int, ...] = ()  # of the bindings that it shows
    header: Binding | None = None  # the loop, branch or kernel that it opens


class _Printer(LoopPrinter):
    def __init__(self) -> None:
        super().__init__(Globals(()), [], Listing())
        self.lines: list[Line] = []
        self.unopened: Binding | None = None

    def line(self, text: str, comment: str = "") -> None:
        self.lines.append(Line(text, self.depth))
        super().line(text)

    def binding(self, binding: Binding) -> None:
        self.unopened = binding
        super().binding(binding)
        self.unopened = None

    def indented(self) -> Any:
        self.lines[-1].header, self.unopened = self.unopened, None
        return super().indented()


def lines_of(bindings: Sequence[Binding], names: Mapping[Any, str]) -> list[Line]:
    """With these names for some variables."""
    block, printer = Block((), tuple(bindings), ()), _Printer()
    others = [*block.reads, *(var for var in variables(block) if not is_index(var))]
    printer.names.update(index_names(block, {str(var.name) for var in others}).items())
    printer.names.update({var: f"({name})" for var, name in names.items()})
    printer.fold(block)
    if not any(binding.op.write and binding.blocks for binding in block.walk()):
        printer.name_scalars([block], block.reads)  # Each kernel names its own.
    printer.bindings(block)
    around: dict[int, tuple[int]] = {}
    for binding in block.walk():
        first, last = printer.listing.lines.get(("", binding.id), (0, -1))
        for row in range(first, last + 1):
            if binding.blocks:
                around[row] = (binding.id,)
            else:
                printer.lines[row].ids += (binding.id,)
    for row, ids in around.items():
        printer.lines[row].ids = printer.lines[row].ids or ids
    return printer.lines
