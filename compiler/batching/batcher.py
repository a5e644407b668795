"""Emitting a block for a whole batch, by its plan. Read `Batcher.run` first."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..autodiff.functions import declare, define
from ..autodiff.steps import watch
from ..errors import CompilerError
from ..ir.builder import current
from ..ir.names import Namer, is_temporary
from ..ir.nodes import Atom, Binding, Block, Var, leaves_in, static, type_of
from ..ir.op import Op
from ..ir.polynomials import Poly, Size, symbol
from ..ir.record import record, refuse
from ..ir.structured import LOOPS, call_function, pack, put_together, unpack
from ..ir.substitute import Substitution
from ..ir.types import INT, Tensor, Type, leaf_types
from ..ir.value import Value
from ..kernels.ops import COMPUTE
from ..ops.batching import Mapped, on_the_whole_batch
from .kernels import one_more_index
from .loops import one_by_one, row
from .plan import IN_BETWEEN, TUPLES, Plan, last_uses
from .trees import Flags, batched_type, take_apart


class Batcher:
    """Knows the batch that stands for each variable which differs between the examples.

    Its steps are recorded as rewrites of `function`, if it is given one.
    """

    def __init__(self, plan: Plan, size: Size, function: str = "") -> None:
        self.plan, self.size, self.function = plan, size, function
        self.batches: dict[Var, Value] = {}
        self.callees: dict[Plan, str] = {}  # the batched functions, by name

    def run(self, block: Block) -> None:
        plan, last = self.plan, last_uses(block)
        waiting: list[Binding] = []  # neighbours share one loop over the examples

        def flush(position: int) -> None:
            if waiting:
                wanted = [x for b in waiting for x in b.results if last.get(x, -1) >= position]
                self.step(
                    for_each_example, waiting, lambda: for_each_example(self, waiting, wanted)
                )
                waiting.clear()

        for position, binding in enumerate(block.bindings):
            if plan.is_shared(binding):
                current().append(binding)
            elif binding in plan.looped:
                waiting.append(binding)
            else:
                flush(position)
                self.apply_rule(binding)
        flush(len(block.bindings))

    def apply_rule(self, old: Binding) -> None:
        is_choice = old.op is ops.if_ and self.plan.varies(old.operands[0])
        handler = both_sides if is_choice else HANDLERS.get(old.op, by_its_rule)

        def emit() -> None:
            for var, batch in zip(old.results, handler(self, old), strict=True):
                self.set(var, batch)

        shown: dict[Any, Any] = {by_its_rule: old.op.batch, _kernel: one_more_index}
        self.step(shown.get(handler, handler), [old], emit)

    def step(self, rule: Any, old: Sequence[Binding], emit: Callable[[], None]) -> None:
        try:
            with current().at(old[0].origin):
                _, made = watch(emit)
        except CompilerError as error:
            raise error.at(old[0].origin.stack) from None
        if self.function:
            results = (var for binding in old for var in binding.results if var in self.batches)
            record(rule, self.function, old, made, [(x, self.batches[x].atom) for x in results])

    def set(self, var: Var, batch: Value) -> None:
        if var in self.plan.batched:
            batch = self.widened(batch, var.type, self.plan.flags(var))
            self.batches[var] = batch.named(None if is_temporary(var.name) else var.name)

    def define(self, var: Var) -> Var:
        """The variable to define in place of `var`."""
        if var not in self.plan.batched:
            return var
        new = Var(batched_type(var.type, self.plan.flags(var), self.size))
        self.set(var, Value(new))
        return new

    def of(self, atom: Atom) -> Value:
        if isinstance(atom, Poly) and self.plan.varies(atom):  # a loop checks it for overflow

            def size(example: Value) -> list[Value]:
                return [Value(self.one_example(leaves_in(atom), example).atom(atom))]

            return one_by_one(self.size, [INT], size)[0].named("stacked")
        return self.batches.get(atom, Value(atom))  # type: ignore[arg-type]

    def mapped(self, atom: Atom) -> Mapped:
        return Mapped(self.of(atom), type_of(atom), self.size)

    def widened(self, x: Value, like: Type, flags: Flags) -> Value:
        """`x`, with a copy for each example of the flagged leaves that they still share."""
        if x.type == batched_type(like, flags, self.size):
            return x
        leaves = (
            Mapped(leaf, type_, self.size).repeated()
            if flag and isinstance(type_, Tensor)
            else leaf
            for leaf, type_, flag in zip(take_apart(x), leaf_types(like), flags)
        )
        return put_together(like, leaves)

    def fitting(self, atoms: Iterable[Atom], flags: Iterable[Flags]) -> tuple[Atom, ...]:
        return tuple(self.widened(self.of(x), type_of(x), f).atom for x, f in zip(atoms, flags))

    def block(self, block: Block, flags: Iterable[Flags]) -> Block:
        """The batched block, whose results have these flags."""
        params = tuple(map(self.define, block.params))
        with current().block() as bindings:
            self.run(block)
            results = self.fitting(block.results, flags)
        return Block(params, tuple(bindings), results)

    def one_example(self, reads: Iterable[Any], example: Value) -> Substitution:
        """Emits that example's part of each batch among `reads`. Gives what copies code onto it."""
        copy = Substitution(fresh=True)
        for var in (var for var in reads if var in self.batches):
            leaves = (
                row(x, example, type_) if isinstance(type_, Tensor) and x.ndim > type_.ndim else x
                for x, type_ in zip(take_apart(self.batches[var]), leaf_types(var.type))
            )
            copy.mapping[var] = put_together(var.type, leaves).atom
        return copy


def by_its_rule(batcher: Batcher, old: Binding) -> Sequence[Value]:
    assert old.op.batch is not None
    results = old.op.batch(old.op, *map(batcher.mapped, old.operands), **old.attrs)
    return results if old.op.has_many_results else [results]


def for_each_example(batcher: Batcher, bindings: Sequence[Binding], wanted: list[Var]) -> None:
    """What cannot take the whole batch at once runs in a loop over the examples."""
    part = Block((), tuple(bindings), tuple(wanted))
    types = [t for var in wanted for t in leaf_types(var.type)]

    def body(example: Value) -> list[Value]:
        own = batcher.one_example(part.reads, example).block(part)
        for binding in own.bindings:
            current().append(binding)
        leaves = (leaf for x in own.results for leaf in take_apart(Value(x)))
        return [leaf for leaf in leaves if isinstance(leaf.type, Tensor)]

    stacks = iter(one_by_one(batcher.size, [t for t in types if isinstance(t, Tensor)], body))
    leaves = (next(stacks) if isinstance(t, Tensor) else Value(static(t.value)) for t in types)  # type: ignore[union-attr]
    for var in wanted:
        batch = put_together(var.type, leaves)
        batcher.set(var, batch.named("stacked") if is_temporary(var.name) else batch)
    reasons = {batcher.plan.looped[binding]: binding for binding in reversed(bindings)}
    for reason in reasons.keys() - {IN_BETWEEN} if batcher.function else ():
        refuse(for_each_example, batcher.function, reason, reasons[reason])


def both_sides(batcher: Batcher, old: Binding) -> Sequence[Value]:
    """if t: a, else: b  →  np.where(t, a, b), since the examples take different sides"""
    test, size, sides = batcher.mapped(old.operands[0]), batcher.size, []
    for side in old.blocks:
        batcher.run(side)
        sides.append([take_apart(batcher.of(x)) for x in side.results])

    def chosen(type_: Type, a: Value, b: Value) -> Value:
        if not isinstance(type_, Tensor):
            return a
        return on_the_whole_batch(ops.where, test, Mapped(a, type_, size), Mapped(b, type_, size))

    return [
        put_together(var.type, map(chosen, leaf_types(var.type), a, b))
        for var, a, b in zip(old.results, *sides)
    ]


def all_in_step(batcher: Batcher, old: Binding) -> Sequence[Value]:
    """All the examples take the same side, or as many iterations, so they go through together."""
    flags = list(map(batcher.plan.flags, old.results))
    starts = batcher.fitting(old.operands[1:], flags)
    ends = [(False,), *flags] if old.op is ops.while_loop else flags
    blocks = tuple(batcher.block(block, ends) for block in old.blocks)
    results = tuple(map(batcher.define, old.results))
    parts = results, old.op, (old.operands[0], *starts), old.attrs, blocks
    current().append(Binding(*parts, old.origin, old.id))
    return list(map(Value, results))


def call_the_batched_function(batcher: Batcher, old: Binding) -> Sequence[Value]:
    """f(x)  →  f_batched(x), which is written once for each choice of batched arguments"""
    plan, f = batcher.plan.callee(old), current().functions[old.attrs["callee"]]
    if plan not in batcher.callees:
        free_name = Namer(each.name for each in f.symbols).fresh("batch")
        inner = Batcher(plan, batcher.size if isinstance(batcher.size, int) else symbol(free_name))
        inner.callees, (result,) = batcher.callees, plan.block.results
        params = [Var(batched_type(x.type, plan.flags(x), inner.size)) for x in plan.block.params]
        returns = batched_type(type_of(result), plan.flags(result), inner.size)
        name = batcher.callees[plan] = declare(f"{f.name}_batched", params, returns, f)
        inner.function = batcher.function and name
        define(name, inner.block(plan.block, [plan.flags(result)]))
    marks = {key: item for key, item in old.attrs.items() if key != "callee"}
    (new,) = call_function(batcher.callees[plan], map(batcher.of, old.operands), **marks)
    if old.result not in batcher.plan.batched:  # it reads the batch, but its result does not
        current().append(dataclasses.replace(current().bindings.pop(), results=old.results))
    return [new]


def check_every_example(batcher: Batcher, old: Binding) -> Sequence[Value]:
    """check(ok)  →  check(np.all(ok)), with the numbers of the first example that fails"""
    ok, *numbers = map(batcher.mapped, old.operands)
    passed, shown = ok.repeated(), [x.value for x in numbers]
    if any(x.is_batched for x in numbers):
        example = ops.iota(size=batcher.size)
        first = example == np.min(example, where=~passed, initial=np.iinfo(np.int64).max)
        shown = [np.sum(x.value, where=first) if x.is_batched else x.value for x in numbers]
    return ops.check(np.all(passed), *map(ops.as_size, shown), **old.attrs)


def hand_on(batcher: Batcher, old: Binding) -> Sequence[Value]:
    """A tuple or a tape holds batches just as it held single values."""
    plan = batcher.plan
    flags = plan.record_of(old) if old.op is pack else map(plan.flags, old.operands)
    operands = batcher.fitting(old.operands, flags)
    results = tuple(map(batcher.define, old.results))
    current().append(Binding(results, old.op, operands, old.attrs, (), old.origin))
    return list(map(Value, results))


def _kernel(batcher: Batcher, old: Binding) -> Sequence[Value]:
    batches = {var: batcher.batches[var] for var in old.uses if var in batcher.batches}
    return one_more_index(old, batcher.size, batches)


HANDLERS: dict[Op, Callable[[Batcher, Binding], Sequence[Value]]] = {
    **dict.fromkeys([*TUPLES, pack, unpack], hand_on),
    **dict.fromkeys([*LOOPS, ops.if_], all_in_step),
    ops.call: call_the_batched_function,
    ops.check: check_every_example,
    COMPUTE: _kernel,
}
