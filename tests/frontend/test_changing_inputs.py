"""Lists of numbers as data, and lengths that become symbolic unasked."""

import statistics

import numpy as np
import pytest
from frontend.agree import ops_of
from oracle import assert_same, numeric_gradient

import compiler as C

rng = np.random.default_rng(0)
FLOATS = rng.normal(size=20_000).tolist()
TABLE = rng.normal(size=(50, 3))


def size_of(compiled):
    return len(ops_of(compiled.builds[0].module))


def smoothed(level, readings):
    errors = []
    for reading in readings:
        errors.append((reading - level) ** 2)
        level = 0.9 * level + 0.1 * reading
    return sum(errors) / len(readings) + np.mean(readings) + readings[-1]


def test_a_long_list_is_one_input():
    f = C.jit(smoothed)
    for readings in (FLOATS, FLOATS[::-1]):
        assert_same(f(0.5, readings), smoothed(0.5, readings))
    assert len(f.builds) == 1 and size_of(f) < 200


def test_the_gradient_by_a_long_list_is_a_list():
    f = C.grad(lambda p: sum(v * v for v in p["xs"]) * p["k"] + np.sum(np.array(p["rows"]) ** 3))
    found = f({"xs": FLOATS, "k": 2.0, "rows": TABLE.tolist()})
    assert type(found["xs"]) is list and type(found["xs"][0]) is float and size_of(f) < 200
    assert np.allclose(found["xs"], 4 * np.array(FLOATS))
    assert_same(found["rows"], (3 * TABLE**2).tolist())


@pytest.mark.parametrize(
    "items",
    [
        list(range(70)),
        [k / 2 if k % 2 else k for k in range(70)],
        [k % 3 == 0 for k in range(70)],
        list(np.arange(70, dtype=np.float32)),
        [(k, k / 3, [np.int8(k), np.int8(1)]) for k in range(70)],
        [*range(69), 2**70],
    ],
)
def test_the_items_keep_their_types(items):
    def f(items):
        return items[4], items[1] * 2, isinstance(items, list), type(items[1]).__name__

    assert_same(C.jit(f)(items), f(items))


def test_a_very_long_list_may_mix_ints_and_floats():
    f = C.jit(lambda items: sum(v if isinstance(v, int) else -v for v in items))
    assert f([1, 0.5] * 10_000) == 5000


def test_token_ids_of_any_length_share_a_build():
    def loss(table, ids, targets):
        h = np.zeros(3)
        for t in range(len(targets)):
            h = np.tanh(h + table[ids[t]]) * table[targets[t], 0]
        return np.sum(h) + np.sum(table[ids] ** 2)

    f = C.value_and_grad(loss)
    for length in [5, 9, 7, 30, 2, 80, 1, 12]:
        ids = rng.integers(50, size=length + 1).tolist()
        value, gradient = f(TABLE, ids, ids[1:])
        assert_same(value, loss(TABLE, ids, ids[1:]))
        assert set(np.flatnonzero(gradient.any(axis=1))) == set(ids)
    assert len(f.builds) == 3
    with pytest.raises(IndexError):
        f(TABLE, [1, 50], [2])


def test_a_list_that_python_needs_stays_a_constant_beside_one_that_is_data():
    words = dict(enumerate([0.5, 1.5, 2.5]))
    f = C.jit(lambda keys, ids: sum(words[k] for k in keys) * TABLE[ids].sum())
    for k in range(8):
        keys, ids = [k % 3, 1], [k, 2 * k]
        assert_same(f(keys, ids), f.__wrapped__(keys, ids))
    assert len(f.builds) <= 5


def test_a_long_list_may_be_changed_or_kept():
    def f(items, box):
        items.append(items[0] + 1)
        box["items"] = items

    ours, box = list(range(70)), {}
    C.jit(f)(ours, box)
    assert ours == [*range(70), 1] and box["items"] is ours
    C.jit(lambda items, box: box.update(kept=items))(ours, box)
    assert box["kept"] is ours


def test_a_jacobian_by_a_long_list():
    found = C.jacobian(lambda xs: np.array([xs[0] * xs[1], xs[64]]))([2.0] * 65)
    assert_same([found[0], found[2], found[64]], list(np.array([[2.0, 0], [0, 0], [0, 1]])))


def test_a_very_long_list_from_outside_is_data_unless_python_needs_it():
    readings = FLOATS[:3000]
    f, g = C.jit(lambda x: smoothed(x, readings)), C.jit(lambda x: x * statistics.median(readings))
    for _ in range(2):
        assert_same((f(1.0), g(1.0)), (f.__wrapped__(1.0), g.__wrapped__(1.0)))
        readings[-1] = readings[5] = 9.0
    assert len(f.builds) == 1


def test_lengths_that_keep_changing_become_symbolic():
    def loss(w, x, y, extra):
        return np.mean((x[1:] @ w - y) ** 2) + extra.sum()

    f = C.value_and_grad(loss)
    for n, m in [(4, 2), (7, 3), (5, 9), (20, 1), (2, 0), (4, 2), (33, 33)]:
        args = TABLE[0], TABLE[:n], TABLE[1:n, 0].copy(), np.ones(m)
        assert_same(f(*args)[0], loss(*args))
    assert len(f.builds) == 3
    with pytest.raises(C.CompilerError, match=r"f64\[5\] and f64\[7\]"):
        f(TABLE[0], TABLE[:6], np.ones(7), np.ones(1))


def test_axes_that_were_equal_by_chance_come_apart():
    f = C.jit(lambda a, b: a.sum() * b)
    for n, m in [(2, 2), (3, 3), (4, 4), (5, 6), (8, 2), (3, 9)]:
        assert_same(f(np.ones(n), np.ones(m)), np.full(m, float(n)))
    assert len(f.builds) == 4


def test_lengths_from_outside_become_symbolic_too():
    def loss(w):
        residual = np.zeros(len(y))
        for _ in range(20):
            residual = 0.5 * residual + x @ w - y
        return np.mean(residual**2) + extra.sum(axis=0) @ extra[0] / extra.size

    f, w = C.value_and_grad(loss), TABLE[0]
    for n, m in [(4, 2), (7, 3), (5, 9), (20, 1), (1, 4), (4, 2), (50, 3)]:
        x, y, extra = TABLE[:n], TABLE[:n, 0], np.cos(np.arange(m * (m + 1.0))).reshape(m, -1)
        assert_same(f(w), (loss(w), *numeric_gradient(loss, (w,), (0,))), tol=1e-6)
    assert len(f.builds) == 3
    y = y[1:]
    with pytest.raises(C.CompilerError, match=r"f64\[49\] and f64\[50\]"):
        f(w)


def test_an_array_from_outside_is_written_and_differentiated_at_any_length():
    held = {}

    def step(rate):
        slope = C.grad(lambda: np.sum(held["w"] ** 3), wrt="held['w']")()
        held["w"] -= rate * slope
        held["w"][0] = len(slope)
        return slope

    f = C.jit(step)
    for n in (2, 3, 4, 9, 1, 30):
        held["w"] = w = np.arange(n, dtype=float)
        assert_same(f(0.5), 3 * np.arange(n, dtype=float) ** 2)
        assert held["w"] is w and list(w) == [n, *(k - 1.5 * k * k for k in range(1, n))]
    assert len(f.builds) <= 3


def test_a_length_from_outside_that_python_needs():
    f = C.jit(lambda k: {len(x): k * x.sum(), "all": tuple(x), "flat": np.squeeze(x) * k})
    for n in (2, 3, 4, 5, 1, 4):
        x = TABLE[:n, 0] + n
        assert_same(f(2.0), f.__wrapped__(2.0))


def squared_error(w, readings, more=None):
    pairs = sum((w * a - b) ** 2 for a, b in more["pairs"]) / 1e4 if more else 0
    return np.mean((w * np.array(readings + readings[:2]) - 1) ** 2) + pairs


def test_a_module_takes_a_long_list_as_an_array():
    more = {"pairs": list(enumerate(FLOATS[:70]))}
    module = C.capture(squared_error, 0.5, FLOATS, more)
    assert module.interface.types[1] == C.f64[20_000] and len(ops_of(module)) < 50
    assert C.parse(str(module), module.constants) == module
    assert_same(C.evaluate(module, 0.5, FLOATS, more), squared_error(0.5, FLOATS, more))


def test_a_long_list_is_checked_and_derived():
    args = 0.5, FLOATS[:300], {"pairs": list(enumerate(FLOATS[:70]))}
    want = C.grad(squared_error, wrt=(0, 1))(*args)
    derivation = C.derive(squared_error, *args, wrt=(0, 1))
    exec(derivation.python, names := dict(derivation.constants))
    assert_same(names["squared_error_adjoint"](*args)[1], (want[0], np.array(want[1])))

    def backward(factor):
        return lambda w, xs: [factor * w * x for x in xs]

    def loss(w, xs):
        return w * np.sum(np.array(xs) ** 2)

    for factor, verdict in [(2, "pass"), (1, "fail")]:
        report = C.check_gradient(loss, 0.5, FLOATS, wrt="xs", gradient=backward(factor))
        assert report.verdict == verdict and not report.not_run


def test_a_module_takes_the_items_that_python_needs():
    ids, words = list(range(70)), {str(k): k / 2 for k in range(70)}

    def f(ids, xs):
        return sum(words[str(k)] for k in ids) * np.sum(np.array(xs))

    module = C.capture(f, ids, FLOATS)
    assert module.interface.types[1] == C.f64[20_000]
    assert_same(C.evaluate(module, ids, FLOATS), f(ids, FLOATS))
    assert "xs[3]" in str(C.check_gradient(lambda xs: xs[3] ** 2, FLOATS[:70], wrt="xs[3]"))
    assert_same(C.vjp(lambda xs: xs[0] * 2, FLOATS[:65])[1](1.0), ([2.0] + [0.0] * 64,))


def test_a_length_that_python_needs_stays_a_constant():
    f = C.jit(lambda x: {len(x): x.sum(), "all": tuple(x)})
    for n in range(1, 5):
        assert_same(f(TABLE[0, :1].repeat(n)), f.__wrapped__(TABLE[0, :1].repeat(n)))


def test_a_symbolic_build_still_broadcasts_an_axis_of_one():
    f = C.jit(lambda x: np.squeeze(x) * x[x > 0].size)
    for n in [3, 4, 5, 1, 6]:
        assert_same(f(np.ones((n, 2))), f.__wrapped__(np.ones((n, 2))))
