"""The pause of Python's cycle collector while compiling."""

import gc
import os

import pytest

from compiler.ir.builder import collector_paused


def test_only_the_outermost_pause_ends_it():
    with collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_during_a_compile_collects_garbage():
    with collector_paused():
        if not (child := os.fork()):
            os._exit(gc.isenabled())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
