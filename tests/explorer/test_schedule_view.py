"""The Schedule view, as the data that it sends and the command that it obeys."""

import numpy as np
import pytest
from browser import examples
from lowering.random_programs import random_program
from lowering.random_schedules import random_schedule
from lowering.test_steps import A, B, blur, matmul, recurrence
from oracle import assert_same

import compiler as C
from compiler.errors import ArgumentError, ScheduleError
from compiler.steps import bind, parallel, reorder, split, vectorize
from explorer import explore
from explorer.model.commands import set_steps, switch_pass
from explorer.model.schedules import before_scheduling
from explorer.model.session import open_session
from explorer.views import answer, schedule
from explorer.views.run.still import lines_of


def ask(session, name, **params):
    found = answer(session, f"schedule.{name}", params)
    assert "value" in found, found["error"]["trace"]
    return found["value"]


def steps_of(session):
    ids = [kernel["id"] for kernel in ask(session, "kernels")["kernels"]]
    return {k: [frame["text"] for frame in ask(session, "frames", kernel=k)[1:]] for k in ids}


def last_module(session):
    return str(session.history[-1].after)


def shown(frame):
    return list(lines_of(frame["nest"]))


@pytest.fixture(scope="module")
def network():
    return open_session(examples.network, examples.network_inputs())


def test_the_automatic_steps_are_all_there_and_each_frame_is_what_its_steps_make(network):
    steps = steps_of(network)
    automatic = C.passes.Schedule().steps_for(network.gradient.after)
    assert [text for own in steps.values() for text in own] == list(map(str, automatic))
    for kernel in list(steps)[:3]:
        for count, frame in enumerate(ask(network, "frames", kernel=kernel)):
            changed = set_steps(network, kernel, steps[kernel][:count])
            assert steps_of(changed) == steps | {kernel: steps[kernel][:count]}
            assert shown(ask(changed, "frames", kernel=kernel)[-1]) == shown(frame)
            assert bool(frame.get("rule")) == (count > 0)


def test_a_change_is_copied_as_python_and_can_be_taken_back(network):
    for steps, is_short in [(['split("i", 4)', 'vectorize("j")'], True), ([], False)]:
        changed, scope = set_steps(network, 0, steps), {}
        listed = ask(changed, "kernels")
        assert [kernel["id"] for kernel in listed["kernels"] if kernel["by_hand"]] == [0]
        exec(listed["python"], scope)
        assert (... in scope["steps"]) == is_short
        assert str(C.build(network.gradient.after, steps=scope["steps"]).module) == last_module(
            changed
        )
        assert changed.gradient is network.gradient
        assert set_steps(changed, 0, None).program.target.steps == (...,)


def test_a_producer_moves_into_its_reader_and_back():
    session = open_session(blur, [np.ones((300, 200))], wrt=())
    automatic = steps_of(session)
    assert ask(session, "frames", kernel=1)[0]["arrays"] == ["light"] and automatic[0]
    steps = ['split("i1", 4)', 'compute_at("light", "i1_outer")', 'vectorize("j")']
    moved = set_steps(session, 1, steps)
    assert steps_of(moved) == {1: steps}
    assert [len(frame["nest"]) for frame in ask(moved, "frames", kernel=1)] == [2, 2, 1, 1]
    shapes = {x["name"]: x["shape"] for x in ask(moved, "memory", kernel=1, count=3)["arrays"]}
    assert shapes["light"] == [6, 200]
    apart, together = (ask(moved, "timing", kernel=1, count=count) for count in (0, 3))
    assert apart["cost"]["flops"] == apart["automatic"]["flops"] < together["cost"]["flops"]
    assert together["cost"]["bytes"] < apart["cost"]["bytes"] and together["agrees"]
    assert steps_of(set_steps(moved, 1, None)) == automatic


def test_memory_shows_a_column_turn_into_a_row():
    a = np.ones((64, 64), np.float32)
    session = open_session(matmul, [a, a], wrt=(), steps=[reorder("k", "j")])
    before, after = (
        {x["name"]: x for x in ask(session, "memory", kernel=0, count=count)["arrays"]}["b"]
        for count in (0, 1)
    )
    assert (before["elements"][:3], before["used"]) == ([0, 64, 128], 1)
    assert (after["elements"][:3], after["used"]) == ([0, 1, 2], 16)


def test_a_refused_step_changes_nothing():
    session = open_session(matmul, [A, B], wrt=())
    with pytest.raises(ScheduleError, match="`k` may update the same element of `c`"):
        set_steps(session, 0, ['reorder("k", "j")', 'vectorize("k")'])
    for text in ["print(1)", "split(", 'split("i", len("ab"))', "..."]:
        with pytest.raises(ArgumentError, match="is not a step"):
            set_steps(session, 0, [text])


@pytest.mark.parametrize("passes", [None, [C.passes.Simplify()]])
def test_a_schedule_that_is_refused_opens_at_the_step_before(passes):
    steps = [split("i", 2), parallel("k"), vectorize("j")]
    session = open_session(matmul, [A, B], (), passes, steps=steps)
    assert ask(session, "kernels")["refusal"].startswith('parallel("k") is refused')
    assert steps_of(session) == {0: ['split("i", 2)']}
    assert ask(set_steps(session, 0, []), "kernels")["refusal"] is None


def test_steps_for_loops_that_are_gone_leave_a_way_out():
    session = open_session(lambda a: np.sin(np.cos(a)), [A], wrt=())
    fuse = [entry.name for entry in session.program.pipeline].index("Fuse")
    apart = set_steps(switch_pass(session, fuse, False), 1, ['vectorize("j1")'])
    fused = switch_pass(apart, fuse, True)
    assert "there is no loop 'j1'" in ask(fused, "kernels")["refusal"]
    assert last_module(set_steps(fused, 0, None)) == last_module(session)


def test_a_kernel_in_a_loop_of_the_program():
    session = open_session(recurrence, [A], wrt=())
    kernel = list(steps_of(session))[-1]
    assert ask(session, "memory", kernel=kernel, count=0)["arrays"]
    assert ask(session, "timing", kernel=kernel, count=0)["cost"]["calls"] == len(A)


@pytest.mark.parametrize(
    ("fn", "args", "options", "words"),
    [
        (np.sin, [1.0], {}, "no kernels"),
        (np.sin, [A], {"wrt": (), "steps": [bind("i", "threadIdx.x")]}, "for a CPU"),
        (C.history(C.capture(np.sin, A))[-1].after, [A], {}, "has a schedule already"),
    ],
)
def test_where_there_is_nothing_to_schedule(fn, args, options, words):
    session = open_session(fn, args, **options)
    assert words in ask(session, "kernels")["remark"] and words in schedule.still(session, {})


def test_the_steps_of_an_explorer_follow_the_page():
    explorer = explore(matmul, A, B, wrt=(), view="schedule")
    assert explorer.steps == [...]
    explorer._obey("set_steps", {"kernel": 0, "steps": ['vectorize("j")']})
    assert explorer.steps == [vectorize("j")]
    assert 'vectorize("j")' in schedule.still(explorer.session, {})


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(2, 100))]
)
def test_a_random_schedule_is_shown_and_can_be_cut_at_any_step(seed, tmp_path):
    source, args, _ = random_program(seed + 1000, length=5)
    (tmp_path / "program.py").write_text(source)
    exec(compile(source, tmp_path / "program.py", "exec"), scope := {"np": np, "C": C})
    plain = open_session(scope["program"], args, wrt=())
    steps, _ = random_schedule(before_scheduling(plain.program)[-1].after, seed, tries=24)
    session = open_session(scope["program"], args, wrt=(), steps=steps)
    assert ask(session, "kernels")["refusal"] is None
    for kernel, texts in steps_of(session).items():
        for count in range(len(texts) + 1):
            assert ask(session, "memory", kernel=kernel, count=count)
        changed = set_steps(session, kernel, texts[: len(texts) // 2])
        assert steps_of(changed)[kernel] == texts[: len(texts) // 2]
        session = set_steps(session, kernel, None) if seed % 2 else changed
    assert_same(C.build(session.history[-1].after)(*args), scope["program"](*args), tol=1e-7)
