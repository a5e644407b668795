"""The picture in a saved notebook: each kernel's loop nest as text, beside its marks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from compiler.tooling.builds import Node, nest
from explorer.model.session import Session

from ..native import general
from ..sheet import text_sheet
from ..view import Options
from .code import kernels_of


def still(session: Session, options: Options) -> str:
    kernels = kernels_of(session, False).values()
    if not kernels:
        text = str(general(session.program).stages[-1].after)
        return text_sheet([[line] for line in text.splitlines()], ["text"])
    nodes = [node for reader, kernel in kernels for node in nest(reader, [kernel])]
    return text_sheet(list(lines_of(nodes)), ["text", "dim"])


def lines_of(nodes: Sequence[Node], indent: str = "") -> Iterator[list[str]]:
    for node in nodes:
        if tiles := node.get("tiles"):
            yield [indent + "{2} = {0} @ {1}".format(*tiles["arrays"]), "in tiles"]
            continue
        yield [indent + node["text"], ", ".join(label for _, label, _ in node.get("marks", []))]
        yield from lines_of(node.get("body", []), indent + "    ")
