"""A kernel as a function that a thread can leave at a barrier, and enter again just after it.

    switch frame.waits_at, to: start, resume2
    start:    %a = ...;  store %a, frame[9];  ret 2          the thread waits at barrier 2
    resume2:  %a.1 = load frame[9];  ...;  ret 0

Whatever one basic block computes for another goes through the thread's frame.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from compiler.backend.gpu.kernel import KernelEmitter, Memory, Signature, Unit, Window
from compiler.backend.gpu.ptx import NAME
from compiler.backend.llvm.builder import (
    I32,
    I64,
    PTR,
    LLVMFunction,
    Record,
    Register,
    Type,
    pointer,
)
from compiler.ir.nodes import Binding

from .shadow import TOUCH
from .state import ACCESSES, FRAME, MACHINE

_REGISTER = re.compile(r"%t\d+\b")


class Coroutine(LLVMFunction):
    def __init__(self) -> None:
        super().__init__(NAME, I64, True, frame=pointer(I64))
        self.words = len(FRAME)
        self.types: dict[str, Type] = {}
        self.resumes: list[int] = []

    def emit(self, type: Type, instruction: str) -> Register:
        value = super().emit(type, instruction)
        self.types[value.name] = type
        return value

    def stack(self, type: Type, count: int = 1) -> Register:
        name = f"%slot{self.words}"
        self._slots.append(f"  {name} = getelementptr i64, ptr %frame, i64 {self.words}")
        self.words += -(count * max(type.bits, 8) // -64)
        return Register(self, pointer(type), name)

    def suspend(self, is_shuffle: bool) -> int:
        self.resumes.append(2 * len(self.resumes) + 2 + is_shuffle)
        self._lines += [f"  ret i64 {self.resumes[-1]}", f"resume{self.resumes[-1]}:"]
        return self.resumes[-1]

    def text(self, linkage: str = "", attributes: str = "") -> str:
        if self.resumes:
            cases = " ".join(f"i64 {k}, label %resume{k}" for k in self.resumes)
            self._lines = [
                f"  %waits_at = getelementptr i64, ptr %frame, i64 {list(FRAME).index('waits_at')}",
                "  %at = load i64, ptr %waits_at",
                f"  switch i64 %at, label %start [{cases}]",
                "start:",
                *self._spilled(),
            ]
        return super().text(linkage, attributes)

    def _spilled(self) -> list[str]:
        slots: dict[str, Register] = {}
        lines: list[list[str]] = []
        defined: dict[str, list[str]] = {}  # the lines that begin with each register's definition
        in_hand: dict[str, str] = {}  # in this basic block

        def fetch(match: re.Match[str]) -> str:
            name = match[0]
            if name not in in_hand:
                type_ = self.types[name]
                if name not in slots:
                    slots[name] = self.stack(type_)
                    defined[name].append(f"  store {type_} {name}, {slots[name]}")
                in_hand[name] = f"{name}.{len(lines)}"
                lines.append([f"  {in_hand[name]} = load {type_}, {slots[name]}"])
            return in_hand[name]

        for line in self._lines:
            if line.endswith(":"):
                in_hand.clear()
            result = _REGISTER.match(line, 2)
            if result:
                in_hand[result[0]] = result[0]
            lines.append([_REGISTER.sub(fetch, line)])
            if result:
                defined[result[0]] = lines[-1]
        return [line for group in lines for line in group]


class Access(NamedTuple):
    """A site in a kernel that touches memory."""

    binding: Binding
    memory: Memory
    kind: str  # one of ACCESSES


class ThreadEmitter(KernelEmitter):
    f: Coroutine

    def __init__(self, unit: Unit, launch: Binding, signature: Signature) -> None:
        super().__init__(Coroutine(), unit, launch, signature)
        self.frame = Record(FRAME, self.f.parameters[0])
        self.machine = Record(MACHINE, self.frame["machine"])
        self.accesses: list[Access] = []
        self.watched: dict[Memory, int] = {}  # the number of each one's shadow
        self.waits: dict[int, Binding] = {}

    def text(self) -> str:
        self.unit.routines[TOUCH] = None
        words, types = self.machine["arguments"], self.signature.types
        self.write([words.at(k).to(type_).load() for k, type_ in enumerate(types)])
        return self.f.text()

    def position(self, axis: str) -> Register:
        return (self.frame if axis in FRAME else self.machine)[axis]

    def barrier(self) -> None:
        self.waits[self.f.suspend(is_shuffle=False)] = self.current

    def shuffle(self, bits: Register, distance: int) -> Register:
        self.frame.update(offered=bits.cast("zext", I64), distance=distance)
        self.waits[self.f.suspend(is_shuffle=True)] = self.current
        return self.frame["received"].cast("trunc", I32)

    def shared_memory(self) -> Register:
        return self.machine["shared"]

    def leave(self) -> None:
        self.f.ret(0)

    def address(self, window: Window, index: Register, access: str) -> Register:
        memory, wanted = window.memory, super().address(window, index, access)
        shadow = self.f.constant(PTR, 0)
        if memory.is_contested:
            shadow = self.machine["shadows"][self.watched.setdefault(memory, len(self.watched))]
        self.accesses.append(Access(self.current, memory, access))
        site, kind, is_shared = len(self.accesses), ACCESSES.index(access), memory.space == "shared"
        element = index, self.size(memory.array.type.size), shadow, window.skipped
        arguments = self.frame.address, wanted, site, kind, int(is_shared), *element
        return self.f.call(wanted.type, TOUCH.name, *arguments)
