"""What one build keeps on its device: the workspace, the constants, and the status of a run."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from compiler.backend.failures import exception_for
from compiler.ir.nodes import Block, Data
from compiler.ir.types import Tensor, as_dtype

from .device import Device, Transfer
from .kernel import STATUS
from .memory import Allocation, Buffer, Workspace, allocate
from .program import Program


class Resident:
    def __init__(self, device: Device, program: Program) -> None:
        self.device, self.program, self.workspace = device, program, Workspace(device)
        self.constants: dict[Hashable, Buffer] = {}
        self.deaths: dict[Block, Any] = {}  # see `host.deaths_in`
        self.sites = {number: site for site, number in program.unit.sites.items()}

    def keep(self, key: Hashable, array: Any, dtype: Any) -> Buffer:
        """Its one holder never lets go, so nothing writes it in place."""
        if key not in self.constants:
            array = np.require(array, dtype, ["C", "A", "E"])
            address, size = allocate(self.device, max(array.nbytes, 1))
            self.constants[key] = Buffer(Allocation(address, size), address)
            self.device.upload([(address, array)])
            self.device.download([])
        return self.constants[key]

    def array(self, data: Data) -> Buffer:
        return self.keep(id(data), data.array, as_dtype(data.array.dtype))

    def scalar(self, value: Any, type_: Tensor) -> Buffer:
        return self.keep((repr(value), type_.dtype), value, type_.dtype)

    @property
    def status(self) -> Buffer:
        return self.constants.get("status") or self.keep("status", [0] * len(STATUS), np.int64)

    def download(self, transfers: Iterable[Transfer]) -> None:
        """Waits for the device, and raises the error of a kernel that has failed."""
        if not self.sites:
            return self.device.download(transfers)
        status = np.empty(len(STATUS), np.int64)
        self.device.download([*transfers, (self.status.address, status)])
        site, _, *numbers = status.tolist()
        if site:
            raise exception_for(self.sites[site], numbers)

    def clear(self) -> None:
        with self.device.in_use():
            self.workspace.clear()
            while self.constants:
                self.device.free(self.constants.popitem()[1].address)
