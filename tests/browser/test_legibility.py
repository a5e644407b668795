"""On a laptop, with the file browser open, every picture opens whole and can be read."""

import pytest
from browser import examples
from browser.lab import settle
from browser.parts import choose, node, nodes, press, show, side
from playwright.sync_api import expect

# What is wrong with the picture: nodes that are not wholly in sight, and text under 11 px.
FAULTS = """(widget) => {
    const top = widget.popover && widget.parentElement; // Nothing clips what fills the window.
    const isWhole = (node) => {
        const r = node.getBoundingClientRect();
        const within = (b) => r.left >= b.left - 2 && r.right <= b.right + 2
            && r.top >= b.top - 2 && r.bottom <= b.bottom + 2;
        for (let e = node.parentElement; e && e !== top; e = e.parentElement) {
            const clips = e.clientHeight && getComputedStyle(e).overflow !== "visible";
            if (clips && !within(e.getBoundingClientRect())) return false;
        }
        return within({ left: 0, top: 0, right: innerWidth, bottom: innerHeight });
    };
    const all = (selector) =>
        [...widget.querySelectorAll(selector)].filter((e) => e.checkVisibility());
    const size = (e) => parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM?.().a ?? 1);
    const texts = all("*").filter((e) => !e.children.length && e.textContent.trim());
    return [
        ...all(".ae-node").filter((e) => !isWhole(e)).map((e) => `cut: ${e.textContent}`),
        ...texts.filter((e) => size(e) < 10.95).map((e) => `small: ${e.textContent}`),
        ...(all(".ae-node").length ? [] : ["empty"]),
    ];
}"""


@pytest.fixture(scope="module", autouse=True)
def laptop(shared):
    shared.page.set_viewport_size({"width": 1366, "height": 768})
    shared.page.evaluate("() => window.jupyterapp.shell.expandLeft()")


def faults(page):
    widget = page.locator(".ae-explorer")
    widget.evaluate("e => e.scrollIntoView({block: 'start'})")
    return widget.evaluate(FAULTS)


def show_program(lab, name):
    return show(lab, f"fn, args, wrt = programs()[{name!r}]\nexplore(fn, *args, wrt=wrt)")


@pytest.mark.parametrize("name", examples.programs())
def test_every_picture_opens_whole(lab, name):
    page = show_program(lab, name)
    assert page.locator(".ae-explorer").bounding_box()["height"] <= 640
    for stage in ("Gradient", "Source", "Simplify", "Legalize", "Fuse"):
        choose(page, stage)
        assert not faults(page), stage
        # To fold rows away would be a cheap way to fit.
        assert not nodes(page, ".ae-folded-box").filter(has_text="more").count(), stage
        assert not page.locator(".ae-ladder-map.ae-needed").count(), stage
        if stage == "Gradient":
            assert not side(page, "adjoint").get_by_text("more").count()
    page.get_by_role("tab", name="Adjoints").click()
    settle(page)
    assert not faults(page)


def test_each_adjoint_and_each_change_stands_level_with_its_statement(lab):
    page = show_program(lab, "classifier")
    formulas = nodes(side(page, "adjoint")).filter(has_text="w2.T")
    assert formulas.bounding_box()["y"] == node(page, "logits").bounding_box()["y"]
    choose(page, "Simplify")
    old, new = (page.locator(".ae-row-line", has_text=x) for x in (")) / 32", ")) * 0.03125"))
    assert old.bounding_box()["y"] == new.bounding_box()["y"]


def test_every_step_is_wholly_in_sight(lab):
    page = show_program(lab, "rectifier")
    press(page, "Open prediction")
    for stage in ("Simplify", "Fuse"):
        choose(page, stage)
        for _ in range(int(page.get_by_role("slider", name="rewrite").get_attribute("max"))):
            page.keyboard.press("ArrowRight")
            settle(page)
            assert not faults(page), (stage, page.locator(".ae-position").inner_text())


def test_vmap_opens_beside_its_loop_and_every_step_is_in_sight(lab):
    code = """\
def energy(w, x):
    h = np.tanh(x @ w)
    return np.sum(h**2)
explore(C.vmap(energy, (None, 0)), np.ones((3, 4)), np.ones((5, 3)))"""
    page = show(lab, code)
    widget = page.locator(".ae-explorer")
    expect(widget).to_contain_text("sum(h**2, axis=1)")
    for rule in ("take_all_the_rows", "one_larger_product", *[""] * 3, "drop_the_loop"):
        assert not faults(page)
        press(page, "Next rewrite")
        expect(widget).to_contain_text(f"def {rule}")
    assert not faults(page)


def test_a_large_program_gets_its_formulas_after_it_is_painted(lab):
    page = show(lab, "explore(chain(110), np.ones(2))")
    expect(nodes(side(page, "adjoint")).filter(has_text="cos(").first).to_be_visible()
    assert not faults(page)


def test_a_minimap_comes_when_needed_and_covers_nothing(lab):
    page = show_program(lab, "classifier")
    for name in ("h", "logits", "logp"):
        press(page, f"Open {name}")
    strip = page.locator(".ae-ladder-map.ae-needed").bounding_box()
    picture = page.locator(".ae-scroller").bounding_box()
    assert strip["x"] >= picture["x"] + picture["width"]


def test_the_whole_window_enlarges_the_picture_and_a_listing_follows_the_selection(lab):
    page = show_program(lab, "classifier")
    height = node(page, "logp").locator(".ae-target").bounding_box()["height"]
    press(page, "Fill the window")
    assert page.locator(".ae-explorer").bounding_box()["width"] == pytest.approx(1366, abs=1)
    assert node(page, "logp").locator(".ae-target").bounding_box()["height"] > 1.1 * height
    assert not faults(page)
    page.keyboard.press("Escape")
    assert page.locator(".ae-explorer").bounding_box()["width"] < 1000

    node(page, "logp").click()
    choose(page, "Legalize")
    press(page, "Listing")
    listing = side(page, "after").locator(".ae-listing")
    assert listing.evaluate("e => e.scrollTop") > 0
    box = listing.bounding_box()
    tops = [line.bounding_box()["y"] for line in listing.locator(".ae-lit").all()]
    assert any(0 <= top - box["y"] < box["height"] for top in tops)
