"""The package does its main job from outside the checkout, however it was installed."""

import json
import re
import signal
import socket
import subprocess
import time
import tomllib
from urllib.request import ProxyHandler, build_opener

import pytest
from workshop.installing import ROOT, environment, from_wheel

LESSONS = len(list(ROOT.glob("notebooks/*.ipynb")))
LINK = r"(http://127\.0\.0\.1:\d+)/lab/tree/00-tour\.ipynb\?token=(\w+)\n"
MAIN_JOB = """
import sys
import numpy as np
import compiler as C
import explorer
from explorer.workshop import load_digits

def loss(w: C.f64[64, 10], x: C.f64["n", 64], labels: C.i64["n"]):
    return C.nn.cross_entropy(x @ w, labels)

if __name__ == "__main__":
    assert C.__file__.startswith(sys.prefix) and explorer.__file__.startswith(sys.prefix)
    x, labels = load_digits()
    w, gradient = np.zeros((64, 10)), C.grad(loss)
    for _ in range(200):
        w -= gradient(w, x, labels)
    print(np.mean((x @ w).argmax(1) == labels))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return from_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def git_url(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git repository")
    return environment(tmp_path / "env").install(f"git+{ROOT.as_uri()}")


@pytest.mark.parametrize("how", ["wheel", pytest.param("git_url", marks=pytest.mark.exhaustive)])
def test_the_main_job(how, request, tmp_path):
    installed = request.getfixturevalue(how)
    (tmp_path / "job.py").write_text(MAIN_JOB)
    assert float(installed.run("python", "job.py", cwd=tmp_path)) > 0.95

    installed.run("adjoint-explorer", "export", "job.py:loss", "-o", "page.html", cwd=tmp_path)
    page = (tmp_path / "page.html").read_text()
    assert all(part in page for part in ("w_adjoint", "--ae-forward:", "function mount"))

    installed.run("adjoint-explorer", "lab", "mine", "--copy-only", cwd=tmp_path)
    assert len(list(tmp_path.glob("mine/*.ipynb"))) == LESSONS
    (credit,) = installed.prefix.glob("lib/*/site-packages/explorer/workshop/data/README.md")
    assert "CC BY 4.0" in credit.read_text()


def test_the_version_is_the_projects(wheel):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert wheel.run("adjoint-explorer", "--version") == f"adjoint-explorer {version}\n"


def is_listening(address):
    """Jupyter prints its address a moment before it listens there."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) == 0


def test_lab_serves_the_learners_copy(wheel, tmp_path):
    command = [
        "adjoint-explorer",
        "lab",
        "my lessons",
        "--no-browser",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    log = tmp_path / "log"
    with log.open("w") as stream:
        options = {"env": wheel.variables(), "stdout": stream, "stderr": stream}
        server = subprocess.Popen(command, cwd=tmp_path, **options)
    try:
        deadline = time.monotonic() + 120
        while not (link := re.search(LINK, log.read_text())) or not is_listening(link[1]):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        address = f"{link[1]}/api/contents?token={link[2]}"
        with build_opener(ProxyHandler({})).open(address) as reply:
            assert "00-tour.ipynb" in [entry["name"] for entry in json.load(reply)["content"]]
    finally:
        server.send_signal(signal.SIGTERM)
        server.wait(60)


def test_the_steps_that_binder_takes(tmp_path):
    image = environment(tmp_path / "env").install("-r", "binder/requirements.txt", cwd=ROOT)
    said = image.run("binder/postBuild", cwd=ROOT)
    assert "Everything works." in said and said.count("Signing notebook") == LESSONS
    oldest = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    assert (ROOT / "binder/runtime.txt").read_text() == f"python-{oldest.removeprefix('>=')}\n"
