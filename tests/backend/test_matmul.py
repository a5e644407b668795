"""The matrix product against NumPy. Operands are small whole numbers, so it must agree exactly."""

import ctypes
import itertools
import mmap
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.matmul_speed import EPILOGUE, POLL, operands, product
from compiler.backend import target
from compiler.backend.cpu import gemm, threads
from compiler.backend.llvm import builder, engine

LAYOUTS = ["rows", "columns", "strided", "reversed", "padded", "broadcast"]
SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 10, 15, 16, 17, 26, 33, 49, 64, 100, 257, 530]


@pytest.fixture(autouse=True)
def three_threads():
    threads.set_num_threads(3)
    yield
    threads.set_num_threads(None)


def laid_out(rng, shape, dtype, layout):
    """An array with NaN in the gaps between its elements, so that reading one shows."""
    *outer, rows, cols = shape
    if layout == "columns":
        return laid_out(rng, (*outer, cols, rows), dtype, "rows").mT
    if layout == "broadcast":
        stored = [rng.choice([min(size, 1), size]) for size in shape]
        return np.broadcast_to(laid_out(rng, stored, dtype, "rows"), shape)
    room = {"strided": (2 * rows, 3 * cols), "padded": (rows, cols + 3)}.get(layout, (rows, cols))
    steps = {"strided": (2, 3), "reversed": (-1, -1)}.get(layout, (1, 1))
    view = np.full((*outer, *room), np.nan, dtype)[..., :: steps[0], :: steps[1]][..., :cols]
    view[...] = rng.integers(-3, 4, shape)
    return view


def check(rng, dtype, m, k, n, layouts, batch=(), summed=()):
    a = laid_out(rng, (*batch, *summed, m, k), dtype, layouts[0])
    b = laid_out(rng, (*batch, *summed, k, n), dtype, layouts[1])
    accumulate, margin = rng.integers(2, size=2).tolist()
    around = np.full((*batch, m + 2, n + margin), np.nan, dtype)
    c = around[..., 1:-1, :n]
    expected = (a @ b).sum(axis=tuple(range(len(batch), a.ndim - 2)))
    if accumulate:
        c[...] = rng.integers(-3, 4, c.shape)
        expected += c
    reported, visits, lock = np.zeros_like(c), np.zeros(c.shape, int), threading.Lock()

    def epilogue(_, flat, row, rows, col, cols):
        block = (*np.unravel_index(flat, batch), slice(row, row + rows), slice(col, col + cols))
        with lock:
            reported[block] = c[block]
            visits[block] += 1

    case = f"{batch} {summed} {m}x{k}x{n} {layouts} {accumulate=}"
    assert product(a, b, c, accumulate, EPILOGUE(epilogue))() == 0
    assert np.array_equal(c, expected), case
    assert np.array_equal(reported, expected) and (visits == 1).all(), case
    assert np.isnan(around).sum() == around.size - c.size, case


def check_random_cases(dtype, count):
    rng = np.random.default_rng(count)
    for _ in range(count):
        batch, summed = (
            tuple(rng.choice([0, 1, 2, 3, 11], rank, p=[0.04, 0.16, 0.3, 0.3, 0.2]).tolist())
            for rank in rng.choice([0, 0, 0, 1, 2], 2)
        )
        m, k, n = rng.choice(SIZES[:-3] if batch or summed else SIZES, 3).tolist()
        layouts = rng.choice(LAYOUTS, 2, p=[0.35, 0.35, 0.05, 0.05, 0.1, 0.1])
        check(rng, dtype, m, k, n, layouts, batch, summed)


@pytest.mark.parametrize(
    ("limit", "dtype"),
    [("", np.float32), ("", np.float64), ("avx2", np.float32), ("sse2", np.float64)],
)
def test_any_sizes_strides_batches_and_sums(limit, dtype, monkeypatch):
    if limit:
        monkeypatch.setenv(target.LIMIT_VARIABLE, limit)
    check_random_cases(dtype, 400)


@pytest.mark.exhaustive
@pytest.mark.parametrize("limit", ["", "avx2", "sse2"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_more_cases(limit, dtype, monkeypatch):
    monkeypatch.setenv(target.LIMIT_VARIABLE, limit)
    check_random_cases(dtype, 6000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "sizes",
    [
        *[(1, 9001, 1), (1, 700, 9001), (3, 700, 1100), (3001, 300, 1), (40, 9001, 3)],
        *[(8, 20000, 16), (70, 3000, 50), (2000, 40, 10), (200, 600, 700), (9000, 2, 70)],
    ],
    ids=str,
)
def test_large_and_thin_products(sizes, dtype):
    for layouts in itertools.product(["rows", "columns"], repeat=2):
        check(np.random.default_rng(sizes), dtype, *sizes, layouts)


def test_a_convolution_and_its_weight_gradient():
    rng = np.random.default_rng(0)
    check(rng, np.float32, 26, 24, 16, ["padded", "broadcast"], batch=(8, 26), summed=(3,))
    check(rng, np.float32, 8, 26, 16, ["columns", "rows"], summed=(32, 26))


@pytest.mark.parametrize(
    "shape", ["130x700x90", "8Tx30000x16", "1x900x900", "900x900x1", "5x40x99x70"]
)
def test_the_bits_do_not_depend_on_the_number_of_threads(shape):
    a, b, c = operands(shape, np.float32)
    results = set()
    for count in (1, 2, 3, 7):
        threads.set_num_threads(count)
        product(a, b, c)()
        results.add(c.tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(c, a.astype(float) @ b, atol=2e-6 * a.shape[-1] ** 0.5 * 4)


@pytest.mark.parametrize("shape", ["7x13x19", "20x21x1", "1x21x37", "9Tx70x10T"])
def test_an_infinity_reaches_only_its_own_row(shape):
    a, b, c = operands(shape, np.float32)
    for p in range(a.shape[1]):
        spoiled = a.copy(order="K")
        spoiled[-1, p] = np.inf
        product(spoiled, b, c)()
        assert np.array_equal(c[-1], np.inf * b[p]) and np.isfinite(c[:-1]).all()


@pytest.mark.skipif(sys.platform == "win32", reason="uses mprotect")
@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_is_read_outside_the_operands(at_end):
    page, size = mmap.PAGESIZE, 32 * mmap.PAGESIZE

    def fenced():
        memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
        for start in (0, page + size):
            fence = ctypes.c_void_p(memory.ctypes.data + start)
            assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(page), 0) == 0
        floats = memory[page:-page].view(np.float32)
        floats[:] = 1
        return floats

    def matrix(floats, rows, cols, transposed):
        flat = floats[-rows * cols :] if at_end else floats[: rows * cols]
        return flat.reshape(cols, rows).T if transposed else flat.reshape(rows, cols)

    x, y, z = fenced(), fenced(), fenced()
    for m, k, n in itertools.product([1, 3, 8, 13, 37, 131], repeat=3):
        for flip_a, flip_b in itertools.product([False, True], repeat=2):
            c = matrix(z, m, n, False)
            product(matrix(x, m, k, flip_a), matrix(y, k, n, flip_b), c)()
            assert (c == k).all()


@pytest.mark.parametrize(("m", "k", "n"), [(3000, 10**6, 3000), (4, 10**11, 4), (10**5, 10**7, 1)])
def test_a_poll_on_the_calling_thread_stops_a_product_that_would_take_minutes(m, k, n):
    callers = []

    def poll(_):
        callers.append(threading.get_ident())
        return 7 if len(callers) == 3 else 0

    a, b = np.broadcast_to(np.float32(1), (m, k)), np.broadcast_to(np.float32(1), (k, n))
    assert product(a, b, np.empty((m, n), np.float32), poll=POLL(poll))() == 7
    assert callers == [threading.get_ident()] * 3


def test_callers_on_several_threads_do_not_share_scratch():
    def run(seed):
        rng = np.random.default_rng(seed)
        for _ in range(10):
            check(rng, np.float32, 60, 1200, 70, ["columns", "columns"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))


@pytest.mark.parametrize(
    ("other", "instruction"), [(target.AARCH64, "fmla"), (target.AVX512, "zmm")]
)
def test_it_compiles_for_other_processors(other, instruction):
    texts = [engine.prelude(gemm.NEEDS) + x for x in gemm.definitions(builder.F32, other)]
    assert instruction in "".join(engine.assembly(text, other) for text in texts)
