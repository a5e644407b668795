"""The stored format: text that a release printed opens, whole, in every later one.

format_1.txt is never written again: a change that cannot read it needs a new format number and a
migration.
"""

import copy
import dataclasses
import pickle
from collections import Counter, OrderedDict, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from oracle import assert_same

import compiler as C

X = np.array([0.7, -1.2, 0.4, 1.6, -0.3])
KERNEL = """
def f(x: f64[3]):
    y = {}
    for (i,) in np.ndindex(3):
        y += x[i]
    return y
"""
STORED = Path(__file__).with_name("format_1.txt").read_text(encoding="utf-8")


def test_format_1_opens_and_means_what_it_meant():
    """The file is never regenerated. It holds every statement and helper of the format."""
    C.register_gradient("stored_scale")(lambda g, a, k: [g * k])
    module, namespace = C.parse(STORED), {}
    exec(STORED, namespace)
    args = {"x": X, "pair": (np.float32(1.5), np.int32(3))}, "fast"
    want = namespace[module.entry](*args)
    assert_same(C.evaluate(module, *args), want)
    assert_same(C.build(module)(*args), want)
    assert C.parse(str(module)) == module
    used = STORED.split("\n")[2].removeprefix("from compiler.printed import ").split(", ")
    assert set(used) <= set(C.printed.__all__)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "  \n") + "\n\n",
        lambda text: text.replace("    ", "\t").rstrip(),
    ],
    ids=["crlf", "byte_order_mark", "trailing_blanks", "tabs"],
)
def test_text_as_an_editor_saves_it(save):
    assert C.parse(save(STORED)) == C.parse(STORED)


def round_trip(fn, *args):
    module = C.capture(fn, *args)
    assert C.parse(str(module), module.constants) == module
    namespace = dict(module.constants)
    exec(str(module), namespace)
    return namespace[module.entry](*args)


def test_names_that_the_text_needs_for_itself():
    @C.function
    def pack(max, range):
        return max[1:] * range

    def updated(float, check: C.f64["min"], span=2.0):
        f64 = pack(check, float)
        f64[0] = span
        return f64

    assert_same(round_trip(updated, 3.0, X), updated(3.0, X))


def test_keys_stay_text():
    key = "'\"\\\n) + __import__('os') # θ"
    tree = OrderedDict([(key, X), (3, X), ((1, "a"), None)])
    assert_same(round_trip(lambda p: {key: p[key] * p[3]}, tree), {key: X * X})


def test_numbers_come_back_exactly():
    odd = np.array([np.nan, -np.inf, -0.0, 1e-45, 7.038531e-26], np.float32)

    def f(x):
        return x * odd, x - (-1.5) ** np.int8(2), np.uint64(2**64 - 1), -(x[0] * 0.1)

    assert_same(round_trip(f, X), f(X), tol=0)


def test_large_arrays_and_classes_are_named_constants():
    @dataclasses.dataclass(frozen=True)
    class Out:
        y: np.ndarray

    table = np.arange(100.0).reshape(20, 5)
    module = C.capture(lambda x: Out(table @ x), X)
    assert set(module.constants) == {"TABLE", "Out"}
    assert_same(round_trip(lambda x: Out(table @ x), X).y, table @ X)
    with pytest.raises(C.CompilerError, match=r"(?s)TABLE.*\.constants"):
        C.parse(str(module))


@pytest.mark.parametrize(
    "text, words",
    [
        ("def f(x: f64[3]:", "not Python"),
        ("def f(x):\n    return x", "has no type"),
        ("def f(x: f64[3]):\n    y = x + z\n    return y", r"(?s)`z` is not defined.*y = x \+ z"),
        ("def f(x: f64[3]):\n    y = np.fft.fft(x)\n    return y", "not supported"),
        ("# Adjoint Explorer module, format 99\n", "Upgrade"),
        ("", "no function"),
        (KERNEL.format("np.ones((), np.float64)"), "np.zeros"),
        (KERNEL.format("np.zeros((), np.float32)"), "np.zeros"),
    ],
)
def test_bad_text_is_explained(text, words):
    with pytest.raises(C.CompilerError, match=words):
        C.parse(text)


@pytest.mark.parametrize(
    "call", ["np.sum(x, 0, np.float32)", "np.add(2.0, 1.0) * np.float32(2)", "np.transpose(x)"]
)
def test_a_call_that_a_person_wrote_means_what_it_does_in_numpy(call):
    module = C.parse(f"def f(x: f64[5]):\n    return {call}")
    assert_same(C.evaluate(module, X), eval(call, {"np": np, "x": X}), tol=1e-6)


def test_a_lowered_module_does_not_parse():
    with pytest.raises(C.CompilerError, match="Legalize"):
        C.parse(str(C.passes.Legalize()(C.capture(np.exp, X))))


@pytest.mark.parametrize(
    "line",
    [
        "y = np.reshape(x, (n + 7,))",
        "y = x[span(5, n, 1)]",
        "y = updated(x, np.s_[span(0, n, 9)], 1.0)",
        "a, y = np.split(x, [n + 4], axis=0)",
    ],
)
def test_edited_text_cannot_reach_outside_an_array(line):
    text = 'from compiler.printed import span, updated\ndef f(x: f64["n"]):\n    n = x.shape[0]\n'
    with pytest.raises(C.CompilerError):
        C.build(C.parse(f"{text}    {line}\n    return y"))(X)


class Settings(dict):
    def __init__(self, scale):
        super().__init__(scale=scale)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: defaultdict(float, a=x),
        lambda x: OrderedDict(a=x),
        lambda x: Counter({"a": x}),
        Settings,
    ],
)
def test_a_subclass_of_dict_comes_back(make):
    found = round_trip(lambda d: make(2 * sum(d.values())), make(1.5))
    assert found == make(3.0) and type(found) is type(make(3.0))


@pytest.mark.parametrize(
    "above", ["# my model\n", '"""Saved on Monday."""\n\n', "import numpy as np\n", "#\n  # x\n"]
)
def test_the_header_counts_wherever_it_stands(above):
    assert C.parse(above + STORED) == C.parse(STORED)
    for later in ("format 2", "format  2", "format " + "9" * 5000):
        with pytest.raises(C.CompilerError, match="this release reads up to 1"):
            C.parse(above + STORED.replace("format 1", later))
    with pytest.raises(C.CompilerError, match="before `Legalize`"):
        C.parse(above + str(C.passes.Legalize()(C.capture(np.sin, X))))


class Layer(NamedTuple):
    w: np.ndarray
    b: float


@dataclasses.dataclass
class Network:
    layer: Layer
    mode: str


TABLE = np.arange(100.0).reshape(20, 5)
NETWORK = Network(Layer(X, 0.5), "fast")


def with_classes(network, scale=2.0, *, max):
    return Layer(TABLE @ network.layer.w * scale, network.layer.b + max)


def test_constants_come_back_from_an_npz(tmp_path):
    module, path = C.capture(with_classes, NETWORK, max=1.0), tmp_path / "constants.npz"
    np.savez(path, **module.constants)
    with np.load(path, allow_pickle=True) as stored:
        assert C.parse(str(module), stored) == C.parse(str(module), dict(stored)) == module
    with np.load(path) as stored, pytest.raises(C.CompilerError, match="allow_pickle=True"):
        C.parse(str(module), stored)


def test_a_module_pickles_with_its_constants_names_and_defaults():
    module = C.capture(with_classes, NETWORK, max=1.0)
    back = pickle.loads(pickle.dumps(module))
    assert back == module and back.interface == module.interface
    assert_same(C.build(back)(NETWORK, max=3.0), with_classes(NETWORK, max=3.0))
    assert copy.copy(module) is module


def test_a_lowered_module_says_what_to_pickle():
    with pytest.raises(pickle.PicklingError, match="before `Legalize`"):
        pickle.dumps(C.passes.Legalize()(C.capture(np.sin, X)))
