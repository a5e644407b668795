"""The pieces of random programs. Adding a line here adds it to the fuzzer.

A field stands for an earlier variable: `a`, `b` any; `f`, `g` floats; `i`, `j` integers; `p`
booleans; `s` a float scalar; `k` an integer scalar, such as a loop's index. A field named in
`WORDS` is one of those words. `y` is the variable being made. What NumPy rejects is drawn again.
"""

WORDS = {
    "smooth": "sin cos tan tanh exp exp2 expm1 arctan sinh cosh arcsinh cbrt square negative",
    "positive": "sqrt log log2 log10 log1p reciprocal arccosh",
    "bounded": "arcsin arccos arctanh",
    "stepped": "floor ceil rint trunc sign abs isnan isinf isfinite signbit logical_not",
    "binary": "maximum minimum hypot arctan2 logaddexp copysign fmod logical_and logical_or "
    "logical_xor fmax heaviside",
    "op": "+ + - - * * * /",
    "rough": "// % **",
    "bit": "& | ^ << >> // % + - *",
    "compare": "< <= > >= == !=",
    "reduce": "sum sum sum mean max min prod",
    "rare_reduce": "argmax argmin any all var std ptp count_nonzero",
    "axis": "0 0 -1 -1 1",
    "axes": "None 0 0 -1 -1 -1 1 (0,-1)",
    "keep": "True False",
    "number": "0 1 2 3 -1 0.5 -1.5 0.0 1.0 2.0 True",
    "cut": "1: :-1 ::-1 ::2 1::2 :1 -2: 1:3 -2::-2 0 -1 1 None :",
    "float": "float32 float64",
    "int": "int8 int16 int32 int64",
    "dtype": "float32 float64 float64 int8 int32 int64 uint8 uint16 uint32 uint64 bool_",
    "activation": "relu sigmoid gelu silu softmax log_softmax",
    "iterations": "0 1 3 17 20",
    "update": "= += -= *=",
}


def split(text):
    return [each.strip() for line in text.strip().split("\n") for each in line.split(";")]


ELEMENTWISE = split("""
{a} {op} {b}; {f} {op} {g}; {f} {op} {g}; {f} * {g}; {f} + {g}; {a} {op} {number}; {number} {op} {a}
{f} {op} (-{g}); {f} - (-{g})
np.{smooth}({f}); np.{smooth}({f}); np.tanh({a}); np.exp(-{f} * {f}); -{a}; {f} {op} {s}
np.{positive}(1.5 + {f} * {f}); np.{positive}({f}); np.{bounded}(0.9 * np.sin({f}))
np.{stepped}({a}); np.{binary}({a}, {b}); np.{binary}({f}, {number}); erf({f})
{a} {rough} {number}; {a} {rough} {b}; (1 + abs({f})) ** {g}; 2 ** {f}; {f} ** 2; {f} ** 3
np.where({p}, {a}, {b}); np.where({f} > 0.123, {f}, {number}); np.maximum({f}, {g})
{f}[..., None] {op} {g}; {f}[:, None] {op} {g}; {f} {op} {g}.T; np.clip({a}, -0.25, 0.75)
""")

WHOLE_NUMBERS = split("""
{i} {bit} {j}; {i} {bit} {number}; ~{i}; ~{p}; {p} & ({a} > 0.123); {p} + {p}; {k} {bit} 3
{a} {compare} {b}; {a} {compare} {number}; {f} > 0.123; {i}.astype(np.{dtype}); {p} * {a}
{f}.astype(np.{float}); np.clip({f} * 9, -99, 99).astype(np.{int}); {p}.astype(np.{dtype})
{a}.shape[{axis}]; {a}.size * {f}; len({a}) {bit} 2; float({s}); int({k}); {k} * {f}
np.float32({s}); min({k}, 2); abs({k} - 3); C.stop_gradient({f}) * {f}
""")

SHAPES = split("""
{a}.T; {a}[{cut}]; {a}[..., {cut}]; {a}[{cut}, {cut}]; {a}.reshape(-1); {a}.T.reshape({a}.shape)
{a}.reshape({a}.shape[::-1]); {a}.reshape({a}.shape[0], -1); np.swapaxes({a}, 0, {axis})
np.broadcast_to({a}, {b}.shape); np.ones({a}.shape) * {b}; np.zeros_like({a}); {a}.copy()
np.arange({a}.shape[{axis}]); np.full({a}.shape, {s}); np.array([{s}, {k}, 1.5]); np.eye(len({a}))
np.concatenate([{a}, {b}], {axis}); np.stack([{a}, {b}], {axis}); np.split({a}, [1], {axis})[1]
np.roll({a}, {k}, {axis}); np.pad({a}, (1, 2)); np.tile({a}, 2); np.repeat({a}, 2, {axis})
np.diff({f}, axis={axis}); np.tril({a}); np.diag({a}); np.flip({a}); np.pad({a}, 1, "edge")
({a}, {b})[1]; dict(u={a}, v=[{b}])["v"][0]; {f} * np.array([0.5, -1.0, 2.0])
""")

INDEXING = split("""
{a}[{k} % len({a})]; {a}[..., -1 - {k} % {a}.shape[-1]]; {a}[{i} % len({a})]; {a}[[0, -1, 0]]
{a}[..., {i} % {a}.shape[-1]]; {a}[{i} % len({a}), {j} % {a}.shape[1]]; {a}[: {k}].sum(0)
{a}[{k} :].sum(); np.sum({f}[{f}[:] > 0.123] ** 2); {a}[{p}[:]].sum(0); np.nonzero({p})[0].sum()
np.bincount(ids % 3, {f}, 3)[:3]
np.take_along_axis({f}, np.argmax({f}, -1, keepdims=True), -1)
""")

REDUCTIONS = split("""
np.{reduce}({a}, axis={axes}, keepdims={keep}); np.{reduce}({f}, axis={axes}); np.sum({f} * {g})
np.{rare_reduce}({a}, axis={axes}); np.cumsum({a}, {axis}); np.cumprod(np.cos({f}), {axis})
{f} - {f}.max({axis}, keepdims=True); {f} / (1 + ({f} * {f}).sum({axis}, keepdims=True))
({f} * {g}).sum({axis}); nn.{activation}({f}); nn.logsumexp({f}); np.linalg.norm({f}, axis={axis})
""")

PRODUCTS = split("""
{a} @ {b}; {f} @ {g} / 4; {f}.T @ {g} / 4; {f} @ {g}.T / 4; {f} @ {f}.T / 4; np.outer({f}, {g})
np.tanh({f} @ {g}.mT + {s}); np.einsum("...i,...i->...", {f}, {g}); np.tensordot({f}, {g}, (0, 0))
np.trace({a}); np.convolve({f}, np.array([0.5, -1.0, 2.0])); {f}[{cut}] @ {g}[:, {cut}]
""")

# Each of these is many kernels, and takes as long to check as several whole programs.
ALGORITHMS = split("""
np.linalg.solve(definite(thin.T), thin.T); np.linalg.cholesky(definite({f}))
np.linalg.det(definite({f})); np.linalg.slogdet(definite({f}))[1]; np.median({f}, {axis})
np.sort({f}, {axis}); np.argsort({a}, {axis}, kind="stable")
""")

KERNELS = split("""
shifted({f}); smoothed({f}, {s}); row_scores({f}, v); picked({f}, {i}); halved({f}, {k} % 4)
C.compute({f}.shape, lambda u: {f}[len({f}) - 1 - u] * u + {s})
C.compute({f}.shape[::-1], lambda u, v: {f}[v, u] * C.if_then_else(u > v, {f}[v, u], {s}))
C.reduce_sum({f}.shape, lambda u, v: np.sin({f}[u, v]) * {f}[0, v])
""")

# (weight, expressions)
EXPRESSIONS = [
    (8, ELEMENTWISE),
    (3, WHOLE_NUMBERS),
    (4, SHAPES),
    (2, INDEXING),
    (4, REDUCTIONS),
    (3, PRODUCTS),
    (1, KERNELS),
    (0.15, ALGORITHMS),
]

# `w` is an array that the program made, or a view of one. Whatever shares its memory changes too.
WRITES = split("""
{w}[{cut}] {update} {s}; {w}[..., {cut}] {update} {a}; {w}[{cut}] {update} {a}[{cut}]
{w}[1:] {update} {w}[:-1]; {w}[::-1] {update} {w}; {w} += {a}; {w} *= 0.5; {w}[...] = {w}.T
{w}[{k} % len({w})] {update} {a}; {w}[{k} % len({w})] {update} {w}[0]; {w}.T[{cut}] {update} {s}
{w}[{w} > 0.123] {update} {number}; {w}[{i} % len({w})] {update} {a}; {w}[: {k}] {update} {s}
np.add.at({w}, {i} % len({w}), {a}); {w}[{cut}][{cut}] {update} {s}; np.add({w}, {a}, out={w})
{w}[0], {w}[-1] = {w}[-1] * 1, {w}[0] * 1; {w}[{p}[:]] {update} {s}
""")

# How a block hands its last value `t` to the variable that it carries, whose type must not change.
CARRIES = split("""
{y} = {t} * 1; {y} = np.tanh({y} * 0.5 + {t})
{y} = {y} * np.cos({t} * 1.0); {y} += np.sin({t} * 1.0) / 4
{y} = {y} * 0.5 + np.tanh(np.sum({t} * 1.0))
{y} = {y} * float(np.cos(np.sum({t} * 1.0)))
{y} = {y} + np.sin({t} * 1.0).astype({y}.dtype); {y}[{k} % len({y})] += np.tanh(np.sum({t} * 1.0))
{y}[{k} % len({y})] = np.tanh({t} * 1.0); {y} = np.sin({y}[::-1] + {t}); {y} = np.maximum({y}, {t})
""")

TESTS = split("""
np.sum({f}) > 0.123; {s} < 0.123; {k} % 2 == 0; np.any({p}); len({a}) > 2; not np.all({f} < 0.9)
{s} > -0.123 and {k} < 3; {k} > 1 or np.sum({f}) < 0.123
""")

RANGES = split("""
range({iterations}); range(len({a})); range(1, {a}.shape[-1]); range({k} % 5)
range(len({a}) - 1, -1, -2)
""")

PRELUDE = """\
import numpy as np
from scipy.special import erf

import compiler as C
from compiler import nn
"""

# Included in a program when it names them.
HELPERS = {
    "definite": """
def definite(x):
    n, m = x.shape
    return x @ x.T / (1 + m) + np.eye(n, dtype=x.dtype)
""",
    "shifted": """
@C.kernel
def shifted(x):
    (n,) = x.shape
    return C.compute(n, lambda u: C.if_then_else(u > 0, x[u - 1], x[u] * 2))
""",
    "smoothed": """
@C.kernel
def smoothed(x, s):
    n, m = x.shape
    return C.compute((n, m), lambda u, v: C.reduce_sum(2, lambda d: x[(u + d) % n, v] * s))
""",
    "row_scores": """
@C.kernel
def row_scores(x, w):
    n, m = x.shape
    return C.compute(n, lambda u: C.reduce_max(m, lambda v: x[u, v] * w[v]))
""",
    "picked": """
@C.kernel
def picked(x, at):
    (n,) = x.shape
    return C.compute(at.shape, lambda u: x[at[u] % n] * x[0])
""",
    "halved": """
@C.function
def halved(x, depth):
    if depth <= 0:
        return x * 1
    return np.sin(halved(x * 0.5, depth - 1)) + x
""",
    "weighed": """
def weighed(x):
    return np.sum(x * np.cos(np.arange(np.size(x))).reshape(np.shape(x)))
""",
}
