"""Each notebook in real JupyterLab, from the installed wheel. A page error fails the test."""

import nbformat
import pytest
from browser.lab import lab_server, open_lab, settle
from playwright.sync_api import expect
from workshop.installing import from_wheel
from workshop.solving import NOTEBOOKS

ALWAYS = ("00-tour", "03-tensors")


@pytest.fixture(scope="module")
def classroom(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classroom")
    installed = from_wheel(folder)
    installed.run("adjoint-explorer", "lab", folder / "lessons", "--copy-only")
    with lab_server(folder / "lessons", installed.python) as server:
        yield server


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.name, marks=[] if path.stem in ALWAYS else pytest.mark.exhaustive)
        for path in NOTEBOOKS
    ],
)
def test_it_runs_and_draws_a_graph(browser, classroom, name):
    path = classroom.root / name
    cells = [c.source for c in nbformat.read(path, as_version=4).cells if c.cell_type == "code"]
    with open_lab(browser, classroom, path) as lab:
        lab.run_all()
        assert not lab.cell_errors()
        explorers = sum(line.startswith("explore(") for c in cells for line in c.split("\n"))
        expect(lab.page.locator(".ae-explorer:not(.ae-watch)")).to_have_count(explorers)
        settle(lab.page)
        expect(lab.wait_for(".ae-explorer :is(.ae-node, .ae-nest)")).to_be_visible()
        assert lab.run("import sys; print(C.__file__.startswith(sys.prefix))") == "True"


def test_an_exercise_before_and_after_it_is_answered(browser, classroom):
    with open_lab(browser, classroom, classroom.root / "03-tensors.ipynb") as lab:
        # Nothing has run: these are the saved outputs, as a notebook that is not trusted has them.
        assert lab.wait_for(".ae-still img").evaluate("image => image.naturalWidth") > 0
        card = lab.wait_for(".ae-exercise")
        expect(card.locator("pre")).to_be_hidden()
        card.get_by_text("Solution", exact=True).click()
        expect(card.locator("pre")).to_contain_text("def tanh_rule")
        expect(card.locator("pre")).to_be_visible()

        lab.run("from explorer.workshop.lessons import tensors")
        lab.run("tensors.matmul.check(lambda g, a, b: (g @ b, a @ g))")
        card = lab.page.locator(".ae-exercise").last
        expect(card).to_contain_text("A transpose is missing")
        expect(card.locator("td", has_text="✗").first).to_be_visible()
        said = lab.run("def rule(g, a, b):\n    return g @ c\n\ntensors.matmul.check(rule)")
        assert "NameError" in said and "return g @ c" in said
