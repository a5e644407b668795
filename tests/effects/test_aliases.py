"""What a call stores under a test or a loop on data is the very array that NumPy would store."""

import textwrap

import numpy as np
import pytest
from effects.worlds import Watcher, difference
from fuzz.programs import run_source

import compiler as C
from compiler.frontend.state.ties import tie_of
from explorer import explore

WORLD = """
import functools
import copy
import numpy as np
import compiler as C

class Layer:
    def __init__(self):
        self.w, self.x, self.out, self.seen = np.ones(3), np.zeros(3), None, np.ones(1)
    def forward(self, x):
        self.x = x
        self.out = np.tanh(x * self.w)
        return self.out
    @functools.cached_property
    def scale(self):
        return self.w * 2

a, b, table = Layer(), Layer(), np.arange(12.0).reshape(4, 3)
log, keys, options = [], [np.ones(3)], [{"k": 1.0}, {"k": 2.0}]

@C.function
def clipped(x):
    return x if x[0] > 0 else x.copy()

@C.function
def halves(x):
    z = x * 2
    return z[:2], z[1:]

@C.function
def chosen(x, p, q):
    return p if x[0] > 0 else q

@C.register_gradient("flipped")
def flipped(g, z, x):
    return (-g,)

flip = C.function(lambda x: x).with_gradient("flipped")

def f(a, xs):
    y = xs[0] * a.w
"""
STORES = {
    "the last row": "for t in range(len(xs)): a.x = xs[t]",
    "a chosen row": "for t in range(20):\n    if xs[t, 0] > 0: a.x = table[t % 4][::-1]",
    "layers": "for x in xs: y = y + b.forward(a.forward(x))",
    "a view or what was there": "y = y + a.x\nif xs[0, 0] > 0: a.x = table.T[:, 1]",
    "an equal copy": "a.out = table if xs[0, 0] > 0 else table.copy()",
    "a new array": "b.x = y\nif xs[0, 0] > 0: a.x = y[::-1]\nelse: a.x = y",
    "two iterations": "for x in xs: b.x, a.x = a.x, x * 0",
    "a view of a choice": "z = xs if xs[0, 0] > 0 else xs[::-1]\nif xs[1, 0] > 0: a.x = z[2]",
    "a list of rows": "a.out = []\nfor x in xs: a.out.append((x, x * y, table))",
    "a comprehension": "a.out = [xs[t % 20] for t in range(40)]",
    "a reshape that may be a view": "a.out, b.out = xs.T.reshape(3, 4, 5), xs.T.reshape(-1)",
    "a cached property": "y = y * b.scale\nb.w += 1\ny = y + b.scale",
    "one that some paths cache": "if xs[0, 0] < 0: y = y * b.scale\nb.w += 1\ny = y + b.scale",
    "one that a loop caches": "for x in xs: y, b.w = y + b.scale, b.w + x",
    "a state": "y = y + a.x\na.out = xs * y\na.x = a.out[-1]",
    "a cache and a state": "for x in xs: y = np.tanh(y + x); log.append(y); a.x = y",
    "each state twice": "for x in xs: z = np.tanh(y + x); log.append((y, z)); y = z",
    "two lists": "a.out = []\nfor x in xs: z = x * y; a.out.append(z); log.append(z)",
    "a list and its copy": "a.out = []\nfor x in xs: a.out.append(x * y)\nb.out = a.out[::-1]",
    "one array again and again": "for x in xs: log.append(y)",
    "an item by index": """zs = []
for x in xs: zs.append(x * y)
a.x, b.x = zs[int(xs[0, 0])], zs[1]""",
    "nested loops": """for x in xs:
    z = x * y
    for t in range(int(x[0] * 3)): log.append(z); z = z + 1; b.x = z
    a.x = z""",
    "a while loop": "while y[0] < 30: y = y + 1; log.append(y); b.x = y",
    "a branch in a loop": "for x in xs:\n    z = x * y\n    if x[0] > 0: log.append(z); b.x = z",
    "a branch": "if xs[0, 0] > 0: z = y * 2; log.append(z); a.x = z",
    "a dict in a loop": "for x in xs: a.out = {'z': x * y, 'more': [x]}; log.append(a.out)",
    "one of two dicts": "a.out = options[0] if xs[0, 0] > 0 else options[1]",
    "a new dict or a copy": "b.out = {'y': y}\na.out = b.out if xs[0, 0] > 0 else dict(b.out)",
    "an array that shrinks": """z = b.seen = y
while z.sum() > 1.5: z = b.seen = z[z > z.min()]
a.out = z""",
    "an item of a log": "keys.append(y)\nfor k in keys:\n    if k[0] > 0: a.x = k",
    "a deep copy": "a.out = copy.deepcopy((y, y if xs[0, 0] > 0 else -y))",
    "a deep copy of rows": "a.out = []\nfor x in xs: a.out.append(x)\nb.out = copy.deepcopy(a.out)",
    "pairs in a comprehension": "a.out = [(z := xs[t % 20] * y, z[1:]) for t in range(34)]",
    "a comprehension on data": "z = xs * y\na.out = [z[t % 2] for t in range(int(xs[0, 0] * 5))]",
    "views of a new array": "for x in xs: z = x * y; a.seen, b.seen = z[:1], z[::-1][2:]",
    "views in a branch": "if xs[0, 0] > 0: z = y * 2; a.x, b.x = z[::-1], z[:]",
    "windows": "z = xs * y\nfor t in range(18): log.append(z[t : t + 2])",
    "a view before its array": """for x in xs:
    z = x * y; log.append((z[1:], np.diag(np.outer(z, z)), z))""",
    "views that cannot be written": """for x in xs:
    z = x * y; log.append((np.broadcast_to(z, (2, 3)), z[1:]))""",
    "a view by einsum": "a.out, b.out = np.einsum('ij->ji', xs), np.einsum('ij->j', xs)",
    "an array in order": "a.out = np.ascontiguousarray(xs.T.T), np.asfortranarray(xs)",
    "a helper's argument or its copy": "a.out = clipped(xs[0]), clipped(-y), y",
    "a helper's views": "a.out, b.out = halves(y)",
    "a helper's choice": "a.out = chosen(xs[0], *options)",
    "a helper with a rule": "a.x, b.x = flip(xs[3]), flip(y)\nb.out = y",
    "nested appends in a loop": """for x in xs:
    if x[0] > 0:
        if x[1] > 0.5: a.seen = np.append(a.seen, x[2])""",
    "and in one on data": """for t in range(int(xs[0, 0] * 9)):
    if xs[t, 0] > 0:
        if xs[t, 1] > 0.5: a.seen = np.append(a.seen, xs[t, 2])""",
    "nested appends": """if xs[0, 0] > 0:
    if xs[1, 0] > 0: a.seen = np.append(a.seen, y[:2])""",
}


def agree(body, transform):
    source = WORLD + textwrap.indent(body + "\nreturn np.sum(y)\n", "    ")
    ours, theirs = (Watcher(run_source.__wrapped__(source)) for _ in range(2))
    native = transform(ours.names["f"])
    for sign in (1, -1, 1):
        xs, same = (sign * np.cos(np.arange(60.0) / 9).reshape(20, 3) for _ in range(2))
        found, expected = native(ours.names["a"], xs), theirs.names["f"](theirs.names["a"], same)
        found = found if transform is C.jit else found[0]
        assert not difference(ours.look(xs, found), theirs.look(same, expected))


@pytest.mark.parametrize("name", STORES)
def test_it_shares_the_memory_that_it_would_in_numpy(name):
    agree(STORES[name], C.jit)


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.exhaustive] * bool(k % 9)) for k, x in enumerate(STORES)],
)
def test_it_does_under_grad_too(name):
    agree(STORES[name], C.value_and_grad)


@pytest.mark.parametrize(
    "body",
    [
        "a.out = xs * y\nreturn a.out[-1], a.out, a.out",
        "z = y * 2\na.out = z[:2]\nreturn z[1:]",
        "for x in xs: y = y + x; log.append(y)\nreturn y",
        "zs = []\nfor x in xs: a.x = x * y; zs.append(a.x)\nreturn zs",
        "for x in xs: a.out = {'z': x * y}\nreturn a.out",
    ],
)
def test_a_result_shares_memory_with_what_is_stored(body):
    agree(body, C.jit)


def test_ints_among_the_floats_of_a_long_list_stay_ints():
    def f(x):
        found = []
        for k in range(2500):
            x = np.cos(x) + 0.1 * k % 1
            found.append(k if x > 1 else x)
        return found

    ours, theirs = C.jit(f)(0.5), f(0.5)
    assert list(map(type, ours)) == list(map(type, theirs)) and np.allclose(ours, theirs)


class Tied:
    def __init__(self, other):
        self.w = np.arange(4.0).reshape(2, 2)
        self.v = other(self.w)

    def loss(self, x):
        return np.sum(x @ self.w @ self.v)


def total(view, x):
    """The gradient by `w`, with the view taken where it is used."""
    return C.grad(lambda w: np.sum(x @ w @ view(w)))(np.arange(4.0).reshape(2, 2))


@pytest.mark.parametrize("owns", [True, False])
def test_a_view_that_is_held_beside_its_array_is_the_same_parameter(owns):
    native, x = C.grad(Tied.loss), np.array([1.0, 2.0])
    views = [np.transpose, lambda w: w[:, 1]] if owns else [np.flipud, lambda w: w.reshape(4)[1:3]]
    for view in views:
        model = Tied(np.copy)
        native(model, x)
        model.w = model.w.copy() if owns else model.w
        model.v = view(model.w)
        found, expected = native(model, x), total(view, x)
        assert np.allclose(found.w, expected) and np.allclose(found.v, view(expected))


def test_every_derivative_takes_them_for_one():
    model, x = Tied(np.transpose), np.array([1.0, 2.0])
    expected = total(np.transpose, x)
    assert np.allclose(C.grad(Tied.loss, "self.w")(model, x), expected)
    assert np.allclose(C.grad(Tied.loss, "self.v")(model, x), expected.T)
    assert np.allclose(C.jit(lambda: C.grad(Tied.loss)(Tied(np.transpose), x).w)(), expected)
    both = C.jacobian(lambda m: m.loss(x) * x)(model)
    assert np.allclose(both.w[1], 2 * expected) and np.allclose(both.v[1], 2 * expected.T)
    with pytest.raises(C.CompilerError, match="view of an array that has no tangent"):
        C.jvp(Tied.loss, (model, x), (model, None))
    model.v = (w := model.w.copy()).T
    model.w = w
    assert np.isclose(C.jvp(Tied.loss, (model, x), (model, None))[1], np.sum(expected * w))


def test_a_step_on_tied_weights_changes_both():
    @C.jit
    def step(model, x):
        gradient = C.grad(Tied.loss)(model, x)
        model.w -= 0.01 * gradient.v.T
        model.last = model.v
        return model.loss(x)

    model, plain, x = Tied(np.transpose), Tied(np.transpose), np.array([1.0, 2.0])
    for _ in range(3):
        plain.w -= 0.01 * C.grad(lambda w: np.sum(x @ w @ w.T))(plain.w)
        assert np.isclose(step(model, x), plain.loss(x))
    assert np.allclose(model.v, plain.v) and model.last is model.v and len(step.builds) <= 2


def test_a_variable_counts_through_a_view_in_another_variable():
    w, x = np.arange(4.0).reshape(2, 2), np.array([1.0, 2.0])
    v = w.T
    assert np.allclose(C.grad(lambda: np.sum(x @ w @ v), "w")(), total(np.transpose, x))
    with pytest.raises(C.CompilerError, match=r"(?s)shares memory.*x @ w @ v"):
        C.derive(lambda: np.sum(x @ w @ v), wrt="w")


def test_a_flat_array_gets_the_gradients_of_its_parts():
    model, x = Tied(np.copy), np.ones(2)
    model.flat = model.w.base
    found = C.grad(Tied.loss)(model, x)
    assert found.flat.tolist() == [1, 5, 1, 5] and found.w.tolist() == [[1, 5], [1, 5]]


def test_a_module_takes_a_transpose_for_its_matrix():
    model, x = Tied(np.transpose), np.array([1.0, 2.0])
    expected = total(np.transpose, x)
    module = C.passes.Gradient("self")(C.capture(Tied.loss, model, x))
    native = C.build(C.parse(str(module), module.constants))
    _, (found,) = native(model, x)
    assert np.allclose(found.w, expected) and np.allclose(found.v, expected.T)
    with pytest.raises(C.CompilerError, match="was shared with another place"):
        native(Tied(lambda w: w.T.copy()), x)
    assert C.check_gradient(Tied.loss, model, x)
    assert np.allclose(C.build(C.capture(C.grad(Tied.loss), model, x))(model, x).v, expected.T)
    derivation = C.derive(Tied.loss, model, x, wrt="self")
    exec(derivation.python, names := dict(derivation.constants))
    assert np.allclose(names["loss_adjoint"](model, x)[1][0].v, expected.T)
    with pytest.raises(C.CompilerError, match="transpose of a matrix that is held elsewhere"):
        C.check_gradient(Tied.loss, model, x, wrt="self.v")


def test_so_does_an_explorer():
    model, x = Tied(np.transpose), np.array([1.0, 2.0])
    session = explore(model.loss, x, wrt="self.w").session
    _, (found,) = C.evaluate(session.gradient.after, *session.args)
    assert np.allclose(found, total(np.transpose, x))


def test_a_gradient_is_never_split_between_them():
    x = np.ones(2)
    for ask in (C.check_gradient, C.derive, explore):
        with pytest.raises(C.CompilerError, match=r"(?s)shares memory.*x @ self.w @ self.v"):
            ask(Tied(np.flipud).loss, x, wrt="self")
    with pytest.raises(C.CompilerError, match=r"(?s)shares memory.*x @ self.w @ self.v"):
        C.grad(Tied.loss)(Tied(np.diagonal), x)


def test_the_extras_of_a_gradient_are_the_arrays_that_the_call_has_stored():
    def loss(model, x):
        model.h = x @ model.w
        return model.h.sum(), (model.h, model.v)

    @C.jit
    def step(model, x):
        _, (h, v) = C.grad(loss, has_aux=True)(model, x)
        h += 1
        model.kept = h, v

    step(model := Tied(np.copy), np.ones(2))
    assert model.h.tolist() == [3, 5] and model.kept[0] is model.h


@pytest.mark.parametrize(
    "change", ["pass", "m.h = y", "m.h = y[1:]", "y += 1", "m.v += 1", "m.h = u", "m.h = m.v"]
)
def test_any_other_is_a_copy_in_compiled_code_as_outside(change):
    step = run_source(
        f"""
def loss(y, m):
    u = 2 * y
    {change}
    return u.sum(), (y, m.v, u, u)

def step(y, m):
    extras = C.grad(loss, has_aux=True)(y, m)[1]
    for k in range(4):
        extras[k][1] += 10**k
    return y + extras[2] + m.v[1] + m.h[-1]
"""
    )["step"]
    step.__globals__["C"], found = C, []
    for f in (step, C.jit(step)):
        model = Tied(np.copy)
        model.h = np.zeros(2)
        found.append(f(np.ones(2), model).tolist())
    assert found[0] == found[1]


def test_so_is_the_result_of_jvp_and_vjp():
    def forward(x):
        model.h = x @ model.w
        return model.h

    model, x = Tied(np.copy), np.ones(2)
    for through in (lambda x: C.jvp(forward, (x,), (x,))[0], lambda x: C.vjp(forward, x)[0]):
        assert C.jit(through)(x) is model.h


def test_a_row_of_an_array_that_the_call_writes_compiles_once_for_all_rows():
    def step(m, x):
        m.t += 1
        m.w[m.t] = np.tanh(m.v + x)
        m.v = m.w[m.t]

    ours, theirs, native = Tied(np.copy), Tied(np.copy), C.jit(step)
    for m, f in ((ours, native), (theirs, step)):
        m.w, m.v, m.t = np.zeros((12, 2)), np.ones(2), 0
        for _ in range(10):
            f(m, np.ones(2))
    assert np.allclose(ours.w, theirs.w) and ours.v.base is ours.w and len(native.builds) <= 4


def test_a_tie_makes_the_same_view_of_another_base():
    rng, base, found = np.random.default_rng(0), np.arange(120.0).reshape(4, 30).copy(), 0
    for _ in range(200):
        x = base.reshape([(4, 30), (120,), (4, 5, 6), (10, 12), (1, 120, 1)][rng.integers(5)])
        keys = [0, -1, np.s_[:], np.s_[1:], np.s_[:2], np.s_[::-1], np.s_[1::2]]
        x = x[(*(keys[k] for k in rng.integers(7, size=x.ndim)), ...)]
        x = x.transpose(rng.permutation(x.ndim))
        if tie := tie_of(x):
            found += 1
            assert np.array_equal(tie(-base), -x)
    assert found > 120


def test_a_module_stores_the_view_too():
    def keep(layer, xs):
        for x in xs:
            layer.x = x

    layer, xs = Tied(np.copy), np.ones((20, 2))
    layer.x = np.zeros(2)
    C.build(C.capture(keep, layer, xs))(layer, xs)
    xs[-1] = 5
    assert list(layer.x) == [5, 5]


def test_a_view_that_cannot_be_followed_is_refused():
    body = "z = table[0]\nfor _ in range(int(xs[0, 0] * 30)): z = z[::-1]\na.x = z"
    with pytest.raises(C.CompilerError, match=r"(?s)cannot store this view.*a\.x = z"):
        agree(body, C.jit)
