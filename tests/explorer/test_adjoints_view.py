"""The data behind the Adjoints view, against derivatives that are known by hand."""

import json

import numpy as np
import programs
import pytest
from browser.examples import chain
from checking.examples import power, scalar

import compiler as C
from explorer.session import open_session
from explorer.views import adjoints, snapshot
from explorer.views.adjoints import frames, replay
from explorer.views.adjoints.summaries import size_of, summarise
from explorer.views.view import plain

rng = np.random.default_rng(0)


def walk(fn, *args, mode="reverse", along=0):
    return with_cards(open_session(fn, args), mode, along, ())


def with_cards(session, *params):
    """A walk in which each step has its card, with the card's texts and numbers filled in."""
    data = adjoints.walk(session, *params)
    for first in range(0, len(data["steps"]), data["page"]):
        page = adjoints.page(session, *params, first // data["page"])
        for step, card in zip(data["steps"][first:], page["cards"]):
            step.update(card, **{key: page["texts"][card[key]] for key in ("loops", "source")})
            step["tiles"] = [numbers(page, n) for _, n, _ in card["tiles"] if n is not None]
    return data


def steps(data, kind):
    return [step for step in data["steps"] if step["kind"] == kind]


def numbers(data, index):
    summary = data["shelf"][index]
    return summary.get("value", summary.get("cells", summary))


def history(data, name, frame=0):
    """Each value that a derivative takes in the walk, and whether that is its last."""
    sets = (item for step in data["steps"] for item in step["sets"])
    return [(numbers(data, n), final) for f, key, n, final in sets if (f, key) == (frame, name)]


def decay(x, rate):
    for _ in range(40):
        x = x * rate
    return x


def test_a_rule_is_shown_as_a_formula_and_as_numbers():
    data = walk(scalar, 2, 5)
    (step,) = [s for s in steps(data, "rule") if s["line"] == "t2 = np.sin(y)"]
    assert step["formula"] == ("y_adjoint", "t2_adjoint * np.cos(y)")
    assert step["numbers"] == "(-1) * np.cos(5) = -0.2837"
    assert "np.cos" in step["source"]


def test_a_fan_out_is_accumulated_in_a_step_of_its_own():
    data = walk(scalar, 2, 5)
    assert [s["numbers"] for s in steps(data, "accumulate")][-1] == "5 + 0.5 = 5.5"
    assert history(data, "x") == [(5, False), (5.5, True)]


def test_each_operand_of_a_square_gets_a_step():
    data = walk(lambda x: x * x, 3.0)
    assert history(data, "x") == [(3, False), (6, True)]


def test_a_broadcast_is_undone_in_a_step_of_its_own():
    x = np.arange(6.0).reshape(3, 2)
    data = walk(lambda b: np.sum(x * (x + b)), np.zeros(2))
    (step,) = steps(data, "unbroadcast")
    assert (step["entry"], step["numbers"]) == ("At [1]:", "1 + 3 + 5 = 9")
    assert history(data, "b") == [([6, 9], True)]


def test_an_entry_of_a_matrix_product_is_worked_out():
    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    data = walk(lambda w, x: np.sum(x @ w), np.eye(2), x)
    (step,) = [s for s in steps(data, "rule") if s["target"] == "w"]
    assert (step["formula"][1], step["numbers"]) == ("x.T @ t0_adjoint", "2 * 1 + 4 * 1 = 6")


def test_an_unused_input_gets_a_zero_and_a_constant_gets_nothing():
    data = walk(lambda x, unused, n: x * n, 2.0, 3.0, np.int64(4))
    assert history(data, "unused") == [(0, True)] and len(steps(data, "zero")) == 1
    assert history(data, "n") == []


def test_the_walk_goes_through_every_level_of_a_recursion():
    data = walk(lambda x, n: power(x, n), 2.0, np.int64(3))
    calls = [i for i, frame in enumerate(data["frames"]) if frame["isCall"]][1:]
    assert [data["frames"][i]["title"] for i in calls] == [f"power(2, {n})" for n in (3, 2, 1, 0)]
    # Each level's x gets n * x ** (n - 1), times the factors of the levels above.
    assert [history(data, "x", i)[-1][0] for i in calls[:3]] == [12, 8, 4]
    first = steps(data, "call")[0]
    assert data["steps"][first["end"] - 1]["kind"] == "return" and "`x`" in first["tape"]


def test_a_long_loop_shows_its_ends_and_any_trip_that_is_asked_for():
    session = open_session(decay, (1.0, 0.5))
    data = with_cards(session, "reverse", 0, ())
    titles = [s["title"] for s in data["steps"] if s["kind"] in ("trip", "skip")]
    trips = [f"Trip {n} of 40" for n in (40, 39, 38, 2, 1)]
    assert titles == [*trips[:3], "Trips 37 to 3", *trips[3:]]
    assert history(data, "rate")[-1] == (40 * 0.5**39, True)
    assert steps(data, "loop")[0]["tape"] == "Each trip saved `x_1` on the tape: 8 bytes."

    skipped = steps(data, "skip")[0]["skipped"]
    pinned = with_cards(session, "reverse", 0, [[skipped["binding"], 19]])
    step = pinned["steps"][pinned["pinned"] - 1]
    assert step["title"] == "Trip 20 of 40" and step["tiles"][0] == 0.5**20


def test_a_while_loop_with_a_branch_takes_the_side_of_each_trip():
    def positive_squares(x, n):
        total, i = 0.0, np.int64(0)
        while i < n:
            if x[i] > 0:
                total = total + x[i] * x[i]
            i = i + 1
        return total

    data = walk(positive_squares, np.array([1.0, 2.0, -3.0]), np.int64(3))
    assert [s["title"].split("`")[1] for s in steps(data, "branch")] == ["else", "then", "then"]
    assert history(data, "x")[-1] == ([2, 4, 0], True)


def test_a_deep_recursion_is_cut_short_and_still_ends_right():
    data = walk(lambda x, n: power(x, n), 1.0, np.int64(1500))
    assert len(data["steps"]) < 200 and history(data, "x")[-1] == (1500, True)
    assert any("left out" in step["text"] for step in steps(data, "call"))


@pytest.mark.parametrize("along, want", [(0, 5.5), (1, 2 - np.cos(5))])
def test_forward_mode_goes_along_one_input(along, want):
    data = walk(scalar, 2, 5, mode="forward", along=along)
    assert data["directions"] == ["x", "y"]
    assert history(data, "out")[-1] == (pytest.approx(want), True)
    assert ("t2_tangent", "y_tangent * np.cos(y)") in [s["formula"] for s in steps(data, "rule")]


def test_forward_mode_goes_through_loops_and_calls():
    assert history(walk(decay, 1.0, 0.5, mode="forward"), "x_1")[-1][0] == 0.5**40
    data = walk(lambda x, n: power(x, n), 2.0, np.int64(3), mode="forward")
    assert [s["numbers"] for s in steps(data, "accumulate")][-1] == "4 + 8 = 12"


@C.kernel
def correlate(x, w):
    size = (x.shape[0] - w.shape[0]) // 2 + 1
    return C.compute((size,), lambda i: C.reduce_sum(w.shape[0], lambda k: x[2 * i + k] * w[k]))


def test_the_loops_of_a_derived_kernel_run_and_give_its_gradient():
    def f(x, w):
        return np.sum(correlate(x, w))

    x, w = rng.normal(size=9), rng.normal(size=3)
    data = walk(f, x, w)
    code = steps(data, "call")[0]["loops"]
    assert "w_adjoint[i] += out_adjoint[j] * x[2 * j + i]" in code
    scope = {"x": x, "w": w, "out_adjoint": np.ones(4)}
    exec(code, scope := {**scope, "x_adjoint": np.empty(9), "w_adjoint": np.empty(3)})
    for name, want in zip(("x_adjoint", "w_adjoint"), C.grad(f, (0, 1))(x, w)):
        np.testing.assert_allclose(scope[name], want)


def test_a_registered_rule_is_named_and_written_in_the_callers_names():
    C.register_gradient("halved")(lambda g, a: [C.compute(a.shape, lambda i: g[i] / 2)])
    half = C.function(lambda a: a / 2).with_gradient("halved")
    data = walk(lambda x: np.sum(half(x)), np.ones(3))
    step = steps(data, "rule")[-1]
    assert "`halved`" in step["text"]
    assert step["loops"] == "for i in range(3):\n    x_adjoint[i] = t0_adjoint[i] / 2"


def late_overflow(x):
    for _ in range(30):
        x = x * x
    return x


def test_a_module_that_has_tapes_of_its_own_can_be_walked():
    adjoint = C.passes.Gradient()(C.capture(lambda x, n: power(x, n), 2.0, np.int64(3)))
    data = walk(adjoint, 2.0, np.int64(3))
    a, (b,) = open_session(adjoint, (2.0, np.int64(3))).cotangent
    assert history(data, "x")[-1] == (pytest.approx(a * 12 + b * 12), True)


OPENING = {"views": ["adjoints"], "view": "adjoints", "stage": 0, "mode": "reverse"}


def test_a_long_walk_opens_with_its_first_cards_and_has_the_others_on_demand():
    session = open_session(chain(60), (np.ones(2),))
    opening = json.loads(snapshot(session, OPENING))["answers"]
    assert sum(key.startswith("adjoints.page") for key in opening) == 1
    data = with_cards(session, "reverse", 0, ())
    assert len(data["steps"]) > data["page"] and data["steps"][-1]["title"] == "The gradient"


def test_a_sweep_with_too_many_steps_is_not_run(monkeypatch):
    monkeypatch.setattr(replay, "MOST_STEPS", 20)
    monkeypatch.delattr(replay, "trace")
    data = adjoints.walk(open_session(chain(10), (np.ones(2),)), "reverse", 0, ())
    assert "a walk holds 20 at most" in data["absent"]


def test_an_endless_loop_is_given_up_once_and_the_picture_has_the_plain_graph(monkeypatch):
    def endless(x):
        while x > 0:
            x = np.sqrt(x + 1)
        return x

    monkeypatch.setattr(frames, "SECONDS", 0.05)
    session = open_session(endless, (1.0,))
    assert "Try smaller inputs or fewer trips" in snapshot(session, OPENING)
    monkeypatch.delattr(replay, "trace")
    assert "sqrt" in adjoints.VIEW.picture(session, OPENING)


def test_the_saved_picture_has_the_numbers():
    svg = adjoints.VIEW.picture(open_session(scalar, (2, 5)), {"mode": "reverse"})
    assert "← 5.5<" in svg and "← 1.72<" in svg


TROUBLES = {
    "leak": (lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)), [4, -1], "leak", "np.sqrt(x)"),
    "value": (lambda x: np.sum(np.log(x) * 2), [4, -1], "value", "np.log(x)"),
    "slope": (lambda x: np.sum(2 * np.sqrt(x)), [4, 0], "slope", "np.sqrt(x)"),
    "behind_a_harmless_one": (
        lambda x: np.sum(np.where(x > 0, x, 0 * np.log(C.stop_gradient(-x))) + np.exp(x)),
        [800, -1],
        "value",
        "np.exp(x)",
    ),
    "in_a_trip_that_is_usually_left_out": (late_overflow, 2, "value", "x * x"),
}


@pytest.mark.parametrize("name", TROUBLES)
def test_the_first_nan_is_found_and_has_a_step(name):
    fn, x, kind, culprit = TROUBLES[name]
    data = walk(fn, np.array(x, float))
    trouble = data["trouble"]
    assert trouble["kind"] == kind and f"`{culprit}`" in trouble["headline"]
    step = data["steps"][trouble["position"] - 1]
    assert step["subjects"] == trouble["subjects"] and not trouble["harmless"]
    if fn is late_overflow:  # 2 ** 2 ** 10 is the first that is too large
        assert data["frames"][step["frame"]]["title"] == "trip 10"


def test_a_mask_of_minus_infinity_is_no_trouble():
    assert (
        walk(lambda x: np.sum(np.exp(np.where(x > 0, x, -np.inf))), np.arange(2.0))["trouble"]
        is None
    )


def test_the_table_pairs_each_binding_with_its_adjoint():
    data = adjoints.table(open_session(scalar, (2, 5)), "reverse", 0)
    (row,) = [r for r in data["functions"][0]["rows"] if r["forward"] == "t2 = np.sin(y)"]
    (result,) = row["results"]
    assert "np.cos(y)" in row["derived"]
    assert (numbers(data, result["value"]), numbers(data, result["derivative"])) == (np.sin(5), -1)


@pytest.mark.parametrize("rate, word", [(0.5, "vanishes"), (2.0, "explodes"), (1.0, None)])
def test_sizes_follow_a_loop_through_all_its_trips(rate, word):
    data = adjoints.sizes(open_session(decay, (1.0, rate)))
    assert data["loops"][0]["lines"][0]["points"] == [[t, rate ** (40 - t)] for t in range(1, 41)]
    assert (
        [word in finding["text"] for finding in data["findings"]] == [True] * bool(word)
        if word
        else not data["findings"]
    )


def test_sizes_are_given_for_each_layer():
    def deep(x):
        for _ in range(5):
            x = x / 10
        return np.sum(x)

    data = adjoints.sizes(open_session(deep, (np.ones(3),)))
    sizes = [row["size"] for row in data["groups"][0]["rows"]]
    assert sizes[:5] == pytest.approx([1e-4, 1e-3, 1e-2, 0.1, 1])
    assert "vanishes" in data["findings"][0]["text"]


def test_a_summary_is_small_and_keeps_spikes_and_nans():
    x = np.zeros((2000, 500))
    x[1234, 77], x[5, 5] = -9, np.nan
    summary = summarise(x, 256)
    assert len(summary["cells"]) <= 256 and (summary["low"], summary["broken"]) == (-9, "1 NaN")
    assert -9 in summary["cells"] and np.isnan(summary["cells"][0])
    kinds = [
        summarise(np.ones(shape), 256)["kind"] for shape in [(), (3,), (2, 3), (2, 2, 2), (0,)]
    ]
    assert kinds == ["number", "bars", "map", "map", "text"]
    assert size_of(np.full(4, 1e300)) == 1e300


GROUPS = ["core", "structure", "breadth", "mutation", "control", "models"]
SAMPLES = [
    pytest.param(
        p, id=p.name, marks=[pytest.mark.exhaustive] * (group not in ("structure", "control"))
    )
    for group in GROUPS
    for p in getattr(programs, group)
]


@pytest.mark.parametrize("program", SAMPLES)
def test_the_steps_of_a_sample_program_add_up_to_its_gradient(program):
    session = open_session(program.fn, program.inputs(), program.wrt)
    requests = {request.__name__: request for request in adjoints.VIEW.requests}
    for name, params in adjoints.VIEW.exported(session):
        answer = requests[name.partition(".")[2]](session, **params)
        json.dumps(plain(answer), allow_nan=False)
        if name == "adjoints.walk" and params["mode"] == "reverse":
            # The last step sets the true gradient, wherever the walk has arrived at another.
            corrected = [numbers(answer, n) for _, _, n, _ in answer["steps"][-1]["sets"]]
            assert not any(map(np.any, corrected))
