"""Each derivative that a walk shows, in each call and iteration, against a finite difference.

An adjoint is checked by pushing that one value, in that one frame, while the program runs. A
tangent is checked by pushing the input and reading that value again.
"""

import contextlib
import itertools
import random
import re
from collections import Counter

import numpy as np
import pytest
from autodiff import test_unreached
from browser import examples
from fuzz import paths
from fuzz.generate import generate
from fuzz.programs import run_source

import compiler as C
from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.interpreter import Interpreter
from compiler.ir.pytrees.arguments import bind_arguments, pack_arguments
from compiler.ir.pytrees.trees import tree_leaves, tree_refill
from compiler.ir.types import Tensor
from explorer.model.session import open_session
from explorer.views import adjoints
from explorer.views.adjoints.replay import replay_of

H = 1e-6


class Pusher(Interpreter):
    """Runs a module with `push` added to one variable in one place, and notes what it was.

    What `stop_gradient` gives is noted in `held`, and is the same in all runs that share that.
    """

    def __init__(self, module, place, var, push, held=None):
        super().__init__(module, self.after)
        self.place, self.var, self.push = place, var, push
        self.held, self.cuts = {} if held is None else held, itertools.count()

    def is_here(self, path):
        return tuple((binding.id, iteration) for binding, iteration in path) == self.place

    def pushed(self, value):
        self.seen = value
        return value + self.push

    def after(self, binding, env, path):
        if binding.op is ops.stop_gradient:
            env[binding.result] = self.held.setdefault(next(self.cuts), env[binding.result])
        if self.var in binding.results and self.is_here(path):
            env[self.var] = self.pushed(env[self.var])

    def block(self, block, args, env, path):
        if self.is_here(path):
            args = [self.pushed(x) if p is self.var else x for p, x in zip(block.params, args)]
        return super().block(block, args, env, path)

    def start(self, args):
        face = self.module.interface
        return self.call(self.module.main, pack_arguments(face, bind_arguments(face, args, {})[0]))


def pushing(session, place, var, direction):
    """The result, as a function of how far that value is pushed."""
    held = {}
    return lambda h: Pusher(session.source, place, var, h * direction, held).start(session.args)[0]


def watching(session, place, var, direction):
    """That value along a direction, as a function of how far the first input is pushed."""
    held, (first, *others) = {}, tree_leaves(session.args)

    def seen(h):
        pusher = Pusher(session.source, place, var, 0, held)
        pusher.start(tree_refill(session.args, [first + h, *others]))
        return np.sum(pusher.seen * direction)

    return seen


def judge(claim, f, eps):
    """A finite difference cannot judge at a kink, nor where round-off swamps the change."""
    middle, verdict = float(f(0.0)), "wrong"
    for h in eps**0.4 * np.array([1, 30, 0.03]):
        right, left = (float(f(float(h))) - middle) / h, (middle - float(f(float(-h)))) / h
        central, noise = (right + left) / 2, 30 * eps * (abs(middle) + 1) / h
        tolerance = 200 * eps**0.5 * (abs(central) + 1)
        if not np.isfinite(central):
            return "undefined"
        if abs(claim - central) <= tolerance:
            return "right"
        if verdict == "wrong" and abs(claim - central) <= noise:
            verdict = "round-off"
        elif abs(claim - central) <= 2 * abs(right - left) and h < eps**0.4:
            verdict = "kink"
    return verdict


def compare(session, mode, most=None):
    """How many derivatives got each verdict, and a line for each that is wrong."""
    rng, counts, wrong = np.random.default_rng(0), Counter(), []
    eps = float(np.finfo("f4" if re.search("f32|float32", str(session.source)) else "f8").eps)
    totals = replay_of(session, mode).walker.totals
    homes = [(frame, var) for frame, var in totals if isinstance(var.type, Tensor)]
    for k in rng.permutation(len(homes))[:most]:
        frame, var = homes[k]
        direction = rng.normal(size=np.shape(frame.read(var)))
        f = (pushing if mode == "reverse" else watching)(session, frame.place, var, direction)
        claim = np.sum(totals[frame, var] * direction)
        counts[verdict := judge(claim, f, eps)] += 1
        if verdict == "wrong":
            wrong.append(f"{var.name} in {frame.title}: {claim}, not {(f(H) - f(-H)) / (2 * H)}")
    return counts, wrong


@C.function
def two_tracks(a, b):
    for _ in range(17):
        a = np.sqrt(a * a + 1)
        b = 0.9 * b + np.sin(b)
    return a, b


def ignored_result(b, a):
    return two_tracks(a, b)[1]


def swapped(a, b, rate):
    for _ in range(17):
        a, b = b, a * rate + np.sin(b)
    return a


def read_and_carried(x):
    y = x
    for _ in range(17):
        y = np.sin(y) + x
    return y * x


def carried_dict(p, x):
    state = {"x": x, "w": p["w"]}
    for _ in range(17):
        state = {"x": np.tanh(state["x"] * state["w"]) + 0.5, "w": state["w"] + p["step"]}
    return np.sum(state["x"])


def newton(a):
    x = a
    while abs(x * x - a) > 1e-3:
        x = (x + a / x) / 2
    return x


def nested(x, w, n):
    total = 0.0
    for i in range(n):
        for j in range(i):
            if x[j] < 0:
                continue
            total = np.sin(total) + x[j] * w
    return total


def written(x):
    y = np.zeros(18)
    for i in range(1, 18):
        y[i] = y[i - 1] * x[0] + x[i % 3]
    return np.sum(y * y)


def returned_twice(x, y):
    z = x * y
    if z > 0:
        a, b = z, z
    else:
        a, b = x, y
    return a * np.sin(b) + z


def a_constant_with_two_uses(x, n):
    start = np.cos(0.5 * n)
    y = start
    for _ in range(17):
        y = np.sin(y) + x
    return y * start


def of_a_gradient(a):
    return C.grad(newton)(a) ** 2


@C.function
def tree(x, depth):
    if depth == 0:
        return x
    return np.sin(tree(x, depth - 1)) * tree(x * 0.5, depth - 1)


X = np.array([0.7, -0.4, 1.2])
PROGRAMS = [
    (ignored_result, 2.0, 1.0),
    (swapped, 1.0, 2.0, 0.3),
    (read_and_carried, 0.4),
    (carried_dict, {"w": X, "step": 0.01}, X),
    (newton, 7.0),
    (nested, X, 0.5, np.int64(4)),
    (written, X),
    (returned_twice, 0.5, 1.5),
    (a_constant_with_two_uses, 0.3, np.int64(1)),
    (of_a_gradient, 3.0),
    (tree, 1.3, np.int64(2)),
    (examples.recursion, 1.5, np.int64(3)),
]


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program[0].__name__)
def test_each_derivative_in_each_frame_is_right(program, mode):
    counts, wrong = compare(open_session(program[0], program[1:]), mode)
    assert wrong == [] and counts["right"] == counts.total() > 5


def test_a_derivative_that_is_a_little_off_is_found():
    assert [judge(claim, np.sin, 2e-16) for claim in (1.0, 1.001)] == ["right", "wrong"]
    assert judge(0.0, abs, 2e-16) == "right" and judge(1.0, abs, 2e-16) == "kink"


def random_sessions(seed):
    """An array program, if this seed's is differentiated, and one of branches, loops and calls."""
    program = generate(random.Random(seed))
    args, wrt = program.arguments()[0], program.float_positions()
    if program.differentiate and wrt[:1] == (0,) and max(program.inputs.sizes) <= 40:
        with contextlib.suppress(UnsupportedError):
            yield open_session(program.namespace["loss"], args, wrt)
    rng = random.Random(seed)
    f = run_source(paths.write(rng))["f"]
    yield open_session(f, (rng.uniform(0, 2), rng.uniform(0, 2), np.int64(2)))


@pytest.mark.parametrize("count", [6, pytest.param(600, marks=pytest.mark.exhaustive)])
@np.errstate(all="ignore")
def test_random_programs(count):
    verdicts = Counter()
    for seed, mode in itertools.product(range(count), ("reverse", "forward")):
        for session in random_sessions(seed):
            counts, wrong = compare(session, mode, most=20)
            assert [line for line in wrong if ": nan, " not in line] == [], f"seed {seed}"
            verdicts += counts
    assert verdicts["right"] > 0.9 * (verdicts.total() - verdicts["undefined"])


def all_cards(session, mode):
    pages = range(len(replay_of(session, mode).ladder.steps) // adjoints.PAGE + 1)
    return [card for n in pages for card in adjoints.page(session, mode, 0, (), n)["cards"]]


@pytest.mark.parametrize("program", test_unreached.PROGRAMS)
@np.errstate(all="ignore")
def test_values_that_a_run_does_not_use(program):
    for x, mode in itertools.product((-1.0, 2.5), ("reverse", "forward")):
        session = open_session(program, (3.0, x))
        wrong, cards = compare(session, mode)[1], all_cards(session, mode)
        assert all(number is not None for card in cards for _, number, _ in card["tiles"])
        assert not [card for card in cards if card["numbers"].endswith(" / 0 = 0")]
        if mode == "reverse":
            pairs = itertools.pairwise(cards)
            assert all("Mask" in b["title"] for a, b in pairs if a["numbers"].endswith("= nan"))
        assert wrong == []
        assert adjoints.sizes(session)["groups"]
