"""The data behind the Check view."""

import numpy as np
import pandas as pd

import compiler as C
from compiler.ir.value import FUNCTIONS
from explorer.model.session import open_session
from explorer.views import check


def close_look(fn, *args):
    session = open_session(fn, args)
    return check.look(session, *check.report(session)["featured"])


def test_every_comparison_is_there_with_its_two_numbers():
    x = np.array([0.5, 1.0, 2.0])
    data = check.report(open_session(lambda x: np.sum(np.sin(x)), (x,)))
    (found,) = data["inputs"]
    assert (data["verdict"], data["where"]) == ("pass", None) and found["error"] < 1e-6
    assert [probe["label"] for probe in found["probes"]] == ["x[0]", "x[1]", "x[2]"]
    np.testing.assert_allclose([probe["autodiff"] for probe in found["probes"]], np.cos(x))
    np.testing.assert_allclose([probe["numeric"] for probe in found["probes"]], np.cos(x), 1e-6)


def test_the_error_curve_is_a_v_that_is_split_at_its_bottom():
    look = close_look(lambda x: np.exp(x), 1.0)
    steps, errors, best = look["steps"], look["central"], look["best"]
    np.testing.assert_allclose(errors[1:5], steps[1:5] ** 2 / 6, rtol=0.01)  # truncation
    assert 1e-7 < steps[best] < 1e-4 and errors[best] < 1e-9 and errors[-1] > 1e-5


def test_a_parabola_has_no_truncation_error():
    assert close_look(lambda x: x * x, 1.3)["best"] == 0


def test_a_kink_is_featured_and_its_sides_never_meet():
    session = open_session(lambda x: np.sum(np.maximum(x, 0)), (np.array([1.0, 0.0]),))
    data = check.report(session)
    assert data["featured"] == [0, 1] and data["inputs"][0]["probes"][1]["status"] == "kink"
    look = check.look(session, 0, 1)
    assert min(look["oneSided"][:15]) > 0.9
    np.testing.assert_allclose(look["profile"]["rises"], np.maximum(look["profile"]["shifts"], 0))


def marks(data):
    cells = (data["where"]["rows"][index]["cells"][0] for index in data["where"]["focus"])
    return [(cell["head"], cell["error"]) for cell in cells]


def test_a_fault_is_marked_on_the_statement_that_holds_it():
    @C.register_gradient("too_steep")
    def too_steep(out_grad, x):
        return [3 * out_grad]

    @C.function
    def double(x):
        return 2 * x

    double = double.with_gradient("too_steep")

    @C.function
    def inner(x):
        y = double(x * x)
        return np.sin(y)

    session = open_session(lambda x: inner(x) + x, (0.3,))
    data = check.report(session)
    assert marks(data) == [("y = double(x * x)", "✗ the rule too_steep is wrong")]
    assert "its gradient for `x * x` is 1.5 times" in data["remarks"][0]["text"]
    assert "3 * out_grad" in data["rules"][0]["source"]
    assert "`x * x`" in check.VIEW.picture(session, {})


def test_a_nan_is_the_largest_error_and_its_maker_is_marked():
    def f(x):
        size = np.sqrt(x * x)
        return np.sum(size**4 + x)

    data = check.report(open_session(f, (np.array([4.0, 0.0]),)))
    assert np.isnan(data["inputs"][0]["error"])
    assert marks(data) == [("size = sqrt(x * x)", "✗ not finite from here")]


def test_with_nothing_to_differentiate_it_says_why():
    assert (
        "nothing to differentiate" in check.report(open_session(np.sum, (np.arange(3),)))["absent"]
    )


def test_a_value_that_is_not_pythons_is_told_and_fails_the_check(monkeypatch):
    def f(x):
        return np.sum(np.sin(x))

    assert check.python(open_session(f, (np.ones(2),))) is None
    monkeypatch.setitem(FUNCTIONS, np.sin, FUNCTIONS[np.cos])  # a fault in the front end
    session = open_session(f, (np.ones(2),))
    assert "gives 1.081, but the same function run as plain Python" in check.python(session)
    data = check.report(session)
    assert data["verdict"] == "fail" and "not the one that Python gives" in data["headline"]


def test_python_runs_on_the_explorers_snapshot_and_a_series_stays_one():
    scale = [2.0]
    session = open_session(lambda w, s: scale[0] * s.std() * w, (1.0, pd.Series([10.0, 20, 30])), 0)
    scale[0] = 100.0
    assert check.result_at(session, 0) == 20 and check.python(session) is None
    assert check.report(session)["remarks"] == []


def test_a_rule_that_the_example_hides_is_not_called_a_wrong_gradient():
    C.register_gradient("forgetful")(lambda g, a: [2 * a])
    square = C.function(lambda a: a * a).with_gradient("forgetful")
    data = check.report(open_session(lambda x: np.sum(square(x)), (np.array([1.0, 2.0]),)))
    assert data["headline"] == "A rule is wrong, though this example hides it."
    assert data["where"] and data["inputs"][0]["verdict"] == "pass"
