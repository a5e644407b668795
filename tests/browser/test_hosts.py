"""The widget asks nothing of the page around it, or of the thread that hears its messages."""

import os

from browser.examples import scalar
from browser.lab import PANEL, ROOT, guarded_page, settle, write_notebook
from browser.parts import choose, node, press, show
from playwright.sync_api import expect

from explorer import explore

CELL = f"""\
import sys; sys.path.append({os.fspath(ROOT / "tests")!r})
from browser.examples import scalar
from explorer import explore
explore(scalar, 2.0, 5.0)"""
# All that anywidget promises a widget, with no Jupyter around it.
BARE = """async (traits) => {
    const heard = [];
    window.hear = (event, message) => heard.forEach(([name, f]) => name === event && f(message));
    const model = {
        get: (name) => traits[name],
        set(name, value) {
            traits[name] = value;
            hear(`change:${name}`);
        },
        save_changes() {},
        on: (name, f) => heard.push([name, f]),
        off() {},
        send: async (message) => (await ask(message)).forEach((x) => hear("msg:custom", x)),
    };
    const script = URL.createObjectURL(new Blob([traits._esm], { type: "text/javascript" }));
    await (await import(script)).default.render({ model, el: document.querySelector("main") });
}"""


def assert_live_and_alone(page):
    settle(page)
    expect(page.locator(".ae-still")).to_have_count(1)
    expect(page.locator(".ae-still")).to_be_hidden()
    choose(page, "Fuse")
    page.get_by_role("tab", name="Check").click()
    expect(page.locator(".ae-view:visible")).to_contain_text("agree")


def test_on_a_bare_page(browser, tmp_path):
    explorer, replies, file = explore(scalar, 2.0, 5.0), [], tmp_path / "bare.html"
    explorer.send = replies.append

    def ask(message):
        replies.clear()
        explorer._receive(None, message, None)
        return replies

    still = explorer._still()["text/html"]
    head = f'<meta charset="utf-8"><style>{explorer._css}</style>'
    file.write_text(f"{head}<main></main>{still}", encoding="utf-8")
    with guarded_page(browser, file.as_uri()) as page:
        page.goto(file.as_uri())
        expect(page.locator(".ae-still")).to_be_visible()
        page.expose_function("ask", ask)
        page.evaluate(BARE, explorer.get_state())
        assert_live_and_alone(page)


def test_in_voila(browser, server):
    write_notebook(server.root / "voila.ipynb", CELL)
    with guarded_page(browser, server.url, hosts_own=("fontawesome", "mathjax")) as page:
        page.goto(f"{server.url}voila/render/voila.ipynb?token={server.token}")
        assert_live_and_alone(page)


def test_in_notebook_7(browser, server):
    write_notebook(server.root / "seven.ipynb", CELL)
    with guarded_page(browser, server.url, hosts_own=("reading 'schema'",)) as page:
        page.goto(f"{server.url}notebooks/seven.ipynb?token={server.token}")
        page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").wait_for(state="attached")
        page.locator(".jp-CodeCell .cm-content").first.press("Control+Enter")
        assert_live_and_alone(page)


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
