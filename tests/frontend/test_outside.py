"""State outside a function is seen to change, or the line that reads it is refused."""

import pytest
from fuzz.programs import run_source

import compiler as C

HEAD = """
import collections, copy, datetime, decimal, itertools, logging, math, os, pathlib, queue, types
import statistics, weakref
import numpy as np, pandas as pd, scipy.stats
RATE = 1
class Thing:
    rate = 1
    def __float__(self): return RATE * 1.0
    def __hash__(self): return RATE
    def __eq__(self, other): return other == RATE
    def __len__(self): return RATE
    def __getitem__(self, k): return range(1, RATE + 1)[k]
thing, space, log = Thing(), types.SimpleNamespace(a=1), logging.Logger("fit")
twin, table, proxy, jobs = copy.copy(space), {1: 1, 2: 5}, weakref.proxy(thing), queue.Queue()
"""
SEEN = {
    "math.sin(thing)": "RATE = 2",
    "table[thing]": "RATE = 2",
    "next(reversed(thing)) + len(set(thing))": "RATE = 2",
    "statistics.mean(thing)": "RATE = 2",
    "proxy.rate": "thing.rate = 2",
    "(space == twin)": "space.a = 2",
    "len(f'{space}')": "space.a = 22",
    "len('{}'.format([space]))": "space.a = 22",
    "len('%s' % space)": "space.a = 22",
    "log.isEnabledFor(10)": "log.disabled = True",
    "float(decimal.Decimal(1) / 3)": "decimal.getcontext().prec = 2",
}
REFUSED = """os.getenv('RATE', 1); jobs.qsize(); datetime.date.today().day; pd.Timestamp('now').day
pathlib.Path('.').exists(); scipy.stats.qmc.Halton(2).random(1); pd.read_csv('a.csv')"""
PURE = """datetime.date(2020, 3, 1).day; len(pathlib.Path('a/b.txt').suffix); math.comb(5, 2)
scipy.stats.t.ppf(0.9, 3); pd.Series([1, 2, 3]).sample(2, random_state=0).sum()"""


def define(text):
    return run_source.__wrapped__(f"{HEAD}def f(x):\n    return x * {text}")


@pytest.mark.parametrize("text", SEEN)
def test_a_change_is_seen(text):
    names = define(text)
    f, native = names["f"], C.jit(names["f"])
    with names["decimal"].localcontext():
        assert native(1.0) == (before := f(1.0))
        exec(SEEN[text], names)
        assert native(1.0) == f(1.0) != before


@pytest.mark.parametrize("text", REFUSED.replace("\n", "; ").split("; "))
def test_what_is_not_known_to_be_pure_is_refused(text):
    with pytest.raises(C.CompilerError, match=r"(?s)cannot (call|draw).*return x \*.*outside"):
        C.capture(define(text)["f"], 1.0)


@pytest.mark.parametrize("text", PURE.replace("\n", "; ").split("; "))
def test_what_is_pure_runs_when_compiling(text):
    f = define(text)["f"]
    assert C.evaluate(C.capture(f, 1.0), 1.0) == f(1.0)
