"""Which kernels can share a loop, and whether they gain by it.

Two kernels can share their first axes if, on each iteration, the second needs only what the first
made on that iteration. Sharing all axes keeps values in registers; sharing some keeps a row in the
cache.

    top = compute(n, lambda i: max(m, lambda k: x[i, k]))         shares (n,) with
    e = compute((n, m), lambda i, j: exp(x[i, j] - top[i]))       because it reads only top[i]

A sum down the columns, `compute(m, lambda j: sum(n, lambda i: e[i, j]))`, can share `n` too: it
adds one row on each iteration.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...ir.cached import cached
from ...ir.nodes import Binding, Var
from ...ir.types import Shape
from ...kernels.ops import COMPUTE, LOAD
from .copier import SHORT_AXIS
from .hazards import taken_whole
from .summary import Access, Loop, Summary, is_map, loops_of, mentions, summarise, volume

MAX_SIZE = 400  # bindings in one kernel
MAX_MEMBERS = 32
LANES = 8  # an inner loop with fewer iterations leaves the vectors to the loop around it
SHORT_ROW = 48  # elements; with fewer, each stage of a row waits for the total of the one before
LONG_ROW = 32768  # elements; with more, the rows in hand would leave the cache
TINY, SMALL = 128, 16384  # points; so few that strides, then waits, cost less than another kernel


@dataclass(frozen=True, eq=False)
class Member:
    """A kernel, and the loops that it offers to share, outermost first."""

    kernel: Binding
    loops: tuple[Loop, ...]
    down_columns: bool = False  # the loops are those of the reduction in it

    @cached
    def summary(self) -> Summary:
        return summarise(self.kernel)

    @cached
    def shape(self) -> Shape:
        return tuple(extent for _, extent in self.loops)

    @cached
    def points(self) -> int:
        return volume(self.kernel.attrs["shape"]) * self.summary.inner_iterations

    def stacks(self, array: Var) -> bool:
        """Whether each iteration finishes its own part of this result."""
        combine = self.kernel.attrs["combine"][self.kernel.results.index(array)]
        return combine is None and not self.down_columns

    def aligned_axes(self, array: Var) -> int:
        """For how many leading axes it reads `array` only at its own indices."""
        if array in taken_whole(self.kernel):
            return 0
        mine = [access for access in self.summary.accesses if access.array is array]
        return min(map(self._aligned, mine), default=0)

    def _aligned(self, access: Access) -> int:
        matches = [i is index or n == 1 for i, (index, n) in zip(access.indices, self.loops)]
        return 0 if access.checked else [*matches, False].index(False)

    def crosses_rows(self, depth: int) -> bool:
        """Whether the shared loop runs along memory, and its inner loops jump from row to row."""
        shared = [index for index, extent in self.loops[:depth] if extent != 1]
        largest, crosses = 0, False
        for access in self.summary.accesses if shared else ():
            size = volume(access.array.type.shape)
            if size > largest and (along := access.axis_along(shared[-1])) is not None:
                inner = [i for i, n in access.loops if n != 1 and i not in shared]
                if moving := [axis for i in inner if (axis := access.axis_along(i)) is not None]:
                    largest, crosses = size, along > max(moving)
        return crosses


def as_written(kernel: Binding) -> Member:
    return Member(kernel, loops_of(kernel))


def down_columns(kernel: Binding) -> Member | None:
    """The kernel with its loops exchanged, if it does nothing but reduce its columns."""
    (block,) = kernel.blocks
    if not is_map(kernel) or not block.bindings or block.bindings[-1].op is not COMPUTE:
        return None
    (*before, last), own = block.bindings, block.params
    plain = all(last.attrs["combine"]) and last.results == block.results
    triangular = any(mentions(n, i) for n in last.attrs["shape"] for i in own)
    if not plain or triangular or any(b.op is not LOAD for b in before) or kernel.has_effect:
        return None
    member, outer = Member(kernel, loops_of(last), down_columns=True), as_written(kernel)
    is_worth_it = not member.summary.products and outer.crosses_rows(len(own))
    return member if is_worth_it else None


# The two rules return why they do not apply, or None if they do.


def merge_pointwise(members: Sequence[Member], shape: Shape) -> str | None:
    """y = f(x);  z = g(x, y)   →   y, z = one kernel over the same points"""
    products = sum(len(member.summary.long_products) for member in members)
    if products > 1:
        return "each matrix product has a kernel of its own"
    reducing = (
        any(m.kernel.attrs["combine"]) or m.summary.nested > len(m.summary.products)
        for m in members
    )
    if products and any(reducing):
        return "only elementwise work can follow a matrix product in its kernel"
    return None


def merge_rows(members: Sequence[Member], shape: Shape) -> str | None:
    """top = max(x, 1);  e = exp(x - top)   →   for each row: its top, then its e"""
    if any(member.summary.products for member in members):
        return "a matrix product works in tiles, not row by row"
    rows = max(volume(shape), 1)
    length = max(member.points for member in members) // rows
    if rows * length <= TINY:
        return None
    if any(member.crosses_rows(len(shape)) for member in members):
        return "one goes along the rows, and the other down the columns"
    if length > LONG_ROW:
        return "a row is too long to stay in the cache"
    if SHORT_AXIS < length < SHORT_ROW and rows * length > SMALL:
        return "rows this short go quicker one stage at a time"
    return None


def is_pointwise(members: Sequence[Member], shape: Shape) -> bool:
    """Whether all their axes are shared, and vectors can run along the last of them."""
    if any(member.shape != shape or member.down_columns for member in members):
        return False
    looping = [member for member in members if member.summary.inner_iterations > 1]
    if any(member.summary.products for member in looping):
        return True
    return all(m.summary.inner_iterations < LANES or m.crosses_rows(len(shape)) for m in looping)


def why_not_merge(members: Sequence[Member], shape: Shape) -> str | None:
    if len(members) > MAX_MEMBERS or sum(member.summary.size for member in members) > MAX_SIZE:
        return "the kernel would grow too long"
    return (merge_pointwise if is_pointwise(members, shape) else merge_rows)(members, shape)
