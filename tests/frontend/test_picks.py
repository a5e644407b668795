"""An integer from data as the index of a list of words or objects, or as the key of a dict."""

import copy

import numpy as np
import pytest
from frontend.agree import Cases, refusal
from oracle import assert_same

import compiler as C

NAMES = ["cat", "dog", "owl"]
LETTERS = {2: "c", 0: "a", 1: "b"}
PRICES = {0: 1.5, 7: 8.0, 2: 4.0, 1: 2.5}
ROWS = [np.random.default_rng(seed).normal(size=(20, 3)) for seed in range(4)]
cases = Cases()


class Expert:
    def __init__(self, w):
        self.w, self.calls, self.load = np.full(3, w), 0, 0.0

    def forward(self, x):
        self.calls += 1
        return np.tanh(x @ self.w)


@cases
def shows_a_class(x):
    name = NAMES[np.argmax(x[0])]
    print(name, f"{name:>5}!", name.upper(), "xyz"[np.argmin(x[1])], NAMES[-np.argmax(x[2])])


@cases
def decodes(x):
    print("".join(LETTERS[k] for k in np.argmax(x, axis=1)))


@cases
def decodes_in_a_loop(x):
    text = ""
    for row in x[:5]:
        text += LETTERS[np.argmax(row)]
    for row in x:
        print(text, NAMES[np.argmax(row)])


@cases
def compares_words(x):
    position = 0.0
    for row in x:
        move = ("left", "right", "left")[np.argmax(row)]
        side = "up" if row[0] > 0 else "down"
        position += (move == "left") * row[1] - ("right" != move) + 2 * (side == "up")
    return position


@cases
def looks_up_numbers(x):
    return sum(PRICES[np.argmax(row)] * row[0] for row in x)


@cases
def a_counter_is_still_a_constant(x):
    return [NAMES[i % 3] + LETTERS[i % 2] for i in range(len(x))]


@cases
def catches_a_missing_key(x):
    total = 0.0
    for i in range(len(x)):
        try:
            total += PRICES[i] * x[i, 0]
        except KeyError:
            total -= 1
    return total


@cases
def calls_a_function(x):
    return [np.sin, np.cos, lambda v: v * v][np.argmax(x[0])](x[1])


@cases
def fills_clusters(x):
    clusters = [[] for _ in range(3)]
    for row in x:
        clusters[np.argmax(row)].append(row)
    return [np.sum(np.array(rows)) if len(rows) > 0 else 0.0 for rows in clusters]


@cases
def fills_a_dict_of_clusters(x):
    clusters = {k: [] for k in (2, 1, 0)}
    for row in x[:5]:
        clusters[np.argmax(row)].append(row[0])
    return clusters


@cases
def counts_in_a_table(x):
    table = [[0] * 3 for _ in range(3)]
    for row in x:
        table[np.argmax(row)][np.argmin(row)] += 1
    table[np.argmax(x[0])][1] = -1
    return table


@cases
def writes_into_an_attribute(x):
    experts = [Expert(0.5), Expert(-1.0), Expert(2.0)]
    experts[np.argmax(x[0])].w[1] = x[1, 0]
    experts[np.argmax(x[1])].w *= x[2]
    return [expert.w for expert in experts], experts[np.argmax(x[2])].w.sum()


@pytest.mark.parametrize("fn", cases)
def test_it_does_as_python_does(fn, capsys):
    native = C.jit(fn)
    for x in ROWS:
        want, shown = fn(x), capsys.readouterr().out
        assert_same(native(x), want)
        assert capsys.readouterr().out == shown
    assert len(native.builds) == 1


def test_only_the_expert_that_is_picked_is_called_and_changed():
    def routed(experts, x):
        total = 0.0
        for row in x:
            k = np.argmax(row)
            total += experts[k].forward(row)
            experts[k].load += row[k]
        return total

    experts, x = [Expert(0.5), Expert(-1.0), Expert(2.0)], ROWS[0]
    plain = copy.deepcopy(experts)
    total, gradient = C.value_and_grad(routed)(experts, x)
    assert_same(total, routed(plain, x))
    for k, (got, want) in enumerate(zip(experts, plain)):
        rows = x[np.argmax(x, axis=1) == k]
        assert got.calls == len(rows) and np.isclose(got.load, want.load)
        assert_same(gradient[k].w, (1 - np.tanh(rows @ want.w) ** 2) @ rows)


@pytest.mark.parametrize(
    "fn, words",
    [
        (lambda x: PRICES[np.argmax(x) + 3], "the key 5 is not in this dict"),
        (lambda x: print(NAMES[np.argmax(x) + 1]), "the index 3 is out of range"),
        (lambda x: NAMES[np.argmax(x)], "known only at run time"),
        (lambda x: {"owl": 1.0}[NAMES[np.argmax(x)]], "known only at run time"),
        (lambda x: [Expert(1.0), Expert(2.0), None][np.argmax(x)].w, "None"),
    ],
)
def test_refusals(fn, words):
    assert words in refusal(fn, np.arange(3.0))
