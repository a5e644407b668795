"""Understanding a gradient check, on the page itself."""

import re

import numpy as np
from browser.lab import settle
from browser.parts import LAPTOP, assert_readable, press
from playwright.sync_api import expect

import compiler as C
from compiler.ir.value import FUNCTIONS
from explorer import explore


def test_understand_a_check(page_of):
    def kinked(x):
        return np.sum(np.abs(x) + np.sin(x))

    page = page_of(explore(kinked, np.array([0.0, 1.0, -2.0]), view="check"))
    expect(page.locator(".ae-headline")).to_contain_text("Pass")
    cloud = page.get_by_role("group", name="Autodiff against finite differences")
    expect(cloud.locator(".ae-is-agrees")).to_have_count(2)
    expect(cloud.locator(".ae-is-kink")).to_have_count(1)
    expect(page.locator(".ae-probe")).to_contain_text("A kink")

    cloud.locator(".ae-is-agrees").first.click()
    settle(page)
    expect(page.locator(".ae-probe")).to_contain_text("x[1]")
    curve = page.get_by_role("group", name="Error against step size")
    expect(curve.locator(".ae-zone-name")).to_have_text(["← round-off", "truncation →"])
    depths = [float(dot.get_attribute("cy")) for dot in curve.locator(".ae-dot").all()]
    assert 3 < np.argmax(depths) < len(depths) - 3  # the bottom of the V
    press(page, "The function")
    expect(page.locator(".ae-chart .ae-tangent")).to_have_count(1)


def test_a_failed_check_points_at_the_rule(page_of):
    @C.register_gradient("double_grad")
    def double_grad(out_grad, a):
        return [out_grad * 2.002]

    @C.function
    def double(a):
        return 2 * a

    double = double.with_gradient("double_grad")

    def f(x):
        y = double(np.tanh(x))
        return np.sum(y * y)

    page = page_of(explore(f, np.array([0.3, 1.0]), view="check"), LAPTOP)
    expect(page.locator(".ae-verdict")).to_contain_text("tanh(x) is 1.001 times what it should be")
    expect(page.locator(".ae-fault-box")).to_contain_text("y = double(tanh(x))")
    expect(page.locator(".ae-fault-text")).to_have_text("✗ the rule double_grad is wrong")
    expect(page.locator(".ae-blamed")).to_contain_text("out_grad * 2.002")
    expect(page.locator(".ae-chart .ae-alarm")).to_have_text("no step shrinks it")
    expect(page.locator(".ae-probe")).to_contain_text("differ by 0.1%")
    assert_readable(page)
    press(page, "Source and inputs")  # The plots get narrower, and their text no smaller.
    expect(page.locator(".ae-chart").first).not_to_have_attribute("viewBox", re.compile("0 0 4"))
    assert_readable(page)


def test_any_view_says_when_the_value_is_not_pythons(page_of, monkeypatch):
    monkeypatch.setitem(FUNCTIONS, np.sin, FUNCTIONS[np.cos])  # a fault in the front end
    page = page_of(explore(lambda x: np.sin(x), 1.0, view=("adjoints", "check")), LAPTOP)
    expect(page.locator(".ae-mismatch")).to_contain_text("plain Python gives 0.8415")
    page.get_by_role("tab", name="Check").click()
    expect(page.locator(".ae-headline")).to_contain_text("not the one that Python gives")
    expect(page.locator(".ae-mismatch")).to_be_hidden()


def test_mend_the_rule_that_is_blamed(notebook):
    page = notebook(
        "import compiler as C\nfrom explorer import explore\n"
        "@C.register_gradient('twice')\ndef twice_gradient(g, a):\n    return [3 * g]\n"
        "@C.function\ndef plain(a):\n    return 2 * a\n"
        "twice = plain.with_gradient('twice')\n"
        "def f(x):\n    return twice(x) * x\n"
        "explore(f, 1.5, view='check')"
    ).page
    expect(page.locator(".ae-headline")).to_contain_text("Fail")
    press(page, "Edit the rule")
    editor = page.locator(".ae-explorer textarea")
    editor.fill(editor.input_value().replace("3 * g", "2 * g"))
    press(page, "Apply")
    expect(page.locator(".ae-headline")).to_contain_text("Pass")
    expect(page.locator(".ae-blamed")).to_have_count(0)
