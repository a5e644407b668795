"""Dead code elimination: one backward walk keeps what a result or a check depends on.

It looks into branches, loops and kernels too. A value that a loop carries only for its own sake
is dead, although the loop reads it on every iteration.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..ir.module import Module
from ..ir.nodes import Atom, Binding, Block, Function, leaves_in
from ..ir.op import always
from ..ir.record import record
from ..ir.structured import call, carried_through, for_loop, if_, reachable, while_loop
from ..kernels.ops import COMPUTE

Keeps = Callable[[Binding], bool]
Report = Callable[[Any, Binding, Sequence[Binding]], None]


def remove_unused_binding() -> None:
    """Nothing reads it, and it cannot fail."""


def remove_unused_result() -> None:
    """Nothing reads one of the values that this branch, loop or kernel gives."""


def remove_unreachable_function() -> None:
    """The entry never calls it."""


def remove_dead(
    block: Block,
    keeps: Keeps = lambda binding: binding.op.effect(binding),
    report: Report = lambda *_: None,
) -> Block:
    """`block` without its dead bindings. `keeps` says which must run even if they are not used."""
    return _Pruner(keeps, report).block(block, range(len(block.results)))


def needed_for(results: Iterable[Atom], bindings: Sequence[Binding]) -> tuple[Binding, ...]:
    """The bindings that the results depend on, or that may raise an error, each left whole."""
    return _Pruner(always).needed(results, bindings, prunes=False)


class _Pruner:
    def __init__(self, keeps: Keeps, report: Report = lambda *_: None) -> None:
        self.keeps, self.report = keeps, report

    def must_run(self, binding: Binding) -> bool:
        inner = (b for block in binding.blocks for b in block.bindings)
        return binding.has_effect and (self.keeps(binding) or any(map(self.must_run, inner)))

    def needed(
        self, results: Iterable[Atom], bindings: Sequence[Binding], prunes: bool = True
    ) -> tuple[Binding, ...]:
        live, kept = set(leaves_in(results)), []
        for binding in reversed(bindings):
            if live.isdisjoint(binding.results) and not self.must_run(binding):
                self.report(remove_unused_binding, binding, ())
                continue
            if prunes and binding.blocks:
                binding = self.prune(binding, live)
            live.update(binding.reads)
            kept.append(binding)
        return tuple(reversed(kept))

    def block(self, block: Block, wanted: Iterable[int]) -> Block:
        results = tuple(block.results[position] for position in wanted)
        bindings = self.needed(results, block.bindings)
        same = bindings == block.bindings and len(results) == len(block.results)
        return block if same else Block(block.params, bindings, results)

    def prune(self, old: Binding, live: set) -> Binding:
        """A live binding with blocks, without its unused results."""
        used = [position for position, var in enumerate(old.results) if var in live]
        operands, attrs = old.operands, old.attrs
        if old.op is if_:
            blocks = tuple(self.block(block, used) for block in old.blocks)
        elif old.op in (for_loop, while_loop):
            used, body = self.prune_loop(old, used)
            operands, blocks = (operands[0], *(operands[1 + k] for k in used)), (body,)
        elif old.op is COMPUTE and used:
            attrs = {**attrs, "combine": tuple(attrs["combine"][k] for k in used)}
            blocks = (self.block(old.blocks[0], used),)
        else:
            return old.with_blocks(tuple(self.block(b, range(len(b.results))) for b in old.blocks))
        if len(used) == len(old.results):
            return old.with_blocks(blocks)
        results = tuple(old.results[k] for k in used)
        new = Binding(results, old.op, operands, attrs, blocks, old.origin, old.id)
        self.report(remove_unused_result, old, [new])
        return new

    def prune_loop(self, loop: Binding, used: list[int]) -> tuple[list[int], Block]:
        (body,), (carried, ends) = loop.blocks, carried_through(loop)
        index = body.params[: len(body.params) - len(carried)]  # of a `for`
        tests = len(body.results) - len(ends)  # a `while` gives its test first

        def wanted() -> list[int]:
            return [*range(tests), *(tests + k for k in used)]

        rehearsal = _Pruner(self.keeps)
        while len(used) < len(carried):
            trial = rehearsal.block(body, wanted())
            reads = Block((), trial.bindings, trial.results).reads
            more = [k for k, param in enumerate(carried) if param in reads and k not in used]
            if not more:
                break
            used = sorted(used + more)
        new = self.block(body, wanted())
        params = (*index, *(carried[k] for k in used))
        return used, new if params == new.params else Block(params, new.bindings, new.results)


def drop_unreachable(module: Module) -> Module:
    needed = reachable(module.functions, [module.entry])
    for name in module.functions.keys() - needed:
        record(remove_unreachable_function, name, module.functions[name].body.bindings)
    kept = {name: f for name, f in module.functions.items() if name in needed}
    return module if len(kept) == len(module.functions) else module.replace(functions=kept)


def eliminate_dead_code(module: Module) -> Module:
    module = drop_unreachable(module)
    can_fail = {
        name
        for name, function in module.functions.items()
        if any(b.op is not call and b.op.effect(b) for b in function.body.walk())
    }

    def keeps(binding: Binding) -> bool:
        if binding.op is not call:
            return binding.op.effect(binding)
        return not can_fail.isdisjoint(reachable(module.functions, [binding.attrs["callee"]]))

    functions = {}
    for name, function in module.functions.items():

        def report(rule: Any, old: Binding, new: Sequence[Binding], name: str = name) -> None:
            record(rule, name, [old], new)

        body = remove_dead(function.body, keeps, report)
        same = body is function.body
        functions[name] = function if same else Function(name, body, function.is_kernel)
    return drop_unreachable(module.replace(functions=functions))
