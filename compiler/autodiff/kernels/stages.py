"""Bringing kernels into the one form that has a simple derivative: a sum of scalar arithmetic.

    y[i] = tanh(sum_k a[i, k] * x[k])     →     s[i] = sum_k a[i, k] * x[k];   y[i] = tanh(s[i])

A reduction inside an expression becomes a stage of its own, and a maximum becomes `np.max`. A
kernel that cannot be put so, or whose reads cannot be traced back, becomes ordinary loops.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from compiler.ir.rewriting import inherit

from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Var
from ...ir.polynomials import leaves_of
from ...ir.substitute import splice
from ...ir.types import Shape
from ...ir.value import Value
from ...kernels.build import compute, reduce
from ...kernels.inverse import invert_read
from ...kernels.ops import COMPUTE, LOAD
from ...ops.kernel_loops import as_loops
from ...ops.reductions import REDUCTIONS
from ...rewrite.dead_code import remove_dead
from ..activity import active_variables


class Flat(NamedTuple):
    """`y[outer] = sum over the other indices of body`, with no kernel nested in the body."""

    body: Block  # its parameters are all the indices, the outer ones first
    extents: Shape
    outer: int


def flat_form(kernel: Binding) -> Flat | None:
    """The kernel as a map, a sum, or a map whose element is a sum. None if it is anything else."""
    (body,), extents = kernel.blocks, kernel.attrs["shape"]
    if kernel.attrs["combine"] == ("sum",):
        flat = Flat(body, extents, 0)
    elif kernel.attrs["combine"] == (None,):
        flat = _with_inner_sum(body, extents) or Flat(body, extents, len(extents))
    else:
        return None
    is_scalar_code = not any(binding.op is COMPUTE for binding in flat.body.walk())
    return flat if is_scalar_code and kernel.result.type.ndim == flat.outer else None


def _with_inner_sum(body: Block, extents: Shape) -> Flat | None:
    """A map's body and the sum that it ends with, as one block over the indices of both."""
    if not extents or not body.bindings:
        return None
    *before, last = body.bindings
    ends_in_sum = last.attrs.get("combine") == ("sum",) and last.results == body.results
    if not ends_in_sum or not _is_rectangular(last, body.defined()):
        return None
    (inner,) = last.blocks
    both = Block((*body.params, *inner.params), (*before, *inner.bindings), inner.results)
    return Flat(both, (*extents, *last.attrs["shape"]), len(extents))


def _is_rectangular(kernel: Binding, local: Iterable[Var]) -> bool:
    return set(local).isdisjoint(leaf for n in kernel.attrs["shape"] for leaf in leaves_of(n))


def reads_of(flat: Flat, array: Var) -> list[Binding]:
    return [b for b in flat.body.walk() if b.op is LOAD and b.operands[0] is array]


def _can_invert(flat: Flat, active: Collection[Var]) -> bool:
    reads = (b for b in flat.body.walk() if b.op is LOAD and b.operands[0] in active)
    return all(invert_read(read, flat.body, flat.extents) for read in reads)


class _NotStaged(Exception):
    pass


def _stage(kernel: Binding, around: Block, extents: Shape) -> Value:
    """A kernel's value at each point of the domain around it, as one array."""
    combine, (body,) = kernel.attrs["combine"], kernel.blocks
    nested_array = around.params and kernel.results[0].type.shape
    if len(combine) > 1 or nested_array or not _is_rectangular(kernel, around.defined()):
        raise _NotStaged
    params, shape = (*around.params, *body.params), (*extents, *kernel.attrs["shape"])
    bindings = list(around.bindings)
    for binding in body.bindings:
        if binding.op is COMPUTE:
            stage = _stage(binding, Block(params, tuple(bindings), ()), shape).named(
                binding.result.name
            )
            operands: tuple[Atom, ...] = (stage.atom, *params)
            binding = Binding(
                binding.results, LOAD, operands, {"checked": True}, (), binding.origin
            )
        elif any(b.op is COMPUTE for block in binding.blocks for b in block.walk()):
            raise _NotStaged
        bindings.append(binding)
    block = remove_dead(Block(params, tuple(bindings), body.results), lambda _: False)

    def element(*indices: Value) -> Value:
        return splice(block, indices)[0]

    if combine == ("sum",):
        own = kernel.attrs["shape"]
        return compute(extents, lambda *i: reduce("sum", own, lambda *k: element(*i, *k)))
    whole = _copied_array(block, shape)
    whole = compute(shape, element) if whole is None else whole
    axes = tuple(range(len(extents), len(shape)))
    return REDUCTIONS[combine[0]](whole, axis=axes, keepdims=False) if combine[0] else whole


def _copied_array(block: Block, shape: Shape) -> Value | None:
    """The array that a kernel does nothing but copy."""
    match block.bindings:
        case [read] if (
            read.op is LOAD and read.operands[1:] == block.params and read.results == block.results
        ):
            array = Value(read.operands[0])
            return array if array.shape == shape else None
    return None


def _prepared(kernel: Binding, active: set[Var], invertible: bool) -> list[Atom] | None:
    """Emits what stands in for a kernel, and gives its results. None if it may stay."""

    def is_fit(binding: Binding) -> bool:
        flat = flat_form(binding)
        return flat is not None and (not invertible or _can_invert(flat, active))

    if is_fit(kernel):
        return None
    builder = current()
    try:
        with builder.block() as stages:
            result = _stage(kernel, Block((), (), ()), ())
    except _NotStaged:
        stages = []
    if not stages or not all(is_fit(b) for b in stages if b.op is COMPUTE):
        return [x.atom for x in as_loops(kernel)]
    for binding in stages:
        builder.append(binding)
    return [result.atom]


def prepare_kernels(block: Block, inputs: Sequence[Var], invertible: bool) -> Block:
    """`block`, with each kernel that needs a derivative in flat form, or gone."""
    if not any(binding.op is COMPUTE for binding in block.walk()):
        return block
    builder, active = current(), active_variables(block, inputs, block.results)

    def visit(inner: Block) -> Block:
        with builder.block() as bindings:
            for binding in inner.bindings:
                if binding.op is not COMPUTE:
                    builder.append(binding.with_blocks(tuple(map(visit, binding.blocks))))
                    continue
                with builder.at(binding.origin), builder.block() as made:
                    needed = not active.isdisjoint(binding.results)
                    results = _prepared(binding, active, invertible) if needed else None
                for new in (
                    [binding] if results is None else inherit(binding.results, results, made)[0]
                ):
                    builder.append(new)
        same = tuple(bindings) == inner.bindings
        return inner if same else Block(inner.params, tuple(bindings), inner.results)

    return visit(block)
