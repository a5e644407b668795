"""The data behind the Adjoints view, against derivatives that are known by hand."""

import json
import re

import numpy as np
import programs
import pytest
from browser import examples
from checking.examples import power, scalar
from walking import Walk, levels, numbers

import compiler as C
from compiler.tooling.sweeps import frames, size_of
from explorer.model.session import open_session
from explorer.views import adjoints, snapshot
from explorer.views.adjoints import replay
from explorer.views.adjoints.summaries import summarise
from explorer.views.view import OPTIONAL, plain

rng = np.random.default_rng(0)
BYTES = '"levels": "[^"]*"'


def decay(x, rate):
    for _ in range(40):
        x = x * rate
    return x


def test_the_rows_are_the_users_statements_and_each_opens_on_its_operations():
    walk = Walk(examples.regression, *examples.regression_inputs())
    inputs, error, result = walk.top()
    assert [walk.slots[k]["name"] for k in inputs["slots"]] == ["w", "x", "y", "rate"]
    assert error["code"] == "error = x @ w - y" and result["code"].startswith("return mean(")
    inside = [row["code"] for row in walk.rows if row["parent"] == walk.rows.index(error)]
    assert inside[0] == "x @ w" and [code[:8] for code in inside[1:]] == ["error = "]


def test_a_constant_stands_with_the_statement_that_reads_it():
    def f(z, labels):
        p = np.exp(z)
        return p[np.arange(len(labels)), labels].mean()

    walk = Walk(f, np.ones((2, 3)), np.array([0, 2]))
    assert [row["kind"] for row in walk.top()] == ["inputs", "statement", "statement"]


def test_a_rule_is_shown_as_a_formula_and_as_numbers():
    (move,) = [x for x in Walk(scalar, 2, 5).of_kind("rule") if "cos" in x["formula"]]
    assert move["formula"] == "y_adjoint = ⟦sin(y)⟧_adjoint * cos(y)"
    assert move["numbers"] == "(-1) * cos(5) = -0.2837"
    assert "np.cos" in move["source"]


def test_a_fan_out_is_accumulated_in_a_step_of_its_own():
    walk = Walk(scalar, 2, 5)
    assert walk.of_kind("accumulate")[-1]["numbers"] == "5 + 0.5 = 5.5"
    assert walk.history("x") == [5, 5.5]


def test_each_operand_of_a_square_gets_a_step():
    assert Walk(lambda x: x * x, 3.0).history("x") == [3, 6]


def test_two_values_of_one_name_are_told_apart():
    def f(h):
        h = np.sin(h)
        return 3 * h

    assert Walk(f, 1.0).of_kind("rule")[-1]["formula"] == "h_old_adjoint = h_adjoint * cos(h_old)"


def test_a_broadcast_is_undone_in_a_step_of_its_own():
    x = np.arange(6.0).reshape(3, 2)
    walk = Walk(lambda b: np.sum(x * (x + b)), np.zeros(2))
    (move,) = walk.of_kind("unbroadcast")
    assert (move["entry"], move["numbers"]) == ("at [1]:", "1 + 3 + 5 = 9")
    assert walk.history("b") == [[6, 9]]


def test_an_entry_of_a_matrix_product_is_worked_out():
    walk = Walk(lambda w, x: np.sum(x @ w), np.eye(2), np.array([[1.0, 2.0], [3.0, 4.0]]))
    working = {move["formula"]: move["numbers"] for move in walk.of_kind("rule")}
    assert working["w_adjoint = x.T @ ⟦x @ w⟧_adjoint"] == "2 * 1 + 4 * 1 = 6"


def test_an_unused_input_gets_a_zero_and_a_constant_gets_nothing():
    walk = Walk(lambda x, unused, n: x * n, 2.0, 3.0, np.int64(4))
    assert walk.history("unused") == [0] and len(walk.of_kind("zero")) == 1
    assert walk.history("n") == []


def test_each_array_of_a_tuple_has_its_own_value_and_adjoint():
    @C.function
    def both(x):
        return x * 2, x * x

    def f(p):
        pair = both(p["x"])
        return 3 * pair[0] + 5 * pair[1]

    walk = Walk(f, {"x": 4.0})
    pair = [walk.slots[k] for k in walk.top()[1]["slots"]]
    assert [numbers(walk.data, slot["value"]) for slot in pair] == [8, 16]
    assert [walk.history(slot["name"])[-1] for slot in pair] == [3, 5]
    assert walk.history("p['x']")[-1] == 46


def test_the_walk_goes_through_every_level_of_a_recursion():
    walk = Walk(lambda x, n: power(x, n), 2.0, np.int64(30))
    (holder,) = [row for row in walk.rows if len(row["pages"]) > 1]
    assert [page["title"] for page in holder["pages"]] == [f"power(2, {30 - k})" for k in range(31)]
    # Each level's x gets n * x ** (n - 1), times the factors of the levels above.
    assert [walk.history("x", k)[-1] for k in range(1, 31)] == [n * 2**29 for n in range(30, 0, -1)]
    sides = [move["title"].split("`")[1] for move in walk.of_kind("branch")]
    assert sides == ["else"] * 30 + ["then"]
    assert "saved `x`" in walk.of_kind("enter")[0]["text"]


def test_a_long_loop_shows_its_ends_and_any_iteration_that_is_asked_for():
    walk = Walk(decay, 1.0, 0.5)
    titles = [move["title"] for move in walk.of_kind("iteration", "skip")]
    kept = [f"Iteration {n} of 40" for n in (40, 39, 38, 2, 1)]
    assert titles == [*kept[:3], "Iterations 37 to 3", *kept[3:]]
    assert walk.history("rate")[-1] == 40 * 0.5**39
    assert walk.of_kind("loop")[0]["text"].endswith("Each one saved `x` on the tape (●): 8 bytes.")

    pin = [[walk.of_kind("skip")[0]["leftOut"]["binding"], 19]]
    pinned = Walk(None, session=walk.session, pin=pin)
    move = pinned.moves[pinned.data["pinned"]]
    assert move["title"] == "Iteration 20 of 40"
    assert numbers(pinned.data, move["sets"][0][1]) == 0.5**20


def test_a_while_loop_with_a_branch_takes_the_side_of_each_iteration():
    def positive_squares(x, n):
        total, i = 0.0, np.int64(0)
        while i < n:
            if x[i] > 0:
                total = total + x[i] * x[i]
            i = i + 1
        return total

    walk = Walk(positive_squares, np.array([1.0, 2.0, -3.0]), np.int64(3))
    assert [x["title"].split("`")[1] for x in walk.of_kind("branch")] == ["else", "then", "then"]
    assert walk.history("x")[-1] == [2, 4, 0]


def test_a_deep_recursion_is_cut_short_and_still_ends_right():
    walk = Walk(lambda x, n: power(x, n), 1.0, np.int64(1500))
    assert len(walk.moves) < 1000 and walk.history("x")[-1] == 1500
    assert "no deeper than 200" in walk.of_kind("call")[-1]["text"]
    (plot,) = adjoints.sizes(walk.session)["loops"]
    assert plot["title"].endswith("the first 100 of its 1,501 levels")


@pytest.mark.parametrize("along, want", [(0, 5.5), (1, 2 - np.cos(5))])
def test_forward_mode_goes_along_one_input(along, want):
    walk = Walk(scalar, 2, 5, mode="forward", along=along)
    assert walk.data["directions"] == ["x", "y"]
    assert walk.history("out")[-1] == pytest.approx(want)
    assert walk.formulas("return v - sin(y)") == ["out_tangent = v_tangent - y_tangent * cos(y)"]


def test_a_tangent_formula_leaves_out_no_rule_and_a_loop_gives_each_statement_once():
    def f(h, ws):
        for w in ws:
            h = np.sin(h @ w)
        return np.max(2 * h)

    walk = Walk(f, np.ones(2), [np.eye(2)] * 3, mode="forward")
    (repeated,), (last,) = ([x["text"] for x in row["formulas"]] for row in walk.top()[1:])
    assert repeated.startswith("h_tangent = (h_old_tangent @ ") and "cos(h_old @ " in repeated
    assert last == "out_tangent = tangent_of_max(h_tangent * 2)"


def test_forward_mode_goes_through_loops_and_calls():
    walk = Walk(decay, 1.0, 0.5, mode="forward")
    assert walk.history("x", 1)[-1] == 0.5**40
    walk = Walk(lambda x, n: power(x, n), 2.0, np.int64(3), mode="forward")
    assert walk.of_kind("accumulate")[-1]["numbers"] == "4 + 8 = 12"


@C.kernel
def correlate(x, w):
    size = (x.shape[0] - w.shape[0]) // 2 + 1
    return C.compute((size,), lambda i: C.reduce_sum(w.shape[0], lambda k: x[2 * i + k] * w[k]))


def test_the_loops_of_a_derived_kernel_run_and_give_its_gradient():
    def f(x, w):
        return np.sum(correlate(x, w))

    x, w = rng.normal(size=9), rng.normal(size=3)
    code = Walk(f, x, w).of_kind("call")[0]["loops"]
    assert "out_adjoint[k] * x[2 * k + i]" in code
    scope = {"x": x, "w": w, "out_adjoint": np.ones(4), "np": np}
    exec(code, scope := {**scope, "x_adjoint": np.empty(9), "w_adjoint": np.empty(3)})
    for name, want in zip(("x_adjoint", "w_adjoint"), C.grad(f, (0, 1))(x, w)):
        np.testing.assert_allclose(scope[name], want)


def test_a_row_does_not_show_a_kernels_body_without_its_loops():
    def f(x):
        windows = np.lib.stride_tricks.sliding_window_view(x, 3)
        return np.sum(windows**2)

    walk = Walk(f, np.ones(5))
    (formula,) = walk.top()[1]["formulas"]
    assert formula["text"] == "x_adjoint += back_through_sliding_window_view(windows_adjoint)"
    assert any("for " in move["loops"] for move in walk.moves)


def test_a_registered_rule_is_named_and_written_in_the_callers_names():
    C.register_gradient("halved")(lambda g, a: [C.compute(a.shape, lambda i: g[i] / 2)])
    half = C.function(lambda a: a / 2).with_gradient("halved")

    def f(x):
        y = half(x)
        return np.sum(y)

    move = Walk(f, np.ones(3)).of_kind("rule")[-1]
    assert "`halved`" in move["text"]
    assert "for i in range(3):\n    x_adjoint[i] = y_adjoint[i] / 2" in move["loops"]


def test_a_module_that_has_tapes_of_its_own_can_be_walked():
    adjoint = C.passes.Gradient()(C.capture(lambda x, n: power(x, n), 2.0, np.int64(3)))
    walk = Walk(adjoint, 2.0, np.int64(3))
    a, (b,) = walk.session.inputs(walk.session.gradient.after)[-1]
    assert walk.history("x")[-1] == pytest.approx(a * 12 + b * 12)


OPENING = {"views": ["adjoints"], "view": "adjoints", "stage": 0, "mode": "reverse"}


def test_a_long_walk_opens_with_its_first_cards_and_has_the_others_on_demand():
    walk = Walk(examples.chain(60), np.ones(2))
    opening = json.loads(snapshot(walk.session, OPENING))["answers"]
    assert sum(key.startswith("adjoints.page") for key in opening) == 1
    assert len(walk.moves) > walk.data["page"] and walk.moves[-1]["title"] == "The gradient"


def test_a_sweep_with_too_many_steps_is_not_run(monkeypatch):
    monkeypatch.setattr(replay, "MOST_STEPS", 20)
    monkeypatch.delattr(replay, "replayed")
    data = adjoints.walk(open_session(examples.chain(10), (np.ones(2),)), "reverse", 0, ())
    assert "a walk holds 20 at most" in data["absent"]


def test_an_endless_loop_is_given_up_once(monkeypatch):
    def endless(x):
        while x > 0:
            x = np.sqrt(x + 1)
        return x

    monkeypatch.setattr(frames, "SECONDS", 0.05)
    session = open_session(endless, (1.0,))
    assert "Try smaller inputs or fewer iterations" in snapshot(session, OPENING)
    monkeypatch.delattr(replay, "replayed")
    assert "A walk reads every value" in adjoints.VIEW.picture(session, OPENING)


def test_the_saved_picture_has_the_statements_and_their_numbers():
    svg = adjoints.VIEW.picture(open_session(scalar, (2, 5)), {"mode": "reverse"})
    assert all(f">{text}<" in svg for text in ("5.5", "1.72", "return v - sin(y)"))


def late_overflow(x):
    for _ in range(30):
        x = x * x
    return x


@C.kernel
def log_sums(x):
    return C.compute((2,), lambda i: C.reduce_sum(2, lambda k: 3 * np.log(x[2 * i + k])))


@C.kernel
def roots(x):
    return C.compute(x.shape, lambda i: C.if_then_else(i > 0, np.sqrt(x[i]) + 1, 0.0))


TROUBLES = {
    "value": (lambda x: np.sum(np.log(x) * 2), [4, -1], "np.log(x)", "log(-1) = nan"),
    "derivative": (lambda x: np.sum(2 * np.sqrt(x)), [4, 0], "np.sqrt(x)", "= inf"),
    "behind_a_harmless_one": (
        lambda x: np.sum(np.where(x > 0, x, 0 * np.log(C.stop_gradient(-x))) + np.exp(x)),
        [800, -1],
        "np.exp(x)",
        "exp(800) = inf",
    ),
    "in_an_iteration_that_is_usually_left_out": (late_overflow, 2, "x * x", "= inf"),
    "in_a_kernel": (
        lambda x: np.sum(log_sums(x)),
        [1, 2, -3, 4],
        "np.log(x[2 * i + k])",
        "log(-3) = nan, at i = 1, k = 0",
    ),
    "in_a_kernels_derivative": (lambda x: np.sum(roots(x)), [-1, 4, 0], "np.sqrt(x[i])", "= 2"),
}


@pytest.mark.parametrize("name", TROUBLES)
def test_the_first_nan_is_found_and_has_a_step(name):
    fn, x, culprit, arithmetic = TROUBLES[name]
    walk = Walk(fn, np.array(x, float))
    trouble = walk.data["trouble"]
    assert f"`{culprit}`" in trouble["headline"] and trouble["arithmetic"].endswith(arithmetic)
    row = walk.rows[walk.moves[trouble["move"]]["row"]]
    assert not trouble["harmless"] and culprit in trouble["quote"]
    assert "kernel" in name or row["subjects"] == trouble["subjects"]
    if fn is late_overflow:  # 2 ** 2 ** 10 is the first that is too large
        statement = walk.rows[row["parent"]]
        page = walk.rows[statement["parent"]]["pages"][statement["page"]]
        assert page["title"] == "iteration 10 of 30"


def test_a_mask_of_minus_infinity_is_no_trouble():
    walk = Walk(lambda x: np.sum(np.exp(np.where(x > 0, x, -np.inf))), np.arange(2.0))
    assert walk.data["trouble"] is None


def test_a_summary_is_small_and_keeps_spikes_and_nans():
    x = np.zeros((2000, 500))
    x[1234, 77], x[5, 5] = -9, np.nan
    summary = summarise(x, 256)
    assert (summary["low"], summary["broken"]) == (-9, "1 NaN")
    cells = levels(summary)
    assert cells.size <= 256 and sorted(cells[cells != 0]) == [-128, -127]
    shapes = [(), (3,), (2, 3), (2, 2, 2), (0,)]
    kinds = [summarise(np.ones(shape), 256)["kind"] for shape in shapes]
    assert kinds == ["number", "bars", "map", "map", "empty"]
    assert size_of(np.full(4, 1e300)) == 1e300


@pytest.mark.parametrize("count", [5, 500])
def test_every_slice_has_a_say_in_the_picture_and_on_one_scale(count):
    a = np.ones((count, 2, 2))
    a[-1] = 100
    cells = levels(summarise(a, 1024))
    assert np.all(cells[-1] == 127) and np.all(cells[:-1] == 2)
    assert np.all(levels(summarise(a, 1024, only_slice=1)) == 2)


GROUPS = ["core", "structure", "breadth", "mutation", "control", "models"]
SAMPLES = [
    pytest.param(
        p, id=p.name, marks=[pytest.mark.exhaustive] * (group not in ("structure", "control"))
    )
    for group in GROUPS
    for p in getattr(programs, group)
]


@pytest.mark.parametrize("program", SAMPLES)
def test_a_sample_program_adds_up_to_its_gradient_and_shows_no_temporarys_name(program):
    session = open_session(program.fn, program.inputs(), program.wrt)
    requests = {request.__name__: request for request in adjoints.VIEW.requests}
    for name, params in adjoints.VIEW.exported(session):
        if (name, params) == OPTIONAL:
            continue
        answer = plain(requests[name.partition(".")[2]](session, **params))
        text = json.dumps(answer, allow_nan=False)
        assert not re.findall(r".{20}(?<![\w+/\\])t\d+(?:_\w+)?\b.{20}", re.sub(BYTES, "", text))
        if name == "adjoints.walk" and params["mode"] == "reverse":
            # The last step sets the true gradient, wherever the walk has arrived at another.
            corrected = [numbers(answer, total) for _, total in answer["moves"][-1]["sets"]]
            assert not any(map(np.any, corrected))
