"""Each derivative that a walk leaves on a node, in each call and trip, against a finite difference.

An adjoint is checked by pushing that one value, in that one frame, while the program runs. A
tangent is checked by pushing the input and reading that value again.
"""

import itertools

import numpy as np
import pytest
from autodiff import test_unreached
from browser import examples

import compiler as C
from compiler.ir.arguments import bind_arguments, pack_arguments
from compiler.ir.interpreter import Interpreter
from compiler.ir.trees import tree_leaves, tree_refill
from compiler.ir.types import Tensor
from explorer.session import open_session
from explorer.views import adjoints
from explorer.views.adjoints.replay import replay_of

H = 1e-6


class Pusher(Interpreter):
    """Runs a module with `push` added to one variable in one place, and notes what it was."""

    def __init__(self, module, place, var, push):
        super().__init__(module, self.after)
        self.place, self.var, self.push = place, var, push

    def is_here(self, path):
        return tuple((binding.id, trip) for binding, trip in path) == self.place

    def pushed(self, value):
        self.seen = value
        return value + self.push

    def after(self, binding, env, path):
        if self.var in binding.results and self.is_here(path):
            env[self.var] = self.pushed(env[self.var])

    def block(self, block, args, env, path):
        if self.is_here(path):
            args = [self.pushed(x) if p is self.var else x for p, x in zip(block.params, args)]
        return super().block(block, args, env, path)

    def start(self, args):
        face = self.module.interface
        return self.call(self.module.main, pack_arguments(face, bind_arguments(face, args, {})[0]))


def adjoint_along(session, place, var, direction):
    ends = [Pusher(session.source, place, var, h * direction).start(session.args) for h in (H, -H)]
    return (ends[0][0] - ends[1][0]) / (2 * H)


def tangent_of(session, place, var):
    first, *others = tree_leaves(session.args)
    seen = []
    for h in (H, -H):
        pusher = Pusher(session.source, place, var, 0)
        pusher.start(tree_refill(session.args, [first + h, *others]))
        seen.append(pusher.seen)
    return (seen[0] - seen[1]) / (2 * H)


def compare(session, mode):
    """How many derivatives were compared, and a line for each that is wrong."""
    rng, count, wrong = np.random.default_rng(0), 0, []
    for (frame, var), shown in replay_of(session, mode).walker.totals.items():
        if not isinstance(var.type, Tensor):
            continue
        if mode == "reverse":
            direction = rng.normal(size=np.shape(frame.read(var)))
            want = adjoint_along(session, frame.place, var, direction)
            shown = np.sum(shown * direction)
        else:
            want = tangent_of(session, frame.place, var)
        if not np.all(np.isfinite(want)):
            continue  # It has no slope here, as a root has none at 0.
        count += 1
        if not np.allclose(shown, want, rtol=1e-4, atol=1e-6):
            wrong.append(f"{var.name} in {frame.title}: {shown}, not {want}")
    return count, wrong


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
    (of_a_gradient, 3.0),
    (tree, 1.3, np.int64(2)),
    (examples.recursion, 1.5, np.int64(3)),
]


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program[0].__name__)
def test_each_derivative_in_each_frame_is_right(program, mode):
    count, wrong = compare(open_session(program[0], program[1:]), mode)
    assert count > 5 and wrong == []


def all_cards(session, mode):
    pages = range(len(replay_of(session, mode).walker.moves) // adjoints.PAGE + 1)
    return [card for n in pages for card in adjoints.page(session, mode, 0, (), n)["cards"]]


# These take the root of a 0 that no input moves. Its slope is not finite, and the walk shows that.
ROOTS_OF_ZERO = (test_unreached.starts_from_rest, test_unreached.a_constant_side)


@pytest.mark.parametrize("program", test_unreached.PROGRAMS)
@np.errstate(all="ignore")
def test_values_that_a_run_does_not_use(program):
    for x, mode in itertools.product((-1.0, 2.5), ("reverse", "forward")):
        session = open_session(program, (3.0, x))
        wrong, cards = compare(session, mode)[1], all_cards(session, mode)
        assert all(number is not None for card in cards for _, number, _ in card["tiles"])
        assert not [card for card in cards if card["numbers"].endswith(" / 0 = 0")]
        if program in ROOTS_OF_ZERO:
            wrong = [line for line in wrong if ": nan, " not in line]
        elif mode == "reverse":
            assert not [card for card in cards if card["numbers"].endswith("nan")]
        assert wrong == []
        assert adjoints.table(session, mode, 0)["functions"] and adjoints.sizes(session)["groups"]


def test_the_walk_says_why_a_rule_is_set_aside():
    def cards(program, x, mode):
        return all_cards(open_session(program, (3.0, x)), mode)

    titles = [card["title"] for card in cards(test_unreached.made_by_a_call, -1.0, "reverse")]
    assert "`y` was not used this time" in titles and "Into `root`" not in titles
    titles = [card["title"] for card in cards(test_unreached.made_by_a_call, 2.5, "reverse")]
    assert "`y` was not used this time" not in titles and "Into `root`" in titles
    texts = [card["text"] for card in cards(test_unreached.starts_from_rest, 2.5, "forward")]
    assert sum("No tangent has come" in text for text in texts) == 1
