"""The host's part of a run: sizes, branches, loops, calls and tapes, between the launches.

It queues commands and does not wait for them, unless a branch or a size needs a number that a
kernel has computed. A run that never waits has queued what every run at its sizes would queue, so
its commands can be replayed.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import numpy as np

from compiler.backend.failures import TOO_DEEP, Site, exception_for
from compiler.errors import CompilerError, DeviceError
from compiler.ir.interpreter import evaluate_atom, evaluate_binding, evaluate_size
from compiler.ir.module import Module
from compiler.ir.nodes import Atom, Binding, Block, Function, Var, leaves_in, type_of
from compiler.ir.op import constant
from compiler.ir.structured import barrier, bind_call, call, for_loop, if_, pack, unpack, while_loop
from compiler.ir.types import INT, TAPE
from compiler.lowering.externals import CALL_PYTHON, inputs_of, outputs_of
from compiler.lowering.grids import BLOCK_AXES, LAUNCH, MAX_BLOCKS_ALONG
from compiler.lowering.loops import COPY, EMPTY, VIEW, is_array
from compiler.ops.externals import calls, runs

from .device import Clear, Command, Copy, Launch
from .memory import Buffer, Tape, retained
from .resident import Resident

MAX_RECORDED = 20_000  # commands in one graph

Running = Generator[tuple[Function, list, dict, Binding], list, list]
Deaths = tuple[tuple[Var, ...], list[tuple[Var, ...]]]  # before the first binding, and at each


def deaths_in(block: Block, owned: Sequence[Var]) -> Deaths:
    """When each variable that a block owns is last needed. A size is never let go."""
    last = dict.fromkeys(owned, -1)
    for position, binding in enumerate(block.bindings):
        last.update((var, position) for var in binding.uses if var in last)
        last.update(dict.fromkeys(binding.results, position))
    last.update((var, len(block.bindings)) for var in leaves_in(block.results) if var in last)
    deaths: list[list[Var]] = [[] for _ in range(len(block.bindings) + 2)]
    for var, position in last.items():
        deaths[position + 1] += [var] * (var.type != INT)
    return tuple(deaths[0]), list(map(tuple, deaths[1:]))


class Run:
    def __init__(self, module: Module, resident: Resident, captured: dict[int, Buffer]) -> None:
        self.module, self.resident, self.workspace = module, resident, resident.workspace
        self.captured = captured  # the user's own arrays, by the id of their Data
        self.commands: list[Command] | None = []  # None if they cannot be replayed
        self.steps: dict[Any, Callable[[Binding, dict], Iterable[Any]]] = {
            LAUNCH: self.launch,
            EMPTY: lambda binding, env: [self.alloc(binding.result, binding, env)],
            VIEW: self.view,
            constant: self.constant,
            barrier: lambda binding, env: self.hand_on(binding.operands, env),
            pack: lambda binding, env: [Tape(self.hand_on(binding.operands, env))],
            unpack: self.unpack,
            CALL_PYTHON: self.call_python,
        }
        self.externals: runs.Run | None = None

    def call(self, function: Function, args: list, env: dict) -> list:
        """Calls are kept on a list, so that a recursion is not held to Python's own stack."""
        frames, results = [self.block(function.body, args, env)], None
        while frames:
            try:
                callee, args, env, binding = frames[-1].send(results)  # type: ignore[arg-type]
            except StopIteration as finished:
                frames.pop()
                results = finished.value
                continue
            if len(frames) > 10 * sys.getrecursionlimit():
                raise exception_for(Site(TOO_DEEP, binding.origin.stack), [])
            frames.append(self.block(callee.body, args, env))
            results = None
        return results  # type: ignore[return-value]

    def block(self, block: Block, args: list, env: dict, given: tuple[Var, ...] = ()) -> Running:
        """The block owns its arguments, and the outer variables that it is `given`."""
        env.update(zip(block.params, args, strict=True))
        if block not in self.resident.deaths:
            self.resident.deaths[block] = deaths_in(block, (*block.params, *given))
        unused, deaths = self.resident.deaths[block]
        self.drop(unused, env)
        for binding, dying in zip(block.bindings, deaths):
            if binding.op in (if_, for_loop, while_loop, call):
                results: Iterable[Any] = yield from self.control(binding, env, dying)
            elif binding.op is COPY:
                results = [self.copy(binding, env, dying)]
            else:
                results = self.steps.get(binding.op, self.scalar)(binding, env)
            env.update(zip(binding.results, results))
            self.drop(dying, env)
        results = self.hand_on(block.results, env)
        self.drop(deaths[-1], env)
        return results

    def control(self, binding: Binding, env: dict, dying: tuple[Var, ...]) -> Running:
        if binding.op is if_:
            side = binding.blocks[0 if self.number(binding.operands[0], env) else 1]
            given = tuple(var for var in dying if var not in binding.results)
            return (yield from self.block(side, [], env, given))
        values = self.hand_on(binding.operands, env)
        self.drop([x for x in dying if not any(x in b.reads for b in binding.blocks)], env)
        if binding.op is call:
            callee = self.module.functions[binding.attrs["callee"]]
            solved = bind_call(callee, binding.operands).mapping
            sizes = {symbol: evaluate_size(solved[symbol], env) for symbol in callee.symbols}
            return (yield callee, values, sizes, binding)
        (body,), (first, *carried) = binding.blocks, values
        if binding.op is for_loop:
            for i in range(first)[:: -1 if binding.attrs["reverse"] else 1]:
                carried = yield from self.block(body, [i, *carried], env)
            return carried
        while True:
            goes_on = self.read(first, np.dtype(bool))
            self.workspace.release(first)
            if not goes_on:
                return carried
            first, *carried = yield from self.block(body, carried, env)

    # Values

    def hand_on(self, atoms: Iterable[Atom], env: dict) -> list[Any]:
        return [retained(evaluate_atom(atom, env)) for atom in atoms]

    def drop(self, variables: Iterable[Var], env: dict) -> None:
        for var in variables:
            self.workspace.release(env.pop(var, None))

    def read(self, value: Any, dtype: np.dtype) -> Any:
        """A scalar as a number of the host's. For one of the device's, that means waiting."""
        if type(value) is not Buffer:
            return value
        self.commands, found = None, np.empty((), dtype)
        self.resident.download([(value.address, found)])
        return found[()]

    def number(self, leaf: Any, env: dict) -> Any:
        if not isinstance(leaf, Var):
            return env[leaf] if leaf in env else evaluate_atom(leaf, env)
        value = self.read(env[leaf], leaf.type.dtype)
        return value.item() if leaf.type.weak and isinstance(value, np.generic) else value

    def bytes_of(self, var: Var, env: dict) -> int:
        """A size is negative only behind a check that fails."""
        size = var.type.dtype.itemsize
        for extent in var.type.shape:
            size *= max(evaluate_size(extent, env), 0)
        return size

    def alloc(self, var: Var, binding: Binding, env: dict) -> Buffer:
        return self.workspace.take(self.bytes_of(var, env), binding.origin.stack)

    def queue(self, command: Command) -> None:
        self.resident.device.run(command)
        if self.commands is not None:
            self.commands.append(command)
            if len(self.commands) > MAX_RECORDED:
                self.commands = None

    # One for each op

    def scalar(self, binding: Binding, env: dict) -> Sequence[Any]:
        try:
            return evaluate_binding(binding, {x: self.number(x, env) for x in binding.reads})
        except CompilerError as error:
            raise error.at(binding.origin.stack) from None

    def constant(self, binding: Binding, env: dict) -> list[Buffer]:
        data = binding.attrs["data"]
        return [retained(self.captured[id(data)] if data.external else self.resident.array(data))]

    def view(self, binding: Binding, env: dict) -> list[Buffer]:
        base, start = (evaluate_atom(atom, env) for atom in binding.operands)
        skipped = start * binding.result.type.dtype.itemsize
        return [retained(Buffer(base.allocation, base.address + skipped))]

    def copy(self, binding: Binding, env: dict, dying: tuple[Var, ...]) -> Buffer:
        (base,) = binding.operands
        if base in dying and env[base].allocation.holders == 1:
            return retained(env[base])
        made = self.alloc(binding.result, binding, env)
        if size := self.bytes_of(binding.result, env):
            self.queue(Copy(made.address, env[base].address, size))
        return made

    def unpack(self, binding: Binding, env: dict) -> Iterable[Any]:
        """The empty tape holds zeros. Each result is defined before the next one's size is read."""
        fields = env[binding.operands[0]].fields
        if fields:
            yield from map(retained, fields)
        for var in () if fields else binding.results:
            if var.type == TAPE or not var.type.shape:
                yield (
                    Tape([])
                    if var.type == TAPE
                    else 0
                    if var.type == INT
                    else var.type.dtype.type(0)
                )
                continue
            zeros = self.alloc(var, binding, env)
            self.queue(Clear(zeros.address, zeros.allocation.size))
            yield zeros

    def call_python(self, binding: Binding, env: dict) -> list[Any]:
        """On the host: it waits for the operands, and sends the results to the device."""

        def shape_of(atom: Atom) -> tuple[int, ...]:
            return tuple(evaluate_size(n, env) for n in type_of(atom).shape)

        inputs, outputs = inputs_of(binding), outputs_of(binding)
        operands = [
            np.empty(shape_of(x), type_of(x).dtype) if is_array(x) else self.number(x, env)
            for x in inputs
        ]
        pairs = ((x, array) for x, array in zip(inputs, operands) if is_array(x) and array.size)
        self.resident.download([(env[x].address, array) for x, array in pairs])
        self.commands, self.externals = None, self.externals or runs.Run()
        given = calls.call_with(self.externals, binding, operands, map(shape_of, outputs))
        results, transfers = [], []
        for x, y in zip(outputs, given):
            array = np.require(y, x.type.dtype, ["C", "A", "E"])
            if not is_array(x):
                scalar = array.item() if x.type.weak else array[()]
                results.append(self.alloc(x, binding, env) if x.type.is_float else scalar)
            if array.size and (is_array(x) or x.type.is_float):
                transfers.append(((env[x] if is_array(x) else results[-1]).address, array))
        self.resident.device.upload(transfers)
        self.resident.download([])
        return results

    def launch(self, binding: Binding, env: dict) -> list[Buffer]:
        kernel = self.resident.program.kernels[binding]
        inputs, by_address, results, scratch = kernel.signature
        blocks = (*(evaluate_size(count, env) for count in binding.attrs["blocks"]), 1, 1)[:3]
        if min(blocks) <= 0:
            return []
        for count, axis, limit in zip(blocks, BLOCK_AXES, MAX_BLOCKS_ALONG):
            if count > limit:
                problem = f"a grid has at most {limit:,} blocks along {axis}, not {count:,}"
                raise DeviceError(problem, "Give each block more work.", binding.origin.stack)
        arguments = [
            self.address_of(leaf, env) if leaf in by_address else int(self.number(leaf, env))
            for leaf in inputs
        ]
        made = [self.alloc(result, binding, env) for result in results]
        sizes = (evaluate_size(x.copies, env) * self.bytes_of(x.array, env) for x in scratch)
        spare = [self.workspace.take(size, binding.origin.stack) for size in sizes]
        arguments += [buffer.address for buffer in (*made, *spare, self.resident.status)]
        self.queue(Launch(kernel, blocks, tuple(arguments)))
        for buffer in spare:
            self.workspace.release(buffer)
        return made

    def address_of(self, var: Any, env: dict) -> int:
        """A float that is not on the device yet is a constant of the program."""
        value = env[var]
        return (
            value if type(value) is Buffer else self.resident.scalar(value, type_of(var))
        ).address
