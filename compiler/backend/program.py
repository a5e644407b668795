"""A whole module as LLVM text: the functions that allocate, branch, loop and call the kernels.

Every function returns a status, and hands anything but DONE straight on to its caller. Nothing has
to be undone on the way, because all memory belongs to the state.

The entry finds its arguments in the state's words, in the order of `Layout`. Other functions take
theirs in registers, with a pointer for each result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from compiler.backend import accesses, launch, runtime
from compiler.backend.arithmetic import convert, memory_type, register_type
from compiler.backend.emitter import INLINE_REPEATS, Emitter, Unit
from compiler.backend.homes import Homes
from compiler.backend.jit import prelude
from compiler.backend.layout import Layout, word_dtype
from compiler.backend.ssa import F64, I32, I64, PTR, Record, Type, Value, intrinsic, pointer, select
from compiler.ir import structured
from compiler.ir.module import Module
from compiler.ir.nodes import Atom, Binding, Block, Const, Function, type_of
from compiler.ir.op import constant
from compiler.ir.polynomials import Size
from compiler.ir.types import INT, TAPE
from compiler.kernels.ops import LOAD
from compiler.lowering.access import work
from compiler.lowering.buffers import ASSIGN
from compiler.lowering.liveness import outside_kernels
from compiler.lowering.loops import LOOP, PRODUCT, STORE, VIEW, is_array

ENTRY = "program"
# LLVM's time grows faster than a function's length. Past these it is asked not to optimise, which
# costs a nanosecond or so for each line that runs.
MAX_STRAIGHT_LINES, MAX_LINES_WITH_LOOPS = 120, 3000
_BOOL, _INT64 = np.dtype(bool), np.dtype("int64")


@dataclass
class Program:
    unit: Unit
    functions: list[str]
    kernels: launch.Kernels
    timed: list[int]  # the ids of the kernels, in the order of their clocks

    @property
    def text(self) -> str:
        parts = [*self.functions, *self.kernels.texts.values(), prelude(self.unit.routines)]
        return "\n\n".join(parts)


def write_program(module: Module, layout: Layout, unit: Unit) -> Program:
    program = Program(unit, [], launch.Kernels(), [])
    for function in module.functions.values():
        writer = FunctionEmitter(module, function, layout, program)
        program.functions.append(writer.write())
    return program


def type_in_register(type_: Any) -> Type:
    return PTR if type_ == TAPE or type_.shape else register_type(type_.dtype)


def _work(binding: Binding) -> Size:
    return type_of(binding.operands[0]).size if binding.op is ASSIGN else work(binding)


def _is_small(amount: Size) -> TypeGuard[int]:
    return isinstance(amount, int) and amount <= runtime.POLL_WORK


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
    def __init__(self, module: Module, source: Function, layout: Layout, program: Program) -> None:
        self.module, self.source, self.layout, self.program = module, source, layout, program
        self.is_entry = source.name == module.entry
        parameters = {"state": PTR}
        if not self.is_entry:
            parameters |= {"link": pointer(PTR), "depth": I64}
            parameters |= {f"s{k}": I64 for k in range(len(source.symbols))}
            parameters |= {f"a{k}": type_in_register(x.type) for k, x in enumerate(source.params)}
            parameters |= {f"r{k}": PTR for k in range(len(source.body.results))}
        super().__init__(program.unit, self.name_of(source.name), **parameters)
        self.state = Record(runtime.STATE, self.f.parameters[0])
        self.work, self.checks_overflow = self.state.field("work"), True
        bindings = outside_kernels(source.body)
        loops = (structured.for_loop, structured.while_loop, structured.call)
        self.has_loops = any(binding.op in loops for binding in bindings)
        kernels = (each for each in bindings if each.op in (LOOP, PRODUCT))
        self.context = self.f.stack(I64, max(map(launch.context_words, kernels), default=0) + 1)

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
        self.homes = Homes(self, bindings, link, self.outputs)

    def name_of(self, function: str) -> str:
        """Users' names stay out of the text."""
        position = list(self.module.functions).index(function)
        return ENTRY if function == self.module.entry else f"function_{position}"

    def word(self, position: int, type_: Type = I64) -> Value:
        return self.state.address.at(runtime.FIRST_WORD + position).to(type_)

    def argument(self, position: int, type_: Any) -> Value:
        if type_in_register(type_) == PTR:
            return self.word(position, PTR).load()
        dtype = type_.dtype
        wide = word_dtype(dtype)
        return convert(self.word(position, register_type(wide)).load(), wide, dtype)

    def refuse_to_go_deeper(self) -> None:
        here = self.context.cast("ptrtoint", I64)
        too_deep = (here < self.state["stack_limit"]) | (self.depth > self.state["depth_limit"])
        with self.f.when(too_deep, rarely=True):
            self.f.ret(runtime.TOO_DEEP)

    def write(self) -> str:
        body = self.source.body
        amount = _steady_work(body)
        if amount > runtime.POLL_WORK or not self.is_entry:
            self.spend(amount)
        self.block(body)
        for k, result in enumerate(body.results):
            if self.is_entry and k not in self.outputs:
                self.report(self.layout.reports[k], result)
            elif not is_array(result):
                value = self.operand(result)
                self.outputs[k].to(value.type).store(value)
        self.f.ret(runtime.DONE)
        text = self.f.text("" if self.is_entry else "internal")
        if text.count("\n") > (MAX_LINES_WITH_LOOPS if self.has_loops else MAX_STRAIGHT_LINES):
            # LLVM may then fold a float's load into a 16-byte operand, and read past an array.
            text = re.sub(r"= load (float|double)", r"= load volatile \1", text)
            return text.replace(" nounwind {", " nounwind noinline optnone {", 1)
        return text

    def report(self, position: int, result: Atom) -> None:
        """A scalar, or the address and the shape of an array whose size Python could not know."""
        value, type_ = self.operand(result), type_of(result)
        if not type_.shape and type_.dtype.kind == "b":
            value = value.cast("zext", memory_type(_BOOL))
        self.word(position, value.type).store(value)
        for axis, extent in enumerate(type_.shape):
            self.word(position + 1 + axis).store(self.size(extent))

    def block(self, block: Block) -> None:
        for binding in block.bindings:
            self.at(binding)
            self.values.update(zip(binding.results, self.binding(binding)))

    def binding(self, binding: Binding) -> Sequence[Value]:
        op, operands = binding.op, binding.operands
        if op in (LOOP, PRODUCT):
            return self.kernel(binding)
        if op is ASSIGN:
            self.spend_if_large(binding)
        if op in self.homes.writers:
            return self.homes.writers[op](binding)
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
        }
        return writers.get(op, self.scalar)(binding)

    def scalar(self, binding: Binding) -> list[Value]:
        """Python's integers would grow where NumPy's wrap, so here wrapping is an error."""
        name, value = binding.op.name, self.elementwise(binding)
        if binding.result.type == INT and name in _INEXACT:
            x, *y = (self.operand(atom, np.dtype("float64")) for atom in binding.operands)
            estimate = _INEXACT[name](x, *y)
            wrapped = abs(estimate - value.cast("sitofp", F64)) > 2.0**32
            self.fail_on_overflow(wrapped | (abs(estimate) > 2.0**63), "value")
        if binding.result.type == INT and type_of(binding.operands[0]).dtype == np.uint64:
            self.fail_on_overflow(value < 0, "value")
        if binding.result.type == INT and name.endswith("_shift"):
            count = self.operand(binding.operands[1], _INT64)
            self.fail_if(count < 0, "value", "cannot shift by {}, which is negative", count)
        return [value]

    def spend_if_large(self, binding: Binding) -> None:
        if not _is_small(amount := _work(binding)):
            self.pass_on(self.call(I32, runtime.SPEND, self.state.address, self.size(amount, None)))

    def kernel(self, binding: Binding) -> list[Value]:
        launch.check_sizes(self, binding)
        if not binding.attrs.get("threads"):  # or `share` does
            self.spend_if_large(binding)
        began = self.f.call(I64, "@llvm.readcyclecounter") if self.unit.timed else None
        results = []
        if binding.op is PRODUCT:
            launch.call_product(self, self.program.kernels, binding, self.context)
        else:
            call = launch.share_kernel if binding.attrs["threads"] else launch.call_kernel
            results = call(self, self.program.kernels, binding, self.context)
        self.program.kernels.count += 1
        if began is not None:
            clock = self.state["clock"].to(I64).at(2 * len(self.program.timed))
            clock[0] += self.f.call(I64, "@llvm.readcyclecounter") - began
            clock[1] += 1
            self.program.timed.append(binding.id)
        return results

    def constant(self, binding: Binding) -> list[Value]:
        address = self.word(self.layout.constants[id(binding.attrs["data"])], PTR).load()
        type_ = binding.result.type
        if type_.shape:
            return [address]
        value = address.to(memory_type(type_.dtype)).load()
        return [value.ne(0) if type_.dtype.kind == "b" else value]

    def check(self, binding: Binding) -> list[Value]:
        ok, *numbers = binding.operands
        with self.f.when(self.operand(ok, _BOOL) ^ 1, rarely=True), self.scope():
            values = [self.operand(atom, _INT64) for atom in numbers]
            self.fail(binding.attrs["error"], binding.attrs["message"], *values)
        return []

    def hand_on(self, slots: Sequence[Value], atoms: Sequence[Atom]) -> None:
        for slot, value in zip(slots, [self.operand(atom) for atom in atoms], strict=True):
            slot.store(value)

    def branch(self, binding: Binding) -> list[Value]:
        test = self.operand(binding.operands[0], _BOOL)
        slots = [self.f.stack(type_in_register(result.type)) for result in binding.results]
        for side, taken in zip(binding.blocks, (test, test ^ 1)):
            with self.f.when(taken), self.scope():
                self.block(side)
                self.at(binding)
                self.hand_on(slots, side.results)
        return [slot.load() for slot in slots]

    def trip(self, binding: Binding, params: Sequence[Value], slots: Sequence[Value]) -> None:
        (body,) = binding.blocks
        count = binding.operands[0] if binding.op is structured.for_loop else None
        with self.scope(trips=count.value if isinstance(count, Const) else INLINE_REPEATS):
            self.spend(_steady_work(body))
            self.values.update(zip(body.params, params, strict=True))
            self.block(body)
            self.at(binding)
            self.hand_on(slots, body.results)

    def for_loop(self, binding: Binding) -> list[Value]:
        count = self.operand(binding.operands[0], _INT64)
        slots = [self.f.variable(self.operand(atom)) for atom in binding.operands[1:]]
        with self.f.loop(0, count) as done:
            index = count - 1 - done if binding.attrs.get("reverse") else done
            self.trip(binding, [index, *(slot.load() for slot in slots)], slots)
        return [slot.load() for slot in slots]

    def while_loop(self, binding: Binding) -> list[Value]:
        go, *slots = [self.f.variable(self.operand(atom)) for atom in binding.operands]
        with self.f.repeat() as go_on_if:
            go_on_if(go.load())
            self.trip(binding, [slot.load() for slot in slots], [go, *slots])
        return [slot.load() for slot in slots]

    def call_function(self, binding: Binding) -> list[Value]:
        callee = self.module.functions[binding.attrs["callee"]]
        solved = structured.bind_call(callee, binding.operands).mapping
        arguments = [self.size(solved[symbol]) for symbol in callee.symbols]
        arguments += [self.operand(atom) for atom in binding.operands]
        homes = iter(binding.attrs["homes"])
        outputs = [
            self.homes.buffer(next(homes))
            if is_array(x)
            else self.f.stack(type_in_register(x.type))
            for x in binding.results
        ]
        where = (self.state.address, self.homes.frame, self.depth + 1)
        self.pass_on(
            self.f.call(I32, f"@{self.name_of(callee.name)}", *where, *arguments, *outputs)
        )
        # A buffer's first word is the address of its memory.
        return [out.to(type_in_register(x.type)).load() for out, x in zip(outputs, binding.results)]


# The ops on Python integers that may overflow, in floating point.
_INEXACT: dict[str, Callable[..., Value]] = {
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "multiply": lambda x, y: x * y,
    "floor_divide": lambda x, y: select(y.eq(0), 0, x / y),
    "negative": lambda x: -x,
    "absolute": abs,
    "power": lambda x, y: intrinsic("pow", x, y),
    "left_shift": lambda x, y: x * intrinsic("exp2", y),
}
