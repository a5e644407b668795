"""A loop that writes a few rows of a large array from outside costs those rows."""

import copy
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import compiler as C

IDS, XS = np.array([3, -1, 3, 700, *range(5, 21)]), np.cos(np.arange(320.0)).reshape(20, 16)


def embedding(s, ids, xs):
    for t in range(len(ids)):
        s.table[ids[t]] -= 0.1 * (s.table[ids[t]] - xs[t])
    return s.table[ids[0] : ids[0] + 2].sum()


def attention(s, ids, xs):
    total = 0.0
    for x in xs:
        s.table[s.length] = x
        s.length += 1
        total += np.sum(s.table[: s.length] @ x)
    return total


def heads(s, ids, xs):
    for t, x in enumerate(xs):
        if x[0] > 0:
            s.heads[:, ids[t]] += x
        else:
            s.heads[1, t, 2:5] = x[:3]
    return s.heads[0, ids].sum()


def repeats(s, ids, xs):
    t = 0
    while xs[t, 0] != xs[-1, 0]:
        np.add.at(s.table, ids[t : t + 3], xs[t])
        t += 1
    return t


def read_in_a_loop(s, ids, xs):
    s.table[ids[0]] = xs[0]
    return sum(s.table[ids[t]] @ xs[t] for t in range(20))


def an_old_copy(s, ids, xs):
    total = 0.0
    for t in range(20):
        old = s.table.copy()
        s.table[ids[t]] = xs[t]
        total += old[ids[t]].sum()
    return total


def another_array(s, ids, xs):
    s.table[0] = 1
    s.table[...] = s.other
    for t in range(20):
        s.table[ids[t]] = xs[t]
    return 0.0


def slow(case):
    return pytest.param(case, marks=pytest.mark.exhaustive)


def world(n):
    table = np.sin(np.arange(n * 16.0)).reshape(n, 16)
    return SimpleNamespace(table=table, other=-table, heads=np.stack([table, table]), length=2)


def agree(native, f, ours):
    theirs = copy.deepcopy(ours)
    for ids in (IDS, IDS[::-1].copy(), IDS + 1):
        assert np.isclose(native(ours, ids, XS), f(theirs, ids, XS))
        assert all(map(np.allclose, vars(ours).values(), vars(theirs).values()))


@pytest.mark.parametrize("f", [embedding, attention, heads, slow(repeats), read_in_a_loop])
def test_only_the_rows_are_copied(f):
    native, s = C.jit(f), world(20_000)
    agree(native, f, s)
    assert "rows = " in str(native.builds[0].module)
    tracemalloc.start()
    native(s, IDS, XS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < s.table.nbytes / 20


@pytest.mark.parametrize("f", [an_old_copy, another_array])
def test_what_needs_all_of_it_gets_all(f):
    agree(C.jit(f), f, world(2000))


def test_a_call_that_fails_writes_no_row():
    s = world(2000)
    with pytest.raises(IndexError, match=r"(?s)2000.*s\.table\[ids\[t\]\] -="):
        C.jit(embedding)(s, np.append(IDS[1:], 2000), XS)
    assert np.array_equal(s.table, -s.other)


@pytest.mark.parametrize("target", ["cpu", "interpreter", slow("cuda-emulator")])
def test_a_stored_module_with_a_symbolic_size(target):
    def fill(table, ids, xs):
        for t in range(len(ids)):
            table[ids[t]] += xs[t]

    module = C.parse(str(C.capture(fill, C.f64["n", 16], IDS, XS)))
    lowered = C.passes.Legalize()(module)
    assert [each.statement for each in lowered.interface.effects] == ["table[{}] = {}"]
    ours, theirs = world(800).table, world(800).table
    if target == "interpreter":
        C.evaluate(lowered, ours, IDS, XS)
    else:
        C.build(module, target=target)(ours, IDS, XS)
    fill(theirs, IDS, XS)
    assert np.allclose(ours, theirs)


def test_the_text_runs_as_plain_python():
    module = C.capture(embedding, world(800), IDS, XS)
    assert "was=" in str(module)
    exec(str(module), names := dict(module.constants))
    ours, theirs = world(800), world(800)
    assert names["embedding"](ours, IDS, XS) == pytest.approx(embedding(theirs, IDS, XS))
    assert np.allclose(ours.table, theirs.table)
