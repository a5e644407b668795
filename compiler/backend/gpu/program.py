"""All the launches of a module as LLVM text. Two that have the same text share one function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from compiler.backend.llvm.engine import prelude
from compiler.ir.module import Module
from compiler.ir.nodes import Binding
from compiler.ir.structured import check
from compiler.lowering.access import walk
from compiler.lowering.gpu.scalars import in_device_memory
from compiler.lowering.grids import LAUNCH, on_host
from compiler.lowering.steps.jamming import jam

from .kernel import Signature, Unit, signature_of
from .ptx import NAME


class Kernel(NamedTuple):
    name: str  # of its function in the text
    launch: Binding
    signature: Signature
    emitter: Any  # which wrote it


class Program:
    """`emitter(unit, launch, signature).text()` is one kernel's definition, under the name NAME."""

    def __init__(
        self, module: Module, emitter: Callable[..., Any], annotated: bool = False
    ) -> None:
        launches = [
            (binding, signature_of(binding, on_device))
            for function in module.functions.values()
            for on_device in [in_device_memory(function)]
            for binding in on_host(function.body)
            if binding.op is LAUNCH
        ]
        may_halt = any(each.op is check for launch, _ in launches for each in walk(launch))
        self.unit = Unit(may_halt, annotated)
        self.kernels: dict[Binding, Kernel] = {}
        names: dict[str, str] = {}
        for launch, signature in launches:
            writer = emitter(self.unit, *jam(launch), signature)
            name = names.setdefault(writer.text(), f"kernel_{len(names)}")
            self.kernels[launch] = Kernel(name, launch, signature, writer)
        self.definitions = {
            name: text.replace(f"@{NAME}", f"@{name}") for text, name in names.items()
        }

    @property
    def text(self) -> str:
        return "\n\n".join([*self.definitions.values(), prelude(self.unit.routines)])
