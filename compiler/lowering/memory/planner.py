"""PlanMemory: every array gets a buffer, and a buffer whose array is dead is used again.

    a = np.empty(...)          a = buffer0.alloc(...)
    b = np.empty(...)    →     b = buffer1.alloc(...)       `a` dies here
    c = b.copy()               c = b                           and so would `b`
    d = np.empty(...)          d = buffer0.alloc(...)

One walk through each block does it. A block *owns* the arrays that it may overwrite or free: those
that it makes, those that a loop carries, and those that die in a branch. Arguments, constants and
what is on the tape are only borrowed, and are copied when someone needs to own them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from compiler.ir.builder import Builder
from compiler.ir.module import Module
from compiler.ir.names import settle_names
from compiler.ir.nodes import Atom, Binding, Block, Function, Origin, Var, const, type_of
from compiler.ir.op import constant
from compiler.ir.record import record, refuse
from compiler.ir.structured import (
    call,
    call_function,
    for_loop,
    if_,
    pack,
    trace,
    unpack,
    while_loop,
)
from compiler.ir.substitute import Substitution

from ..loops import COPY, EMPTY, VIEW, is_array
from .buffers import TAPE_TOP, Slot, copy_to, is_known_on_entry, place
from .liveness import Liveness, outside_kernels
from .ownership import FreeBuffers, Owned
from .tapes import Marks

# What replaces a binding, given the arrays that the block owns and those of them that die in it.
Rule = Callable[[Binding, Owned, Owned], list[Binding]]


def plan_memory(module: Module) -> Module:
    everything = (each for f in module.functions.values() for each in outside_kernels(f.body))
    called = {binding.attrs["callee"] for binding in everything if binding.op is call}
    if module.entry in called:
        module = _behind_a_new_entry(module)
    functions = {
        name: _Planner(function, name == module.entry, bool(called)).function()
        for name, function in module.functions.items()
    }
    return module.replace(functions=functions, level="buffers")


def _behind_a_new_entry(module: Module) -> Module:
    """Python and a recursive call hand over results differently, so each needs its own function."""
    with Builder(module.functions) as builder:
        params = map(Substitution(fresh=True).define, module.main.params)
        body = trace(params, lambda *args: call_function(module.entry, args))
        name = builder.function_name(f"{module.entry}_entry")
    return module.replace(functions={**module.functions, name: Function(name, body)}, entry=name)


class _Planner:
    def __init__(self, function: Function, is_entry: bool, has_calls: bool) -> None:
        self.source, self.is_entry = function, is_entry
        self.live = Liveness(function)
        self.buffers = FreeBuffers(has_calls, self.live.root)
        self.on_tape: set[Atom] = set()
        # What outlasts every tape, so that a tape need only point at it.
        self.lasting: set[Atom] = set(function.params if is_entry else ())
        self.hints: Owned = {}

    def function(self) -> Function:
        body = self.source.body
        arrays = {k: x for k, x in enumerate(body.results) if is_array(x)}
        if self.is_entry:
            arrays = {k: x for k, x in arrays.items() if is_known_on_entry(type_of(x))}
            self.hint_at_results(arrays)
        targets = [Slot("result" if self.is_entry else "return", k) for k in arrays]
        bindings, _ = self.block(body, {}, list(arrays.values()), targets)
        if tuple(bindings) == body.bindings:
            return self.source
        planned = Block(body.params, tuple(bindings), body.results)
        return settle_names(dataclasses.replace(self.source, body=planned))

    def hint_at_results(self, arrays: dict[int, Atom]) -> None:
        """A result is made in the caller's array, and so is whatever it updates in place."""
        body, root = self.source.body, self.live.root
        last = self.live.last_uses(body)
        for k, array in arrays.items():
            self.hints.setdefault(root(array), Slot("result", k))
        for position, binding in reversed(list(enumerate(body.bindings))):
            if binding.op is COPY and binding.result in self.hints:
                base = root(binding.operands[0])
                if last[base] == position:
                    self.hints[base] = self.hints[binding.result]

    def block(
        self, block: Block, owned: Owned, arrays: Sequence[Atom], targets: Sequence[Slot] | None
    ) -> tuple[list[Binding], list[Slot]]:
        """Plans a block that must leave `arrays` in `targets`, or in any buffers of their own."""
        last, root = self.live.last_uses(block), self.live.root
        packed = {root(x) for each in block.bindings if each.op is pack for x in each.operands}
        self.buffers.release([owned.pop(array) for array in list(owned) if array not in last])
        planned: list[Binding] = []
        marks, origin = Marks(self.source.name, last, planned), Origin()
        for position, binding in enumerate(block.bindings):
            origin = binding.origin
            touched = dict.fromkeys(map(root, (*binding.uses, *binding.results)))
            dying = {x: owned.pop(x) for x in touched if x in owned and last[x] == position}
            if binding.op is EMPTY and binding.result not in packed:
                dying = self.inputs_to_overwrite(block, position, last, owned)
            made = self.binding(binding, owned, dying, packed)
            self.buffers.release(dying.values())
            self.buffers.release(
                [owned.pop(x) for x in touched if x in owned and last[x] == position]
            )
            marks.add(binding, made, position, self.on_tape)
        moves, slots = self.buffers.hand_over(arrays, targets, owned, origin)
        if moves:
            record(self.buffers.hand_over, self.source.name, (), moves)
        planned += moves
        marks.finish(block)
        return planned, slots

    def inputs_to_overwrite(
        self, block: Block, position: int, last: dict[Atom, int], owned: Owned
    ) -> Owned:
        """Takes from `owned` an input whose buffer the array that is made here can have."""
        array = block.bindings[position].result
        while position + 1 < len(block.bindings) and block.bindings[position].op is EMPTY:
            position += 1
        kernel = block.bindings[position]
        spent = [x for x in map(self.live.root, kernel.uses) if x in owned and last[x] == position]
        if not spent or array in self.hints:
            return {}
        size = array.type.size * array.type.dtype.itemsize
        for x in self.live.overwritable(kernel, array, spent):
            if owned[x].fits_exactly(size):
                return {x: owned.pop(x)}
        return {}

    def binding(self, old: Binding, owned: Owned, dying: Owned, packed: set[Atom]) -> list[Binding]:
        """What replaces one binding. It takes over what it can from `dying`."""
        if old.op is constant:
            self.lasting.add(old.result)
        if old.op is unpack:
            self.on_tape.update(filter(is_array, old.results))
        rule = self.rule_for(old, dying, packed)
        if rule is None:
            return [old]
        made = rule(old, owned, dying)
        record(rule, self.source.name, [old], made)
        return made

    def rule_for(self, old: Binding, dying: Owned, packed: set[Atom]) -> Rule | None:
        if old.op is COPY and self.live.root(old.operands[0]) in dying:
            return self.update_in_place
        if old.op is EMPTY and dying:
            return self.overwrite_an_input
        if old.op in (EMPTY, COPY):
            if old.result in self.hints:
                return self.write_to_the_result
            if old.result in packed:
                return self.write_to_the_tape
            has_room = self.buffers.has(self.model_for(old.result))
            return self.reuse_a_buffer if has_room else self.add_a_buffer
        if old.op in (for_loop, while_loop):
            return self.carry_in_buffers
        if old.op is pack and not all(map(self.outlasts_the_tape, old.operands)):
            return self.copy_to_the_tape
        return {if_: self.join_branches, call: self.pass_out_parameters}.get(old.op)

    def outlasts_the_tape(self, atom: Atom) -> bool:
        root = self.live.root(atom)
        return not is_array(atom) or root in self.lasting or root in self.on_tape

    def model_for(self, array: Atom) -> Slot:
        return self.buffers.model_for(type_of(array), exact=array in self.live.handed_on)

    def take(self, array: Atom) -> Slot:
        return self.buffers.take_like(self.model_for(array))

    def make(self, old: Binding, slot: Slot, owned: Owned) -> list[Binding]:
        if slot != TAPE_TOP:
            owned[old.result] = slot
        if old.op is EMPTY:
            return [place(old.result, slot, old.origin).with_id(old.id)]
        reason = "the old array is read later, or belongs to the caller or the tape"
        refuse(self.update_in_place, self.source.name, reason, old)
        first, second = copy_to(slot, old.operands[0], old.result, old.origin)
        return [first.with_id(old.id), second]

    def update_in_place(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """y = x.copy()  →  y = x, if nothing reads x again"""
        owned[old.result] = dying.pop(self.live.root(old.operands[0]))
        return [dataclasses.replace(old, op=VIEW, operands=(*old.operands, const(0)))]

    def overwrite_an_input(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """y[i] = f(x[i])  →  y in the buffer of x, if nothing reads x again"""
        owned[old.result] = slot = dying.popitem()[1]
        return [place(old.result, slot, old.origin, fresh=False).with_id(old.id)]

    def reuse_a_buffer(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """np.empty(...)  →  a buffer whose last array is dead"""
        return self.make(old, self.take(old.result), owned)

    def add_a_buffer(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """np.empty(...)  →  a new buffer, if no free one fits"""
        return self.make(old, self.take(old.result), owned)

    def write_to_the_result(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """np.empty(...)  →  the array that the caller will get"""
        return self.make(old, self.hints[old.result], owned)

    def write_to_the_tape(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """np.empty(...)  →  room on the tape, if it is going to be saved there"""
        self.on_tape.add(old.result)
        return self.make(old, TAPE_TOP, owned)

    def copy_to_the_tape(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """pack(x)  →  pack(x.copy()), if x's buffer will be used again"""
        fields = old.operands
        copies = {x: Var(type_of(x)) for x in fields if not self.outlasts_the_tape(x)}
        made = [each for x, new in copies.items() for each in copy_to(TAPE_TOP, x, new, old.origin)]
        return [*made, dataclasses.replace(old, operands=tuple(copies.get(x, x) for x in fields))]

    def pass_out_parameters(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """y = f(x)  →  f leaves y in a buffer of the caller's"""
        slots = {result: self.take(result) for result in old.results if is_array(result)}
        owned.update(slots.items())
        return [dataclasses.replace(old, attrs={**old.attrs, "slots": tuple(slots.values())})]

    def carry_in_buffers(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """A loop keeps each array that it carries in one buffer, from iteration to iteration."""
        (body,), origin = old.blocks, old.origin
        read = {self.live.root(var) for var in body.reads if isinstance(var, Var)}
        starts = [x for x in old.operands if is_array(x)]
        mine = {
            x: dying.pop(x) for x in map(self.live.root, starts) if x in dying and x not in read
        }
        before, slots = self.buffers.hand_over(starts, None, mine, origin)
        params = dict(zip(filter(is_array, body.params), slots))
        inside = [place(param, slot, origin, fresh=False) for param, slot in params.items()]
        inside += self.block(body, dict(params.items()), _arrays(body.results), slots)[0]
        block = Block(_scalars(body.params), tuple(inside), _scalars(body.results))
        return before + self.without_arrays(old, (block,), slots, owned)

    def join_branches(self, old: Binding, owned: Owned, dying: Owned) -> list[Binding]:
        """Both sides of an `if` leave each array in the same buffer."""
        blocks: list[Block] = []
        slots: list[Slot] | None = None
        for side in old.blocks:
            self.buffers.release(slots or ())
            for slot in dying.values():
                self.buffers.claim(slot)
            inside, slots = self.block(side, dict(dying), _arrays(side.results), slots)
            blocks.append(Block((), tuple(inside), _scalars(side.results)))
        dying.clear()
        return self.without_arrays(old, tuple(blocks), slots or [], owned)

    def without_arrays(
        self, old: Binding, blocks: tuple[Block, ...], slots: Sequence[Slot], owned: Owned
    ) -> list[Binding]:
        results, operands = _scalars(old.results), _scalars(old.operands)
        new = dataclasses.replace(old, results=results, operands=operands, blocks=blocks)
        arrays = dict(zip(filter(is_array, old.results), slots))
        owned.update(arrays.items())
        return [new, *(place(x, slot, old.origin, fresh=False) for x, slot in arrays.items())]


def _arrays(atoms: Iterable[Atom]) -> list[Atom]:
    return [atom for atom in atoms if is_array(atom)]


def _scalars(atoms: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(atom for atom in atoms if not is_array(atom))
