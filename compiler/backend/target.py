"""The processor that code is made for.

The back end writes its vectors out, so it must know how wide they are and how many fit in
registers. A loop over float32 takes `AVX2.lanes(np.float32) == 8` elements an iteration, and
`SSE2.lanes(np.float32) == 4`. Code runs only on `host()`; any target can be shown as assembly.
"""

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import DTypeLike

__all__ = ["AARCH64", "AVX2", "AVX512", "CACHE_LINE", "SSE2", "Target", "host"]

LIMIT_VARIABLE = "ADJOINT_EXPLORER_TARGET"
CACHE_LINE = 64  # bytes


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str  # as LLVM spells them: "+avx2,+fma,-avx512f"
    vector_bytes: int
    registers: int  # vector registers
    has_fma: bool

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    def lanes(self, dtype: DTypeLike) -> int:
        """How many elements of `dtype` fill a vector register."""
        return self.vector_bytes // np.dtype(dtype).itemsize


def describe(triple: str, cpu: str, features: str) -> Target:
    """Work out the shape of the vector unit from LLVM's names for a processor."""
    present = {name[1:] for name in features.split(",") if name.startswith("+")}
    if triple.startswith(("aarch64", "arm64")):
        return Target(triple, cpu, features, 16, 32, True)
    if "avx512f" in present:
        return Target(triple, cpu, features, 64, 32, True)
    return Target(triple, cpu, features, 32 if "avx2" in present else 16, 16, "fma" in present)


_X86 = "x86_64-unknown-linux-gnu"
SSE2 = describe(_X86, "x86-64", "+sse2")
AVX2 = describe(_X86, "x86-64-v3", SSE2.features + ",+sse4.1,+avx,+avx2,+fma")
AVX512 = describe(_X86, "x86-64-v4", AVX2.features + ",+avx512f,+avx512dq,+avx512bw,+avx512vl")
AARCH64 = describe("aarch64-unknown-linux-gnu", "generic", "+neon")

_LIMITS = {"sse2": SSE2, "avx2": AVX2}


def host() -> Target:
    """This processor, or as much of it as ADJOINT_EXPLORER_TARGET allows."""
    return _limited_host(os.environ.get(LIMIT_VARIABLE, "").strip().lower())


@functools.cache
def _limited_host(limit: str) -> Target:
    triple = llvm.get_process_triple()
    whole = describe(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    if not limit:
        return whole
    if limit not in _LIMITS:
        raise ValueError(f"{LIMIT_VARIABLE} is {limit!r}. Set it to avx2 or sse2, or unset it.")
    ceiling = _LIMITS[limit]
    # A limit only takes away: an instruction that the processor lacks would kill the process.
    if whole.is_x86 and all(whole.has(name[1:]) for name in ceiling.features.split(",")):
        return describe(triple, ceiling.cpu, ceiling.features)
    return whole
