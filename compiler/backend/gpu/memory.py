"""The workspace on the device, which stays there from one call to the next.

Commands run in order, so memory can be handed out again as soon as the host has queued its last
use. Each allocation counts the variables and tapes that hold it. With one holder left, a write
can be in place; with none, it joins a list of free ones of its size.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from compiler.backend.failures import Problem, Site, exception_for
from compiler.errors import Stack

from .device import Device

ALIGNMENT = 256
FIRST_CHUNK = 1 << 20
NO_DEVICE_MEMORY = Problem(
    "memory",
    "there is not enough free memory on the device, which was asked for {} bytes more\n"
    "Use smaller arrays, or work through them in batches. Under a gradient, check that each loop "
    "ends: some values are kept from every iteration.",
)


@dataclass(slots=True, eq=False)
class Allocation:
    address: int
    size: int
    holders: int = 1


class Buffer(NamedTuple):
    """An array or a scalar in the device's memory. A view starts part of the way in."""

    allocation: Allocation
    address: int


@dataclass(slots=True, eq=False)
class Tape:
    fields: list[Any]
    holders: int = 1


def allocate(device: Device, size: int, stack: Stack = (), at_best: int = 0) -> tuple[int, int]:
    """The address and the size of new memory: `at_best` bytes if there is room, or else `size`."""
    for wanted in (max(size, at_best), size):
        if wanted < 1 << 62 and (address := device.allocate(wanted)):
            return address, wanted
    raise exception_for(Site(NO_DEVICE_MEMORY, stack), [size])


class Workspace:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.chunks: list[tuple[int, int]] = []  # each one's address and size
        self.begin()

    def begin(self) -> None:
        """Everything is free again. The same requests then get the same addresses."""
        self.free: dict[int, list[int]] = defaultdict(list)
        self.next, self.room = self.chunks[0] if self.chunks else (0, 0)
        self.used = 0

    def take(self, size: int, stack: Stack = ()) -> Buffer:
        # Only four sizes between two powers of two, so that arrays that keep growing share some.
        unit = max(ALIGNMENT, 1 << max(size.bit_length() - 3, 0))
        size = -(max(size, 1) // -unit) * unit
        if self.free[size]:
            address = self.free[size].pop()
        else:
            if size > self.room:
                at_best = max(FIRST_CHUNK, self.used // 2)
                self.chunks.append(allocate(self.device, size, stack, at_best))
                self.next, self.room = self.chunks[-1]
            address = self.next
            self.next, self.room, self.used = address + size, self.room - size, self.used + size
        return Buffer(Allocation(address, size), address)

    def release(self, value: Any) -> None:
        waiting = [value]
        while waiting:  # a tape is as long a chain as its loop had iterations
            value = waiting.pop()
            if type(value) is Buffer:
                held = value.allocation
                held.holders -= 1
                if not held.holders:
                    self.free[held.size].append(held.address)
            elif type(value) is Tape:
                value.holders -= 1
                if not value.holders:
                    waiting += value.fields
                    value.fields = []

    def make_one_piece(self) -> None:
        """After a call that outgrew it. If there is no such piece, the next call asks anew."""
        self.clear()
        if address := self.device.allocate(self.used):
            self.chunks.append((address, self.used))

    def clear(self) -> None:
        while self.chunks:
            self.device.free(self.chunks.pop()[0])


def retained(value: Any) -> Any:
    """The value, with one more holder."""
    if type(value) is Buffer:
        value.allocation.holders += 1
    elif type(value) is Tape:
        value.holders += 1
    return value
