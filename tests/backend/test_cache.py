"""Compiled code on disk saves time, and can do nothing else."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

from compiler.backend.llvm import cache, engine

TEXT = "define i64 @f(i64 %x) {{ %y = mul i64 %x, {}  ret i64 %y }}".format


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """The texts that reach LLVM."""
    texts, real = [], engine._compile
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setattr(engine, "_compile", lambda *x: texts.extend(x[3:]) or real(*x))
    return texts


def times_seven(k):
    code = engine.load(TEXT(k), ["f"])
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(code["f"])(7)


def test_a_text_is_compiled_once(compiled):
    assert [times_seven(k) for k in (2, 3, 2, 3)] == [14, 21, 14, 21]
    assert compiled == [TEXT(2), TEXT(3)]


def test_another_version_compiles_again(compiled, monkeypatch):
    times_seven(2)
    monkeypatch.setattr(engine.llvmlite, "__version__", "9")
    assert times_seven(2) == 14 and len(compiled) == 2


def test_texts_that_share_a_slot_keep_their_own_code(compiled, monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "SLOTS", 1)
    assert [times_seven(k) for k in (2, 3, 2)] == [14, 21, 14]
    assert len(list(tmp_path.glob("objects/*"))) == 1


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:-9] + b"?" * 9, lambda x: x * 2]
)
def test_a_damaged_file_is_made_again(compiled, tmp_path, damage):
    times_seven(2)
    (file,) = tmp_path.glob("objects/*")
    file.write_bytes(damage(file.read_bytes()))
    assert times_seven(2) == times_seven(2) == 14 and len(compiled) == 2


@pytest.mark.parametrize("folder", ["", "a file", "open to all"])
def test_a_folder_that_will_not_do_is_not_used(compiled, monkeypatch, tmp_path, folder):
    if folder == "open to all" and os.name == "nt":
        pytest.skip("Windows has no such mode")
    monkeypatch.chdir(tmp_path)
    Path("a file").touch()
    Path("open to all/objects").mkdir(parents=True)
    Path("open to all/objects").chmod(0o777)
    monkeypatch.setenv(cache.FOLDER_VARIABLE, folder)
    assert times_seven(2) == times_seven(2) == 14 and len(compiled) == 2
    assert not list(tmp_path.rglob("*.o"))


def test_processes_may_share_a_folder(compiled, tmp_path):
    script = """if True:
        import numpy as np, compiler as C
        from compiler.backend.llvm import cache
        cache.SLOTS = 2
        for k in range(2, 12):
            assert C.jit(lambda x: x * k)(np.ones(3))[0] == k"""
    root = Path(engine.__file__).parents[3]
    runs = [subprocess.Popen([sys.executable, "-c", script], cwd=root) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert {file.name for file in tmp_path.glob("objects/*")} == {"0.o", "1.o"}


def test_a_second_process_compiles_nothing(compiled):
    script = """if True:
        import sys, numpy as np, compiler as C
        from compiler.backend.llvm import engine
        if sys.argv[1] == "again":
            engine._compile = None
        assert C.grad(lambda w: np.sum(np.sin(w @ w)))(np.zeros((99, 99))).sum() == 0"""
    for run in ("first", "again"):
        root = Path(engine.__file__).parents[3]
        subprocess.run([sys.executable, "-c", script, run], cwd=root, check=True)
