"""Run each notebook on one CPU, and print its peak memory and its slowest cell as a table.

    python benchmarks/lessons.py           # all of them; needs Linux and Chromium
    python benchmarks/lessons.py 00 09

A real browser runs the cells one by one, with the exercises solved, and opens every view of every
explorer. The server and the kernel share one CPU. The browser is the learner's, and is not counted.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import nbformat
import psutil

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("", "tests")]

from browser.lab import PANEL, lab_server, launch, open_lab, settle  # noqa: E402
from machine import describe  # noqa: E402
from workshop.solving import NOTEBOOKS, solved  # noqa: E402

MEGABYTES, SECONDS = 450, 10


@contextmanager
def on_one_cpu() -> Iterator[None]:
    """For this process, and for good for those that it starts meanwhile."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@contextmanager
def watching(server: psutil.Process) -> Iterator[list[int]]:
    """Samples the resident bytes of the server and its descendants. Shared pages count twice."""
    samples: list[int] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                family = [server, *server.children(recursive=True)]
                samples.append(sum(process.memory_info().rss for process in family))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def cell_times(lab: Any) -> list[float]:
    """From Shift+Enter until the cell has run, and its explorer, if any, is drawn."""
    times = []
    lab.wait_for_kernel()
    for index, cell in enumerate(lab.cells()):
        if cell["cell_type"] != "code":
            continue
        lab.page.evaluate(f"() => {{ {PANEL}.content.activeCellIndex = {index} }}")
        start = time.perf_counter()
        lab.command("notebook:run-cell")
        has_explorer = "\nexplore(" in "\n" + cell["source"]
        explorer = lab.page.locator(".jp-Cell").nth(index).locator(".ae-explorer")
        if errors := lab.cell_errors():
            raise RuntimeError(errors[0])
        if has_explorer:
            explorer.wait_for()
            settle(lab.page)
        times.append(time.perf_counter() - start)
        for tab in explorer.get_by_role("tab").all():
            if tab.is_visible():
                tab.click()
                settle(lab.page)
    return times


def measure(browser: Any, path: Path) -> tuple[float, list[float]]:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        copy, others = Path(name, path.name), psutil.Process().children()
        nbformat.write(solved(nbformat.read(path, as_version=4)), copy)
        with on_one_cpu():
            server = stack.enter_context(lab_server(copy.parent))
        (process,) = set(psutil.Process().children()) - set(others)
        with watching(process) as samples, open_lab(browser, server, copy) as lab:
            times = cell_times(lab)
    return max(samples) / 1e6, times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("names", nargs="*", help="how the notebooks' names start (default: all)")
    names = tuple(parser.parse_args().names) or ("",)
    with on_one_cpu():
        print(describe(), end="\n\n")
    print("| Notebook | Peak memory | Slowest cell | All cells |\n|---|--:|--:|--:|")
    over = []
    with launch() as browser:
        for path in (path for path in NOTEBOOKS if path.name.startswith(names)):
            peak, times = measure(browser, path)
            row = f"| {path.stem} | {peak:.0f} MB | {max(times):.1f} s | {sum(times):.0f} s |"
            print(row, flush=True)
            over += [path.stem] * (peak > MEGABYTES or max(times) > SECONDS)
    print(f"\nOver {MEGABYTES} MB, or with a cell over {SECONDS} s: {', '.join(over) or 'none'}.")
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main())
