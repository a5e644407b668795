"""Random programs that draw, print and call out, in branches, loops, functions and checkpoints.

However one is run, it must give Python's value, leave each generator where Python leaves it, and
print and call what Python does, once and in order. Its derivatives are those at fixed draws.
"""

import contextlib
import dataclasses
import io
import random
import textwrap

import numpy as np
from fuzz.compare import check_text, slope
from fuzz.faults import Fault, during, same
from fuzz.programs import run_source
from fuzz.templates import split

import compiler as C

PRELUDE = """
import random
import numpy as np
import compiler as C

rng, old, calls = np.random.default_rng(), np.random.RandomState(), []

def counting(x):
    calls.append(round(float(x[0]), 6) + 0.0)
    return np.full(len(x), np.cos(len(calls)))

count = C.external(counting)
C.register_gradient("fuzzed sine")(lambda g, x: [g * np.cos(x)])
sine = C.external(np.sin).with_gradient("fuzzed sine")
"""
GENERATORS = ("rng", "rng", "old", "np.random", "own")
# `{g}` is a generator, `{v}` and `{w}` are vectors, and `{y}` is the one that is assigned.
VALUES = split("""
{v} * {g}.random(N); {v} + {g}.normal(size=N) * {g}.normal(size=N); {v} * ({g}.random(N) > 0.4)
{g}.normal({v}, 0.5); {g}.normal({v}, 1 + {w} ** 2); {g}.uniform({v}, {v} + 2 + {w})
{g}.laplace({v}[0], 2 + {w}[-1], N); {g}.exponential(2 + {v}); {g}.lognormal({v}, 0.1) / 9
{g}.permutation({v}); {g}.choice({v}, N); {v}[{g}.choice(N, N, replace=False)] * {w}
{v} * {g}.binomial(3, 0.5, N); {v} * {g}.poisson(2.0); {v} * {g}.dirichlet(np.ones(N))
{v} * rng.integers(-2, 3); {v} * np.random.randn(N); {v} * random.random(); {v} * {w}
{v} + random.gauss({w}[0], 0.3); {v} * random.choice([0.5, -1.0]); {v}[random.randrange(N)] * {w}
{v} + 0 * {g}.random(N); np.where({v} > 0.1, {g}.random(N), {w}); sine({v}) * {w}
{v} * count(C.stop_gradient({w})); {v} + np.sum({g}.random({g}.choice(3)))
{v} + np.mean([{g}.random() * {w}[0] for _ in range(34)]); ({v} * {g}.random((3, N)))[1]
""")
STATEMENTS = split("""
{g}.random(N); unused = {g}.normal({v}); count(C.stop_gradient({v})); np.random.seed(7)
{y} = {y} * 1 | {g}.shuffle({y}); print("at", f"{{{v}[0] + 0.0:.3f}}"); print({g}.choice(9))
""")
BLOCKS = (
    "if {g}.random() < 0.5:\n{a}\nelse:\n{b}",
    "if {v}[0] > 0.1:\n{a}",
    "for _ in range(2):\n{a}",
    "for _ in range(17):\n{a}",
    "for _ in range({g}.choice(3)):\n{a}",
    "while {g}.random() < 0.6:\n{a}",
    "for _ in range(17):\n{a}\n    if {g}.random() < 0.3:\n        break\n{b}",
)
HELPERS = ("", "@C.function\n", "@C.checkpoint\n", "@C.checkpoint\n")
TOLERANCE = 1e-9


@dataclasses.dataclass(frozen=True)
class Drawing:
    seed: int
    size: int
    statements: tuple[str, ...]

    @property
    def function(self):
        start = ["a, b, own = x * 1, np.cos(x), np.random.default_rng(5)"]
        body = [*start, *self.statements, "return np.sum(a * np.cos(np.arange(N)) + b * a)"]
        return "def f(x):\n" + textwrap.indent("\n".join(body), "    ") + "\n"

    def smaller(self):
        for k in reversed(range(len(self.statements))):
            rest = self.statements[:k] + self.statements[k + 1 :]
            yield dataclasses.replace(self, statements=rest)

    def describe(self):
        return f"N = {self.size}, seed {self.seed}\n{self.function}"


def generate(chance):
    def fill(template, **given):
        names = dict(zip("vwy", chance.choices("ab", k=3)), g=chance.choice(GENERATORS))
        return template.format(**names, **given).replace(" | ", "\n")

    def block(depth):
        lines = [statement(depth) for _ in range(chance.randint(1, 2))]
        return textwrap.indent("\n".join(lines), "    ")

    def statement(depth):
        kind = chance.random() if depth < 2 else chance.uniform(0.4, 1)
        if kind < 0.28:
            return fill(chance.choice(BLOCKS), a=block(depth + 1), b=block(depth + 1))
        if kind < 0.4:
            name = f"h{chance.randrange(10**6)}"
            head = f"{chance.choice(HELPERS)}def {name}(a, b):"
            return f"{head}\n{block(depth + 1)}\n    return a * 1, b * 1\na, b = {name}(a, b)"
        if kind < 0.55:
            text = fill(chance.choice(STATEMENTS))
            return "pass" if depth and "seed" in text else text  # a `while` might never end
        return fill(f"{{y}} = np.sin({chance.choice(VALUES)})")

    statements = tuple(statement(0) for _ in range(chance.randint(2, 4)))
    return Drawing(chance.randrange(1000), chance.choice([2, 3, 9]), statements)


class World:
    """A program's generators, which every run starts from the same seed."""

    def __init__(self, program):
        source = f"N = {program.size}\n{PRELUDE}{program.function}"
        self.names, self.seed = run_source.__wrapped__(source), program.seed

    def run(self, function, *args):
        """What it returns, and all else that it has done."""
        rng, old, calls = (self.names[name] for name in ("rng", "old", "calls"))
        rng.bit_generator.state = np.random.PCG64(self.seed).state
        for k, generator in enumerate((old, np.random, random)):
            generator.seed(self.seed + k)
        calls.clear()
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            result = function(*args)
        following = [generator.random() for generator in (rng, old, np.random, random)]
        return result, {"draws": following, "calls": list(calls), "prints": printed.getvalue()}


def _derived(f, x):
    derivation = C.derive(f, x)
    names = derivation.constants
    exec(derivation.python, names)
    return names["f_adjoint"]


def check(program):
    """Raises a `Fault`, or returns whether the gradient could be measured."""
    world = World(program)
    f, direction = world.names["f"], np.cos(np.arange(program.size) * 2.0)
    x, other = np.random.default_rng(program.seed).uniform(-1, 1, (2, program.size))

    def agrees(step, function, expected, *args, but=""):
        """Compares the first of its results, and gives the rest."""
        with during(step):
            (found, *rest), done = world.run(function, *args)
        same(step, np.float64(found), np.float64(expected[0]), TOLERANCE)
        for what in done.keys() - {but}:
            if done[what] != expected[1][what]:
                raise Fault(f"{step}: other {what}", f"{done[what]}, not {expected[1][what]}")
        return rest

    expected = world.run(f, x)
    with during("capture"):
        module = C.capture(f, x)
    check_text("capture", module)
    agrees("the interpreter", lambda x: [C.evaluate(module, x)], expected, x)
    native = C.value_and_grad(f)
    (gradient,) = agrees("value_and_grad", native, expected, x)
    agrees("a second call", native, world.run(f, other), other)
    along = gradient @ direction

    def tangent(x):
        return C.evaluate(C.passes.Tangent()(module), x, direction)

    same("the tangent", agrees("Tangent", tangent, expected, x)[0], along, 30 * TOLERANCE)
    ((derived,),) = agrees("derive", lambda x: _derived(f, x)(x), expected, x, but="prints")
    same("the derivation", derived, gradient, 30 * TOLERANCE)
    if program.seed % 3 == 0:
        both = np.stack([x, other])
        looped = world.run(lambda: [f(x), f(other)])
        agrees("vmap", lambda x: [C.evaluate(C.capture(C.vmap(f), x), x)], looped, both)
    elif program.seed % 3 == 1:
        jacobian = C.jacobian(lambda x: f(x) * direction, mode="reverse")
        rows = np.outer(direction, gradient), expected[1]
        agrees("jacobian", lambda x: [C.evaluate(C.capture(jacobian, x), x)], rows, x)
    measured = slope(lambda x: world.run(f, x)[0], [x], {0: direction})
    if measured and not abs(along - measured[0]) <= measured[1]:
        raise Fault("finite differences disagree", f"{measured[0]}, not {along}")
    return bool(measured)
