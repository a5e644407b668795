"""A long function in parts, since LLVM's time grows much faster than a function's length.

    program:  call @program.0(state, memory)      program.0:  t7 = ...       cells[0] = t7
              call @program.1(state, memory)      program.1:  t7 = cells[0]  ...

A value that one part needs from another goes through a cell in the workspace. Nothing is worked
out beforehand. When the need arises, the store is added to the function that has the value, at its
end so far: that is the end of an earlier part, or just before the call that leads to this one.
"""

from __future__ import annotations

from collections import UserDict
from collections.abc import Callable, Sequence
from typing import Any

from compiler.backend.llvm.builder import I64, Function, Value
from compiler.backend.llvm.pieces import cut
from compiler.ir.nodes import Binding, Block
from compiler.lowering.memory.liveness import outside_kernels

MAX_WHOLE = 1000  # bindings outside the kernels, in a function that is left in one piece
PART = 200


def steps_of(bindings: Sequence[Binding]) -> list[Binding]:
    return outside_kernels(Block((), tuple(bindings), ()))


def runs_of(block: Block) -> list[list[Binding]]:
    return cut(block.bindings, lambda binding: len(steps_of([binding])), PART)


class Cells:
    """Carries values between the parts of one function."""

    def __init__(self) -> None:
        self.starts: dict[Function, Value] = {}  # the first cell's address, as each part knows it
        self._numbers: dict[Value, int] = {}
        self._sent: set[tuple[Value, Function]] = set()

    def fetch(self, value: Value, to: Function) -> Value:
        if value.function is to:
            return value
        number = self._numbers.setdefault(value, len(self._numbers))

        def cell(f: Function) -> Value:
            return self.starts[f].to(I64).at(number).to(value.type)

        if (value, to) not in self._sent:
            self._sent.add((value, to))
            cell(value.function).store(value)
        return cell(to).load()


class Fetched(UserDict[Any, Value]):
    """The values of variables, each fetched as it is looked up."""

    def __init__(self, values: dict[Any, Value], fetch: Callable[[Value], Value]) -> None:
        self.data, self.fetch = values, fetch

    def __getitem__(self, leaf: Any) -> Value:
        return self.fetch(self.data[leaf])
