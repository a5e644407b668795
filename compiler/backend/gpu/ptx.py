"""A kernel for NVIDIA's GPUs: LLVM's NVPTX target makes PTX of it, and the driver machine code.

    threadIdx.x   →   mov.u32 %r1, %tid.x;
    barrier()     →   bar.sync 0;

PTX for the oldest GPU that we support runs on every later one. Nothing here needs a device.
"""

from __future__ import annotations

import math

from compiler.backend.llvm.builder import I32, I64, PTR, VOID, LLVMFunction, Register
from compiler.backend.llvm.scalars import AnnotatedFunction
from compiler.backend.target import Target
from compiler.ir.nodes import Binding
from compiler.lowering.grids import THREAD_AXES

from .kernel import KernelEmitter, Signature, Unit

CAPABILITY = (7, 5)  # a T4, which is what Colab gives for free
NVPTX = Target("nvptx64-nvidia-cuda", "sm_{}{}".format(*CAPABILITY), "+ptx70", 4, 255, True)
INSTALL_THE_EXTRA = 'Install this package with its extra, as in `pip install ".[cuda]"`.'
NAME = "KERNEL"  # until the program knows whether it already has this text


class PTXEmitter(KernelEmitter):
    def __init__(self, unit: Unit, launch: Binding, signature: Signature) -> None:
        kind = AnnotatedFunction if unit.annotated else LLVMFunction
        types = {f"a{k}": type_ for k, type_ in enumerate(signature.types)}
        super().__init__(kind(NAME, VOID, True, **types), unit, launch, signature)

    def text(self) -> str:
        self.write(self.f.parameters)
        threads = math.prod(self.along.values())
        text = self.f.text("ptx_kernel", f'convergent "nvvm.maxntid"="{threads}"')
        for leaf, parameter in zip(self.signature.inputs, self.f.parameters):
            if leaf in self.signature.by_address and leaf not in self.written:
                # Its loads may then go through the cache for constant data, and move past stores.
                text = text.replace(f"{parameter},", f"ptr noalias readonly {parameter.name},", 1)
        if self.shared_bytes:
            array = f"[{self.shared_bytes} x i8] undef, align 16"
            text = f"@{NAME}_shared = internal addrspace(3) global {array}\n{text}"
        return text

    def position(self, axis: str) -> Register:
        register = f"{'tid' if axis in THREAD_AXES else 'ctaid'}.{axis[-1]}"
        index = self.f.call(I32, f"@llvm.nvvm.read.ptx.sreg.{register}")
        return index.cast("zext", I64)

    def barrier(self) -> None:
        self.f.call(VOID, "@llvm.nvvm.barrier0")

    def shuffle(self, bits: Register, distance: int) -> Register:
        all_lanes, other, last_lane = (self.f.constant(I32, n) for n in (-1, distance, 31))
        return self.f.call(I32, "@llvm.nvvm.shfl.sync.bfly.i32", all_lanes, bits, other, last_lane)

    def shared_memory(self) -> Register:
        return self.f.emit(PTR, f"addrspacecast ptr addrspace(3) @{NAME}_shared to ptr")

    def leave(self) -> None:
        self.f.ret()
