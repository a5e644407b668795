"""What a call stores under a test or a loop on data is the very array that NumPy would store."""

import functools
import textwrap

import numpy as np
import pytest
from effects.worlds import Watcher, difference
from fuzz.programs import run_source

import compiler as C
from explorer import explore

WORLD = """
import functools
import numpy as np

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


@pytest.mark.parametrize("transform", [C.jit, C.value_and_grad])
@pytest.mark.parametrize("name", STORES)
def test_it_shares_the_memory_that_it_would_in_numpy(name, transform):
    agree(STORES[name], transform)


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


@pytest.mark.parametrize("wrt", [0, "self.w", "self.v"])
def test_a_view_that_is_held_beside_its_array_gets_no_partial_gradient(wrt):
    native, x = C.grad(Tied.loss, wrt), np.ones(2)
    native(Tied(lambda w: w[::-1].copy()), x)
    for view in (np.flipud, np.transpose):
        assert C.jit(Tied.loss)(Tied(view), x) == Tied(view).loss(x)
        others = (
            functools.partial(f, Tied.loss, wrt=wrt) for f in (C.check_gradient, C.derive, explore)
        )
        for ask in (native, *others):
            with pytest.raises(C.CompilerError, match=r"(?s)shares memory.*x @ self.w @ self.v"):
                ask(Tied(view), x)


def test_a_part_of_a_flat_array_has_a_gradient_only_by_itself():
    model, x = Tied(np.copy), np.ones(2)
    model.flat = model.w.base
    assert C.grad(Tied.loss, "self.w")(model, x).tolist() == [[1, 5], [1, 5]]
    with pytest.raises(C.CompilerError, match="shares memory with another array"):
        C.grad(Tied.loss)(model, x)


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
