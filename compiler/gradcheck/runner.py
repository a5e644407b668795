"""Running one program many times, near one point, at a cost that is known beforehand.

The first run is watched, to count its bindings and the iterations of its loops. If most of its time
would go to the interpreter itself, as in a long loop of small steps, later runs use native code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..ir.interpreter import Interpreter, Observer, Path
from ..ir.module import Module
from ..ir.nodes import Binding
from ..ir.pytrees.arguments import pack_arguments
from ..ir.record import recording
from ..ir.structured import call, for_loop, if_, while_loop
from ..pipeline import build
from .variants import bounded

# Rough seconds: to interpret a binding, to touch an entry of an array, and to compile a module.
BINDING, ENTRY, BUILD = 5e-6, 2e-9, 0.03


class Runner:
    """For a module in float64, and for its variants, which take the same arguments first."""

    def __init__(self, module: Module, leaves: Sequence[np.ndarray]) -> None:
        self.module = module
        self.runs = self.bindings = self.iterations = 0
        self.arithmetic = 0.0
        self.result = self.watch(leaves, self._count)

    def watch(self, leaves: Sequence[np.ndarray], observe: Observer) -> Any:
        with np.errstate(all="ignore"):
            args = pack_arguments(self.module.interface, leaves)
            return Interpreter(self.module, observe).call(self.module.main, args)[0]

    def seconds(self, times: int) -> float:
        """About how long each run takes, if there are that many.

        It is an estimate from the program and not a measurement, so every machine decides alike.
        """
        return (
            3e-5 + self.arithmetic + self.bindings * BINDING / (100 if self._compiles(times) else 1)
        )

    def prepare(self, variant: Module, times: int) -> Callable[..., Any]:
        """`variant` as a function of the tensors, and of any further arguments."""
        variant = self.bounded(variant)
        native = None
        if self._compiles(times):
            with recording(None):
                native = build(variant)

        def run(leaves: Sequence[np.ndarray], *more: Any) -> Any:
            self.runs += 1
            args = [*pack_arguments(self.module.interface, leaves), *more]
            with np.errstate(all="ignore"):
                return native(*args) if native else Interpreter(variant).call(variant.main, args)[0]

        return run

    def bounded(self, variant: Module) -> Module:
        """A `while` loop that ends at x need not end at a point beside it, nor in float32."""
        return bounded(variant, 10 * self.iterations + 200)

    def _compiles(self, times: int) -> bool:
        size = sum(1 for function in self.module.functions.values() for _ in function.body.walk())
        return (
            times * self.bindings * BINDING > BUILD * (1 + size / 20) and self.bindings > 5 * size
        )

    def _count(self, binding: Binding, env: dict, path: Path) -> None:
        sizes = [getattr(env.get(var), "size", 1) for var in (*binding.uses, *binding.results)]
        if binding.op is ops.matmul:
            sizes.append(math.sqrt(math.prod(sizes)) / 20)
        elif binding.op in (ops.index, call, if_, for_loop, while_loop):
            sizes = []
        self.bindings += 1
        self.arithmetic += ENTRY * sum(sizes) * (50 if binding.blocks else 1)
        if path and path[-1][0].op is while_loop:
            self.iterations = max(self.iterations, path[-1][1])
