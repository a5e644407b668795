"""Calling a kernel: directly, on threads, or in the GEMM routine.

    call @kernel_1(state, totals, x, w, y)                  small, or must run in order
    call @share(state, @kernel_2, job, ...)                 its arguments are in `job`
    call @matmul.f32(m, n, k, a, ...)

Kernels that come out as the same text are one function.
"""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from compiler.backend.cpu import gemm, runtime
from compiler.backend.cpu.runtime.state import DONE, STATE
from compiler.backend.failures import TOO_LARGE, TOO_MANY_BITS
from compiler.backend.llvm.arithmetic import below, memory_type, register_type
from compiler.backend.llvm.builder import I8, I32, I64, PTR, Record, Register
from compiler.backend.llvm.overflow import may_overflow
from compiler.ir.nodes import Binding, Block, type_of
from compiler.ir.polynomials import Poly, leaves_of, terms_of
from compiler.ir.sizes import product
from compiler.kernels.ops import LOAD
from compiler.lowering.access import offset_of, walk
from compiler.lowering.costs import TUNING, work
from compiler.lowering.loops import PRODUCT, STORE

from .chunks import JOB, MAX_CHUNKS, SHARE
from .emitter import Emitter
from .kernel import KernelEmitter
from .loops import lanes_of, totals_of
from .probes import Probe

_NAME = "kernel_"


@dataclass
class Kernels:
    """The kernels of a program."""

    names: dict[str, str] = field(default_factory=dict)  # by text
    texts: dict[int, str] = field(default_factory=dict)  # by the id of the first binding with each
    count: int = 0  # of the kernels so far, with products and repeats
    inlined: list[str] = field(default_factory=list)  # that wait to be put beside their caller
    probes: list[Probe] = field(default_factory=list)  # of a timed build

    def add(self, binding: Binding, k: Emitter) -> str:
        text = k.f.text()
        if text not in self.names or k.unit.annotated:
            k.unit.inlined += k.inlined
            self.names[text] = f"@{_NAME}{self.count}"
            self.texts[binding.id] = text.replace(f"@{_NAME}", self.names[text], 1)
        return self.names[text]

    def add_inlined(self, k: Emitter) -> str:
        k.unit.inlined += k.inlined
        text, name = k.f.text("internal", "alwaysinline"), f"@{_NAME}{self.count}"
        self.inlined.append(text.replace(f"@{_NAME}", name, 1))
        return name


def context_words(kernel: Binding) -> int:
    """How much stack its caller needs for it."""
    if kernel.op is PRODUCT:
        return 4 * (len(kernel.attrs["batches"]) + len(kernel.attrs["sums"])) + len(kernel.reads)
    if not kernel.attrs["threads"]:
        return len(kernel.results)
    return len(JOB) + len(kernel.reads) + MAX_CHUNKS * len(kernel.results)


def check_sizes(e: Emitter, kernel: Binding) -> None:
    """Kernels do not check for overflow, so their caller first computes what it can for them."""
    for each in walk(kernel):
        sizes = [(product(each.attrs["shape"]), TOO_LARGE)] if "shape" in each.attrs else []
        if each.op.dtypes is not None:
            sizes += [(atom, TOO_MANY_BITS) for atom in each.operands if isinstance(atom, Poly)]
        for size, error in sizes:
            if isinstance(size, int) and may_overflow(size):
                e.fail(error)
            elif may_overflow(size) and all(leaf in kernel.reads for leaf in leaves_of(size)):
                e.size(size, error)


def _arguments(e: Emitter, block: Binding | Block) -> tuple[dict[Any, Register], dict[Any, int]]:
    """What a kernel reads, and by how many elements each array's address has been moved on.

    With that, the kernels for `x[3]` and for `x[4]` are the same text.
    """
    skipped: dict[Any, int] = {}
    for each in walk(block) if isinstance(block, Binding) else block.walk():
        if each.op in (LOAD, STORE) and each.operands[0] in block.reads:
            start = dict(terms_of(offset_of(each))).get((), 0)
            skipped.setdefault(each.operands[0], start)
    skipped = {array: start for array, start in skipped.items() if start}
    values = {leaf: e.values[leaf] for leaf in block.reads}
    for array, start in skipped.items():
        values[array] = values[array].to(memory_type(array.type.dtype)).at(start).to(I8)
    return values, skipped


def _pass_in_memory(
    e: Emitter, k: Emitter, block: Binding | Block, here: Register, there: Register
) -> None:
    """The caller stores the arguments from `here` on, and the kernel loads them from `there`."""
    arguments, k.skipped = _arguments(e, block)
    for position, (leaf, value) in enumerate(arguments.items()):
        here.at(position).to(value.type).store(value)
        k.values[leaf] = there.at(position).to(value.type).load()


def call_kernel(
    e: Emitter, kernels: Kernels, loop: Binding, context: Register, inline: bool
) -> list[Register]:
    arguments, skipped = _arguments(e, loop)
    types = {f"a{position}": value.type for position, value in enumerate(arguments.values())}
    k = KernelEmitter(e.unit, _NAME, state=PTR, totals=PTR, **types)
    k.at(loop)
    k.repeats = e.repeats
    state, totals, *parameters = k.f.parameters
    k.state, k.skipped = Record(STATE, state), skipped
    k.values.update(zip(loop.reads, parameters))
    for position, value in enumerate(k.kernel(loop)):
        totals.to(I64).at(position).to(value.type).store(value)
    k.f.ret(DONE)

    name = kernels.add_inlined(k) if inline else kernels.add(loop, k)
    status = e.f.call(I32, name, e.state.address, context, *arguments.values())
    if k.may_fail:
        e.pass_on(status)
    return [
        total.narrow(context.at(position).to(register_type(total.wide.dtype)).load())
        for position, total in enumerate(totals_of(loop))
    ]


def share_kernel(e: Emitter, kernels: Kernels, loop: Binding, context: Register) -> list[Register]:
    first_total, stride = len(JOB) + len(loop.reads), len(loop.results)
    k = KernelEmitter(e.unit, _NAME, state=PTR, job=PTR, thread=I64, chunk=I64, start=I64, stop=I64)
    k.at(loop)
    k.repeats = e.repeats
    state, job, k.thread, chunk, start, stop = k.f.parameters
    k.state, job = Record(STATE, state), job.to(I64)
    _pass_in_memory(e, k, loop, context.at(len(JOB)), job.at(len(JOB)))
    for position, value in enumerate(k.kernel(loop, (start, stop)), start=first_total):
        job.at(chunk * stride + position).to(value.type).store(value)
    k.f.ret(DONE)

    body, iterations = e.f.symbol(kernels.add(loop, k)), e.size(product(loop.attrs["shape"]))
    amount = e.size(work(loop), None)
    sharing: AbstractContextManager[None] = nullcontext()
    if e.repeats > 1 and not isinstance(work(loop), int):
        # What `share` would do with a small job, without the calls that lead there.
        is_small = below(amount, 2 * TUNING.chunk_work) & (iterations > 0)
        with e.f.when(is_small):
            e.use_fuel(amount)
            Record(JOB, context)["chunks"] = 1
            e.pass_on(e.f.call(I32, body, e.state.address, context, 0, 0, 0, iterations))
        sharing = e.f.when(~is_small)
    with sharing:
        sizes = iterations, lanes_of(loop, e.unit.target), amount
        e.pass_on(e.call(I32, SHARE, e.state.address, body, context, *sizes))
    if not loop.results:
        return []

    totals = totals_of(loop)
    variables = [total.wide.start(e.f) for total in totals]
    with e.f.loop(0, Record(JOB, context)["chunks"]) as chunk:
        for position, (total, variable) in enumerate(zip(totals, variables), start=first_total):
            total.wide.add(
                variable, context.at(chunk * stride + position).to(variable.pointee).load()
            )
    return [total.narrow(variable.load()) for total, variable in zip(totals, variables)]


def _epilogue(e: Emitter, kernels: Kernels, binding: Binding, context: Register) -> Register:
    block = binding.blocks[1]
    k = KernelEmitter(e.unit, _NAME, job=PTR, batch=I64, row=I64, rows=I64, column=I64, columns=I64)
    k.at(binding)
    job, _, *corner = k.f.parameters
    k.values.update(zip(block.params, corner))
    _pass_in_memory(e, k, block, context, job.to(I64))
    k.block(block)
    k.f.ret(DONE)
    assert not k.may_fail, "the GEMM routine would not pass an error on"
    return e.f.symbol(kernels.add(binding, k))


def call_product(e: Emitter, kernels: Kernels, binding: Binding, context: Register) -> None:
    attrs, dtype = binding.attrs, type_of(binding.operands[0]).dtype
    rows, columns, depth = attrs["rows"], attrs["columns"], attrs["depth"]
    a, b, c = (e.values[array].to(memory_type(dtype)) for array in binding.operands)
    a, b = (x.at(e.size(start)) for x, start in zip((a, b), attrs["starts"]))
    axes = [size for axis in (*attrs["batches"], *attrs["sums"]) for size in axis]
    for position, size in enumerate(axes):
        context[position] = e.size(size)
    job = context.at(len(axes))
    finish = _epilogue(e, kernels, binding, job) if binding.blocks[1:] else e.f.symbol("null")
    e.unit.routines[runtime.POLL_PRODUCT] = None
    arguments: list[Any] = [rows.size, columns.size, depth.size]
    arguments += [a, rows.a, depth.a, b, depth.b, columns.b, c, rows.c, 0]
    arguments += [len(attrs["batches"]), len(attrs["sums"]), context, finish, job]
    arguments += [e.f.symbol(runtime.POLL_PRODUCT.name), e.state.address]
    values = [x if isinstance(x, Register) else e.size(x) for x in arguments]
    e.pass_on(e.call(I32, gemm.routine(dtype), *values))
