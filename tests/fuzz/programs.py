"""A random program, as Python source, with the arguments to call it on."""

import functools
import linecache
import textwrap
from dataclasses import dataclass, replace

import numpy as np
from fuzz.templates import HELPERS, PRELUDE

import compiler as C

# name: (axes, dtype). "real" and "whole" are chosen for each program.
PARAMETERS = {
    "x": (("n", "m"), "real"),
    "z": (("n", "m"), "real"),
    "w": (("m", "m"), "real"),
    "u": (("n",), "real"),
    "v": (("m",), "real"),
    "cube": ((2, "n", "m"), "real"),
    "thin": (("n", 3), "real"),
    "row": ((1, "m"), "real"),
    "scale": ((), "real"),
    "rate": ((), float),
    "ids": (("n",), "whole"),
    "grid": (("n", "m"), "int32"),
    "count": ((), "int64"),
    "mask": (("n",), "bool"),
}
# Sizes at which two shapes agree only if they always do.
GENERIC = {"n": 13, "m": 19}


@dataclass(frozen=True)
class Inputs:
    seed: int
    sizes: tuple[int, int]
    real: str = "float64"
    whole: str = "int64"
    special: bool = False  # with ties, zeros, infinities and NaNs

    def draw(self, sizes):
        """Read-only arguments by name."""
        rng, found = np.random.default_rng(self.seed), {}
        for name, (axes, kind) in PARAMETERS.items():
            shape = [sizes.get(axis, axis) for axis in axes]
            dtype = np.dtype({"real": self.real, "whole": self.whole}.get(kind, kind))
            if dtype.kind == "f":
                x = rng.uniform(-1.5, 1.5, shape)
                if self.special and shape:
                    odd = rng.choice([0.0, -0.0, 1.0, 1.0, -1.0, np.inf, -np.inf, np.nan], shape)
                    x = np.where(rng.random(shape) < 0.15, odd, x)
            else:
                x = rng.integers(-9, 10, shape) if shape else rng.integers(5)
            x = np.asarray(x > 0 if dtype.kind == "b" else x).astype(dtype)
            x.flags.writeable = False
            found[name] = float(x) if kind is float else x if shape else x[()]
        return found

    def __getstate__(self):
        """Without the arrays, which would come out of a pickle writeable."""
        return {name: x for name, x in vars(self).items() if name != "worlds"}

    @functools.cached_property
    def worlds(self):
        """The arguments at this program's own sizes, and at the generic ones."""
        return [self.draw(dict(zip("nm", self.sizes))), self.draw(GENERIC)]


@dataclass(frozen=True)
class Program:
    inputs: Inputs
    statements: tuple[str, ...]
    results: tuple[str, ...]
    tolerance: float = 1e-9
    symbolic: bool = False
    differentiate: bool = False
    fuse: bool = True
    guard: bool = False  # with unreadable pages around every buffer
    twice: bool = False  # what is differentiated is itself a gradient

    @functools.cached_property
    def source(self):
        body = "\n".join([*self.statements, f"return {', '.join(self.results)},"])
        used = compile(f"def f():\n{textwrap.indent(body, ' ')}", "", "exec")
        names = ", ".join(each for each in PARAMETERS if each in _names_in(used)) or "x"
        text = f"\ndef program({names}):\n{textwrap.indent(body, '    ')}\n"
        weigh = "\ndef {}({names}):\n    return sum(weighed(r) for r in {}({names}))\n".format
        floats = tuple(each for each in names.split(", ") if PARAMETERS[each][1] in ("real", float))
        if self.differentiate and self.twice and floats:
            text += weigh("first", "program", names=names)
            text += f"\nslopes = C.grad(first, {floats})\n" + weigh("loss", "slopes", names=names)
        elif self.differentiate:
            text += weigh("loss", "program", names=names)
        return "".join([PRELUDE, *(code for name, code in HELPERS.items() if name in text), text])

    @property
    def namespace(self):
        return run_source(self.source)

    @property
    def names(self):
        code = self.namespace["program"].__code__
        return code.co_varnames[: code.co_argcount]

    def arguments(self):
        """One list of arguments, or two if one build must serve both."""
        worlds = self.inputs.worlds[: 1 + self.symbolic]
        return [[world[name] for name in self.names] for world in worlds]

    def describe(self):
        options = {
            name: getattr(self, name) for name in "symbolic differentiate fuse guard twice".split()
        }
        return f"{self.inputs} {options}\n{self.source[self.source.index('def program') :]}"

    def smaller(self):
        return filter(Program.is_whole, self._cut_down())

    def _cut_down(self):
        def changed(**changes):
            return replace(self, **changes)

        if self.differentiate:
            yield changed(differentiate=False)
        if self.twice:
            yield changed(twice=False)
        if self.symbolic:
            yield changed(symbolic=False)
        if len(self.results) > 1:
            yield from (changed(results=(name,)) for name in self.results)
        for end, text in enumerate(self.statements[:-1], 1):
            if (name := text.partition(" = ")[0]).isidentifier():
                yield changed(statements=self.statements[:end], results=(name,))
        for index, text in reversed(list(enumerate(self.statements))):
            before, after, lines = (
                self.statements[:index],
                self.statements[index + 1 :],
                text.split("\n"),
            )
            yield changed(statements=before + after)
            for line in range(1, len(lines)):
                shorter = "\n".join(lines[:line] + lines[line + 1 :])
                yield changed(statements=(*before, shorter, *after))

    def is_whole(self):
        """False if cutting lines out has left bad syntax, or a variable that nothing defines."""
        try:
            used = _names_in(self.namespace["program"].__code__)
        except SyntaxError:
            return False
        return not any(name[0] == "t" and name[1:].isdigit() for name in used)

    def float_positions(self):
        return tuple(i for i, x in enumerate(self.arguments()[0]) if np.result_type(x).kind == "f")

    def types(self):
        """What to capture it with."""
        return [
            C.Tensor(PARAMETERS[name][0], x.dtype) if self.symbolic and np.ndim(x) else x
            for name, x in zip(self.names, self.arguments()[0])
        ]


def _names_in(code):
    inner = [_names_in(each) for each in code.co_consts if hasattr(each, "co_names")]
    return set(code.co_names).union(*inner)


@functools.lru_cache(maxsize=4)
def run_source(source):
    """Run it as a notebook runs a cell, so that the front end can read it."""
    name = f"<fuzz {hash(source):x}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace = {"__name__": "fuzzed"}
    exec(compile(source, name, "exec"), namespace)
    return namespace
