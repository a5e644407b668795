"""`adjoint-explorer check`: tries each part of the installation, and says how to mend it.

Each probe has a process of its own, since a broken native library may crash and not raise.
"""

from __future__ import annotations

import importlib.metadata
import platform
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

SECONDS = 120


class Probe(NamedTuple):
    name: str
    code: str  # raises, or prints what it found
    packages: str  # to install again if it fails; empty for this package itself
    advice: str = ""


PROBES = [
    Probe(
        "NumPy",
        """
        import numpy
        if numpy.lib.NumpyVersion(numpy.__version__) < "2.1.0":
            raise RuntimeError(f"NumPy {numpy.__version__} is too old")
        print(numpy.__version__)
        """,
        "numpy",
    ),
    Probe(
        "LLVM",
        """
        import llvmlite, numpy, compiler
        x = numpy.linspace(-1, 1, 99)
        derivative = compiler.grad(lambda x: numpy.sum(numpy.sin(x)))(x)
        if not numpy.allclose(derivative, numpy.cos(x)):
            raise RuntimeError("a compiled gradient came out wrong")
        print(f"llvmlite {llvmlite.__version__} compiled a gradient, and it is right")
        """,
        "llvmlite",
        "The system must also let a process run code that it has written: see its security policy.",
    ),
    Probe(
        "Layout",
        """
        import pygraphviz
        from explorer.graph.placing import self_test
        self_test()
        print(f"pygraphviz {pygraphviz.__version__} laid out a graph")
        """,
        "pygraphviz graphviz",
        "The wheels of pygraphviz 2 hold Graphviz itself, so there is no other program to install.",
    ),
    Probe(
        "Widgets",
        """
        import anywidget, ipywidgets, jupyterlab
        from jupyter_core.paths import jupyter_path
        from pathlib import Path
        folders = jupyter_path("labextensions")
        for name in ("anywidget", "@jupyter-widgets/jupyterlab-manager"):
            if not any(Path(folder, name, "package.json").exists() for folder in folders):
                raise RuntimeError(f"JupyterLab cannot find its extension {name}")
        print(f"JupyterLab {jupyterlab.__version__} has anywidget {anywidget.__version__}")
        """,
        "anywidget ipywidgets jupyterlab_widgets jupyterlab",
        "Then restart JupyterLab, from this same environment, and reload its page.",
    ),
    Probe(
        "Lessons",
        """
        from explorer import assets
        from explorer.cli.lab import lessons
        from explorer.workshop import load_digits
        if not (assets.script() and assets.styles()):
            raise RuntimeError("the explorer's scripts or styles are missing")
        print(f"{len(lessons())} notebooks and {len(load_digits()[1])} digits")
        """,
        "",
        "Mend what fails above first. Then install Adjoint Explorer again, as you did before.",
    ),
]


def _run(probe: Probe) -> tuple[bool, str]:
    # The probe must import this copy of the package, and nothing from the user's folder.
    root = str(Path(__file__).parents[2])
    code = f"import sys\nif {root!r} not in sys.path: sys.path.insert(0, {root!r})\n"
    command = [sys.executable, "-P", "-c", code + textwrap.dedent(probe.code)]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer in {SECONDS} s"
    if done.returncode == 0:
        return True, done.stdout.strip()
    said = done.stderr.strip().splitlines()
    return False, said[-1] if said else f"Python stopped with status {done.returncode}"


def _requirements(packages: str) -> str:
    """The packages, each with the bound that this one declares, so that pip meets it."""
    try:
        declared = importlib.metadata.requires("adjoint-explorer") or []
    except importlib.metadata.PackageNotFoundError:
        declared = []
    bounds = {line.partition(">=")[0]: line for line in declared}
    return " ".join(f'"{bounds.get(name, name)}"' for name in packages.split())


def check_installation() -> bool:
    print(f"Python {platform.python_version()} at {sys.executable}")
    failures = 0
    for probe in PROBES:
        ok, found = _run(probe)
        print(f"{'ok' if ok else 'FAILED':7}{probe.name:9}{found}", flush=True)
        if not ok:
            failures += 1
            pip = f'To mend it: "{sys.executable}" -m pip install --force-reinstall '
            steps = [pip + _requirements(probe.packages) if probe.packages else "", probe.advice]
            print(textwrap.indent("\n".join(filter(None, steps)), " " * 16))
    print(f"{failures} of {len(PROBES)} checks failed." if failures else "Everything works.")
    return not failures
