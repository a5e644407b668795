"""What people do in a real kernel: autoreload, timed cells and the cell magic."""

import os
import sys
import time

import pytest

BRANCHY = "def h(x):\n    if x[0] > 0:\n        return np.sum(x)\n    return np.sum(x * x)\n"


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, code):
        """What the cell printed, or its error, and the cell's number."""
        said = []

        def hear(message):
            said.append(message["content"].get("text", "") + message["content"].get("evalue", ""))

        reply = self.client.execute_interactive(code, output_hook=hear, timeout=90)
        return "".join(said).strip(), reply["content"]["execution_count"]


def started(tmp_path):
    manager = pytest.importorskip("jupyter_client.manager").KernelManager()
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(
        env={**os.environ, "IPYTHONDIR": str(tmp_path / "ipython")}, cwd=str(tmp_path)
    )
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        made = Kernel(manager, client)
        made.run("import numpy as np, compiler as C\nfrom explorer import explore\nx = np.ones(3)")
        yield made
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    yield from started(tmp_path_factory.mktemp("kernel"))


@pytest.fixture
def fresh_kernel(tmp_path):
    yield from started(tmp_path)


@pytest.mark.parametrize("option", ["2 --full", "2"])
def test_autoreload_keeps_a_function_compilable(fresh_kernel, tmp_path, option):
    pytest.importorskip("IPython.extensions.autoreload")  # IPython 7 has none for Python 3.12
    pytest.importorskip("IPython", minversion="9" if "--full" in option else None)
    kernel, file = fresh_kernel, tmp_path / "model.py"
    file.write_text("import numpy as np\n\n" + BRANCHY)
    kernel.run(f"%load_ext autoreload\n%autoreload {option}\nimport model")
    assert kernel.run("print(C.jit(model.h)(x))")[0] == "3.0"
    time.sleep(1.1)
    file.write_text(file.read_text().replace("np.sum(x)", "2 * np.sum(x)"))
    assert kernel.run("print(C.jit(model.h)(x))")[0] == "6.0"


def test_a_function_in_a_timed_cell_compiles(kernel):
    said, _ = kernel.run("%%time\n" + BRANCHY + "print(C.grad(h)(x))")
    assert "[1. 1. 1.]" in said


def test_the_magic_names_its_own_cell(kernel):
    said, number = kernel.run("%%explore f(x)\ndef f(x):\n    return np.fft.fft(x)")
    is_numbered = pytest.importorskip("IPython").version_info >= (8, 7)
    assert (f"In [{number}], line 3" if is_numbered else "a cell, line 3") in said


def test_the_magic_counts_leading_blank_lines(kernel):
    said, _ = kernel.run("%%explore f(x)\n\n\ndef f(x):\n    return np.fft.fft(x)")
    assert "line 5" in said


def test_the_magic_does_not_expand_braces_in_its_call(kernel):
    said, _ = kernel.run("%%explore g(x, '{x}')\ndef g(x, s):\n    assert s == '{x}'\n    return x")
    assert said == ""


def test_the_magic_does_not_lend_its_future_import_to_the_cell(kernel):
    cell = "%%explore f(x)\ndef f(x, k: int = 2):\n    return np.sum(x)\nprint(f.__annotations__)"
    assert kernel.run(cell)[0] == "{'k': <class 'int'>}"
