"""What a compiled function reads is never stale, and it compiles no more than it must."""

import collections
import dataclasses
import functools
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import assert_same

import compiler as C

X = np.array([0.5, -1.0, 2.0])

CELL = """
import collections, dataclasses, functools, operator, types
import numpy as np

scale, weights, names, sizes = 2.0, np.ones(3), {"a"}, np.array([1, 2])
config = {"rate": 1.0, "layers": [np.ones(3)], "mode": "sum"}
other = types.ModuleType("other")
other.bias, other.act = 0.0, np.sin

def helper(x, k=1.0, *, shift=0.0):
    return x * k + shift

def make():
    gain = 1.0
    def get(): return gain
    def put(new):
        nonlocal gain
        gain = new
    return get, put

get, put = make()

class Model:
    depth = 1
    def __init__(self): self.w, self.parts = np.ones(3), [types.SimpleNamespace(k=1.0)]
    def forward(self, x): return x * self.w * self.depth * self.parts[0].k
    @property
    def twice(self): return 2 * scale

@dataclasses.dataclass
class Options:
    eps: float = 0.1

model, options = Model(), Options()
bound, partial = model.forward, functools.partial(helper, shift=weights)
table, hidden = collections.UserDict(k=1.0), {"k": 1.0, "w": np.ones(3)}
proxy, values = types.MappingProxyType(hidden), hidden.values()
lookup, total = hidden.get, weights.sum

class Layers(list):
    def total(self): return sum(self)

layers = Layers([1.0, np.ones(3)])
Row = collections.namedtuple("Row", "w", defaults=[weights])
ragged = np.array([weights, np.ones(2)], object)
product, by_number = operator.methodcaller("dot", weights), {1: 2.0}
cached = functools.lru_cache(lambda k: k * 2)
def f(x): return {expression}
"""

CHANGES = [
    ("x * scale", "scale = 3.0"),
    ("x * scale", "scale = np.float32(2)"),
    ("x * scale", "scale = np.ones((2, 3))"),
    ("x / scale", "scale = 0.0 * x[0].item()", "scale = -0.0", "scale = 4"),
    ("x * weights", "weights[0] = 5", "weights = np.arange(3.0)", "weights = np.ones(3, int)"),
    ("x * weights", "weights = np.arange(6.0)[::2]", "weights = np.arange(3.0).astype('>f8')"),
    ("x * weights.max() + np.exp(weights).T[1:].sum()", "weights[1] = 5"),
    ("x * np.abs(np.fft.fft(weights * 2))", "weights[1] = 5"),
    ("x * len(weights.tolist()) + weights.tolist()[0]", "weights[0] = 5"),
    ("np.ones((2, 2, 3)).sum(sizes[0]).sum(-1) * x[0]", "sizes[0] = 0", "sizes[0] = 2"),
    ("x * [1, 2, 3][sizes[1]]", "sizes[1] = 0"),
    ("x * config['rate']", "config['rate'] = 3.0", "config = {'rate': 4.0}"),
    ("x * config.get('more', 1)", "config['more'] = 3.0", "del config['more']"),
    ("x if config['mode'] == 'sum' else -x", "config['mode'] = 'max'"),
    ("x * sum(config['layers'])", "config['layers'].append(x)", "config['layers'][0] *= 3"),
    ("x * len(names)", "names.add('b')"),
    ("other.act(x) + other.bias", "other.bias = 2.0", "other.act = np.cos"),
    ("x * getattr(options, 'more', 1)", "options.more = 2.0"),
    ("x * getattr(model, 'more', 1)", "model.more = 2.0"),
    ("helper(x)", "def helper(x): return -x"),
    ("helper(x)", "helper.__defaults__ = (3.0,)", "helper.__kwdefaults__['shift'] = 1.0"),
    ("helper(x)", "helper.__code__ = (lambda x, k, *, shift: -x).__code__"),
    ("x * get()", "put(3.0)"),
    ("abs(x)", "abs = np.negative"),
    ("model.forward(x)", "model.w = x", "Model.depth = 2", "model.depth = 3", "model = Model()"),
    ("model.forward(x)", "model.parts[0].k = 2.0", "Model.forward = lambda self, x: -x"),
    ("bound(x)", "model.w[0] = 4", "model.w = x"),
    ("Model().forward(x)", "Model.depth = 2", "Model.forward = lambda self, x: -x"),
    ("x * model.twice", "scale = 5.0"),
    ("x * model.twice", "Model.twice = property(lambda self: 7)", "Model.twice = 8"),
    ("x * len(vars(model))", "model.more = 1"),
    ("x * bool(model)", "Model.__len__ = lambda self: 0"),
    ("product(x)", "weights[0] = 3"),
    ("x.astype(int) * min(by_number)", "by_number = {1.0: 2.0}"),
    ("x * Row().w", "weights[0] = 3"),
    ("x * ragged[0]", "weights[0] = 3"),
    ("x + options.eps", "options.eps = 1.0", "options = Options(2.0)"),
    ("x + dataclasses.replace(options).eps", "options.eps = 1.0"),
    ("x * table.get('k') * len(table)", "table['k'] = 2.0", "table['j'] = 2.0"),
    ("x * sum(proxy.values())", "hidden['k'] = 2.0", "hidden['w'][0] = 3", "hidden['j'] = 1"),
    ("x * sum(values)", "hidden['k'] = 2.0", "hidden['w'][0] = 3"),
    ("x * lookup('k') * total()", "hidden['k'] = 2.0", "weights[0] = 3"),
    ("x * layers.total()", "layers[1][0] = 2.0", "layers.append(1)"),
    ("partial(x)", "weights[0] = 3", "partial.keywords['k'] = 2.0"),
    ("x * max([1, 3], key=lambda k: k * scale) * cached(2)", "scale = -1.0"),
    ("x * functools.reduce(lambda a, b: a + b * scale, [1, 2])", "scale = -1.0"),
]


@pytest.mark.parametrize("has_source", [True, False], ids=["source", "exec"])
@pytest.mark.parametrize("case", CHANGES, ids=lambda case: " | ".join(case[:2]))
def test_the_next_call_sees_the_change(case, has_source, tmp_path):
    expression, *changes = case
    text, file = CELL.replace("{expression}", expression), tmp_path / "cell.py"
    if has_source:
        file.write_text(text)
    cell = {"__name__": "__main__", "x": X}
    exec(compile(text, str(file), "exec"), cell)
    compiled = C.jit(cell["f"])
    for change in ["", *changes]:
        exec(change, cell)
        with np.errstate(divide="ignore"):
            want = cell["f"](X)
        assert_same([compiled(X), compiled(X)], [want, want])


def test_new_arrays_in_new_containers_cost_no_compile():
    params, model = {"w": [X]}, types.SimpleNamespace(b=X)
    f = C.jit(lambda x: x * params["w"][0] + sum(params["w"]) + model.b)
    for k in range(5):
        params, model.b = {"w": [X * k]}, X + k
        assert_same(f(X), f.__wrapped__(X))
    assert len(f.builds) == 1


def test_an_item_that_is_not_read_is_not_guarded():
    state = {"w": X, "losses": []}
    f = C.jit(lambda x: x * state["w"])
    for _ in range(3):
        state["losses"].append(f(X))
    assert len(f.builds) == 1


def test_two_names_for_one_array_may_part():
    a = b = X
    f = C.jit(lambda: a - b)
    f()
    b = X + 1
    assert_same(f(), -np.ones(3))


def test_numbers_that_keep_changing_become_inputs():
    rate, step = 1.0, 0
    f = C.jit(lambda x, seed: x * rate + step + seed % 7)
    x = X.astype(np.float32)
    for step in range(50):
        rate *= 0.9
        assert_same(f(x, 2 * step), f.__wrapped__(x, 2 * step), tol=1e-6)
    assert len(f.builds) == 3


def test_an_axis_stays_a_constant_beside_a_step_counter():
    f, x = C.jit(lambda x, axis, t: x.sum(axis) / t), np.arange(24.0).reshape(2, 3, 4)
    for t in range(1, 40):
        assert_same(f(x, t % 3, t), x.sum(t % 3) / t)
    assert len(f.builds) <= 5


def test_an_integer_that_is_a_size_serves_every_size():
    f = C.jit(lambda x, n: np.sum(np.arange(n) * x[0]) + np.ones((n, 2)))
    for n in range(12):
        assert_same(f(X, n), f.__wrapped__(X, n))
    assert len(f.builds) == 3


def test_an_integer_input_keeps_pythons_meaning():
    f = C.jit(lambda x, k: x * 2**k)
    for k in (1, 2, 3, 4, -2, 70):
        assert_same(f(X, k), X * 2**k)


def test_a_long_integer_comes_back_whole():
    assert C.jit(lambda self: (self, 2**70))(self=1.0) == (1.0, 2**70)


def test_a_module_is_a_snapshot():
    weights = np.ones(3)
    module = C.capture(lambda x: x * weights, X)
    weights[:] = 5
    assert_same(C.evaluate(module, X), X)


Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Params:
    w: np.ndarray
    mode: str = "plus"


def test_arguments_of_every_form():
    def f(p, x=X, /, *rest, scale=2.0, act=np.sin, **more):
        y = p.w if isinstance(p, Params) and p.mode == "plus" else -sum(p[k] for k in range(2))
        return act(y + x) * scale + sum(rest) + sum(more.values()) * len(more)

    compiled = C.jit(f)
    calls = [
        ((Params(X),), {}),
        ((Point(X, 1.0),), {}),
        (([X, 1],), {"act": np.cos}),
        (({0: X, 1: X},), {"scale": np.float32(3)}),
        (({1: X, 0: 2 * X}, 1.0, X, X), {"scale": 3, "a": X, "b": 1.0}),
        ((Params(X), X), {"act": lambda v: v if v[0] > 0 else -v}),
    ]
    for args, kwargs in calls * 2:
        assert_same(compiled(*args, **kwargs), f(*args, **kwargs))
    assert len(compiled.builds) == len(calls)
    f.__kwdefaults__["scale"] = 5.0
    assert_same(compiled(Params(X)), f(Params(X)))


def test_a_dataclass_argument_may_gain_and_lose_an_attribute():
    f, params = C.jit(lambda p: p.w * getattr(p, "gain", 1.0)), Params(X)
    assert_same(f(params), X)
    params.gain = 2.0
    assert_same(f(params), 2 * X)
    del params.gain
    assert_same(f(params), X)


def test_static_arguments_that_are_equal_but_differ():
    f = C.jit(lambda x, k: x.astype(np.int8) * k)
    for k in (1, True, 1.0) * 2:
        assert_same(f(X, k), f.__wrapped__(X, k))


def test_methods_partials_and_callable_objects():
    class Model:
        def __init__(self, w):
            self.w = w

        @C.jit
        def forward(self, x):
            return x * self.w

        def __call__(self, x, k=1.0):
            return self.forward(x) + k

    a, b = Model(X), Model(2 * X)
    assert_same([a.forward(X), b.forward(X), a.forward(X)], [X * X, 2 * X * X, X * X])
    assert_same(C.jit(b)(X), 2 * X * X + 1)
    assert_same(C.jit(functools.partial(a, k=3.0))(X), X * X + 3)
    assert_same(C.jit(np.tanh)(X), np.tanh(X))


def test_annotations_give_one_build_for_every_size():
    @C.jit
    def f(x: "C.f64['n']", k: int, w: {"b": C.f64[()]}):
        return x * k + w["b"]

    for n in range(4):
        assert_same(f(np.ones(n), 2, {"b": 1.0}), np.full(n, 3.0))
    assert len(f.builds) == 1
    with pytest.raises(C.CompilerError, match="`x`"):
        f(np.ones((2, 2)), 2, {"b": 1.0})


def test_the_number_of_builds_is_bounded(monkeypatch):
    monkeypatch.setattr(sys.modules["compiler.jit"], "MAX_BUILDS", 3)
    f = C.jit(lambda x: x + 1)
    for rank in [*range(1, 7), 1]:
        assert_same(f(np.zeros([2] * rank)), np.ones([2] * rank))
    assert len(f.builds) == 3


def test_threads_compile_and_call_at_once():
    f = C.jit(lambda x: np.cumsum(x) * X[0])
    inputs = [np.ones(k % 4) for k in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(f, inputs)), list(map(f.__wrapped__, inputs)))
    assert len(f.builds) <= 3


def test_a_deep_capture_on_a_thread_with_a_small_stack(tmp_path):
    script = tmp_path / "deep.py"
    script.write_text(
        "import threading, numpy as np, compiler as C\n"
        "def f(x, k): return x if k == 0 else np.cos([f(x, k - 1) for _ in [0]][0])\n"
        "threading.stack_size(256 * 1024)\n"
        "threading.Thread(target=lambda: print(round(C.jit(f)(1.0, 190), 3))).start()\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout == "0.739\n", done.stderr
