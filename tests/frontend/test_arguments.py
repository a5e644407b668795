"""Arguments whose class, identity or way of comparing matters to the program."""

import collections
import dataclasses
import enum

import numpy as np
import pytest
from frontend.agree import refusal
from oracle import assert_same

import compiler as C

X = np.array([0.5, -1.0, 2.0])


class Params(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Doubling(dict):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)


class Layers(list):
    pass


class Pair(tuple):
    pass


@pytest.mark.parametrize(
    "given",
    [
        collections.OrderedDict(w=X),
        collections.defaultdict(float, w=X),
        collections.Counter(w=X),
        Params(w=X),
    ],
    ids=lambda given: type(given).__name__,
)
def test_a_kind_of_dict_keeps_its_class(given):
    derivative = C.grad(lambda p: np.sum(p["w"] ** 2))
    for found in (derivative(given), derivative(given)):
        assert type(found) is type(given)
        assert getattr(found, "default_factory", 0) is getattr(given, "default_factory", 0)
        assert_same(found, {"w": 2 * X})
    module = C.capture(derivative, given)
    assert C.parse(str(module), module.constants) == module


def test_a_kind_of_dict_keeps_its_methods():
    assert_same(C.jit(lambda p, c: p.w + c["none"])(Params(w=X), collections.Counter()), X)


def test_a_defaultdict_keeps_its_factory_across_a_branch():
    def f(x):
        d = collections.defaultdict(int, a=x) if x[0] > 0 else collections.defaultdict(int, a=-x)
        return d.default_factory() + d["a"]

    assert_same(C.jit(f)(X), X)


@pytest.mark.parametrize("kind", [Doubling, Layers, Pair, collections.deque])
def test_a_container_that_is_no_tree_is_never_stale(kind):
    w = X.copy()
    given = kind({0: w}) if kind is Doubling else kind([w])
    f = C.jit(lambda held: held[0] * getattr(held, "gain", 1))
    for gain in (2.0, 3.0, 4.0):
        assert_same(f(given), f.__wrapped__(given))
        w += 1
        if hasattr(given, "__dict__"):
            given.gain = gain


def test_a_method_of_an_array_is_never_stale():
    w, f = X.copy(), C.jit(lambda product: product(X))
    product = w.dot
    for w[0] in (1, 2):
        assert_same(f(product), w @ X)


def test_a_field_that_was_never_set():
    @dataclasses.dataclass
    class Layer:
        w: np.ndarray
        cache: np.ndarray = dataclasses.field(init=False)

    assert_same(C.jit(lambda layer: layer.w)(Layer(X)), X)


class Mode(enum.StrEnum):
    SUM = "sum"


@pytest.mark.parametrize("mode", [Mode.SUM, np.str_("sum"), np.dtype("f8"), "sum", 1, X])
def test_a_comparison_with_a_string(mode):
    def f(mode):
        return mode == "sum", "sum" != mode, mode == "float64"

    assert_same(C.evaluate(C.capture(f, mode), mode), f(mode))


def same_or_not(x, y):
    return x + 1 if y is x else x


def test_two_inputs_are_not_the_same_if_their_contents_differ():
    module = C.capture(same_or_not, C.f64["n"], C.f64["m"])
    for y in (X + 1, X[:2], X * np.nan):
        assert_same(C.evaluate(module, X, y), X)
    f = C.jit(lambda ps: sum(p["x"] * q["x"] for p in ps for q in ps if p is not q))
    assert_same(f([{"x": X}, {"x": X + 1}]), 2 * X * (X + 1))


@pytest.mark.parametrize("fn", [same_or_not, C.function(same_or_not), lambda x, y: x is X])
def test_one_array_that_is_passed_twice_is_not_taken_for_two(fn):
    assert "the same object" in refusal(fn, X, X)
