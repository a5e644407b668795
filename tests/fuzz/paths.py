"""Random scalar programs that are all branches and loops, against a tape of what really ran.

Their logarithms and roots often give NaN, in values that the run goes on to drop. A tape never
visits those, so wherever its derivative is finite, ours must be finite too, and the same.

    PYTHONPATH=tests python -m fuzz.paths 0 2000
"""

import functools
import random
import sys
import textwrap

import numpy as np
from fuzz.compare import Fault
from fuzz.programs import run_source

import compiler as C

NAMES = "abcd"
VALUES = (
    *("np.sqrt({})", "np.log({})", "np.sin({})", "np.sin({} * {})", "np.sin({} + {})"),
    *("{} * x", "0.5 * ({} - y)", "{}", "x", "y", "0.0", "0.7", "np.sqrt({} + x)"),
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


def write(rng):
    def fill(templates):
        return rng.choice(templates).format(*rng.choices(NAMES, k=2))

    def block(depth, index):
        lines = [line for _ in range(rng.randint(1, 3)) for line in statement(depth, index)]
        return textwrap.indent("\n".join(lines), "    ")

    def statement(depth, index):
        kind, own = rng.random() if depth < 3 else 1, f"i{depth}"
        test = f"{index} == {rng.choice([0, 1, 16])}" if index and rng.random() < 0.4 else ""
        test = test or fill(TESTS)
        if kind < 0.2:
            return [f"if {test}:", block(depth + 1, index)]
        if kind < 0.3:
            return [f"if {test}:", block(depth + 1, index), "else:", block(depth + 1, index)]
        if kind < 0.42:
            count = rng.choice(["n", "n - 1", "n - 2", "n + 1" if depth else "17"])
            return [f"for {own} in range({count}):", block(depth + 1, own)]
        if kind < 0.48:
            head = [f"{own} = 0", f"while {own} < 3 and {fill(TESTS)}:", f"    {own} += 1"]
            return [*head, block(depth + 1, own)]
        if kind < 0.52 and depth:
            ways = [f"return {fill(VALUES)}", *["break", "continue"] * bool(index)]
            return [f"if {test}:", f"    {rng.choice(ways)}"]
        return [f"{rng.choice(NAMES)} = {fill(VALUES)}"]

    body = ["    a, b, c, d = x, y, 0.0, np.log(y)", *(block(0, "") for _ in range(2))]
    return "\n".join(
        ["import numpy as np", "def f(x, y, n):", *body, f"    return {fill(VALUES[3:8])}"]
    )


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
        x, y, n = rng.uniform(-1, 2), rng.uniform(-1, 2), np.int64(rng.randrange(4))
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
