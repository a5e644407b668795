"""Scheduling a kernel by hand, on a laptop's screen."""

import re

import numpy as np
from browser.parts import LAPTOP, assert_readable, press, show
from playwright.sync_api import expect

from explorer import explore

PRODUCT = """
def product(a, b):
    c = a @ b
    return c

a = np.ones((64, 64), np.float32)
(view := explore(product, a, a, wrt=(), view="schedule"))"""


def pick(page, kind, **values):
    page.get_by_label("Kind of step").select_option(kind)
    for name, value in values.items():
        control = page.locator(".ae-step-fields").get_by_label(name.replace("_", " "), exact=True)
        control.check() if value is True else control.select_option(value)


def add(page, kind, **values):
    pick(page, kind, **values)
    press(page, "Add")


def test_a_product_is_scheduled_by_picking_steps(lab):
    page = show(lab, PRODUCT)
    steps, nest = page.locator(".ae-step-name code"), page.locator(".ae-nest")
    patch = page.locator(".ae-patch", has=page.locator("b", has_text=re.compile("^b$")))
    expect(steps).to_have_text(['tensorize("k")'])
    expect(page.locator(".ae-purpose")).to_contain_text("call_the_library")
    press(page, "Clear")
    expect(patch).to_contain_text("uses 1 of 16")
    page.get_by_label("Moment").fill("3")
    expect(patch).to_contain_text("b[3, 0]")
    expect(patch.locator("rect")).to_have_count(4)

    add(page, "reorder", outer="k", inner_1="j")
    expect(nest).to_contain_text("c[i, j] += a[i, k] * b[k, j]")
    expect(patch).to_contain_text("uses 16 of 16")
    add(page, "vectorize", loop="k")
    expect(page.get_by_role("alert").filter(has_text="refused")).to_contain_text(
        re.compile(r"two iterations of k may update the same element of c.*c = a @ b", re.S)
    )
    add(page, "vectorize", loop="j")
    expect(steps).to_have_text(['reorder("k", "j")', 'vectorize("j")'])
    expect(page.locator(".ae-objection")).to_have_count(0)
    press(page, "Change step 2")
    page.locator(".ae-step-fields").get_by_label("interleave").select_option("2")
    press(page, "Change")
    expect(steps.last).to_have_text('vectorize("j", interleave=2)')

    press(page, "Roofline")
    expect(page.locator(".ae-roof-dot")).to_have_count(4)
    expect(page.locator(".ae-outcome")).to_contain_text(
        re.compile("the plain loops, and .* the automatic schedule. The results agree")
    )

    page.locator(".ae-step-name", has_text="plain loops").click()
    add(page, "split", loop="j")
    press(page, "Drop the later steps")
    expect(steps).to_have_text(['split("j", 4)'])
    press(page, "Undo")
    expect(steps).to_have_count(2)
    press(page, "Remove step 1")
    expect(steps).to_have_count(1)
    assert lab.run("view.steps") == '[vectorize("j", interleave=2)]'


def test_a_page_steps_through_the_automatic_schedule(page_of):
    x, w = np.ones((128, 64)), np.ones((64, 64))
    explorer = explore(lambda x, w: np.tanh(x @ w).sum(0), x, w, wrt=(), view="schedule")
    page = page_of(explorer, LAPTOP, complete=True, color_scheme="dark")
    page.locator(".ae-step-name", has_text="plain loops").click()
    expect(page.locator(".ae-nest .ae-mark")).to_have_count(0)
    expect(page.locator(".ae-wasteful")).to_have_count(1)
    assert_readable(page, ".ae-nest", ".ae-patches", ".ae-step-rows")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".ae-tiles")).to_be_visible()
    expect(page.get_by_role("button", name="Add")).to_have_count(0)


def test_all_the_tabs_leave_room_for_all_the_passes(lab):
    page = show(lab, "explore(scalar, 2, 5)")
    page.locator(".ae-explorer").evaluate("el => { el.style.width = '930px' }")
    assert page.locator(".ae-strip").evaluate("el => el.scrollWidth - el.clientWidth") <= 1
