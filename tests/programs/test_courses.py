"""Models as courses and their students write them, against plain NumPy.

Each `case_*` in `courses/` gives a function with its `args` and `wrt`, and some give a training
step. Every run gets a new copy of the file, since the models keep state in globals too.
"""

import importlib.util
import inspect
import random
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from effects.worlds import Watcher, difference, parts_of

import compiler as C
import explorer

FILES = {
    name: (path, source)
    for path in sorted(Path(__file__).with_name("courses").glob("*.py"))
    for name, source in re.findall(r"def case_(\w+)\(\):((?:\n .*)+)", path.read_text("utf-8"))
}
QUICK = {"factorisation", "gan", "gaussian_process", "layer_net", "logistic", "reinforce"}
REFUSED = {
    ("matlab_autoencoder", "fn"): "np.matrix is not supported",
    ("tagger", "step"): "Only arrays and numbers may depend on data",
}


def for_each(names):
    cases = [pytest.param(x, marks=[pytest.mark.exhaustive] * (x not in QUICK)) for x in names]
    return pytest.mark.parametrize("name", cases)


class World:
    """One copy of a model, with its data, its globals and the shared generators."""

    def __init__(self, name):
        spec = importlib.util.spec_from_file_location(f"course_{name}", FILES[name][0])
        self.module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        np.random.seed(1)
        random.seed(1)
        self.case = getattr(self.module, f"case_{name}")()
        self.fn, self.args, self.wrt = self.case["fn"], list(self.case["args"]), self.case["wrt"]

    def state(self, *results):
        kinds = (np.ndarray, list, dict, int, float)
        held = {
            name: x
            for name, x in vars(self.module).items()
            if isinstance(x, kinds) or type(x).__module__ == self.module.__name__
        }
        generators = np.random.get_state()[1:], hash(random.getstate()[1])
        return Watcher(held).look(self.args, self.case.get("step_args"), generators, *results)

    def place_of(self, wrt):
        """The holder and the key of what `wrt` names."""
        if isinstance(wrt, int):
            return self.args, wrt
        (first, *rest), names = wrt.split("."), list(inspect.signature(self.fn).parameters)
        is_argument = first in names
        holder, key = (self.args, names.index(first)) if is_argument else (vars(self.module), first)
        for name in rest:
            holder, key = vars(holder[key]), name
        return holder, key


def history(name, capsys, calls, prepare):
    """What each of some calls returns, prints and leaves behind."""
    world = World(name)
    call = prepare(world)
    return [world.state(call(), capsys.readouterr().out) for _ in range(calls)]


def assert_alike(ours, theirs):
    assert [difference(*pair) for pair in zip(ours, theirs)] == [None] * len(theirs)


def floats(x, path=""):
    if isinstance(x, float) or (isinstance(x, np.ndarray) and x.dtype.kind == "f"):
        yield path, x
    elif not isinstance(x, (np.ndarray, np.generic)):
        for step, part in parts_of(x):
            yield from floats(part, path + step)


def moved(x, steps, path=""):
    """Arrays move in place, since a model may hold one twice."""
    if path in steps:
        x += steps[path] if isinstance(x, np.ndarray) else float(steps[path])
    elif isinstance(x, tuple):
        return type(x)(*(moved(part, steps, path + step) for step, part in parts_of(x)))
    elif isinstance(x, (list, dict)):
        for key in list(x) if isinstance(x, dict) else range(len(x)):
            x[key] = moved(x[key], steps, f"{path}[{key!r}]")
    elif hasattr(x, "__dict__"):
        for name, part in list(vars(x).items()):
            setattr(x, name, moved(part, steps, f"{path}.{name}"))
    return x


def slope(name, wrt, direction):
    values = []
    for h in (1e-6, -1e-6):
        world = World(name)
        holder, key = world.place_of(wrt)
        holder[key] = moved(holder[key], {path: h * step for path, step in direction.items()})
        values.append(world.fn(*world.args))
    return (values[0] - values[1]) / 2e-6


def is_refused(name, part, arguments):
    if words := REFUSED.get((name, part)):
        case = World(name).case
        with pytest.raises(C.CompilerError, match=words):
            C.jit(case[part])(*case[arguments])
    return bool(words)


@for_each(FILES)
def test_value_state_and_gradient(name, capsys):
    if is_refused(name, "fn", "args"):
        return
    gradients = []

    def compiled(world):
        native = C.value_and_grad(world.fn, wrt=world.wrt)

        def call():
            value, gradient = native(*world.args)
            gradients.append(gradient)
            return np.float64(value)

        return call

    plain = history(name, capsys, 2, lambda world: lambda: np.float64(world.fn(*world.args)))
    assert_alike(history(name, capsys, 2, compiled), plain)

    world, rng = World(name), np.random.default_rng(0)
    is_many = isinstance(world.wrt, tuple)
    for wrt, gradient in zip(world.wrt, gradients[0]) if is_many else [(world.wrt, gradients[0])]:
        holder, key = world.place_of(wrt)
        direction = {path: rng.normal(size=np.shape(x)) for path, x in floats(holder[key])}
        found = dict(floats(gradient))
        got = sum(np.sum(found[path] * step) for path, step in direction.items())
        assert got != 0 and np.isclose(got, slope(name, wrt, direction), rtol=1e-5, atol=1e-7)


@for_each(name for name, (_, source) in FILES.items() if "step=" in source)
def test_training_step(name, capsys):
    if is_refused(name, "step", "step_args"):
        return

    def steps(wrapper):
        def prepare(world):
            step = wrapper(world.case["step"])
            return lambda: step(*world.case["step_args"])

        return history(name, capsys, 4, prepare)

    assert_alike(steps(C.jit), steps(lambda step: step))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [name for name in FILES if (name, "fn") not in REFUSED])
def test_checking_and_exploring_change_nothing(name):
    world = World(name)
    before = world.state()
    assert C.check_gradient(world.fn, *world.args, wrt=world.wrt)
    assert explorer.explore(world.fn, *world.args, wrt=world.wrt).error is None
    assert difference(world.state(), before) is None
