"""`adjoint-explorer site`."""

from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from explorer.cli import main

TEXT = "# A <b> title\n\nSo $a_1 < b_2$, for `$5` or `$6`. [Again](first%20one.ipynb)"
CODE = "from explorer import explore\nexplore(lambda x: x * x, 3.0, view='passes')"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.chdir(tmp_path)


def write(name, *cells):
    """As Notepad saves it."""
    text = nbformat.writes(new_notebook(cells=list(cells)))
    Path(name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    return name


def test_each_explorer_becomes_a_page_in_a_frame():
    notebook = write("first one.ipynb", new_markdown_cell(TEXT), new_code_cell(CODE))
    assert main(["site", "out", notebook]) == 0
    assert '"first%20one.html">A &lt;b&gt; title' in Path("out/index.html").read_text()
    page = Path("out/first one.html").read_text(encoding="utf-8")
    assert 'src="first%20one/1.html"' in page and "ae-still" not in page
    assert page.count("<math") == 1 and "<code>$5</code>" in page and ".ipynb" not in page
    assert "<script" not in page and "show_pages" not in page
    assert "ae-answers" in Path("out/first one/1.html").read_text(encoding="utf-8")


def test_nothing_is_written_if_a_cell_fails(capsys):
    assert main(["site", "out", write("bad.ipynb", new_code_cell("1 / 0"))]) == 1
    assert "ZeroDivisionError" in capsys.readouterr().err and not Path("out").exists()


def test_other_files_are_neither_overwritten_nor_taken_for_notebooks(capsys):
    Path("index.html").write_text("mine")
    assert main(["site", "."]) == 1 and "holds other files" in capsys.readouterr().err
    Path("notes.ipynb").write_text("mine")
    assert main(["site", "out", "notes.ipynb"]) == 1 and "not a notebook" in capsys.readouterr().err
