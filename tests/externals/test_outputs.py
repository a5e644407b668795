"""`print`, warnings, logs and `np.testing` run when the function does, with real values."""

import collections
import io
import logging
import pprint
import sys
import time
import types
import warnings

import numpy as np
import pytest
from oracle import assert_same

import compiler as C

X = np.array([0.5, -1.25, 2.0])
Pair = collections.namedtuple("Pair", "first second")


class Layer:
    def __init__(self, w):
        self.w = w

    def __repr__(self):
        return f"Layer({self.w.mean():.2f})"


def chatty(x):
    total, count = x.sum(), int(x.argmax())
    print(x, total, count, float(total), x.shape, x.dtype, None, sep=" | ", end=".\n")
    print(f"{total:.3f} {count:>{count + 2}} {total!r} {x=} {str(total):>9}")
    print("%5.2f and %d, %s" % (total, count, x), "%e" % total, "%(a)g" % {"a": total})  # noqa: UP031
    print("{} {b:.1%}".format(x, b=total), ", ".join(f"{v:.1f}" for v in x))  # noqa: UP032
    print([total, x], {"loss": total}, Pair(count, x), Layer(x), [Layer(2 * x)], f"{Layer(x)}")
    message = "total " + str(total)
    message += f" of {len(x)}"
    print(message.upper().center(30, "*"), "#" * count, "high" if total > 1 else "low")
    print(np.array2string(x, precision=1), repr(x.astype(np.float32)), x > 0, file=sys.stderr)
    sys.stdout.write(f"{total}\n")
    pprint.pprint({"x": x})
    y = x.copy()
    before = f"{y}"
    y[0] = 7
    print(before, y, [v * 2 for v in np.tile(x, 20)][:2])
    while total < 5:
        total = total * 2 + 3
        if total > 4:
            print("past four:", total)
    return total


def test_print_shows_what_python_would(capsys):
    module = C.capture(chatty, X)
    assert C.parse(str(module), module.constants) == module
    native = C.jit(chatty)
    for x in (X, X[::-1] - 1):
        chatty(x)
        want = capsys.readouterr()
        for run in (native, lambda x: C.evaluate(module, x)):
            run(x)
            assert capsys.readouterr() == want


def test_it_prints_once_under_any_derivative(capsys):
    def f(x):
        y = C.checkpoint(lambda x: [print(f"{x[0]:.1f}"), np.sin(x)][1])(x)
        return np.sum(y)

    for derivative in (C.grad(f), C.hessian(f), lambda x: C.vjp(f, x)[1](1.0)):
        derivative(X)
        assert capsys.readouterr().out == "0.5\n"


def test_a_print_comes_before_the_error_that_follows_it(capsys):
    file = io.StringIO()

    def f(x, i):
        print("reading", i, file=file)
        y = x[i]
        print("read", file=file)
        return y

    with pytest.raises(IndexError):
        C.jit(f)(X, np.int64(5))
    assert file.getvalue() == "reading 5\n"


def test_a_capture_that_fails_shows_the_types_that_it_would_have_printed(capsys):
    def f(x):
        print("%.2f" % x.sum(), x.shape, f"{x}")  # noqa: UP031
        return x + np.ones(2)

    with pytest.raises(C.CompilerError):
        C.jit(f)(X)
    assert capsys.readouterr().out == "<f64[()]> (3,) <f64[3]>\n"


def test_text_from_data_has_no_other_use():
    for use in (len, lambda text: {"1.25": 1}.get(text), lambda text: text in ["1.25"], str):
        with pytest.raises(C.CompilerError, match="used as text"):
            C.capture(lambda x, use=use: use(f"{x.sum()}"), X)
    table = {f"w{k}": float(k) for k in range(40)}
    assert C.jit(lambda x: sum(x * table[f"w{k}"] for k in range(40)))(1.0) == 780


def test_a_warning_comes_from_the_users_line_and_only_on_its_path():
    def f(x):
        if x.min() < 0:
            warnings.warn(f"{x.min()} is negative", RuntimeWarning, stacklevel=1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.warn("hidden", stacklevel=2)
        return x

    native = C.jit(f)
    with warnings.catch_warnings(record=True, action="always") as caught:
        native(abs(X)), native(X)
    assert [(str(w.message), w.category, w.filename, w.lineno) for w in caught] == [
        ("-1.25 is negative", RuntimeWarning, __file__, f.__code__.co_firstlineno + 2)
    ]


def test_logging_follows_the_level_at_each_call(caplog):
    logger = logging.getLogger("training")

    def f(x):
        logger.info("loss %.2f", x.sum())
        logging.warning(f"{x.max()}")
        return x

    native = C.jit(f)
    native(X)
    with caplog.at_level(logging.INFO):
        native(2 * X)
    records = [(r.name, r.getMessage(), r.funcName) for r in caplog.records]
    assert records == [("root", "2.0", "f"), ("training", "loss 2.50", "f"), ("root", "4.0", "f")]


def test_numpys_assertions():
    def f(x):
        np.testing.assert_allclose(x.sum(), 1.25, err_msg=f"at {x[0]}")
        np.testing.assert_array_less(x, [9, 9, 9])
        np.testing.assert_equal(x.shape, (3,))
        return np.sum(x**2)

    native = C.grad(f)
    assert_same(native(X), 2 * X)
    with pytest.raises(AssertionError, match=r"(?s)at 1\.0.*ACTUAL: array\(2\.5\)"):
        native(2 * X)
    assert C.check_gradient(f, X).ok


def test_a_kernel_cannot_print():
    with pytest.raises(C.CompilerError, match="`print` cannot be called inside a kernel"):
        C.capture(lambda x: C.compute(3, lambda i: [print(i), x[i]][1]), X)


def test_a_clock_is_read_on_each_call_and_in_its_turn():
    def timed(x):
        start = time.perf_counter()
        ticks = [time.monotonic_ns() for _ in range(20)]
        return np.sum(x * x), (start, time.perf_counter(), ticks)

    native = C.grad(timed, has_aux=True)
    for _ in range(2):
        before = time.perf_counter()
        gradient, (start, end, ticks) = native(X)
        assert before <= start <= end <= time.perf_counter()
        assert ticks == sorted(ticks) and type(ticks[0]) is int
        assert_same(gradient, 2 * X)
    assert len(native.builds) == 1


def test_a_module_that_reads_a_clock_is_stored_and_derived():
    def timed(x):
        start = time.time()
        print(f"{time.time() - start:.0f} s")
        return np.sum(x * x)

    module = C.capture(timed, X)
    assert C.evaluate(C.parse(str(module)), X) == np.sum(X * X)
    assert "2 * x" in C.derive(timed, X).python and C.check_gradient(timed, X)


def test_a_namespace_and_a_log_print_as_the_call_has_changed_them(capsys):
    def step(state, x):
        state.total = state.total + x
        state.log.append(float(x[0]))
        print(state.log, state)

    def printed(fn):
        state = types.SimpleNamespace(total=X, log=[])
        for _ in range(4):
            fn(state, X)
        return capsys.readouterr().out

    assert printed(C.jit(step)) == printed(step)


def test_print_options_reach_what_is_printed_under_them(capsys):
    def show(x, digits):
        with np.printoptions(precision=digits):
            text = f"{x} and {np.ones(2) / 3}"
            with np.printoptions(sign="+"):
                print(x, [x], repr(x))
        print(text, x)
        if x[0] > 0:
            np.set_printoptions(precision=digits + 1)
        print(x)

    def printed(fn):
        for scale, digits in [(1, 2), (2, 2), (-1, 2), (1, 3)]:
            with np.printoptions():
                fn(scale * X / 7, digits)
                print(X / 3)
        return capsys.readouterr().out

    assert printed(C.jit(show)) == printed(show)
    before = np.get_printoptions()
    C.check_gradient(lambda x: show(x, 2) or x.sum(), X)
    assert np.get_printoptions() == before
