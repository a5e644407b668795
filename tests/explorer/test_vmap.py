"""`vmap` in the explorer: a loop over the examples, and the pass that takes it away."""

import json
import re

import numpy as np
import pytest
from batching.looped import PROGRAMS, W, X, looped, loops_in
from oracle import assert_same

import compiler as C
from explorer import explore
from explorer.model import commands
from explorer.model.session import open_session
from explorer.views import passes

AXES = (None, 0)


def energy(w, x):
    h = np.tanh(x @ w)
    return np.sum(h**2)


def halved(w, x):
    h = x @ w
    while np.max(np.abs(h)) > 0.1:
        h = h / 2
    return h


@C.vmap
def doubled(x):
    y = 2 * x
    return y


def lines(picture, side):
    cells = (row.get("opened", row["cells"])[side] for row in picture["rows"])
    return [(x["text"], x.get("note")) for cell in cells for x in cell.get("lines", ())]


def test_it_opens_on_the_pass_between_the_loop_and_the_batch():
    shown = explore(C.vmap(energy, AXES), W, X)
    source, batched, *_ = shown.history
    assert (shown.stage, batched.name) == (1, "Vmap")
    assert (loops_in(source.after), loops_in(batched.after)) == (1, 0)
    picture = passes.stage(shown.session, 1)["picture"]
    assert ("h = tanh(x_i @ w)", "f64[3]") in lines(picture, 0)
    assert ("h = tanh(x @ w)", "f64[4, 3]") in lines(picture, 1)
    loop = [cell["head"] for cell in picture["rows"][0]["cells"]]
    assert loop == ["for example in range(4):", "the whole batch at once"]
    later = passes.stage(shown.session, 3)["picture"]
    assert "for example" not in json.dumps([row["cells"] for row in later["rows"]])


def test_a_step_shows_an_example_before_and_only_the_batch_after():
    cards = passes.steps(open_session(C.vmap(energy, AXES), (W, X)), 1, 0)["steps"]
    (card,) = (card for card in cards if card["rule"] == "one_larger_product")
    before, after = (json.dumps(graph["nodes"]) for graph in card["graphs"])
    assert "f64[3]" in before and "f64[4, 3]" in after and "f64[3]" not in after


def test_it_says_why_something_stays_in_a_loop():
    (refusal,) = passes.stage(open_session(C.vmap(halved, AXES), (W, X)), 1)["refusals"]
    assert refusal["reason"] == "each example takes its own number of iterations"


def test_what_stays_in_a_loop_stays_with_its_statement():
    picture = passes.stage(open_session(C.vmap(halved, AXES), (W, X)), 1)["picture"]
    (row,) = (row for row in picture["rows"] if row["cells"][0]["head"] == "h = h / 2")
    assert lines({"rows": [row]}, 1) == [("h = h / 2", "for each example")]


def test_a_gradient_inside_is_drawn_as_its_own_statements():
    picture = passes.stage(open_session(C.vmap(C.grad(energy), AXES), (W, X)), 1)["picture"]
    heads = [row["cells"][0] for row in picture["rows"]]
    assert any(cell["head"].startswith("w_adjoint = ") for cell in heads)
    assert not any(cell["lead"] for cell in heads)


def test_with_wrt_the_batched_program_is_differentiated():
    session = open_session(C.vmap(energy, AXES), (W, X), "w")
    assert session.program.names[1] == "Gradient" and not loops_in(session.source)


def test_an_edit_and_a_symbolic_batch_keep_the_loop():
    edited = commands.edit(open_session(doubled, (X,)), "@C.vmap\ndef doubled(x):\n    return -x\n")
    session = commands.toggle_axis(edited, "x", 0)
    assert [loops_in(stage.after) for stage in session.history[:2]] == [1, 0]
    assert_same(C.evaluate(session.history[1].after, X[:2]), -X[:2])


@pytest.mark.parametrize("fn", PROGRAMS, ids=lambda fn: fn.__name__)
def test_every_step_of_every_program_is_drawn(fn):
    session = open_session(C.vmap(fn, AXES), (W, X))
    stage = session.program.stage(1)
    assert_same(C.evaluate(stage.after, W, X), looped(fn, AXES)(W, X))
    data = passes.stage(session, 1)
    assert not re.search(r"\bt\d+", json.dumps([data["picture"], data["refusals"]]))
    assert len(passes.steps(session, 1, 0)["steps"]) == min(len(stage.rewrites), data["page"])
