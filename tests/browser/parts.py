"""The parts of an explorer on a page, as a user would name them."""

import re

from browser.lab import settle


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


def open_source(page):
    """A narrow explorer starts with its source and its inputs folded away."""
    if page.locator(".ae-aside").first.is_hidden():
        press(page, "Source and inputs")


def press(page, name):
    page.locator(".ae-explorer").get_by_role("button", name=name, exact=True).first.click()
    settle(page)
