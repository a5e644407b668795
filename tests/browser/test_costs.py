"""Finding out where the time goes, and what LLVM does, on a laptop's screen."""

import re

from browser import examples
from browser.lab import settle
from browser.parts import LAPTOP, assert_readable, choose, node, press
from playwright.sync_api import expect

from explorer import explore


def test_the_dearest_statement_is_followed_to_its_roof_and_into_llvm(page_of):
    explorer = explore(examples.network, *examples.network_inputs(), wrt=(), view=("passes", "run"))
    page = page_of(explorer, LAPTOP, complete=True)
    page.get_by_label("Colour by cost").select_option("flops")
    hidden = node(page, "hidden").first
    # 2 × 128 × 64 × 32 for the product, and 128 × 32 each for the bias and the tanh
    expect(hidden.locator(".ae-figures b")).to_have_text("532 kFLOP")
    heat = "el => Number(el.style.getPropertyValue('--ae-heat'))"
    assert hidden.evaluate(heat) > 5 * node(page, "logits").first.evaluate(heat) > 0
    assert_readable(page, ".ae-scroller")

    page.get_by_role("tab", name="Run").click()
    press(page, "Cost")
    page.locator(".ae-kernel-row").first.click()
    expect(page.locator(".ae-verdict-of-cost")).to_contain_text(
        re.compile("524 kFLOP.*115 kB.*It waits for .* 4.6 operations for each byte")
    )
    assert page.locator(".ae-roof-dot").count() >= 4
    expect(page.locator(".ae-roof-dot.ae-lit").first).to_be_visible()
    assert_readable(page, ".ae-roofline")

    page.locator(".ae-kernel-row").nth(1).click()
    page.get_by_role("tab", name="Passes").click()
    choose(page, "PlanMemory")
    page.keyboard.press("]")
    expect(page.locator(".ae-diff .ae-removed.ae-lit", has_text="@tanh").first).to_be_visible()
    page.keyboard.press("]")
    expect(page.locator(".ae-diff .ae-removed", has_text="alloca").first).to_be_attached()
    settle(page)
    assert_readable(page)
    choose(page, "CodeGen")
    expect(page.get_by_role("group", name="Assembly")).to_contain_text("ret")
    choose(page, "PlanMemory")
    expect(page.locator(".ae-llvm")).to_have_count(0)
