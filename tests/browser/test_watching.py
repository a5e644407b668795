"""Watching a training run in JupyterLab, on a laptop's screen, and moving an explorer along."""

import re

from browser.lab import settle
from browser.parts import assert_readable, choose, node, press, show
from playwright.sync_api import expect

TRAINING = """\
import pathlib, time
from explorer import watch

def fit(ws, x):
    h = x
    for w in ws:
        h = np.tanh(h @ w)
    error = np.sqrt(h + 2 * x[0, 0])
    return np.mean(error)

ws, x = [0.05 * np.eye(4) for _ in range(4)], np.ones((8, 4))
step = watch(fit)

def until(sign):
    while not pathlib.Path(sign).exists():
        step(ws, x)
        time.sleep(0.02)
    pathlib.Path(sign).unlink()"""


def test_a_run_is_followed_to_its_first_nan_and_opened_there(lab, server):
    page = lab.page
    page.set_viewport_size({"width": 1366, "height": 768})
    lab.command("filebrowser:activate")
    lab.run(TRAINING)
    lab.add("until('enough')")
    page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-cell') }")
    panel = lab.wait_for(".ae-watch")
    title, marks = panel.locator(".ae-title"), panel.locator(".ae-mark-row")
    try:  # The cell runs until it is told, so whatever is seen here came while it ran.
        expect(marks).to_contain_text(re.compile(r"vanishes: at h \(1\).*line 7: h = np.tanh"))
        expect(title).not_to_have_text(title.inner_text())
    finally:
        (server.root / "enough").touch()

    last = int(lab.run("step(ws, -x); step(ws, x); print(step.steps[-1])"))
    expect(marks.last).to_contain_text(f"Step {last - 1:,}")
    expect(marks.last).to_contain_text(re.compile("error is the first to hold a NaN.*line 8"))
    expect(title).to_contain_text(f"at step {last:,}: 1.41")
    expect(panel.get_by_role("option")).to_have_count(5)
    assert_readable(page, ".ae-marks", ".ae-layer-list", view=panel)
    assert panel.bounding_box()["height"] <= 640

    paper = "el => getComputedStyle(el).backgroundColor"
    light = panel.evaluate(paper)
    lab.set_theme("JupyterLab Dark")
    expect(panel).not_to_have_css("background-color", light)
    lab.set_theme("JupyterLab Light")

    marks.last.click()
    opened = lab.wait_for(".ae-beneath .ae-explorer")
    expect(opened).to_contain_text("The result is not finite")
    press(page, "◂ Training run")
    expect(opened).to_be_hidden()
    panel.locator(".ae-plot-loss .ae-plot-area").click(position={"x": 5, "y": 40})
    expect(title).to_contain_text("at step 0")
    expect(opened).to_be_visible()
    expect(opened).not_to_contain_text("not finite")

    lab.save()
    stills = [
        out["data"].get("text/html", "")
        for c in lab.cells()
        for out in c["outputs"]
        if "data" in out
    ]
    assert any("<img" in still and "first to hold a NaN" in still for still in stills)


def test_an_explorer_keeps_its_place_at_new_arguments(lab):
    lab.run("def f(w, x):\n    h = np.tanh(x @ w)\n    return np.sum(h * h)")
    page = show(lab, "view = explore(f, np.ones((3, 2)), np.ones((8, 3)), wrt='w'); view")
    choose(page, "Legalize")
    node(page, "h").first.click()
    settle(page)
    lab.run("view.update(np.ones((3, 5)), np.ones((8, 3)))")
    expect(page.locator(".ae-view:visible")).to_contain_text("for p in range(5)")
    expect(node(page, "h").first).to_have_class(re.compile("ae-lit"))
    assert lab.run("print(view.history[view.stage].name)") == "Legalize"
