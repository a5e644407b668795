"""Schedule: each kernel becomes loops, and each loop is told how to run.

    y = compute((n, 64), lambda i, j: np.exp(x[i, j]))

    y = np.empty((n, 64))
    for i, j in np.ndindex(n, 64):  # as one loop, threads, vectors
        y[i, j] = np.exp(x[i, j])

A kernel that only renames memory becomes a view, and a matrix product goes to the GEMM routine. The
rest is first written as plain loops, which one rule after another then improves.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from compiler.ir.module import Module
from compiler.ir.names import settle_names
from compiler.ir.nodes import Atom, Binding, Block, Function, atom_of_size, type_of
from compiler.ir.op import constant
from compiler.ir.polynomials import leaves_of
from compiler.ir.record import record, refuse
from compiler.ir.structured import unpack
from compiler.ir.substitute import Substitution
from compiler.kernels.ops import COMPUTE, LOAD, SCATTER, is_kernel
from compiler.ops.externals import external

from ..access import flat_offset, offset_of, walk
from ..externals import make_room_for_results
from ..loops import COPY, LOOP, PRODUCT, VIEW
from .domains import tidy_domains
from .epilogues import finish_each_tile
from .merging import merge_axes, unroll_short_loops
from .nests import Place, compute_loops, scatter_loops
from .ordering import write_after_reading
from .parallel import reason_for_one_thread, sum_rows_in_parts, use_threads
from .prefetch import prefetch_next_rows
from .products import extract_products
from .scatters import read_before_writing, reads_only_what_it_writes
from .taps import join_taps
from .vectors import use_vectors


def schedule(module: Module) -> Module:
    functions = {name: Scheduler(f).function() for name, f in module.functions.items()}
    return module.replace(functions=functions, level="loops")


def view_in_place(binding: Binding, fixed: set[Atom]) -> Binding | None:
    """compute(lambda i: x[start + i])  →  the same memory under another name

    A part of an array is viewed only if nothing writes that array: a view would keep it from being
    updated in place.
    """
    (block,) = binding.blocks
    if binding.op is not COMPUTE or binding.attrs["combine"] != (None,) or len(block.bindings) != 1:
        return None
    (read,), type_ = block.bindings, binding.result.type
    if read.op is not LOAD or read.attrs["checked"] or block.results != read.results:
        return None
    base = read.operands[0]
    start = offset_of(read) - flat_offset(type_.shape, binding.attrs["position"])
    whole = start == 0 and type_of(base).size == type_.size
    if any(index in leaves_of(start) for index in block.params) or not (whole or base in fixed):
        return None
    operands = (base, atom_of_size(start))
    return Binding(binding.results, VIEW, operands, {}, (), binding.origin, binding.id)


def call_the_library(kernel: Binding, reject: Callable[[str], None]) -> list[Binding] | None:
    """reduce_sum(k, lambda p: a[i, p] * b[p, j])  →  a packed and tiled matrix product"""
    products, rest = extract_products(kernel, reject)
    if not products:
        return None
    view = view_in_place(rest, set())
    if view is None or view.operands[0].type != rest.result.type:  # type: ignore[union-attr]
        return [*products, rest]
    # Nothing is left to do, so the product itself is the kernel.
    array, call = products
    call = Substitution({array.result: rest.result}).binding(call)
    return [dataclasses.replace(array, results=rest.results), dataclasses.replace(call, id=rest.id)]


def write_loops(kernel: Binding) -> list[Binding]:
    """compute(shape, f)  →  y = np.empty(shape);  for i in range(...): y[i] = f(i)"""
    if kernel.op is COMPUTE:
        return compute_loops(kernel, {})
    base = kernel.operands[0]
    copy = Binding(kernel.results, COPY, (base,), {}, (), kernel.origin)
    return [copy, *scatter_loops(kernel, {base: Place(kernel.result)})]


def hoist_invariants(kernel: Binding) -> list[Binding]:
    """for i: a * b + x[i]  →  c = a * b;  for i: c + x[i]"""
    return tidy_domains(kernel)


class Scheduler:
    """Walks a function. `kernel` and `loop` hold what is particular to a CPU."""

    def __init__(self, function: Function) -> None:
        self.source = function
        self.fixed: set[Atom] = set(function.params)  # arrays that nothing ever writes

    def function(self) -> Function:
        body = self.block(self.source.body)
        if body is self.source.body:
            return self.source
        return settle_names(dataclasses.replace(self.source, body=body))

    def block(self, block: Block) -> Block:
        bindings = tuple(self.each(write_after_reading(block.bindings, self.source.name)))
        return block if bindings == block.bindings else Block(block.params, bindings, block.results)

    def each(self, bindings: Iterable[Binding]) -> list[Binding]:
        return [made for binding in bindings for made in self.binding(binding)]

    def applied(self, rule: Any, old: Binding, new: list[Binding]) -> list[Binding]:
        record(rule, self.source.name, [old], new)
        return new

    def binding(self, binding: Binding) -> list[Binding]:
        if is_kernel(binding):
            if (joined := join_taps(binding)) is not binding:
                (binding,) = self.applied(join_taps, binding, [joined])
            *before, kernel = tidied = hoist_invariants(binding)
            if before:
                self.applied(hoist_invariants, binding, tidied)
            return self.each(before) + self.kernel(kernel)
        if binding.op is LOOP:
            return self.loop(binding)
        if binding.op is external:
            return self.applied(make_room_for_results, binding, make_room_for_results(binding))
        if binding.op in (constant, unpack):
            self.fixed.update(binding.results)
        if binding.blocks and binding.op is not PRODUCT:
            return [binding.with_blocks(tuple(map(self.block, binding.blocks)))]
        return [binding]

    def viewed(self, kernel: Binding, view: Binding) -> list[Binding]:
        if view.operands[0] in self.fixed:
            self.fixed.add(view.result)
        return self.applied(view_in_place, kernel, [view])

    def kernel(self, kernel: Binding) -> list[Binding]:
        def reject(reason: str) -> None:
            refuse(call_the_library, self.source.name, reason, kernel)

        if view := view_in_place(kernel, self.fixed):
            return self.viewed(kernel, view)
        if made := call_the_library(kernel, reject):
            self.applied(call_the_library, kernel, made)
            if fused := finish_each_tile(made):
                record(finish_each_tile, self.source.name, made, fused)
            return fused or self.each(made)
        if kernel.op is SCATTER and not reads_only_what_it_writes(kernel):
            return self.each(self.applied(read_before_writing, kernel, read_before_writing(kernel)))
        if made := sum_rows_in_parts(kernel):
            return self.each(self.applied(sum_rows_in_parts, kernel, made))
        return self.each(self.applied(write_loops, kernel, write_loops(kernel)))

    def loop(self, binding: Binding) -> list[Binding]:
        for rule in (merge_axes, use_vectors, use_threads, unroll_short_loops, prefetch_next_rows):
            improved = rule(binding)
            if improved is not binding:
                (binding,) = self.applied(rule, binding, [improved])
        if not any(each.attrs.get("interleave") for each in walk(binding)):
            reason = "its elements lie far apart, are too few, or must be written in order"
            refuse(use_vectors, self.source.name, reason, binding)
        if reason := reason_for_one_thread(binding):
            refuse(use_threads, self.source.name, reason, binding)
        return [binding]
