"""The gradient of a kernel, derived from its body.

    y[i, j] = sum_k a[i, k] * b[k, j]      a_adjoint[i, k] = sum_j y_adjoint[i, j] * b[k, j]

For each read, the elementwise rules say how much one term moves with the value that is read, and
the inverse of the read's index map says which terms to add up.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import ops
from ...ir.builder import current
from ...ir.nodes import Binding, Block, Var, size_of_atom
from ...ir.op import value
from ...ir.polynomials import Size, size_of
from ...ir.sizes import substitute_size
from ...ir.structured import trace
from ...ir.substitute import Substitution, splice
from ...ir.value import Value
from ...kernels.build import emit_compute, load, reduce, select
from ...kernels.inverse import Inverse, invert_read
from ..forward.sweep import Forward
from ..leaves import Derivatives, Masked, mask_of
from ..masks import ALL, Mask, Masking
from ..masks.formulas import where
from ..masks.places import loaded, outside_kernel
from ..reverse.residuals import pruned
from ..reverse.sweep import Reverse
from ..steps import Journal, watch
from .stages import Flat, flat_form, reads_of

Term = Callable[[Sequence[Size]], Value]  # what one point of the domain adds


def _tangent_of_body(
    body: Block,
    copy: Substitution,
    tangents: dict[Var, Derivatives],
    kernel: Binding,
    outer: Masking,
    with_mask: bool,
) -> Masked | None:
    """Emits a copy of a kernel's body with its tangents, and gives that of its element."""
    from ..handlers import FORWARD  # which lists this file's own handlers

    sides = {new: outer.sides[old] for old, new in copy.mapping.items() if old in outer.sides}
    masking = outer.within(body, tangents, kernel.results, sides)
    masking.journal = Journal()
    if with_mask:
        masking.hazards.before_singular |= masking.hazards.flow.upstream(body.results)
    sweep = Forward(body, tangents, masking, FORWARD)
    sweep.part_of = current().origin.adjoint_of
    sweep.sweep(body.bindings)
    return next(iter(sweep.of(body.results[0])), None)


def _needed(emit: Callable[[], Value]) -> Value:
    with current().block() as emitted:
        x = emit()
    return splice(pruned(Block((), tuple(emitted), (x.atom,))), ())[0]


def _terms(
    kernel: Binding, flat: Flat, source: Var, g: Masked, masking: Masking
) -> tuple[Term, Term]:
    """The gradient that one point sends to `source`, a scalar of the body; and 1 if any."""
    dtype = source.type.dtype

    def tangent(point: Sequence[Size], with_mask: bool) -> Masked | None:
        copy = Substitution(dict(zip(flat.body.params, (value(i).atom for i in point))), fresh=True)
        body = copy.block(Block((), flat.body.bindings, flat.body.results))
        seed = ops.cast(load(g.value, *point[: flat.outer], checked=True), dtype)
        tangents: dict[Var, Derivatives] = {copy.mapping.get(source, source): [Masked(seed)]}
        return _tangent_of_body(body, copy, tangents, kernel, masking, with_mask)

    def is_used(point: Sequence[Size]) -> Mask:
        return loaded(g.mask, [value(i) for i in point[: flat.outer]])

    def gradient(point: Sequence[Size]) -> Value:
        t = tangent(point, with_mask=False)
        x = ops.cast(0 if t is None else t.value, dtype)
        if (
            t is None
            or g.mask == ALL
            or not masking.hazards.is_suspect(kernel.result, g.mask.strict)
        ):
            return x
        return np.where(is_used(point).as_array(), x, 0)

    def count(point: Sequence[Size]) -> Value:
        mask = mask_of(tangent(point, with_mask=True)) & is_used(point)
        return ops.cast(mask.as_array(), dtype)

    return (lambda at: _needed(lambda: gradient(at))), (lambda at: _needed(lambda: count(at)))


def _gather(flat: Flat, term_at: Term, inverse: Inverse, array: Var) -> Value:
    """For each element of an array, the sum of the terms that one read of it takes part in."""
    shape = array.type.shape

    def term(*others: Value) -> Value:
        free = {var: size_of_atom(k.atom) for var, k in zip(inverse.free, others)}
        point = [substitute_size(inverse.solved.get(i, size_of(i)), free) for i in flat.body.params]
        tests: list[Any] = [value(substitute_size(size, free)) == 0 for size in inverse.zeros]
        for i, n in zip(point, flat.extents):
            tests += [value(i) >= 0, value(i) < n]
        reads = functools.reduce(operator.and_, tests)
        nothing = ops.cast(0, array.type.dtype)
        return select(reads, lambda: term_at(point), lambda: nothing)

    def element(*_: Value) -> list[Value]:
        return [reduce("sum", tuple(inverse.free.values()), term)]

    if not shape:
        return element()[0]
    body = Substitution(fresh=True).block(trace(inverse.position, element))
    return emit_compute(shape, [None], body)[0]


def derived_from_the_body(sweep: Reverse, kernel: Binding, incoming: list[Derivatives]) -> None:
    """Each element gets the sum of the gradients of the terms that read it."""
    flat, g = flat_form(kernel), incoming[0][0]
    assert flat is not None and g is not None, "prepare_kernels has seen to it"
    chooses = any(b.op in (ops.where, ops.if_) for b in flat.body.walk())
    bends = any(b.op.selects for b in flat.body.walk())
    g = Masked(g.value, outside_kernel(g.mask))
    for var in kernel.uses:
        if var not in sweep.active:
            continue
        sites: list[tuple[Var, Any]] = [
            (read.result, invert_read(read, flat.body, flat.extents))
            for read in reads_of(flat, var)
        ]
        if not var.type.shape:  # a scalar is read at every point
            sites = [(var, Inverse((), {}, dict(zip(flat.body.params, flat.extents)), []))]
        for source, inverse in sites:
            gradient, count = _terms(kernel, flat, source, g, sweep.masking)
            x, made = watch(functools.partial(_gather, flat, gradient, inverse, var))
            sweep.journal.note("rule", derived_from_the_body, kernel, var, incoming, x, made)
            mask, strict = ALL, g.mask.strict or chooses
            # Without a choice in the body, only a read that misses elements discards any.
            is_onto = g.mask == ALL and not (chooses or bends) and _reads_all(flat, source, var)
            if not is_onto and sweep.masking.wants_back(var, strict):
                mask = where(_gather(flat, count, inverse, var) > 0).as_strict(strict)
            sweep.give(kernel, var, [Masked(x, mask)])


def _reads_all(flat: Flat, source: Var, array: Var) -> bool:
    """Whether it is the scalar itself, or a read at indices that each run over a whole axis."""
    extents: dict[Any, Size] = dict(zip(flat.body.params, flat.extents))
    indices = next((b.operands[1:] for b in reads_of(flat, array) if b.result is source), ())
    return (
        len(set(indices)) == len(indices) and tuple(map(extents.get, indices)) == array.type.shape
    )


def element_by_element(sweep: Forward, old: Binding) -> None:
    """A kernel's tangent is the kernel of its element's tangent."""
    shape, combine, wanted = old.attrs["shape"], old.attrs["combine"], sweep.masking.wants_onward

    def kernel_of(outer: dict[Var, Derivatives], with_mask: bool) -> Value | None:
        copy = Substitution(fresh=True)
        body = copy.block(old.blocks[0])
        with current().block() as emitted:
            t = _tangent_of_body(body, copy, outer, old, sweep.masking, with_mask)
            if t is None or (with_mask and t.mask == ALL):
                return None
            x = ops.cast(t.mask.as_array(), np.float32) if with_mask else t.value
        return emit_compute(shape, combine, pruned(Block(body.params, tuple(emitted), (x.atom,))))[
            0
        ]

    def emit() -> Derivatives:
        outer: dict[Var, Derivatives] = {
            var: [t and Masked(t.value, outside_kernel(t.mask)) for t in sweep.of(var)]
            for var in old.uses
            if var in sweep.tangents
        }
        x = kernel_of(outer, with_mask=False)
        counts = kernel_of(outer, with_mask=True) if wanted(old.result) else None
        return [None if x is None else Masked(x, ALL if counts is None else where(counts > 0))]

    sweep.follow(old, element_by_element, emit)
