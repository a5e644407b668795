"""Whose adjoint each result of a backward branch is, and what last added to it on each side.

    if t:                          if t:
        y = x * w                      x_adjoint, w_adjoint = y_adjoint * w, y_adjoint * x
    else:                          else:
        y = x                          x_adjoint, w_adjoint = y_adjoint, 0

The second side has no step at all: it gives `x` the adjoint that it was given.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..autodiff.steps import AdjointStep
from ..ir.nodes import Binding, Block, Var
from ..ir.record import Rewrite
from ..ir.structured import if_
from ..ir.types import Tensor


class Total(NamedTuple):
    result: Var
    owner: Var
    last_added: dict[int, Binding]  # by side: a forward binding there, or the branch itself


_Ends = dict[Any, tuple[Any, Binding]]  # a value's adjoint so far, and the binding that gave it


def branch_totals(rewrites: Sequence[Rewrite]) -> dict[AdjointStep, list[Total]]:
    given: dict[tuple[str, int], list[tuple[Any, Any]]] = defaultdict(list)  # by forward binding
    for rewrite in rewrites:
        step = rewrite.detail
        if step.binding is None or step.kind in ("save", "branch"):
            continue
        is_loop = step.kind == "loop" and rewrite.produced
        pairs = zip(step.owners, rewrite.produced[-1].results) if is_loop else ()
        given[rewrite.function, step.binding.id] += [(step.target, step.outcome), *pairs]
    found: dict[AdjointStep, list[Total]] = {}
    for rewrite in reversed(rewrites):  # a branch comes before those inside it
        step, made = rewrite.detail, [b for b in rewrite.produced if b.op is if_]
        if step.kind != "branch" or not made:
            continue
        sides = [_ends(step, block, given, rewrite.function) for block in step.binding.blocks]
        found[step] = list(
            _matched(step.binding, made[-1], sides, given[rewrite.function, step.binding.id])
        )
        given[rewrite.function, step.binding.id] = [(x.owner, x.result) for x in found[step]]
    return found


def _ends(step: AdjointStep, side: Block, given: Any, function: str) -> _Ends:
    assert step.binding is not None
    handed = (pair for pair in zip(side.results, step.inputs) if pair[1] is not None)
    ends: _Ends = {var: (adjoint, step.binding) for var, adjoint in handed}
    for binding in reversed(side.bindings):
        ends.update((var, (total, binding)) for var, total in given[function, binding.id])
    return ends


def _matched(
    forward: Binding, backward: Binding, sides: list[_Ends], sums: Iterable[tuple[Any, Any]]
) -> Iterator[Total]:
    """The results are in the order in which the branch reads their owners.

    `sums` are the totals where a side added what it was given to an earlier adjoint.
    """
    owners = [x for x in forward.uses if isinstance(x.type, Tensor) and x.type.is_float]
    sums = list(sums)
    for result, *ends in zip(backward.results, *(side.results for side in backward.blocks)):
        for k, var in enumerate(owners):
            known = {n: side[var] for n, side in enumerate(sides) if var in side}
            fits = (total == ends[n] or (var, ends[n]) in sums for n, (total, _) in known.items())
            if any(fits):
                yield Total(result, var, {n: binding for n, (_, binding) in known.items()})
                del owners[: k + 1]
                break
