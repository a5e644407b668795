"""The steps that tell a CPU's loop how to run. They only mark it, and `checks` judges the marks.

for i in range(n):  # threads              parallel("i")
    for j in range(m):  # vectors          vectorize("j")
        y[i, j] = x[i, j]
"""

from __future__ import annotations

from ...errors import ScheduleError
from ...ir.nodes import Binding
from ..costs import TUNING
from ..schedule.prefetch import with_prefetches
from .step import Kernel, step

INTERLEAVE_COUNTS, ROW_COUNTS = (1, 2, 4, 8), (1, 2, 4)


@step
def vectorize(
    kernel: Kernel, loop: str, interleave: int = 1, *, per_lane: bool = False, rows: int = 1
) -> list[Binding]:
    """for j: y[j] = x[j]  →  a register's worth of j in each iteration

    `interleave` registers are filled at once, so that their sums do not wait for each other.
    Inner loops run on whole vectors, or with `per_lane` for one lane after another. Such an inner
    loop may be vectorized in turn, and then serve several `rows` of the outer one at once.
    """
    kernel.require(gpu=False)
    old = kernel.find_plain(loop, unless="parallel")
    _require_one_of(INTERLEAVE_COUNTS, interleave, "interleave")
    _require_one_of(ROW_COUNTS, rows, "rows")
    new = old.with_attrs(interleave=interleave, loops_per_lane=bool(per_lane), rows=rows)
    return kernel.replace(old, [new])


@step
def parallel(kernel: Kernel, loop: str) -> list[Binding]:
    """for i in range(n): ...  →  the iterations in chunks, shared among the cores

    The chunks follow from the sizes alone, so the number of threads never changes a result.
    """
    kernel.require(gpu=False)
    old = kernel.find(loop)
    if old.attrs["threads"]:
        raise ScheduleError(f"`{loop}` is already parallel")
    return kernel.replace(old, [old.with_attrs(threads=True)])


@step
def prefetch(kernel: Kernel, loop: str) -> list[Binding]:
    """for k: x[i, k]  →  also ask for x[i + 1, k], in a later pass over the row"""
    kernel.require(gpu=False)
    old = kernel.find(loop)
    new = with_prefetches(old)
    if new is old:
        advice = (
            f"It needs two vectorized loops of one length inside `{loop}`, of which one reads a "
            f"row of an array of {TUNING.min_prefetched_bytes >> 20} MB or more."
        )
        raise ScheduleError(f"no loop in `{loop}` has time to fetch the next row", advice)
    return kernel.replace(old, [new])


def _require_one_of(counts: tuple[int, ...], count: object, name: str) -> None:
    if type(count) is not int or count not in counts:
        *others, last = map(str, counts)
        advice = "It counts registers or rows. The number of lanes is the processor's."
        raise ScheduleError(f"`{name}` is {', '.join(others)} or {last}", advice)
