"""The widget asks nothing of the page around it, or of the thread that hears its messages."""

from browser.lab import PANEL
from browser.parts import node, press, show
from playwright.sync_api import expect


def test_it_takes_the_colour_of_what_is_behind_it(lab):
    page = show(lab, "explore(scalar, 2.0, 5.0)")
    explorer = page.locator(".ae-explorer")
    expect(explorer).to_have_css("background-color", "rgb(255, 255, 255)")
    explorer.evaluate(
        "el => el.parentElement.parentElement.style.cssText = 'background: #202833; color: #eee'"
    )
    expect(explorer).to_have_css("background-color", "rgb(32, 40, 51)")
    expect(explorer).to_have_css("color", "rgb(255, 255, 255)")


def test_endless_work_off_the_main_thread_can_be_stopped(lab):
    kernel = f"{PANEL}.sessionContext.session.kernel"
    lab.page.evaluate(f"() => {{ {kernel}.commsOverSubshells = 'perCommTarget' }}")
    page = show(lab, "explore(scalar, 2.0, 5.0)")
    press(page, "Edit")
    editor = page.get_by_role("textbox", name="Source")
    text = editor.input_value()
    editor.fill(f"while True: pass\n{text}")
    page.get_by_role("button", name="Apply").click()
    stop = page.locator(".ae-stopper").get_by_role("button", name="Stop")
    stop.click()
    expect(page.locator(".ae-edit-message")).to_contain_text("Interrupted")
    expect(stop).to_be_hidden()

    editor.fill(text.replace("a * b", "a / b"))
    press(page, "Apply")
    expect(node(page, "c")).to_contain_text("a / b")
