"""Python's side of an external call from native code.

    native code                                    Python
    writes the operands into the state's words     makes NumPy arrays of them, where they lie
    takes the GIL, and calls `Caller`              calls the callee, and checks what it gives
    reads the scalar results from the words        copies the results to their places

A scalar takes one word. An array takes one for its address, and one for each axis.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from compiler.backend.failures import Site
from compiler.errors import CompilerError
from compiler.ir.nodes import Binding, type_of
from compiler.ir.types import Tensor
from compiler.lowering.externals import inputs_of
from compiler.ops.externals.draws import generator_for, sources_in
from compiler.ops.externals.runs import Run

from . import runtime
from .runtime.state import DONE, WRONG_LAYOUT
from .workspace import Workspace

# All of memory as one buffer, since an array at an offset is the quickest kind to make.
_MEMORY = memoryview((ctypes.c_char * (sys.maxsize - 1)).from_address(1)).cast("B")
_TO_READ = _MEMORY.toreadonly()


class _Place(NamedTuple):
    word: int
    end: int  # of an array's shape
    dtype: np.dtype
    weak: bool


def _places(types: Iterable[Tensor], word: int) -> list[_Place]:
    places = []
    for type_ in types:
        places.append(_Place(word, word + 1 + type_.ndim, type_.dtype, type_.weak))
        word = places[-1].end
    return places


class Callback:
    """One external call of a program, whose words begin at `first`."""

    def __init__(self, binding: Binding, first: int) -> None:
        attrs, inputs = binding.attrs, list(map(type_of, inputs_of(binding)))
        self.callee, self.arguments = attrs["callee"], attrs["arguments"]
        self.stack, self.first = binding.origin.stack, first
        places = _places([*inputs, *attrs["returns"]], 0)
        self.inputs, self.outputs = places[: len(inputs)], places[len(inputs) :]
        self.end = first + (places[-1].end if places else 0)

    def __call__(self, run: Run, workspace: Workspace) -> None:
        first, scalars = self.first, workspace.scalars
        words, is_copied = workspace.words[first : self.end].tolist(), self.callee.is_ordered
        operands: Any = []
        for word, end, dtype, weak in self.inputs:
            if end > word + 1:
                x = np.ndarray(words[word + 1 : end], dtype, _TO_READ, max(words[word] - 1, 0))
                x = x.copy() if is_copied else x
            else:
                x = scalars[dtype.char][(first + word) * 8 // dtype.itemsize]
            operands.append(x.item() if weak else x)
        expected = [(tuple(words[word + 1 : end]), dtype) for word, end, dtype, _ in self.outputs]
        try:
            args, keywords = self.arguments.fill(operands)
            results = run.call(self.callee, args, keywords, expected, self.stack)
        except BaseException:
            # A debugger must not find views of memory that is gone.
            operands = x = args = keywords = None
            raise
        for (word, _, dtype, _), (shape, _), y in zip(self.outputs, expected, results):
            if shape:
                np.ndarray(shape, dtype, _MEMORY, max(words[word] - 1, 0))[...] = y
            else:
                scalars[dtype.char][(first + word) * 8 // dtype.itemsize] = y


def entry_with_callbacks(
    callbacks: Sequence[Callback], sites: Mapping[int, Site]
) -> Callable[..., int]:
    """The way into a program that calls Python. It takes the workspace, and not its state."""
    enter, has_ordered = runtime.entry_point(), any(c.callee.is_ordered for c in callbacks)
    shared = None if has_ordered else Run()  # pure calls leave nothing in it
    sources = {source for each in callbacks for source in sources_in(each.arguments)}

    def enter_with_callbacks(workspace: Workspace, *arguments: Any) -> int:
        run = shared or Run()
        for source in sources:  # now, since a callee may run this function with other generators
            generator_for(run, source)

        def call_back(number: int) -> None:
            callbacks[number](run, workspace)

        workspace.set(call_back=id(call_back))
        status = enter(workspace.state, *arguments)
        if status not in (DONE, WRONG_LAYOUT):
            try:
                workspace.fail(status, sites)
            except CompilerError as error:
                if has_ordered:
                    error.recording, error.may_retry = run.recording, run.recording.room >= 0
                raise
        return status

    return enter_with_callbacks
