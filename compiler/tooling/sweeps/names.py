"""What one statement calls its values and their derivatives.

    h = tanh(h @ w)          w_adjoint = h_old.T @ ⟦h @ w⟧_adjoint

A value has the user's name, or else is called by what it computes. Where a statement knows two
values by one name, the earlier is the old one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from compiler.ir.nodes import Atom, Binding, Var
from compiler.text.expressions import Expr, leaf
from compiler.text.formulas import Formula
from compiler.text.statements import WIDTH
from compiler.tooling.text.words import Words


class Names:
    def __init__(self, words: Words, noun: str, bindings: Iterable[Binding] = ()) -> None:
        self.words, self.noun = words, noun
        self.renamed: dict[Any, str] = {}
        self._found: dict[Any, str] = {}
        holders: dict[str, list[Var]] = defaultdict(list)
        for var in dict.fromkeys(x for b in bindings for x in (*b.uses, *b.results)):
            if var in words.statements and words.is_named(var):
                holders[words.name(var)].append(var)
        for name, alike in holders.items():
            for age, var in enumerate(reversed(alike[:-1]), 1):
                self.renamed[var] = f"{name}_old{age if age > 1 else ''}"

    def __call__(self, thing: Any) -> str:
        """Of an operand or a symbol."""
        if thing not in self._found:
            self._found[thing] = self._find(thing)
        return self._found[thing]

    def _find(self, thing: Any) -> str:
        if not isinstance(thing, Var):
            return self.words.atoms([thing]) if isinstance(thing, Atom) else str(thing.name)
        if thing not in self.words.statements:
            return str(thing.name)
        if thing in self.renamed or self.words.is_named(thing) or not self.renamed:
            return self.renamed.get(thing) or self.words.name(thing)
        computes = self.words.statements[thing].expression(thing)
        if self.renamed.keys().isdisjoint(computes.reads):
            return self.words.name(thing)
        return computes.renamed(self.renamed.get).cut(WIDTH)

    def operation(self, binding: Binding) -> str:
        is_aged = not binding.blocks and any(self(x) != self.words.name(x) for x in binding.uses)
        found = is_aged and self.words.statements[binding.id].operation(binding)
        return found.renamed(self).text if found else self.words.operation(binding)

    def derivative(self, thing: Any) -> str:
        return derivative_name(self(thing), self.noun)

    def equation(self, left: str, right: Expr) -> Formula:
        return Formula(right, self, (leaf(Var(right.type, left)),))


def derivative_name(name: str, noun: str) -> str:
    """`h_adjoint` or `⟦x @ w⟧_adjoint`, either of which the page writes under a bar."""
    plain = name.replace("⟦", "(").replace("⟧", ")")
    return f"{name if name.isidentifier() else f'⟦{plain}⟧'}_{noun}"


def masked_name(name: str) -> str:
    return f"{name}_masked" if name.isidentifier() else "masked_factor"
