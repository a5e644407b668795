"""A random draw is a call of the user's own generator, so the numbers are NumPy's, in order.

    z = external("draw", f64[4], RNG, "standard_normal", 4)

The generator is a `Source`; or "np.random" or "random", for the one behind that module's
functions; or the number of one that the program has made.
"""

from __future__ import annotations

import copy
import importlib
import random
import threading
from typing import Any

import numpy as np

from compiler.ir.pytrees.trees import Leaf

from .arguments import Arguments
from .runs import Run, named

COUNTS = """bernoulli binom binomial binomialvariate geometric logseries multinomial
    negative_binomial poisson zipf""".split()  # noqa: SIM905


class Source(Leaf):
    """A generator from outside.

    One that `is_input` may be pointed at another for each call, as a captured array may. One that
    has an `original` is a copy of that, and stays as it is: each run draws from a copy of its own.
    """

    def __init__(self, generator: Any, name: str, original: Any = None) -> None:
        self._own = threading.local()
        self.generator, self.name, self.original, self.is_input = generator, name, original, False
        self.__name__ = name.upper().replace(".", "_")  # of the constant in a module's text

    @property
    def generator(self) -> Any:
        return getattr(self._own, "generator", self._latest)

    @generator.setter
    def generator(self, generator: Any) -> None:
        self._own.generator = self._latest = generator

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.generator, self.name)

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Source) or self.is_input or other.is_input:
            return self is other
        return self.generator is other.generator and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<generator {self.name}>"


def shared_generator(module: str) -> Any:
    """The one behind the functions of "np.random" or of "random"."""
    return {"np.random": np.random.rand, "random": random.random}[module].__self__


def sources_in(arguments: Arguments) -> list[Source]:
    return [x for x in arguments.statics() if isinstance(x, Source)]


def method_of(arguments: Arguments) -> str:
    return arguments.static_at(1)


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    is_legacy = hasattr(generator, "get_state")
    return generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def generator_for(run: Run, source: Source | str | int) -> Any:
    if type(source) is int:
        return run.recording.made[source]
    if (generator := run.generators.get(source)) is None:
        found = source.generator if isinstance(source, Source) else shared_generator(str(source))
        is_copied = run.is_rehearsal or getattr(source, "original", None) is not None
        generator = run.generators[source] = (
            copy.deepcopy(found, run.copies) if is_copied else found
        )
        if run.states is not None:
            run.states.setdefault(found, state_of(found))
    return generator


@named("draw", "draw")
def draw(run: Run, source: Any, method: str, /, *args: Any, **keywords: Any) -> Any:
    generator = generator_for(run, source)
    if not isinstance(generator, random.Random):
        return getattr(generator, method)(*args, **keywords)
    if method == "shuffled":
        return shuffled(generator, *args)
    found = getattr(generator, method)(*args, **keywords)
    return np.array(found, np.int64) if isinstance(found, list) else found


def shuffled(generator: Any, count: int) -> np.ndarray:
    """A permutation by Python's `random`, which shuffles only in place."""
    generator.shuffle(order := list(range(count)))
    return np.array(order, np.int64)


def maker(name: str) -> Any:
    makers = {"random.Random": random.Random, "np.random.default_rng": np.random.default_rng}
    makers |= {f"np.random.{x}": getattr(np.random, x) for x in ("Generator", "RandomState")}
    return makers[name]


@named("generator", "draw")
def make_generator(run: Run, name: str, /, seed: Any) -> int:
    run.recording.made.append(maker(name)(seed))
    return len(run.recording.made) - 1


@named("copy of generator", "draw")
def copy_generator(run: Run, source: Any, deep: bool) -> int:
    run.recording.made.append((copy.deepcopy if deep else copy.copy)(generator_for(run, source)))
    return len(run.recording.made) - 1


@named("rvs", "draw")
def draw_by_scipy(run: Run, source: Any, name: str, /, *args: Any, **keywords: Any) -> Any:
    distribution = getattr(importlib.import_module("scipy.stats"), name)
    return distribution.rvs(*args, **keywords, random_state=generator_for(run, source))
