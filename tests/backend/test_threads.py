"""The thread pool: every chunk runs once, whatever else is going on."""

import ctypes
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from compiler.backend import machine
from compiler.backend.cpu import threads
from compiler.backend.llvm import engine

BODY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
POLL = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
LOOP = ctypes.CFUNCTYPE(ctypes.c_int32, BODY, ctypes.c_void_p, ctypes.c_int64, POLL)
COUNT_VISITS = """
define i32 @body(ptr %visits, i64 %chunk, i64 %thread) nounwind {
  %mine = getelementptr i64, ptr %visits, i64 %chunk
  %before = atomicrmw add ptr %mine, i64 1 monotonic
  ret i32 0
}"""


@pytest.fixture(autouse=True)
def four_threads():
    threads.set_num_threads(4)
    yield
    threads.set_num_threads(None)


def parallel_for(body, chunks, poll=None):
    wrapped = BODY(lambda _, chunk, thread: body(chunk, thread) or 0)
    return LOOP(threads.PARALLEL_FOR.address())(wrapped, None, chunks, POLL(poll or 0))


def threads_that_meet(count):
    """Run `count` chunks that can only finish if all run at once."""
    barrier, seen = threading.Barrier(count, timeout=30), {}

    def body(chunk, thread):
        barrier.wait()
        seen[thread] = threading.get_ident()

    parallel_for(body, count)
    return seen


def test_each_chunk_runs_once_in_many_loops_from_many_callers():
    code = engine.load(COUNT_VISITS, ["body"])
    loop, body = LOOP(threads.PARALLEL_FOR.address()), BODY(code["body"])

    def run(chunks):
        visits = np.zeros(chunks + 1, np.int64)
        for iteration in range(1, 1001):
            assert loop(body, visits.ctypes.data, chunks, POLL()) == 0
            assert visits.tolist() == [iteration] * chunks + [0]

    run(5)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, [0, 1, 2, 3, 7, 64]))


def test_workers_wake_from_sleep_and_the_caller_is_thread_zero():
    for _ in range(3):
        seen = threads_that_meet(4)
        assert sorted(seen) == [0, 1, 2, 3] and seen[0] == threading.get_ident()
        threading.Event().wait(0.05)


def test_a_lower_count_applies_at_once():
    threads_that_meet(4)
    threads.set_num_threads(2)
    used = set()
    parallel_for(lambda chunk, thread: used.add(thread), 2000)
    assert used <= {0, 1} and used


@pytest.mark.parametrize("count", [1, 4])
def test_a_failure_is_returned_and_cancels_the_rest(count):
    threads.set_num_threads(count)
    ran = []
    assert parallel_for(lambda chunk, thread: ran.append(chunk) or -5, 1000) == -5
    assert 1 <= len(ran) <= count
    assert parallel_for(lambda chunk, thread: 0, 10) == 0


def test_the_caller_polls_while_it_waits_for_a_worker():
    barrier, polled = threading.Barrier(2, timeout=30), threading.Event()

    def body(chunk, thread):
        barrier.wait()
        return thread and not polled.wait(30)

    assert parallel_for(body, 2, lambda _: polled.set() or 9) == 9


def test_a_nested_loop_runs_on_its_caller():
    ran = []
    parallel_for(lambda i, _: parallel_for(lambda j, thread: ran.append((i, j, thread)), 3), 4)
    assert sorted(ran) == [(i, j, 0) for i in range(4) for j in range(3)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_its_own_workers_and_both_exit_cleanly():
    script = f"""
import os, runpy
tests = runpy.run_path({__file__!r})
tests["threads"].set_num_threads(3)
assert len(tests["threads_that_meet"](3)) == 3
if (child := os.fork()) == 0:
    raise SystemExit(len(tests["threads_that_meet"](3)))
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
assert len(tests["threads_that_meet"](3)) == 3
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, env=environment)


def test_the_count_comes_from_the_call_then_the_environment(monkeypatch):
    monkeypatch.setenv(threads.COUNT_VARIABLE, "3")
    assert threads.get_num_threads() == 4
    threads.set_num_threads(None)
    assert threads.get_num_threads() == 3
    monkeypatch.setenv(threads.COUNT_VARIABLE, "many")
    with pytest.raises(ValueError, match="ADJOINT_EXPLORER_THREADS is 'many'"):
        threads.get_num_threads()
    monkeypatch.delenv(threads.COUNT_VARIABLE)
    assert threads.get_num_threads() == machine.available_cores()
    with pytest.raises(ValueError, match="0 threads"):
        threads.set_num_threads(0)
    with pytest.raises(TypeError):
        threads.set_num_threads(2.5)
