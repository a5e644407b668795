"""The data behind the shell, the Passes view and the Run view."""

import json

import numpy as np
import pytest
from browser import examples

import compiler as C
from explorer.model.session import open_session
from explorer.views import VIEWS, answers, passes, shell, snapshot
from explorer.views.comparison import compare, verdict
from explorer.views.view import OPTIONAL


@pytest.fixture(scope="module")
def network():
    return open_session(examples.network, examples.network_inputs(16), wrt="params")


def index_of(session, name):
    return [stage.name for stage in session.history].index(name)


def subjects_of_line(session, text):
    lines = [line for source in shell.state(session)["sources"] for line in source["lines"]]
    return set(next(line for line in lines if text in line["text"])["subjects"])


def test_a_source_line_can_be_followed_through_every_stage(network):
    chosen = subjects_of_line(network, "np.tanh")
    for index in range(len(network.history)):
        lines = passes.listing(network, index)
        lit = [line["text"] for line in lines if chosen & set(line.get("subjects", ()))]
        assert any("tanh" in text for text in lit), network.history[index].name
        assert not any("np.log(" in text for text in lit), network.history[index].name


def test_a_subject_knows_its_span_and_its_forward_binding():
    state = shell.state(open_session(examples.scalar, (2.0, 5.0)))
    id_, product = next((k, x) for k, x in state["subjects"].items() if x["name"] == "c")
    source, number, start, end = product["span"]
    (line,) = (x for x in state["sources"][source]["lines"] if x["number"] == number)
    assert line["text"][start:end] == "a * b"
    assert any(subject.get("forward") == id_ for subject in state["subjects"].values())


def test_a_rewrite_has_its_name_its_identity_and_its_source():
    rule = examples.cancel_log_of_exp
    session = open_session(examples.round_trip, [np.ones(3)], rules=[rule])
    stage = passes.steps(session, index_of(session, "Simplify"), 0)
    (card,) = (card for card in stage["steps"] if card["rule"] == "cancel_log_of_exp")
    assert card["identity"] == "log(exp(a))  →  a"
    assert "case (ops.exp, a):" in stage["codes"][card["code"]]
    assert [x["full"] for x in card["graphs"][0]["nodes"][:2]] == ["exp(x)", "log(exp(x))"]


def test_idle_passes_and_refusals(network):
    idle = {chip["name"]: chip["idle"] for chip in passes.strip(network)["chips"]}
    assert idle["CSE"] and not idle["Fuse"] and not idle["Source"]
    refusals = passes.stage(network, index_of(network, "Fuse"))["refusals"]
    assert refusals and all(refusal["reason"] and refusal["subjects"] for refusal in refusals)


def test_every_built_in_pass_keeps_the_result(network):
    assert {verdict(network, i)["kind"] for i in range(len(network.history))} == {"good"}


def test_an_unsound_rule_is_caught():
    example = np.array([1.0, 1000.0])  # exp overflows
    session = open_session(examples.round_trip, [example], rules=[examples.cancel_log_of_exp])
    with np.errstate(all="ignore"):
        found = verdict(session, index_of(session, "Simplify"))
    assert found == {"kind": "bad", "text": "results changed: inf became 1001.0"}


def test_an_endless_loop_is_not_waited_for(monkeypatch):
    def endless(x):
        while x > 0:
            x = x + 1
        return x

    monkeypatch.setattr("explorer.model.session.PATIENCE", 0.05)
    session = open_session(endless, [1.0])
    assert verdict(session, index_of(session, "PlanMemory"))["text"] == "not compared"


def test_rounding_is_told_from_a_change():
    assert compare((1.0, np.nan), (1.0, np.nan))["text"] == "results unchanged"
    assert "rounding" in compare((1.0, 1e-17), (1.0, -1e-17))["text"]
    assert compare(1.0, 1.00001)["kind"] == "bad"
    assert compare((1e6, 1e-3), (1e6, 2e-3))["kind"] == "bad"
    assert compare(np.int64(10**12), np.int64(10**12 + 1))["kind"] == "bad"


def test_a_pass_that_fails_leaves_the_stages_before_it():
    def broken(module):
        raise ValueError("not today")

    session = open_session(examples.scalar, (2.0, 5.0), passes=[C.passes.CSE(), broken, ...])
    assert passes.strip(session, wait=False)["failure"] == "broken failed. ValueError: not today"
    assert [stage.name for stage in session.history] == ["Source", "Gradient", "CSE"]


def test_a_program_is_painted_before_it_is_lowered():
    session = open_session(examples.scalar, (2.0, 5.0))
    early = passes.strip(session, wait=False)
    known = [chip["name"] for chip in early["chips"] if "idle" in chip]
    assert known[-1] == "DCE" and not early["whole"]
    assert not session.program.has_run(session.program.names.index("Legalize"))
    assert passes.strip(session) == passes.strip(session, wait=False) != early


def test_a_large_program_is_painted_before_its_passes_run():
    ran = []

    def watch(module):
        ran.append(module)
        return module

    session = open_session(examples.chain(120), [np.ones(2)], passes=[watch])
    snapshot(session, {"views": ["passes"], "view": "passes", "stage": 1, "mode": "reverse"})
    assert not ran
    assert passes.strip(session)["chips"][-1]["idle"] and len(ran) == 1


@pytest.mark.parametrize(
    "given, span",
    [(0.5, (-2, 2, 0.01)), (1e-6, (1e-7, 1e-5, 1e-7)), (np.uint8(200), (0, 255, 1))],
)
def test_a_slider_suits_its_number(given, span):
    _, row = shell.state(open_session(lambda x, k: x * k, (1.0, given)))["inputs"]
    assert row["range"] == pytest.approx(span)


@pytest.mark.parametrize("view", ["passes", "run"])
@pytest.mark.parametrize(
    "fn, args",
    [
        (examples.scalar, (2, 5)),
        (examples.recursion, (1.5, np.int64(3))),
        (examples.pendulum, (1.0, 0.0)),
        (examples.branch, (C.f32["n"],)),
        (lambda x: x, (np.ones(2),)),
        (lambda k: np.arange(k) * 2, (4,)),
        (lambda x: {"big": x[x > 0], "count": 3}, (np.array([1.0, -1.0]),)),
    ],
)
def test_every_question_of_a_page_has_an_answer(view, fn, args):
    session = open_session(fn, args)
    questions = [question for question in VIEWS[view].exported(session) if question != OPTIONAL]
    found = answers(session, lambda: questions)
    assert [answer["error"]["trace"] for answer in found.values() if "error" in answer] == []
    assert json.dumps(found, allow_nan=False)
