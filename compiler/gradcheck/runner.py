"""Running one program many times, near one point, at a cost that is known beforehand.

The first run is watched, to count its bindings and the iterations of its loops. If most of its time
would go to the interpreter itself, as in a long loop of small steps, later runs use native code.
So do those of a long program, which then costs about the same whether its probes need few or many.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .. import ops
from ..errors import CompilerError
from ..ir.interpreter import Interpreter, Observer, Path
from ..ir.module import Module
from ..ir.nodes import Binding
from ..ir.pytrees.arguments import pack_arguments
from ..ir.record import recording
from ..ir.structured import call, for_loop, if_, while_loop
from ..pipeline import build
from .variants import bindings_of, bounded

# Rough seconds: to interpret a binding, to touch an entry of an array, and to compile a module.
BINDING, ENTRY, BUILD = 5e-6, 2e-9, 0.03
LONG = 300  # bindings
RUNS_PER_BUILD = 100  # compiling a long program takes as long as interpreting it so many times


class Runner:
    """For a module in float64, and for its variants, which take the same arguments first."""

    def __init__(self, module: Module, leaves: Sequence[np.ndarray]) -> None:
        self.module = module
        self.runs = self.bindings = self.iterations = 0
        self.length = len(bindings_of(module))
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
        speedup = 100 if self._is_looping(times) else 1
        return 3e-5 + self.arithmetic + self.bindings * BINDING / speedup

    def prepare(self, variant: Module, times: int) -> Callable[..., Any]:
        """`variant` as a function of the tensors, and of any further arguments."""
        variant = self.bounded(variant)
        native = None
        is_long = self.length > LONG and times * self.bindings > RUNS_PER_BUILD * self.length
        if is_long or self._is_looping(times):
            with recording(None), suppress(CompilerError):  # `deliver` reports a failed build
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

    def _is_looping(self, times: int) -> bool:
        """Whether so many runs repeat its bindings often enough to repay a build."""
        build_seconds = BUILD * (1 + self.length / 20)
        return times * self.bindings * BINDING > build_seconds and self.bindings > 5 * self.length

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
