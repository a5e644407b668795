"""`Explorer.update`: new arguments, and everything else as it was."""

import json

import numpy as np
import pytest

import compiler as C
from explorer import explore

X = np.arange(6.0).reshape(3, 2) / 6
SCALE = [2.0]


def loss(w, x, power=2):
    h = np.tanh(x @ w) * SCALE[0]
    return np.sum(h**power)


def value(view):
    return C.evaluate(view.history[0].after, *view.session.args)


def test_new_numbers_compile_nothing_and_reach_the_page():
    view = explore(loss, np.ones(2), X, wrt="w", stage="Fuse")
    program, shown, w = view.session.program, view._snapshot, np.array([0.5, -1.0])
    view.update(w, x=X)
    wanted = loss(w, X)
    w[:] = 0
    assert view.session.program is program and value(view) == pytest.approx(wanted)
    assert view._snapshot != shown and json.loads(view._snapshot)["answers"]


def test_new_shapes_keep_the_pass_the_view_and_the_settings():
    view = explore(loss, np.ones(2), X, wrt="w", stage="Legalize")
    view.view = "check"
    view._obey("switch_pass", {"position": 2, "on": False})
    view._obey("toggle_axis", {"path": "x", "axis": 0})
    view.update(np.ones((2, 4)), np.ones((7, 2)), power=3)
    assert (view.history[view.stage].name, view.view) == ("Legalize", "check")
    assert "CSE" not in view.session.program.names and view.session.wrt == ("w",)
    assert view.module.symbols and value(view) == pytest.approx(
        loss(np.ones((2, 4)), np.ones((7, 2)), 3)
    )


def test_globals_are_read_again_and_an_edit_stays(monkeypatch):
    view = explore(loss, np.ones(2), X)
    monkeypatch.setitem(globals(), "SCALE", [5.0])
    view.update(np.ones(2), X)
    assert value(view) == pytest.approx(loss(np.ones(2), X))
    view._obey("edit", {"text": "def loss(w, x, power=2):\n    return np.sum(x @ w)"})
    view.update(np.full(2, 3.0), X)
    assert value(view) == pytest.approx(3 * X.sum())


def test_arguments_that_do_not_fit_change_nothing():
    for view in explore(loss, np.ones(2), X), explore(C.capture(loss, np.ones(2), X)):
        before = view.session
        with pytest.raises(C.CompilerError):
            view.update(np.ones(5), X)
        assert view.session is before
        view.update(np.zeros(2), X)
        assert value(view) == 0


def test_arguments_that_fit_mend_an_explorer_that_failed():
    view = explore(loss, np.ones(5), X)
    view.update(np.ones(2), X)
    assert view.error is None and view.history[1].name == "Gradient"
