"""`lab` never overwrites a lesson, so learners keep their copies from version 0.1.0.

released_lessons.json holds the code cells of those copies. It must not be changed.
"""

import importlib
import json
import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
from workshop.solving import CHECK, NOTEBOOKS, solved

from explorer.cli import main
from explorer.workshop import Exercise

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "released_lessons.json").read_text(encoding="utf-8"))
ALWAYS = "08-trouble"


def test_a_released_folder_gains_the_new_lessons_and_keeps_its_answers(tmp_path, capsys):
    for name, cells in RELEASED.items():
        answered = solved(new_notebook(cells=list(map(new_code_cell, cells))))
        nbformat.write(answered, tmp_path / f"{name}.ipynb")
    (tmp_path / "notes.txt").write_text("my own")
    theirs = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    new = {path.name: path.read_bytes() for path in NOTEBOOKS if path.stem not in RELEASED}
    for added in (len(new), 0):
        assert main(["lab", str(tmp_path), "--copy-only"]) == 0
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == theirs | new
        assert f"and added {added}." in capsys.readouterr().out
    assert set(RELEASED) < {path.stem for path in NOTEBOOKS}  # None comes again by another name.


@pytest.mark.parametrize("name", list(RELEASED)[1:])
def test_a_copy_has_just_the_exercises_that_its_summary_counts(name):
    code = "\n".join(RELEASED[name])
    topic = re.search(r"lessons import (\w+) as exercises", code)[1]
    module = importlib.import_module(f"explorer.workshop.lessons.{topic}")
    made = {f"exercises.{key}" for key, x in vars(module).items() if isinstance(x, Exercise)}
    assert {exercise for _, exercise, _ in CHECK.findall(code)} == made


@pytest.mark.parametrize("is_solved", [pytest.param(False, marks=pytest.mark.exhaustive), True])
@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[] if x == ALWAYS else pytest.mark.exhaustive) for x in RELEASED],
)
def test_a_copy_runs_whole(name, is_solved):
    notebook = new_notebook(cells=list(map(new_code_cell, RELEASED[name])))
    client = NotebookClient(solved(notebook) if is_solved else notebook, timeout=300)
    client.execute(env={**os.environ, "PYTHONPATH": str(HERE.parents[1])})
    count = len(CHECK.findall("\n".join(RELEASED[name])))
    last = notebook.cells[-1].outputs[-1].data["text/plain"]
    assert not count or last.startswith(f"{count * is_solved} of {count} exercises done")
