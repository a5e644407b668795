"""The parts of an explorer on a page, as a user would name them."""

import re

from browser.lab import settle


def show(lab, code):
    """Runs a cell that ends in an explorer."""
    lab.run(code)
    settle(lab.page)
    return lab.page


def side(page, name):
    return page.locator(f'[data-side="{name}"]')


def nodes(scope, marked=""):
    return scope.locator(f".ae-node{marked}")


def node(scope, name):
    """The statements that assign to that name."""
    named = getattr(scope, "page", scope).locator(
        ".ae-heading .ae-target", has_text=re.compile(f"^{name}$")
    )
    return nodes(scope).filter(has=named)


def choose(page, name):
    page.locator(".ae-strip").get_by_role("button", name=re.compile(f"^{name}")).click()
    settle(page)


def press(page, name):
    page.locator(".ae-explorer").get_by_role("button", name=name, exact=True).first.click()
    settle(page)


LAPTOP = (954, 664)  # An exported explorer is then 930 by 640.
_SMALLEST_TEXT = """(view) => Math.min(...[...view.querySelectorAll("*")]
    .filter((el) => el.checkVisibility() && [...el.childNodes].some((x) => x.data?.trim()))
    .map((el) => parseFloat(getComputedStyle(el).fontSize)
        * (el.getScreenCTM ? Math.hypot(el.getScreenCTM().c, el.getScreenCTM().d) : 1)))"""
_HIDDEN = "(el) => Math.max(el.scrollWidth - el.clientWidth, el.scrollHeight - el.clientHeight)"


def assert_readable(page, *parts, view=None):
    """No text of the open view is under 11 px, and neither it nor these parts of it scroll."""
    view = view or page.locator(".ae-view:visible")
    assert view.evaluate(_SMALLEST_TEXT) >= 10.99
    for part in (view, *map(view.locator, parts)):
        assert part.evaluate(_HIDDEN) <= 1, part
