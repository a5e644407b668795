"""A stand-in for NVIDIA's driver, behind the real `cuda-bindings`, which runs the emulator.

It holds the caller to the driver's documented rules: a context must be current, a handle must be
alive, memory must be allocated, and a stream does nothing until it is waited for.
"""

import contextlib
import ctypes
import functools
import itertools
import re

from cuda.bindings import driver

from compiler.backend.gpu.device import Launch
from compiler.backend.gpu.emulator import Emulator
from compiler.backend.gpu.program import Program
from compiler.backend.gpu.ptx import PTXEmitter

Status = driver.CUresult
NEED_NO_CONTEXT = re.compile("cuInit|cuDevice|cuCtxPush")


def has_a_driver():
    try:
        return bool(driver.cuInit(0))
    except RuntimeError:
        return False


class Refused(Exception):
    pass


class StandIn:
    def __init__(self, monkeypatch):
        self.module = None  # the module of launches that the next PTX is made from
        self.start, self.capability, self.capacity = Status.CUDA_SUCCESS, (7, 5), 1 << 26
        self.calls, self.contexts, self.memory = [], [], {}
        self.alive, self.numbers = {}, itertools.count(1)
        self.captures, self.functions = {}, {}
        convert = not has_a_driver()
        for name in (name for name in dir(self) if re.match("cu[A-Z]", name)):
            entry = functools.partial(self._call, name, getattr(driver, name) if convert else None)
            monkeypatch.setattr(driver, name, entry)

    def _call(self, name, real, *args):
        if real:  # the bindings convert every argument, and only then miss the driver
            with contextlib.suppress(RuntimeError):
                real(*args)
        assert self.contexts or NEED_NO_CONTEXT.match(name), f"{name} needs a context"
        self.calls.append(name)
        try:
            result = getattr(self, name)(*args)
        except Refused as refusal:
            return (refusal.args[0],) if name == "cuInit" else (refusal.args[0], None)
        return (Status.CUDA_SUCCESS,) if result is None else (Status.CUDA_SUCCESS, result)

    def _new(self, kind, thing):
        number = next(self.numbers)
        self.alive[number] = thing
        return kind(number)

    def _destroy(self, handle):
        del self.alive[int(handle)]

    cuModuleUnload = cuStreamDestroy = cuGraphDestroy = cuGraphExecDestroy = _destroy

    def _queue(self, stream, work, *spans):
        def checked():
            for start, size in spans:
                assert any(a <= start <= a + len(x) - size for a, x in self.memory.items())
            work()

        self.captures.get(int(stream), self.alive[int(stream)]).append(checked)

    def cuInit(self, flags):
        if self.start:
            raise Refused(self.start)

    def cuDeviceGet(self, ordinal):
        return driver.CUdevice(ordinal)

    def cuDeviceGetAttribute(self, attribute, device):
        return self.capability[attribute.name.endswith("MINOR")]

    def cuDevicePrimaryCtxRetain(self, device):
        return driver.CUcontext(1)

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self):
        return self.contexts.pop()

    def cuModuleLoadData(self, image):
        assert image.endswith(b"\0")
        return self._new(driver.CUmodule, (image.decode(), self.module, Emulator(self.module)))

    def cuModuleGetFunction(self, handle, name):
        ptx, module, emulator = self.alive[int(handle)]
        parameters = re.search(rf"\.entry {name.decode()}\((.*?)\)", ptx, re.DOTALL)[1]
        assert set(re.findall(r"\.param \.\w(\d+)", parameters)) == {"64"}
        kernels = Program(module, PTXEmitter).kernels.values()
        launch = next(each.launch for each in kernels if each.name == name.decode())
        number = next(self.numbers)
        self.functions[number] = int(handle), emulator.program.kernels[launch], parameters
        return driver.CUfunction(number)

    def cuStreamCreate(self, flags):
        return self._new(driver.CUstream, [])

    def cuStreamSynchronize(self, stream):
        assert int(stream) not in self.captures
        while self.alive[int(stream)]:
            self.alive[int(stream)].pop(0)()

    def cuMemAlloc(self, size):
        assert size > 0
        if size + sum(map(len, self.memory.values())) > self.capacity:
            raise Refused(Status.CUDA_ERROR_OUT_OF_MEMORY)
        room = ctypes.create_string_buffer(b"\xff" * size, size)
        self.memory[ctypes.addressof(room)] = room
        return driver.CUdeviceptr(ctypes.addressof(room))

    def cuMemFree(self, address):
        del self.memory[address]

    def cuMemcpyHtoDAsync(self, to, source, size, stream):
        self._queue(stream, lambda: ctypes.memmove(to, source, size), (to, size))

    def cuMemcpyDtoHAsync(self, to, source, size, stream):
        self._queue(stream, lambda: ctypes.memmove(to, source, size), (source, size))

    def cuMemcpyDtoDAsync(self, to, source, size, stream):
        self._queue(stream, lambda: ctypes.memmove(to, source, size), (to, size), (source, size))

    def cuMemsetD8Async(self, to, byte, size, stream):
        self._queue(stream, lambda: ctypes.memset(to, byte, size), (to, size))

    def cuLaunchKernel(self, function, *rest):
        *counts, shared_bytes, stream, addresses, extra = rest
        module, kernel, parameters = self.functions[int(function)]
        assert tuple(counts[3:]) == tuple(kernel.emitter.along.values())
        assert min(counts) > 0 and shared_bytes == extra == 0
        pointers = (ctypes.c_void_p * parameters.count(".param")).from_address(addresses)
        arguments = tuple(ctypes.c_int64.from_address(each).value for each in pointers)
        launch = Launch(kernel, tuple(counts[:3]), arguments)
        self._queue(stream, lambda: self.alive[module][2].launch(launch))

    def cuStreamBeginCapture(self, stream, mode):
        assert int(stream) not in self.captures
        self.captures[int(stream)] = []

    def cuStreamEndCapture(self, stream):
        return self._new(driver.CUgraph, self.captures.pop(int(stream)))

    def cuGraphInstantiate(self, graph, flags):
        return self._new(driver.CUgraphExec, list(self.alive[int(graph)]))

    def cuGraphLaunch(self, executable, stream):
        self.alive[int(stream)] += self.alive[int(executable)]
