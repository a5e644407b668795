"""How quickly the explorer answers, in real JupyterLab with a warm kernel.

    python benchmarks/explorer_latency.py

Each time is taken in the page, from the action until the frame after its result was drawn.
It exits with 1 if a median misses its target.
"""

import re
import statistics
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from browser.lab import lab_server, launch, open_lab, settle, write_notebook  # noqa: E402

REPEATS = 5
SETUP = f"""\
import sys; sys.path.append({str(TESTS)!r})
import numpy as np
from browser.examples import chain, network, network_inputs
from explorer import explore
inputs = network_inputs(1500)"""

# Does `action`, and waits until `done` holds and a frame has been painted.
TIMER = """async () => {{
    const $ = (selector) => document.querySelector(selector);
    const frame = () => new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
    await frame();
    const start = performance.now();
    {action};
    do {{
        await frame();
        if (performance.now() - start > 60000) throw new Error("Nothing was drawn in a minute.");
    }} while (!({done}));
    return performance.now() - start;
}}"""


def timed(lab, action, done):
    milliseconds = lab.page.evaluate(TIMER.format(action=action, done=done))
    settle(lab.page)
    return milliseconds


def first_paint(lab, code):
    lab.command("notebook:clear-all-cell-outputs")
    lab.add(code)
    lab.wait_for_kernel()
    run = "window.jupyterapp.commands.execute('notebook:run-cell')"
    return timed(lab, run, "$('.ae-explorer .ae-node')")


def step(lab, number):
    key = "new KeyboardEvent('keydown', {key: 'ArrowRight', bubbles: true})"
    done = f"$('.ae-titles small').textContent === 'rewrite {number}'"
    return timed(lab, f"$('.ae-explorer').dispatchEvent({key})", done)


def select(lab, number):
    line = f"document.querySelectorAll('.ae-source [data-subjects]')[{number}]"
    return timed(lab, f"{line}.click()", f"{line}.matches('.ae-lit')")


def edit(lab, number):
    editor = lab.page.get_by_role("textbox", name="Source")
    editor.fill(
        re.sub(r"return -.*np\.mean", f"return -{number}.25 * np.mean", editor.input_value())
    )
    done = f"$('.ae-ladder').textContent.includes('{number}.25')"
    return timed(lab, "$('.ae-editing .ae-primary').click()", done)


def measure(lab):
    """Each measure's name, its target, and its times, in milliseconds."""
    tour = "explore(network, *inputs, wrt='params')"
    first_paint(lab, tour)  # warms the kernel and the browser
    yield "first paint", 1000, [first_paint(lab, tour) for _ in range(REPEATS)]
    yield "a selection", 50, [select(lab, number) for number in range(1, 7)]
    yield "a step", 50, [step(lab, number) for number in range(1, 21)]
    lab.page.keyboard.press("Home")
    lab.page.locator(".ae-source-pane").get_by_role("button", name="Edit").click()
    yield "an edit", 200, [edit(lab, number) for number in range(1, REPEATS + 1)]
    large = "explore(chain(667), np.ones(16))"
    yield "2,000 bindings open", 5000, [first_paint(lab, large) for _ in range(3)]


def main():
    missed = False
    with (
        tempfile.TemporaryDirectory() as folder,
        lab_server(folder) as server,
        launch() as browser,
        open_lab(browser, server, write_notebook(Path(folder) / "b.ipynb", SETUP)) as lab,
    ):
        lab.run_all()
        print(f"{'':22}{'median':>10}{'longest':>10}{'target':>10}")
        for name, target, times in measure(lab):
            median = statistics.median(times)
            print(f"{name:22}{median:7.0f} ms{max(times):7.0f} ms{target:7} ms", flush=True)
            missed |= median > target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
