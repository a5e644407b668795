"""The random generators that a program draws from: those from outside, and those that it makes.

    rng = np.random.default_rng(seed)
    rng = external("generator", int, "np.random.default_rng", seed)

One that the program makes exists only while it runs, and is known by a number.
"""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.op import value
from compiler.ir.types import INT
from compiler.ops.externals import call_external
from compiler.ops.externals.arguments import BIT_GENERATORS, Applied
from compiler.ops.externals.draws import Source, copy_generator, make_generator, shared_generator

from ...arrays.arrays import Scalar
from ...state.guards import Path
from ...state.libraries import module_of
from ...state.slots import force
from ...state.state import capture_state
from .. import texts


class Made:
    """Stands for a generator that the program makes. Branches and loops can carry its number."""

    def __init__(self, number: Scalar, kind: type) -> None:
        self.number, self.kind = number, kind

    def __example__(self) -> Any:
        return scratch(self.kind)

    def __getattr__(self, name: str) -> Any:
        from . import draws  # which needs this file

        if name.startswith("_") or not callable(getattr(self.kind, name)):
            raise AttributeError(name) if name.startswith("_") else unsupported(self, name)
        return texts.Inlined(draws.draw, self, name)


class Seed:
    """A bit generator or a seed sequence, on its way to the generator that is made from it."""

    def __init__(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        args = tuple(map(_as_seed, args)) or (() if kwargs else (None,))
        self._applied = Applied(name, args, texts.snapshot(kwargs))
        self._is_used = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnsupportedError(f"{self._applied.function}.{name} is not supported")

    def use(self) -> Applied:
        if self._is_used and not self._applied.function.endswith("SeedSequence"):
            raise UnsupportedError("two generators that share a bit generator are not supported")
        self._is_used = True
        return self._applied


def is_generator(x: Any) -> bool:
    if "numpy.random" in sys.modules and isinstance(
        x, (np.random.Generator, np.random.RandomState)
    ):
        return True
    return isinstance(x, (Made, random.Random))


def kind_of(generator: Any) -> type:
    if isinstance(generator, Made):
        return generator.kind
    kinds = (random.Random, np.random.Generator, np.random.RandomState)
    return next(kind for kind in kinds if isinstance(generator, kind))


def scratch(kind: type) -> Any:
    """A generator of that kind, to try a method on."""
    return np.random.default_rng(0) if kind is np.random.Generator else kind(0)


def unsupported(generator: Any, method: str) -> UnsupportedError:
    module = "random" if kind_of(generator) is random.Random else "np.random"
    return UnsupportedError(f"{module}.{kind_of(generator).__name__}.{method} is not supported")


def source_of(generator: Any) -> Any:
    """What stands for a generator among the arguments of an external call."""
    if isinstance(generator, Made):
        return value(generator.number)
    module = "random" if isinstance(generator, random.Random) else "np.random"
    if generator is shared_generator(module):
        return module
    guards = capture_state().guards
    if (Source, id(generator)) not in guards.imported:
        count = sum(isinstance(x, Source) for x in guards.imported.values())
        source = Source(generator, _name_of(generator))
        if guards.history is not None:  # so that a build serves for the next generator too
            source.is_input = True
            source = guards.history.inputs.setdefault((Source, count, source.name), source)
            guards.point(source, "generator", generator)
        guards.imported[Source, id(generator)] = source
    return guards.imported[Source, id(generator)]


def _name_of(generator: Any) -> str:
    guards = capture_state().guards
    paths: list[Path] = [
        path for path in guards.paths.values() if guards.imported.get(path.variable) is generator
    ]
    return next((path.name for path in paths if path.name.isidentifier()), "rng")


def _as_seed(x: Any) -> Any:
    x = force(x)
    if type(x).__module__.startswith("numpy.random") and hasattr(x, "state") and hasattr(x, "lock"):
        advice = "Make the generator outside too."
        raise UnsupportedError(
            "a generator of a bit generator from outside is not supported", advice
        )
    return x.use() if isinstance(x, Seed) else texts.snapshot(x)


def make(name: str, kind: type, /, *args: Any, **kwargs: Any) -> Any:
    if len(given := [*args, *kwargs.values()]) > 1:
        raise TypeError(f"{name} takes one argument")
    seed = force(given[0]) if given else None
    if name.endswith("default_rng") and is_generator(seed) and kind_of(seed) is kind:
        return seed
    if is_generator(seed):
        raise UnsupportedError(f"{name} of another generator is not supported")
    (number,) = call_external(make_generator, [INT], name, _as_seed(seed))
    return capture_state().register(Made(Scalar(number.named("rng")), kind))


def copied(generator: Any, deep: bool) -> Made:
    (number,) = call_external(copy_generator, [INT], source_of(generator), deep)
    return capture_state().register(Made(Scalar(number), kind_of(generator)))


def maker_for(callee: Any) -> Any:
    """What to call in place of a class or a function that makes a generator, or its seed."""
    if callee is random.Random:
        return texts.Inlined(make, "random.Random", callee)
    name = getattr(callee, "__name__", "")
    if not module_of(callee).startswith("numpy.random"):
        return None
    if name in ("default_rng", "Generator", "RandomState"):
        kind = np.random.RandomState if name == "RandomState" else np.random.Generator
        return texts.Inlined(make, f"np.random.{name}", kind)
    is_seed = name in (*BIT_GENERATORS, "SeedSequence")
    return texts.Inlined(Seed, f"np.random.{name}") if is_seed else None
