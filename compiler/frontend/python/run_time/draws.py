"""A call of a random generator's method: the type of what it draws, and what has a derivative.

    rng.normal(m, s)         m + s * z, where z is drawn by `rng.normal(size=...)`
    rng.permutation(x)       x[order], where the order is drawn by `rng.permutation(len(x))`

Each takes from the generator just what the whole call would have taken.
"""

from __future__ import annotations

import functools
import operator
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.op import value
from compiler.ir.types import FLOAT, INT, Shape, Tensor
from compiler.ir.value import Value, run_composite
from compiler.ops.externals import call_external, draws
from compiler.ops.externals.arguments import Applied

from ...arrays import operations
from ...arrays.arrays import Array, Staged, is_known, map_staged, staged_in, wrap
from ...control.collecting import StagedList
from ...control.growth import methods
from ...control.growth.lists import GrownList
from ...control.sequences import Range, ranges_as_arrays
from ...state.known import find, need
from ...state.libraries import module_of
from ...state.slots import force
from ...state.state import capture_state
from .. import calls, objects, subscripts, texts
from . import generators

# The parameters of the methods that draw each entry on its own. One with a default may be left out.
ENTRYWISE = {
    **dict.fromkeys(("random", "random_sample", "standard_normal", "standard_cauchy"), ""),
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel"), "loc=0 scale=1"),
    **dict.fromkeys(("exponential", "rayleigh"), "scale=1"),
    **dict.fromkeys(("chisquare", "standard_t"), "df"),
    **dict.fromkeys(("pareto", "power", "weibull", "zipf"), "a"),
    **dict.fromkeys(("binomial", "negative_binomial"), "n p"),
    **dict.fromkeys(("geometric", "logseries"), "p"),
    **dict.fromkeys(("integers", "randint"), "low high=None"),
    "beta": "a b",
    "f": "dfnum dfden",
    "gamma": "shape scale=1",
    "hypergeometric": "ngood nbad nsample",
    "lognormal": "mean=0 sigma=1",
    "noncentral_chisquare": "df nonc",
    "noncentral_f": "dfnum dfden nonc",
    "poisson": "lam=1",
    "standard_exponential": "",
    "standard_gamma": "shape",
    "triangular": "left mode right",
    "uniform": "low=0 high=1",
    "vonmises": "mu kappa",
    "wald": "mean scale",
}
HARMLESS = {"p": 0.5, "right": 3, "high": 3}  # values to try a method with; any other takes 2
LOCATION_AND_SCALE = {"loc", "scale", "sigma", "low", "high"}
VECTORS = {  # the parameter whose last axis each draw has, and what to try the method with
    "dirichlet": ("alpha", ([1.0],)),
    "multinomial": ("pvals", (1, [1.0])),
    "multivariate_hypergeometric": ("colors", ([1], 1)),
}
PYTHONS_FLOATS = ("random", "triangular", "betavariate", "paretovariate", "vonmisesvariate")
PYTHONS_INTS = ("randint", "randrange", "getrandbits", "binomialvariate")


def version_of(callee: Any) -> Callable[..., Any] | None:
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    if generators.is_generator(owner):
        return functools.partial(draw, owner, name)
    if module_of(callee).startswith("numpy.random") and name in ("seed", "ranf", "sample"):
        method = "seed" if name == "seed" else "random_sample"
        return functools.partial(draw, draws.shared_generator("np.random"), method)
    return generators.maker_for(callee)


def draw(generator: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    kind = generators.kind_of(generator)
    drawer = (_Python if kind is random.Random else NumPy)(generator, method)
    version = None if method.startswith("_") else getattr(drawer, f"draw_{method}", drawer.other)
    if version is None:
        raise generators.unsupported(generator, method)
    args, kwargs = tuple(map(force, args)), {name: force(x) for name, x in kwargs.items()}
    return run_composite(f".{method}", version, *args, **kwargs)


def plain(x: Any) -> Any:
    """Known arrays as they are, so that they can give a size, and staged ones as Values."""
    return map_staged(lambda y: find(y) if is_known(y) else value(y), ranges_as_arrays(x))


def operand(x: Any) -> Any:
    """A number stays in the call as it is written."""
    x = plain(x)
    return x if x is None or isinstance(x, (int, float, np.generic)) else value(x)


def is_varied(x: Any) -> bool:
    """Whether a derivative may be asked for it."""
    return any(y.dtype.kind == "f" and not is_known(y) for y in staged_in(x))


def shape_for(size: Any, parameters: Any) -> Shape:
    given = [value(operand(x)) for x in parameters if x is not None]
    if size is None:
        return ops.broadcast_shapes(*(x.shape for x in ops.broadcast_together(*given)))
    return ops.as_shape(plain(size))


def type_like(example: Any, shape: Shape) -> Tensor:
    weak = not shape and not isinstance(example, (np.generic, np.ndarray))
    return Tensor(shape, np.asarray(example).dtype, weak)


def stretched(z: Value, location: Any, scale: Any) -> Value:
    """`location + scale * z`, in the type of `z`. None leaves either out."""
    for function, x in ((operator.mul, scale), (operator.add, location)):
        if x is not None:
            x = ops.cast(value(operand(x)), np.float64)
            made = function(np.broadcast_to(x, z.shape) if x.shape not in ((), z.shape) else x, z)
            z = ops.weaken(made) if z.type.weak else made
    return z


def require_not_negative(x: Any, name: str) -> None:
    if not (type(x) in (int, float) and x >= 0):
        ops.require(np.logical_not(np.any(value(operand(x)) < 0)), f"{name} < 0", error="value")


class _Drawer:
    def __init__(self, generator: Any, method: str) -> None:
        self.generator, self.method = generator, method
        self.scratch = generators.scratch(generators.kind_of(generator))

    def emit(self, method: str, type_: Tensor, /, *args: Any, **kwargs: Any) -> Value:
        source = generators.source_of(self.generator)
        return call_external(draws.draw, [type_], source, method, *args, **kwargs)[0]

    def draw_seed(self, *args: Any, **kwargs: Any) -> None:
        (seed, *rest), source = (*args, *kwargs.values()) or (None,), self.generator
        call_external(
            draws.draw, [], generators.source_of(source), "seed", *texts.snapshot((seed, *rest))
        )

    def order(self, count: Any) -> Any:
        count = ops.as_extent(plain(count))
        if isinstance(self.scratch, random.Random):
            return wrap(self.emit("shuffled", Tensor((count,), np.int64), count))
        dtype = self.scratch.permutation(1).dtype
        return wrap(self.emit("permutation", Tensor((count,), dtype), count))

    def shuffle_items(self, items: Any) -> None:
        if isinstance(items, GrownList):
            return methods.reorder(items, self.order(wrap(items.count)))
        if not isinstance(items, list):
            raise UnsupportedError(f"shuffling a {type(items).__name__} is not supported")
        for position, item in enumerate(gathered(items, self.order(len(items)), len(items))):
            subscripts.set_item(items, position, item)


class NumPy(_Drawer):
    """A `Generator`, or a `RandomState`."""

    def other(self, *args: Any, **kwargs: Any) -> Any:
        if self.method in VECTORS:
            return self.vectors(*args, **kwargs)
        if self.method not in ENTRYWISE:
            raise generators.unsupported(self.generator, self.method)
        defaults = dict(x.partition("=")[::2] for x in ENTRYWISE[self.method].split())
        names = [*defaults, "size", *self.options()]
        given = dict(zip(names, args))
        if len(args) > len(names) or given.keys() & kwargs.keys() or kwargs.keys() - set(names):
            raise TypeError(f"`{self.method}` takes ({', '.join(names)})")
        given |= kwargs
        for name in (x for x, default in defaults.items() if not default and x not in given):
            raise TypeError(f"`{self.method}` needs its argument `{name}`")
        parameters = {name: given.pop(name) for name in defaults if name in given}
        size, out = given.pop("size", None), given.pop("out", None)
        if "dtype" in given and given["dtype"] not in (int, bool):
            given["dtype"] = np.dtype(given["dtype"]).name
        if out is None:
            return wrap(self.entries(parameters, size, given))
        subscripts.set_item(out, ..., wrap(self.entries(parameters, out.shape, given)))
        return out

    def options(self) -> list[str]:
        """The parameters that follow `size`."""
        if self.method in ("integers", "randint"):
            return ["dtype", "endpoint"][: 1 + (self.method == "integers")]
        is_new = isinstance(self.scratch, np.random.Generator)
        has_dtype = self.method in ("random", "standard_normal", "standard_gamma")
        if is_new and self.method == "standard_exponential":
            return ["dtype", "method", "out"]
        return ["dtype", "out"] * (is_new and has_dtype)

    def entries(self, parameters: dict[str, Any], size: Any, options: dict[str, Any]) -> Value:
        method, shape = self.method, shape_for(size, parameters.values())
        harmless = {name: HARMLESS.get(name, 2) for name in parameters}
        harmless |= {"low": 0, "high": 1} if "low" in parameters else {}
        trial = None if size is None and not shape else 1
        type_ = type_like(getattr(self.scratch, method)(**harmless, size=trial, **options), shape)
        names = {"mean", "sigma"} if method == "lognormal" else LOCATION_AND_SCALE
        names = parameters.keys() & names if type_.is_float and method != "wald" else set()
        names = names if is_varied([parameters[n] for n in names]) else set()
        moved = {n: parameters.pop(n) for n in names}
        sizes = {} if trial is None or (size is None and not moved) else {"size": shape}
        fixed = {name: operand(x) for name, x in parameters.items()}
        if not moved:
            return self.emit(method, type_, **fixed, **sizes, **options)
        z = self.emit("normal" if method == "lognormal" else method, type_, **fixed, **sizes)
        if method == "uniform":
            ends = moved.get("low", 0), moved.get("high", 1)
            low, high = (ops.cast(value(operand(x)), np.float64) for x in ends)
            if isinstance(self.scratch, np.random.Generator):
                require_not_negative(high - low, "high - low")
            return stretched(z, low, high - low)
        for name in moved.keys() & {"scale", "sigma"}:
            require_not_negative(moved[name], name)
        if method != "lognormal":
            return stretched(z, moved.get("loc"), moved.get("scale"))
        x = np.exp(stretched(z, moved.get("mean"), moved.get("sigma")))
        return ops.weaken(x) if type_.weak else x

    def vectors(self, *args: Any, **kwargs: Any) -> Any:
        last, harmless = VECTORS[self.method]
        names = {"dirichlet": [last], "multinomial": ["n", last]}.get(
            self.method, [last, "nsample"]
        )
        given = dict(zip([*names, "size", "method"], args)) | kwargs
        size = given.pop("size", None)
        parameters = {name: operand(given.pop(name)) for name in names}
        *outer, length = value(parameters[last]).shape
        counts = value(parameters.get("n", 0)).shape
        shape = ops.broadcast_shapes(tuple(outer), counts) if size is None else shape_for(size, ())
        type_ = type_like(getattr(self.scratch, self.method)(*harmless), (*shape, length))
        sizes = {} if size is None else {"size": shape}
        return wrap(self.emit(self.method, type_, **parameters, **sizes, **given))

    def draw_rand(self, *shape: Any) -> Any:
        shape = ops.as_shape(plain(shape))
        return wrap(self.emit(self.method, type_like(0.0, shape), *shape))

    draw_randn = draw_rand

    def draw_multivariate_normal(
        self, mean: Any, cov: Any, size: Any = None, *rest: Any, **options: Any
    ) -> Any:
        centre, shape = value(operand(mean)), shape_for(size, ())
        type_ = Tensor((*shape, *centre.shape[-1:]), np.float64)
        sizes = None if size is None else shape
        start = ops.zeros(centre.shape, np.float64) if is_varied(mean) else centre
        z = self.emit(self.method, type_, start, operand(cov), sizes, *rest, **options)
        return wrap(stretched(z, centre, None) if is_varied(mean) else z)

    def draw_choice(
        self,
        a: Any,
        size: Any = None,
        replace: Any = True,
        p: Any = None,
        axis: Any = 0,
        shuffle: Any = True,
    ) -> Any:
        items = None if objects.is_number(a) else as_array(a)
        count, shape = a if items is None else items.shape[axis], shape_for(size, ())
        if items is not None and items.ndim > 1 and isinstance(self.scratch, np.random.RandomState):
            raise ValueError("a must be 1-dimensional")
        type_ = type_like(self.scratch.choice(1, None if size is None else 1), shape)
        given = {"size": None if size is None else shape, "replace": operand(replace)}
        given |= {"p": operand(p), "shuffle": operand(shuffle)}
        options = {name: x for name, x in given.items() if x is not None and x is not True}
        picked = wrap(self.emit("choice", type_, operand(count), **options))
        return picked if items is None else operations.apply(np.take, (items, picked, axis))

    def draw_permutation(self, x: Any, axis: Any = 0) -> Any:
        if objects.is_number(x):
            return self.order(x)
        x = as_array(x)
        return operations.apply(np.take, (x, self.order(x.shape[axis]), axis))

    def draw_shuffle(self, x: Any, axis: Any = 0) -> None:
        if isinstance(x, Array):
            return subscripts.set_item(x, ..., self.draw_permutation(x, axis))
        self.shuffle_items(x)

    def draw_permuted(self, x: Any, *, axis: Any = None, out: Any = None) -> Any:
        x = as_array(x)
        places = np.reshape(ops.iota(size=value(x).size), x.sizes)
        made = x.reshape(-1)[wrap(self.emit("permuted", places.type, places, axis=axis))]
        if out is not None:
            subscripts.set_item(out, ..., made)
        return made if out is None else out


def as_array(x: Any) -> Any:
    return x if isinstance(x, Array) else calls.call(np.asarray, (x,), {})


class _Python(_Drawer):
    """A `random.Random`. Its numbers are Python's, and so is the arithmetic on them."""

    def other(self, *args: Any, **kwargs: Any) -> Any:
        if self.method not in (*PYTHONS_FLOATS, *PYTHONS_INTS):
            raise generators.unsupported(self.generator, self.method)
        return self.number(self.method, *args, **kwargs)

    def number(self, method: str, *args: Any, **kwargs: Any) -> Any:
        type_ = INT if method in PYTHONS_INTS else FLOAT
        return wrap(self.emit(method, type_, *texts.snapshot(args), **texts.snapshot(kwargs)))

    def draw_gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        if not staged_in((mu, sigma)):
            return self.number(self.method, mu, sigma)
        return mu + self.number(self.method, 0.0, 1.0) * sigma

    draw_normalvariate = draw_gauss

    def draw_lognormvariate(self, mu: Any, sigma: Any) -> Any:
        logarithm = mu + self.number("normalvariate", 0.0, 1.0) * sigma
        return wrap(ops.weaken(np.exp(ops.cast(value(logarithm), np.float64))))

    def draw_uniform(self, a: Any, b: Any) -> Any:
        return a + (b - a) * self.number("random")

    def draw_expovariate(self, lambd: Any = 1.0) -> Any:
        return self.number("expovariate", 1.0) / lambd

    def draw_gammavariate(self, alpha: Any, beta: Any) -> Any:
        ops.require(value(beta) > 0, "gammavariate: alpha and beta must be > 0.0", error="value")
        return self.number("gammavariate", alpha, 1.0) * beta

    def draw_weibullvariate(self, alpha: Any, beta: Any) -> Any:
        return alpha * self.number("weibullvariate", 1.0, beta)

    def positions(self, method: str, population: Any, shape: Shape, **options: Any) -> Any:
        everything = Applied("range", (operand(calls.call(len, (population,), {})),))
        type_ = Tensor(shape, np.int64, weak=not shape)
        return wrap(self.emit(method, type_, everything, **texts.snapshot(options)))

    def draw_choice(self, seq: Any) -> Any:
        position = self.positions("choice", seq, ())
        if isinstance(seq, (range, Range)):
            return seq.start + position * seq.step
        return subscripts.get_item(seq, position)

    def draw_choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1
    ) -> Any:
        given = {"weights": weights, "cum_weights": cum_weights}
        return self.several(population, k, **{n: x for n, x in given.items() if x is not None})

    def draw_sample(self, population: Any, k: Any, **options: Any) -> Any:
        return self.several(population, k, **options)

    def several(self, population: Any, k: Any, **options: Any) -> Any:
        k = need(k, "the length of a list")
        positions = self.positions(self.method, population, (ops.as_extent(k),), k=k, **options)
        return capture_state().register(gathered(population, positions, k))

    def draw_shuffle(self, x: Any) -> None:
        if isinstance(x, Array) and x.ndim == 1:
            return subscripts.set_item(x, ..., x[self.order(x.shape[0])])
        self.shuffle_items(x)


def gathered(items: Any, positions: Any, count: int) -> list[Any]:
    """`[items[i] for i in positions]`, for positions that are known only at run time."""
    if isinstance(items, (range, Range)):
        return (items.start + positions * items.step).tolist()
    if isinstance(items, Array) or not count:
        return list(items[positions]) if count else []
    if isinstance(items, StagedList):
        return [subscripts.get_item(items, positions[k]) for k in range(count)]
    items = list(map(force, items))
    if all(type(x) is tuple and len(x) == len(items[0]) > 0 for x in items):
        return list(zip(*(gathered(column, positions, count) for column in zip(*items))))
    types = {
        value(x).type if isinstance(x, Staged) or objects.is_number(x) else None for x in items
    }
    if len(types) > 1 or None in types:
        return [subscripts.get_item(items, positions[k]) for k in range(count)]
    picked = operations.apply(np.array, (items,))[positions]
    picked.buffer.owner = "an item of a list that is in a random order"  # and so only a copy
    return picked.tolist() if value(items[0]).type.weak else list(picked)
