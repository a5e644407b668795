"""The arithmetic between kernels: what the host computes, and what stays on the device.

    total = launch(...)                      a float, in the device's memory
    mean = total / n                  →      repeated at the top of each kernel that needs it,
    launch(... x[i] - mean ...)              or else done by a launch of one thread

To look at a value of the device's, the host must wait for every kernel so far. So floats never
leave it. The host has the sizes and Python's integers, and whatever follows from those alone.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Iterable

from ... import ops
from ...ir.nodes import Atom, Binding, Block, Function, Var, leaves_in
from ...ir.op import constant
from ...ir.record import record
from ...ir.structured import check, if_
from ...ir.substitute import Substitution
from ...ir.types import INT, Tensor
from ...kernels.ops import LOAD
from ...rewrite.dead_code import needed_for
from ..access import walk
from ..grids import LAUNCH, on_host
from ..loops import EMPTY, STORE, VIEW, is_array

MAX_REPEATED = 24  # operations that every thread of a kernel may do for itself


def in_device_memory(function: Function) -> set[Var]:
    """The variables that a kernel gets by their address. It gets the others by value."""
    found = {param for param in function.params if _is_always_on_device(param)}
    for binding in on_host(function.body):
        params = (p for block in binding.blocks for p in block.params if binding.op is not LAUNCH)
        found.update(filter(_is_always_on_device, (*binding.results, *params)))
        found.update(binding.results if binding.op in (LAUNCH, constant) else ())
    return found


def _is_always_on_device(atom: Atom) -> bool:
    type_ = atom.type if isinstance(atom, Var) else None
    return isinstance(type_, Tensor) and (type_.is_float or bool(type_.shape))


def place_scalars(body: Block, function: str) -> Block:
    return _Placer(function).block(body)


def compute_on_one_thread(bindings: list[Binding], needed: Iterable[Atom]) -> Binding:
    """mean = total / n  →  with launch(blocks=(1,), threads=(1,)): mean = total / n"""
    wanted = set(needed)
    results = tuple(var for binding in bindings for var in binding.results if var in wanted)
    block = Substitution(fresh=True).block(Block((), tuple(bindings), results))
    attrs = {"blocks": (1,), "threads": (1,)}
    return Binding(results, LAUNCH, (), attrs, (block,), bindings[-1].origin, bindings[-1].id)


def repeat_in_each_thread(bindings: Iterable[Binding], kernel: Binding) -> Binding:
    """s = 1 / t;  launch(... s ...)  →  launch(s = 1 / t; ... s ...)"""
    copy = Substitution(fresh=True)
    prologue = tuple(map(copy.binding, bindings))
    (block,) = Substitution(copy.mapping).binding(kernel).blocks
    return kernel.with_blocks((dataclasses.replace(block, bindings=(*prologue, *block.bindings)),))


class _Placer:
    def __init__(self, function: str) -> None:
        self.function = function
        self.on_device: set[Atom] = set()  # besides the floats and the arrays

    def is_on_device(self, atom: Atom) -> bool:
        return atom in self.on_device or _is_always_on_device(atom)

    def is_for_the_device(self, binding: Binding, needed: Container[Var]) -> bool:
        """Whether it is scalar code that needs, or makes, a value of the device's."""
        inside = list(walk(binding))
        scalar = all(x.op in (LOAD, STORE, check, if_) or x.op.dtypes is not None for x in inside)
        made = [var for each in inside for var in each.results]
        # A bad index that only an error message quotes is no size, and need not leave the device.
        is_quoted = binding.op is ops.astype and binding.result not in needed
        if not scalar or any((var.type == INT and not is_quoted) or is_array(var) for var in made):
            return False
        return any(map(self.is_on_device, (*binding.uses, *made)))

    def block(self, block: Block) -> Block:
        last_use = {var: k for k, binding in enumerate(block.bindings) for var in binding.uses}
        last_use |= dict.fromkeys(leaves_in(block.results), len(block.bindings))
        beyond_checks = {var for x in block.bindings if x.op is not check for var in x.uses}
        beyond_checks.update(leaves_in(block.results))
        made: list[Binding] = []
        waiting: list[Binding] = []  # scalar code that has not been launched yet

        def flush(position: int) -> None:
            results = (var for binding in waiting for var in binding.results)
            needed = tuple(var for var in results if last_use.get(var, -1) >= position)
            kept = list(needed_for(needed, waiting))
            new = [compute_on_one_thread(kept, needed)] if kept else []
            if waiting:
                record(compute_on_one_thread, self.function, waiting, new)
            made.extend(new)
            waiting.clear()

        for position, binding in enumerate(block.bindings):
            if self.is_for_the_device(binding, beyond_checks):
                self.on_device.update(binding.results)
                waiting.append(binding)
                continue
            needed = needed_for(binding.uses, waiting)
            is_inert = binding.op in (EMPTY, VIEW, constant)
            if (not is_inert and any(map(_touches_memory, waiting))) or len(waiting) > MAX_REPEATED:
                flush(position)
            elif binding.op is LAUNCH and needed:
                old, binding = binding, repeat_in_each_thread(needed, binding)
                record(repeat_in_each_thread, self.function, [old], [binding])
            elif any(var in binding.reads for each in needed for var in each.results):
                flush(position)
            if binding.op in (LAUNCH, constant):
                self.on_device.update(binding.results)
            else:
                binding = binding.with_blocks(tuple(map(self.block, binding.blocks)))
            made.append(binding)
        flush(len(block.bindings))
        return Block(block.params, tuple(made), block.results)


def _touches_memory(binding: Binding) -> bool:
    """Or may fail. Either way it must keep its place among the kernels."""
    return binding.has_effect or any(each.op is LOAD for each in walk(binding))
