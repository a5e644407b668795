"""What the host asks of a device, be it a GPU or the emulator. It is all done in that order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np

from .program import Kernel


class Launch(NamedTuple):
    kernel: Kernel
    blocks: tuple[int, ...]  # along x, y and z
    arguments: tuple[int, ...]  # in the order of its signature


class Copy(NamedTuple):
    to: int
    source: int
    size: int


class Clear(NamedTuple):
    address: int
    size: int


Command = Launch | Copy | Clear
Transfer = tuple[int, np.ndarray]  # an address on the device, and a contiguous array of the host's


class Device(Protocol):
    def in_use(self) -> AbstractContextManager[object]:
        """Everything below happens inside this."""

    def allocate(self, size: int) -> int:
        """An address, or 0 if there is no room."""

    def free(self, address: int) -> None: ...

    def upload(self, transfers: Iterable[Transfer]) -> None:
        """The arrays must stay as they are until the next `download`."""

    def download(self, transfers: Iterable[Transfer]) -> None:
        """Waits for all that was asked so far."""

    def run(self, command: Command) -> None: ...

    def capture(self, commands: Sequence[Command]) -> Callable[[], None]:
        """A function that runs them all again."""
