"""Walking a sweep and seeing its gradients, on the page itself."""

import numpy as np
import pytest
from browser import examples
from browser.lab import settle
from browser.parts import LAPTOP, assert_readable, press
from checking.examples import power, scalar
from playwright.sync_api import expect

import compiler as C
from explorer import explore

rng = np.random.default_rng(0)


@pytest.fixture
def walk_of(page_of):
    def open_walk(fn, *args, **options):
        page = page_of(explore(fn, *args, view="adjoints", **options), LAPTOP)
        page.locator(".ae-explorer").focus()
        return page

    return open_walk


def value(page, name):
    return page.locator(f'.ae-well.ae-value[data-name="{name}"]')


def derivative(page, name):
    return page.locator(f'.ae-well.ae-derivative[data-name="{name}"]')


def step_until(page, text):
    card = page.locator(".ae-step-card")
    for _ in range(60):
        if text in card.text_content():
            return card
        page.keyboard.press("ArrowRight")
        settle(page)
    raise AssertionError(f"no step says {text!r}")


def test_walk_by_statement_and_step_down_to_single_rules(walk_of):
    page = walk_of(lambda x, y, unused: scalar(x, y), 2, 5, 7)
    expect(value(page, "x")).to_have_text("2")
    expect(derivative(page, "x")).to_have_text("5.5")  # It opens on the whole sweep.

    card = step_until(page, "More will come for y")
    expect(page.locator(".ae-current")).to_contain_text("v - sin(y)")
    expect(derivative(page, "x")).to_have_text("?")
    expect(derivative(page, "y")).to_have_attribute("data-state", "partial")
    expect(page.locator(".ae-flow")).to_have_count(1)

    page.keyboard.press("i")
    step_until(page, "(-1) * cos(5) = -0.2837")
    press(page, "The rule as it is written")
    expect(page.get_by_role("dialog")).to_contain_text("np.cos")
    press(page, "Close")
    page.keyboard.press("u")  # The button that had the focus is gone, and the keys still work.
    expect(page.locator(".ae-current")).to_contain_text("v - sin(y)")

    step_until(page, "via log(x)")
    expect(card.locator(".ae-sum").first.locator(".ae-figure")).to_have_text(["5", "0.5", "5.5"])
    expect(derivative(page, "unused")).to_have_text("?")
    page.keyboard.press("End")
    expect(derivative(page, "unused")).to_have_text("0")
    page.get_by_text("v - sin(y)").last.click()  # The walk follows the selection.
    expect(card).to_contain_text("More will come for y")

    press(page, "Forward mode")
    expect(derivative(page, "v")).to_have_text("5.5")
    page.get_by_label("Direction").select_option(label="y")
    expect(derivative(page, "v")).to_have_text("2")


@pytest.mark.parametrize(
    "fn, args", [(examples.network, examples.network_inputs()), (examples.pendulum, (1.0, 0.0))]
)
def test_a_small_program_opens_whole_on_a_laptop(walk_of, fn, args):
    page = walk_of(fn, *args)
    assert_readable(page, ".ae-walk-rows")
    expect(page.locator(".ae-fold")).to_have_count(0)
    press(page, "Maths")
    assert page.locator(".ae-equation math").count() >= 3
    assert_readable(page, ".ae-walk-rows")
    for _ in range(4):
        press(page, "Next step")
        assert_readable(page, ".ae-evidence")


def test_walk_through_iterations_and_every_level_of_a_recursion(walk_of):
    def f(x, n):
        y = power(x, n)
        for _ in range(20):
            y = y / 2
        return y

    page = walk_of(f, 2.0, np.int64(30))
    crumbs, card = page.locator(".ae-crumbs"), step_until(page, "Iteration 20 of 20")
    press(page, "Over")
    expect(crumbs).to_contain_text("iteration 19")
    step_until(page, "Iterations 17 to 3")

    levels = page.locator(".ae-is-call").first.get_by_label("Go to")
    for n, test in ((3, "false"), (0, "true")):
        levels.select_option(label=f"power(2, {n})")
        expect(card).to_contain_text(f"Inside power(2, {n})")
        expect(page.locator(".ae-is-branch")).to_contain_text(f"{test} on this run")
        expect(value(page, "n").last).to_have_text(str(n))

    crumbs.get_by_role("button", name="f", exact=True).click()  # It closes the call, and stays.
    expect(page.locator(".ae-current")).to_contain_text("y = power(x, n)")
    press(page, "Gradient sizes")
    expect(page.locator(".ae-sizes")).to_contain_text("about 10⁹ times")


def opacities(scope):
    return [float(x.get_attribute("fill-opacity")) for x in scope.locator(".ae-above").all()]


def test_colours_match_their_bar_in_every_slice(walk_of):
    a = np.ones((5, 2, 2))
    a[4] = 100
    page = walk_of(lambda a: np.sum(a * a) / 2, a)
    page.locator(".ae-exhibit button").click()
    picture, bar = page.locator(".ae-close-up .ae-heat"), page.locator(".ae-close-up .ae-ramp")
    for k, end in enumerate([min, min, min, min, max]):
        page.get_by_label("Slice").fill(str(k))
        expect(page.get_by_role("dialog")).to_contain_text(f"[{k}, :, :]")
        expect(picture.locator(".ae-entry")).to_have_text([f"{a[k, 0, 0]:.0f}"] * 4)
        assert opacities(picture) == [end(opacities(bar))]
    assert min(opacities(bar)) < 0.1 and max(opacities(bar)) == 1


def test_each_array_is_shown_with_its_bar_and_its_proportions_or_counted(walk_of):
    key = "<b id=loose>"
    tables = {f"t{'x' * k}": np.array([[0, 0.69 + k / 100], [0.1, 0]]) for k in range(28)}

    @C.function
    def both(x):
        return 2 * x, x * x

    def f(image, p):
        pair = both(p[key])
        return np.sum(image**2) + pair[0] * pair[1] + sum(np.sum(p[k] ** 2) / 2 for k in tables)

    page = walk_of(f, rng.normal(size=(28, 28)), {**tables, key: 3.0})
    expect(page.locator(".ae-walk-rows")).to_contain_text("and ")
    page.keyboard.press("End")
    card = page.locator(".ae-step-card")
    expect(card).to_contain_text("all 30 inputs")
    shown = card.locator(".ae-exhibit").count()
    card.get_by_role("button", name=f"and {30 - shown} more").click()
    everything = page.get_by_role("dialog")
    expect(everything.locator(".ae-exhibit")).to_have_count(30)
    expect(everything.locator(".ae-ramp:has(.ae-above)")).to_have_count(29)
    expect(everything).to_contain_text(key)
    expect(page.locator("#loose")).to_have_count(0)
    for image in (everything.locator(".ae-heat").first, value(page, "image").locator("svg")):
        box = image.bounding_box()
        assert box["width"] == pytest.approx(box["height"], abs=1)

    page.keyboard.press("Escape")
    expect(value(page, "pair[0]")).to_have_text("6")
    expect(derivative(page, "pair[0]")).to_have_text("9")


def test_gradient_sizes_have_an_axis_and_a_verdict(walk_of):
    def network(layers, x):
        for w in layers:
            x = 1 / (1 + np.exp(-(x @ w)))
        return np.sum(x)

    page = walk_of(network, [rng.normal(size=(4, 4)) for _ in range(13)], np.ones(4), wrt=0)
    press(page, "Gradient sizes")
    expect(page.locator(".ae-sizes")).to_contain_text("The gradient vanishes")
    values = page.locator(".ae-sizes .ae-pane").first
    ticks = values.locator(".ae-ruler .ae-track span").all()
    places = [tick.bounding_box()["x"] for tick in ticks]
    assert len(ticks) >= 3 and min(np.diff(places)) > 30
    widths = [bar.bounding_box()["width"] for bar in values.locator(".ae-length").all()]
    assert widths[0] < widths[6] < widths[12]


def test_go_to_the_first_nan(walk_of):
    def f(x):
        y = np.sqrt(x)
        return np.sum(y * y)

    page = walk_of(f, np.array([4.0, 0.0]))
    press(page, "Go to the first NaN")
    expect(page.locator(".ae-trouble .ae-quote")).to_contain_text("y = np.sqrt(x)")
    expect(page.locator(".ae-current.ae-lit")).to_contain_text("sqrt(x)")
    expect(page.locator(".ae-step-card")).to_contain_text("0.5 * 0 / 0 = nan")
    expect(derivative(page, "x").locator(".ae-broken")).to_have_count(1)


def test_a_mask_is_a_step_with_its_reason(walk_of):
    def f(x):
        y = np.where(x > 0, np.sqrt(x), 0.0)
        return np.sum(y)

    page = walk_of(f, np.array([4.0, -1.0]))
    expect(page.locator(".ae-walk-row:has(.ae-masked)")).to_contain_text("y = where(")
    step_until(page, "does not use these entries")
    press(page, "Into")
    card = step_until(page, "Mask what was discarded")
    expect(card).to_contain_text("where(False, nan, 0) = 0")
    expect(derivative(page, "x").locator(".ae-broken")).to_have_count(0)
    assert_readable(page, ".ae-evidence")


def test_a_kernel_computes_any_iteration_and_any_slice_that_is_asked_for(notebook):
    page = notebook(
        "import numpy as np\nfrom explorer import explore\n"
        "def decay(x):\n    for _ in range(40):\n        x = x * 0.5\n    return np.sum(x)\n"
        "explore(decay, np.arange(2000.0).reshape(500, 2, 2), view='adjoints')"
    ).page
    settle(page)
    value(page, "x").first.click()
    page.get_by_label("Slice").fill("321")
    expect(page.locator(".ae-close-up .ae-entry").first).to_have_text("1284")
    press(page, "Close")

    card = step_until(page, "Iterations 37 to 3")
    card.get_by_label("Iteration").fill("36")
    press(page, "Walk it")
    expect(card).to_contain_text("Iteration 36 of 40")
    expect(card).to_contain_text("all 0.0625")
    page.keyboard.press("ArrowRight")  # The focus stays in the explorer.
    expect(page.locator(".ae-current")).to_contain_text("x = x * 0.5")
