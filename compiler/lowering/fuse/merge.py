"""Building one kernel from each group.

    top = compute(n, lambda i: max(m, lambda k: x[i, k]))
    e = compute((n, m), lambda i, j: exp(x[i, j] - top[i]))
    s = compute(n, lambda i: sum(m, lambda k: e[i, k]))

    e, s = compute(n, lambda i:
        top_i = max(m, lambda k: x[i, k])
        e_row = compute(m, lambda j: exp(x[i, j] - top_i))
        s_i = sum(m, lambda k: e_row[k]))

The body is a block of kernels like any other, so the same rules then merge `e_row` and `s_i`.
"""

from __future__ import annotations

from ...ir.nodes import Binding, Block, Var, leaves_in
from ...ir.record import is_recording, record, recording, refuse
from ...ir.substitute import Substitution
from ...ir.types import Tensor
from ...kernels.ops import COMPUTE, is_kernel
from ..loops import is_array
from .blocks import Notes, remove_unused, with_bindings
from .copier import Copier, name_after
from .groups import Group, Grouping
from .members import Member, is_pointwise, merge_pointwise, merge_rows
from .summary import summarise


def merge_kernels(block: Block, notes: Notes) -> Block:
    if not any(binding.op is COMPUTE for binding in block.bindings):
        return block
    grouping = Grouping(block)
    needed = set(leaves_in(block.results)).union(*(g.uses - g.defines for g in grouping.order))
    bindings, kernels = [], {}
    for group in grouping.order:
        made = _build(group, needed) if len(group.members) > 1 else group.bindings
        if group.members:
            made = [*made[:-1], merge_inner_kernels(made[-1], notes)]
        if made != group.bindings:
            pointwise = is_pointwise(group.members, group.shape)
            rule = merge_pointwise if pointwise else merge_rows
            alone = len(group.members) == 1
            record(merge_inner_kernels if alone else rule, notes.function, group.bindings, made)
        bindings += made
        kernels[group] = made[-1]
    if is_recording():
        _explain(grouping, kernels, notes)
    return remove_unused(with_bindings(block, bindings), notes)


def merge_inner_kernels(kernel: Binding, notes: Notes) -> Binding:
    """for i: (sum(f(i, k)), sum(g(i, k)))   →   for i: one loop over k, with two sums"""
    (block,) = kernel.blocks
    if sum(inner.op is COMPUTE for inner in block.bindings) < 2 or summarise(kernel).products:
        return kernel
    with recording(None):
        return kernel.with_blocks((merge_kernels(block, notes),))


def _build(group: Group, needed: set[Var]) -> list[Binding]:
    """The merged kernel, after whatever turned out not to depend on its indices."""
    copier, depth = Copier(), len(group.shape)
    params = tuple(index for index, _ in group.members[0].loops[:depth])
    copier.open(params, group.shape)
    outputs = []
    for member in group.members:
        mine = (index for index, _ in member.loops)
        renaming = Substitution({a: b for a, b in zip(mine, params) if a is not b})
        block, combine = _one_iteration(member, depth)
        parts = copier.splice(block, renaming)
        for array, how, part in zip(member.kernel.results, combine, parts):
            copier.rows[array] = depth, part
            if array in needed:
                outputs.append((array, how, part))
    results, combine, parts = zip(*outputs) if outputs else ((), (), ())
    body = copier.close(params, parts)
    attrs = {"shape": group.shape, "combine": combine}
    origin = max(group.members, key=lambda member: len(member.summary.products)).kernel.origin
    return [*copier.take(), Binding(results, COMPUTE, (), attrs, (body,), origin)]


def _one_iteration(member: Member, depth: int) -> tuple[Block, tuple[str | None, ...]]:
    """What a kernel does on one iteration of the shared loops, and how those are combined."""
    kernel = member.kernel
    if not member.down_columns:
        return _without_axes(kernel, depth), kernel.attrs["combine"]
    *before, reduction = kernel.blocks[0].bindings
    terms = _without_axes(reduction, depth)
    body = Block(kernel.blocks[0].params, (*before, *terms.bindings), terms.results)
    return _without_axes(kernel.with_blocks((body,)), 0), reduction.attrs["combine"]


def _without_axes(kernel: Binding, depth: int) -> Block:
    """A block that gives the kernel's results for one value of its first `depth` indices."""
    (block,), shape = kernel.blocks, kernel.attrs["shape"][depth:]
    if not shape:
        return Block((), block.bindings, block.results)
    results = []
    for array, how in zip(kernel.results, kernel.attrs["combine"]):
        part = Var(array.type if how else Tensor(array.type.shape[depth:], array.type.dtype))
        name_after(part, array, "row" if part.type.shape else "i")
        results.append(part)
    body = Block(block.params[depth:], block.bindings, block.results)
    attrs = {**kernel.attrs, "shape": shape}
    inner = Binding(tuple(results), COMPUTE, (), attrs, (body,), kernel.origin)
    return Block((), (inner,), tuple(results))


def _explain(grouping: Grouping, kernels: dict[Group, Binding], notes: Notes) -> None:
    """Records why each kernel is still apart from each binding that reads what it makes."""
    for group in grouping.order:
        explained = {group}
        for reader, var in ((b, var) for b in group.bindings for var in b.uses):
            maker = grouping.owner.get(var)
            if maker is None or maker in explained or not is_kernel(maker.bindings[0]):
                continue
            if group.members or is_array(var):
                explained.add(maker)
                default = "" if group.members else "its reader needs the whole array"
                rule, stored = notes.stored_because.get(var, (merge_pointwise, default))
                if not maker.members:
                    stored = "a scatter must finish all its writes first"
                reasons = [f"`{var.name}` is stored, because {stored}."] if stored else []
                if maker.members and group.members:
                    apart = grouping.apart_because.get((var, reader), "they are too far apart")
                    reasons.append(f"The two kernels share no loop, because {apart}.")
                refuse(rule, notes.function, " ".join(reasons), kernels[maker], kernels[group])
