"""In real JupyterLab, an explorer stays one snapshot, loses no work, and says when it is dead."""

from browser.lab import PANEL, settle
from browser.parts import choose, node, nodes, press, show
from playwright.sync_api import expect


def editor_of(page):
    return page.get_by_role("textbox", name="Source")


def test_a_draft_outlives_the_editor_and_the_cell(lab):
    page = show(lab, "explore(scalar, 2.0, 5.0)")
    press(page, "Edit")
    draft = editor_of(page).input_value().replace("a * b", "a / b")
    editor_of(page).fill(draft)
    editor_of(page).press("Escape")
    press(page, "Edit the draft")
    press(page, "Done")
    lab.command("notebook:clear-all-cell-outputs")
    show(lab, "explore(scalar, 2.0, 5.0)")
    press(page, "Edit the draft")
    expect(editor_of(page)).to_have_value(draft)

    press(page, "Apply")
    runs = lab.cells()[-1]["execution_count"]
    page.get_by_role("button", name="Apply").press("Shift+Enter")
    settle(page)
    assert lab.cells()[-1]["execution_count"] == runs
    expect(node(page, "c")).to_contain_text("a / b")

    press(page, "Copy to a cell")
    lab.add("")
    page.locator(".jp-Cell").last.locator(".cm-content").press("Control+v")
    expect(page.locator(".jp-Cell").last).to_contain_text("c = a / b")

    editor_of(page).fill(draft.replace("return ", ""))
    press(page, "Apply")
    expect(page.locator(".ae-edit-message")).to_contain_text("`scalar` returns nothing")
    press(page, "Revert")
    expect(node(page, "c")).to_contain_text("a * b")


def test_a_program_that_fails_is_drawn_and_then_mended(lab):
    page = show(lab, "explore(mismatch, np.ones((4, 8)), np.ones((2, 8)), np.ones((5, 4)))")
    expect(node(page, "h")).to_contain_text("f64[5, 8]")
    for words in ("out = h @ w2", "h: f64[5, 8]", "w2: f64[2, 8]", "ShapeError"):
        expect(nodes(page, ".ae-fault-box")).to_contain_text(words)
    press(page, "Edit")
    editor_of(page).fill(editor_of(page).input_value().replace("h @ w2", "h @ w2.T"))
    press(page, "Apply")
    choose(page, "Gradient")
    expect(node(page, "out")).to_contain_text("f64[5, 2]")
    expect(nodes(page, ".ae-fault-box")).to_have_count(0)


def test_later_cells_change_nothing_and_sizes_move_together(lab):
    page = show(
        lab,
        "scale = 2.0\n"
        "def f(z, labels, other):\n"
        "    return scale * z[np.arange(len(labels)), labels].sum() + other.sum()\n"
        "explore(f, np.ones((4, 3)), np.arange(4) % 3, np.ones(5), view=('run', 'passes'))",
    )
    lab.run("scale = 100.0")
    press(page, "Make axis 0 of z symbolic")
    expect(page.locator(".ae-arguments")).to_contain_text("i64[n]")
    press(page, "Make axis 0 of other symbolic")
    page.get_by_role("combobox", name="Tie m to another size").select_option("n")
    expect(page.locator(".ae-arguments")).to_contain_text("otherf64[n]")
    page.get_by_role("slider", name="size n").fill("13")
    settle(page)
    page.locator(".ae-run").click()
    expect(page.locator(".ae-values")).to_contain_text("39")


def test_bound_code_is_that_of_the_kernel_that_is_open(lab):
    page = show(
        lab,
        "def f(x, w, b, c):\n    return np.sum((np.tanh(x + b) @ w + c) ** 2)\n"
        "args = np.ones((64, 32)), np.ones((32, 16)), np.ones(32), np.ones(16)\n"
        "explore(f, *args, wrt=('b', 'c'), view='run')",
    )
    press(page, "Make axis 0 of x symbolic")
    page.get_by_role("checkbox", name="bind").check()
    page.locator(".ae-kernel-row", has=page.locator("b", has_text="b_adjoint")).click()
    expect(page.locator('[data-code="bound"]')).to_contain_text("b_adjoint")


def test_the_keys_still_work_when_what_had_the_focus_is_gone(lab):
    page = show(lab, "explore(redundant, np.ones(3), stage='Simplify')")
    page.locator(".ae-tally").first.click()
    expect(page.locator(".ae-position")).to_contain_text("rewrite 1 of")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".ae-position")).to_contain_text("rewrite 2 of")


def test_what_is_left_out_is_counted(lab):
    page = show(lab, "explore(lambda *xs: sum(x * x for x in xs), *np.arange(45.0), view='passes')")
    expect(page.locator(".ae-arguments")).to_contain_text("and 5 more")
    expect(nodes(page, ".ae-end-box").last).to_contain_text("and 38 more")


def test_a_restart_is_told_at_once_and_the_draft_stays(lab):
    """The last test here, since it ends their kernel."""
    page = show(lab, "explore(pendulum, 1.0, 0.0)")
    press(page, "Edit")
    editor_of(page).fill("def unsaved(): pass")
    page.evaluate(f"() => {{ window.restarted = {PANEL}.sessionContext.restartKernel() }}")
    expect(page.locator(".ae-gone")).to_contain_text("Run its cell again")
    expect(editor_of(page)).to_have_value("def unsaved(): pass")
    expect(node(page, "speed")).to_be_visible()
    # The old kernel's last status is idle, and the server cannot shut down one that is restarting.
    page.evaluate("async () => { await window.restarted }")
    lab.wait_for_kernel()
