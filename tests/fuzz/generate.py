"""Grow a well-typed program one statement at a time, by running each candidate under NumPy.

A statement is kept if it runs at two sets of sizes, and if rounding cannot change its answer by
much. To learn that, two shadow runs nudge every float that is computed, in opposite directions.
`np.floor(a * 3)` where `a * 3` is almost whole is then drawn again, and what is left can be
compared within a tight tolerance.
"""

import functools
import string
import textwrap
import warnings

import numpy as np
from fuzz import templates
from fuzz.programs import PARAMETERS, Inputs, Program, run_source
from hypothesis import strategies

from compiler.ir.types import DTYPE_NAMES

SIZES = (0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 40, 67)
LARGE_SIZES = ((300, 129), (2100, 17), (5, 190))  # where threads and the matrix library come in
MOST_ELEMENTS = 100_000
NOISE = np.random.default_rng(0).choice([-3, -2.5, -2, -1.5, 1.5, 2, 2.5, 3], MOST_ELEMENTS + 999)

KINDS = {
    **dict.fromkeys("ab", lambda x: True),
    **dict.fromkeys("fg", lambda x: x.dtype.kind == "f"),
    **dict.fromkeys("ij", lambda x: x.dtype.kind in "iu"),
    "p": lambda x: x.dtype.kind == "b",
    "s": lambda x: x.dtype.kind == "f" and not x.ndim,
    "k": lambda x: x.dtype.kind == "i" and not x.ndim,
    "w": lambda x: x.ndim and x.flags.writeable and x.dtype.kind == "f",
}


class Rejected(Exception):
    """This candidate would not make a fair test."""


@functools.cache
def _globals():
    return run_source("".join([templates.PRELUDE, *templates.HELPERS.values()]))


def _nudge(x, direction, salt):
    if isinstance(x, float | np.floating):
        return x + type(x)(direction * NOISE[salt % 999] * np.finfo(type(x)).eps * (abs(x) + 0.1))
    if isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.flags.writeable and x.base is None:
        noise = NOISE[salt % 999 :][: x.size].reshape(x.shape) * (direction * np.finfo(x.dtype).eps)
        x += noise * np.fmin(abs(x) + 0.1, 1e4)
    return x


def distance(x, y):
    """The largest difference, as a share of the largest entry. Whole numbers must be equal."""
    x, y = np.asarray(x), np.asarray(y)
    if x.shape != y.shape or x.dtype != y.dtype:
        return np.inf
    if y.dtype.kind != "f":
        return 0.0 if (x == y).all() else np.inf
    if not (finite := np.isfinite(y)).all():
        if not np.array_equal(x[~finite], y[~finite], equal_nan=True):
            return np.inf
        x, y = x[finite], y[finite]
    gap = abs(x - y).max(initial=0) / (1 + abs(y).max(initial=0))
    return np.inf if np.isnan(gap) else float(gap)


class Draft:
    """The statements so far, and the variables that they leave in each run."""

    def __init__(self, inputs, tolerance, steps=()):
        self.inputs, self.tolerance, self.steps = inputs, tolerance, list(steps)
        self._replay()

    def copy(self):
        return Draft(self.inputs, self.tolerance, self.steps)

    def _replay(self):
        worlds = self.inputs.worlds
        self.runs = [({**_globals(), **world}, sign) for world in worlds for sign in (0, 1, -1)]
        self.names = list(worlds[0])
        for text, made in self.steps:
            self._run(text, made)
            self.names += [name for name in made if name not in self.names]

    def _run(self, text, made):
        code = compile(text, "<draft>", "exec")
        for scope, direction in self.runs[::-1]:
            exec(code, scope)
            for name in made if direction else ():
                if np.size(scope[name]) > MOST_ELEMENTS:
                    raise Rejected
                scope[name] = _nudge(scope[name], direction, 31 * len(text) + int(name[1:]))

    def value(self, name):
        return self.runs[0][0][name]

    def signature(self, name):
        values = [scope[name] for scope, _ in self.runs[::3]]
        return [(type(x), np.shape(x), np.result_type(x)) for x in values]

    def _vet(self, name):
        for start in (0, 3):
            true, *shadows = (scope[name] for scope, _ in self.runs[start : start + 3])
            x = np.asarray(true)
            if x.dtype not in DTYPE_NAMES or x.ndim > 4:
                raise Rejected
            if x.dtype.kind == "f" or type(true) is int:
                size = np.abs(x[np.isfinite(x)] if self.inputs.special else x)
                if not (size < 1e4).all():
                    raise Rejected
            if x.dtype == np.float32 and self.tolerance < 1e-6:
                raise Rejected
            if any(distance(each, true) > self.tolerance / 30 for each in shadows):
                raise Rejected

    def add(self, text, made=(), writes=False, same=()):
        """Append a statement if it passes. The variables in `same` must keep their types."""
        before = [self.signature(name) for name in same]
        try:
            self._run(text, made)
            for name in [*made, *(self.names[len(self.inputs.worlds[0]) :] if writes else ())]:
                self._vet(name)
            if before != [self.signature(name) for name in same]:
                raise Rejected
        except Exception:
            if writes or same:
                self._replay()
            return False
        self.steps.append((text, made))
        self.names += [name for name in made if name not in self.names]
        return True


class Generator:
    def __init__(self, random):
        self.random, self.count = random, 0

    def fresh(self):
        self.count += 1
        return f"t{self.count}"

    def fill(self, choices, draft, **given):
        template = self.random.choice(choices)
        for _, field, _, _ in string.Formatter().parse(template):
            if field in templates.WORDS and field not in given:
                given[field] = self.random.choice(templates.WORDS[field].split())
            elif field and field not in given:
                fits = [n for n in draft.names if KINDS[field](np.asarray(draft.value(n)))]
                if field in "abfgijp" and self.random.random() < 0.85:
                    fits = [n for n in fits if np.ndim(draft.value(n))]
                recent = self.random.random() < 0.6 and fits and fits[-1] not in PARAMETERS
                given[field] = self.random.choice((fits[-2:] if recent else fits) or ["x"])
        return template.format(**given)

    def grow(self, draft, length, depth):
        """Add up to `length` statements, and return their text."""
        start = len(draft.steps)
        kinds = [self.assign] * 20 + [self.write] * 3
        kinds += [self.branch, self.loop, self.loop, self.call] * (depth < 2)
        for _ in range(length):
            kind = self.random.choice(kinds)
            any(kind(draft, depth) for _ in range(8 if kind in (self.assign, self.write) else 1))
        return [text for text, _ in draft.steps[start:]]

    def assign(self, draft, depth):
        weights, groups = zip(*templates.EXPRESSIONS)
        [group], y = self.random.choices(groups, weights), self.fresh()
        size = np.prod(draft.inputs.sizes)
        if group in (templates.KERNELS, templates.ALGORITHMS) and size > 600:
            return False  # a Python loop, under NumPy or in the interpreter
        if group is templates.ALGORITHMS and depth:
            return False  # too slow to interpret on each iteration of a loop
        if group is templates.KERNELS and not size and draft.tolerance > 1e-6:
            return False  # with no element to go by, a plain kernel takes its dtype for float64
        return any(draft.add(f"{y} = {self.fill(group, draft)}", [y]) for _ in range(3))

    def write(self, draft, depth):
        text = self.fill(templates.WRITES, draft)
        if "% len" in text and max(draft.inputs.sizes) > 100:
            return False  # indexed by a large array, it would select gigabytes
        return draft.add(text, writes=True)

    def carried(self, draft):
        y = self.fresh()
        return y if draft.add(self.fill(["{y} = {f} * 1"], draft, y=y), [y]) else None

    def block(self, inner, y, depth):
        """Statements that end by updating `y`."""
        lines = self.grow(inner, self.random.randint(1, 3), depth + 1)
        for _ in range(6):
            text = self.fill(templates.CARRIES, inner, y=y, t=inner.names[-1])
            if inner.add(text, [y], writes=True, same=[y]):
                return [*lines, text]
        return lines or ["pass"]

    def branch(self, draft, depth):
        if not (y := self.carried(draft)):
            return False
        lines = [f"if {self.fill(templates.TESTS, draft)}:"]
        lines.append(_indent(self.block(draft.copy(), y, depth)))
        if self.random.random() < 0.6:
            lines += ["else:", _indent(self.block(draft.copy(), y, depth))]
        return draft.add("\n".join(lines), [y], writes=True, same=[y])

    def loop(self, draft, depth):
        if not (y := self.carried(draft)):
            return False
        index, inner = self.fresh(), draft.copy()
        inner.add(f"{index} = 1", [index])
        body = self.block(inner, y, depth)
        if self.random.random() < 0.25:
            leave = self.random.choice(["break", "continue"])
            test = self.fill(templates.TESTS, draft, k=index, f=y)
            body.insert(self.random.randint(0, len(body)), f"if {test}:\n    {leave}")
        if self.random.random() < 0.25:
            test = self.fill(templates.TESTS, draft, f=y)
            head = f"{index} = 0\nwhile {index} < 4 and ({test}):\n    {index} += 1"
        else:
            head = f"for {index} in {self.fill(templates.RANGES, draft)}:"
        if max(draft.inputs.sizes) > 100 and ("len(" in head or "shape" in head or depth):
            return False  # too many iterations for the interpreter
        if "compute" in (text := f"{head}\n{_indent(body)}") and max(draft.inputs.sizes) > 20:
            return False
        return draft.add(text, [y], writes=True, same=[y])

    def call(self, draft, depth):
        """A helper that takes one variable, closes over the rest, and returns a tuple."""
        name, parameter, inner = self.fresh(), self.fresh(), draft.copy()
        argument = self.fill(["{f}"], draft)
        inner.add(f"{parameter} = {argument}", [parameter])
        # No writes: a helper that stays a call may not write into its caller's arrays.
        start = len(inner.steps)
        for _ in range(self.random.randint(1, 4)):
            self.assign(inner, 2)
        body = [text for text, _ in inner.steps[start:]]
        body.append(f"return {inner.names[-1]} * 1, {inner.names[-2]} * 1")
        decorator = self.random.choice(["", "@C.function\n", "@C.function\n", "@C.checkpoint\n"])
        made = [self.fresh(), self.fresh()]
        text = f"{decorator}def {name}({parameter}):\n{_indent(body)}"
        return draft.add(f"{text}\n{', '.join(made)} = {name}({argument})", made)


def _indent(lines):
    return textwrap.indent("\n".join(lines), "    ")


def generate(random, length=9):
    """A program of up to `length` steps, from a `random.Random`. A step may be a whole loop."""
    differentiate, large = random.random() < 0.5, random.random() < 0.04
    inputs = Inputs(
        seed=random.randrange(1000),
        sizes=random.choice(LARGE_SIZES) if large else (random.choice(SIZES), random.choice(SIZES)),
        real=random.choice(["float64", "float64", "float32"]),
        whole=random.choice(["int64", "int64", "int32", "int8", "uint8", "uint16", "uint64"]),
        special=not differentiate and random.random() < 0.15,
    )
    tolerance = 3e-4 if inputs.real == "float32" or random.random() < 0.15 else 1e-9
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", DeprecationWarning)
        draft = Draft(inputs, tolerance)
        statements = Generator(random).grow(draft, random.randint(2, length), 0)
    made = draft.names[len(inputs.worlds[0]) :] or ["x"]
    # What nothing reads is returned, so that little of the program is dead.
    text = "\n".join(statements) + "\n"
    unread = [name for name in made if sum(name == word for word in _words(text)) == 1]
    results = tuple(dict.fromkeys([made[-1], *unread[-4:], random.choice(made)]))
    options = random.random() < 0.5, differentiate, random.random() < 0.9, random.random() < 0.25
    return Program(inputs, tuple(statements), results, tolerance, *options, random.random() < 0.2)


def _words(text):
    return "".join(each if each.isalnum() else " " for each in text).split()


programs = strategies.randoms(use_true_random=True).map(generate)
