"""The pieces of the scripts that `scripts.py` writes. Adding a line here adds it to the fuzzer.

A field stands for something that an earlier statement made, reached by any path: `a`, `b` a vector;
`o`, `p` a `Layer`; `l` a list of vectors; `d` a dict of them; `c`, `e` any of those. `t` is the
variable being made. A field named in `WORDS` is one of those words. What Python rejects is drawn
again. In a statement, " | " is a new line.
"""

from fuzz.templates import split

WORDS = {
    "count": "2 8 9 16 17 32 33 64 65",  # both sides of each threshold of the front end
    "copy": "copy.copy copy.deepcopy copy.deepcopy",
    "update": "= += *=",
    "test": "x[0]>0 x[-1]<0.1 x.sum()>0",
    "at": "0 -1 1",
    "key": "'u' 'v'",
    "smooth": "np.sin np.tanh np.cos",
}

PRELUDE = """\
import argparse, collections, configparser, copy, dataclasses, enum, functools, itertools
import math, operator, statistics, types, weakref

import numpy as np
import pandas as pd

import compiler as C


class Layer:
    rate = 0.5

    def __init__(self, w, inner=None):
        self.w, self.inner = w, inner

    def __call__(self, x):
        return np.tanh(self.w * x * self.rate)

    def scale(self, k):
        self.w *= k
        return self

    @property
    def twice(self):
        return 2 * self.rate


@dataclasses.dataclass
class Pair:
    w: object
    inner: object = None


class Dataset:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, k):
        return self.rows[k]


class Stream(Dataset):
    def __iter__(self):
        yield from (row * RATE for row in self.rows)


class Level(enum.IntEnum):
    LOW, HIGH = 2, 3


def helper(v, k=1.5):
    return v * k


def plain(n):
    return RATE if n < 2 else plain(n - 1) + plain(n - 2) / 4


RATE, COUNT, MODE, LEVEL = 0.5, 2, "a", Level.LOW
W = np.linspace(0.5, 1.5, N)
M = np.arange(6.0).reshape(2, 3) / 6
HOLES = np.where(np.arange(N) % 3 == 1, np.nan, W)
ZEROS = np.where(np.arange(N) % 3 == 1, 0.0, W)
NET = Layer(W * 2, Layer(W * 3))
PAIR = Pair(W * 4, [W * 5, 0.25])
CONFIG = {"rate": 0.3, "deep": {"items": [1.0, W * 6]}}
SPACE = argparse.Namespace(rate=0.7)
SHORT, LONG = [0.01 * k for k in range(64)], [0.01 * k for k in range(65)]
ROWS = [[0.01 * k, 1.0] for k in range(70)]
QUEUE, TAGS, TALLY = collections.deque([1.0, 2.0], 3), {1, 2}, collections.Counter("aab")
DATA, STREAM = Dataset([1.0, 2.0, 3.0]), Stream([1.0, 2.0])
WEAK, CACHED = weakref.ref(SPACE), functools.lru_cache(lambda: SPACE.rate)
BOUND = functools.partial(helper, k=W)
"""
# These are slow to make, so a script has them only if it names them.
EXTRAS = {
    "TABLE": "TABLE = pd.DataFrame({'a': HOLES, 'b': W[::-1]}, np.arange(N)[::-1])\n",
    "PARSER": "PARSER = configparser.ConfigParser()\nPARSER['fit'] = {'rate': '1'}\n",
}

OBJECTS = split("""
{t} = {smooth}({a}) * {b}; {t} = {c}; {t} = {a}[::-1]; {t} = {a}.copy(); {t} = {a}.reshape(-1)
{t} = Layer({a}); {t} = Layer({a}, {o}); {t} = Layer({a} * 1, {c}); {t} = Pair({a}, {c})
{t} = [{a}, {b}]; {t} = dict(u={a}, v={b}); {t} = ({c}, {e}); {t} = types.SimpleNamespace(w={c})
{t} = {copy}({c}); {t} = {copy}({c}); {t} = {copy}({o}); {t} = {copy}(NET); {t} = {copy}(PAIR)
{t} = {copy}([{c}, {e}]); {t} = {copy}([W, W]); {t} = list({l}); {t} = {l}[::-1]; {t} = dict({d})
{t} = dataclasses.replace({c}, w={a}); {t} = {o}({a}); {t} = {o}.scale(0.9); {t} = {l} + {l}
{t} = {a} if {test} else {b}; {t} = {o} if {test} else {p}; {t} = np.array({l})[{at}]
{t} = C.stop_gradient({a}) * 0 + {b}; {t} = C.function(helper)({a}); {t} = np.asarray({a})
""")
WRITES = split("""
{a}[:] {update} {b}; {a}[{at}] {update} {b}[0]; {a}[{at}] {update} x[0]; {a} += {b} * 0.5
{o}.w = {a}; {o}.w = {a} * {b}; {o}.inner = {c}; {l}[{at}] = {a}; {d}[{key}] = {a}; {o}.scale(x[0])
{o}.w, {p}.w = {p}.w, {o}.w; np.multiply({a}, 0.5, out={b}); {o}.rate = x[0]; {l}.append({a})
{l}.reverse(); {d}.update(u={a}); setattr({o}, "w", {a}); vars({o})["w"] = {a}
""")
BLOCKS = ["{body}"] * 4 + ["if {test}: |     {body}", "for _ in range({count}): |     {body}"]

# A list changes its length in one of `LOOPS`, which may be nested, and is then read.
STARTS = split("{t} = [{a}]; {t} = [{a}, {b} * 2]; {t} = [{a} * 1] * 3; {t} = [W * 1, np.sin({a})]")
LOOPS = split("""
for _ in range(17):; for _ in range(3):; for _ in range(int(4 + 3 * x[0])):; for _ in range(len(x)):
for _ in range(int(2 * abs(x[-1]))):; {i} = 0 | while ({i} := {i} + 1) < 5 + 40 * x[-1]:; if {test}:
for {i} in range(20): |     if {i} > 4 + 3 * x[0]: break; if len({l}) % 2:; if {l}[-1][0] > 0:
for {i} in range(18): |     if {i} % 3: continue
""")
GROWTHS = split("""
{l}.append(np.sin({l}[-1]) + {a}); {l}.append(np.tanh({l}[len({l}) // 2] * {a})); {l}.append({a})
{l}.append({a} * len({l}) / 9); {l} += [{a} * 2, np.cos({l}[0])]; {l}.append({l}[-1][::-1])
{l}.append(np.sin({l}[-2] - {l}[-1])); {l}.insert(1, np.sin({l}[-1])); {l}.reverse()
len({l}) > 2 and {l}.pop().sum(); len({l}) > 2 and {l}.pop(0).sum(); {l}[-1] = np.sin({l}[-1])
{l}[0] = np.cos({l}[-1]); {l}[len({l}) // 2] = {a} / 2; {l} = {l} + [np.sin({l}[-1])]
{l} = {l}[-3:]; {l} = [np.sin({l}[-1]), {a}]; {l}.append(np.mean({l}[-3:], axis=0))
{l}.extend({l}[:2]); {l}.append(sum({l}) / len({l})); {l}[-1][0] = x[0]; {a} = np.sin({l}[-1])
{l}.append({a}.copy()); {a} *= 0.9
""")
LIST_READS = split("""
{t} = np.cos(np.arange(len({l}))) @ np.array({l}) / 9; {t} = {l}[len({l}) // 3]; {t} = {l}[1::2]
{t} = sum(v * np.cos(k) for k, v in enumerate({l})); {t} = np.concatenate({l})[-N - 1 : -1]
{t} = [np.sin(v) for v in {l} if v[0] > 0] + [{a}]; {t} = list(reversed({l})); {t} = {copy}({l})
""")

THRESHOLDS = split("""
{t} = [{c} for _ in range({count})]; {t} = [{a} for _ in range({count})]; {t} = [{a}] * {count}
{t} = [{a} * 1 for _ in range({count})]; {t} = [{a}[::-1] for _ in range({count})]
{t} = [({c}, i) for i in range({count})]; {t} = [Layer({a}) for _ in range({count})]
{t} = [dict(u={a} * i, v={b}) for i in range({count})]; {t} = [{copy}({c}) for _ in range({count})]
{t} = [[{a} * i] * 2 for i in range({count})]; {t} = [{o}.scale(0.99) for _ in range({count})]
{t} = [{a} if x[0] * i > 1 else {b} for i in range({count})]
{t} = [{a} if i % 2 else {b} for i in range({count})]; {t} = list(np.outer(np.ones({count}), {a}))
{t} = [row for row in np.outer(np.ones({count}), {a})]; {t} = sum({a} for _ in range({count}))
{t} = [f() for f in [lambda: {a} * i for i in range({count})]]
{t} = np.polyval(np.cos(np.arange({count}) * x[0]), np.sin({a}) / 2)
{t} = {a} * np.prod(np.resize(1 + np.sin({b}) / 99, {count}))
{t} = {a} * max(np.sin(x[0] * i) for i in range({count}))
{t} = {a} * sorted(np.sin(x[0] * i) for i in range(min({count}, 17)))[1]
{t} = [{a} * i for i in range({count})][int(x[0] > 0)]; {t} = [{a}, {b}][int(x[0] > 0)]
{t} = {a} | for i in range({count}): |     {t} = {t} * 0.9 + {b} / (i + 1)
{t} = {a} | for i in range({count}): |     {t} = {b} if i % 2 else {t}
{t} = [{a}, {b}] | for i in range({count}): |     {t} = [{t}[1], {t}[0]]
{t} = Layer({a}) | for i in range({count}): |     {t} = Layer({t}.w, {c})
{t} = {a} | k = 0 | while k < {count}: |     {t}, k = {t}[::-1], k + 1
{t} = np.outer(np.ones({count}), {a}) | for row in {t}: |     row *= {b} | {t} = {t}[{at}]
{t} = 0 | for i in range({count}): |     {t} += (i - 3) // 2 % 5 * 2**-i | {t} = {t} * {a}
{t} = 1 | for i in range({count}): |     {t} *= 3 | {t} = {t} % 7 * {a}
""")

# What is read from outside, and the ways in which that may change between two calls.
OUTSIDE = {
    "RATE; helper(RATE); plain(5); math.exp(RATE); round(RATE); (lambda: RATE)()": (
        "RATE += 0.25; RATE = -RATE; RATE = 1; RATE = np.float64(0.1); RATE = True"
    ),
    "COUNT; sum(range(COUNT)); np.ones(COUNT).sum(); 2.0**-COUNT; 7 // COUNT; W[COUNT % N]": (
        "COUNT += 1; COUNT += 15; COUNT = np.int64(3)"
    ),
    "(MODE == 'a'); len(MODE); dict(a=1, bb=2)[MODE]; LEVEL; LEVEL.value; len(LEVEL.name)": (
        "MODE = 'bb'; MODE = 'a'; LEVEL = Level.HIGH"
    ),
    "W; W[0]; np.fft.fft(W).real / N; BOUND(1.0); statistics.fmean(W); W.tolist()[0]; max(W)": (
        "W[0] += 1; W *= 0.5; W = W + 1; W = W[::-1]; W = W.astype(np.float32).astype(float)"
    ),
    "M.ravel()[1]; M.T.reshape(-1)[1]; np.linalg.svd(M)[1][0]; M.shape[0]": (
        "M = np.asfortranarray(M); M[0, 1] += 1; M = M.T"
    ),
    "NET(x); NET.inner.w; NET.twice; copy.deepcopy(NET).scale(2).w; vars(NET)['w']; "
    "operator.attrgetter('inner.rate')(NET); getattr(NET, 'extra', 1); hasattr(NET, 'extra')": (
        "NET.w[0] += 1; NET.rate = 0.1; Layer.rate += 1; NET.inner = Layer(W); NET.extra = 3; "
        "NET = Layer(W, NET); Layer.twice = property(lambda self: 9); "
        "Layer.__call__ = lambda s, x: x"
    ),
    "PAIR.w; PAIR.inner[1]; dataclasses.asdict(PAIR)['inner'][1]; dataclasses.astuple(PAIR)[0]": (
        "PAIR.w = W; PAIR.inner[1] += 1; PAIR.inner.reverse(); PAIR.w[-1] = 0"
    ),
    "CONFIG['rate']; CONFIG.get('new', 1); len(CONFIG); sum(CONFIG['deep']['items'])": (
        "CONFIG['rate'] += 1; CONFIG['new'] = 2; CONFIG['deep']['items'].append(1.5)"
    ),
    "SPACE.rate; WEAK().rate; CACHED(); len('%s' % SPACE); len(f'{{SPACE}}')": (
        "SPACE.rate += 1.125; CACHED.cache_clear(); SPACE.other = 1"
    ),
    "sum(SHORT) / 64; sum(LONG) / 64; np.mean(LONG); LONG[int(x[0] > 0)]; np.array(ROWS)[3, 0]; "
    "SHORT[3]; sorted(LONG)[3]; statistics.median(LONG); sum(a * b for a, b in ROWS) / 64": (
        "SHORT[3] += 1; SHORT.append(2.0); LONG[3] += 1; LONG.pop(0); LONG[1] = -1; ROWS[3][0] += 1"
    ),
    "sum(QUEUE); QUEUE[0]; len(TAGS); (3 in TAGS); TALLY['c']; TALLY.most_common(1)[0][1]": (
        "QUEUE.append(5.0); QUEUE.rotate(); TAGS.add(3); TALLY.update('ccc')"
    ),
    "sum(DATA); sum(itertools.islice(DATA, 5)); next(reversed(DATA)); len(set(DATA)); max(DATA); "
    "np.mean(DATA); statistics.mean(DATA); (7.0 in DATA); len(list(zip(DATA, DATA))); "
    "sorted(DATA)[0]; "
    "math.fsum(DATA); len(collections.deque(DATA)); [*DATA][-1]; np.fromiter(DATA, float).sum()": (
        "DATA.rows.append(7.0); DATA.rows[0] -= 1; DATA.rows = [4.0]; Dataset.__len__ = lambda s: 1"
    ),
    "sum(STREAM); sum(itertools.chain(STREAM, [1])); math.fsum(STREAM); max(set(STREAM)); "
    "statistics.fmean(STREAM); sum(dict.fromkeys(STREAM)); sum(map(abs, STREAM)); "
    "tuple(STREAM)[0]": ("STREAM.rows.append(7.0); RATE += 1"),
    "helper(1.0); BOUND(1.0); sum(map(helper, [1, 2])); np.vectorize(helper)(x)": (
        "helper.__defaults__ = (4.0,); helper = lambda v, k=0: v + 1; BOUND.keywords['k'] = 3"
    ),
    "TABLE.b.std(); TABLE.a.mean(); TABLE['b'].to_numpy(); (TABLE.a * x).sum(); TABLE.b[0]; "
    "TABLE.b.rolling(2, 1).mean().values; (TABLE.fillna(0) @ [x[0], 1]).mean(); TABLE.count().a; "
    "(TABLE.b - TABLE.b.sort_values()).sum(); TABLE.b.iloc[0]; np.sum(TABLE.a * x)": (
        "TABLE.iloc[0, 1] += 1; TABLE['a'] = W; TABLE = TABLE.sort_index(); "
        "TABLE.iloc[0, 0] = np.nan"
    ),
    "PARSER.getfloat('fit', 'rate'); float(PARSER['fit']['rate'])": (
        "PARSER.set('fit', 'rate', '3')"
    ),
}
READS = split("""
{t} = {a} * ({read}); {t} = {smooth}({a} + ({read})); {t} = {a} * ({read}) if {test} else {b} * 1
{t} = C.function(lambda v: v * ({read}))({a}); {t} = sum({a} * ({read}) for _ in range({count}))
""")

# Of a smooth vector `u`: something that is not finite everywhere, and the entries where it is.
RISKS = [
    ("np.sqrt(u)", "u > 0"),
    ("np.log(u)", "u > 0"),
    ("u**1.5", "u > 0"),
    ("np.arcsin(1.5 * u)", "abs(u) < 2 / 3"),
    ("u * HOLES", "~np.isnan(HOLES)"),
    ("(u - HOLES) ** 2", "HOLES == HOLES"),
    ("u / ZEROS", "ZEROS != 0"),
    ("np.log(ZEROS * (2 + u))", "ZEROS > 0"),
    ("np.sqrt(np.maximum(u, 0))", "u > 0"),
    ("np.exp(u + 800 * (u > 0))", "u <= 0"),
]
# What may happen to `r` before the selection. Each keeps its entries apart.
SPREADS = split("""
r = r * {a}; r = np.sin(r); r = r * r + {a}; r = r * x[0]; r = np.exp(-r * r); r = r / (2 + u)
r, keep = r[::-1], keep[::-1]; r, keep = np.roll(r, 1), np.roll(keep, 1); r = np.stack([r, u])[0]
r = np.sum(r[:, None] * x[:2], 1); r = np.outer(r, x[:2]) @ x[:2]; r = np.tile(r, (2, 1)).mean(0)
r = C.function(helper)(r, x[0]); r = C.checkpoint(helper)(r, u); r = r * u if {test} else r + u
for _ in range(17): |     r = r * np.cos(u / 9)
""")
SELECTIONS = split("""
{t} = np.where(keep, r, 0); {t} = np.where(~keep, {a}, r); {t} = np.select([keep], [r], 1.0)
{t} = {a} * np.sum(r[keep]); {t} = {a} + r[np.flatnonzero(keep)].sum()
{t} = {a} * r.sum(where=keep)
{t} = r * 1 | {t}[~keep] = 0.5; {t} = {a} * 1 | {t}[keep] = r[keep]
{t} = {a} + np.compress(keep, r).sum()
{t} = np.multiply(r, {a}, where=keep, out=np.zeros(N))
{t} = {a} * 1 | np.copyto({t}, r, where=keep)
{t} = np.concatenate([r, {a}])[N:]; {t} = np.stack([r, {a}])[1 - keep, np.arange(N)]
{t} = {a} * np.nansum(np.where(keep, r, np.nan)); {t} = np.fmax(np.where(keep, r, np.nan), {a})
{t} = {a} * np.max(np.where(keep, r, -9))
{t} = np.array([v if k else 0.0 for v, k in zip(r, keep)])
{t} = np.zeros(N) | for i in range(N): |     if keep[i]: |         {t}[i] = r[i]
{t} = np.nan_to_num(np.where(keep, r, np.inf), posinf=1.0)
{t} = np.minimum(np.where(keep, r, np.inf), 2)
{t} = {a} / (1 + np.exp(u + 800 * keep)); {t} = np.logaddexp({a}, np.where(keep, r, -np.inf))
""")
