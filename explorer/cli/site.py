"""`adjoint-explorer site`: notebooks as a static site, with each explorer as a page in a frame."""

from __future__ import annotations

import html
import itertools
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from latex2mathml.converter import convert
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbconvert import HTMLExporter
from pygments.formatters import HtmlFormatter

from .errors import CommandError
from .lab import lessons

MARK = '<meta name="generator" content="Adjoint Explorer">'
PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
{MARK}
<title>{{title}}</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="site.css">
<nav>{{links}}</nav>
<main>{{body}}</main>
<nav>{{links}}</nav>
</html>
"""
CODE_OR_MATHS = re.compile(r"(`+).*?\1|(\$\$?)(?!\s)(.+?)(?<!\s)\2(?!\d)", re.DOTALL)


def build_site(folder: Path, notebooks: Sequence[Path]) -> Path:
    """The folder is written only once every notebook has run."""
    index, paths = folder / "index.html", list(notebooks or lessons())
    is_ours = index.is_file() and MARK.encode() in index.read_bytes()
    if folder.exists() and not is_ours and any(folder.iterdir()):
        raise CommandError(f"{folder} holds other files. Name a new or an empty folder.")
    names = [path.stem for path in paths]
    if len({"index", *map(str.lower, names)}) <= len(names):
        raise CommandError("each notebook needs a name of its own, which is not `index`")
    read = list(map(_read, paths))
    titles = [_title(notebook) or name for notebook, name in zip(read, names)]
    links = [f'<a href="{quote(n)}.html">{html.escape(t)}</a>' for n, t in zip(names, titles)]
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch)
        for at, (path, notebook) in enumerate(zip(paths, read)):
            print(f"Running {path.name}", flush=True)
            _run(notebook, path, site / path.stem)
            around = [*links[:at][-1:], '<a href="index.html">Contents</a>', *links[at + 1 :][:1]]
            _write(site / f"{path.stem}.html", titles[at], around, _body(notebook, names))
        items = "".join(f"<li>{link}</li>" for link in links)
        _write(site / "index.html", "Contents", [], f"<h1>Adjoint Explorer</h1><ul>{items}</ul>")
        (site / "site.css").write_text(_styles(), encoding="utf-8")
        shutil.copytree(site, folder, dirs_exist_ok=True)
    folder.chmod(0o755)  # A temporary folder is private, and the copy has taken its mode.
    return index


def _read(path: Path) -> Any:
    try:
        return nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise CommandError(f"{path} is not a notebook in UTF-8: {error!s:.200}") from None


def _title(notebook: Any) -> str | None:
    texts = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return found[1] if (found := re.search(r"^# +(.+)", texts, re.MULTILINE)) else None


def _run(notebook: Any, path: Path, pages: Path) -> None:
    """In this very Python, whichever kernel the notebook names."""
    first = f"__import__('importlib').import_module({__name__!r}).show_pages({str(pages)!r})"
    kept = [cell for cell in notebook.cells if "install" not in cell.metadata.get("tags", ())]
    notebook.cells = [nbformat.v4.new_code_cell(first), *kept]
    with tempfile.TemporaryDirectory() as specs:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        (spec := Path(specs, "own")).mkdir()
        (spec / "kernel.json").write_text(json.dumps({"argv": command, "display_name": "Python"}))
        finder = KernelSpecManager(kernel_dirs=[specs])
        client = NotebookClient(
            notebook,
            AsyncKernelManager(kernel_name="own", kernel_spec_manager=finder),
            store_widget_state=False,
            resources={"metadata": {"path": str(path.parent)}},
        )
        try:
            client.execute(cleanup_kc=True)
        except CellExecutionError as error:
            raise CommandError(f"a cell of {path} raised {error.ename}: {error.evalue}") from None
    del notebook.cells[0]


def show_pages(folder: str) -> None:
    """Runs in the kernel: from now on, an explorer displays as a frame around its exported page."""
    from anywidget import AnyWidget
    from IPython import get_ipython
    from IPython.display import display

    numbers = itertools.count(1)

    def show(widget: Any) -> None:
        if not hasattr(widget, "to_html"):
            return widget._ipython_display_()
        page = Path(folder, f"{next(numbers)}.html")
        page.parent.mkdir(exist_ok=True)
        widget.to_html(page)
        source = quote(f"{page.parent.name}/{page.name}")
        frame = f'<iframe src="{source}" title="An explorer" loading="lazy"></iframe>'
        display({"text/html": frame}, raw=True)

    get_ipython().display_formatter.ipython_display_formatter.for_type(AnyWidget, show)


def _body(notebook: Any, names: Sequence[str]) -> str:
    """Formulas become MathML, so that a page needs no script from another host."""
    formulas: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        if not found[2]:
            return found[0]
        formulas.append(convert(found[3], display="block" if found[2] == "$$" else "inline"))
        return f"⟦{len(formulas) - 1}⟧"

    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = CODE_OR_MATHS.sub(set_aside, cell.source)
        elif cell.cell_type == "code":  # Other widgets, such as progress bars, need a kernel.
            kinds = [" ".join(output.get("data", ())) for output in cell.outputs]
            cell.outputs = [x for x, kind in zip(cell.outputs, kinds) if "widget" not in kind]
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    body, _ = exporter.from_notebook_node(notebook)
    for number, formula in enumerate(formulas):
        body = body.replace(f"⟦{number}⟧", formula, 1)
    for name in names:
        body = body.replace(f'href="{quote(name)}.ipynb', f'href="{quote(name)}.html')
    return body


def _write(path: Path, title: str, links: Sequence[str], body: str) -> None:
    page = PAGE.format(title=html.escape(title), links="".join(links), body=body)
    path.write_text(page, encoding="utf-8")


def _styles() -> str:
    light, dark = (
        "\n".join(HtmlFormatter(style=name).get_token_style_defs(".highlight"))
        for name in ("default", "github-dark")
    )
    own = Path(__file__).with_name("site.css").read_text(encoding="utf-8")
    scheme = "@media (prefers-color-scheme: {}) {{\n{}\n}}\n".format
    return own + scheme("light", light) + scheme("dark", dark)
