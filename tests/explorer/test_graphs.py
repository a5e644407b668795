"""The pictures: what they hold at each step, how they group, and that they stay text."""

import subprocess
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from browser import examples

import compiler as C
from explorer.graph import groups, layout, picture, standalone
from explorer.session import open_session
from explorer.views import passes

PROGRAMS = {
    "scalar": (examples.scalar, 2.0, 5.0),
    "redundant": (examples.redundant, np.ones(3)),
    "network": (examples.network, *examples.network_inputs(4)),
    "recursion": (examples.recursion, 1.5, np.int64(3)),
    "loop": (examples.pendulum, 1.0, 0.0),
    "branch": (examples.branch, np.ones(3)),
}


def session_of(name):
    fn, *args = PROGRAMS[name]
    return open_session(fn, args)


def index_of(session, name):
    return [stage.name for stage in session.history].index(name)


def at(step, records):
    return [x for x in records if any(start <= step < end for start, end in x["life"])]


def shape(drawn, step=0):
    """The nodes and the dataflow between them, whatever their places."""
    nodes = [node for node in at(step, drawn["nodes"]) if node["kind"] != "stub"]
    held = {node["key"]: tuple(node["vars"]) for node in nodes}
    flows = {(var, held[e["target"]]) for e in at(step, drawn["edges"]) for var in e["vars"]}
    return sorted(held.values()), flows


def test_nodes_have_the_users_names_types_and_dataflow():
    session = session_of("scalar")
    drawn = picture(session, session.source)
    assert "c: float\na * b" in [node["text"] for node in drawn["nodes"]]
    assert {("a", ("c",)), ("b", ("c",))} <= shape(drawn)[1]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_steps_of_each_pass_lead_from_its_before_to_its_after(name):
    session = session_of(name)
    for index, stage in enumerate(session.history[2:], 2):
        entry, last = stage.after.entry, max(len(stage.rewrites), 1)
        before, steps, after = (
            passes.graph(session, index, side, entry, "none")
            for side in ("before", "steps", "after")
        )
        assert shape(steps, 0) == shape(before), stage.name
        assert shape(steps, last) == shape(after), stage.name
        for step in range(last + 1):
            places = [(node["x"], node["y"]) for node in at(step, steps["nodes"])]
            assert len(places) == len(set(places)), f"nodes overlap in {stage.name}"


def test_a_rewrite_changes_the_picture_at_its_own_step():
    session = session_of("redundant")
    index = index_of(session, "CSE")
    rewrites = passes.stage(session, index)["rewrites"]
    steps = passes.graph(session, index, "steps")
    assert rewrites
    for step, rewrite in enumerate(rewrites, 1):
        was, now = (
            {id_ for node in at(k, steps["nodes"]) for id_ in node["bindings"]}
            for k in (step - 1, step)
        )
        assert was - now == set(rewrite["consumed"])


def test_loops_and_branches_are_regions_that_close():
    session = session_of("loop")
    drawn = picture(session, session.source)
    assert "for step in range(100)" in drawn["svg"]
    (frame,) = drawn["frames"]
    closed = picture(session, session.source, toggled=[frame["toggle"]])
    assert not closed["frames"] and len(closed["nodes"]) < len(drawn["nodes"])
    session = session_of("branch")
    assert len(picture(session, session.source)["frames"]) == 3  # the branch and its two sides


def test_groups_by_helper_and_by_line():
    session = session_of("network")

    def titles(grouping):
        nodes = picture(session, session.source, grouping=grouping)["nodes"]
        return [node["text"].split("\n")[1] for node in nodes if node["kind"] == "group"]

    assert titles("none") == []
    assert titles("helper") == ["layer()"]
    assert 'logits = hidden @ params["w2"] + params["b2"]' in titles("line")


def test_each_trip_of_an_unrolled_loop_has_groups_of_its_own():
    def stack(x, w, b):
        for _ in range(3):
            x = examples.layer(x, w, b)
            x = x * 2 + 1
        return x

    session = open_session(stack, [np.ones(2), np.eye(2), np.ones(2)])
    drawn = picture(session, session.source, grouping="helper")
    layers = [node["y"] for node in drawn["nodes"] if node["kind"] == "group"]
    assert len(layers) == 3 and layers == sorted(set(layers))


def test_a_kernel_opens_on_its_scalar_operations():
    session = session_of("redundant")
    index = index_of(session, "Fuse")
    kernel = next(n for n in passes.graph(session, index, "after")["nodes"] if "sin" in n["text"])
    opened = passes.graph(session, index, "after", toggled=[kernel["toggle"]])
    assert any("\nsin(" in node["text"] for node in opened["nodes"])


def test_a_large_program_opens_small_and_loses_no_binding():
    module = C.capture(examples.chain(700), np.ones(3))
    drawn = picture(open_session(module, [np.ones(3)], passes=[]), module)
    assert len([n for n in drawn["nodes"] if n["kind"] != "stub"]) <= groups.READABLE
    held = sorted(id_ for node in drawn["nodes"] for id_ in node["bindings"])
    assert held == sorted(binding.id for binding in module.main.body.walk())


def test_a_picture_says_when_it_could_not_open_all_that_was_asked(monkeypatch):
    session = session_of("network")
    assert picture(session, session.source, grouping="helper")["remark"] == ""
    monkeypatch.setattr(groups, "MOST", 12)
    assert "Past 12 nodes" in picture(session, session.source, grouping="none")["remark"]


def test_the_first_test_of_a_while_leads_into_its_loop():
    def halve(x):
        while x > 1:
            x = x / 2
        return x

    session = open_session(halve, [5.0])
    drawn = picture(session, session.source)
    unread = {node["key"] for node in drawn["nodes"]} - {e["source"] for e in drawn["edges"]}
    assert len(unread) == 1  # the `return`


def test_a_layout_that_takes_too_long_is_given_up(monkeypatch):
    def time_out(command, **options):
        raise subprocess.TimeoutExpired(command, options["timeout"])

    monkeypatch.setattr(layout, "IN_PROCESS", 0)
    session = session_of("scalar")
    assert "svg" in picture(session, session.source)
    monkeypatch.setattr(subprocess, "run", time_out)
    assert "within" in picture(session, session.source)["failed"]


def test_keys_stay_text_in_svg_and_dot():
    key = '<b>&amp;"\\N{a|b}\x01'
    session = open_session(lambda p: np.sum(p[key]), [{key: np.ones(2)}])
    drawn = picture(session, session.source)
    svg = ElementTree.fromstring(standalone(drawn["svg"]))
    assert '<b>&amp;"' in "".join(svg.itertext())
    assert not [element for element in svg.iter() if element.tag.endswith("}b")]
    graph = pygraphviz.AGraph(string=drawn["dot"])
    assert len(graph.nodes()) == len(drawn["nodes"])
    assert any('<b>&amp;amp;"\\\\' in node.attr["label"] for node in graph.nodes())
