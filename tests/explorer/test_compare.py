"""Two programs side by side, as the data that the Compare view draws."""

import base64
import re

import numpy as np
import pytest
from browser import examples

import compiler as C
from compiler.errors import ArgumentError
from explorer import compare, explore
from explorer.model import commands
from explorer.model.session import open_session
from explorer.model.sides import both
from explorer.views import answer, shell

RNG = np.random.default_rng(0)
Z = RNG.standard_normal((6, 10))
LAYER = RNG.standard_normal((6, 4)), RNG.standard_normal((4, 3)), RNG.standard_normal(3)


def ask(session, name, **params):
    found = answer(session, f"compare.{name}", params)
    assert "error" not in found, found["error"]["trace"]
    return found["value"]


def beside(f, g, *args, **options):
    return commands.beside(*(open_session(fn, args, **options) for fn in (f, g)))


def columns(session):
    return {column["title"]: column for column in ask(session, "table")["columns"]}


def rows(session):
    return ask(session, "graph")["rows"]


def heads(session):
    """The forward statements that stand level."""
    cells = (row["cells"] for row in rows(session))
    forward = (pair for pair in cells if not any(x and x["lead"] for x in pair))
    return [tuple(x and x["head"].split()[0] for x in pair) for pair in forward]


def kernels(cell):
    return [[op for op, _ in group["ops"]] for group in cell["groups"]]


def marked(cell):
    return [op for group in cell["groups"] for op, is_own in group["ops"] if is_own]


def changed(diff, side):
    return [row[side]["text"].strip() for row in diff["rows"] if row[side] and not row[2]]


def test_a_pinned_session_is_the_same_as_itself_until_it_is_changed():
    session = commands.pin(open_session(examples.pendulum, (1.0, 0.0)))
    assert ask(session, "sides") == {"labels": ["pendulum", "pendulum"], "alike": True}
    assert all(row["quiet"] for row in rows(session))
    assert not any(group["differs"] for group in ask(session, "groups"))
    assert {x["change"] for title, x in columns(session).items() if title != "Time"} == {"the same"}

    text = shell.state(session)["editable"].replace("np.sin(angle)", "angle")
    edited = commands.edit(session, text)
    assert ask(edited, "sides")["labels"] == ["pendulum, as written", "pendulum, edited"]
    assert changed(ask(edited, "source"), 1) == ["speed = speed - 0.01 * angle"]
    assert columns(edited)["Results"]["change"] == "they differ"
    swapped = commands.swap(edited)
    assert changed(ask(swapped, "source"), 0) == ["speed = speed - 0.01 * angle"]
    assert swapped.pinned.pinned is None and commands.unpin(swapped).pinned is None


def test_a_fused_kernel_stands_beside_those_that_it_was_made_of():
    def f(x):
        return np.tanh(x * 2 + 1)

    session = commands.pin(open_session(f, (Z,), wrt=()))
    position = [step.name for step in session.program.pipeline].index("Fuse")
    session = commands.switch_pass(session, position, False)
    assert ask(session, "sides")["labels"] == ["f", "f, without Fuse"]
    [row] = rows(session)
    assert list(map(kernels, row["cells"])) == [[["*", "+", "tanh"]], [["*"], ["+"], ["tanh"]]]
    assert ask(session, "groups")[0]["counts"] == [1, 3]
    loops = ask(session, "code", group=0, form="loops")
    assert sum("np.tanh(" in line for side in (0, 1) for line in changed(loops, side)) == 2
    fused, apart = ask(session, "code", group=0, form="assembly")["instructions"]
    assert 0 < fused < apart
    table = columns(session)
    assert table["Operations"]["values"] == [3 * Z.size] * 2
    assert table["Bytes moved"]["values"] == [2 * Z.nbytes, 6 * Z.nbytes]
    assert table["Bytes moved"]["change"] == "3× more"


def test_passes_that_stop_at_the_graph_show_its_operations_and_say_what_is_measured():
    left = open_session(examples.layer, LAYER, wrt=(), passes=[C.passes.DCE()])
    session = commands.beside(left, open_session(examples.layer, LAYER, wrt=()))
    assert kernels(rows(session)[0]["cells"][0]) == [["@"], ["+"], ["tanh"]]
    assert ask(session, "table")["remarks"][0].startswith("A's passes stop at DCE.")


def test_a_checkpoint_trades_memory_for_operations_that_the_graph_marks():
    args = RNG.standard_normal((64, 8)), RNG.standard_normal((8, 8))
    session = beside(examples.blocks, examples.checkpointed_blocks, *args)
    table = columns(session)
    assert table["Results"]["kind"] == "good"
    assert table["Memory"]["change"].endswith("less")
    assert table["Operations"]["change"].endswith("more")
    again = [row["cells"][1] for row in rows(session) if not row["cells"][0]]
    assert {"@", "sin", "tanh"} <= {op for cell in again for op in marked(cell)}


def test_general_and_bound_differ_in_their_types_and_loops():
    session = commands.pin(open_session(examples.softmax, (Z,), wrt=()))
    session = commands.toggle_axis(session, "z", 0)
    assert ask(session, "sides")["labels"] == ["softmax, z: f64[6, 10]", "softmax, z: f64[n, 10]"]
    assert [x["type"] for x in rows(session)[0]["cells"]] == ["f64[6, 10]", "f64[n, 10]"]
    assert "range(n)" in changed(ask(session, "code", group=0, form="loops"), 1)[0]
    assert ask(session, "table")["remarks"] == []
    resized = commands.resize(session, "n", 12)
    assert ask(resized, "table")["remarks"] == ["The two sides have different inputs."]
    assert columns(resized)["Results"]["change"] == "other shapes"


NOISE = np.random.default_rng(1)


def dropout(x):
    return np.sum(x * x * (NOISE.random(x.shape) < 0.5))


@pytest.mark.parametrize(
    "fn, args",
    [(examples.layer, LAYER), (examples.pendulum, (1.0, 0.0)), (dropout, (Z,))],
    ids=["a cotangent", "a loop", "draws"],
)
def test_forward_mode_gives_the_same_gradient_and_each_operation_has_its_row(fn, args):
    session = compare(explore(fn, *args, mode="forward"), explore(fn, *args)).session
    assert ask(session, "sides")["labels"][0].endswith("forward mode")
    table = ask(session, "table")
    assert len(table["results"]) == 1 + len(args)
    assert all(result["gap"] < 1e-12 for result in table["results"])
    forward, reverse = columns(session)["Operations"]["values"]
    assert forward > reverse
    assert [sum(x[k]["flops"] for x in table["rows"] if x[k]) for k in (0, 1)] == [forward, reverse]
    leads = {tuple(x["lead"] for x in row["cells"]) for row in rows(session) if all(row["cells"])}
    assert leads == {("", ""), ("tangents through", "backward through")}


def test_comparing_an_objects_method_leaves_the_object_alone():
    class Counted:
        def __init__(self):
            self.w, self.calls, self.total = np.ones(10), 0, np.zeros(6)

        def loss(self, x):
            self.calls += 1
            self.total += x @ self.w
            return np.sum(np.tanh(x @ self.w))

    net = Counted()
    view = compare(explore(Counted.loss, net, Z, mode="forward"), explore(Counted.loss, net, Z))
    assert columns(view.session)["Results"]["kind"] == "good"
    assert net.calls == 0 and not net.total.any()


def test_two_softmaxes_share_a_selection_and_differ_where_one_overflows():
    session = beside(examples.plain_softmax, examples.softmax, 1000 * Z)
    first, second, *_ = rows(session)
    assert list(map(marked, first["cells"])) == [[], ["max", "-"]]
    assert second["quiet"] and not first["quiet"]
    left, right = (set(x["subjects"]) for x in first["cells"])
    assert left & right and left.isdisjoint(second["cells"][1]["subjects"])
    assert left | right <= shell.state(session)["subjects"].keys()
    assert columns(session)["Results"]["change"] == "they differ"


def test_statements_with_other_names_are_aligned_by_their_operations():
    def spelled_out(z):
        top = np.max(z, axis=-1, keepdims=True)
        p = np.exp(z - top)
        total = np.sum(p, axis=-1, keepdims=True)
        return p / total

    session = beside(examples.plain_softmax, spelled_out, Z, wrt=())
    assert heads(session) == [(None, "top"), ("e", "p"), (None, "total"), ("return", "return")]


def test_programs_of_one_name_and_text_are_still_told_apart():
    def scaled(k):
        return lambda x: k * x

    sides = ask(beside(scaled(2.0), scaled(3.0), Z), "sides")
    assert not sides["alike"] and len(set(sides["labels"])) == 2


def test_a_side_that_raises_is_named_and_the_other_is_measured():
    def pick(x, i):
        return x[i] * 2

    session = commands.pin(open_session(pick, (Z, np.int64(1)), wrt=()))
    table = ask(commands.set_scalar(session, "i", 9), "table")
    assert table["remarks"][0].startswith("B: BoundsError")
    assert [x for x in table["columns"] if x["title"] == "Operations"][0]["values"] == [10, None]


def test_update_moves_the_right_side_whichever_function_that_is():
    first = explore(examples.plain_softmax, Z)
    view = compare(first, explore(examples.softmax, Z))
    assert view.view == "compare" and first.session.pinned is None
    view._obey("swap", {})
    view.update(Z[:2])
    found = [(side.source.entry, len(side.args[0])) for side in both(view.session)]
    assert found == [("softmax", 6), ("plain_softmax", 2)]
    view._obey("unpin", {})
    assert view.view == "passes"


def test_a_saved_notebook_keeps_both_sides_as_text():
    def tagged(x):
        return x["<b>"] * 2

    view = compare(explore(tagged, {"<b>": Z}), explore(examples.softmax, Z))
    encoded = re.search(r"base64,([^\"']+)", view._still()["text/html"])[1]
    picture = base64.b64decode(encoded).decode()
    assert "Bytes moved" in picture and "softmax" in picture
    assert "&lt;b&gt;" in picture and "<b>" not in picture


def test_what_cannot_be_compared_is_refused():
    good = explore(examples.softmax, Z)
    with pytest.raises(ArgumentError, match=r"cannot compare a function(.|\n)*explore\(f, x\)"):
        compare(examples.softmax, good)
    with pytest.raises(ArgumentError, match="does not compile"):
        compare(good, explore(examples.mismatch, Z, Z, Z))

    C.register_gradient("clipped_in_compare")(lambda g, x: [np.clip(g, -1, 1)])
    clipped = C.function(lambda x: x * 1.0).with_gradient("clipped_in_compare")

    def loss(x):
        return np.sum(clipped(x))

    with pytest.raises(ArgumentError, match="`loss` has no forward mode"):
        compare(explore(loss, Z, mode="forward"), explore(loss, Z))
