"""The Run view and the pictures of Schedule and PlanMemory, as the data that they draw."""

import json
import re
import threading
import time

import numpy as np
import pytest
from browser import examples

import compiler as C
from explorer.model import commands
from explorer.model.session import open_session
from explorer.views import run, shell
from explorer.views.run import results, timing


@pytest.fixture(scope="module")
def network():
    return open_session(examples.network, examples.network_inputs())


def subjects_of_line(session, text):
    lines = [line for source in shell.state(session)["sources"] for line in source["lines"]]
    return set(next(line for line in lines if text in line["text"])["subjects"])


def kernel_named(session, name):
    return next(k for k in run.kernels(session)["kernels"] if name in k["name"].split(", "))


def text_of(code):
    return "\n".join(line["text"] for line in code["lines"])


def every_node(nodes):
    return [each for node in nodes for each in (node, *every_node(node.get("body", [])))]


@pytest.mark.parametrize("form", ["loops", "llvm", "assembly", "aarch64"])
def test_machine_code_leads_back_to_the_source(network, form):
    chosen = subjects_of_line(network, "np.tanh")
    lines = run.code(network, kernel_named(network, "hidden")["id"], form)["lines"]
    assert any(chosen & set(line.get("subjects", ())) for line in lines)


def test_no_array_goes_by_the_compilers_name(network):
    stage = network.program.names.index("Schedule")
    shown = [run.kernels(network), run.buffers(network), run.nests(network, stage)["kernels"]]
    assert re.findall(r"\b[tu]\d+\w*", json.dumps(shown, ensure_ascii=False)) == []


def test_a_kernel_does_not_claim_the_product_that_was_cut_from_it(network):
    hidden = kernel_named(network, "hidden")
    loops = text_of(run.code(network, hidden["id"], "loops"))
    assert "w1" not in hidden["formula"] + loops and "x @ w" in loops


def test_a_run_gives_our_results_beside_numpys():
    args = examples.regression_inputs()
    found = run.measure(open_session(examples.regression, args, wrt="w"))
    value, gradient = found["results"]
    assert value["ours"] == value["numpy"] == f"{examples.regression(*args):.6g}"
    assert (gradient["name"], gradient["shape"]) == ("∂/∂w", "3") and gradient["gap"] < 1e-12
    assert found["agreement"] == "good" and found["speedup"] and found["kernels"]


def test_a_result_that_differs_from_numpys_is_reported(monkeypatch):
    monkeypatch.setattr(results, "under_numpy", lambda module: lambda x: 7.0)
    found = run.measure(open_session(lambda x: x + 1, (1.0,), wrt=()))
    assert found["agreement"] == "bad" and found["results"][0]["gap"] == 5


def test_no_result_is_dropped_in_silence(monkeypatch):
    session = open_session(lambda x: [x * k for k in range(30)], (1.0,), wrt=())
    assert [row["ours"] for row in run.measure(session)["results"]] == list(map(str, range(30)))
    monkeypatch.setattr(results, "MOST_RESULTS", 28)
    assert run.measure(session)["more"] == 2


def test_a_run_that_numpy_cannot_make_still_has_its_result():
    found = run.measure(open_session(examples.recursion, (1.0, np.int64(2000))))
    assert found["results"][1]["ours"] == "2001" and "RecursionError" in found["no_numpy"]


def halving(x, rate):
    while x > 1:
        x = x * rate
    return x


def finished(session, outcome, stop=False):
    while "running" in outcome:
        outcome = run.wait(session, stop)
    return outcome


@pytest.mark.parametrize("wrt", [(), "x"])
def test_an_endless_run_ends_at_its_limit_or_when_it_is_stopped(wrt):
    session = open_session(halving, (8.0, 0.5), wrt)
    assert finished(session, run.start(session))["results"][0]["ours"] == "1"
    threads = threading.active_count()
    endless = commands.set_scalar(session, "rate", 1.0)
    assert finished(endless, run.start(endless, limit=0.1)) == {"stopped": 0.1}
    assert finished(endless, run.start(endless, limit=600), stop=True) == {"stopped": None}
    run.start(endless, limit=600)
    assert "results" in finished(session, run.start(session))  # A new run stops the last.
    while threading.active_count() > threads:
        time.sleep(0.01)


def test_a_disturbed_race_gives_a_range_and_a_quiet_one_a_figure():
    quiet, disturbed = {"native": 1.0, "numpy": 35.0}, {"native": 1.0, "numpy": 410.0}
    assert timing.comparison([quiet, {"native": 1.1, "numpy": 36.0}])["speedup"] == [35]
    assert timing.comparison([quiet, disturbed])["speedup"] == [35, 410]
    assert timing.comparison([quiet, disturbed])["times"] == quiet


def test_time_spent_off_the_processor_is_not_counted():
    assert timing._turn(lambda: time.sleep(0.3)) < 0.2


def test_the_memory_plan_shows_reuse_and_what_the_backward_sweep_keeps_alive():
    def chain(x, w):
        a = np.tanh(x @ w)
        b = np.tanh(a @ w)
        c = np.tanh(b @ w)
        return c @ w

    (chart,) = run.buffers(open_session(chain, [np.ones((8, 8))] * 2, wrt=()))["charts"]
    inside = [buffer["arrays"] for buffer in chart["buffers"] if buffer["kind"] == "workspace"]
    lives = [[(x["name"], x["first"], x["last"], x["reads"]) for x in arrays] for arrays in inside]
    assert lives == [[("a", 0, 1, [1]), ("c", 2, 3, [3])], [("b", 1, 2, [2])]]

    (chart,) = run.buffers(open_session(chain, [np.ones((8, 8))] * 2))["charts"]
    a = next(x for buffer in chart["buffers"] for x in buffer["arrays"] if x["name"] == "a")
    assert a["bytes"] == 512 and chart["events"][a["last"]]["adjoint"] and not a["adjoint"]


def test_each_step_of_schedule_shows_what_it_changed():
    session = open_session(lambda x: np.exp(x) * 2, [C.f32[2048, 512]], wrt=())
    stage = session.program.names.index("Schedule")
    found = run.nests(session, stage)
    rules = [rewrite.rule for rewrite in session.history[stage].rewrites]
    for rule, mark in (("use_vectors", "vectors"), ("use_threads", "threads")):
        step = found["steps"][rules.index(rule)]
        before, after = (
            {
                kind
                for node in every_node(found["nests"][step[side]])
                for kind, *_ in node.get("marks", [])
            }
            for side in ("before", "after")
        )
        assert after - before == {mark} and step["kernel"] == 0


@pytest.mark.parametrize("turned", [False, True])
def test_a_tiled_product_shows_its_tiles(turned):
    def product(a, b):
        return (a.T if turned else a) @ b

    session = open_session(product, [np.ones((300, 300)), np.ones((300, 70))], wrt=())
    (kernel,) = run.kernels(session)["kernels"]
    (node,) = run.code(session, kernel["id"], "scheduled")["nest"]
    assert node["tiles"]["arrays"][:2] == ["a.T" if turned else "a", "b"]
    rows, columns, depth = node["tiles"]["tile"]
    assert node["tiles"]["sizes"] == (300, 70, 300) and 1 < rows * columns <= 256 and depth < 300


def test_binding_specialises_the_code():
    session = open_session(examples.regression, examples.regression_inputs())
    session = commands.resize(commands.toggle_axis(session, "x", 0), "n", 37)
    general, bound = (text_of(run.code(session, None, "loops", bound)) for bound in (False, True))
    assert "37" not in general and "37" in bound
    assert set(run.measure(session, bound=True)["times"]) == {"native", "bound", "numpy"}


def test_bound_code_is_that_of_the_same_kernel():
    def f(x, b, w, c):
        return np.sum((np.tanh(x + b) @ w + c) ** 2)

    args = np.ones((8, 5)), np.ones(5), np.ones((5, 6)), np.ones(6)
    session = commands.toggle_axis(open_session(f, args, wrt=("b", "c")), "x", 0)
    kernels = [
        k for k in run.kernels(session)["kernels"] if re.search(r"\b[bc]_adjoint", k["name"])
    ]
    assert len(kernels) >= 2
    for kernel in kernels:
        bound = text_of(run.code(session, kernel["id"], "loops", bound=True))
        for name in re.findall(r"\b[bc]_adjoint", kernel["name"]):
            assert re.search(rf"{name}(\[.*\])? \+?= ", bound)


def test_a_reason_that_rests_on_a_guess_says_so():
    session = open_session(lambda a, b: a @ b, [C.f64[4, "n"], C.f64["n", 6]], wrt=())
    reasons = [refusal.reason for stage in session.history for refusal in stage.refusals]
    assert any("4 × n × 6" in reason and "guessing that n = 128" in reason for reason in reasons)


def test_a_forward_array_stays_forward_in_a_kernel_that_serves_both_sweeps():
    def attention(z, v):
        e = np.exp(z - z.max(axis=-1, keepdims=True))
        weights = e / e.sum(axis=-1, keepdims=True)
        return np.sum((weights @ v) ** 2)

    (chart,) = run.buffers(open_session(attention, [np.ones((32, 32))] * 2))["charts"]
    sides = {x["name"]: x["adjoint"] for buffer in chart["buffers"] for x in buffer["arrays"]}
    assert not sides["weights"] and sides["z_adjoint"]


def test_a_program_with_no_kernel_shows_its_scalar_code_at_schedule():
    session = open_session(examples.pendulum, [1.0, 0.0])
    nodes = run.nests(session, session.program.names.index("Schedule"))["scalars"]
    lines = [x["text"] for node in nodes for x in (node, *node.get("body", []))]
    assert sum(line.startswith("for ") for line in lines) == 2
    assert not re.search(r"\bt\d+\b", "\n".join(lines))


def test_a_copy_in_the_memory_plan_is_called_by_what_it_copies():
    def cell(h, xs):
        for x in xs:
            h = np.tanh(h @ x)
        return np.sum(h)

    (chart,) = run.buffers(open_session(cell, [np.ones(4), np.ones((40, 4, 4))]))["charts"]
    names = [x["name"] for buffer in chart["buffers"] for x in buffer["arrays"]]
    assert "copy of h" in names and not [name for name in names if name.startswith("xs #")]
