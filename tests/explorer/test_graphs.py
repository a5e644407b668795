"""The pictures of the passes: what they hold, that their marks are true, and their files."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from browser import examples

import compiler as C
from compiler.errors import ShapeError
from compiler.ir.structured import call, field, make_tuple
from compiler.kernels.ops import is_kernel
from explorer import explore
from explorer.graph import syntax
from explorer.model.session import open_session
from explorer.views import passes


def halve(x):
    while x > 1:
        x = x / 2
    return x


@C.function
def squash(x):
    return np.tanh(x) * 1.0


PROGRAMS = examples.programs() | {
    "sine": (lambda x: np.sin(x), (1.0,), None),
    "identity": (lambda x: x, (np.ones(2),), None),
    "redundant": (examples.redundant, (np.ones(3),), None),
    "branch": (examples.branch, (C.f32["n"],), None),
    "while": (halve, (5.0,), None),
    "calls": (lambda x: np.sum(squash(squash(x))), (np.ones(3),), None),
    "checkpoint": (lambda x: np.sum(C.checkpoint(examples.sigmoid)(x)), (np.ones(3),), None),
    "no gradient": (examples.redundant, (np.ones(3),), ()),
    "stored": (C.parse(str(C.capture(examples.redundant, np.ones(3)))), (np.ones(3),), None),
}


def session_of(name):
    return open_session(*PROGRAMS[name])


def picture_of(session, name):
    return passes.stage(session, session.program.names.index(name))["picture"]


def heads(picture):
    """Those in sight when the picture opens."""
    shown = {-1}
    for row in picture["rows"]:
        if row["parent"] in shown:
            yield row["cells"][0]["head"]
            shown |= {row["index"]} if row["open"] else set()


def texts(cell):
    return [line["text"] for line in cell["lines"]]


def running(module):
    """The operations that a call can reach, by id. A kernel is one operation."""
    found, names = {}, [module.entry]

    def visit(block):
        for binding in block.bindings:
            found[binding.id] = binding
            if binding.op is call and binding.attrs["callee"] not in names:
                names.append(binding.attrs["callee"])
            for inner in () if is_kernel(binding) else binding.blocks:
                visit(inner)

    for name in names:
        visit(module.functions[name].body)
    return found


def inside(binding):
    return [b.id for block in binding.blocks for b in block.walk()] if is_kernel(binding) else []


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_marks_of_every_pass_agree_with_its_modules(name):
    session = session_of(name)
    for index, stage in enumerate(session.history):
        data = passes.stage(session, index)
        assert not re.search(r"\bt\d+", json.dumps([data["picture"], data["refusals"]])), stage.name
        if index < len(session.program.first_stages) or not data["picture"]:
            continue
        before, after = running(stage.before), running(stage.after)
        # One that keeps its id has changed if it takes, gives or holds something else.
        forms = [
            {i: (b.op, len(b.operands), len(b.results), inside(b)) for i, b in side.items()}
            for side in (before, after)
        ]
        same = {i for i in before.keys() & after.keys() if forms[0][i] == forms[1][i]}
        rows = data["picture"]["rows"]
        if data["picture"].get("noun") == "kernel":
            assert sum(row.get("weight", 0) for row in rows) == sum(map(is_kernel, after.values()))
        else:
            for side, (ids, mark) in enumerate(((before, "removed"), (after, "added"))):
                lines = [
                    x for r in rows for x in r.get("opened", r["cells"])[side].get("lines", ())
                ]
                marked = [i for x in lines if x.get("mark") == mark for i in x["bindings"]]
                # `Legalize` says once that it takes tuples apart.
                said = (make_tuple, field) if stage.name == "Legalize" else ()
                changed = [i for i in ids.keys() - same if ids[i].op not in said]
                assert sorted(marked) == sorted(changed), (stage.name, mark)
        assert before.keys() & data["removed"] == before.keys() - same, stage.name
        assert after.keys() & data["added"] == after.keys() - same, stage.name


@pytest.mark.parametrize("name", ["classifier", "pendulum", "recursion", "calls"])
def test_each_step_draws_what_it_used_and_made(name):
    session = session_of(name)
    for index, stage in enumerate(session.history):
        if not passes.has_ladder(session.program, index):
            continue
        for card, rewrite in zip(passes.steps(session, index, 0)["steps"], stage.rewrites):
            sides = zip(card["graphs"], ("removed", "added"), (rewrite.consumed, rewrite.produced))
            for graph, mark, bindings in sides:
                marked = [x for x in (graph or {"nodes": []})["nodes"] if x["mark"] == mark]
                words = "\n".join(x["lines"][0] for x in graph["nodes"]) if graph else ""
                counted = sum(map(int, re.findall(r"^and (\d+) more$", words, re.M)))
                assert len(marked) + counted == len(bindings), (stage.name, rewrite.rule)
                assert not graph or graph["layout"]["width"] <= 380
                assert not graph or graph["layout"]["height"] <= 290


def test_inline_marks_nothing_where_there_is_no_call():
    assert all(row["quiet"] for row in picture_of(session_of("sine"), "Inline")["rows"])


def test_a_graph_opens_on_the_users_statements_with_their_shapes():
    rows = picture_of(session_of("rectifier"), "Source")["rows"]
    assert [(row["cells"][0]["head"], row["cells"][0]["type"], row["reads"]) for row in rows] == [
        ("h = maximum(x @ w1 + b1, 0)", "f64[32, 16]", [[]]),
        ("prediction = h @ w2 + b2", "f64[32, 3]", [[0]]),
        ("return mean((prediction - y) ** 2)", "f64", [[1]]),
    ]


def test_a_statement_opens_on_its_operations():
    graph, _ = passes.operations(session_of("rectifier"), 0, 1)
    shown = [node["lines"][0] for node in graph["nodes"] if node["kind"] == "operation"]
    assert shown == ["h @ w2", "prediction = (h @ w2) + b2"]


def test_each_adjoint_stands_level_with_its_statement():
    forward, backward = picture_of(session_of("classifier"), "Gradient")["rows"][1]["cells"]
    assert forward["head"] == "logits = h @ w2 + b2"
    assert sorted(texts(backward)) == [
        "b2_adjoint = sum(logits_adjoint, axis=0)",
        "h_adjoint = logits_adjoint @ w2.T",
        "w2_adjoint = h.T @ logits_adjoint",
    ]


def test_a_value_that_only_the_formulas_name_is_defined_on_the_forward_side():
    forward, backward = picture_of(session_of("classifier"), "Gradient")["rows"][0]["cells"]
    assert texts(forward) == ["a = x @ w1 + b1"]
    assert texts(backward)[0] == "a_adjoint = h_adjoint * (1 - h**2)"


def test_a_loop_keeps_its_iterations_and_the_constants_before_it():
    def f(xs):
        h = np.zeros(2)
        for x in [xs[0], xs[1], xs[2], xs[3]]:
            h = np.sin(x * 2) + h
        for _ in (1, 2, 3):
            h = h * 2
        return h

    picture = picture_of(open_session(f, [np.ones((4, 2))]), "Source")
    assert next(heads(picture)) == "h = zeros(2)"
    assert [row["cells"][0]["tag"] for row in picture["rows"] if row["open"]][-1] == "×3"


def test_what_stands_for_formulas_is_true():
    def f(x, c):
        d = np.cos(c)
        y = x + 1
        for k in (2.0, 3.0, 4.0, 5.0):
            y = np.sin(y * k)
        return np.sum(y + d)

    rows = picture_of(open_session(f, [np.ones(2), np.ones(2)], "x"), "Gradient")["rows"]
    backward = {row["cells"][0]["head"]: row["cells"][1] for row in rows}
    assert backward["d = cos(c)"]["lead"] == "no gradient is needed here"
    assert backward["y = x + 1"]["lead"] != "no gradient is needed here"
    # The last iteration's formula has lost its factor of 1, so it cannot stand for the others.
    assert "y_adjoint" in texts(backward["3 iterations like the next"])[-1].partition("=")[2]


def test_the_formulas_of_a_tuple_that_is_returned_are_shown():
    picture = picture_of(open_session(lambda x, y: (x * y, np.sin(x)), [1.0, 2.0]), "Gradient")
    assert any("cos(x)" in text for text in texts(picture["rows"][0]["cells"][1]))


def test_like_layers_are_one_node():
    assert list(heads(picture_of(session_of("stack"), "Source"))) == [
        "for w, b in layers:",
        "7 iterations like the next",
        "x = tanh(x @ w + b)",
        "return mean(x ** 2)",
    ]


def test_an_objects_layer_goes_by_its_class_and_attribute():
    class Linear:
        def __call__(self, x):
            return 2 * x

    class Net:
        first, second = Linear(), Linear()

        def __call__(self, x):
            h = self.first(x)
            return self.second(h)

    net = Net()
    rows = picture_of(open_session(lambda x: np.sum(net(x)), [np.ones(2)]), "Source")["rows"]
    assert {"Linear self.first", "Linear self.second"} <= {row["cells"][0]["tag"] for row in rows}


def test_every_level_of_an_unrolled_recursion_has_a_row():
    def power(x, n):
        return x * power(x, n - 1) if n else np.sin(x)

    picture = picture_of(open_session(lambda x: power(x, 30), [1.1]), "Source")
    tags = {row["cells"][0]["tag"] for row in picture["rows"]}
    assert {f"power, level {level}" for level in range(2, 32)} <= tags
    assert len(list(heads(picture))) < 6


def test_a_change_is_one_expression_beside_what_replaces_it():
    rows = picture_of(session_of("classifier"), "Simplify")["rows"]
    (before,), (after,) = (cell["lines"] for cell in rows[4]["cells"])
    assert (before["pieces"][1], after["pieces"][1]) == ("/ 32", "* 0.03125")


def test_fuse_outlines_what_a_kernel_swallowed_with_its_bytes():
    cells = picture_of(session_of("classifier"), "Fuse")["rows"][0]["cells"]
    (before,), (after,) = (cell["kernels"] for cell in cells)
    assert [(x["name"], x["ops"]) for x in after["parts"]] == [("h", ["@", "+", "tanh"])]
    assert (before["bytes"], after["bytes"], after["stored"]) == ("12.3 kB", "4.1 kB", "h")


def test_a_large_program_opens_small_and_loses_no_binding():
    session = open_session(examples.chain(700), [np.ones(3)], wrt=(), passes=[])
    picture = picture_of(session, "Source")
    assert len(list(heads(picture))) < 6
    held = sorted(id_ for row in picture["rows"] for id_ in row["bindings"])
    assert held == sorted(binding.id for binding in session.source.main.body.walk())


def test_a_program_that_fails_is_drawn_up_to_its_error(capsys):
    view = explore(examples.mismatch, np.ones((4, 8)), np.ones((7, 2)), np.ones((5, 4)))
    assert isinstance(view.error, ShapeError) and "out = h @ w2" in capsys.readouterr().err
    good, bad = (row["cells"][0] for row in picture_of(view.session, "Source")["rows"])
    assert (good["head"], bad["head"]) == ("h = tanh(x @ w1)", "out = h @ w2")
    assert texts(bad) == ["h: f64[5, 8]", "w2: f64[7, 2]"] and "ShapeError" in bad["error"]


def test_a_statement_stays_one_row_when_its_source_is_parsed_again(monkeypatch):
    def rows():
        session = open_session(examples.stack, [[(np.ones((3, 3)), np.ones(3))] * 3, np.ones(3)])
        return list(heads(picture_of(session, "Source")))

    before = rows()
    monkeypatch.setattr(syntax, "_parsed", syntax._parsed.__wrapped__)
    syntax.enclosing.cache_clear()
    assert rows() == before


def test_an_error_in_a_loop_is_not_put_on_an_iteration_that_went_well():
    layers = [(np.ones((rows, 3)), np.ones(3)) for rows in (3, 3, 3, 3, 4)]
    picture = picture_of(open_session(examples.stack, [layers, np.ones((2, 3))]), "Source")
    loop, *good, bad = picture["rows"]
    assert [row["cells"][0].get("error") for row in good] == [None] * 5
    assert bad["parent"] == loop["index"] and texts(bad["cells"][0])[1] == "w: f64[4, 3]"


def test_an_example_that_fails_is_drawn_with_its_error():
    def pick(x, first, second):
        y = np.sin(x)
        for i in (first, second):
            y = y * y[i]
        return y

    session = open_session(pick, [np.ones(3), np.int64(1), np.int64(7)])
    *before, last = (row["cells"][0] for row in passes.failure(session, 1)["rows"])
    assert not any("error" in cell for cell in before) and "index 7" in last["error"]


@pytest.mark.parametrize("stage", ["Gradient", "Simplify", "Fuse", "Schedule"])
def test_a_picture_is_saved_in_each_format(stage, tmp_path):
    view = explore(examples.rectifier, *PROGRAMS["rectifier"][1], stage=stage)
    for suffix, start in {"png": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}.items():
        view.save_graph(tmp_path / f"g.{suffix}")
        assert (tmp_path / f"g.{suffix}").read_bytes().startswith(start)
    view.save_graph(tmp_path / "g.svg")
    words = "".join(ElementTree.parse(tmp_path / "g.svg").getroot().itertext())
    assert "maximum" in words and (stage in words or "w1_adjoint" in words)
    with pytest.raises(C.CompilerError, match=r"\.svg, \.png, \.pdf or \.dot"):
        view.save_graph(tmp_path / "g.bmp")


def test_keys_stay_text_in_a_file():
    key = '<b>&amp;"\\N{a|b}\x01'
    session = open_session(lambda p: np.sum(p['<b>&amp;"\\N{a|b}\x01']), [{key: np.ones(2)}])
    svg = ElementTree.fromstring(passes.saved(session.program, 1, ".svg"))
    assert '<b>&amp;"' in "".join(svg.itertext())
    assert not [element for element in svg.iter() if element.tag.endswith("}b")]
