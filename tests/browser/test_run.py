"""The Run view and the lowering pictures in a browser: stopping, a dead kernel, and legibility."""

import re

import numpy as np
import pytest
from browser import examples
from browser.lab import PANEL, open_lab, settle, write_notebook
from browser.parts import press
from playwright.sync_api import expect

from compiler.steps import bind
from explorer import explore

ENDLESS = """def halving(x, rate):
    while x > 1:
        x = x * rate
    return x

explore(halving, 8.0, 0.5, wrt=(), view="run")"""

RACE = """from compiler.steps import bind, rfactor, split

def total(x):
    return np.sum(x)

steps = [split("k", 64), rfactor("k_outer", "shared"), bind("k_outer", "threadIdx.x", check=False)]
explore(total, np.ones(4096), wrt=(), steps=steps, view="run")"""

# The next time limit that the page sets is anywidget's, on loading a widget.
NO_PATIENCE = """() => {
    const usual = AbortSignal.timeout;
    AbortSignal.timeout = () => {
        [AbortSignal.timeout, window.wasHurried] = [usual, true];
        return { addEventListener: (_, expire) => expire() };
    };
}"""

FITS = """widget => {
    const drawn = [...widget.querySelectorAll("*")].filter((el) => el.checkVisibility());
    const texts = drawn.filter((el) => !el.children.length && el.textContent.trim());
    const view = widget.querySelector(".ae-view:not([hidden])");
    return Math.min(...texts.map((el) => parseFloat(getComputedStyle(el).fontSize))) >= 11
        && view.scrollHeight <= view.clientHeight && view.scrollWidth <= view.clientWidth;
}"""


@pytest.fixture(scope="module")
def shared(browser, server):
    with open_lab(browser, server, write_notebook(server.root / "run.ipynb", "")) as lab:
        yield lab


@pytest.fixture
def lab(shared):
    """One notebook serves these tests, since starting it takes the longest."""
    shared.run("import numpy as np; from explorer import explore")
    yield shared
    shared.command("notebook:select-all")
    shared.command("notebook:delete-cell")


def test_every_part_fits_a_laptop_and_a_tiled_kernel_shows_its_tiles(page_of):
    page = page_of(explore(examples.network, *examples.network_inputs(), view="run"), (954, 664))
    for part in ("Results", "Memory", "Code", "Scheduled"):
        press(page, part)
        settle(page)
        assert page.locator(".ae-explorer").evaluate(FITS), part
    page.locator(".ae-kernel-row", has_text="matrix product").first.click()
    expect(page.locator(".ae-tiling")).to_contain_text("tiles of")
    assert page.locator(".ae-tile").count() > 4


def test_a_listing_opens_at_the_selection(page_of):
    def long(x):
        for _ in range(12):
            x = np.tanh(x) + np.exp(x)
        root = np.sqrt(x)
        return root + 1

    page = page_of(explore(long, np.ones(64), wrt=(), view="run"), (954, 664))
    press(page, "Source and inputs")
    page.locator(".ae-source .ae-line", has_text="np.sqrt").click()
    press(page, "LLVM IR")
    line = page.locator(".ae-listing .ae-lit", has_text="sqrt").first
    expect(line).to_be_in_viewport()
    assert page.locator('[data-code="general"] .ae-listing').evaluate("el => el.scrollTop") > 0


def test_a_gpu_is_chosen_in_the_widget_and_a_race_is_shown_on_its_line(lab):
    lab.run(RACE)
    page, target = lab.page, lab.page.get_by_role("combobox", name="Target")
    faults = page.locator(".ae-at-fault")
    expect(faults).to_have_text([re.compile(r"partial\[k_outer.*thread \d+ of block 0")] * 2)
    expect(page.locator(".ae-finding")).to_be_in_viewport()
    expect(page.locator(".ae-outcome")).to_contain_text(re.compile(r"line 4.*np.sum\(x\).*A race"))

    press(page, "Threads")
    expect(page.locator(".ae-accesses")).to_contain_text("stopped at a fault")
    expect(page.locator(".ae-access .ae-note")).to_have_count(0)
    press(page, "PTX")
    expect(page.locator('[data-code="general"]')).to_contain_text("%tid.x")

    target.select_option("cpu")
    expect(page.locator(".ae-outcome")).to_contain_text("agree with NumPy's")
    expect(page.locator(".ae-culprit")).to_have_count(0)
    target.select_option("cuda-emulator")
    expect(faults).to_have_count(2)


def test_a_page_shows_which_thread_touches_which_element(page_of):
    steps = [bind("i", "threadIdx.x")]
    page = page_of(explore(lambda x: -x, np.ones((32, 64)), wrt=(), steps=steps, view="run"))
    press(page, "Threads")
    expect(page.locator(".ae-access").first).to_contain_text("Not coalesced: 32 sectors, where 8")
    page.locator(".ae-thread").nth(5).hover()
    expect(page.locator(".ae-access").first).to_contain_text("Thread 5 reads x[5, 0]")
    assert page.locator(".ae-explorer").evaluate(FITS)


def test_an_explorer_that_was_slow_to_load_still_hears_its_kernel(lab):
    lab.page.evaluate(NO_PATIENCE)
    lab.run('explore(np.negative, np.ones(3), wrt=(), view="run")')
    press(lab.page, "Run")
    expect(lab.page.locator(".ae-outcome")).to_contain_text("agree with NumPy's")
    assert lab.page.evaluate("window.wasHurried")


def test_an_endless_run_is_stopped_and_a_dead_kernel_is_named(lab):
    lab.run(ENDLESS)
    page, outcome = lab.page, lab.page.locator(".ae-outcome")
    press(page, "Run")
    expect(page.locator(".ae-values tr").last).to_have_text("result 110")

    rate = page.locator(".ae-explorer input[type=number]").last
    rate.fill("1")
    rate.press("Enter")
    expect(outcome).to_contain_text("Running")
    expect(page.locator(".ae-values")).to_have_count(0)
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(outcome).to_contain_text("Stopped")
    assert lab.run("1 + 1") == "2"

    page.evaluate(f"async () => {{ await {PANEL}.sessionContext.restartKernel() }}")
    expect(page.locator(".ae-explorer")).to_contain_text("Run its cell again")
