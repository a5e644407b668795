"""Both sides' text as diffs: the source, and the loops and assembly of kernels that go together.

Each kernel goes with the one opposite that has most of its subjects. So a fused kernel stands
beside all those that it was made of.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from compiler.tooling.builds import Node
from compiler.tooling.ir import memoized
from explorer.graph.words import few
from explorer.model.session import Session
from explorer.model.sides import both

from .. import shell
from ..diff import Line, diff
from ..run.code import code as code_of
from ..run.code import kernels
from .alignment import shared

Data = dict[str, Any]
Group = list[list[Data]]  # the headings of each side's kernels

# Lines that differ only in these are the same line.
NUMBERED = re.compile(r"(?<=\b[a-z])\d+(_\d+)*\b|(?<=\btotal)_?\d+| #\d+")  # i1, t12, total_2
REGISTERS = re.compile(r"(?<=%[xyz]mm)\d+|%[re]?[a-z\d]{1,4}\b|\b[xwvqds]\d+\b|\.?L\w+")

WHOLE: Data = {"id": None, "name": "The whole program", "subjects": [], "adjoint": False}


def _shared(session: Session, side: int, lines: list[Line]) -> list[Line]:
    return [
        {"text": x["text"], "subjects": shared(session, side, x.get("subjects", ()))} for x in lines
    ]


def source(session: Session) -> Data:
    texts = (
        [line for each in shell.source(x.program)["sources"] for line in each["lines"]]
        for x in both(session)
    )
    left, right = (_shared(session, side, lines) for side, lines in enumerate(texts))
    return diff(left, right, "python")


@memoized
def _groups(session: Session) -> list[Group]:
    """In the order of the right side's kernels."""
    headings = [kernels(side)["kernels"] for side in both(session)]
    subjects = {
        (side, position): set(shared(session, side, kernel["subjects"]))
        for side in (1, 0)
        for position, kernel in enumerate(headings[side])
    }
    holders = defaultdict(list)
    for key, ids in subjects.items():
        for id_ in ids:
            holders[key[0], id_].append(key)
    together = {key: [key] for key in subjects}
    for key, ids in subjects.items():
        common = Counter(other for id_ in ids for other in holders[1 - key[0], id_])
        scores = {
            other: (n / len(ids | subjects[other]), -abs(other[1] - key[1]))
            for other, n in common.items()
        }
        best = max(scores, key=scores.__getitem__, default=key)
        if together[best] is not together[key]:
            joined = together[best] + together[key]
            together.update(dict.fromkeys(joined, joined))
    found = (sorted(group) for group in {id(x): x for x in together.values()}.values())
    split = [[[headings[k][i] for side, i in x if side == k] for k in (0, 1)] for x in found]
    return [*split, [[WHOLE], [WHOLE]]]


def groups(session: Session) -> list[Data]:
    found = []
    for number, group in enumerate(_groups(session)):
        named = min(filter(None, group[::-1]), key=len)
        ids = (shared(session, k, x["subjects"]) for k in (0, 1) for x in group[k])
        loops = code(session, number, "loops")
        found.append(
            {
                "name": "; ".join(few([kernel["name"] for kernel in named], 3)),
                "adjoint": named[-1]["adjoint"],
                "subjects": sorted(set().union(*ids)),
                "counts": list(map(len, group)) if named != [WHOLE] else None,
                "differs": bool(loops["removed"] or loops["added"]),
            }
        )
    return found


@memoized
def code(session: Session, group: int, form: str) -> Data:
    """`form` is "loops" or "assembly". A GPU's assembly is its PTX."""
    listings, counts = [], []
    for side, own in enumerate(both(session)):
        machine = "ptx" if own.program.target.is_gpu else "assembly"
        headings, lines, count = _groups(session)[group][side], [], 0
        for kernel in headings:
            found = code_of(own, kernel["id"], "scheduled" if form == "loops" else machine)
            body = found["lines"] if "lines" in found else list(_flat(found["nest"], ""))
            lines += [{**kernel, "text": f"# {kernel['name']}"}] * (len(headings) > 1) + body
            count += sum(line["text"].startswith(" ") for line in body)
        listings.append(_shared(session, side, lines))
        counts.append(count)
    left, right = listings
    if form == "loops":
        return diff(left, right, "python", lambda text: NUMBERED.sub("", text))
    found = diff(left, right, "assembly", lambda text: REGISTERS.sub("", text.partition("# ")[0]))
    return found | {"instructions": counts}


def _flat(nodes: list[Node], indent: str) -> Iterator[Line]:
    """A loop nest as lines, with how each loop runs as a comment."""
    for node in nodes:
        if tiles := node.get("tiles"):
            sizes = " × ".join(map(str, tiles["tile"][:2]))
            a, b, out = tiles["arrays"]  # A temporary's name would only repeat the product.
            text, note = f"{out} = " * (" @ " not in out) + f"{a} @ {b}", f"in tiles of {sizes}"
        else:
            text, note = node["text"], ", ".join(label for _, label, _ in node.get("marks", []))
        yield {"text": indent + text + f"  # {note}" * bool(note), "subjects": node["subjects"]}
        epilogues = [x for each in (tiles or {}).get("epilogues", ()) for x in each]
        yield from _flat(node.get("body", epilogues), indent + "  ")
