"""Setting two programs side by side, on a laptop's screen."""

import re

from browser import examples
from browser.parts import LAPTOP, assert_readable, node, press, show, side
from playwright.sync_api import expect

from explorer import compare, explore


def test_a_pinned_program_stays_while_the_other_is_rearranged_and_edited(lab):
    page = show(lab, "view = explore(plain_softmax, np.full((4, 8), 1000.0), wrt=())\nview")
    tab, table = page.get_by_role("tab", name="Compare"), page.locator(".ae-both")
    expect(tab).to_be_hidden()
    press(page, "Pin this, to compare it with what you change")
    expect(tab).to_have_attribute("aria-selected", "true")
    expect(page.locator(".ae-remarks")).to_contain_text("Both sides are the same so far")

    press(page, "Arrange")
    fuse = page.get_by_role("checkbox", name="Run Fuse")
    fuse.uncheck()
    expect(table).to_contain_text("plain_softmax, without Fuse")
    expect(table.locator("tr > :last-child")).to_have_text(["Kernels", "1", "3", "3× more"])
    fuse.check()
    press(page, "Arrange")

    press(page, "Edit B")
    editor = page.get_by_role("textbox", name="Source")
    editor.fill(editor.input_value().replace("exp(z)", "exp(z - z.max())"))
    editor.press("Shift+Enter")
    expect(table).to_contain_text("they differ")
    expect(table.locator("tr.ae-side-0")).to_contain_text(re.compile("as written.*nan", re.I))
    expect(table.locator("tr.ae-side-1")).to_contain_text(re.compile("edited.*0.125"))
    expect(side(page, "after").locator(".ae-op.ae-added")).to_have_text(["max", "-"])
    press(page, "Measure again")
    expect(table.locator("tr.ae-side-1")).to_contain_text(re.compile(r"\d [nµm]s"))

    press(page, "Swap")
    expect(side(page, "before").locator(".ae-op.ae-removed")).to_have_text(["max", "-"])
    press(page, "Unpin")
    expect(tab).to_be_hidden()
    assert lab.run("view.view, 'np.max(' in str(view.module)") == "('passes', False)"


def test_a_page_follows_one_selection_through_both_graphs_loops_and_assembly(page_of):
    args = examples.network_inputs()
    unfused = explore(examples.network, *args, wrt="params", view="passes")
    position = [step.name for step in unfused.session.program.pipeline].index("Fuse")
    unfused._obey("switch_pass", {"position": position, "on": False})
    view = compare(unfused, explore(examples.network, *args, wrt="params", view="passes"))
    page = page_of(view, LAPTOP, complete=True)
    expect(page.locator(".ae-changes")).to_contain_text(re.compile("same.*less.*fewer.*fewer"))
    expect(page.locator(".ae-compare-view .ae-folded-box")).to_have_count(0)
    assert_readable(page, ".ae-scroller", ".ae-both-figures")

    node(side(page, "before"), "logits").first.click()
    expect(node(side(page, "after"), "logits").first).to_have_class(re.compile("ae-lit"))
    expect(node(side(page, "after"), "shifted").first).not_to_have_class(re.compile("ae-lit"))
    press(page, "Loops")
    expect(page.locator(".ae-diff .ae-removed.ae-lit", has_text="b2").first).to_be_visible()
    expect(page.locator(".ae-diff .ae-added.ae-lit", has_text="b2").first).to_be_visible()
    assert_readable(page)
    press(page, "Assembly")
    expect(page.locator(".ae-codes")).to_contain_text(re.compile(r"A\d+ instructions"))
    expect(page.locator(".ae-diff .ae-removed.ae-lit").first).to_be_attached()
    press(page, "Results")
    expect(page.locator(".ae-compare-view .ae-values tr")).to_have_count(6)
    assert_readable(page, ".ae-results")
    expect(page.get_by_role("button", name="Unpin")).to_have_count(0)
