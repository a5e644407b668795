"""Random programs that discard entries, some of which are not finite.

PYTHONPATH=tests python -m autodiff.selections 0 1000       tries these seeds, and prints what fails
"""

import linecache
import random
import sys

import numpy as np
from autodiff.duals import value_and_gradient

import compiler as C
from compiler.ir.types import FAMILIES

# Each takes arrays of shape (n, 3) and gives one. `d` is data with a NaN, and `m` holds booleans.
EXPRESSIONS = [
    *("np.sqrt({a})", "np.log({a})", "np.sin({a})", "{a} * {b}", "{a} + {b}", "{a} * d") * 2,
    *("np.where(m, {a}, {b})", "np.where(m, {a}, zero)", "np.where(m[:, :1], zero, {a})"),
    *("np.where(m[0], {a}, one)", "np.where(x > 0, {a}, zero)", "np.where(m[1, 1], {a}, {b})"),
    *("{a}[::-1]", "{a}[p]", "{a}[:, [0, 0, 2]]", "{a}[1] + zero", "{a}[:, -1:] * {b}"),
    *("{a}[1:][0][None] + {b}", "{a}[np.arange(len(p)), p % 3][:, None] * one"),
    *("np.concatenate([{a}[:1], {b}[1:]])", "np.concatenate([{a}[:, 1:], zero[:, :1]], axis=1)"),
    *("np.concatenate(np.split({a}, [1], axis=1)[:1] * 3, axis=1)", "np.cumsum({a}, axis=1)"),
    *("np.sum({a}, axis=1)[:, None] + zero", "np.sum({a}, axis=0) * {b}", "{a} * {b}[2, 0]"),
    *("{a} @ one[:3]", "({a} @ one[0])[:, None] * {b}", "{a}.T.reshape(-1, 3)"),
    *("pick({a}, {b}, m[0, 1])", "root_of({a})", "both({a}, {b})[0]", "rows({a}, m)"),
    *("nested({a}, {b}, p[0])", "padded({a})", "window({a})", "guarded({a}, m)"),
]
STATEMENTS = [
    "{v} = {a} + 0\n{v}[1] = 0.5 + zero[1]",
    "{v} = {a} + 0\n{v}[1:, :2] = {b}[:-1, 1:]",
    "{v} = {a} + 0\n{v}[p[:2]] = {b}[:2]",
    "{v} = {a} + 0\n{v}[p[0], 1] += {b}[0, 0]",
    "{v} = {a}\nif m[2, 0]:\n    {v} = {e}",
    "if m[0, 2]:\n    {v} = {e}\nelse:\n    {v} = {f}",
    "{v} = {a}\nfor i in range(p[1]):\n    {v} = {e}",
    "{v} = {a}\nfor i in range(p[2]):\n    if m[i, 1]:\n        {v} = {v} + {e}",
    "{v} = zero + 0\nfor i in range(p[3]):\n    {v}[i] = {a}[i] * {b}[p[i]]",
    "{v} = {a} + 0\nfor i in range(len(p)):\n    if m[i, 0]:\n        {v}[i] = {b}[i] * x[0]",
    "{v} = zero + 0\nfor i in range(1, p[0] + 1):\n    for j in range(p[1]):\n"
    "        {v}[i, j] = {v}[i - 1, j] + {a}[i, 2 - j] * {b}[j, j]",
    "{v}, u, k = {a}, {b}, p[2] + 0\nwhile k > 0:\n    {v}, u, k = u, {e}, k - 1",
]
ENDS = ["np.sum({v})", "np.sum({v}[1:, 0])", "{v}[2, 1]", "np.sum({v}[m])", "np.sum({v}[p[0]])"]
HELPERS = """
@function
def pick(a, b, c):
    return a if c else b

@function
def root_of(a):
    return np.sqrt(a)

@function
def both(a, b):
    return a * a, np.log(b) * a

@function
def rows(a, m):
    return np.where(m[:, 2:], np.sin(a), a[0])

@function
def nested(a, b, k):
    return a if k == 0 else nested(b, np.sqrt(a), k - 1)

def padded(a):
    return compute(a.shape, lambda i, j: choose(j > 0, np.log(a[i, j - 1]), a[0, 0]))

def window(a):
    return compute(a.shape, lambda i, j: total(2, lambda k: a[i, k] * a[k, j]))

def guarded(a, m):
    return compute(a.shape, lambda i, j: choose(m[i, j], np.sqrt(a[i, j]), a[1, j]))
"""


def source_of(seed):
    rng, names, lines = random.Random(seed), ["x"], []

    def fill(text, **more):
        return text.format(a=rng.choice(names[-2:]), b=rng.choice(names), **more)

    for k in range(rng.randint(2, 6)):
        v, template = f"v{k}", rng.choice(STATEMENTS) if rng.random() < 0.35 else "{v} = {e}"
        own = rng.choice(EXPRESSIONS)
        own = own.replace("{a}", v) if template.startswith("{v} = {a}\n") else own
        lines += fill(template, v=v, e=fill(own), f=fill(rng.choice(EXPRESSIONS))).split("\n")
        names.append(v)
    body = [
        "zero, one = blank * 0, blank * 0 + 1",
        *lines,
        "return " + rng.choice(ENDS).format(v=v),
    ]
    return "def f(x, d, blank, m, p):\n" + "".join(f"    {line}\n" for line in body)


def _plain_compute(shape, element):
    return np.array([element(*at) for at in np.ndindex(shape)], object).reshape(shape)


def define(source, staged):
    text = HELPERS + source
    name = f"<selections {hash(text)}>"
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    scope = {"np": np, "choose": C.if_then_else}
    if staged:
        scope |= {"function": C.function, "compute": C.compute, "total": C.reduce_sum}
    else:
        scope |= {"function": lambda f: f, "compute": _plain_compute}
        scope["total"] = lambda n, term: sum(map(term, range(n)))
    exec(compile(text, name, "exec"), scope)
    return scope["f"]


def arguments(rng):
    x, d = rng.uniform(1.2, 3, (2, 4, 3))
    for array, poison in ((x, 0.0), (x, -1.0), (d, np.nan), (d, 0.0)):
        array.flat[rng.integers(12)] = poison
    return x, d, np.ones((4, 3)), rng.random((4, 3)) < 0.5, rng.integers(4, size=4)


def check(seed, native=False):
    """Returns how many entries of the gradient were compared."""
    source, rng = source_of(seed), np.random.default_rng(seed)
    plain, f = define(source, False), define(source, True)
    types = C.f64["n", 3], C.f64["n", 3], C.f64["n", 3], FAMILIES["boolean"]["n", 3], C.i64["n"]
    is_symbolic = seed % 3 == 0 and not any(s in source for s in ("reshape", "[:3]", "concatenate"))
    example = types if is_symbolic else arguments(rng)
    module = C.capture(f, *example)
    modules = [derive(0)(module) for derive in (C.passes.Gradient, C.passes.Tangent)]
    modules.append(C.passes.Gradient(0, seeded=True)(C.capture(C.grad(f), *example)))
    runs = [C.build(m) if native else (lambda *a, m=m: C.evaluate(m, *a)) for m in modules]
    compared = 0
    for _ in range(6):
        x, *rest = arguments(rng)
        value, want = value_and_gradient(plain, x, *rest)
        if not np.isfinite(value):
            continue
        known, direction = np.isfinite(want), rng.normal(size=x.shape)
        close = {"rtol": 1e-7, "atol": 1e-9 * (1 + abs(want[known]).max(initial=0))}
        np.testing.assert_allclose(runs[0](x, *rest)[1][0][known], want[known], **close)
        compared += known.sum()
        if known.all():
            derivative = runs[1](x, *rest, direction)[1]
            np.testing.assert_allclose(derivative, np.sum(want * direction), **close)
            a, b, c, d = (
                (value_and_gradient(plain, x + h * direction * (x != 0), *rest)[1] - want) / h
                for h in (1e-5, -1e-5, 1e-6, -1e-6)
            )
            if np.allclose(a + b, c + d, rtol=1e-5, atol=1e-5) and np.allclose(c, d, 1e-2, 1e-3):
                curvature = runs[2](x, *rest, direction * (x != 0))[1][0]
                np.testing.assert_allclose(curvature, (a + b) / 2, rtol=1e-4, atol=1e-4)
    return compared


if __name__ == "__main__":
    total = 0
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            total += check(number, native=number % 10 == 0)
        except Exception as error:
            print(f"seed {number}: {type(error).__name__} {str(error)[:500]}\n{source_of(number)}")
    print(total, "entries compared")
