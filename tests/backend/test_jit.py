"""Loading LLVM text: mistakes raise, and code lives as long as it is held."""

import ctypes
import functools
import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from compiler.backend import target
from compiler.backend.llvm import engine

UNARY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def adder(amount, name="f"):
    return f"define i64 @{name}(i64 %x) nounwind {{ %y = add i64 %x, {amount}  ret i64 %y }}"


def caller(callee):
    return f"define i64 @f(i64 %x) nounwind {{ %y = call i64 {callee}(i64 %x)  ret i64 %y }}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("define i64 @f(", "parsing error"),
        ("define i64 @f() { %x = add i64 %y, 1  %y = add i64 1, 1  ret i64 %x }", "dominate"),
        ("declare i64 @nowhere_at_all(i64)" + caller("@nowhere_at_all"), "materialize|not found"),
        (adder(1, "g"), "not found"),
    ],
)
def test_a_bad_module_raises_and_the_next_one_loads(text, message):
    with pytest.raises(RuntimeError, match=message):
        engine.load(text, ["f"])
    code = engine.load(adder(1), ["f"])
    assert UNARY(code["f"])(1) == 2


def test_symbols_come_from_routines_and_from_the_process():
    double = UNARY(lambda x: 2 * x)
    twice = engine.Routine("@twice", (), lambda: ctypes.cast(double, ctypes.c_void_p).value)
    ours = engine.load("declare i64 @twice(i64)" + caller("@twice"), ["f"], [twice])
    libc = engine.load("declare i64 @llabs(i64) nobuiltin " + caller("@llabs"), ["f"])
    assert (UNARY(ours["f"])(-4), UNARY(libc["f"])(-4)) == (-8, 4)


def test_a_shared_routine_is_written_once_and_only_when_needed():
    written = []
    routine = engine.shared("@g", "declare i64 @g(i64)", lambda: written.append(1) or adder(5, "g"))
    text = engine.prelude([routine, routine]) + caller("@g")
    assert "g" in engine.assembly(text) and not written
    with ThreadPoolExecutor(4) as pool:
        codes = list(pool.map(lambda _: engine.load(text, ["f"], [routine]), range(8)))
    assert [UNARY(code["f"])(1) for code in codes] == [6] * 8 and written == [1]


def test_libraries_are_compiled_beside_the_first_program_that_calls_them(monkeypatch):
    batches, real, ready = [], engine._objects, []
    monkeypatch.setattr(engine, "_objects", lambda *x: batches.append(len(x[0])) or real(*x))
    inner = engine.Library(lambda: adder(5, "h"), set_up=ready.append)
    h = inner.routine("@h", "declare i64 @h(i64)")
    g = engine.shared("@g", "declare i64 @g(i64)", lambda: caller("@h").replace("@f", "@g"), [h])
    codes = [engine.load(engine.prelude([g]) + caller("@g"), ["f"], [g]) for _ in range(2)]
    assert [UNARY(code["f"])(1) for code in codes] == [6, 6]
    assert batches == [3, 1] and ready == [inner.code]


def test_one_bad_text_among_several_raises():
    texts = [adder(k, f"f{k}") for k in range(101, 105)]
    with pytest.raises(RuntimeError, match="parsing error"):
        engine.load([*texts, "define i64 @f("], ["f"])
    code = engine.load(texts, ["f101", "f104"])
    assert (UNARY(code["f101"])(0), UNARY(code["f104"])(0)) == (101, 104)


def test_code_outlives_its_neighbours_even_in_cycles():
    kept = {}
    for amount in range(30):
        cycle = [engine.load(adder(amount), ["f"])]
        cycle.append(cycle)
        if amount % 3 == 0:
            kept[amount] = cycle[0]
    gc.collect()
    assert all(UNARY(code["f"])(0) == amount for amount, code in kept.items())


def test_a_linker_goes_with_the_last_code_that_it_has_linked(monkeypatch):
    monkeypatch.setattr(engine, "_links", itertools.count(engine.LINKS_PER_LINKER << 40))
    monkeypatch.setattr(engine, "_linker", functools.lru_cache(1)(engine._linker.__wrapped__))
    first, second = (engine.load(adder(amount), ["f"]) for amount in (1, 2))
    jit = engine._linker(target.host(), 1 << 40).jit
    engine._linker.cache_clear()
    del first
    assert not jit.closed and UNARY(second["f"])(0) == 2
    del second
    assert jit.closed


@pytest.mark.parametrize(
    ("other", "register"),
    [(target.SSE2, "xmm"), (target.AVX2, "ymm"), (target.AVX512, "zmm"), (target.AARCH64, ".4s")],
)
def test_each_target_gets_its_own_vectors(other, register):
    vector = f"<{other.lanes('float32')} x float>"
    text = f"define {vector} @f({vector} %x) {{ %y = fmul {vector} %x, %x  ret {vector} %y }}"
    assert register in engine.assembly(text, other)


def test_the_target_can_be_limited(monkeypatch):
    monkeypatch.setenv(target.LIMIT_VARIABLE, "sse2")
    assert target.host().vector_bytes == 16
    assert not target.host().has("avx2")
    monkeypatch.setenv(target.LIMIT_VARIABLE, "z80")
    with pytest.raises(ValueError, match="avx2 or sse2"):
        target.host()


def test_a_library_that_a_signal_handler_loads_in_the_middle_stays():
    seen = []

    def handler(code):
        library.set_up = lambda code: None
        seen.append(library["f"])

    library = engine.Library(lambda: adder(7), set_up=handler)
    assert [library["f"]] == seen
    assert UNARY(library["f"])(1) == 8


def test_what_a_signal_handler_builds_in_the_middle_is_kept():
    seen = []

    @engine.once
    def build():
        if not seen:
            seen.append(None)
            seen.append(build())
        return object()

    assert build() is seen[1]
