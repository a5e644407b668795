"""Sorting out what a user's Python has staged as the body of a kernel.

    compute(n, lambda i: w.T[i // m, 0])          check(m != 0 or n == 0)
                                             →    t = w.T
                                                  compute(n, lambda i: t[i // m, 0])

A kernel holds only loads and scalar arithmetic. If more is left, it has to run as ordinary loops.
A check guards the bindings after it that come from the same expression of the user's.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..errors import Stack
from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, Var, leaves_in
from ..ir.op import value
from ..ir.polynomials import Size
from ..ir.sizes import at_most
from ..ir.structured import check, if_
from ..ir.types import Shape, Tensor
from ..kernels.ops import COMPUTE, LOAD


def is_kernel_op(binding: Binding) -> bool:
    if binding.op in (COMPUTE, LOAD):
        return True
    scalar = all(isinstance(x.type, Tensor) and not x.type.shape for x in binding.results)
    return scalar and (binding.op is if_ or binding.op.kind == "elementwise")


def needed_by(atoms: Sequence[Atom], bindings: Sequence[Binding]) -> list[Binding]:
    """The bindings that the atoms depend on, and their checks. An `assert` is always needed."""
    wanted, found = set(leaves_in(tuple(atoms))), []
    is_needed: dict[Stack, bool] = {}  # for each expression met so far, from the end
    for binding in reversed(bindings):
        expression = binding.origin.stack
        if binding.results:
            keep = not wanted.isdisjoint(binding.results)
            is_needed[expression] = keep or is_needed.get(expression, False)
        else:
            # A check that has left an inner kernel guards the call that made that kernel.
            around = (expression[:depth] for depth in range(1, len(expression) + 1))
            keep = any([is_needed[each] for each in around if each in is_needed] or [True])
        if keep:
            wanted.update(binding.uses)
            found.append(binding)
    return found[::-1]


def without_unused(block: Block) -> Block:
    """Drops what `if_then_else` has copied into its sides, so that it cannot fail."""
    kept = needed_by(block.results, block.bindings)
    bindings = (b.with_blocks(tuple(map(without_unused, b.blocks))) for b in kept)
    return Block(block.params, tuple(bindings), block.results)


def without_invariants(body: Block, shape: Shape) -> Block:
    """Emits in front of the kernel the checks and the work on whole arrays that need no index."""
    may_be_empty = [size for size in shape if not at_most(1, size)]
    wanted: set[Var] = set()
    moved = []
    for binding in reversed(_movable(body, bool(may_be_empty))):
        if not is_kernel_op(binding) or not wanted.isdisjoint(binding.results):
            wanted.update(binding.uses)
            moved.append(binding)
    for binding in reversed(moved):
        if binding.op is check:
            _check_unless_empty(binding, may_be_empty)
        else:
            current().append(binding)
    return _without(body, set(moved))


def _movable(body: Block, may_be_empty: bool) -> list[Binding]:
    """What could run before the kernel, in order."""
    found: list[Binding] = []
    stuck: set[Var] = set()
    unchecked: set[Stack] = set()  # expressions whose checks will not surely have been made

    def can_move(binding: Binding, nested: bool) -> bool:
        if not stuck.isdisjoint(binding.uses):
            return False
        if binding.op is check:
            return not nested
        if is_kernel_op(binding):
            return not (nested or binding.blocks or binding.has_effect)
        return not binding.has_effect and binding.origin.stack not in unchecked

    def search(block: Block, nested: bool) -> None:
        stuck.update(block.params)
        for binding in block.bindings:
            moves = can_move(binding, nested)
            if binding.op is check and (may_be_empty or not moves):
                unchecked.add(binding.origin.stack)
            if moves:
                found.append(binding)
                continue
            for inner in binding.blocks:
                search(inner, nested=True)
            stuck.update(binding.results)

    search(body, nested=False)
    return found


def _check_unless_empty(binding: Binding, sizes: Iterable[Size]) -> None:
    ok, *numbers = map(value, binding.operands)
    with current().at(binding.origin):
        for size in sizes:
            ok = ok | (value(size) == 0)
        check(ok, *numbers, **binding.attrs)


def _without(block: Block, gone: set[Binding]) -> Block:
    kept = (binding for binding in block.bindings if binding not in gone)
    bindings = (b.with_blocks(tuple(_without(inner, gone) for inner in b.blocks)) for b in kept)
    return Block(block.params, tuple(bindings), block.results)
