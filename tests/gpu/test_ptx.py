"""The device's code: NVIDIA's assembler takes it, and its lines lead back to the bindings."""

import sys

import numpy as np
import programs
import pytest
from gpu.schedules import emulated

import compiler as C
from benchmarks import workloads
from compiler.backend.gpu import inspection
from compiler.backend.gpu.sass import assemble
from compiler.steps import bind

needs_ptxas = pytest.mark.skipif(sys.platform == "darwin", reason="NVIDIA has no wheel for macOS")
UNARY = """exp exp2 expm1 tanh log log1p log2 log10 sin cos tan arcsin arccos arctan sinh cosh
arcsinh arccosh arctanh cbrt sqrt floor ceil rint trunc""".split()
BINARY = "power logaddexp arctan2 hypot fmod remainder floor_divide".split()


def maths(x, y):
    return [getattr(np, f)(x) for f in UNARY] + [getattr(np, f)(x, y) for f in BINARY]


def gradient(fn, args, wrt):
    module = C.passes.Gradient(wrt)(C.capture(fn, *args))
    return C.build(module, target="cuda-emulator")


@needs_ptxas
@pytest.mark.parametrize("program", programs.core, ids=lambda p: p.name)
def test_ptxas_assembles_the_acceptance_programs(program):
    native = gradient(programs.as_loss(program.fn), program.inputs(), program.wrt)
    assert "EXIT" in assemble(native.assembly).code.text


@needs_ptxas
@pytest.mark.parametrize("name", ["mlp_large", "norm_softmax", "convolution"])
def test_large_kernels_fit_in_the_registers(name):
    case = workloads.case(name, False)
    found = assemble(gradient(case.function, case.arguments, 0).assembly, "sm_90")
    assert found.spilled_bytes == 0 < found.shared_bytes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_maths_needs_no_library(dtype):
    """A CPU hands `fmod` and the sines of large angles to C's library. A GPU has none."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    edges = [
        0.0,
        -0.0,
        1,
        -1,
        np.inf,
        -np.inf,
        np.nan,
        info.max,
        info.tiny,
        info.smallest_subnormal,
    ]
    patterns = np.frombuffer(rng.bytes(2000 * info.bits // 8), dtype)
    x = np.concatenate(
        [np.repeat(edges, 10), 3 * rng.normal(size=900), patterns[:1000]], dtype=dtype
    )
    y = np.concatenate([np.tile(edges, 10), 3 * rng.normal(size=900), patterns[1000:]], dtype=dtype)
    native = emulated(maths, [x, y])
    with np.errstate(all="ignore"):
        for name, found, expected in zip(UNARY + BINARY, native(x, y), maths(x, y), strict=True):
            floor = info.eps * 10 if name == "logaddexp" else info.tiny
            np.testing.assert_allclose(found, expected, 8 * info.eps, floor, err_msg=name)
    assert ".extern" not in native.assembly
    assert sys.platform == "darwin" or assemble(native.assembly).registers


@needs_ptxas
def test_every_listing_leads_back_to_the_bindings():
    native = emulated(lambda x: np.sqrt(x).sum(axis=1), [C.f32["n", 300]])
    (kernel,) = inspection.kernels(native)
    (root,) = (x.id for x in kernel.binding.blocks[0].walk() if x.op.name == "sqrt")
    listings = {
        "llvm.sqrt": inspection.llvm_of(native, kernel.id),
        "sqrt.rn": inspection.ptx_of(native, kernel.id),
        "MUFU.RSQ": inspection.sass_of(native, kernel.id).code,
    }
    for instruction, code in listings.items():
        lines = zip(code.text.split("\n"), code.bindings, strict=True)
        assert next(id_ for line, id_ in lines if instruction in line) == root
    assert "shfl.sync.bfly" in native.assembly


@pytest.mark.parametrize(("threads", "blocks", "sectors"), [("j", "i", 4), ("i", "j", 32)])
def test_a_trace_shows_whether_a_warp_coalesces(threads, blocks, sectors):
    x = np.ones((64, 64), np.float32)
    native = emulated(lambda x: -x, [x], [bind(blocks, "blockIdx.x"), bind(threads, "threadIdx.x")])
    (trace,) = inspection.trace(native, x).values()
    assert [(each.kind, each.sectors()) for each in trace.touches] == [
        ("read", (sectors, 4)),
        ("write", (sectors, 4)),
    ]
