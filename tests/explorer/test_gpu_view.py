"""The Run view and the Schedule picture for a GPU, as the data that they draw."""

import numpy as np
import pytest
from browser import examples

import compiler as C
from compiler.backend.gpu import sass
from compiler.errors import DeviceError
from compiler.steps import barrier, bind, reorder, rfactor, split
from explorer.model import commands
from explorer.model.session import open_session
from explorer.views import VIEWS, answer, comparison, run
from explorer.views.view import OPTIONAL

X = "threadIdx.x"
SHARED_SUM = [
    split("k", 64),
    reorder("k_inner", "k_outer"),
    rfactor("k_inner", "shared"),
    bind("k_inner", X, check=False),
]


def on_gpu(fn, *args, steps=None, wrt=()):
    return open_session(fn, args, wrt, machine="cuda-emulator", steps=steps)


def only_kernel(session):
    (kernel,) = run.kernels(session)["kernels"]
    return kernel["id"]


def every_node(nodes):
    return [each for node in nodes for each in (node, *every_node(node.get("body", [])))]


def accesses(session):
    assert run.measure(session)["agreement"] == "good"
    return run.threads(session, only_kernel(session))["accesses"]


@pytest.fixture(scope="module")
def network():
    return on_gpu(examples.network, *examples.network_inputs(32), wrt="params")


def test_the_target_changes_and_a_schedule_waits_for_its_return():
    session = open_session(np.negative, [np.ones(64)], (), steps=[bind("i", X)])
    assert run.targets(session)["chosen"] == "cuda-emulator"
    assert session.program.names[-2:] == ["Fuse", "Schedule"]
    on_cpu = commands.set_target(session, "cpu")
    assert on_cpu.program.names[-2:] == ["Schedule", "PlanMemory"] and run.measure(on_cpu)["times"]
    back = commands.set_target(on_cpu, "cuda-emulator")
    assert run.code(back, only_kernel(back), "scheduled")["steps"] == ['bind("i", "threadIdx.x")']


def test_a_module_or_a_pass_that_is_written_for_a_gpu_opens_on_the_emulator():
    passes = [C.passes.Legalize(), C.passes.Schedule([bind("i", X)], target="cuda")]
    session = open_session(np.negative, [np.ones(64)], (), passes)
    ready = open_session(session.history[-1].after, [np.ones(64)])
    for each in (session, ready):
        assert run.kernels(each)["kernels"][0]["grid"]["threads"] == (64,)
        assert run.measure(each)["results"][0]["ours"] == "[-1, -1, -1, …]"
    with pytest.raises(C.CompilerError, match="scheduled for a GPU"):
        commands.set_target(ready, "cpu")


def test_the_automatic_schedule_never_stands_in_for_one_that_is_refused():
    session = on_gpu(np.negative, np.ones(5000), steps=[bind("i", X)])
    assert "at most 1024 threads" in answer(session, "run.kernels", {})["error"]["message"]
    assert run.kernels(commands.set_target(session, "cpu"))["kernels"]


@pytest.mark.parametrize("form, word", [("llvm", "define"), ("ptx", ".entry"), ("sass", "EXIT")])
def test_machine_code_leads_back_to_the_source(form, word):
    def f(x):
        root = np.sqrt(x)
        return root + 1

    session = on_gpu(f, np.ones(64, np.float32))
    root = next(b.id for b in session.source.main.body.walk() if b.op is C.ops.sqrt)
    code = run.code(session, only_kernel(session), form)
    own = "\n".join(line["text"] for line in code["lines"] if line["subjects"] == [root])
    assert any(word in line["text"] for line in code["lines"])
    assert "sqrt" in own.lower() or "RSQ" in own


def test_sass_comes_with_its_registers_and_shared_memory_or_with_the_way_to_get_it(monkeypatch):
    session = on_gpu(np.sum, np.ones(4096), steps=[*SHARED_SUM, barrier("k_inner")])
    uses = run.code(session, only_kernel(session), "sass")["uses"]
    assert uses["shared_bytes"] == 64 * 8 and 0 < uses["registers"] < 256

    def missing(tool, *arguments):
        raise DeviceError(f"`{tool}` is not installed", "Install the extra.")

    monkeypatch.setattr(sass, "_run", missing)
    assert "Install the extra" in run.code(session, only_kernel(session), "sass")["remark"]


@pytest.mark.parametrize("loop, stride, sectors", [("i", 64, 32), ("j", 1, 8)])
def test_each_thread_is_tied_to_its_element(loop, stride, sectors):
    read, write = accesses(on_gpu(np.negative, np.ones((32, 64)), steps=[bind(loop, X)]))
    first = read["warps"][0][0]
    assert (read["kind"], write["kind"], read["shape"]) == ("read", "write", (32, 64))
    assert first["elements"].tolist() == [stride * thread for thread in range(32)]
    assert (first["cost"], first["least"]) == (sectors, 8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_bank_conflict_is_counted(dtype):
    itemsize, lanes = np.dtype(dtype).itemsize, np.arange(32)
    turns = [run.accesses._turns(stride * lanes, itemsize) for stride in (0, 1, 2, 32, 33)]
    assert turns == [1, 1, 2, 128 // itemsize, 1]


def test_a_race_is_placed_on_both_of_its_lines():
    session = on_gpu(np.sum, np.ones(4096), steps=SHARED_SUM)
    finding = run.measure(session)["finding"]
    nodes = every_node(run.code(session, finding["kernel"], "scheduled")["nest"])
    lines = [
        next(x["text"] for x in nodes if id_ in x.get("ids", ())) for id_, _ in finding["places"]
    ]
    assert "partial[k_inner_total]" in lines[0] and lines[1].startswith("partial[k_inner] =")
    assert len({thread for _, thread in finding["places"]}) == 2
    verdict = comparison.verdict(session, session.program.names.index("Schedule"))
    assert verdict["kind"] == "bad" and "a race" in verdict["detail"]


def test_the_schedule_picture_shows_what_each_step_binds():
    session = on_gpu(np.negative, C.f32["n"])
    stage = session.program.names.index("Schedule")
    found = run.nests(session, stage)

    def labels(place):
        return {x[1] for node in every_node(found["nests"][place]) for x in node.get("marks", [])}

    added = [labels(step["after"]) - labels(step["before"]) for step in found["steps"]]
    assert [x for x in added if x] == [{"blockIdx.x"}, {X}]
    (launch,) = found["nests"][found["kernels"][0]["nest"]]
    assert "n" in launch["grid"]["blocks"][0] and launch["grid"]["counts"] == [1]


def test_an_endless_loop_on_the_emulators_host_is_stopped():
    def halving(x, rate):
        while x.sum() > 1:
            x = x * rate
        return x

    session = on_gpu(halving, np.ones(8), 1.0)
    outcome = run.start(session, limit=0.2)
    while "running" in outcome:
        outcome = run.wait(session)
    assert outcome == {"stopped": 0.2}


@pytest.mark.parametrize("view", ["run", "passes"])
def test_every_question_of_a_page_has_an_answer(network, view):
    questions = (x for x in VIEWS[view].exported(network) if x != OPTIONAL)
    slow = ("llvm", "ptx", "sass")
    for name, params in (x for x in questions if x[1].get("form") not in slow):
        assert "error" not in (found := answer(network, name, params)), found["error"]["trace"]
