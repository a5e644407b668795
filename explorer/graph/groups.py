"""Which items are drawn one by one, and which as a closed group.

An item lies in a path of groups that follows the user's own structure:

    line 9  ›  layer()  ›  line 3  ›  for i in range(n)  ›  line 4  ›  np.var

Groups open, those that a pass changed first, for as long as the picture stays small enough to read.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from compiler.ir.nodes import Binding

from ..provenance import is_backward, within
from .labels import region_title
from .timeline import CONTROL, Item

READABLE = 64  # nodes that open by themselves
MOST = 600  # nodes that open at all
CHUNK = 16  # nodes in each part of a group that is too wide to open whole
REGIONS = ("region", "side", "kernel")  # the kinds that stand for a block
FRAMED = (*REGIONS, "helper")  # the kinds that still show when they are open


@dataclass(eq=False)
class Group:
    key: str
    kind: str  # "region", "side", "kernel", "helper", "line", "composite", "chunk" or "slot"
    title: str = ""
    children: dict[str, Group] = field(default_factory=dict)
    versions: list[Item] = field(default_factory=list)  # of a slot
    is_open: bool = False
    is_framed: bool = False

    @cached_property
    def slots(self) -> list[Group]:
        if self.kind == "slot":
            return [self]
        return [slot for child in self.children.values() for slot in child.slots]

    @cached_property
    def items(self) -> list[Item]:
        return [item for slot in self.slots for item in slot.versions]

    @cached_property
    def ids(self) -> list[int]:
        return list(dict.fromkeys(id_ for item in self.items for id_ in ids_of(item)))

    def visible(self) -> Iterator[Group]:
        """The slots and the closed groups that stand for this open one."""
        for child in self.children.values():
            yield from child.visible() if child.is_open else [child]


def ids_of(item: Item) -> list[int]:
    """The bindings that an item shows."""
    if item.binding is None or item.kind == "carried":
        return []
    return [b.id for b in within([item.binding])] if item.kind == "kernel" else [item.binding.id]


def is_adjoint(item: Item) -> bool:
    return item.binding is not None and is_backward(item.binding)


Step = tuple[str, str, str]  # of a path: a key among its siblings, a kind and a title


def _source_path(binding: Binding, depth: int, to_the_end: bool) -> Iterator[Step]:
    """The lines and helpers around a binding, from that depth of its stack on."""
    stack, forward = binding.origin.stack, binding.origin.adjoint_of
    prefix = "adjoint of " if is_backward(binding) else ""
    for at, callee in itertools.zip_longest(stack[depth:], stack[depth + 1 :]):
        place = f"{prefix}{at.source.function}:{at.line}"
        if callee or to_the_end:
            yield place, "line", prefix + "".join(at.lines[:1]).strip()
        if callee:
            # A helper that the forward binding was not in is a gradient rule, not an adjoint.
            is_rule = forward and all(x.source != callee.source for x in forward.origin.stack)
            title = f"{'' if is_rule else prefix}{callee.source.function}()"
            yield f"{place}:{at.column}:{at.end_column}", "helper", title
        elif to_the_end and binding.origin.composite:
            yield (
                f"{place}:{at.column}:{at.end_column}",
                "composite",
                prefix + binding.origin.composite,
            )


def _path(item: Item, depth: int, known: dict[str, list[Step]]) -> list[Step]:
    path: list[Step] = []
    for region in item.regions:
        if region.key not in known:
            kind = "region" if region.owner.op in CONTROL else "kernel"
            around = _source_path(region.owner, depth, False) if region.side is None else ()
            step = region.key, kind if region.side is None else "side", region_title(region)
            known[region.key] = [*path, *around, step]
        path, depth = known[region.key], max(len(region.owner.origin.stack) - 1, 0)
    in_kernel = any(kind == "kernel" for _, kind, _ in path)
    if item.binding and item.kind in ("op", "kernel") and not in_kernel:
        return [*path, *_source_path(item.binding, depth, True)]
    return path


class _Grower:
    """Makes the groups along paths. Each trip of an unrolled loop passes the same lines, and one
    group for them all would tie the dataflow in a knot. So only an unbroken run is one group.
    """

    def __init__(self) -> None:
        self.root = Group("", "chunk", is_open=True)
        self.regions: dict[str, Group] = {}
        self.runs: dict[str, list[Group]] = defaultdict(list)

    def group_at(self, path: Sequence[Step]) -> Group:
        if not path:
            return self.root
        key, kind, title = path[-1]
        if key in self.regions:
            return self.regions[key]
        outer = self.group_at(path[:-1])
        if kind in REGIONS:
            made = self.regions[key] = Group(key, kind, title)
        else:
            runs = self.runs[f"{outer.key}/{key}"]
            if runs and runs[-1].key == next(reversed(outer.children)):
                return runs[-1]
            runs.append(made := Group(f"{outer.key}/{key} #{len(runs)}", kind, title))
        outer.children[made.key] = made
        return made


def tree(items: Sequence[Item]) -> Group:
    grower, slots = _Grower(), {}
    paths: dict[str, list[Step]] = {}
    # The calls that led to all of a function, such as its first caller's, group nothing.
    stacks = [item.binding.origin.stack for item in items if item.binding]
    depth = min((len(stack) - 1 for stack in stacks if stack), default=0)
    for item in items:
        if item.slot not in slots:
            group = grower.group_at(_path(item, depth, paths))
            slots[item.slot] = group.children[item.slot] = Group(item.slot, "slot")
        slots[item.slot].versions.append(item)
    return _tidy(grower.root)


def _tidy(group: Group) -> Group:
    """Drops the groups that group nothing, and cuts those that are too wide into chunks."""
    children = [_tidy(child) for child in group.children.values()]
    if len(children) == 1 and group.key:
        (only,) = children
        if group.kind in ("line", "composite") or (group.kind, only.kind) == ("helper", "slot"):
            return only
        if only.kind == "line":
            children = list(only.children.values())
    while len(children) > READABLE // 2 + CHUNK:
        parts = [children[i : i + CHUNK] for i in range(0, len(children), CHUNK)]
        children = [_chunk(part) for part in parts]
    group.children = {child.key: child for child in children}
    return group


def _chunk(part: list[Group]) -> Group:
    if len(part) == 1:
        return part[0]
    made = Group(f"{part[0].key}…{part[-1].key}", "chunk", "", {x.key: x for x in part})
    stacks = (item.binding.origin.stack for item in made.items if item.binding)
    lines = [stack[0].line for stack in stacks if stack]
    low, high = min(lines, default=0), max(lines, default=0)
    made.title = "inputs" if not lines else f"lines {low}–{high}" if low < high else f"line {low}"
    return made


def open_up(root: Group, grouping: str, toggled: Collection[str], changed: Collection[int]) -> str:
    """Opens the groups that `grouping` allows, and then turns over those that the user did.

    Gives a remark if the user asked for more than can be drawn.
    """
    all_fit = _open_within(root, READABLE if grouping == "auto" else MOST, grouping, changed)
    waiting = [root]
    while waiting:
        for group in waiting.pop().children.values():
            if group.kind in ("kernel", "side"):  # A kernel is a group only if the user opened it.
                group.is_open = True
            elif group.key in toggled and group.kind != "slot":
                group.is_open = not group.is_open
            if group.is_open:
                group.is_framed = group.key in toggled or group.kind in FRAMED
                waiting.append(group)
    return "" if all_fit or grouping == "auto" else f"Past {MOST} nodes, the rest stay grouped."


def _open_within(root: Group, budget: int, closed_kind: str, changed: Collection[int]) -> bool:
    """Whether the budget was enough."""
    count, order, all_fit = 1, itertools.count(), True
    waiting = [(False, 0, 0, root)]
    while waiting:
        _, rank, _, group = heapq.heappop(waiting)
        more = len(group.children) - 1
        if group is not root and (group.kind == closed_kind or count + more > budget):
            all_fit &= group.kind == closed_kind
            continue
        group.is_open, count = True, count + more
        for child in group.children.values():
            if child.kind != "slot":
                # What a pass changed opens to the bottom; the rest opens level by level.
                touched = any(id_ in changed for id_ in child.ids)
                depth = abs(rank) + 1
                entry = not touched, -depth if touched else depth, next(order), child
                heapq.heappush(waiting, entry)
    return all_fit
