"""An explorer without its kernel: as one page, or as a picture in a saved notebook."""

from __future__ import annotations

import base64
import contextlib
import html
import itertools
import json
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from compiler.errors import ArgumentError
from compiler.tooling.calls import collector_paused

from . import assets
from .model.session import Session
from .views import EVERY_VIEW, answer, attempt, shown, state
from .views.view import OPTIONAL, Options, Question, key_of

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · Adjoint Explorer</title>
<link rel="icon" href="data:,">
<style>{styles}</style>
<body class="ae-page">
<noscript><p>This explorer needs JavaScript. It shows {title} at the stages {stages}.</p></noscript>
<script type="application/json" id="ae-opening">{opening}</script>
<script type="text/plain" id="ae-answers">{answers}</script>
<script type="module">
{script}
const text = (id) => document.getElementById(id).textContent;
modules["main.js"].openPage(JSON.parse(text("ae-opening")), text("ae-answers"));
</script>
</body>
</html>
"""
# What a view marks as optional is added until either of these is reached.
SECONDS = 7  # of processor time, for the whole page
BYTES = 1_500_000  # of optional answers, compressed

# In a reopened notebook, the widget before the picture is a bare line: "model not found".
NO_ERROR_LINE = ":has(+ * .ae-still) .jupyter-widgets:not(:has(*)) { display: none; }"

DARK = """@media (prefers-color-scheme: dark) {
  .ae-theme { --ae-page-paper: #111; --ae-page-text: #fff; }
}"""


class _Archive:
    """Answers by their keys, as compressed lines of JSON, which `unpack` in host.js reads.

    Many answers are the same, such as the pictures on both sides of a pass that did nothing. A
    repeat holds only the first one's key.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.keys: set[str] = set()
        self.first_keys: dict[str, str] = {}
        self.stream, self.packed = zlib.compressobj(), bytearray()

    def add(self, question: Question) -> None:
        if (key := key_of(*question)) in self.keys:
            return
        self.keys.add(key)
        text = _public(answer(self.session, *question))
        first = self.first_keys.setdefault(text, key)
        line = f"[{json.dumps(key)},{text if first == key else json.dumps(first)}]\n"
        self.packed += self.stream.compress(line.encode())

    def finish(self) -> str:
        return base64.b64encode(self.packed + self.stream.flush()).decode()


@collector_paused()
def page(session: Session, options: Options, complete: bool = False) -> str:
    archive, deadline = _Archive(session), time.process_time() + SECONDS
    archive.add(("check.python", {}))  # The frame asks this, whichever views it holds.
    views = [_questions(session, name) for name in shown(session, options["views"])]
    for questions in views:
        for question in itertools.takewhile(lambda question: question != OPTIONAL, questions):
            archive.add(question)
    most, optional = len(archive.packed) + BYTES, _in_turn(views)
    # Even to list a view's next question may take time, so the clock is read first.
    while complete or (time.process_time() < deadline and len(archive.packed) < most):
        if (following := next(optional, None)) is None:
            break
        archive.add(following)
    traits = {"view": options["view"], "stage": options["stage"]}
    opening = json.dumps({"state": state(session, options), "traits": traits})
    return PAGE.format(
        title=html.escape(session.source.entry),
        stages=html.escape(", ".join(session.program.names)),
        styles=assets.styles(),
        script=assets.script(),
        opening=opening.replace("<", "\\u003c"),  # so that no text can end the script element
        answers=archive.finish(),
    )


def _questions(session: Session, view: str) -> Iterator[Question]:
    """A view that fails half way keeps what it has. Its answers show the error."""
    with contextlib.suppress(Exception):
        yield from EVERY_VIEW[view].exported(session)


def _in_turn(views: Iterable[Iterator[Question]]) -> Iterator[Question]:
    """One from each, so that no view takes all that is left."""
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*views)))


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


def still(session: Session, options: Options, widget: str) -> str:
    """HTML that shows the open view's picture."""
    draw = EVERY_VIEW[options["view"]].picture or EVERY_VIEW["passes"].picture
    assert draw is not None
    stage = session.program.names[options["stage"]]
    sides = (options["view"] == "compare" and session.pinned, session)
    caption = (
        f"{session.source.entry}, at the stage {stage}"
        if options["view"] == "passes"
        else " beside ".join(x.source.entry for x in sides if x)
    )
    svg = attempt(draw, session, options).get("value")
    return as_still(image(svg, caption) if svg else "", caption, widget)


def as_still(picture: str, caption: str, widget: str) -> str:
    """What a saved notebook keeps. The widget of that id hides it while it lives."""
    hint = f"<small>{html.escape(caption)}. Run the cell to explore it.</small>"
    content = f"<style>{NO_ERROR_LINE}</style>{picture}<div>{hint}</div>"
    return f'<div class="ae-still ae-of-{widget}">{content}</div>'


def image(svg: str, description: str) -> str:
    """An image cannot read the page's colours, but it is told whether they are dark."""
    svg = svg.replace("</style>", f"{DARK}</style>", 1)
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    style = "max-width: 100%; max-height: 760px; object-fit: contain"
    return f'<img src="{source}" alt="{html.escape(description)}" style="{style}">'
