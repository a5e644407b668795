"""An explorer is one snapshot, which edits and symbolic sizes change only as they say."""

import linecache

import numpy as np
import pytest
from browser import examples

import compiler as C
from explorer.model import commands
from explorer.model.editing import editable_text
from explorer.model.session import open_session
from explorer.views import answer


def cell(code, names=None):
    """Runs it as a notebook would."""
    names = names or {"np": np, "C": C, "__name__": "__main__"}
    file = f"<cell {hash(code)}>"
    linecache.cache[file] = len(code), None, code.splitlines(keepends=True), file
    exec(compile(code, file, "exec"), names)
    return names


def value_of(session):
    return C.evaluate(session.source, *session.args)


def gradient_of(session):
    return C.evaluate(session.gradient.after, *session.args)[1]


@pytest.mark.parametrize(
    "first, read, later",
    [
        ("scale = 2.0", "scale", "scale = 100.0"),
        ("scale = np.full(1, 2.0)", "scale[0]", "scale *= 50"),
        ("config = {'a': [2.0]}", "config['a'][0]", "config['a'][0] = 100.0"),
        ("def scale(): return 2.0", "scale()", "def scale(): return 100.0"),
        ("k = 2.0\n@C.function\ndef scale(): return k", "scale()", "k = 100.0"),
        ("class Box: pass\nbox = Box(); box.k = 2.0", "box.k", "box.k = 100.0"),
    ],
)
def test_a_later_cell_does_not_change_the_program(first, read, later):
    names = cell(f"{first}\ndef f(x):\n    return np.sum(x) * {read}\n")
    session = open_session(names["f"], [np.ones(3)])
    cell(later, names)
    assert names["f"](np.ones(3)) == 300
    assert value_of(commands.toggle_axis(session, "x", 0)) == 6
    edited = commands.edit(session, editable_text(session).replace("sum(x)", "sum(x + 1)"))
    assert value_of(edited) == 12


def test_a_change_that_cannot_be_kept_out_is_refused():
    names = cell("class Box:\n    k = 2.0\ndef f(x):\n    return np.sum(x) * Box.k\n")
    session = open_session(names["f"], [np.ones(3)])
    names["Box"].k = 100.0
    with pytest.raises(C.CompilerError, match="has changed since it was explored"):
        commands.toggle_axis(session, "x", 0)


RULE = """\
@C.register_gradient("snapshot_square")
def square_rule(g, x):
    return [{} * g * x]
"""
SQUARE = """\
@C.function
def square(x):
    return x * x
def f(x):
    return square.with_gradient("snapshot_square")(x)
"""


def test_one_rule_holds_throughout_and_can_be_edited():
    names = cell(RULE.format(1) + SQUARE)
    session = open_session(names["f"], [3.0])
    cell(RULE.format(5), names)
    assert gradient_of(session) == (3.0,)
    report = str(answer(session, "check.report", {})["value"])
    assert "1 * g * x" in report and "5 * g" not in report

    mended = commands.edit(session, editable_text(session).replace("1 * g", "2 * g"))
    assert gradient_of(mended) == (6.0,)
    assert C.grad(names["f"])(3.0) == 15.0  # The notebook's own rule stays.


@pytest.fixture
def session():
    code = "def helper(x):\n    return np.sin(x)\ndef f(w, x):\n    return np.sum(helper(w * x))\n"
    return open_session(cell(code)["f"], [np.ones(3), np.ones(3)], wrt="w")


def test_a_renamed_parameter_keeps_its_gradient_and_its_symbolic_axis(session):
    session = commands.toggle_axis(session, "w", 0)
    edited = commands.edit(session, editable_text(session).replace("w", "weights"))
    assert edited.wrt == ("weights",) and str(edited.source.interface.types[0]) == "f64[n]"
    np.testing.assert_allclose(gradient_of(edited)[0], np.cos(np.ones(3)))


def test_a_renamed_function_is_shown_wherever_its_helper_stands(session):
    text = "def g(w, x):\n    return np.sum(helper(w * x))\ndef helper(x):\n    return np.cos(x)\n"
    assert commands.edit(session, text).source.entry == "g"


def test_a_missing_return_is_named(session):
    with pytest.raises(C.CompilerError, match="`f` returns nothing"):
        commands.edit(session, editable_text(session).replace("return np.sum", "np.sum"))


def test_a_deleted_helper_is_gone_and_a_new_global_is_found(session):
    without = editable_text(session).split("\n\n")[1]
    for start in (session, commands.edit(session, "def f(w, x):\n    return np.sum(w)")):
        with pytest.raises((NameError, C.CompilerError), match="helper"):
            commands.edit(start, without)
    session.notebook["later"] = 7.0
    assert value_of(commands.edit(session, "def f(w, x):\n    return later * w[0]")) == 7


def test_a_program_that_fails_is_mended_in_the_editor():
    args = np.ones((4, 8)), np.ones((2, 8)), np.ones((5, 4))
    session = open_session(examples.mismatch, args, wrt="w2")
    assert "ShapeError" in answer(session, "check.report", {})["error"]["message"]
    mended = commands.edit(session, editable_text(session).replace("h @ w2", "h @ w2.T"))
    assert gradient_of(mended)[0].shape == (2, 8) and "Fuse" in mended.program.names


@pytest.mark.parametrize("clicked", ["z", "labels"])
def test_labels_follow_their_batch(clicked):
    def loss(z, other, labels):
        return z[np.arange(len(labels)), labels].mean() + np.sum(other)

    z, labels = np.arange(12.0).reshape(4, 3), np.array([0, 2, 1, 1])
    session = commands.toggle_axis(open_session(loss, [z, np.ones(4), labels]), clicked, 0)
    assert session.axes == {("z", 0): "n", ("labels", 0): "n"}
    assert value_of(commands.resize(session, "n", 2)) == loss(z[:2], np.ones(4), labels[:2])


def test_any_two_sizes_can_be_tied():
    session = open_session(lambda a, b: np.sum(a) + np.sum(b), [np.ones(3), np.ones(5)])
    apart = commands.toggle_axis(commands.toggle_axis(session, "a", 0), "b", 0)
    tied = commands.tie(apart, "m", "n")
    assert value_of(tied) == 6 and tied.notes == ["Sliced your b to fit the new size."]
    assert value_of(commands.resize(tied, "n", 10)) == 20
