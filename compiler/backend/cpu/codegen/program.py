"""A whole module as LLVM text: its functions, their kernels, and the routines that they call.

The text is kept function by function, so that LLVM can be given a long program in pieces, and a
reader one kernel.
"""

from __future__ import annotations

from collections.abc import Sequence

from compiler.backend.llvm.engine import prelude
from compiler.backend.llvm.pieces import declaration, in_pieces, names_in
from compiler.ir.module import Module

from .control import FunctionEmitter
from .emitter import Unit
from .launch import Kernels
from .layout import CallLayout


class Program:
    def __init__(self, module: Module, layout: CallLayout, unit: Unit) -> None:
        self.unit, self.kernels = unit, Kernels()
        self.functions: list[str] = []
        for function in module.functions.values():
            self.functions += FunctionEmitter(module, function, layout, unit, self.kernels).write()
        self._definitions = [*self.functions, *self.kernels.texts.values()]
        self._declarations = dict(map(_declaration, self._definitions))

    @property
    def text(self) -> str:
        return "\n\n".join([*self._definitions, prelude(self.unit.routines)])

    def alone(self, definitions: Sequence[str]) -> str:
        """The text of some of the functions, with what they need to know of the rest."""
        text, defined = "\n".join(definitions), dict(map(_declaration, definitions))
        used = dict.fromkeys(name for name in names_in(text) if name not in defined)
        declared = [self._declarations[name] for name in used if name in self._declarations]
        routines = (each for each in self.unit.routines if each.name in used)
        return "\n".join([prelude(routines), *declared, text])

    def pieces(self) -> list[str]:
        inlined = {each.name: prelude([each]).count("\n") for each in self.unit.routines}
        return list(map(self.alone, in_pieces(self._definitions, inlined)))


def _declaration(definition: str) -> tuple[str, str]:
    """A function's name, and the line that declares it."""
    line = declaration(definition)
    return names_in(line)[0], line
