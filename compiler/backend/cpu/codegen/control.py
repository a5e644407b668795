"""The code between the kernels: the functions that allocate, branch, loop and call.

Every function returns a status, and hands anything but DONE straight on to its caller. Nothing has
to be undone on the way, because all memory belongs to the state.

The entry finds its arguments in the state's words, in the order of `CallLayout`. Other functions
take theirs in registers, with a pointer for each result.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeGuard

import numpy as np

from compiler import ops
from compiler.backend import failures
from compiler.backend.cpu import runtime
from compiler.backend.cpu.runtime.signals import POLL_WORK
from compiler.backend.cpu.runtime.state import DONE, FIRST_WORD, STATE, TOO_DEEP
from compiler.backend.llvm import overflow
from compiler.backend.llvm.arithmetic import (
    convert,
    from_memory,
    memory_type,
    register_type,
    to_memory,
    type_in_register,
)
from compiler.backend.llvm.builder import (
    I32,
    I64,
    PTR,
    LLVMFunction,
    Record,
    Register,
    Type,
    pointer,
    select,
)
from compiler.ir import nodes, structured
from compiler.ir.module import Module
from compiler.ir.nodes import Atom, Binding, Block, Const, type_of
from compiler.ir.op import constant
from compiler.ir.polynomials import Size
from compiler.ir.types import INT
from compiler.kernels.ops import LOAD
from compiler.lowering.costs import work
from compiler.lowering.counting import has_cost
from compiler.lowering.externals import CALL_PYTHON, inputs_of, outputs_of
from compiler.lowering.loops import LOOP, PRODUCT, STORE, VIEW, is_array
from compiler.lowering.memory.buffers import ASSIGN, SWAP
from compiler.lowering.memory.liveness import outside_kernels

from . import accesses, launch, outlining, registers
from .buffers import Slots, slots_in
from .emitter import INLINE_REPEATS, Emitter, Unit
from .layout import CallLayout, word_dtype
from .probes import probed

ENTRY = "program"
# Past these, LLVM is asked not to optimise a function, which costs a nanosecond or so for each
# line that runs.
MAX_STRAIGHT_LINES, MAX_LINES_WITH_LOOPS = 120, 3000
_BOOL, _INT64 = np.dtype(bool), np.dtype("int64")


def _unoptimised(text: str) -> str:
    # LLVM may then fold a float's load into a 16-byte operand, and read past an array.
    text = re.sub(r"= load (float|double)", r"= load volatile \1", text)
    return text.replace(" nounwind {", " nounwind noinline optnone {", 1)


def _work(binding: Binding) -> Size:
    return type_of(binding.operands[0]).size if binding.op is ASSIGN else work(binding)


def _is_small(amount: Size) -> TypeGuard[int]:
    return isinstance(amount, int) and amount <= POLL_WORK


def _trips(loop: Binding) -> int:
    count = loop.operands[0] if loop.op is structured.for_loop else None
    return count.value if isinstance(count, Const) else INLINE_REPEATS


def _steady_work(block: Block) -> int:
    """The work of a block, but for its loops, large kernels and copies, which count their own."""
    total = 8
    for binding in block.bindings:
        if binding.op is structured.if_:
            total += sum(map(_steady_work, binding.blocks))
        elif binding.op not in (structured.for_loop, structured.while_loop):
            total += amount if _is_small(amount := _work(binding)) else 0
    return total


class FunctionEmitter(Emitter):
    def __init__(
        self,
        module: Module,
        source: nodes.Function,
        layout: CallLayout,
        unit: Unit,
        kernels: launch.Kernels,
    ) -> None:
        self.module, self.source, self.layout, self.kernels = module, source, layout, kernels
        self.is_entry = source.name == module.entry
        parameters = {"state": PTR}
        if not self.is_entry:
            parameters |= {"link": pointer(PTR), "depth": I64}
            parameters |= {f"s{k}": I64 for k in range(len(source.symbols))}
            parameters |= {f"a{k}": type_in_register(x.type) for k, x in enumerate(source.params)}
            parameters |= {f"r{k}": PTR for k in range(len(source.body.results))}
        super().__init__(unit, self.name_of(source.name), **parameters)
        self.checks_overflow = True
        bindings = outside_kernels(source.body)
        loops = (structured.for_loop, structured.while_loop, structured.call)
        self.has_loops = any(binding.op in loops for binding in bindings)
        self.is_long = len(bindings) > outlining.MAX_WHOLE
        self.may_inline = len(bindings) <= registers.MAX_BINDINGS
        self.spills, self.parts = outlining.SpillSlots(), list[LLVMFunction]()
        self.begin(bindings)

        if self.is_entry:
            link, self.depth = self.state.field("calls"), self.size(0)
            self.outputs = {k: self.word(n, PTR).load() for k, n in layout.outputs.items()}
            for leaf, position in layout.inputs.items():
                self.values[leaf] = self.argument(position, getattr(leaf, "type", INT))
        else:
            _, link, self.depth, *rest = self.f.parameters
            leaves = (*source.symbols, *source.params)
            self.values.update(zip(leaves, rest))
            self.outputs = dict(enumerate(rest[len(leaves) :]))
            self.refuse_to_go_deeper()
        self.slots = Slots(self, bindings, link, self.outputs, self.count_cells(bindings))
        if self.is_long:
            self.spills.starts[self.f] = self.slots.memory
            self.values = outlining.Fetched(dict(self.values), self.here)

    def begin(self, bindings: Sequence[Binding]) -> None:
        """Starts the LLVM function that these bindings are written in."""
        self.state = Record(STATE, self.f.parameters[0])
        self.fuel, self.known, self.factors = self.state.field("work"), {}, {}
        kernels = (each for each in bindings if each.op in (LOOP, PRODUCT))
        self.context = self.f.stack(I64, max(map(launch.context_words, kernels), default=0) + 1)

    def count_cells(self, bindings: Sequence[Binding]) -> int:
        """Enough for every value: the variables, the swapped pointers, the frame and the depth."""
        if not self.is_long:
            return 0
        params = sum(len(block.params) for each in bindings for block in each.blocks)
        made = sum(len(each.results) + 2 * (each.op is SWAP) for each in bindings)
        return len(self.values) + len(self.outputs) + params + made + 2

    def here(self, value: Register) -> Register:
        return self.spills.fetch(value, self.f)

    def name_of(self, function: str) -> str:
        """Users' names stay out of the text."""
        position = list(self.module.functions).index(function)
        return ENTRY if function == self.module.entry else f"function_{position}"

    def word(self, position: int, type_: Type = I64) -> Register:
        return self.state.address.at(FIRST_WORD + position).to(type_)

    def argument(self, position: int, type_: Any) -> Register:
        if type_in_register(type_) == PTR:
            return self.word(position, PTR).load()
        dtype = type_.dtype
        wide = word_dtype(dtype)
        return convert(self.word(position, register_type(wide)).load(), wide, dtype)

    def refuse_to_go_deeper(self) -> None:
        here = self.context.cast("ptrtoint", I64)
        too_deep = (here < self.state["stack_limit"]) | (self.depth > self.state["depth_limit"])
        with self.f.when(too_deep, rarely=True):
            self.f.ret(TOO_DEEP)

    def write(self) -> list[str]:
        body = self.source.body
        amount = _steady_work(body)
        if amount > POLL_WORK or not self.is_entry:
            self.use_fuel(amount)
        self.block(body)
        for k, result in enumerate(body.results):
            if self.is_entry and k not in self.outputs:
                self.report(self.layout.reports[k], result)
            elif not is_array(result):
                value = self.operand(result)
                self.outputs[k].to(value.type).store(value)
        for f in (self.f, *self.parts):  # only now, since a part may have had stores added
            f.ret(DONE)
        texts = [f.text() for f in (self.f, *self.parts)]
        lines = sum(text.count("\n") for text in texts)
        if lines > (MAX_LINES_WITH_LOOPS if self.has_loops else MAX_STRAIGHT_LINES):
            texts = list(map(_unoptimised, texts))
        inlined, self.kernels.inlined = self.kernels.inlined, []
        return ["\n\n".join([texts[0], *inlined]), *texts[1:]]

    def report(self, position: int, result: Atom) -> None:
        """A scalar, or the address and the shape of an array whose size Python could not know."""
        value, type_ = self.operand(result), type_of(result)
        self.word(position).store(to_memory(value))
        for axis, extent in enumerate(type_.shape):
            self.word(position + 1 + axis).store(self.size(extent))

    def block(self, block: Block) -> None:
        runs = outlining.runs_of(block) if self.is_long else []
        if len(runs) > 1:
            for run in runs:
                self.part(run)
        else:
            self.bindings(block.bindings)

    def part(self, bindings: Sequence[Binding]) -> None:
        outer = self.f, self.state, self.fuel, self.known, self.factors, self.context
        memory, name = self.slots.memory, f"{self.name_of(self.source.name)}.{len(self.parts)}"
        part = self.f = self.unit.function(name, state=PTR, memory=PTR)
        self.parts.append(part)
        self.spills.starts[part] = self.slots.memory = part.parameters[1]
        self.begin(outlining.steps_of(bindings))
        self.bindings(bindings)
        self.f, self.state, self.fuel, self.known, self.factors, self.context = outer
        self.slots.memory = memory
        self.pass_on(self.f.call(I32, part.name, self.state.address, memory))

    def binding(self, binding: Binding) -> Sequence[Register]:
        is_probed = self.unit.timed and has_cost(binding)
        with probed(self, self.kernels.probes, binding) if is_probed else nullcontext():
            return self.unprobed(binding)

    def unprobed(self, binding: Binding) -> Sequence[Register]:
        op, operands = binding.op, binding.operands
        if op in (LOOP, PRODUCT):
            return self.kernel(binding)
        if op is ASSIGN:
            self.use_fuel_if_large(binding)
        if op in self.slots.writers:
            return self.slots.writers[op](binding)
        if op is LOAD:
            return [accesses.load(self, binding)]
        if op is STORE:
            accesses.store(self, binding)
            return []
        if op is VIEW:
            base = self.values[operands[0]].to(memory_type(binding.result.type.dtype))
            return [base.at(self.operand(operands[1]))]
        if op is structured.barrier:
            return [self.operand(atom) for atom in operands]
        writers = {
            constant: self.constant,
            structured.check: self.check,
            structured.if_: self.branch,
            structured.for_loop: self.for_loop,
            structured.while_loop: self.while_loop,
            structured.call: self.call_function,
            CALL_PYTHON: self.call_python,
        }
        return writers.get(op, self.scalar)(binding)

    def scalar(self, binding: Binding) -> list[Register]:
        """Python's integers would grow where NumPy's wrap, so here wrapping is an error."""
        op, value = binding.op, self.elementwise(binding)
        if binding.result.type != INT:
            return [value]
        if op in overflow.ESTIMATES:
            floats = [self.operand(atom, np.dtype("float64")) for atom in binding.operands]
            self.fail_if(overflow.has_wrapped(op, value, floats), failures.TOO_MANY_BITS)
        if type_of(binding.operands[0]).dtype == np.uint64:
            self.fail_if(value < 0, failures.TOO_MANY_BITS)
        if op in (ops.left_shift, ops.right_shift):
            count = self.operand(binding.operands[1], _INT64)
            problem = failures.Problem("value", "cannot shift by {}, which is negative")
            self.fail_if(count < 0, problem, count)
        return [value]

    def use_fuel_if_large(self, binding: Binding) -> None:
        if _is_small(amount := _work(binding)):
            return
        if self.repeats > 1:
            self.use_fuel(self.size(amount, None))
        else:  # slower, but less for LLVM to do
            self.pass_on(
                self.call(I32, runtime.USE_FUEL, self.state.address, self.size(amount, None))
            )

    def kernel(self, binding: Binding) -> list[Register]:
        launch.check_sizes(self, binding)
        if not binding.attrs.get("threads"):  # or `share` does
            self.use_fuel_if_large(binding)
        results = []
        if binding.op is PRODUCT:
            launch.call_product(self, self.kernels, binding, self.context)
        elif binding.attrs["threads"]:
            results = launch.share_kernel(self, self.kernels, binding, self.context)
        else:
            inline = bool(self.slots.variables)
            results = launch.call_kernel(self, self.kernels, binding, self.context, inline)
        self.kernels.count += 1
        return results

    def constant(self, binding: Binding) -> list[Register]:
        address = self.word(self.layout.constants[id(binding.attrs["data"])], PTR).load()
        type_ = binding.result.type
        if type_.shape:
            return [address]
        return [from_memory(address.to(memory_type(type_.dtype)).load(), type_.dtype)]

    def check(self, binding: Binding) -> list[Register]:
        ok, *numbers = binding.operands
        with self.f.when(self.operand(ok, _BOOL) ^ 1, rarely=True), self.scope():
            values = [self.operand(atom, _INT64) for atom in numbers]
            self.fail(failures.Problem(binding.attrs["error"], binding.attrs["message"]), *values)
        return []

    def call_python(self, binding: Binding) -> list[Register]:
        """The words after the layout's own carry the operands and the results: see callbacks.py."""
        position, results = self.layout.words, []
        for atom in (*inputs_of(binding), *outputs_of(binding)):
            type_ = type_of(atom)
            if atom in binding.results:
                results.append((self.word(position, memory_type(type_.dtype)), type_.dtype))
            else:
                self.report(position, atom)
            position += 1 + type_.ndim
        self.pass_on(
            self.call(I32, runtime.CALL_BACK, self.state.address, len(self.unit.externals))
        )
        self.unit.externals.append(binding)
        return [from_memory(word.load(), dtype) for word, dtype in results]

    def hand_on(self, slots: Sequence[Register], atoms: Sequence[Atom]) -> None:
        for slot, value in zip(slots, [self.operand(atom) for atom in atoms], strict=True):
            slot.store(value)

    def branch(self, binding: Binding) -> list[Register]:
        test = self.operand(binding.operands[0], _BOOL)
        slots = [self.f.stack(type_in_register(result.type)) for result in binding.results]
        for side, taken in zip(binding.blocks, (test, test ^ 1)):
            with self.f.when(taken), self.scope():
                self.block(side)
                self.at(binding)
                self.hand_on(slots, side.results)
        return [slot.load() for slot in slots]

    def iteration(
        self, binding: Binding, params: Sequence[Register], slots: Sequence[Register]
    ) -> None:
        (body,) = binding.blocks
        with self.scope(iterations=_trips(binding)):
            self.use_fuel(_steady_work(body))
            self.values.update(zip(body.params, params, strict=True))
            self.block(body)
            self.at(binding)
            self.hand_on(slots, body.results)
            if self.slots.variables:
                self.slots.variables.go_home()

    def state_of(self, loop: Binding) -> AbstractContextManager[None]:
        """Where a loop keeps its arrays. A build that shows or times kernels leaves them whole."""
        (body,), unit = loop.blocks, self.unit
        is_hot = self.repeats * _trips(loop) >= INLINE_REPEATS
        if not is_hot or not self.may_inline or not registers.is_straight(body, unit.target):
            return nullcontext()
        fixed = (slot for slot in slots_in(body.bindings) if slot in self.slots.offsets)
        small = [slot for slot in fixed if slot.capacity <= registers.MAX_BYTES]
        if not 0 < len(small) <= registers.MAX_BUFFERS or unit.annotated or unit.timed:
            return nullcontext()
        return self.slots.in_registers(small)

    def for_loop(self, binding: Binding) -> list[Register]:
        count = self.operand(binding.operands[0], _INT64)
        slots = [self.f.variable(self.operand(atom)) for atom in binding.operands[1:]]
        with self.state_of(binding), self.f.loop(0, count) as done:
            index = count - 1 - done if binding.attrs.get("reverse") else done
            self.iteration(binding, [index, *(slot.load() for slot in slots)], slots)
        return [slot.load() for slot in slots]

    def while_loop(self, binding: Binding) -> list[Register]:
        go, *slots = [self.f.variable(self.operand(atom)) for atom in binding.operands]
        with self.state_of(binding), self.f.repeat() as go_on_if:
            go_on_if(go.load())
            self.iteration(binding, [slot.load() for slot in slots], [go, *slots])
        return [slot.load() for slot in slots]

    def call_function(self, binding: Binding) -> list[Register]:
        callee = self.module.functions[binding.attrs["callee"]]
        solved = structured.bind_call(callee, binding.operands).mapping
        arguments = [self.size(solved[symbol]) for symbol in callee.symbols]
        arguments += [self.operand(atom) for atom in binding.operands]
        slots = iter(binding.attrs["slots"])
        outputs = [
            self.slots.buffer(next(slots))
            if is_array(x)
            else self.f.stack(type_in_register(x.type))
            for x in binding.results
        ]
        where = (self.state.address, self.here(self.slots.frame), self.here(self.depth) + 1)
        status = self.f.call(I32, f"@{self.name_of(callee.name)}", *where, *arguments, *outputs)
        too_deep = self.status_for(failures.TOO_DEEP)  # the callee cannot know the line
        self.pass_on(select(status.eq(TOO_DEEP), too_deep, status))
        # A buffer's first word is the address of its memory.
        return [out.to(type_in_register(x.type)).load() for out, x in zip(outputs, binding.results)]
