"""One browser and one JupyterLab server for all the browser tests."""

import itertools
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from browser.lab import ROOT, guarded_page, lab_server, launch, open_lab, settle, write_notebook
from playwright.sync_api import expect

expect.set_options(timeout=30_000)

IMPORTS = f"""\
import sys; sys.path.append({str(ROOT / "tests")!r})
import numpy as np, compiler as C
from browser.examples import *
from explorer import explore"""


# Not for the session: Playwright holds the event loop, which nbval's tests need after these.
@pytest.fixture(scope="module")
def browser():
    with launch() as browser:
        yield browser


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with lab_server(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture
def page_of(browser, tmp_path):
    """Exports an explorer and opens the page, with no server and no network."""
    numbers = itertools.count()

    def open_page(explorer, size=(1400, 1000), complete=False, **options):
        path = tmp_path / f"page{next(numbers)}.html"
        explorer.to_html(path, complete=complete)
        page = stack.enter_context(guarded_page(browser, path.as_uri(), size, **options))
        page.goto(path.as_uri())
        settle(page)
        return page

    with ExitStack() as stack:
        yield open_page


@pytest.fixture
def notebook(browser, server):
    """Opens a notebook of these cells, or a copy of the one at `path`, and runs it."""

    def open_notebook(*cells, path=None, run=True, size=(1400, 1000)):
        folder = Path(tempfile.mkdtemp(dir=server.root))
        file = shutil.copy(path, folder) if path else write_notebook(folder / "test.ipynb", *cells)
        lab = stack.enter_context(open_lab(browser, server, file, size))
        if run:
            lab.run_all()
            assert not lab.cell_errors()
        return lab

    with ExitStack() as stack:
        yield open_notebook


@pytest.fixture(scope="module")
def shared(browser, server):
    with open_lab(browser, server, write_notebook(server.root / "shared.ipynb", IMPORTS)) as lab:
        lab.run_all()
        yield lab


@pytest.fixture
def lab(shared):
    """One notebook and one kernel serve a file's tests, since starting them takes the longest."""
    yield shared
    shared.command("notebook:select-all")
    shared.command("notebook:delete-cell")
