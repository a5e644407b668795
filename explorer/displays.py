"""How a module and a compiled function look as the last line of a cell.

These are still HTML with inline styles: they need no widget, and read the same in a saved notebook.
The compiler imports this file only when a notebook asks it for a display.
"""

from __future__ import annotations

import html
from typing import Any

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from pygments.style import Style
from pygments.token import Comment, Keyword, Name

from compiler.tooling.ir import DISPLAYS, Module

from .export import image
from .model.program import Program
from .views.passes import has_ladder, saved

MOST_LINES = 400
BOX = "border: 1px solid #8885; border-radius: 8px; padding: 8px 12px"


class _Quiet(Style):
    """Weight and slant alone, which read well in any theme."""

    styles = {Keyword: "bold", Name.Function: "bold", Comment: "italic #888888"}


def _code(text: str) -> str:
    lines = text.strip().split("\n")
    more = [f"# … and {len(lines) - MOST_LINES} more lines"] * (len(lines) > MOST_LINES)
    formatter = HtmlFormatter(style=_Quiet, noclasses=True, nowrap=True)
    body = highlight("\n".join(lines[:MOST_LINES] + more), PythonLexer(), formatter)
    style = (
        f"{BOX}; margin: 0; max-height: 520px; overflow: auto; white-space: pre; line-height: 1.5"
    )
    return f'<pre style="{style}">{body}</pre>'


def module_html(module: Module) -> str:
    """The text, beside the entry's graph."""
    program, graph = Program(module, (), ()), ""
    if has_ladder(program, 0):
        graph = image(saved(program, 0, ".svg").decode(), f"The graph of {module.entry}")
    style = "display: flex; flex-wrap: wrap; align-items: flex-start; gap: 12px"
    return f'<div class="ae-module" style="{style}">{_code(str(module))}{graph}</div>'


def _signature(module: Module) -> str:
    interface = module.interface
    params = ", ".join(f"{name}: {type_}" for name, type_ in zip(interface.names, interface.types))
    return f"{module.entry}({params}) → {interface.result}"


def _build_html(native: Any) -> str:
    signature = html.escape(_signature(native.module))
    summary = f'<summary style="cursor: pointer"><code>{signature}</code></summary>'
    return f"<details>{summary}{_code(str(native.module))}</details>"


def _card(title: str, body: str) -> str:
    return f'<div class="ae-compiled" style="{BOX}"><b>{html.escape(title)}</b>{body}</div>'


def native_html(native: Any) -> str:
    """The signature, which opens on the loops that were compiled."""
    return _card(f"{native.module.entry}, as native code", _build_html(native))


def jitted_html(jitted: Any) -> str:
    """One line for each signature that it has been compiled for."""
    name, builds = getattr(jitted, "__name__", "function"), jitted.builds
    if not builds:
        return _card(name, " will be compiled to native code when it is first called.")
    count = "one signature" if len(builds) == 1 else f"{len(builds)} signatures"
    return _card(f"{name}, compiled for {count}", "".join(map(_build_html, builds)))


DISPLAYS.update(module=module_html, native=native_html, jitted=jitted_html)
