"""A call leaves everything as Python would, and soon stops compiling."""

import collections
import dataclasses
import statistics
import textwrap
import tracemalloc
import types

import numpy as np
import pytest
from effects.worlds import Watcher, difference
from fuzz.programs import run_source
from oracle import assert_same

import compiler as C

WORLD = """
import collections, copy, dataclasses, types
import numpy as np
import compiler as C

class Box:
    made = 0
    def __init__(self):
        self.w, self.table, self.count, self.rate = np.arange(3.0), np.zeros((8, 3)), 0, 0.5
        self.log, self.cache, self.last, self.on = [], {}, None, True
        self.recent, self.pair = collections.deque(maxlen=2), [np.ones(3), np.full(3, 2.0)]
    def keep(self, x):
        self.last = x
        self.count += 1
        return x * self.w
    @property
    def double(self): return 2 * self.rate
    @double.setter
    def double(self, x): self.rate = x / 2

class Slim:
    __slots__ = ("w", "count", "extra")
    def __init__(self): self.w, self.count = np.ones(3), 0

@dataclasses.dataclass
class State:
    w: np.ndarray
    step: int = 0

def make():
    calls = 0
    def tick():
        nonlocal calls
        calls += 1
        return calls
    return tick

def remembers(x, seen=[]):
    seen.append(x.sum())
    return len(seen)

@C.function
def reads(x): return x * other.w * total

box, other, slim, state, tick = Box(), Box(), Slim(), State(np.ones(3)), make()
params, space = {"w": np.ones(3), "t": 0, "log": []}, types.SimpleNamespace(a=1.0)
W, total, steps, losses, rng = np.ones(3), 0.0, 0, [], np.random.default_rng(0)
counts = collections.defaultdict(int)

def f(x, self, params):
    global total, steps, W
    y = x * 1
"""
CHANGES = """
self.last = x
self.last = y; y += 1
self.last = self.w; self.w = self.w + x
self.last = (x, [y, y], {"a": y[1:]})
self.w, other.w = other.w, self.w
self.pair[0], self.pair[1] = self.pair[1], self.pair[0] + x
self.count += 1; y = y * self.count
self.rate *= 0.9; y = y * self.rate
self.double = self.double + x[0]
self.on = not self.on; y = y if self.on else -y
Box.made += 1
slim.count += 1; slim.w *= x; slim.extra = y
state.w = state.w - x; state.step += 1
space.a = space.a + x[0]
total += x.sum(); steps += 1
W -= 0.1 * x
W = W * x
x *= 2
for row in self.table: row += x
self.table[self.count % 8] = x; self.count += 1; y = y + self.table.sum(0)
self.table[1:3, ::2] = x[0]; self.table.T[1] += 1
np.add.at(self.table, [0, 0, 2], x)
np.multiply(self.w, x, out=self.w)
self.w[x > 0] = 0
params["w"] -= x; params["t"] += 1
params["w"] = params["w"] * x; params["new"] = y
params["log"].append(x[0])
self.log.append(y.sum()); y = y * self.log[-1] / len(self.log)
self.log += [x[0], {"x": x, "step": self.count}]
losses.append(float(x.sum())); y = y * np.mean(losses[-3:])
self.log.append(x[0]); y = y * np.mean(self.log) + min(self.log)
y = y + sum(losses); losses.append(float(x[1]))
self.log.append(y * 2); y = np.stack(self.log).T @ np.tanh(np.array(self.log) @ x)
self.log.append(x * 2); y = sum(k * np.dot(k, x) for k in self.log)
self.table = np.vstack([self.table, y]); y = np.exp(self.table @ x / 9) @ self.table
c = self.cache; c["k"] = np.hstack([c.get("k", W[:, None]), x[:, None]]); y = c["k"].mean(1)
y = y * sum(k for k in losses) + sum(losses); losses.append(x[0])
self.w = np.append(self.w, x[0]); self.w *= 0.5; y = y * self.w[-2] * len(self.w)
self.recent.append(x[0]); y = y * sum(self.recent)
self.cache.setdefault("m", np.zeros(3)); self.cache["m"] += x
self.cache[id(self.w) > 0] = self.cache.get(True, 0) + 1
counts["calls"] += 1
y = y * tick() * remembers(x)
if x[0] > 0: self.count += 1; self.w += x
if x[0] > 0: self.last = y
if x[0] > 0: self.log.append(x[1])
if x[0] > 0: self.table[2] = x
if x[0] > 0: self.last = x; self.pair[0] = self.w
if self.w @ x > 0: self.w = np.arange(3.0); total += x[0]; params["w"] = np.ones(3)
for k in range(20): y = self.keep(y * 1) if x[0] * k < 3 else y * 1
for k in range(40): self.w *= 0.99; self.count += 1
while abs(self.w).max() > 0.3: self.w = self.w / 2; steps += 1
self.extra = y; del self.extra
setattr(self, "extra", getattr(self, "extra", 0.0) + x[0])
self.last = Box(); self.last.w += x; self.last.last = self
self.last = copy.deepcopy(self.pair); self.pair[0] += x
self.last = types.SimpleNamespace(a=y) if x[0] > 0 else types.SimpleNamespace(a=-y)
self.last = rng.normal(size=3); self.w += self.last
y = reads(x); other.w += x; total = 2.0; y = y + reads(x)
y = C.checkpoint(self.keep)(y) + C.function(other.keep)(y)
self.w -= 0.1 * C.grad(lambda m: np.sum(m.keep(x) ** 2))(self).w
for s in (x, -x): s[0] > 0 and self.log.append(C.grad(lambda m: m.keep(s * 2)[0])(other).w[0])
W -= C.grad(lambda: np.sum(np.sin(W * x)), wrt="W")()
""".strip().split("\n")
WAYS = {
    "jit": lambda f: C.jit(f),
    "grad": lambda f: C.value_and_grad(f),
}
SETTLED, CALLS = 5, 9


def load(line):
    body = textwrap.indent(f"{line}\nreturn np.sum(np.sin(y))", "    ")
    return run_source.__wrapped__(f"{WORLD}{body}\n")


@pytest.mark.parametrize("way", ["jit", pytest.param("grad", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("line", CHANGES)
def test_the_same_as_python(line, way):
    ours, theirs = Watcher(load(line)), Watcher(load(line))
    native, builds = WAYS[way](ours.names["f"]), []
    for k, x in enumerate(np.random.default_rng(1).uniform(0.2, 1, (CALLS, 3))):
        found = []
        for world, f in ((ours, native), (theirs, theirs.names["f"])):
            result = f(given := x * (-1) ** k, world.names["box"], world.names["params"])
            found.append(world.look(given, result[0] if type(result) is tuple else result))
        assert difference(*found) is None
        builds.append(len(native.builds))
    assert builds[SETTLED] == builds[-1]


def test_a_log_may_hold_an_array_that_is_written():
    def f(w, log):
        w += 1
        log.append(w)
        return np.sum(log)

    native, ours, theirs = C.jit(f), (np.zeros(2), []), (np.zeros(2), [])
    assert [native(*ours) for _ in range(4)] == [f(*theirs) for _ in range(4)]


def test_a_loop_over_a_log_sees_what_it_adds():
    def f(x, log):
        log.append(3)
        for k in log:
            x = x + k
            if k == 3 and len(log) % 2:
                log.append(1)
        return x

    native, ours, theirs = C.jit(f), [], []
    assert [native(0.5, ours) for _ in range(3)] == [f(0.5, theirs) for _ in range(3)]
    assert ours == theirs


def test_a_namespace_crosses_joins():
    def f(box, x):
        s = box.state
        for _ in range(30):
            s = types.SimpleNamespace(u=np.sin(s.u + x), t=s.t + 1)
            if s.u[0] > 0.5:
                s = types.SimpleNamespace(u=s.u / 2, t=s.t)
        if x[0] > 0:
            box.state = s
        return s.u

    start = types.SimpleNamespace(u=np.zeros(2), t=0)
    native, ours, theirs = C.jit(f), *(types.SimpleNamespace(state=start) for _ in range(2))
    for x in np.array([[-1.0, 2], [1, 2], [-1, 3], [2, 1]]):
        assert_same((native(ours, x), vars(ours.state)), (f(theirs, x), vars(theirs.state)))
        assert (ours.state is start) == (theirs.state is start)


def test_a_cache_grows_in_one_build():
    def f(cache, x):
        cache.keys = np.concatenate([cache.keys, x])
        return cache.keys.sum()

    native, cache = C.jit(f), types.SimpleNamespace(keys=np.zeros(0))
    assert [native(cache, np.ones(100)) for _ in range(12)] == list(range(100, 1300, 100))
    assert len(native.builds) == 1


def test_a_row_costs_a_row():
    class Cache:
        def __init__(self):
            self.keys, self.length = np.zeros((200_000, 8)), 0

        def __call__(self, x):
            self.keys[self.length] = x
            self.length += 1
            return self.keys[: self.length] @ x

    cache, x = Cache(), np.ones(8)
    native = C.jit(cache)
    for _ in range(4):
        native(x)
    tracemalloc.start()
    assert list(native(x)) == [8] * 5
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 and cache.keys.sum() == 40
    assert native.builds[0].workspace_bytes(x) < 50_000


def test_a_read_of_a_large_array_sees_the_writes_before_it():
    def f(table, x, i):
        table[i] = x
        table[1:4, i % 3, 2:] = x[0, 2:]
        table[-1][None, 1] += 1
        return table[: i + 2] * 1, table[[i, -1, 2], :, ::-2] * 1, table[i, 1, 3]

    native, ours = C.jit(f), np.arange(3600.0).reshape(300, 3, 4)
    theirs = ours.copy()
    for i in (0, 2, 299, 3, -1, 7):
        x = np.sin(ours[i])
        assert_same((native(ours, x, i), ours), (f(theirs, x, i), theirs))
    with pytest.raises(IndexError, match="table.i. = x"):
        native(ours, x, 300)


def test_what_overlaps_is_right_or_refused():
    def step(w, v):
        w -= v
        return v.sum()

    native, w = C.jit(step), np.arange(4.0)
    assert native(w, np.ones(4)) == 4
    assert native(w, w) == 0 and not w.any()
    with pytest.raises(C.CompilerError, match=r"(?s)`w` is changed, and shares memory.*w -= v"):
        native(w, w[::-1])
    w.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        native(w, np.ones(4))


class Simulator:
    rate = 1.0

    def __init__(self):
        self.w = np.ones(3)
        self.first = self.w[:1]

    def __getitem__(self, x):
        return x * self.w

    def advance(self, x):
        self.w = self.w + x
        return x

    def by_an_alias(self, x):
        w = self.w
        w += x
        return x

    def by_name(self, x):
        setattr(self, "w", x)  # noqa: B010
        return x

    def in_a_copy(self, x):
        w, v = 0, self.w * 1
        v[0] = w
        return v

    def clear(self, x):
        self.w[:] = 0
        return x


def by_the_class(x):
    return x * Simulator.rate


@pytest.mark.parametrize(
    "reader",
    [
        lambda model: lambda x: x * model.w,
        lambda model: lambda x: x * model.first,
        lambda model: lambda x: x * vars(model)["w"],
        lambda model: lambda x: model[x],
        lambda model: lambda x, *, own=model: x * own.w,
        lambda model: by_the_class,
    ],
)
def test_every_way_by_which_python_could_read_a_change(reader):
    def step(model, x):
        model.w += 1
        Simulator.rate = 2.0
        return C.external(reader(model))(x)

    with pytest.raises(C.CompilerError, match="which this call has changed"):
        C.jit(step)(Simulator(), np.ones(3))


@pytest.mark.parametrize("method", ["advance", "clear", "by_an_alias", "by_name"])
def test_compiled_code_may_not_miss_what_python_changes(method):
    def after(model, x):
        return C.external(getattr(model, method))(x) * model.w

    def in_a_loop(model, x):
        while x[0] < 9:
            x = C.external(getattr(model, method))(x + model.w)
        return x

    for fn in (after, in_a_loop):
        with pytest.raises(C.CompilerError, match=f"`{method}` may change `w`"):
            C.jit(fn)(Simulator(), np.ones(3))
    model = Simulator()
    C.jit(lambda model, x: C.external(model.advance)(x))(model, np.ones(3))
    assert list(model.w) == [2, 2, 2]
    assert C.jit(lambda m, x: C.external(m.in_a_copy)(x) @ m.w)(model, np.ones(3)) == 8


def add_to(step, total):
    total += step


def add_to_a_copy(step, total):
    total = total.copy()
    total += step
    step += 1


def store_in(target, x):
    target[:] = x


def hand_on(a, b):
    add_to(b, total=a)


@pytest.mark.parametrize(
    "writer",
    [
        lambda w, held: lambda x: w.fill(0),
        lambda w, held: lambda x: w.reshape(-1).sort(),
        lambda w, held: lambda x: np.copyto(w, x),
        lambda w, held: lambda x: np.add.at(w, [0], 1),
        lambda w, held: lambda x: np.add(x, 1, out=w, casting="unsafe"),
        lambda w, held: lambda x: add_to(x, w),
        lambda w, held: lambda x: hand_on(w, x),
        lambda w, held: lambda x: store_in(w, x),
        lambda w, held: lambda x: held["w"].fill(0),
    ],
)
def test_an_array_that_python_writes_into_is_not_even_read_before(writer):
    w = np.ones(3)
    write = C.external(writer(w, {"w": w}), ())

    def before(x):
        old = w.copy()
        write(x)
        return old

    with pytest.raises(C.CompilerError, match="may change"):
        C.jit(before)(np.ones(3))


def test_an_array_that_python_only_hands_on_may_be_read():
    w = np.ones(3)

    def read(x):
        add_to(w, x)
        add_to(x, w * 2)
        add_to_a_copy(x, w)
        np.copyto(x, np.add(x, w, out=x) - w.T)
        return x

    assert list(C.jit(lambda x: w + C.external(read)(x) + w)(np.ones(3))) == [5, 5, 5]


def test_python_may_not_change_a_copy_of_a_local():
    def count(x):
        seen = []
        C.external(lambda x: seen.append(x), ())(x)
        return len(seen)

    with pytest.raises(C.CompilerError, match="may change `seen`"):
        C.jit(count)(1.0)
    assert C.jit(lambda x: np.sum(C.external(lambda x: np.sort(x))(x)))(np.ones(2)) == 2


def test_a_lambda_in_the_function_may_not_hide_a_weight_from_the_gradient():
    def loss(model, x):
        return np.sum(C.external(lambda x: x * model.w)(x) * model.w)

    with pytest.raises(C.CompilerError, match="may read `w`, which is differentiated"):
        C.grad(loss)(Simulator(), np.ones(3))


def test_python_that_runs_meanwhile_may_not_miss_a_change():
    class Model:
        def __init__(self):
            self.w, self.calls = np.ones(3), 0

        def simulate(self, x):
            return x * self.w

        def counts(self, x):
            self.calls += 1
            return C.external(self.simulate)(x)

        def moves(self, x):
            self.w += 1
            return C.external(self.simulate)(x)

    model, x = Model(), np.arange(3.0)
    assert list(C.jit(model.counts)(x)) == [0, 1, 2]
    with pytest.raises(C.CompilerError, match="may read `w`, which this call has changed"):
        C.jit(model.moves)(x)
    with pytest.raises(C.CompilerError, match="may read `w`, which is differentiated"):
        C.grad(lambda model: model.counts(x).sum())(model)
    assert list(model.w) == [1, 1, 1] and model.calls == 1


def test_a_recursive_function_cannot_change_what_is_outside_it():
    seen = np.zeros(1)

    @C.function
    def halve(x):
        seen[0] += 1
        return x if x < 1 else halve(x / 2)

    with pytest.raises(C.CompilerError, match=r"(?s)recurses.*seen\[0\] \+= 1"):
        C.jit(halve)(9.0)


def test_a_counter_beside_the_weights_stays_an_int():
    @dataclasses.dataclass
    class Model:
        w: np.ndarray
        depth: int = 2

    def loss(p, model):
        p["step"] += 1
        return np.sum(p["w"] * p["k"]) + sum(np.sum(model.w**2) for _ in range(model.depth))

    p, native = {"w": np.ones(2), "k": 3, "step": 0}, C.grad(loss, (0, 1))
    by_p, by_model = [native(p, Model(np.ones(2))) for _ in range(3)][-1]
    assert repr(p["step"]) == "3" and (by_p["k"], by_p["step"]) == (2, None)
    assert list(by_model.w) == [4, 4] and by_model.depth is None


def test_a_function_with_no_source_leaves_no_trace_in_an_object():
    box = types.SimpleNamespace(h=None)
    with pytest.raises(C.CompilerError, match=r"assigns to `\.h`, and its source"):
        C.jit(eval("lambda box, x: setattr(box, 'h', x)"))(box, 1.0)
    assert vars(box) == {"h": None}


@pytest.mark.parametrize("iterations", [3, 30])
def test_a_log_whose_last_two_entries_are_compared_stops_compiling(iterations):
    def fit(x, log):
        for _ in range(iterations):
            x = 0.5 * x
            log.entries.append(np.sum(x))
            if len(log.entries) > 1 and abs(log.entries[-1] - log.entries[-2]) < 0.1:
                break
        return x

    class Log:
        def __init__(self):
            self.entries = []

    native, ours, theirs = C.jit(fit), Log(), Log()
    for start in (9.0, 0.1, 0.1, 0.3, 5.0, 0.6, 2.0, 0.0, 0.0, 7.0):
        assert_same(native(np.full(2, start), ours), fit(np.full(2, start), theirs))
        assert_same(ours.entries, theirs.entries)
    assert len(native.builds) <= 3


def test_python_may_change_what_it_has_read_while_a_call_with_effects_compiles():
    class Data:
        passes = 0

        def __iter__(self):
            self.passes += 1
            return iter([1.0, 2.0])

    def step(x):
        log.append(x)
        return x * statistics.mean(data)

    data, log = Data(), []
    assert C.jit(step)(2.0) == 3.0 and log == [2.0]


def test_arguments_with_the_names_that_effects_use():
    def f(_result, _values, _set):
        _result[0], _values[0], _set[0] = 1, 2, 3
        return _values + 1

    args = np.zeros(2), np.zeros(2), np.zeros(2)
    assert C.build(C.capture(f, *args))(*args).tolist() == [3, 1]
    assert [x[0] for x in args] == [1, 2, 3]


def test_numpy_reads_a_window_that_is_kept_in_a_deque():
    def attend(window, x):
        window.append(x)
        return np.array(window) @ x + np.mean(window) + np.concatenate(window)[0]

    ours, theirs = collections.deque(maxlen=2), collections.deque(maxlen=2)
    compiled = C.jit(attend)
    for x in np.arange(8.0).reshape(4, 2):
        assert np.allclose(compiled(ours, x), attend(theirs, x))
    assert np.array_equal(ours, theirs)


def test_a_number_that_is_pythons_on_one_path_is_stored_as_that():
    def count(s, x):
        s.total += x[1] if x[0] < 0 else 1
        s.least = max(x[0], 0)
        return np.sum(x)

    for run in (C.jit(count), C.grad(count, wrt=1)):
        ours, theirs = (types.SimpleNamespace(total=0.5) for _ in range(2))
        for x in np.array([[1.0, 2], [1, 2], [-1, 2], [1, 2]]):
            run(ours, x), count(theirs, x)
            assert repr(ours) == repr(theirs)
