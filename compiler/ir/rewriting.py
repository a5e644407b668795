"""One walk over a module, in which a visitor may replace each binding. Most passes are this.

    def visit(binding):
        if binding.op is ops.positive:
            return drop_plus, Value(binding.operands[0])     # the rule, and the new results

The visitor sees a binding after its operands and its blocks have been rewritten. What it emits is
visited in turn, inherits the old binding's origin and variables, and is recorded.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..errors import CompilerError, VerifyError
from .builder import Builder
from .module import Module
from .names import settle_names
from .nodes import Atom, Binding, Block, Function, Var, type_of
from .op import value
from .record import record
from .substitute import Substitution

Visitor = Callable[[Binding], tuple[Callable[..., Any], Any] | None]
MAX_CHAIN = 100  # rewrites of the result of a rewrite


def rewrite_bindings(module: Module, visit: Visitor) -> Module:
    return rewrite_with(module, lambda builder: Rewriter(builder, visit))


def rewrite_with(module: Module, make: Callable[[Builder], Rewriter]) -> Module:
    """Walks each function with a rewriter of its own."""
    with Builder(module.functions) as builder:
        done: dict[str, Function] = {}
        while names := [name for name in builder.functions if name not in done]:  # a rule may add
            done |= {name: make(builder).function(builder.functions[name]) for name in names}
    unchanged = all(function is module.functions.get(name) for name, function in done.items())
    return module if unchanged else module.replace(functions=done)


class Rewriter:
    def __init__(self, builder: Builder, visit: Visitor) -> None:
        self.builder, self.visit = builder, visit
        self.renaming = Substitution()
        self.name = ""  # of the function

    def function(self, function: Function) -> Function:
        self.name = self.builder.function = function.name
        self.builder.definitions = {}
        body = self.block(function.body)
        if body is function.body:
            return function
        return settle_names(Function(function.name, body, function.is_kernel))

    def block(self, block: Block, chain: int = 0) -> Block:
        params = tuple(map(self.renaming.define, block.params))
        with self.builder.block() as bindings:
            self.run(block.bindings, chain)
        parts = params, tuple(bindings), self.renaming.atoms(block.results)
        return block if parts == (block.params, block.bindings, block.results) else Block(*parts)

    def run(self, bindings: Iterable[Binding], chain: int) -> None:
        builder = self.builder
        for old in bindings:
            blocks = tuple([self.block(b, chain) for b in old.blocks]) if old.blocks else ()
            binding = self.renaming.binding(old, blocks)
            outer = builder.bindings, builder.origin
            builder.bindings, builder.origin = [], binding.origin
            try:
                outcome = self.visit(binding)
            except CompilerError as error:
                raise error.at(binding.origin.stack) from None
            finally:
                produced = builder.bindings
                builder.bindings, builder.origin = outer
            if outcome is None:
                builder.append(binding)
            else:
                self.replace(old, binding, *outcome, produced, chain)

    def replace(
        self, old: Binding, binding: Binding, rule: Any, new: Any, made: list[Binding], chain: int
    ) -> None:
        atoms = [value(x).atom for x in (new if isinstance(new, (list, tuple)) else [new])]
        self.check(binding, rule, atoms, chain)
        made, atoms = inherit(binding.results, atoms, made)
        replaced = [(var, atom) for var, atom in zip(binding.results, atoms) if var is not atom]
        record(rule, self.name, [binding], made, replaced)
        self.run(made, chain + 1)
        for before, var, atom in zip(old.results, binding.results, self.renaming.atoms(atoms)):
            self.renaming.mapping.update({v: atom for v in (before, var) if v is not atom})

    def check(self, binding: Binding, rule: Any, atoms: Sequence[Atom], chain: int) -> None:
        if chain > MAX_CHAIN:
            advice = "A rule must make progress: it may not apply to what it returns for ever."
            raise VerifyError(
                f"the rule `{rule.__name__}` never stops", advice, binding.origin.stack
            )
        same = Substitution(dict(zip(binding.results, atoms)))  # a result may size a later one
        expected = [same.inside(v.type) if v.size_leaves else v.type for v in binding.results]
        if list(map(type_of, atoms)) != expected:
            got, want = (", ".join(map(str, ts)) for ts in (map(type_of, atoms), expected))
            problem = f"the rule `{rule.__name__}` replaced a value of type {want} by one of {got}"
            raise VerifyError(problem, "A rule must keep shape and dtype.", binding.origin.stack)


def inherit(
    results: Sequence[Var], atoms: list[Atom], made: list[Binding]
) -> tuple[list[Binding], list[Atom]]:
    """Lets the new bindings define the old variables, so that names and identities last."""
    defined = {var for binding in made for var in binding.results}
    heirs = {
        new: old for old, new in zip(results, atoms) if new in defined and type_of(new) == old.type
    }
    if not heirs:
        return made, atoms
    rename, renamed = Substitution(heirs), []
    for b in map(rename.binding, made):
        if any(var in heirs for var in b.results):
            mine = tuple(heirs.get(var, var) for var in b.results)
            b = Binding(mine, b.op, b.operands, b.attrs, b.blocks, b.origin, b.id)
        renamed.append(b)
    return renamed, list(rename.atoms(atoms))
