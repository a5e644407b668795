"""Sorting a block's kernels into groups, each of which will be one kernel.

Each kernel in turn tries to join the groups that make its inputs, and those that walk the same
arrays. Whatever stands between two groups goes above them or below them:

    e = exp(x)                     c = 2 * k
    z = e @ w             →        e, y = one kernel
    c = 2 * k                      z = e @ w
    y = e * c

If something must be below the first and above the second, they stay apart.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...ir.nodes import Binding, Block, Var
from ...ir.structured import barrier
from ...ir.types import Shape
from ...kernels.ops import COMPUTE
from .hazards import may_overwrite
from .members import LONG_ROW, Member, as_written, down_columns, why_not_merge
from .summary import volume

WINDOW = 128  # groups further apart are not joined, which keeps the search linear


@dataclass(eq=False)
class Group:
    """Kernels that share the loops over `shape`, or any one other binding."""

    bindings: list[Binding]
    defines: set[Var]
    uses: set[Var]
    has_effect: bool
    overwrites: frozenset[Var] = frozenset()
    members: list[Member] = field(default_factory=list)
    shape: Shape = ()

    def start_with(self, member: Member) -> None:
        self.members, self.shape = [member], member.shape


class Grouping:
    def __init__(self, block: Block) -> None:
        self.order: list[Group] = []
        self.owner: dict[Var, Group] = {}
        self.apart_because: dict[tuple[Var, Binding], str] = {}  # by an input and its reader
        self._sweepers: dict[tuple[Var, int], Var] = {}  # array and axis → a result of the last
        for binding in block.bindings:
            self._add(binding)

    def _add(self, binding: Binding) -> None:
        group = Group([binding], set(binding.results), set(binding.uses), binding.has_effect)
        self.order.append(group)
        self.owner.update(dict.fromkeys(binding.results, group))
        if binding.op is not COMPUTE or not binding.results:
            group.overwrites = may_overwrite(binding)
            return
        for member in filter(None, (down_columns(binding), as_written(binding))):
            group.start_with(member)
            self._join_neighbours(group, member)
            if len(group.members) > 1:
                break
        self._sweepers.update(dict.fromkeys(_sweeps(member), binding.results[0]))

    def _join_neighbours(self, group: Group, member: Member) -> None:
        siblings = [self._sweepers[key] for key in _sweeps(member) if key in self._sweepers]
        links = [var for var in (*member.kernel.uses, *siblings) if var in self.owner]
        near = {self.owner[var] for var in links if self.owner[var].members}
        # The latest first: it may be all that stands between an earlier one and this kernel.
        for other in [g for g in reversed(self.order[-WINDOW:]) if g in near] if near else ():
            reason = self._join(other, group)
            for var in other.defines.intersection(member.kernel.uses) if reason else ():
                self.apart_because[var, member.kernel] = str(reason)

    def _join(self, other: Group, group: Group) -> str | None:
        """Moves the members of `other` into `group`, or says why not."""
        start = max(len(self.order) - WINDOW, 0)
        top, bottom = sorted(self.order.index(g, start) for g in (other, group))
        first, second = self.order[top], self.order[bottom]
        shape = _shared_shape(first, second)
        if isinstance(shape, str):
            return shape
        members = first.members + second.members
        parts = why_not_merge(members, shape) or _part(first, self.order[top + 1 : bottom], second)
        if isinstance(parts, str):
            return parts
        if parts[1] and first.defines.isdisjoint(second.uses) and _fills_memory(second):
            return "both arrays would be in memory at once, for little gain"
        self.order[top : bottom + 1] = [*parts[0], group, *parts[1]]
        group.bindings = first.bindings + second.bindings
        group.members, group.shape = members, shape
        group.defines |= other.defines
        group.uses |= other.uses
        group.has_effect |= other.has_effect
        self.owner.update(dict.fromkeys(other.defines, group))
        return None


def _sweeps(member: Member) -> Iterator[tuple[Var, int]]:
    """The large arrays that it goes through, each with the axis that its outermost loop takes."""
    outermost = next((index for index, extent in member.loops if extent != 1), None)
    if outermost is not None and not member.summary.products:
        for access in member.summary.accesses:
            axis = access.axis_along(outermost)
            if axis is not None and 4 * volume(access.array.type.shape) >= member.points:
                yield access.array, axis


def _fills_memory(group: Group) -> bool:
    points = max(member.points for member in group.members)
    return any(volume(array.type.shape) >= max(points, LONG_ROW) for array in group.defines)


def _shared_shape(first: Group, second: Group) -> Shape | str:
    if first.has_effect:
        return "the first checks indices, and the second may rely on that"
    depth = [*(a == b for a, b in zip(first.shape, second.shape)), False].index(False)
    for maker in first.members:
        for array in second.uses.intersection(maker.kernel.results):
            if not maker.stacks(array):
                return "the reduction must be complete before its result is read"
            readers = [member for member in second.members if array in member.kernel.reads]
            aligned = min(member.aligned_axes(array) for member in readers)
            if depth and not aligned:
                return (
                    "each iteration of the second needs elements from other iterations of the first"
                )
            depth = min(depth, aligned)
    return first.shape[:depth] or "they run over different axes"


def _part(
    first: Group, between: list[Group], second: Group
) -> tuple[list[Group], list[Group]] | str:
    """What can go above the joined kernel, and what must go below it."""
    above, below = [], []
    made, read = set(first.defines), set(first.uses)
    for group in between:
        if group.bindings[0].op is barrier:
            return "a checkpoint's barrier lies between them"
        if made.isdisjoint(group.uses) and read.isdisjoint(group.overwrites):
            above.append(group)
        elif group.has_effect:
            return "a check lies between them, and what follows may rely on it"
        elif not group.defines.isdisjoint(second.uses):
            return "a value that the second needs is computed from the whole of the first"
        else:
            below.append(group)
            made |= group.defines
            read |= group.uses
    return above, below
