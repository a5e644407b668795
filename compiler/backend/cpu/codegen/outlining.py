"""A long function in parts, since LLVM's time grows much faster than a function's length.

    program:  call @program.0(state, memory)      program.0:  t7 = ...       spills[0] = t7
              call @program.1(state, memory)      program.1:  t7 = spills[0]  ...

A value that one part needs from another goes through a spill slot in the workspace. Nothing is
worked out beforehand. When the need arises, the store is added to the function that has the value,
at its end so far: that is the end of an earlier part, or just before the call that leads to this
one.
"""

from __future__ import annotations

from collections import UserDict
from collections.abc import Callable, Sequence
from typing import Any

from compiler.backend.llvm.builder import I64, LLVMFunction, Register
from compiler.backend.llvm.pieces import cut
from compiler.ir.nodes import Binding, Block
from compiler.lowering.memory.liveness import outside_kernels

MAX_WHOLE = 1000  # bindings outside the kernels, in a function that is left in one piece
PART = 200


def steps_of(bindings: Sequence[Binding]) -> list[Binding]:
    return outside_kernels(Block((), tuple(bindings), ()))


def runs_of(block: Block) -> list[list[Binding]]:
    return cut(block.bindings, lambda binding: len(steps_of([binding])), PART)


class SpillSlots:
    """Carries values between the parts of one function."""

    def __init__(self) -> None:
        self.starts: dict[LLVMFunction, Register] = {}  # the first slot, as each part knows it
        self._numbers: dict[Register, int] = {}
        self._sent: set[tuple[Register, LLVMFunction]] = set()

    def fetch(self, value: Register, to: LLVMFunction) -> Register:
        if value.function is to:
            return value
        number = self._numbers.setdefault(value, len(self._numbers))

        def slot(f: LLVMFunction) -> Register:
            return self.starts[f].to(I64).at(number).to(value.type)

        if (value, to) not in self._sent:
            self._sent.add((value, to))
            slot(value.function).store(value)
        return slot(to).load()


class Fetched(UserDict[Any, Register]):
    """The values of variables, each fetched as it is looked up."""

    def __init__(self, values: dict[Any, Register], fetch: Callable[[Register], Register]) -> None:
        self.data, self.fetch = values, fetch

    def __getitem__(self, leaf: Any) -> Register:
        return self.fetch(self.data[leaf])
