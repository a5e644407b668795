"""Random scripts in ordinary Python, each called several times, against Python itself.

    selections    NaNs and infinities on the side that is discarded; derivatives must be finite
    objects       aliases, copies and writes, through objects, lists and dicts
    thresholds    the same, at sizes on both sides of where the front end changes its method
    outside       globals, objects and tables that change between the calls

A script may be refused, except for one of the first kind. It may never give another answer.
"""

import dataclasses
import functools
import string
import textwrap
import warnings
from types import SimpleNamespace

import numpy as np
from fuzz import script_templates as pieces
from fuzz.compare import slope
from fuzz.faults import Fault, during, same
from fuzz.programs import run_source
from fuzz.templates import split

import compiler as C
from compiler.gradcheck.undoing import undone

KINDS = ("selections", "objects", "thresholds", "lists", "outside")
TOLERANCE = 1e-9


class Refused(Exception):
    """The compiler gave a clear error, which is no wrong answer."""


@dataclasses.dataclass(frozen=True)
class Script:
    kind: str
    seed: int
    size: int
    statements: tuple[str, ...] = ()
    results: tuple[str, ...] = ()  # paths to vectors
    changes: tuple[str, ...] = ()  # one before each call but the first

    @property
    def function(self):
        terms = (
            f"np.sum({path} * np.cos(np.arange(N) + {k}))" for k, path in enumerate(self.results)
        )
        body = ["t0 = x * 1", *self.statements, f"return {' + '.join(terms) or 'locals()'}"]
        return "def f(x):\n" + textwrap.indent("\n".join(body), "    ") + "\n"

    def load(self):
        """A namespace of its own, since running the script changes it."""
        named = self.function + "".join(self.changes)
        extras = "".join(code for name, code in pieces.EXTRAS.items() if name in named)
        return run_source.__wrapped__(f"N = {self.size}\n{pieces.PRELUDE}{extras}{self.function}")

    def points(self):
        """One argument for each call. The first two take different sides of every test."""
        rng = np.random.default_rng(self.seed)
        found = rng.uniform(0.15, 1, (max(2, 1 + len(self.changes)), self.size))
        found *= rng.choice([-1, 1], found.shape)
        found[1] = -found[0]
        found.flags.writeable = False
        return list(found)

    def smaller(self):
        for field in ("changes", "results", "statements"):
            items = getattr(self, field)
            for k in reversed(range(len(items) if items[1:] or field != "results" else 0)):
                yield dataclasses.replace(self, **{field: items[:k] + items[k + 1 :]})

    def describe(self):
        return f"N = {self.size}, seed {self.seed}, then {self.changes}\n{self.function}"


def _paths(x, path, depth=0):
    """Each vector and container that `x` leads to, with the Python that reads it."""
    if isinstance(x, np.ndarray):
        inside = []
    elif isinstance(x, (list, tuple)):
        inside = [(x[k], f"{path}[{k}]") for k in (0, 1, -1)[: len(x)]]
    elif isinstance(x, dict):
        inside = [(item, f"{path}[{key!r}]") for key, item in x.items()]
    elif hasattr(x, "w"):
        inside = [(item, f"{path}.{name}") for name, item in vars(x).items()]
    else:
        return
    yield path, x
    for item, text in inside if depth < 3 else ():
        yield from _paths(item, text, depth + 1)


FITS = {
    **dict.fromkeys("ab", lambda x: isinstance(x, np.ndarray) and x.ndim == 1),
    **dict.fromkeys("op", lambda x: type(x).__name__ == "Layer"),
    **dict.fromkeys("ce", lambda x: True),
    "l": lambda x: isinstance(x, list),
    "d": lambda x: isinstance(x, dict),
}


class Writer:
    """Adds a statement if Python runs it at every point, to finite numbers of a modest size."""

    def __init__(self, random, script):
        self.random, self.script = random, script
        self.places = self.run(script)

    def run(self, script):
        f, found = script.load()["f"], []
        for x in script.points()[:2]:
            made = {name: y for name, y in f(x).items() if name[0] == "t" and name[1:].isdigit()}
            found.append(dict(pair for name, y in made.items() for pair in _paths(y, name)))
            if not all((abs(y) < 1e3).all() for y in found[-1].values() if FITS["a"](y)):
                raise ValueError
        return {path: x for path, x in found[0].items() if type(found[1].get(path)) is type(x)}

    def fill(self, template, **given):
        for _, field, _, _ in string.Formatter().parse(template):
            if field in pieces.WORDS and field not in given:
                given[field] = self.random.choice(pieces.WORDS[field].split())
            elif field and field not in given:
                fits = [path for path, x in self.places.items() if FITS[field](x)]
                given[field] = self.random.choice(fits[-6:] if self.random.random() < 0.5 else fits)
        return template.format(**given).replace(" | ", "\n")

    def add(self, write):
        """`write(pick)` gives the text, where `pick(templates)` fills one of them."""
        for _ in range(12):
            name = f"t{len(self.script.statements) + 1}"
            try:
                text = write(
                    lambda some, **given: self.fill(self.random.choice(some), t=name, **given)
                )
                longer = dataclasses.replace(
                    self.script, statements=(*self.script.statements, text)
                )
                self.places, self.script = self.run(longer), longer
                return
            except Exception:
                continue


def _selection(random, pick):
    risk, keep = random.choice(pieces.RISKS)
    start = [pick(["u = np.sin({a} * 1.3 + x[0] / 9)"]), f"r, keep = {risk}, {keep}"]
    spreads = [pick(pieces.SPREADS) for _ in range(random.randint(0, 2))]
    return "\n".join([*start, *spreads, pick(pieces.SELECTIONS)])


def _growth(random, pick, depth=2):
    parts = [
        _growth(random, pick, depth - 1)
        if depth > 1 and random.random() < 0.3
        else pick(pieces.GROWTHS)
        for _ in range(random.randint(1, 3))
    ]
    return "\n".join([pick(pieces.LOOPS, i=f"i{depth}"), textwrap.indent("\n".join(parts), "    ")])


@np.errstate(all="ignore")
def generate(random, kind):
    size = random.choice([2, 3, 8, 17, 33] if kind == "selections" else [2, 3, 5])
    writer, changes = Writer(random, Script(kind, random.randrange(1000), size)), []
    steps = SimpleNamespace(
        select=functools.partial(_selection, random),
        make=lambda pick: pick(pieces.OBJECTS),
        write=lambda pick: pick(pieces.BLOCKS, body=pick(pieces.WRITES)),
        repeat=lambda pick: pick(pieces.THRESHOLDS),
    )
    if kind == "selections":
        plan = [steps.select] * random.randint(1, 2)
    elif kind == "lists":
        start, read = (lambda pick, x=x: pick(x) for x in (pieces.STARTS, pieces.LIST_READS))
        grow = functools.partial(_growth, random)
        plan = [start, grow, *random.choices([start, grow, read, steps.write], k=2), read]
    elif kind == "outside":
        plan = []
        for reads, ways in random.sample(list(pieces.OUTSIDE.items()), 2):
            read = random.choice(split(reads)).format()
            plan.append(lambda pick, read=read: pick(pieces.READS, read=read))
            changes += random.choices(split(ways), k=2)
    else:
        middle = [steps.make, steps.write, steps.repeat if kind == "thresholds" else steps.make]
        plan = [steps.make, *random.choices(middle, k=random.randint(1, 4)), middle[2], steps.write]
    for step in plan:
        writer.add(step)
    vectors = [path for path, x in writer.places.items() if FITS["a"](x) and len(x) == size]
    results = dict.fromkeys([*vectors[-2:], *random.choices(vectors, k=3)])
    random.shuffle(changes)
    return dataclasses.replace(writer.script, results=tuple(results), changes=tuple(changes))


def _check_slopes(step, function, x, found, direction):
    """`found` is the derivative along `direction`. Says whether it could be measured."""
    measured = slope(function, [x], {0: direction})
    if measured and not abs(found - measured[0]) <= measured[1]:
        what = "wrong" if np.isfinite(found) else "not finite"
        raise Fault(f"{step} is {what}", f"{found}, not {measured[0]}, at {x}")
    return bool(measured)


def _check_other_modes(f, x, direction, seed):
    """Forward mode, and for every third script the second derivative."""
    gradient = C.grad(f)
    along = {"the tangent": f, "the second derivative": lambda x: gradient(x) @ direction[::-1]}
    for step, function in list(along.items())[: 1 + (seed % 3 == 0)]:
        with during(step):
            module = C.passes.Tangent()(C.capture(function, x))
            _check_slopes(step, function, x, C.evaluate(module, x, direction)[1], direction)


@np.errstate(all="ignore")
def check(script):
    """Raises a `Fault` or `Refused`, or returns how many derivatives it has measured."""
    names, measured = script.load(), 0
    f, direction = names["f"], np.cos(np.arange(script.size) * 2.0)

    def afresh(function, x):
        """A write through a shallow copy reaches a global, and the next call must not see it."""
        with undone(*[f] * (script.kind != "outside")):
            return function(x)

    plain, native = (functools.partial(afresh, each) for each in (f, C.value_and_grad(f)))
    for x, change in zip(script.points(), ("", *script.changes, "")):
        with warnings.catch_warnings(action="ignore"):
            try:
                exec(change, names)
                expected = plain(x)
            except Exception:
                if not change:
                    raise
                break  # this change does not suit the script
            try:
                value, gradient = native(x)
            except Exception as error:
                if isinstance(error, C.CompilerError) and script.kind != "selections":
                    raise Refused(error) from None
                with during("value_and_grad"):
                    raise
            same("the value", np.float64(value), np.float64(expected), TOLERANCE)
            if np.isfinite(expected):
                measured += _check_slopes("the gradient", plain, x, gradient @ direction, direction)
            if script.kind == "selections":
                _check_other_modes(f, x, direction, script.seed)
    return measured
