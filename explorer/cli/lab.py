"""`adjoint-explorer lab`: the learner's own copy of the lessons, in JupyterLab."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .errors import CommandError

TOUR = "00-tour.ipynb"
FOLDER = Path("adjoint-lessons")


def lessons() -> list[Path]:
    """A wheel holds them inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    for folder in (package / "workshop" / "notebooks", package.parent / "notebooks"):
        if (folder / TOUR).exists():
            return sorted(folder.glob("*.ipynb"))
    raise CommandError("this installation has no lessons. Install the package again.")


def with_values_attached(words: Sequence[str], own: Sequence[str]) -> list[str]:
    """`--port 9000` becomes `--port=9000`, so that no option's value is taken for the folder."""
    joined: list[str] = []
    for word in words:
        last = joined[-1] if joined else ""
        is_open = last.startswith("-") and "=" not in last and last not in (*own, "--")
        if is_open and not word.startswith("-") and _takes_a_value(last):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _takes_a_value(option: str) -> bool:
    from jupyterlab.labapp import LabApp

    return option.lstrip("-") not in LabApp.flags


def lessons_folder(given: Path | None) -> Path:
    """Someone who is already among their lessons wants those, and no blank copy inside them."""
    here = Path.cwd()
    means_here = given is None or (given == Path(here.name) and not given.exists())
    if means_here and any((here / lesson.name).exists() for lesson in lessons()):
        return here
    return given or FOLDER


def copy_lessons(folder: Path) -> str:
    """Copies those that the folder lacks, and says what it did."""
    if folder.exists() and not folder.is_dir():
        raise CommandError(f"{folder} is a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    copied = kept = 0
    for lesson in lessons():
        content = lesson.read_bytes()
        try:
            with (folder / lesson.name).open("xb") as copy:
                copy.write(content)
            copied += 1
        except FileExistsError:
            kept += 1
    if not kept:
        return f"Copied {copied} notebooks to {folder}."
    return f"Kept {kept} notebooks in {folder} as they are, and added {copied}."


def open_lab(folder: Path, options: Sequence[str]) -> int:
    folder = folder.resolve()
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder}"]
    command += [f"--LabApp.default_url=/lab/tree/{TOUR}", *options]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")  # as in most containers
    # A kernel that is named just `python` must be this one, even if no environment is active.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path}
    if os.name == "posix":
        os.execve(sys.executable, command, environment)  # so that signals go to JupyterLab alone
    try:
        return subprocess.call(command, env=environment)
    except KeyboardInterrupt:
        return 0
