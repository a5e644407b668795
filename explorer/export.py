"""An explorer without its kernel: as one page, as a picture in a saved notebook, or as a graph."""

from __future__ import annotations

import base64
import functools
import html
import json
from pathlib import Path
from typing import Any

from compiler.errors import ArgumentError

from . import assets
from .graph import standalone
from .session import Session
from .views import VIEWS, answers, attempt, state
from .views.view import Options

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · Adjoint Explorer</title>
<link rel="icon" href="data:,">
<style>{styles}</style>
<body class="ae-page">
<script type="application/json" id="ae-data">{data}</script>
<script type="module">
{script}
modules["main.js"].openPage(JSON.parse(document.getElementById("ae-data").textContent));
</script>
</body>
</html>
"""

DARK = """@media (prefers-color-scheme: dark) {
  .ae-file { --jp-layout-color0: #111; --jp-content-font-color0: #fff; }
}"""


def page(session: Session, options: Options) -> str:
    found: dict[str, Any] = {}
    for name in options["views"]:
        found |= answers(session, functools.partial(VIEWS[name].exported, session))
    # Many answers are the same, such as the pictures on both sides of a pass that did nothing.
    distinct: dict[str, int] = {}
    places = {key: distinct.setdefault(_public(x), len(distinct)) for key, x in found.items()}
    traits = {"view": options["view"], "stage": options["stage"]}
    head = json.dumps({"state": state(session, options), "traits": traits, "places": places})
    data = f'{head[:-1]}, "answers": [{",".join(distinct)}]}}'
    return PAGE.format(
        title=html.escape(session.source.entry),
        styles=assets.styles(),
        script=assets.script(),
        data=data.replace("<", "\\u003c"),  # so that no text can end the script element
    )


def check_page_path(path: Path) -> None:
    """A slip of the hand must not put a page in the place of a notebook or a program."""
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise ArgumentError(
            f"the page would overwrite {path}", "Give it a name that ends in .html."
        )


def _public(answer: dict[str, Any]) -> str:
    """A page is shared, so it leaves out tracebacks, which name the author's folders."""
    kept = {"error": {"message": answer["error"]["message"]}} if "error" in answer else answer
    return json.dumps(kept, separators=(",", ":"))


def still(session: Session, options: Options) -> str:
    """HTML that shows the open view's picture. The style sheet hides it beside a live widget."""
    draw = VIEWS[options["view"]].picture or VIEWS["passes"].picture
    assert draw is not None
    stage = session.program.names[options["stage"]]
    caption = (
        f"{session.source.entry}, at the stage {stage}"
        if options["view"] == "passes"
        else (session.source.entry)
    )
    svg = attempt(draw, session, options).get("value")
    hint = f"<small>{html.escape(caption)}. Run the cell to explore it.</small>"
    return f'<div class="ae-still">{image(svg, caption) if svg else ""}<div>{hint}</div></div>'


def image(svg: str, description: str) -> str:
    """An image cannot read the page's colours, but it is told whether they are dark."""
    svg = svg.replace("]]></style>", f"{DARK}]]></style>", 1)
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    style = "max-width: 100%; max-height: 760px; object-fit: contain"
    return f'<img src="{source}" alt="{html.escape(description)}" style="{style}">'


def graph_file(picture: dict[str, Any], suffix: str) -> str:
    if suffix.lower() not in (".svg", ".dot", ".gv"):
        raise ArgumentError(f"cannot save a graph as {suffix!r}", "End the path in .svg or .dot.")
    if "failed" in picture:
        raise ArgumentError("this graph cannot be drawn", picture["failed"])
    return standalone(picture["svg"]) if suffix.lower() == ".svg" else picture["dot"]
