"""Small graphs, which Graphviz lays out: a statement's operations, or those of one rewrite."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from compiler import ops
from compiler.tooling.ir import (
    CONTROL,
    Binding,
    Var,
    effect,
    is_backward,
    is_kernel,
    outputs,
    within,
)
from compiler.tooling.records import Lineage
from compiler.tooling.text import Words, shorten

from .places import variables
from .placing import Size, place
from .words import columns, few, show_type, unmarked

CHARACTER, LINE = 7.25, 14  # pixels, in the 12 px monospaced font
WIDEST = 380  # pixels: half of the explorer, less the margins
LONGEST = 44  # characters in a line of a node


@dataclass
class Node:
    lines: list[str]
    type: str = ""
    kind: str = "operation"  # or "kernel", "python", "statement", "rest", or an outside "value"
    side: str = "forward"
    mark: str = ""
    subjects: Collection[int] = ()
    full: str = ""
    more: dict[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> Size:
        """In steps of four characters, so that like graphs can share one layout."""
        longest = max(map(columns, [*self.lines, self.type]))
        width = CHARACTER * (longest + -longest % 4 * (longest > 4)) + 14
        return round(width + 30 * bool(self.more)), LINE * (len(self.lines) + bool(self.type)) + 6

    def data(self) -> dict[str, Any]:
        full = unmarked(self.full or "\n".join(self.lines))
        shown = {"lines": self.lines, "type": self.type, "kind": self.kind, "side": self.side}
        return shown | {"mark": self.mark, "full": full, "subjects": sorted(self.subjects)}


def drawn(nodes: Sequence[Node], edges: Sequence[tuple[int, int]], widest: int) -> dict[str, Any]:
    """One that is too wide for its pane is laid out again, with one operation on each rank."""
    sizes, pairs = tuple(node.size for node in nodes), tuple(dict.fromkeys(edges))
    layout = place(sizes, pairs)
    if layout["width"] > widest:
        chain = tuple(i for i, node in enumerate(nodes) if node.kind != "value")
        layout = min(layout, place(sizes, pairs, chain), key=lambda x: x["width"])
    return {"nodes": [x.data() | x.more for x in nodes], "edges": pairs, "layout": layout}


def graph_of(
    bindings: Sequence[Binding],
    words: Words,
    lineage: Lineage,
    marks: dict[int, str],
    most: int = 60,
    opens: bool = False,
    widest: int = WIDEST,
    tallest: float = math.inf,
) -> dict[str, Any] | None:
    """Some operations, beneath the values that they read. With `opens`, kernels can be opened."""
    if not bindings:
        return None
    shown, left_out = bindings[:most], len(bindings[most:])
    nodes = [_operation(b, words, lineage, marks.get(b.id, ""), opens) for b in shown]
    sources = {var: i for i, binding in enumerate(shown) for var in outputs(binding)}
    readers: dict[Var, list[int]] = {}
    edges = []
    for i, binding in enumerate(shown):
        for var in variables(binding.operands if binding.op in CONTROL else binding.uses):
            if var not in sources:
                readers.setdefault(var, []).append(i)
            elif sources[var] != i:
                edges.append((sources[var], i))
    if left_out:
        nodes.append(Node([f"and {left_out} more"], kind="rest"))
    values: dict[object, list[Var]] = {}
    for var, targets in readers.items():  # Those with the same readers may share a node.
        values.setdefault(tuple(targets) if len(readers) > 2 else var, []).append(var)
    whole = [*nodes, *(_values(group, words, lineage) for group in values.values())]
    inward = [
        (i, k) for i, (var, *_) in enumerate(values.values(), len(nodes)) for k in readers[var]
    ]
    found = drawn(whole, edges + inward, widest)
    # Each operation's text names its operands, so the values above are the first to go.
    return found if fits(found, widest, tallest) else drawn(nodes, edges, widest)


def fits(graph: dict[str, Any], widest: float, tallest: float) -> bool:
    return graph["layout"]["width"] <= widest and graph["layout"]["height"] <= tallest


def _operation(binding: Binding, words: Words, lineage: Lineage, mark: str, opens: bool) -> Node:
    text = words.operation(binding)
    lines = [text] if columns(text) <= LONGEST else _wrapped(text)
    subjects = lineage.own(binding) if binding.op in CONTROL else lineage.whole(binding)
    side = "adjoint" if is_backward(binding) else "forward"
    is_python = binding.op in (ops.external, effect)
    kind = "kernel" if is_kernel(binding) else "python" if is_python else "operation"
    more = {"loops": [b.id for b in within([binding])]} if opens and is_kernel(binding) else {}
    type_ = shorten(show_type(binding.results), LONGEST)
    return Node(lines, type_, kind, side, mark, subjects, text, more)


def _wrapped(text: str) -> list[str]:
    lines = textwrap.wrap(text, LONGEST, break_on_hyphens=False)
    lines = lines[:2] + [shorten(" ".join(lines[2:]), LONGEST)] * (len(lines) > 2)
    for i in range(len(lines) - 1):  # A bar that is cut goes on in the next line.
        if lines[i].rfind("⟦") > lines[i].rfind("⟧"):
            lines[i + 1] = "⟦" + lines[i + 1]
    return lines


def _values(group: list[Var], words: Words, lineage: Lineage) -> Node:
    names = list(map(words.name, group))
    joined = ", ".join(names)
    lines = [joined] if columns(joined) <= 28 else few(names, 3)
    side = "adjoint" if all(name.endswith("_adjoint") for name in names) else "forward"
    subjects = frozenset().union(*map(lineage.of_parameter, group))
    return Node(lines, "", "value", side, "", subjects, "\n".join(names))
