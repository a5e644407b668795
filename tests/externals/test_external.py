"""`external`: any Python function, called as the program runs."""

import math
import pickle
import threading
import time
import traceback

import numpy as np
import pytest
import scipy.interpolate
import scipy.special
import scipy.stats
from oracle import assert_same

import compiler as C
from compiler.ir.pytrees.trees import tree_leaves
from compiler.ir.value import implements, overridable
from compiler.ops.externals import call_external, named

X = np.array([0.5, 1.25, 2.0])

bessel = C.external(scipy.special.jv, returns=lambda order, x: x)


@C.register_gradient("bessel of any order")
def _(g, order, x):
    slope = bessel.with_gradient("bessel of any order")
    return [None, g * (slope(order - 1, x) - slope(order + 1, x)) / 2]


def test_a_registered_gradient_serves_both_modes_and_the_second_order():
    def f(x):
        return C.checkpoint(bessel.with_gradient("bessel of any order"))(0, x)

    assert_same(C.jvp(f, (X,), (np.ones(3),))[1], scipy.special.jvp(0, X))
    assert_same(C.hessian(lambda x: np.sum(f(x)))(X), np.diag(scipy.special.jvp(0, X, 2)))
    assert C.check_gradient(lambda x: np.sum(f(x)), X).ok


def test_it_needs_no_gradient_off_the_path_to_the_loss():
    layer = C.function(lambda w, x: np.sum(w * bessel(0, x)))
    assert_same(C.grad(layer)(X, X), scipy.special.jv(0, X))
    with pytest.raises(C.CompilerError, match=r"(?s)`jv` has no derivative.*with_gradient"):
        C.grad(layer, wrt=1)(X, X)


def summary(data, mode, *, scale):
    x = data["x"] * scale
    return {"count": len(x), "parts": (getattr(x, mode)(), np.outer(x, x).astype(np.float32))}


def summary_types(data, mode, *, scale):
    (n,) = data["x"].shape
    return {"parts": (C.f64[()], C.f32[n, n]), "count": int}


def test_trees_keywords_and_symbolic_sizes_in_every_way_to_run():
    call = C.external(summary, returns=summary_types)

    def f(x):
        found = call({"x": x[x > 1]}, "sum", scale=x.sum())
        return found["parts"][1] * found["count"] + found["parts"][0]

    module = C.capture(f, C.f64["n"])
    assert C.parse(str(module), module.constants) == module
    names = dict(module.constants)
    exec(str(module), names)
    runs = C.build(module), C.build(module, "cuda-emulator"), lambda x: C.evaluate(module, x)
    for run in (*runs, names["f"]):
        for x in (X, X[:1], np.arange(9.0)):
            assert_same(run(x), f(x), tol=1e-6)
    assert_same(C.evaluate(pickle.loads(pickle.dumps(module)), X), f(X), tol=1e-6)


def test_each_call_happens_once_and_in_its_turn():
    calls = []
    note = C.external(lambda tag, x: calls.append((tag, float(x))), returns=())

    def f(x):
        for i in range(20):
            note("same", x[0]), note("same", x[0])
            if x[i % 3] > 1:
                note("large", i)
        return np.sum(x)

    f(X)
    want, calls[:] = list(calls), []
    C.grad(f)(X)
    assert calls == want


def test_a_function_that_keeps_or_writes_its_arguments_harms_nothing():
    kept, shared = [], np.zeros(3)

    def greedy(x):
        kept.append(x)
        shared[:] = x
        x[:] = -1
        x.resize(1000, refcheck=False)
        return shared

    call = C.external(greedy, returns=C.f64[3])
    native, x = C.jit(lambda x: call(x) + call(2 * x) + x), X.copy()
    assert_same(native(x), 4 * X)
    del native
    assert_same(x, X)
    assert [y.sum() for y in kept] == [-3, -3]


def test_it_may_call_the_compiled_function_that_called_it():
    call = C.external(lambda x: native(x - 1))
    native = C.jit(lambda x: x * call(x) + 0 * np.exp(x) if x[0] > 1 else x)
    assert_same(native(np.full(2, 5.0)), np.full(2, 120.0))
    with pytest.raises(RecursionError):
        native(np.full(2, 1e9))
    assert_same(native(np.full(2, 3.0)), np.full(2, 6.0))


def test_threads_call_back_between_long_kernels():
    call, x, results = C.external(np.cumsum), np.linspace(0, 1, 300_000), []
    native = C.jit(lambda x: np.sum(np.sin(call(np.exp(x)) / len(x))))
    threads = [threading.Thread(target=lambda: results.append(native(x))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(results, [np.sum(np.sin(np.cumsum(np.exp(x)) / len(x)))] * 3)


def test_a_result_of_another_type_is_an_error():
    answers = [X[:2], X.astype(np.float32), X + 0j, list(X), None, "x", 1.0, (X, X)]
    answers.append(np.ma.masked_array(X))
    remaining = iter([*answers, X.astype(">f8")])
    moody = C.external(lambda x: next(remaining))
    native = C.jit(lambda x: moody(x))
    for _ in answers:
        with pytest.raises(C.CompilerError, match=r"(?s)`moody` returned .*f64\[3\].*moody\(x\)"):
            native(X)
    assert_same(native(X), X)
    pair = C.external(lambda x: x, returns=(C.f64[()], C.f64[()], C.f64[()]))
    with pytest.raises(C.CompilerError, match="says a tuple of 3"):
        C.evaluate(C.capture(pair, X), X)


def test_its_own_exception_reaches_the_caller_from_the_users_line():
    def stop(x):
        raise KeyboardInterrupt

    call = C.external(stop)
    with pytest.raises(KeyboardInterrupt) as caught:
        C.jit(lambda x: call(x) + 1)(X)
    assert [entry.name for entry in caught.traceback][-2:] == ["<lambda>", "stop"]
    assert "call(x) + 1" in str(caught.traceback[-2].statement)


def test_one_that_is_defined_inside_sees_its_variables_as_they_were():
    def f(x):
        for order in range(3):
            x = x + C.external(lambda y: scipy.special.jv(order, y))(x)
        return x + C.external(math.gamma)(float(x[0]))

    assert_same(C.jit(f)(X), f(X))
    with pytest.raises(C.CompilerError, match=r"(?s)reads `x` from around it.*Pass it"):
        C.capture(lambda x: C.external(lambda y: x + y)(x), X)


@pytest.mark.parametrize(
    "fn, message",
    [
        (lambda x: C.external(np.sort, returns=np.float64)(x), "`returns` takes types"),
        (lambda x: C.external(np.sort, returns=C.f64["m"])(x), "the size `m`, which no argument"),
        (lambda x: C.external(len)("text"), "no array as its first argument"),
    ],
)
def test_mistakes(fn, message):
    with pytest.raises(C.CompilerError, match=message):
        C.capture(fn, X)


SPLINE = scipy.interpolate.CubicSpline(X, X**2)


@pytest.mark.parametrize(
    "fn, name",
    [
        (lambda x: scipy.stats.levy_stable.logpdf(x, 1.5, 0), "scipy.stats.levy_stable.logpdf"),
        (lambda x: scipy.special.airy(x), "scipy.special.airy"),
        (lambda x: np.fft.fft(x), "np.fft.fft"),
        (lambda x: SPLINE.solve(x[0]), "scipy.interpolate.CubicSpline.solve"),
    ],
)
def test_what_is_not_supported_is_named_with_the_way_out(fn, name):
    with pytest.raises(C.CompilerError, match=rf"(?s)^{name} is not supported.*external\("):
        C.capture(fn, X)


@pytest.mark.parametrize(
    "fn, spelled",
    [
        (lambda x: scipy.special.airy(x), "scipy.special.airy"),
        (lambda x: SPLINE.solve(x[0]), "SPLINE.solve"),
        (lambda x: x * time.thread_time(), "time.thread_time"),
        (lambda x: list(map(scipy.special.airy, [x])), "fn"),
        (lambda x: np.fft.fft(x), "fn"),  # whose result is complex
        (lambda x: x.view(np.int64), "fn"),
        (lambda x: np.histogram(x, bins="auto"), "fn"),
        (lambda x: np.sum(x * 1j), "fn"),
        (lambda x: np.unique(x, equal_nan=False), "fn"),
    ],
)
def test_the_way_out_can_be_copied(fn, spelled):
    with pytest.raises(C.CompilerError, match=rf"`C.external\({spelled}, returns="):
        C.capture(fn, X)


seen = []


@named("a pure function of the tests")
def _pure(x):
    seen.append(x.flags.writeable or x.flags.owndata)
    return 2 * x


@overridable
def doubled(x):
    return 2 * x


implements(doubled)(lambda x: call_external(_pure, [x.type], x)[0])


def test_a_pure_call_is_merged_or_dropped_and_reads_in_place():
    module = C.capture(lambda x: [doubled(-x), doubled(x) + doubled(x)][1], X)
    assert C.parse(str(module)) == module
    assert_same(C.build(module)(X), 4 * X)
    assert seen == [False]


def test_the_traceback_of_a_routine_holds_no_view_of_the_programs_memory():
    with pytest.raises(np.linalg.LinAlgError, match=r"svdvals\(x / 0\)") as caught:
        C.jit(lambda x: np.linalg.svdvals(x / 0))(np.ones((3, 3)))
    errors = (caught.value, caught.value.__context__)
    frames = [frame for x in errors for frame, _ in traceback.walk_tb(x.__traceback__)]
    held = tree_leaves([list(frame.f_locals.values()) for frame in frames])
    assert "finite" in [frame.f_code.co_name for frame in frames]
    assert not any(isinstance(x, np.ndarray) and np.isinf(x).any() for x in held)
