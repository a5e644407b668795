"""The rest of the language: classes, closures, generators, and the standard library."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import math
import operator
import types
import typing
from abc import ABC, abstractmethod

import numpy as np
import pytest
from frontend.agree import VECTORS, Cases, agree

cases = Cases()


class Layer(ABC):
    gain = 2.0

    def __init__(self, w):
        self.__w = w

    @property
    def w(self):
        return self.__w * self.gain

    @w.setter
    def w(self, new):
        self.__w = new

    @abstractmethod
    def forward(self, x): ...

    def __call__(self, x):
        return self.forward(x)

    @classmethod
    def unit(cls):
        return cls(np.ones(20))

    @staticmethod
    def clip(x):
        return x if x.sum() > 0 else -x


class Scaled(Layer):
    def __init__(self, w, bias=0.5):
        super().__init__(w)
        self.bias = bias

    def forward(self, x):
        self.last = x
        return self.clip(x * self.w + self.bias)

    @functools.cached_property
    def norm(self):
        return np.sum(self.w**2)


class Stack:
    __slots__ = ("layers",)

    def __init__(self, *layers):
        self.layers = list(layers)

    def __len__(self):
        return len(self.layers)

    def __getitem__(self, k):
        return self.layers[k]


@cases
def classes(x):
    stack = Stack(Scaled(x), Scaled.unit())
    stack[0].w = x + 1
    for layer in stack:
        x = layer(x)
    return x, len(stack), stack[1].last, stack[0].norm, isinstance(stack[0], Layer)


@dataclasses.dataclass(frozen=True)
class State:
    position: np.ndarray
    history: list = dataclasses.field(default_factory=list)
    speed: float = 1.0

    def __post_init__(self):
        object.__setattr__(self, "speed", self.speed if self.position[0] > 0 else 0.0)


class Pair(typing.NamedTuple):
    a: np.ndarray
    b: float = 2.0

    def total(self):
        return self.a.sum() + self.b


class Mode(enum.Enum):
    SUM, MAX = 1, 2


@cases
def records(x):
    state = dataclasses.replace(State(x), speed=3.0)
    state.history.append(x[0])
    pair, spare = Pair(x)._replace(b=x[1]), types.SimpleNamespace(k=x[2])
    spare.k += 1
    same = Mode(1) is Mode.SUM
    return state.speed, state.history, pair.total(), pair, spare.k, same, Mode.MAX.value


@cases
def a_local_class(x):
    class Dual:
        zero = 0.0

        def __init__(self, v, d):
            self.v, self.d = v, d

        def __mul__(self, other):
            return Dual(self.v * other.v, self.v * other.d + self.d * other.v + x[0] + self.zero)

        def __neg__(self):
            return Dual(-self.v, -self.d) if self.v[0] > 0 else self

    return (-(Dual(x, 1.0) * Dual(x, 1.0))).d


@cases
def closures_bind_late(x):
    late = [lambda: x * k for k in range(3)]
    early = [lambda k=k: x * k for k in range(3)]
    x = x + 1
    return [f() for f in late + early]


def doubled(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return 2 * fn(*args, **kwargs)

    return wrapper


@doubled
def affine(x, /, w=3.0, *rest, b=0.0, **more):
    return x * w + b + sum(rest) + more.get("c", 0)


@cases
def decorators_and_partials(x):
    @doubled
    def inner(y: "anything" = x) -> int:
        return y if y[0] > 0 else -y

    return functools.partial(affine, b=x)(x, 1, 2, x, **{"c": 5}), inner(), inner.__name__


def windows(x, size):
    for start in range(0, len(x) - size, size):
        part = x[start : start + size]
        if part[0] < 0:
            part = -part
        yield part
    yield from [x[:size]]


def naturals():
    k = 0
    while True:
        yield k
        k += 1


@cases
def generator_functions(x):
    first, *rest = windows(x, 6)
    return first, sum(rest), [k * x[k] for k in itertools.islice(naturals(), 3)]


@cases
def comprehensions(x):
    k = 5
    table = {f"k{k}": [x[k] * j for j in range(k) if j != 1] for k in range(1, 4)}
    return table, k, sorted({j % 3 for j in range(9)}), [y := x[0], y * 2], y


GAIN = 3.0


@cases
def a_comprehension_hides_a_global_only_inside_itself(x):
    return [x * GAIN for GAIN in (1, 2)], x * GAIN


@contextlib.contextmanager
def scaled(box, k):
    box["k"] = k if k > 0 else -k
    try:
        yield box
    finally:
        box["k"] = 1.0


@cases
def with_and_try(x):
    box = {}
    with np.errstate(all="ignore"), scaled(box, x[0]) as inner:
        y = x * inner["k"]
    try:
        y = y + box["missing"]
    except (KeyError, IndexError) as error:
        y = y + len(error.args)
    else:
        y = y * 100
    finally:
        y = y * box["k"]
    with contextlib.suppress(ZeroDivisionError):
        y = y + 1 / 0
    return y


@cases
def structural_match(x):
    out = []
    for thing in [Pair(x), {"w": x, "b": 1}, [x, 1, 2], "relu", None, x]:
        match thing:
            case Pair(a, b=b):
                out.append(a * b)
            case {"w": w, **rest}:
                out.append(w + len(rest))
            case [first, *others]:
                out.append(first * len(others))
            case np.ndarray():
                out.append(-thing)
            case "relu" | None:
                out.append(x * 0)
    return out


@cases
def builtins(x):
    a, b = x[0], x[1]
    return (
        (round(a), round(a, 2), int(a * 5), float(a), bool(a), abs(a), pow(a, 2), divmod(a, 0.3)),
        (max(a, b), min(a, b, 0.0), max(a * np.nan, b), max(b, a * np.nan), max(x), sum(x, 1)),
        (sorted(x[:4]), sorted([a, b], key=abs, reverse=True), list(reversed(x[:2]))),
        (a in x, 5 in x, int(a) in (0, 1), int(a) in range(1, 3), x.shape == (20,), x is x),
        (isinstance(x, np.ndarray), isinstance(a, float), isinstance(int(a), int), callable(x)),
        (type(x) is np.ndarray, hasattr(x, "shape"), hasattr(a, "__len__"), np.isscalar(a)),
        (getattr(x, "nothing", 1), x.dtype == np.float64, np.ndim(a), x.tolist()[3], a.item()),
    )


@cases
def the_standard_library(x):
    counts = collections.defaultdict(float)
    recent = collections.deque(maxlen=2)
    for k, v in zip("aba", x):
        counts[k] += v
        recent.append(v)
    heap = [3, 1, 2]
    heapq.heapify(heap)
    twin = copy.deepcopy({"x": [x]})
    twin["x"][0] += 1
    return (
        dict(counts),
        list(recent),
        heap[0],
        twin,
        functools.reduce(operator.mul, x[:3]),
        functools.reduce(lambda a, b: a if a > b else b, x, 0.0),
        list(itertools.accumulate(x[:3])),
        [x[i] * x[j] for i, j in itertools.product(range(2), repeat=2)],
        [b - a for a, b in itertools.pairwise(x[:3])],
        math.prod(x.shape) + math.hypot(x[0], x[1]),
        operator.itemgetter(1)(x),
    )


@functools.cache
def fibonacci(k):
    return k if k < 2 else fibonacci(k - 1) + fibonacci(k - 2)


def chebyshev(x, k):
    return x if k == 0 else np.cos(chebyshev(x, k - 1))


@cases
def recursion_that_ends_when_compiling(x):
    return x * fibonacci(60), chebyshev(x, 150)


@cases
def any_numpy_runs_on_constants(x):
    spectrum = np.fft.fft(np.hanning(20))
    values, _ = np.linalg.eigh(np.diag([1.0, 2.0]))
    table = np.fromfunction(lambda i, j: i + j, (2, 20))
    return x * np.abs(spectrum) * values[1] + table[1] + np.unique([3, 3, 1])[0] + np.r_[x[1:], 0]


@cases
def vectorize(x):
    return np.vectorize(lambda v, k: v * k if v > 0 else 0.5)(x, 3)


@cases
def lists_of_numbers_are_searched_and_sorted(x):
    items, groups = [x[0], x[1], x[2]], {"b": [x[0]], "a": [x[1]]}
    nearest = items.index(min(items)), min(zip(items, range(3))), (x[0], 1) < (x[0], 2)
    items.sort(reverse=True)
    return nearest, items, [group for _, group in sorted(groups.items())]


@functools.singledispatch
def double(x):
    return None


@double.register
def _(x: np.ndarray):
    return 2 * x


@cases
def single_dispatch(x):
    return double(x)


@cases
def imports_and_del(x):
    import math as m

    from numpy import linalg

    y: float = linalg.norm(x)
    table = {"a": y, "b": m.pi}
    del table["a"], y
    return table


@cases
def rounding_of_python_floats(x):
    zero = float(x[0] * 0)
    ties = [2.675, 0.285, 1.005, 0.15, 0.25, 0.375, -2.675, 12345.6785]
    return [round(zero + v, digits) * 1e3 for v in ties for digits in (1, 2, 3)]


@cases
def asking_what_a_value_is(x):
    return x.__class__ is np.ndarray, np.iterable(x), np.iterable(x[0]), float(x[0]).is_integer()


@cases
def the_method_conj_gives_the_array_itself(x):
    y = x.copy()
    y.conj()[0] = np.conj(y)[1] = 5
    return y


@cases
def a_generator_goes_on_after_a_break(x):
    rest = (v * x[0] for v in [1, 2, 3, 4])
    for k, _ in enumerate(rest):
        if k:
            break
    return sum(rest)


@cases
def a_cached_property_is_computed_once(x):
    class Data:
        def __init__(self):
            self.rows = x.copy()

        @functools.cached_property
        def total(self):
            return self.rows.sum()

    data = Data()
    before = data.total
    data.rows[0] += 1
    return before, data.total


@cases
def the_operator_of_a_subclass_goes_first(x):
    class Plain:
        def __mul__(self, other):
            return x

    class Special(Plain):
        def __rmul__(self, other):
            return -x

    return Plain() * Special(), Special() * Plain(), sum(x[:0, None])


@cases
def attributes_through_their_dict(x):
    class Options:
        def __init__(self, **given):
            self.__dict__.update(given)

    options = Options(w=x, total=0.0)
    for v in x:
        vars(options)["total"] += v
    return options.w * options.total


@pytest.mark.parametrize("fn", cases)
def test_python(fn):
    agree(fn, VECTORS)
