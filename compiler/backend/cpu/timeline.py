"""The memory plan as a timeline: which array is in which buffer, from which step to which.

    step      0   1   2   3   4
    buffer0   a───────a   c───c
    buffer1       b───────b

A step is a binding outside the kernels. An array that a loop reads stays until the loop ends.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from compiler.ir.module import Module
from compiler.ir.nodes import Atom, Binding, Function, Var
from compiler.ir.polynomials import Size
from compiler.ir.pytrees.arguments import bind_arguments
from compiler.ir.sizes import substitute_size
from compiler.ir.structured import call
from compiler.lowering.loops import LOOP, PRODUCT, is_array
from compiler.lowering.memory.buffers import PLACE, SWAP, Slot
from compiler.lowering.memory.liveness import Liveness, outside_kernels

from .native import Native


class Tenant(NamedTuple):
    name: str
    id: int
    bytes: int | None  # None if only the running program knows
    first: int
    last: int


class Buffer(NamedTuple):
    name: str
    kind: str  # "workspace", "result" or "tape"
    function: str
    bytes: int | None
    tenants: list[Tenant]


class Plan(NamedTuple):
    buffers: list[Buffer]
    steps: list[tuple[str, int]]
    workspace_bytes: int  # with the tape
    tape_bytes: int


_KINDS = {"result": "result", "return": "result", "tape": "tape"}


def memory_plan(native: Native, /, *args: Any, **kwargs: Any) -> Plan:
    """The plan for these arguments. It runs the call, to measure the workspace and the tape."""
    _, sizes = bind_arguments(native.module.interface, args, kwargs)
    workspace = native.measure(args, kwargs)
    return Plan(*timeline(native.module, sizes), workspace.used_bytes, workspace.tape_bytes)


def timeline(
    module: Module, sizes: Mapping[Any, Size]
) -> tuple[list[Buffer], list[tuple[str, int]]]:
    """The buffers and the steps, for these sizes of the entry's symbols. It runs nothing."""
    buffers: list[Buffer] = []
    steps: list[tuple[str, int]] = []
    for name, function in module.functions.items():
        known: dict[Any, Size] = dict(sizes.items()) if name == module.entry else {}
        for slot, tenants in _tenants(function, known, len(steps)).items():
            amounts = [tenant.bytes for tenant in tenants if tenant.bytes is not None]
            size = max(amounts) if len(amounts) == len(tenants) and slot.kind != "tape" else None
            buffers.append(
                Buffer(str(slot), _KINDS.get(slot.kind, "workspace"), name, size, tenants)
            )
        steps += [(name, binding.id) for binding in outside_kernels(function.body)]
    return buffers, steps


def _tenants(function: Function, sizes: dict[Any, Size], start: int) -> dict[Slot, list[Tenant]]:
    steps, root = outside_kernels(function.body), Liveness(function).root
    last: dict[Atom, int] = {}
    for step, binding in enumerate(steps, start):
        inner = () if binding.op in (LOOP, PRODUCT) else binding.blocks
        end = step + sum(len(outside_kernels(block)) for block in inner)
        last.update((root(var), max(end, last.get(root(var), 0))) for var in binding.uses)
    last.update(dict.fromkeys(map(root, function.body.results), start + len(steps) - 1))

    found: dict[Slot, list[Tenant]] = {}
    for step, binding in enumerate(steps, start):
        for array, slot in _arrays_placed(binding):
            size = substitute_size(array.type.size * array.type.dtype.itemsize, sizes)
            amount = max(size, 0) if isinstance(size, int) else None
            tenant = Tenant(str(array.name), binding.id, amount, step, last.get(array, step))
            found.setdefault(slot, []).append(tenant)
        if binding.op is SWAP and (tenants := found.get(binding.attrs["slots"][0])):
            tenants[-1] = tenants[-1]._replace(last=max(step, tenants[-1].last))
    return found


def _arrays_placed(binding: Binding) -> list[tuple[Var, Slot]]:
    if binding.op is PLACE:
        return [(binding.result, binding.attrs["slot"])]
    if binding.op is call:
        return list(zip(filter(is_array, binding.results), binding.attrs["slots"]))
    return []
