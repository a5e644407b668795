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
    expect(node(side(page, "forward"), "hidden")).to_have_class(LIT)
    expect(node(side(page, "forward"), "logits")).not_to_have_class(LIT)
    expect(nodes(side(page, "adjoint"), ".ae-lit")).to_have_count(1)

    choose(page, "Fuse")
    expect(side(page, "after").locator(".ae-fused.ae-lit").first).to_contain_text("hidden")
    press(page, "Listing")
    expect(side(page, "after").locator(".ae-line.ae-lit", has_text="tanh").first).to_be_visible()

    page.get_by_role("tab", name="Run").click()
    expect(page.locator('.ae-kernel-row[aria-current="true"]')).to_contain_text("hidden")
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

    press(page, "Next rewrite")
    expect(page.locator(".ae-position")).to_have_text(re.compile(r"rewrite 1 of \d+"))
    expect(page.locator(".ae-rule-name")).to_contain_text("double_negation")
    expect(page.locator(".ae-identity")).to_contain_text("-(-a)")
    expect(page.locator(".ae-card .ae-code")).to_contain_text("@rule")
    expect(nodes(side(page, "before"), ".ae-removed")).to_have_count(1)
    expect(nodes(side(page, "before"), ".ae-removed")).to_contain_text("y = -(-x)")
    expect(nodes(after, ".ae-operation").filter(has_text="sin(x)")).to_have_count(2)

    page.keyboard.press("ArrowRight")
    expect(page.locator(".ae-position")).to_contain_text("rewrite 2 of")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".ae-position")).to_contain_text("rewrite 1 of")

    choose(page, "Legalize")
    for _ in range(5):  # The first rewrites are about the function's signature.
        if not nodes(page, ".ae-removed").filter(has_text="sin").count():
            press(page, "Next rewrite")
    expect(nodes(after, ".ae-added.ae-kernel")).to_have_count(1)


def test_fusion_says_why_not_and_groups_open_and_close(page_of):
    inputs = examples.network_inputs()
    page = page_of(explore(examples.network, *inputs, view="passes", stage="Fuse"))
    expect(page.locator(".ae-chip.ae-idle")).to_have_text(["CSE"])
    refusal = page.locator(".ae-refusal").first
    expect(refusal).to_contain_text(re.compile(r"\w+ \w+ \w+"))
    refusal.click()
    expect(side(page, "after").locator(".ae-fused.ae-lit").nth(1)).to_be_attached()

    press(page, "Open the kernels of hidden")
    side(page, "after").locator(".ae-kernel .ae-opener").click()
    expect(side(page, "after").locator(".ae-inside .ae-code")).to_contain_text("tanh")

    choose(page, "Source")
    press(page, "Open logits")
    expect(nodes(page.locator(".ae-inside"), ".ae-operation").last).to_contain_text("logits =")
    press(page, "Close logits")
    expect(page.locator(".ae-inside")).to_have_count(0)
    page.keyboard.press("/")
    page.get_by_role("searchbox").fill("tanh")
    expect(nodes(page.locator(".ae-ladder"), ".ae-lit")).to_contain_text("hidden")


def test_the_keyboard_alone_is_enough(page_of):
    page = page_of(explore(examples.scalar, 2.0, 5.0, view=("passes", "run")))
    page.keyboard.press("Tab")
    page.keyboard.press("[")
    expect(page.locator('.ae-chip[aria-current="true"]')).to_have_text("Source")
    settle(page)
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('.ae-scroller')"):
            break
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(node(page, "c")).to_have_class(LIT)
    page.keyboard.press("2")
    expect(page.get_by_role("tab", name="Run")).to_have_attribute("aria-selected", "true")


def test_hostile_text_stays_text_and_graphs_are_saved(page_of):
    key = "</script><img src=x onerror=alert(1)> θ"

    def f(p):
        return np.sum(p["</script><img src=x onerror=alert(1)> θ"] ** 2)  # </script><b id=loose>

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
            page.get_by_role("combobox", name="Save as").select_option(label=kind)
        saved[kind] = Path(download.value.path()).read_text()
    words = "".join(ElementTree.fromstring(saved["SVG"]).itertext())
    assert key in words.replace("\u00a0", " ")
    assert saved["DOT"].startswith("digraph") and "&lt;/script&gt;" in saved["DOT"]
