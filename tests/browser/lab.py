"""Drives a real JupyterLab in headless Chromium.

The server listens on 127.0.0.1 with a random token and throw-away settings. A page may talk to
that server only: any other request is aborted, and fails the test, as any page error does.

    with lab_server(folder) as server, launch() as browser, open_lab(browser, server, path) as lab:
        lab.run_all()
        lab.wait_for(".ae-explorer").screenshot(path="explorer.png")
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import nbformat
from playwright.sync_api import Page, sync_playwright

CHROMIUM_ARGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
PANEL = "window.jupyterapp.shell.currentWidget"
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false"},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
    # Off-screen cells stay in the DOM, so that selectors find them.
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}
ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Server:
    root: Path
    url: str
    token: str


@dataclass
class Lab:
    """An open notebook. `page` is an ordinary Playwright page."""

    page: Page

    def command(self, name, args=None):
        script = "async ([n, a]) => { await window.jupyterapp.commands.execute(n, a) }"
        self.page.evaluate(script, [name, args or {}])

    def wait_for_kernel(self):
        kernel = f"{PANEL}?.sessionContext?.session?.kernel"
        self.page.wait_for_function(
            f"() => {kernel}?.connectionStatus === 'connected' && {kernel}.status === 'idle'"
        )

    def _run(self, command, timeout):
        self.wait_for_kernel()
        self.page.evaluate(
            """(command) => {
                window.labRunDone = false;
                window.jupyterapp.commands.execute(command)
                    .catch(() => {}).finally(() => { window.labRunDone = true });
            }""",
            command,
        )
        self.page.wait_for_function("() => window.labRunDone", timeout=timeout * 1000)

    def run_all(self, timeout=300):
        """Runs every cell, stopping at the first that raises (see `cell_errors`)."""
        self._run("notebook:run-all-cells", timeout)

    def add(self, code):
        """Appends a cell and makes it the active one."""
        self.page.evaluate(
            f"""(source) => {{
                const {{ content, model }} = {PANEL};
                const metadata = {{ trusted: true }};
                model.sharedModel.addCell({{ cell_type: "code", source, metadata }});
                content.activeCellIndex = content.widgets.length - 1;
                content.deselectAll();
            }}""",
            code,
        )

    def run(self, code, timeout=120):
        """Adds a cell and runs it. Returns what it printed, or its value as text."""
        self.add(code)
        self._run("notebook:run-cell", timeout)
        assert not self.cell_errors()
        outputs = self.cells()[-1]["outputs"]
        texts = (out.get("text") or out["data"].get("text/plain", "") for out in outputs)
        return "".join(map("".join, texts)).strip()

    def cells(self):
        return self.page.evaluate(f"() => {PANEL}.model.toJSON().cells")

    def cell_errors(self):
        outputs = [out for cell in self.cells() for out in cell.get("outputs", [])]
        return [f"{o['ename']}: {o['evalue']}" for o in outputs if o["output_type"] == "error"]

    def wait_for(self, selector):
        """Waits for the first match inside the notebook and scrolls to it."""
        found = self.page.locator(".jp-Notebook:visible").locator(selector).first
        found.wait_for()
        found.scroll_into_view_if_needed()
        return found

    def set_theme(self, name):
        self.command("apputils:change-theme", {"theme": name})
        self.page.wait_for_selector(f'body[data-jp-theme-name="{name}"]', state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def save(self):
        self.page.evaluate(f"async () => {{ await {PANEL}.context.save() }}")


def settle(page):
    """Waits until there is an explorer, and none is waiting for an answer."""
    page.wait_for_function(
        """() => document.querySelector('.ae-explorer')
            && !document.querySelector('.ae-explorer[aria-busy="true"]')""",
        timeout=90_000,
    )


def write_notebook(path, *cells):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    made = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=made, metadata={"kernelspec": kernel}), path)
    return path


@contextmanager
def launch():
    """The Chromium that $CHROMIUM names, or one on the PATH, or else Playwright's own."""
    names = os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, names)), None)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=CHROMIUM_ARGS) as browser,
    ):
        yield browser


@contextmanager
def guarded_page(browser, home, size=(1400, 1000), hosts_own=(), **options):
    """A page that may load only what starts with `home`, and must raise no error. A problem that
    has one of the words `hosts_own` is not ours."""
    problems = []

    def block(route):
        problems.append(f"asked the network for {route.request.url}")
        route.abort()

    def note(error):
        if "Failed to initialize model" not in str(error):  # anywidget says so of a slow load
            problems.append(f"{error}\n{error.stack}")

    with browser.new_context(viewport={"width": size[0], "height": size[1]}, **options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.route(lambda url: not url.startswith((home, "blob:", "data:")), block)
        page.on("pageerror", note)
        yield page
    ours = [problem for problem in problems if not any(word in problem for word in hosts_own)]
    assert not ours, "\n".join(ours)


@contextmanager
def open_lab(browser, server, path, size=(1400, 1000)):
    """Opens a notebook under the server's root, in a workspace of its own."""
    # JupyterLab 4.4 raises this when it shuts down a kernel that has just died.
    with guarded_page(browser, server.url, size, ["create_subshell_request"]) as page:
        name = quote(Path(path).relative_to(server.root).as_posix())
        workspace = secrets.token_hex(4)
        page.goto(f"{server.url}lab/workspaces/{workspace}/tree/{name}?token={server.token}")
        page.wait_for_function(f"() => window.jupyterapp && {PANEL}?.context?.isReady")
        page.wait_for_selector("#jupyterlab-splash", state="detached")
        page.evaluate("() => window.jupyterapp.shell.collapseLeft()")
        try:
            yield Lab(page)
        finally:
            # The server refuses while it restarts a kernel. That one then ends with the server.
            page.evaluate(f"() => {PANEL}.sessionContext.shutdown().catch(() => {{}})")


@contextmanager
def lab_server(root, python=None):
    """Starts JupyterLab in `root`: on this checkout, or on what another `python` has installed."""
    source = {} if python else {"PYTHONPATH": str(ROOT)}
    # Not resolve(): following the symlink would leave the virtual environment.
    python = os.path.abspath(python or sys.executable)
    with tempfile.TemporaryDirectory(prefix="lab-") as name:
        home, token = Path(name), secrets.token_hex(16)
        for plugin_id, values in SETTINGS.items():
            package, plugin = plugin_id.split(":")
            path = home / "settings" / package / f"{plugin}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        env = {
            **os.environ,
            **source,
            "PATH": os.path.dirname(python) + os.pathsep + os.environ.get("PATH", ""),
            "JUPYTER_TOKEN": token,
            "JUPYTER_CONFIG_DIR": str(home / "config"),
            "JUPYTER_DATA_DIR": str(home / "data"),
            "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
            "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
            "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
            "IPYTHONDIR": str(home / "ipython"),
        }
        command = [
            python, "-m", "jupyterlab", "--no-browser", "--allow-root",
            "--ServerApp.ip=127.0.0.1", "--ServerApp.port=0", f"--ServerApp.root_dir={root}",
            "--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]  # fmt: skip
        log = home / "server.log"
        with log.open("w") as stream:
            server = subprocess.Popen(command, env=env, stdout=stream, stderr=stream, cwd=root)
        try:
            yield Server(Path(root), _wait_for_url(server, log), token)
        finally:
            server.terminate()  # The server shuts its own kernels down.
            try:
                server.wait(15)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def _wait_for_url(server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        announced = log.read_text().partition("is running at")[2]
        if found := re.search(r"http://127\.0\.0\.1:\d+/", announced):
            return found[0]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()[-2000:]}")
