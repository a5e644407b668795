"""The widget in real JupyterLab, with its kernel: running, changing and sharing."""

import re

from browser import examples
from browser.lab import settle
from browser.parts import choose, node, nodes, press, show, side
from playwright.sync_api import expect


def test_run_it(lab):
    page = show(lab, "view = explore(regression, *regression_inputs(), view='run'); view")
    w, x, y, _ = examples.regression_inputs()
    values = page.locator(".ae-values")
    press(page, "LLVM IR")
    expect(page.locator('[data-code="general"]')).to_contain_text("define")
    page.locator(".ae-run").click()
    expect(values).to_contain_text(f"{examples.regression(w, x, y, 0.5):.6g}")
    expect(page.locator(".ae-times")).to_contain_text(re.compile(r"Native code.*\d .?s.*NumPy.*\d"))
    expect(page.locator(".ae-kernel-time").first).to_contain_text(re.compile(r"\d .?s"))

    page.get_by_role("slider", name="rate").fill("1.5")
    expect(values).to_contain_text(f"{examples.regression(w, x, y, 1.5):.6g}")

    page.get_by_role("button", name="Make axis 0 of x symbolic").click()
    expect(page.locator(".ae-arguments")).to_contain_text("f64[n, 3]")
    settle(page)
    lab.run("program = view.session.program")
    page.get_by_role("slider", name="size n").fill("4")
    expect(values).to_contain_text(f"{examples.regression(w, x[:4], y[:4], 1.5):.6g}")
    expect(page.locator(".ae-inputs-pane")).to_contain_text("Sliced your x, y")
    assert lab.run("view.session.program is program") == "True"

    press(page, "Code")
    press(page, "Loops")
    page.get_by_role("checkbox", name="bind").check()
    expect(page.locator('[data-code="bound"]')).to_contain_text(re.compile(r"n = 4.*\(4", re.S))
    expect(page.locator('[data-code="general"]')).to_contain_text(re.compile(r"any n.*\(n", re.S))
    expect(page.locator(".ae-times")).to_contain_text("sizes bound")
    press(page, "AArch64")
    expect(page.locator('[data-code="general"]')).to_contain_text(re.compile(r"\bldr\b"))
    press(page, "Memory")
    expect(page.locator(".ae-tenant", has_text="w_adjoint").first).to_be_visible()


def test_what_was_interrupted_can_be_tried_again(lab):
    page = show(
        lab,
        "from explorer.views import REQUESTS, check\n"
        "def report(session):\n"
        "    REQUESTS['check.report'] = check.report\n"
        "    raise KeyboardInterrupt\n"
        "REQUESTS['check.report'] = report\n"
        "explore(scalar, 2.0, 5.0)",
    )
    page.get_by_role("tab", name="Check").click()
    press(page, "Try again")
    expect(page.locator(".ae-headline")).to_contain_text("Pass")


def test_an_example_that_fails_leaves_no_old_verdict_or_numbers(lab):
    page = show(lab, "explore(lambda x, i: x[i] ** 2, np.arange(3.0), np.int64(2))")
    for tab, shown in (("Check", ".ae-verdict"), ("Adjoints", ".ae-well")):
        page.get_by_role("tab", name=tab).click()
        expect(page.locator(shown).first).to_be_visible()
        page.get_by_role("slider", name="i", exact=True).fill("4")
        expect(page.locator(".ae-view:visible")).to_contain_text("index 4 is out of bounds")
        expect(page.locator(shown)).to_have_count(0)
        page.get_by_role("slider", name="i", exact=True).fill("1")
    expect(page.locator(".ae-well").first).to_be_visible()


def test_a_long_walk_fetches_its_later_cards(lab):
    page = show(lab, "explore(chain(60), np.ones(2), view='adjoints')")
    press(page, "Next step")
    page.keyboard.press("End")
    expect(page.locator(".ae-step-card")).to_contain_text("The gradient")


def test_change_the_source(lab):
    page = show(lab, "view = explore(scalar, 2.0, 5.0); view")
    page.locator(".ae-source-pane").get_by_role("button", name="Edit").click()
    editor = page.get_by_role("textbox", name="Source")
    editor.fill(editor.input_value().replace("a * b", "a / b"))
    editor.press("Shift+Enter")
    expect(node(page, "c")).to_contain_text("a / b")

    editor.fill(editor.input_value().replace("a / b", "a / q"))
    press(page, "Apply")
    expect(page.locator(".ae-edit-message")).to_contain_text(re.compile("Line 2: .*q", re.S))
    expect(page.locator(".ae-error-line")).to_have_attribute("data-line", "2")
    expect(node(page, "c")).to_contain_text("a / b")

    page.get_by_role("tab", name="Run", exact=True).click()
    page.locator(".ae-run").click()
    expected = examples.scalar(2.0, 5.0) - 2.0 * 5.0 + 2.0 / 5.0
    expect(page.locator(".ae-values")).to_contain_text(f"{expected:.6g}")
    assert lab.run("view.view, scalar(2.0, 5.0) > 11") == "('run', np.True_)"


def test_change_the_passes_from_a_cell_magic(lab):
    page = show(
        lab,
        "%%explore f(np.ones(3), rules=[cancel_log_of_exp], passes=[keep, ...], stage='Simplify')\n"
        "def f(x):\n    return np.sum(np.log(np.exp(x)) * x)\n"
        "def keep(module):\n    return module",
    )
    expect(page.locator(".ae-source")).to_contain_text("np.log(np.exp(x))")
    page.get_by_role("button", name="cancel_log_of_exp").click()
    expect(page.locator(".ae-identity")).to_have_text("log(exp(a)) → a")
    expect(page.locator(".ae-card .ae-code")).to_contain_text("case (ops.exp, a)")
    expect(nodes(side(page, "before"), ".ae-removed")).to_contain_text("log(")

    press(page, "Arrange")
    expect(page.get_by_role("checkbox", name="Run Legalize")).to_be_disabled()
    expect(page.locator(".ae-setting", has_text="Legalize")).to_contain_text("knows only kernels")
    page.get_by_role("checkbox", name="Run Fuse").uncheck()
    expect(page.get_by_role("button", name="Fuse, switched off")).to_be_visible()
    press(page, "Run DCE earlier")
    order = re.compile("Gradient.*keep.*Inline.*Simplify.*DCE.*CSE")
    expect(page.locator(".ae-strip")).to_contain_text(order)
    choose(page, "PlanMemory")
    expect(page.locator(".ae-comparison")).to_contain_text("unchanged")


def test_two_explorers_keep_apart_and_keep_their_keys(lab):
    lab.run("one = explore(scalar, 2.0, 5.0); one")
    page = show(lab, "two = explore(pendulum, 1.0, 0.0); two")
    one, two = (page.locator(".ae-explorer").nth(i) for i in (0, 1))
    node(two, "angle").first.click()
    cells = len(lab.cells())
    for key in ("]", "d", "d", "b"):
        page.keyboard.press(key)
    expect(two.locator('.ae-chip[aria-current="true"]')).to_have_text("Inline")
    assert len(lab.cells()) == cells
    assert one.locator(".ae-lit").count() == 0 < two.locator(".ae-lit").count()
    assert lab.run("one.stage, two.stage") == "(1, 2)"

    lab.run("one.stage = 'Legalize'; two.close()")
    expect(page.locator(".ae-explorer")).to_have_count(1)
    expect(one.locator('.ae-chip[aria-current="true"]')).to_have_text("Legalize")
    for tab in ("Adjoints", "Check", "Run"):
        one.get_by_role("tab", name=tab).click()
        settle(page)
        expect(one.locator(".ae-problem")).to_be_empty()

    lab.set_theme("JupyterLab Dark")
    expect(one).to_have_css("background-color", "rgb(17, 17, 17)")
    lab.set_theme("JupyterLab Light")

    lab.command("notebook:clear-all-cell-outputs")
    expect(page.locator(".ae-explorer")).to_have_count(0)
    lab.run("import time\nfor _ in range(100): time.sleep(0.1 * bool(one.session.program.memo))")
    assert lab.run("len(one.session.program.memo), len(one.session.memo)") == "(0, 0)"


def test_a_saved_notebook_shows_pictures_with_no_kernel(lab, server, notebook):
    page = show(lab, "explore(scalar, 2.0, 5.0)")
    expect(page.locator(".ae-still")).to_be_hidden()
    choose(page, "Simplify")
    expect(page.locator(".ae-still")).to_contain_text("Simplify")
    lab.run("C.capture(scalar, 2.0, 5.0)")
    lab.run("compiled = C.jit(scalar); compiled(2.0, 5.0); compiled")
    lab.save()

    reopened = notebook(path=server.root / "shared.ipynb", run=False).page
    for picture in (".jp-RenderedHTML img[alt*='Simplify']", "img[alt='The graph of scalar']"):
        expect(reopened.locator(picture)).to_be_visible()
        assert reopened.locator(picture).evaluate("image => image.naturalWidth") > 100
    expect(reopened.get_by_text("scalar, compiled for one signature")).to_be_visible()
    expect(reopened.get_by_text("model not found")).to_have_count(1)
    expect(reopened.get_by_text("model not found")).to_be_hidden()
