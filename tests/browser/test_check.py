"""Understanding a gradient check, on the page itself."""

import numpy as np
from browser.lab import settle
from browser.parts import press
from playwright.sync_api import expect

import compiler as C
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

    double = C.function(lambda a: 2 * a).with_gradient("double_grad")

    def f(x):
        y = double(np.tanh(x))
        return np.sum(y * y)

    page = page_of(explore(f, np.array([0.3, 1.0]), view="check"))
    expect(page.locator(".ae-verdict")).to_contain_text("1.001 times what it should be")
    expect(page.locator(".ae-node.ae-fault .ae-name")).to_have_text("y")
    expect(page.locator(".ae-fault-tag")).to_have_text("✗ double_grad")
    expect(page.locator(".ae-faults .ae-wrapped")).to_contain_text("out_grad * 2.002")
    expect(page.locator(".ae-chart .ae-alarm")).to_have_text("no step shrinks it")
