"""The command `adjoint-explorer`. tests/packaging runs it from an installed copy."""

import sys
from pathlib import Path

import pytest
from workshop.solving import NOTEBOOKS

from explorer import cli
from explorer.cli import check, main

MODEL = """
import numpy as np
import compiler as C

def annotated(w: C.f64[3], x: C.f64["n", 3], scale=2.0):
    return np.sum(np.tanh(x @ w)) * scale

def plain(w, x, rate):
    return np.sum(x @ w) * rate
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "model.py").write_text(MODEL)

    def run(*args):
        try:
            status = main(args)
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


def test_help_and_version(command):
    status, said = command("--help")
    assert status == 0 and all(name in said for name in ("lab", "check", "export"))
    status, said = command("--version")
    assert status == 0 and said.startswith("adjoint-explorer ")
    assert command("check", "--nonsense")[0] == 2


def test_lab_adds_what_is_missing_and_overwrites_nothing(command, tmp_path):
    assert command("lab", "class/mine", "--copy-only")[0] == 0
    mine, lost, *others = sorted((tmp_path / "class/mine").iterdir())
    assert [path.name for path in (mine, lost, *others)] == [path.name for path in NOTEBOOKS]
    mine.write_text("my work")
    lost.unlink()
    status, said = command("lab", "class/mine", "--copy-only")
    assert status == 0 and f"Kept {len(NOTEBOOKS) - 1}" in said
    assert mine.read_text() == "my work" and lost.exists()


@pytest.mark.parametrize(
    "args, folder, passed",
    [
        (["--port", "9000"], "adjoint-lessons", ["--port=9000"]),
        (["--no-browser", "mine", "--ip", "localhost"], "mine", ["--no-browser", "--ip=localhost"]),
        (["--port=9000", "mine"], "mine", ["--port=9000"]),
    ],
)
def test_lab_tells_an_options_value_from_the_folder(command, monkeypatch, args, folder, passed):
    opened = []
    monkeypatch.setattr(cli, "open_lab", lambda *args: opened.append(args))
    command("lab", *args)
    assert opened == [(Path(folder), passed)]


@pytest.mark.parametrize("args", [[], ["adjoint-lessons"]])
def test_lab_among_the_lessons_opens_those(command, monkeypatch, args):
    command("lab", "--copy-only")
    monkeypatch.chdir("adjoint-lessons")
    assert "Kept" in command("lab", *args, "--copy-only")[1]
    assert not Path("adjoint-lessons").exists()


def test_export_leaves_a_notebook_alone(command):
    Path("lesson.ipynb").write_text("my work")
    status, said = command("export", "model.py:annotated", "-o", "lesson.ipynb")
    assert status == 1 and "overwrite" in said and Path("lesson.ipynb").read_text() == "my work"


def test_export_gives_keyword_only_parameters(command):
    Path("model.py").write_text("def f(x, *, gain, power=2):\n    return (gain * x**power).sum()")
    flags = ["--arg", "x=f64[3]", "--arg", "gain=f64[3]", "--wrt", "gain"]
    assert command("export", "model.py:f", *flags)[0] == 0
    assert "gain_adjoint" in Path("f.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_export_names_the_encoding_as_the_cause(command, encoding):
    Path("model.py").write_text(MODEL + "# café", encoding=encoding)
    status, said = command("export", "model.py:annotated")
    assert status == 1 and "not UTF-8" in said


def test_lab_refuses_a_file(command):
    status, said = command("lab", "model.py", "--copy-only")
    assert status == 1 and "not a folder" in said


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_export_takes_types_from_annotations(command, tmp_path, header):
    (tmp_path / "model.py").write_text(header + MODEL)
    assert command("export", "model.py:annotated") == (0, "Wrote annotated.html\n")
    assert "w_adjoint" in (tmp_path / "annotated.html").read_text()


def test_export_takes_types_and_values_from_flags(command, tmp_path):
    flags = ["--arg", "w=[1.0, 2.0]", "--arg", "x=f32[rows, 2]", "--arg", "rate=0.5", "--wrt", "w"]
    assert command("export", "model.py:plain", "-o", "page.html", *flags)[0] == 0
    page = (tmp_path / "page.html").read_text()
    assert '"size": "rows"' in page and "w_adjoint" in page and "rate_adjoint" not in page


@pytest.mark.parametrize(
    "args, words",
    [
        (["model.py"], "FILE.py:FUNCTION"),
        (["absent.py:f"], "no Python file"),
        (["model.py:absent"], "annotated, plain"),
        (["model.py:plain"], "--arg 'w="),
        (["model.py:annotated", "--arg", "y=1"], "no parameter `y`"),
        (["model.py:annotated", "--arg", "w=f46[3]"], "cannot read"),
        (["model.py:annotated", "--arg", "w=f64[4]"], "x @ w"),
        (["model.py:annotated", "--wrt", "y"], "'y'"),
        (["model.py:annotated", "-o", "model.py"], "overwrite"),
        (["model.py:annotated", "-o", "absent/page.html"], "absent"),
    ],
)
def test_export_says_what_is_wrong(command, args, words):
    status, said = command("export", *args)
    assert status == 1 and words in said and "Traceback" not in said


def test_export_reads_a_file_as_windows_saves_it(command, tmp_path):
    (tmp_path / "OTHER.PY").write_text(MODEL, encoding="utf-8-sig", newline="\r\n")
    assert command("export", "OTHER.PY:annotated") == (0, "Wrote annotated.html\n")


@pytest.mark.parametrize(
    "file, text, words",
    [("script.py", "raise SystemExit(0)", "__main__"), ("lesson.ipynb", "{}", "to_html")],
)
def test_export_refuses_what_cannot_be_imported(command, tmp_path, file, text, words):
    (tmp_path / file).write_text(text)
    status, said = command("export", f"{file}:f")
    assert status == 1 and words in said


def test_export_quotes_the_line_at_which_the_file_fails(command, tmp_path):
    (tmp_path / "model.py").write_text("size = 1 / 0")
    status, said = command("export", "model.py:f")
    assert status == 1 and "size = 1 / 0" in said and "ZeroDivisionError" in said


@pytest.mark.parametrize(
    "broken, said_of_it",
    [("raise ImportError('no libgvc')", "no libgvc"), ("import os; os._exit(9)", "status 9")],
    ids=["raises", "dies"],
)
def test_check_says_how_to_mend_a_broken_library(
    command, tmp_path, monkeypatch, broken, said_of_it
):
    (tmp_path / "wasmtime.py").write_text(broken)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(check, "PROBES", [p for p in check.PROBES if p.name in ("NumPy", "Layout")])
    status, said = command("check")
    assert status == 1 and "ok     NumPy" in said and "FAILED Layout" in said
    assert said_of_it in said and 'pip install --force-reinstall --no-deps "wasmtime==' in said
