"""tensorize: the loops of a matrix product give way to a call of the GEMM routine.

    for i: for j:                           c = gemm(a, b)
        for k: total += a[i, k] * b[k, j]   for i: for j:
        y[i, j] = np.tanh(total)                y[i, j] = np.tanh(c[i, j])

The routine is what the other steps lead to, and more: it also packs each tile of `b`. A product is
found by its strides, which are plainest in the formula, so this is a kernel's first step.
"""

from __future__ import annotations

import dataclasses

from ...errors import ScheduleError
from ...ir.nodes import Binding
from ...ir.substitute import Substitution
from ..loops import LOOP
from ..schedule.products import called_for, products_in
from ..schedule.views import view_in_place
from .step import Kernel, rewritten, step


@step
def tensorize(kernel: Kernel, loop: str, *others: str, epilogue: bool = False) -> list[Binding]:
    """for k: total += a[i, k] * b[k, j]  →  a packed and tiled matrix product

    With `epilogue`, the rest of the kernel is done on each tile as soon as that is finished.
    """
    kernel.require(gpu=False)
    if kernel.root.op is LOOP:
        advice = "It takes the place of all other steps on the product's loops."
        raise ScheduleError("it must be its kernel's first step", advice)
    sums = {
        kernel.names.of[index]: found
        for total, found in products_in(kernel.root).items()
        for index in total.blocks[0].params
    }
    calls = {}
    for name in (loop, *others):
        found = sums.get(name, "") if isinstance(name, str) else ""
        if isinstance(found, str):
            advice = "Name the loop over `k`, in a sum such as that of `a[i, k] * b[k, j]`."
            raise ScheduleError(found or f"`{name}` is not the sum of a matrix product", advice)
        calls[found.total] = called_for(found)
    products = [each for made in calls.values() for each in made[:-1]]
    (rest,) = rewritten(kernel.root, lambda each: calls[each][-1:] if each in calls else None)
    view = view_in_place(rest, set())
    if view is None or view.operands[0].type != rest.result.type:  # type: ignore[union-attr]
        return [*products, rest]
    # Nothing is left to do, so the product itself is the kernel.
    array, call = products
    call = Substitution({array.result: rest.result}).binding(call)
    return [dataclasses.replace(array, results=rest.results), call.with_id(rest.id)]
