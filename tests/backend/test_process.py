"""Calls and compiles amid what else befalls a process: signals, forks and its exit."""

import os
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")

START = """
import os, signal, sys, threading, time
import numpy as np
import compiler as C
from compiler.backend.cpu import threads
from compiler.backend.llvm import engine

threads.set_num_threads(2)
long_sum = C.jit(lambda x, n: np.sin(np.arange(n) % 9 * x).sum())
ONE, FEW, MANY, ENDLESS = np.float64(1), *map(np.int64, (5, 10**8, 10**14))
signal.signal(signal.SIGALRM, signal.default_int_handler)

def on_a_thread(action):
    (thread := threading.Thread(target=action)).start()
    thread.join()
"""


def output_of(script, tmp_path):
    (path := tmp_path / "script.py").write_text(START + textwrap.dedent(script))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, path], capture_output=True, text=True, timeout=120, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_process_ends_cleanly_while_a_daemon_is_in_a_kernel(tmp_path):
    script = """
    def run(depth):  # the system takes back only the deep part of a dead thread's stack
        while depth == 0:
            long_sum(ONE, MANY)
        list(map(run, [depth - 1]))

    class Lingers:
        def __del__(self, sleep=time.sleep, write=os.write):
            sleep(0.5)
            write(1, b"ended")

    long_sum(ONE, FEW)
    threading.Thread(target=run, args=(400,), daemon=True).start()
    time.sleep(0.1)
    sys.lingers = Lingers()
    """
    assert output_of(script, tmp_path) == "ended"


def test_a_child_forked_by_a_thread_can_be_interrupted(tmp_path):
    script = """
    def fork():
        if child := os.fork():
            return print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            long_sum(ONE, ENDLESS)
        except KeyboardInterrupt:
            os._exit(5)

    long_sum(ONE, FEW)
    on_a_thread(fork)
    """
    assert output_of(script, tmp_path) == "5"


def test_a_signal_handler_may_call_the_function_that_it_interrupts(tmp_path):
    script = """
    def handler(*_):
        print(long_sum(ONE, np.int64(10**6)) == wanted)
        raise SystemExit

    wanted = long_sum(ONE, np.int64(10**6))
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    long_sum(ONE, ENDLESS)
    """
    assert output_of(script, tmp_path) == "True"


def test_ctrl_c_does_not_wait_for_llvm_and_leaves_it_usable(tmp_path):
    script = """
    os.environ["ADJOINT_EXPLORER_CACHE"] = ""
    tidy, interrupted = engine.versions.run_passes, threading.Event()

    def slow_tidy(*args):
        engine.versions.run_passes = tidy
        os.kill(os.getpid(), signal.SIGALRM)
        interrupted.wait()
        tidy(*args)

    engine.versions.run_passes = slow_tidy
    try:
        long_sum(ONE, FEW)
    except KeyboardInterrupt:
        interrupted.set()
    threading.stack_size(1 << 16)
    on_a_thread(lambda: print(np.isclose(long_sum(ONE, FEW), np.sin(np.arange(5)).sum())))
    """
    assert output_of(script, tmp_path) == "True"
