"""Random scalar programs that are all branches, loops and calls, against a tape of what ran.

Their logarithms and roots often give NaN, in values that the run goes on to drop. A tape never
visits those, so wherever its derivative is finite, ours must be finite too, and the same.

    PYTHONPATH=tests python -m fuzz.paths 0 2000
"""

import functools
import random
import sys
import textwrap

import numpy as np
from fuzz.faults import Fault
from fuzz.programs import run_source

import compiler as C

NAMES = "abcd"
FINITE = (
    *("np.sin({} * {})", "np.sin({} + {})", "{} * x", "0.5 * ({} - y)", "{}"),
    *("np.sin({})", "x", "y", "0.0", "0.7"),
)
RISKY = ("np.sqrt({})", "np.log({})", "np.sqrt({} + x)")
CALLS = (
    *("{} = f({}, {}, n - 1)", "{} = f({}, 0.3, n - 1)", "{} = C.checkpoint(f)({}, {}, n - 1)"),
    *("{}, {} = g({}, {}, n - 1)", "{} = g({}, {}, n - 1)[1]", "{} = g(0.3, {}, n - 1)[0]"),
)
TESTS = ("{} > 0.31", "{} < 0.31", "{} > {} + 0.013", "x > 0", "y > 0")


class Traced:
    """A number that knows its slope along each path that made it. Constants make no path."""

    __array_priority__ = 1

    def __init__(self, value, slopes):
        self.value, self.slopes = np.float64(value), slopes

    @staticmethod
    def of(value, *terms):
        slopes = {}
        for x, slope in terms:
            for name, inner in getattr(x, "slopes", {}).items():
                slopes[name] = slopes.get(name, 0.0) + slope * inner
        return Traced(value, slopes)

    def __add__(self, other):
        return self.of(self.value + plain(other), (self, 1), (other, 1))

    def __mul__(self, other):
        return self.of(self.value * plain(other), (self, plain(other)), (other, self.value))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other):
        return self + other * -1.0

    def __rsub__(self, other):
        return self * -1.0 + other

    def __gt__(self, other):
        return self.value > plain(other)

    def __lt__(self, other):
        return self.value < plain(other)

    def sqrt(self):
        return self.of(np.sqrt(self.value), (self, 0.5 / np.sqrt(self.value)))

    def log(self):
        return self.of(np.log(self.value), (self, 1 / self.value))

    def sin(self):
        return self.of(np.sin(self.value), (self, np.cos(self.value)))


def plain(x):
    return getattr(x, "value", x)


def write_body(rng, values, calls=(), blocks=2):
    """Statements on a, b, c and d. `calls` are more statements to draw from."""

    def fill(templates):
        return rng.choice(templates).format(*rng.choices(NAMES, k=4))

    def block(depth, index):
        lines = [line for _ in range(rng.randint(1, 3)) for line in statement(depth, index)]
        return textwrap.indent("\n".join(lines), "    ")

    def statement(depth, index):
        kind, own = rng.random() if depth < (2 if calls else 3) else 1, f"i{depth}"
        test = f"{index} == {rng.choice([0, 1, 16])}" if index and rng.random() < 0.4 else ""
        test = test or fill(TESTS)
        if kind < 0.2:
            return [f"if {test}:", block(depth + 1, index)]
        if kind < 0.3:
            return [f"if {test}:", block(depth + 1, index), "else:", block(depth + 1, index)]
        if kind < 0.42:
            count = rng.choice(["n", "n - 1", "n - 2", "n + 1" if depth or calls else "17"])
            return [f"for {own} in range({count}):", block(depth + 1, own)]
        if kind < 0.48:
            head = [f"{own} = 0", f"while {own} < 3 and {fill(TESTS)}:", f"    {own} += 1"]
            return [*head, block(depth + 1, own)]
        if kind < 0.52 and depth and not calls:
            ways = [f"return {fill(values)}", *["break", "continue"] * bool(index)]
            return [f"if {test}:", f"    {rng.choice(ways)}"]
        if calls and rng.random() < 0.3:
            return [fill(calls)]
        return [f"{rng.choice(NAMES)} = {fill(values)}"]

    return [block(0, "") for _ in range(blocks)], fill(FINITE[:5])


def write(rng):
    """One function, or two that call each other. The second kind holds no NaN."""
    head = "import numpy as np\nimport compiler as C"
    if rng.random() < 0.7:
        body, out = write_body(rng, FINITE + RISKY)
        start = "    a, b, c, d = x, y, 0.0, np.log(y)"
        return "\n".join([head, "def f(x, y, n):", start, *body, f"    return {out}"])
    lines = [head]
    for name, result in (("f", "{}"), ("g", "{}, np.sin(b * y)")):
        body, out = write_body(rng, FINITE, CALLS, blocks=1)
        lines += ["@C.function", f"def {name}(x, y, n):", "    a, b, c, d = x, y, x * y, 0.5 * x"]
        lines += ["    if n > 0:", *(textwrap.indent(text, "    ") for text in body)]
        lines += [f"    return {result.format(f'1.0 * x + {out}')}"]
    return "\n".join(lines)


@np.errstate(all="ignore")
def check(seed):
    """Raises a `Fault`, or returns at how many points it made a comparison."""
    rng = random.Random(seed)
    source = write(rng)
    f, compared = run_source(source)["f"], 0
    module = C.capture(f, C.f64[()], C.f64[()], C.i64[()])
    reverse, forward = C.passes.Gradient()(module), C.passes.Tangent()(module)
    adjoint = C.build(reverse) if seed % 10 == 0 else functools.partial(C.evaluate, reverse)
    for _ in range(6):
        x, y, n = (
            rng.uniform(-1, 2),
            rng.uniform(-1, 2),
            np.int64(rng.randrange(3 if "def g" in source else 4)),
        )
        out = f(Traced(x, {"x": 1.0}), Traced(y, {"y": 1.0}), n)
        expected = [getattr(out, "slopes", {}).get(name, 0.0) for name in "xy"]
        if not np.abs([plain(out), *expected]).max() < 1e6:
            continue
        compared += 1
        found = {
            "reverse": sum(adjoint(x, y, n)[1] * np.array([1.0, 0.37])),
            "forward": C.evaluate(forward, x, y, n, 1.0, 0.37)[1],
        }
        for mode, slope in found.items():
            if not np.isclose(slope, expected[0] + 0.37 * expected[1], rtol=1e-7):
                story = f"{source}\nat {x, y, n}: {slope}, for a gradient of {expected}"
                raise Fault(f"{mode} mode differs from the tape", story)
    return compared


if __name__ == "__main__":
    points, faults = 0, 0
    for each in range(*map(int, sys.argv[1:])):
        try:
            points += check(each)
        except Fault as fault:
            faults += 1
            print(f"=== seed {each}: {fault}")
    print(f"{points} points compared, {faults} programs with a fault")
    raise SystemExit(bool(faults))
