"""The exported page, with no kernel and no network: selection, stepping, groups and saving."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from browser import examples
from browser.lab import settle
from browser.parts import choose, node, nodes, press, side
from playwright.sync_api import expect

from explorer import explore

LIT = re.compile("ae-lit")


def test_one_selection_is_followed_from_source_to_assembly_and_back(page_of):
    page = page_of(explore(examples.network, *examples.network_inputs(8), view=("passes", "run")))
    line = page.locator(".ae-source .ae-line", has_text="np.tanh")
    line.click()
    expect(node(side(page, "before"), "hidden")).to_have_class(LIT)
    expect(node(side(page, "before"), "logits")).not_to_have_class(LIT)
    expect(nodes(side(page, "after"), ".ae-adjoint.ae-lit").first).to_be_attached()

    choose(page, "Fuse")
    expect(node(side(page, "after"), "hidden")).to_have_class(LIT)
    press(page, "Listing")
    expect(side(page, "after").locator(".ae-line.ae-lit", has_text="tanh").first).to_be_visible()

    page.get_by_role("tab", name="Run").click()
    expect(page.locator('.ae-kernel-row[aria-current="true"]')).to_contain_text("tanh")
    expect(page.locator('[data-code="general"] .ae-lit', has_text="tanh")).to_be_visible()
    for form in ("LLVM IR", "AArch64"):
        press(page, form)
        page.keyboard.press("Escape")
        expect(page.locator(".ae-lit")).to_have_count(0)
        page.locator('[data-code="general"] .ae-line[data-subjects]', has_text="fadd").last.click()
        expect(line).to_have_class(LIT)
        expect(line.locator(".ae-span").first).to_be_visible()


def test_a_pass_is_stepped_through_rewrite_by_rewrite(page_of):
    page = page_of(explore(examples.redundant, np.ones(3), view="passes"))
    choose(page, "Simplify")
    expect(page.locator(".ae-comparison")).to_contain_text("results unchanged")
    after = side(page, "after")
    place = node(after, "s").get_attribute("transform")

    press(page, "Next rewrite")
    expect(page.locator(".ae-position")).to_have_text(re.compile(r"rewrite 1 of \d+"))
    expect(page.locator(".ae-rule-name")).to_contain_text("double_negation")
    expect(page.locator(".ae-identity")).to_contain_text("-(-a)")
    expect(page.locator(".ae-card .ae-code")).to_contain_text("@rule")
    expect(nodes(side(page, "before"), ".ae-removed")).to_have_count(1)
    expect(node(side(page, "before"), "y")).to_have_class(re.compile("ae-removed"))
    expect(node(after, "y")).to_have_count(0)
    expect(nodes(after).filter(has_text="sin(x)")).to_have_count(2)

    page.keyboard.press("ArrowRight")
    expect(page.locator(".ae-position")).to_contain_text("rewrite 2 of")
    expect(node(after, "s")).to_have_attribute("transform", place)
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".ae-position")).to_contain_text("rewrite 1 of")

    choose(page, "Legalize")
    for _ in range(5):  # The first rewrites are about the function's signature.
        if not page.locator(".ae-diff.ae-removed", has_text="np.sin").count():
            press(page, "Next rewrite")
    expect(nodes(after, ".ae-added.ae-kernel")).to_have_count(1)


def test_fusion_says_why_not_and_groups_open_and_close(page_of):
    inputs = examples.network_inputs()
    page = page_of(explore(examples.network, *inputs, view="passes", stage="Fuse"))
    expect(page.locator(".ae-chip.ae-idle")).to_have_text(["CSE"])
    refusal = page.locator(".ae-refusal").first
    expect(refusal).to_contain_text(re.compile(r"\w+ \w+ \w+"))
    refusal.click()
    expect(nodes(side(page, "after"), ".ae-lit").nth(1)).to_be_attached()

    node(side(page, "after"), "hidden").locator(".ae-opener").click()
    expect(side(page, "after").locator(".ae-frame.ae-kernel").first).to_contain_text(
        "kernel hidden"
    )

    choose(page, "Source")
    graph = side(page, "before")
    graph.locator(".ae-frame", has_text="layer()").locator(".ae-opener").click()
    expect(nodes(graph, ".ae-group")).to_contain_text("layer()")
    page.keyboard.press("/")
    page.get_by_role("searchbox").fill("tanh")
    expect(nodes(graph, ".ae-lit")).to_have_count(1)
    expect(nodes(graph, ".ae-group")).to_have_class(LIT)


def test_the_keyboard_alone_is_enough(page_of):
    page = page_of(explore(examples.scalar, 2.0, 5.0, view=("passes", "run")))
    page.keyboard.press("Tab")
    page.keyboard.press("[")
    expect(page.locator('.ae-chip[aria-current="true"]')).to_have_text("Source")
    settle(page)
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('.ae-viewport')"):
            break
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(nodes(side(page, "before"), ".ae-input.ae-lit")).to_have_count(1)
    page.keyboard.press("2")
    expect(page.get_by_role("tab", name="Run")).to_have_attribute("aria-selected", "true")


def test_hostile_text_stays_text_and_graphs_are_saved(page_of):
    key = "</script><img src=x onerror=alert(1)> θ"

    def f(p):
        return np.sum(p[key] ** 2)  # </script><b id=loose>

    page = page_of(explore(f, {key: np.ones(3)}), size=(420, 800), color_scheme="dark")
    for tab in ("Run", "Check", "Adjoints", "Passes"):
        page.get_by_role("tab", name=tab).click()
        settle(page)
        assert page.locator("img, #loose, .ae-problem *").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 420, tab
    expect(page.locator(".ae-source")).to_contain_text("# </script><b id=loose>")
    expect(page.locator(".ae-arguments")).to_contain_text(key)

    saved = {}
    for kind in ("SVG", "DOT"):
        with page.expect_download() as download:
            side(page, "after").get_by_role("button", name=f"Save as {kind}").click()
        saved[kind] = Path(download.value.path()).read_text()
    assert key in "".join(ElementTree.fromstring(saved["SVG"]).itertext())
    assert saved["DOT"].startswith("digraph") and key in saved["DOT"]
