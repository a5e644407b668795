"""The first cell of each lesson installs the package where it is missing, as on Colab."""

import subprocess
import sys
import venv

import nbformat
import pytest
from workshop.installing import ROOT, Environment
from workshop.solving import NOTEBOOKS

RUN = """
import builtins, sys
from IPython.core.interactiveshell import InteractiveShell
builtins.input = lambda prompt: sys.argv[1]
for cell in sys.argv[2:]:
    InteractiveShell.instance().run_cell(cell).raise_error()
"""


def code_of(path):
    cells = nbformat.read(path, as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == "code"]


def test_every_lesson_begins_with_the_same_cell():
    (first,) = {code_of(path)[0] for path in NOTEBOOKS}
    assert "%pip install" in first


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.version_info[:2] != (3, 13), reason="Colab has Python 3.13")
def test_it_installs_and_changes_none_of_colabs_packages(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "repository"], check=True)
    venv.create(tmp_path / "colab", with_pip=True, symlinks=True)
    colab = Environment(tmp_path / "colab")
    colab.run("python", "-m", "pip", "install", "--requirement", ROOT / ".ci/stacks/colab.txt")
    before = set(colab.run("python", "-m", "pip", "freeze").splitlines())
    address, job = (tmp_path / "repository").as_uri(), "print(C.grad(lambda x: x * x)(21.0))"
    said = colab.run("python", "-c", RUN, address, *code_of(NOTEBOOKS[0])[:2], job)
    assert said.endswith("42.0\n")
    assert before < set(colab.run("python", "-m", "pip", "freeze").splitlines())
