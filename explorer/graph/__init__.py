"""From a function to a picture of its dataflow.

timeline     items, and the steps of a pass at which each is there
trees        the items, less those that only pack and unpack
groups       which of them are shown, and which are folded into a group
scene        boxes, wires and frames
layout       their places, from Graphviz
drawing      SVG
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from compiler.ir.module import Module

from ..provenance import Lineage, lineage_of
from .drawing import draw, standalone
from .groups import open_up, tree
from .layout import LayoutError, lay_out, to_dot
from .scene import compose
from .timeline import Item, Timeline, flatten
from .trees import without_trees

if TYPE_CHECKING:
    from ..session import Session

__all__ = ["picture", "picture_of", "standalone", "still", "without_trees"]


def picture(
    session: Session,
    module: Module,
    function: str | None = None,
    *,
    grouping: str = "auto",
    toggled: Collection[str] = (),
    room: tuple[float, float] = (0, 0),
) -> dict[str, Any]:
    """One function of a module, by default its entry, for a `GraphPane` to show."""
    lineage = lineage_of(session.program, module)
    return picture_of(still(module, function, toggled), lineage, grouping, toggled, room=room)


def still(module: Module, function: str | None = None, opened: Collection[str] = ()) -> list[Item]:
    return Timeline(flatten(module.functions[function or module.entry], opened)).items


def picture_of(
    items: Sequence[Item],
    lineage: Lineage,
    grouping: str = "auto",
    toggled: Collection[str] = (),
    changed: Collection[int] = (),
    room: tuple[float, float] = (0, 0),
) -> dict[str, Any]:
    root = tree(items)
    remark = open_up(root, grouping, toggled, changed)
    scene = compose(root, lineage, room)
    try:
        drawn = draw(scene, lay_out(scene))
    except LayoutError as error:
        return {"failed": str(error)}
    return {**drawn, "dot": to_dot(scene, labelled=True), "remark": remark}
