"""The probes of a timed build: how often each binding ran, for how long, and at which sizes.

    ticks  calls  stride  │  n  m  │  n  m  │ ...        one binding's words

The sizes of a run are written to sample `calls // stride`. With the stride chosen from an earlier
call, the samples spread evenly over all the runs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from compiler.backend.llvm.builder import I64, minimum
from compiler.ir.nodes import Binding, Var
from compiler.ir.polynomials import size_of
from compiler.lowering.counting import deciding_sizes
from compiler.lowering.loops import LOOP, PRODUCT

from .emitter import Emitter

TICKS, CALLS, STRIDE, FIRST_SAMPLE = range(4)
SAMPLES = 128


class Probe(NamedTuple):
    binding: Binding
    sizes: list[Any]
    start: int  # of its words

    @property
    def end(self) -> int:
        return self.start + FIRST_SAMPLE + SAMPLES * len(self.sizes)

    def runs(self, words: np.ndarray) -> Counter[tuple[int, ...]]:
        """For each set of sizes that was sampled, the number of runs that it stands for."""
        own = words[self.start : self.end]
        calls, stride = int(own[CALLS]), int(own[STRIDE])
        samples = own[FIRST_SAMPLE:].reshape(SAMPLES, len(self.sizes)).tolist()
        found: Counter[tuple[int, ...]] = Counter()
        for number, sample in enumerate(samples[: -(-calls // stride)]):
            left = calls - number * stride
            found[tuple(sample)] += left if number == SAMPLES - 1 else min(left, stride)
        return found


@contextmanager
def probed(e: Emitter, probes: list[Probe], binding: Binding) -> Iterator[None]:
    """Around the code of a binding. Only a kernel is long enough for the clock."""
    probes.append(probe := Probe(binding, deciding_sizes(binding), probes[-1].end if probes else 0))
    words = e.state["clock"].to(I64).at(probe.start)
    if probe.sizes:
        number = minimum(words[CALLS] // words[STRIDE], SAMPLES - 1)
        sample = words.at(number * len(probe.sizes) + FIRST_SAMPLE)
        for position, leaf in enumerate(probe.sizes):
            atom = leaf if isinstance(leaf, Var) else size_of(leaf)
            sample[position] = e.operand(atom, np.dtype("int64"))
    words[CALLS] += 1
    began = e.f.call(I64, "@llvm.readcyclecounter") if binding.op in (LOOP, PRODUCT) else None
    yield
    if began is not None:
        words[TICKS] += e.f.call(I64, "@llvm.readcyclecounter") - began
