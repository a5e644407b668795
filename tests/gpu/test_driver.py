"""Launching and replaying through `cuda-bindings`, with a stand-in for the driver."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from gpu.schedules import fused
from oracle import assert_same

import compiler as C
from compiler.backend.gpu import driver, native
from compiler.errors import DeviceError

pytest.importorskip("cuda.bindings", reason="NVIDIA makes no wheel for macOS")
from gpu.stand_in import StandIn, Status, has_a_driver

rng = np.random.default_rng(0)


@pytest.fixture
def cuda(monkeypatch):
    stand_in, plain = StandIn(monkeypatch), native.GPUNative.__init__

    def init(self, module, *rest):
        stand_in.module = module
        plain(self, module, *rest)

    monkeypatch.setattr(native.GPUNative, "__init__", init)
    driver._open.cache_clear()
    yield stand_in
    gc.collect()
    driver._open.cache_clear()
    assert not stand_in.contexts


def build(fn, *types):
    return C.build(C.capture(fn, *types), target="cuda")


def layers(w, x):
    return np.tanh(np.tanh(x @ w) @ w).sum(axis=0)


def test_a_later_call_is_one_launch_of_a_graph(cuda):
    run = build(layers, C.f64[9, 9], C.f64["n", 9])
    for n in (5, 5, 70, 70, 5):
        args = rng.normal(size=(9, 9)), rng.normal(size=(n, 9))
        assert_same(run(*args), layers(*args))
    assert cuda.calls.count("cuGraphInstantiate") == 2
    cuda.calls.clear()
    args = rng.normal(size=(9, 9)), rng.normal(size=(70, 9))
    assert_same(run(*args), layers(*args))
    assert cuda.calls.count("cuGraphLaunch") == 1
    assert not {"cuLaunchKernel", "cuMemAlloc", "cuGraphInstantiate"} & set(cuda.calls)


def test_a_branch_on_data_is_never_replayed(cuda):
    def fn(x):
        while x.sum() > 1:
            x = x / 2
        return x

    run = build(fn, C.f64[4])
    for scale in (1, 1, 100, 0.1):
        assert_same(run(np.full(4, scale * 1.0)), fn(np.full(4, scale * 1.0)))
    assert "cuGraphLaunch" not in cuda.calls


def test_a_gradient_through_a_loop_with_a_negative_number(cuda):
    def loss(x, shift):
        for i in range(20):
            x = np.sin(x) * (i + shift) / 9
        return np.sum(x * x)

    module = C.passes.Gradient(0)(C.capture(loss, np.ones(5), np.int64(3)))
    run = C.build(module, target="cuda")
    for shift in np.array([-4, -4, -4, 2]):
        x = rng.normal(size=5)
        assert_same(run(x, shift), C.evaluate(module, x, shift))


def test_everything_is_freed_with_the_build(cuda, monkeypatch):
    monkeypatch.setattr(native, "MAX_GRAPHS", 2)
    run = build(lambda x: np.sum(x[:, None] * np.arange(3.0) ** 2), C.f64["n"])
    for n in (1, 1, 2, 2, 3, 3, 4, 4):
        assert run(np.ones(n)) == 5 * n
    assert len(cuda.alive) == 4  # the module, the stream and two graphs
    del run
    gc.collect()
    assert cuda.alive == cuda.memory == {}


def test_a_bad_index_in_a_replay(cuda):
    run, x = build(lambda x, i: x[i], np.ones(3), np.arange(2)), np.arange(3.0)
    for _ in range(3):
        assert_same(run(x, np.array([2, -3])), x[[2, -3]])
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        run(x, np.array([0, 7]))
    assert_same(run(x, np.array([1, 1])), np.ones(2))


def test_too_little_memory(cuda):
    run = build(lambda x: x[:, None] * x, C.f64["n"])
    with pytest.raises(MemoryError, match=r"(?s)free memory on the device.*x\[:, None\] \* x"):
        run(np.ones(10_000))
    assert cuda.memory == {}
    assert_same(run(np.ones(2)), np.ones((2, 2)))


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("start", Status.CUDA_ERROR_NO_DEVICE, "finds no GPU"),
        ("start", Status.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "could not start: .*MISMATCH"),
        ("capability", (6, 1), "has compute capability 6.1, and 7.5 is needed"),
    ],
)
def test_an_unusable_device(cuda, field, value, message):
    setattr(cuda, field, value)
    with pytest.raises(DeviceError, match=message):
        build(np.sin, np.ones(3))


@pytest.mark.skipif(has_a_driver(), reason="there is a driver")
def test_no_driver():
    with pytest.raises(DeviceError, match=r"(?s)driver is not installed.*cuda-emulator"):
        build(lambda x: -x, np.ones(3))


def test_without_the_extra():
    script = """
import sys; sys.modules["cuda"] = None
import numpy as np, compiler as C
module = C.capture(lambda x: -x, np.ones(2))
print(C.build(module, target="cuda-emulator")(np.ones(2)))
C.build(module, target="cuda")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[-1. -1.]\n"
    assert "`cuda-bindings` is not installed" in done.stderr


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("broken", ["cuLaunchKernel", "cuGraphLaunch"])
def test_a_device_that_is_wrong_is_not_believed(cuda, broken, by_hand):
    setattr(cuda, broken, lambda *args: None)
    module = C.capture(lambda x: {"y": np.sin(x)}, np.ones(3))
    run = C.build(C.passes.Schedule(target="cuda")(fused(module)) if by_hand else module, "cuda")
    if broken == "cuGraphLaunch":
        run(np.zeros(3))
    for _ in range(2):
        with pytest.raises(DeviceError, match=r"disagree on `result\['y'\]`"):
            run(np.ones(3))


def test_a_result_that_is_all_rounding_is_no_alarm(cuda):
    x = np.float32(rng.normal(size=5000) + 3)
    module = C.capture(lambda x: np.sum(x - x.mean()), x)
    found, on_the_cpu = (C.build(module, target)(x) for target in ("cuda", "cpu"))
    assert abs(found) < 0.01 and abs(found - on_the_cpu) > 0.01 * abs(on_the_cpu)
