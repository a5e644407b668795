"""Values inside a vector loop. Each is either one scalar for all lanes, or a vector:

    y[i, j] = x[i, j] * s[i]        along j:  `s[i]` is a scalar, `x[i, j]` and the product vectors

A scalar is splatted, or copied to every lane, only when it meets a vector.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from compiler.backend.llvm.builder import I64, LLVMFunction, Register
from compiler.backend.llvm.scalars import ScalarEmitter


@dataclass(frozen=True)
class Lanes:
    """The vector loop that is being written."""

    count: int = 1
    index: Any = None  # its variable
    first: Register | None = None  # the index of the first lane
    mask: Register | None = None  # which lanes run, if not all
    live: int | None = None  # if the mask is known to be the first so many
    rows: Register | int | None = None  # if inner loops run for one lane at a time: for how many
    jammed: JammedRows | None = None


@dataclass(frozen=True)
class JammedRows:
    """Rows that go through a loop together."""

    values: list[dict[Any, Register]]  # what differs from row to row
    lanes: Lanes = Lanes()  # of one row


class VectorEmitter(ScalarEmitter):
    def __init__(self, f: LLVMFunction) -> None:
        super().__init__(f)
        self.lanes = Lanes()
        self.repeats = 1  # about how often the code that is being written runs in one call

    @contextmanager
    def scope(self, lanes: Lanes | None = None, iterations: int = 1) -> Iterator[None]:
        outer = self.lanes, self.repeats
        self.lanes, self.repeats = lanes or self.lanes, self.repeats * iterations
        with super().scope():
            yield
        self.lanes, self.repeats = outer

    def here(self, value: Register) -> Register:
        """The value, which another part of this function may have computed."""
        return value

    def splat(self, value: Register) -> Register:
        count = self.lanes.count
        if value.type.lanes == count:
            return value
        if not value.name.startswith("%"):
            return Register(self.f, value.type.times(count), f"splat ({value})")
        return value.splat(count)

    def splat_all(self, values: Sequence[Register]) -> Sequence[Register]:
        mixed = any(value.type.lanes > 1 for value in values)
        return [self.splat(value) for value in values] if mixed else values

    def leaf(self, leaf: Any) -> Register:
        if leaf is not self.lanes.index:
            return self.values[leaf]
        if leaf not in self.known:
            assert self.lanes.first is not None
            steps = self.f.vector(I64, range(self.lanes.count))
            self.known[leaf] = self.splat(self.lanes.first) + steps
        return self.known[leaf]

    def varies(self, leaf: Any) -> bool:
        return leaf is self.lanes.index or self.values[leaf].type.lanes > 1
