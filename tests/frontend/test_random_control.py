"""Random programs of nested exits, aliases and writes: each is right or refused, never wrong."""

import importlib.util
import random

import numpy as np
import pytest
from oracle import assert_same

import compiler as C
from compiler.errors import UnsupportedError
from compiler.ir.verify import verify

INPUTS = [np.random.default_rng(seed).normal(size=4) for seed in range(6)]
START = """
import numpy as np
def f(x):
    a, b, c = x * 1, np.cos(x), np.ones(4)
    s, t, k, m = x[0], 0.5, 0, None
    d, e = {"s": 0.25, "a": x + 1}, {"s": 0.125, "a": x - 1}
"""
STATE = "a, b, c, np.float64(s), np.float64(t), k, np.float64(d['s']), d['a'], m is None, e['a']"


class Writer:
    def __init__(self, seed):
        self.pick = random.Random(seed).choice
        self.count = 0

    def array(self):
        return self.pick(["a", "b", "c", "d['a']"])

    def index(self):
        return self.pick(["0", "-1", "k % 4"])

    def number(self):
        return self.pick(["s", "t", "d['s']", "0.75", f"{self.array()}[{self.index()}]"])

    def test(self):
        plain = f"{self.number()} > {self.number()}"
        others = f"not {plain}", f"k % 2 and {plain}", f"m is None or m < {self.number()}"
        return self.pick([plain, plain, "k > 2", *others])

    def simple(self):
        a, b, s = self.array(), self.array(), self.pick(["s", "t", "d['s']"])
        choices = [
            f"{s} = np.sin({self.number()} + {self.number()})",
            f"{s} += 0.125",
            f"{s} = {self.number()} if {self.test()} else 0.375",
            "k += 1",
            f"m = {self.pick(['None', self.number()])}",
            f"{a} = np.sin({b} + {self.number()})",
            f"{a} = {b}.copy()",
            f"{a}[{self.index()}] = {self.number()}",
            f"{a}[1:] -= {b}[:-1] / 4",
            f"{a} *= -0.75",
        ]
        aliases = [f"{a} = {b}", f"{a} = {b}[::-1]", "a, b = b, a", "d, e = e, d", "e = d"]
        return self.pick([*choices, *choices, *aliases, "d = {'s': t, 'a': -a}"])

    def block(self, depth, in_loop, result):
        lines = []
        for _ in range(self.pick([1, 2, 3]) + (depth == 3)):
            lines += self.statement(depth, in_loop, result)
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop, result):
        kinds = ["simple"] * 4 + ["exit"] + ["if", "if", "for", "while", "def"] * (depth > 0)
        self.count += 1
        name, kind = f"v{self.count}", self.pick(kinds)

        def inner(in_loop=in_loop):
            return self.block(depth - 1, in_loop, result)

        def otherwise():
            return ["else:", *inner()] if self.pick([True, False]) else []

        if kind == "exit":
            jump = self.pick([f"return {result()}", *["break", "continue"] * (2 * in_loop)])
            return [f"if {self.test()}:", f"    {jump}"]
        if kind == "if":
            return [f"if {self.test()}:", *inner(), *otherwise()]
        if kind == "for":
            iterations = self.pick(["2", "17" if depth == 1 else "k % 3", "int(abs(x[1]) * 2)"])
            return [f"for {name} in range({iterations}):", *inner(True), *otherwise()]
        if kind == "while":
            head = [f"{name} = 0", f"while {name} < 3 and ({self.test()}):", f"    {name} += 1"]
            return [*head, *inner(True), *otherwise()]
        if kind == "def":
            body = self.block(depth - 1, False, self.array)
            head = [f"def {name}():", "    nonlocal a, b, c, s, t, k, m, d, e"]
            return [*head, *body, "    return c * 2", f"b = {name}(){self.pick(['', ' + 0'])}"]
        return [self.simple()]

    def program(self):
        return START + "\n".join([*self.block(3, False, lambda: STATE), f"    return {STATE}\n"])


def compiles(seed, folder):
    path = folder / f"program{seed}.py"
    path.write_text(text := Writer(seed).program())
    spec = importlib.util.spec_from_file_location("program", path)
    spec.loader.exec_module(program := importlib.util.module_from_spec(spec))
    try:
        module = verify(C.capture(program.f, INPUTS[0]))
    except UnsupportedError as error:
        assert "may have been changed" in error.problem, f"{error}\n{text}"
        return False
    for x in INPUTS:
        assert_same(C.evaluate(module, x), program.f(x), tol=1e-7)
    return True


@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.exhaustive)])
def test_random_programs(count, tmp_path):
    assert sum(compiles(seed, tmp_path) for seed in range(count)) > count / 2
