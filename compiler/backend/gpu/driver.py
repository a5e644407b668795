"""A real GPU, through NVIDIA's `cuda-bindings`. The driver compiles our PTX for the device at hand.

Work goes to a stream of this build's own, in the first device's primary context, which PyTorch and
CuPy use too. Each call of the driver returns a status first, and then its results.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from compiler.errors import DeviceError

from .device import Command, Copy, Launch, Transfer
from .ptx import CAPABILITY, INSTALL_THE_EXTRA

WITHOUT_ONE = 'With `target="cuda-emulator"` the same kernels run on the CPU.'


@functools.cache
def _open() -> tuple[Any, Any]:
    """The driver's functions and the context, which lasts as long as the process."""
    try:
        from cuda.bindings import driver as cuda
    except ImportError:
        advice = f"{INSTALL_THE_EXTRA} {WITHOUT_ONE}"
        raise DeviceError("`cuda-bindings` is not installed", advice) from None
    try:
        (status,) = cuda.cuInit(0)
    except (RuntimeError, OSError):  # the driver's library is loaded by the first call
        raise DeviceError("NVIDIA's driver is not installed", WITHOUT_ONE) from None
    if status == cuda.CUresult.CUDA_ERROR_NO_DEVICE:
        advice = "On Colab, choose a GPU under Runtime, Change runtime type."
        raise DeviceError("NVIDIA's driver finds no GPU", f"{advice} {WITHOUT_ONE}")
    _checked((status,), "start")
    device = _checked(cuda.cuDeviceGet(0), "find a GPU")
    names = (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
    parts = (cuda.cuDeviceGetAttribute(getattr(cuda.CUdevice_attribute, x), device) for x in names)
    capability = tuple(_checked(part, "describe the GPU") for part in parts)
    if capability < CAPABILITY:
        problem = "this GPU has compute capability {}.{}, and {}.{} is needed"
        raise DeviceError(problem.format(*capability, *CAPABILITY), WITHOUT_ONE)
    return cuda, _checked(cuda.cuDevicePrimaryCtxRetain(device), "open the GPU")


def _checked(outcome: tuple[Any, ...], action: str) -> Any:
    if outcome[0]:
        kind = MemoryError if outcome[0].name == "CUDA_ERROR_OUT_OF_MEMORY" else DeviceError
        raise kind(f"NVIDIA's driver could not {action}: {outcome[0].name}")
    return outcome[-1]


@contextmanager
def _current() -> Iterator[None]:
    """Any thread may call, and may have a context of its own to go back to."""
    cuda, context = _open()
    _checked(cuda.cuCtxPushCurrent(context), "use the GPU")
    try:
        yield
    finally:
        cuda.cuCtxPopCurrent()


def _free_with(owner: object, destroy: Callable[[Any], Any], handle: Any) -> None:
    def free() -> None:
        with suppress(DeviceError), _current():  # in a forked child there is nothing to free
            destroy(handle)

    weakref.finalize(owner, free).atexit = False


class Driver:
    def __init__(self, ptx: str) -> None:
        self.cuda = cuda = _open()[0]
        with _current():
            self.module = _checked(cuda.cuModuleLoadData(ptx.encode() + b"\0"), "compile the PTX")
            _free_with(self, cuda.cuModuleUnload, self.module)
            flags = int(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)
            self.stream = _checked(cuda.cuStreamCreate(flags), "make a stream")
            _free_with(self, cuda.cuStreamDestroy, self.stream)
        self.functions: dict[str, Any] = {}

    def in_use(self) -> Any:
        return _current()

    def allocate(self, size: int) -> int:
        try:
            return int(_checked(self.cuda.cuMemAlloc(size), "allocate"))
        except MemoryError:
            return 0

    def free(self, address: int) -> None:
        self.cuda.cuStreamSynchronize(self.stream)  # after an interrupt, kernels may still use it
        self.cuda.cuMemFree(address)

    def upload(self, transfers: Iterable[Transfer]) -> None:
        copy = self.cuda.cuMemcpyHtoDAsync
        for address, array in transfers:
            if array.nbytes:
                _checked(copy(address, array.ctypes.data, array.nbytes, self.stream), "upload")

    def download(self, transfers: Iterable[Transfer]) -> None:
        copy = self.cuda.cuMemcpyDtoHAsync
        for address, array in transfers:
            if array.nbytes:
                _checked(copy(array.ctypes.data, address, array.nbytes, self.stream), "download")
        _checked(self.cuda.cuStreamSynchronize(self.stream), "finish the kernels")

    def run(self, command: Command) -> None:
        if isinstance(command, Launch):
            _checked(self._launch(command), f"launch {command.kernel.name}")
        elif isinstance(command, Copy):
            _checked(self.cuda.cuMemcpyDtoDAsync(*command, self.stream), "copy an array")
        else:
            address, size = command
            _checked(self.cuda.cuMemsetD8Async(address, 0, size, self.stream), "clear an array")

    def _launch(self, launch: Launch) -> Any:
        name = launch.kernel.name
        if name not in self.functions:
            found = self.cuda.cuModuleGetFunction(self.module, name.encode())
            self.functions[name] = _checked(found, f"find {name}")
        # The driver wants the address of each argument, and copies them before it returns.
        count = len(launch.arguments)
        words = np.array([x % 2**64 for x in launch.arguments] * 2, np.uint64)
        first = words.ctypes.data
        words[count:] = range(first, first + 8 * count, 8)
        threads = (*launch.kernel.launch.attrs["threads"], 1, 1)[:3]
        return self.cuda.cuLaunchKernel(
            self.functions[name], *launch.blocks, *threads, 0, self.stream, first + 8 * count, 0
        )

    def capture(self, commands: Sequence[Command]) -> Callable[[], None]:
        cuda, stream = self.cuda, self.stream
        # In this mode other code may go on using the driver, as a finalizer might at any moment.
        mode = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _checked(cuda.cuStreamBeginCapture(stream, mode), "begin a graph")
        try:
            for command in commands:
                self.run(command)
        finally:
            graph = _checked(cuda.cuStreamEndCapture(stream), "capture a graph")
        try:
            executable = _checked(cuda.cuGraphInstantiate(graph, 0), "instantiate a graph")
        finally:
            cuda.cuGraphDestroy(graph)

        def replay() -> None:
            _checked(cuda.cuGraphLaunch(executable, stream), "launch a graph")

        _free_with(replay, cuda.cuGraphExecDestroy, executable)
        return replay
