"""The saved notebooks. nbval runs them as they are; here they are read, and run when solved."""

import os
import re

import nbformat
import pytest
from nbclient import NotebookClient
from workshop.solving import CHECK, NOTEBOOKS, solved

TOUR, *LESSONS = NOTEBOOKS


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def text_of(notebook):
    return "\n".join(out.get("text") or out.data["text/plain"] for out in outputs(notebook))


def run_solved(number):
    (path,) = TOUR.parent.glob(f"{number:02}-*.ipynb")
    notebook, root = solved(nbformat.read(path, as_version=4)), TOUR.parents[1]
    NotebookClient(notebook, timeout=300).execute(env={**os.environ, "PYTHONPATH": str(root)})
    said = text_of(notebook)
    assert re.search(r"\n(\d+) of \1 exercises done", said)
    return said


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_reads_well_without_a_kernel(path):
    notebook, text = nbformat.read(path, as_version=4), path.read_text()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert not [o for o in outputs(notebook) if "ename" in o or o.get("name") == "stderr"]
    assert re.search(r"(?s)ae-still.*?<img", text) and "vnd.jupyter.widget" not in text
    assert len(text) < 300_000
    assert all((path.parent / name).exists() for name in re.findall(r"\]\((\S+\.ipynb)\)", text))


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_an_untouched_lesson_lists_its_exercises_as_open(path):
    notebook = nbformat.read(path, as_version=4)
    count = sum(len(CHECK.findall(cell.source)) for cell in notebook.cells)
    headline, *rows = outputs(notebook)[-1].data["text/plain"].split("\n")
    assert count >= 3 and headline == f"0 of {count} exercises done"
    assert all(row.startswith("○ Open") for row in rows)


def test_the_tour_reads_unseen_digits():
    said = text_of(nbformat.read(TOUR, as_version=4))
    assert float(re.search(r"([\d.]+)% of the 360 unseen", said)[1]) >= 95


def test_the_mended_rule_passes_the_check():
    assert "The check's verdict: pass" in run_solved(5)


def test_each_schedule_of_the_product_is_built_and_timed():
    assert len(re.findall("times as fast", run_solved(12))) == 6


def test_checkpoints_save_memory():
    taped, checkpointed = map(float, re.findall(r"([\d.]+) MB", run_solved(8)))
    assert checkpointed < taped / 4


def test_the_network_learns_only_from_a_good_start():
    said = run_solved(11)
    timid, good = map(int, re.findall(r"(\d+)%.* read correctly", said))
    assert timid < 20 and good > 80 and "The two runs agree: True" in said
    assert "The first value that matches no true adjoint is `indirect`" in said
    assert "for loss: pass" in said


def test_the_project_finds_the_pendulums_constants():
    pull, friction = re.search(r"pull ([\d.]+), friction ([\d.]+)", run_solved(9)).groups()
    assert (float(pull), float(friction)) == pytest.approx((9.0, 0.6), abs=0.05)


def test_the_largest_gradients_are_those_of_the_spoilt_labels():
    assert re.search(r"[56] of these have a spoilt label", run_solved(13))
