"""Examples, commands and edits; and the widget's Python surface."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
from browser import examples
from ipywidgets.widgets import widget

import compiler as C
from explorer import explore
from explorer.model import commands
from explorer.model.editing import editable_text
from explorer.model.session import open_session
from explorer.views import check


def value_of(session):
    return C.evaluate(session.source, *session.args)


def names_of(session):
    return [stage.name for stage in session.history]


def test_types_get_the_same_random_values_each_time_and_it_says_so():
    first, second = (open_session(examples.branch, [C.f32["n", 3]]) for _ in range(2))
    assert first.args[0].shape == (5, 3) and first.args[0].dtype == np.float32
    np.testing.assert_array_equal(first.args[0], second.args[0])
    assert first.notes == ["Seeded random values stand in for x."]


def test_a_long_list_is_shown_as_an_array_and_stays_a_list():
    def f(w: C.f64[70], xs, data):
        return w.sum() * len(xs + xs) + np.sum(np.array(xs) ** 2) + data[-1][0] * data[-1][1][1]

    xs = np.linspace(0, 1, 20_000).tolist()
    args = xs[:70], xs, [(k, [0.5, k / 4]) for k in range(90)]
    session = open_session(f, args)
    assert session.source.interface.types[1] == C.f64[20_000]
    gradients = C.evaluate(session.gradient.after, *session.args)[1]
    np.testing.assert_allclose(gradients[1], 2 * np.array(xs))
    assert session.as_given(session.args) == args and check.python(session) is None
    session = commands.toggle_axis(session, "xs", 0)
    shorter = commands.resize(session, session.axes["xs", 0], 5)
    assert value_of(shorter) == pytest.approx(f(np.array(xs[:70]), xs[:5], args[2]))


def test_random_values_suit_a_logarithm():
    assert np.isfinite(value_of(open_session(lambda x: np.sum(np.log(x)), [C.f64[20]])))


def test_python_ints_are_differentiated_unless_they_are_counts():
    assert open_session(examples.scalar, (2, 5)).args == (2.0, 5.0)
    assert open_session(examples.scalar, (2, 5), wrt="b").active == ("b",)
    assert names_of(open_session(examples.scalar, (2.0, 5.0), wrt=()))[:2] == ["Source", "Inline"]
    counts = open_session(lambda k: np.sum(np.ones(k)), (4,))
    assert counts.gradient is None and "nothing to differentiate" in counts.no_gradient
    assert "Fuse" in names_of(counts)


def test_the_example_is_a_copy():
    x = np.ones(3)
    session = open_session(examples.branch, [x])
    x[:] = 0
    assert session.args[0].sum() == 3


def test_anything_that_is_an_array_is_copied():
    class Column:
        def __array__(self, dtype=None, copy=None):
            return numbers

    numbers = np.ones(3)
    session = open_session(examples.branch, [Column()])
    numbers[:] = 0
    assert np.sum(session.args[0]) == 3


def test_a_vast_size_is_refused_before_anything_is_allocated():
    session = open_session(examples.branch, [C.f64["n", "n"]])
    with pytest.raises(C.CompilerError, match=r"`x` would have the shape \(1000000, 1000000\)"):
        commands.resize(session, "n", 10**6)


def test_an_axis_becomes_symbolic_with_those_that_must_agree():
    w, x, y, rate = args = examples.regression_inputs()
    concrete = open_session(examples.regression, args)
    session = commands.toggle_axis(concrete, "x", 0)
    assert list(map(str, session.source.interface.types[:3])) == ["f64[3]", "f64[n, 3]", "f64[n]"]

    longer, rows = commands.resize(session, "n", 8), [0, 1, 2, 3, 4, 5, 0, 1]
    assert longer.program is session.program  # one build serves every size
    assert value_of(longer) == pytest.approx(examples.regression(w, x[rows], y[rows], rate))
    assert longer.notes == ["Repeated your x, y to fit the new size."]
    assert commands.resize(session, "n", 2).notes == ["Sliced your x, y to fit the new size."]
    assert commands.toggle_axis(longer, "y", 0).source == concrete.source


def test_a_scalar_moves_without_a_compile():
    session = open_session(examples.scalar, (2.0, 5.0))
    moved = commands.set_scalar(session, "a", 3)
    assert moved.program is session.program
    assert value_of(moved) == pytest.approx(examples.scalar(3.0, 5.0))


def test_passes_are_switched_and_moved_within_their_limits():
    session = open_session(examples.redundant, [np.ones(3)])
    position = {step.name: i for i, step in enumerate(session.program.pipeline)}
    assert "Fuse" not in names_of(commands.switch_pass(session, position["Fuse"], False))
    assert names_of(commands.move_pass(session, position["DCE"], 0))[2] == "DCE"
    with pytest.raises(C.CompilerError, match="knows only kernels"):
        commands.switch_pass(session, position["Legalize"], False)
    with pytest.raises(C.CompilerError, match="change places"):
        commands.move_pass(session, position["Fuse"], 0)


def test_an_edit_reaches_helpers_and_leaves_the_originals_alone():
    session = open_session(examples.network, examples.network_inputs(4))
    original, text = examples.layer, editable_text(session)
    assert text.index("def layer") < text.index("def network")
    edited = commands.edit(session, text.replace("np.tanh", "np.sin"))
    assert "np.sin" in str(edited.source) and "np.tanh" not in str(edited.source)
    assert examples.layer is original
    assert "np.cos" in str(commands.edit(edited, text.replace("np.tanh", "np.cos")).source)


@pytest.mark.parametrize("kind", ["closure", "lambda", "module", "grad", "exec"])
def test_any_program_can_be_edited(kind):
    scale, names = 3.0, {"np": np}

    def closure(x):
        return scale * np.sin(x)

    exec("def f(x): return 3.0 * np.sin(x)", names)
    target = {
        "closure": closure,
        "lambda": (
            lambda x: scale * np.sin(x)  # alone on its line
        ),
        "module": C.capture(closure, 0.5),
        "grad": C.grad(lambda x: 3.0 * np.sin(x)),
        "exec": names["f"],
    }[kind]
    session = open_session(target, [0.5])
    old = "np.cos" if kind == "grad" else "np.sin"
    edited = commands.edit(session, editable_text(session).replace(old, "np.exp"))
    assert value_of(edited) == pytest.approx(3 * np.exp(0.5))
    again = commands.edit(edited, editable_text(edited).replace("np.exp", "np.tan"))
    assert value_of(again) == pytest.approx(3 * np.tan(0.5))


@pytest.mark.parametrize("wrong", ["c = a *", "c = a * missing", "c = np.ones(2) + np.ones(3) * a"])
def test_an_error_in_an_edit_has_its_line(wrong):
    session = open_session(examples.scalar, (2.0, 5.0))
    with pytest.raises((SyntaxError, NameError, C.CompilerError)) as caught:
        commands.edit(session, editable_text(session).replace("c = a * b", wrong))
    assert caught.value.edited_line == 2


@pytest.mark.parametrize(
    "options, message",
    [
        ({"view": "graph"}, "'passes', 'adjoints'"),
        ({"stage": "Fuze"}, "Source, Gradient"),
        ({"wrt": "z"}, "a, b"),
        ({"mode": "back"}, "'reverse'"),
        ({"passes": [C.passes.CSE]}, "not a pass"),
        ({"passes": [], "rules": [examples.cancel_log_of_exp]}, "Simplify"),
    ],
)
def test_a_wrong_option_names_the_right_ones(options, message):
    with pytest.raises(C.CompilerError, match=message):
        explore(examples.scalar, 2.0, 5.0, **options)


def test_a_closed_explorer_is_freed(tmp_path):
    open_widgets = len(widget._instances)
    view = explore(examples.regression, *examples.regression_inputs())
    view.to_html(tmp_path / "page.html")
    held = [weakref.ref(x) for x in (view.session, view.session.program, view.module)]
    view.close()
    gc.collect()
    assert [ref() for ref in held] == [None] * 3
    assert len(widget._instances) == open_widgets


def test_displays_are_rich_with_only_the_compiler_imported():
    code = """
import numpy as np, compiler as C
f = lambda p: np.sum(p["<b>"])
example = {"<b>": np.ones(2)}
module, compiled = C.capture(f, example), C.jit(f)
assert "first called" in compiled._repr_html_()
compiled(example)
assert "data:image/svg+xml" in module._repr_html_()
for shown in (module, compiled, C.build(module)):
    assert "&lt;b&gt;" in shown._repr_html_() and "'<b>" not in shown._repr_html_()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
