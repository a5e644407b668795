"""What statements and kernels cost, and LLVM's passes, as the data that the views draw."""

import numpy as np
import pytest

import compiler as C
from compiler.backend import inspection
from explorer import explore
from explorer.model import commands
from explorer.model.session import open_session
from explorer.views import answer, run, shell

N, M, K = 48, 40, 32


def layer(w, x):
    z = x @ w
    h = np.tanh(z)
    return np.sum(h * h)


def by_line(session, backward=False):
    """The operations and the bytes of each line that has some."""
    state, found = shell.state(session), run.costs(session)["subjects"]
    totals = {}
    for id_, (flops, bytes_, _) in found.items():
        subject = state["subjects"][id_]
        if ("forward" in subject) == backward:
            lines = state["sources"][0]["lines"]
            text = next(x["text"] for x in lines if x["number"] == subject["span"][1]).split()[0]
            totals[text] = totals.get(text, 0) + np.array([flops, bytes_])
    return {text: tuple(pair) for text, pair in totals.items()}


def test_each_statement_has_the_operations_and_bytes_derived_by_hand():
    session = open_session(layer, (np.ones((M, K)), np.ones((N, M))), wrt=())
    lines = by_line(session)
    # Three kernels. The product goes to memory and comes back, and so does `h`.
    assert lines["z"] == (2 * N * M * K, 8 * (N * M + M * K + 2 * N * K))
    assert (lines["h"], lines["return"]) == ((N * K, 8 * N * K), (2 * N * K, 8 * N * K))


def test_the_statements_add_up_to_the_kernels_and_the_backward_sweep_has_its_own():
    session = open_session(layer, (np.ones((M, K)), np.ones((N, M))), wrt="w")
    found = run.costs(session)
    assert by_line(session, backward=True)["z"][0] == 2 * N * M * K
    for position, name in enumerate(("flops", "bytes", "seconds")):
        total = sum(kernel[name] for kernel in found["kernels"].values())
        assert sum(x[position] for x in found["subjects"].values()) == pytest.approx(total)


def test_scalar_code_counts_each_iteration():
    def pendulum(angle, speed, steps):
        for _ in range(steps):
            speed = speed - 0.01 * np.sin(angle)
            angle = angle + speed
        return angle

    session = open_session(C.capture(pendulum, 1.0, 0.0, C.i64[()]), (1.0, 0.0, 70), wrt=())
    assert by_line(session) == {"speed": (3 * 70, 0), "angle": (70, 0)}


def test_costs_follow_a_slider():
    session = open_session(lambda x: x * x, (C.f32["n"],), wrt=())
    whole = run.costs(commands.resize(session, "n", 1000))["whole"]
    assert (whole["flops"], whole["bytes"], whole["roof"]["intensity"]) == (1000, 8000, 1 / 8)


def test_nothing_is_counted_until_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(inspection, "costs", lambda *_: pytest.fail("it was not asked for"))
    for view in ("passes", "run"):
        explore(np.sum, np.ones(3), view=view).close()


def test_an_endless_example_is_refused(monkeypatch):
    def endless(x):
        while x > 0:
            x = x + 1
        return x

    monkeypatch.setitem(run.costs.__globals__, "LIMIT", 0.2)
    error = answer(open_session(endless, (1.0,), wrt=()), "run.costs", {})["error"]
    assert "cannot be measured in 0.2 s" in error["message"]


def test_llvms_passes_are_diffs_that_lead_back_to_the_source():
    session = open_session(layer, (np.ones((M, K)), np.ones((N, M))), wrt=())
    product, rest, _ = (run.llvm(session, x["id"]) for x in run.kernels(session)["kernels"])
    assert "one call of a routine" in product["remark"]
    diffs = {each["name"]: each["diff"] for each in rest["passes"]}
    gone = [old for old, _, is_same in diffs["SROA"]["rows"] if old and not is_same]
    assert any("alloca" in line["text"] for line in gone)
    names = shell.state(session)["subjects"]
    first = [old for old, _, _ in next(filter(None, diffs.values()))["rows"] if old]
    call = next(line for line in first if "@tanh" in line["text"])  # It may be inlined later.
    assert [names[id_]["name"] for id_ in call["subjects"]] == ["h"]
    assert [row[1] for row in diffs["SimplifyCFG"]["rows"] if row[1]] == rest["last"]
