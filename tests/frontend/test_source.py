"""Finding the source that a function was compiled from, and no other."""

import argparse
import ast
import dataclasses
import importlib.util
import linecache
import os
import statistics
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from frontend.agree import VECTORS, agree, refusal

import compiler as C
from compiler.frontend.state.source import definition_of

BRANCHING = "import numpy as np\ndef f(x):\n    return np.sum(x, axis=0) if x[0] > 0 else x[1]\n"


def load(path, text):
    path.write_bytes(text.encode())
    spec = importlib.util.spec_from_file_location("lesson", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    "text",
    [
        BRANCHING.replace("    ", "\t"),
        BRANCHING.replace("\n", "\r\n"),
        "\ufeff" + BRANCHING,
        "# \f page \u2028 break\n" + BRANCHING.replace("x[", "θ[").replace("(x", "(θ"),
        "from __future__ import annotations\n" + BRANCHING,
        "g, f = (lambda x: 1 if x[0] > 0 else 2), (lambda x: 2 if x[0] > 0 else 1)",
        "f = (lambda k: lambda x: k if x[0] > 0 else -k)(2)",
        "if True:\n  def f(x):\n    '''text\nat the margin'''\n    return 1 if x[0] > 0 else 2",
    ],
    ids="tabs crlf bom unicode future two_lambdas nested_lambdas indented".split(),
)
def test_source_as_editors_save_it(text, tmp_path):
    agree(load(tmp_path / "lesson.py", text).f, VECTORS)


def test_carets_count_characters(tmp_path):
    lesson = load(tmp_path / "lesson.py", "def f(θ):\n\treturn θ * θ + θ @ θ[:2]\n")
    assert "    return θ * θ + θ @ θ[:2]\n" + " " * 19 + "^" * 9 in refusal(lesson.f, VECTORS[0])


@pytest.mark.parametrize("edit", ["x * 3 + 1", "x * 2 - 1", "1 + x * 2", "x *"])
def test_a_file_that_changed_after_its_import_is_not_believed(edit, tmp_path):
    path = tmp_path / "lesson.py"
    lesson = load(path, "def f(x):\n    return x * 2 + 1\n")
    path.write_text(f"def f(x):\n    return {edit}\n")
    assert definition_of(lesson.f.__code__) is None
    agree(lesson.f, VECTORS)


def test_an_edit_of_one_keyword_is_noticed(tmp_path):
    path, text = (
        tmp_path / "lesson.py",
        "def f(x):\n for _ in 1, 2:\n  x = x * 2\n  break\n return x",
    )
    lesson = load(path, text)
    path.write_text(text.replace("break", "continue"))
    agree(lesson.f, VECTORS)


def test_without_source_a_test_of_data_is_refused_with_the_reason():
    cell = {}
    exec(BRANCHING, cell)
    assert "The source of `f` cannot be found" in refusal(cell["f"], VECTORS[0])


def test_without_source_sizes_may_be_symbolic_and_arrays_written():
    cell = {"np": np}
    exec("def f(x):\n y = np.zeros((len(x), 2))\n y[:, 0] += x\n return y", cell)
    agree(cell["f"], VECTORS, C.f64["n"])


@pytest.mark.parametrize("module", [argparse, dataclasses, statistics])
def test_every_function_of_a_real_module_is_found(module):
    owners = [module, *(x for x in vars(module).values() if isinstance(x, type))]
    functions = [f for x in owners for f in vars(x).values() if isinstance(f, types.FunctionType)]
    functions = [f for f in functions if f.__name__ != "__annotate__"]  # made by Python itself
    codes = [f.__code__ for f in functions if f.__code__.co_filename == module.__file__]
    assert len(codes) > 20
    assert [code.co_qualname for code in codes if definition_of(code) is None] == []


def test_a_notebook_cell_is_quoted_by_its_number():
    script = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in [
    "import numpy as np, compiler as C",
    "%time pass\\ndef layer(x):\\n    return np.sum(x @ x, axis=0) if x[0, 0] > 0 else x",
    "def predict(x):\\n    return layer(x)",
    "C.capture(predict, np.ones((2, 3)))",
]:
    shell.run_cell(cell, store_history=True)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "In [2], line 3, in layer" in shown
    assert "called from In [3], line 2, in predict" in shown
    assert "frontend" not in shown


@pytest.mark.parametrize("text", ["x + noise.rng.normal()", "x + next(noise.items)"])
def test_a_function_with_no_source_cannot_draw_or_advance(text):
    noise = types.SimpleNamespace(rng=np.random.default_rng(0), items=iter([1.0]))
    message = refusal(eval(f"lambda x, noise: {text}"), 1.0, noise)
    assert "random numbers" in message or "an iterator" in message
    agree(eval("lambda x: x * (noise is None)", {"noise": noise}), VECTORS)


def run_cells(folder, *cells):
    """What the cells print. `edit(old, new)` changes model.py, as if a second later."""
    script = f"""
import os, pathlib
from IPython.core.interactiveshell import InteractiveShell
def edit(old, new, file=pathlib.Path("model.py")):
    later = file.stat().st_mtime + 2
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, (later, later))
shell = InteractiveShell.instance(user_ns={{"edit": edit}}, colors="nocolor")
for cell in ["import numpy as np, compiler as C; x = np.ones(3)", *{cells!r}]:
    shell.run_cell(cell, store_history=True)
"""
    root = str(Path(C.__file__).parent.parent)
    env = {**os.environ, "PYTHONPATH": root, "IPYTHONDIR": str(folder / "ipython")}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, env=env).stdout


MODEL = '''
import numpy as np
import compiler as C

class Layer:
    def __call__(self, x):
        """A docstring
        of two lines."""
        return (np.sum(x)
                if x[0] > 0
                else 0.0) * 1

def make(k):
    return lambda x: k * 10 if x[0] > 0 else 0

def untouched(x):
    return np.max(x) * 100 if x[0] > 0 else 0.0

def total(x):
    return Layer()(x) + untouched(x)  # last
'''


def test_autoreload_keeps_every_function_of_a_module_compilable(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    show = "print('got', C.jit(model.total)(x), C.jit(model.make(1))(x))"
    added = "+ added(x)\ndef added(x):\n    return 1000 if x[0] > 0 else 0"
    shown = run_cells(
        tmp_path,
        "%load_ext autoreload\n%autoreload 2\nimport model",
        "edit('0) * 1', '0) * 2'); edit('k * 10', 'k * 20'); edit('class', '# moved\\nclass')",
        show,
        f"edit('# last', {added!r})",
        show,
        "edit('np.max(x) * 100', 'np.fft.fft(x)')",
        show,
    )
    assert "got 106.0 20\ngot 1106.0 20\n" in shown
    assert "model.py, line 18, in untouched" in shown


def test_code_inside_a_magic_is_found(tmp_path):
    shown = run_cells(
        tmp_path,
        "%%time\n\ndef f(x):\n    return x[0] if x[0] > 0 else x @ x[1:]",
        "%time print('got', C.jit(lambda x: 1 if x[0] > 0 else 2)(x))",
        "%%timeit -n 1 -r 1\nk = 3\nprint('got', C.jit(lambda x: k if x[0] > 0 else 2)(x))",
        "C.jit(f)(x)",
    )
    assert "got 1" in shown and "got 3" in shown
    assert "In [2], line 4, in f\n    return x[0] if" in shown


def test_names_that_are_private_to_a_marimo_cell(monkeypatch):
    cell = "_k = 3.0\ndef _f(x):\n    _y = x * _k\n    return _y if x > 0 else x\n"
    tree, file, names = ast.parse(cell), "__marimo__cell_vblA_.py", {}
    tree.body[1].name = "_cell_vblA_f"
    for node in ast.walk(tree):
        if getattr(node, "id", "") == "_k":
            node.id = "_cell_vblA_k"
    monkeypatch.setitem(linecache.cache, file, (len(cell), None, cell.splitlines(True), file))
    exec(compile(tree, file, "exec"), names)
    assert [C.grad(names["_cell_vblA_f"])(x) for x in (2.0, -2.0)] == [3.0, 1.0]


def test_a_function_with_no_source_may_sum_a_generator():
    f = eval("lambda x: sum(np.sum(part) for part in (x, 2 * x))")
    assert list(C.grad(f)(np.ones(2))) == [3, 3]
