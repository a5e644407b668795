"""A module as Python, one binding a line.

    def loss(w: f32[4, 3], x: f32["n", 4]):
        t0 = x @ w
        h = np.tanh(t0)
        out = np.sum(h)
        return out

Before `Legalize` the text runs under NumPy and `parse` reads it back. The entry comes last.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..ir.effects import effect
from ..ir.module import Module
from ..ir.names import carried_pairs, is_index, variables
from ..ir.nodes import Atom, Binding, Block, Function, type_of
from ..ir.polynomials import Size, Symbol, leaves_of, show_size, size_of
from ..ir.pytrees.records import has_links
from ..ir.pytrees.trees import TUPLE
from ..ir.signatures import all_sizes, plan_symbols
from ..ir.sizes import floordiv
from ..ir.structured import call, make_tuple, show_field
from ..ir.types import Tensor, TupleType, Type
from .loops import LoopPrinter
from .naming import index_names
from .printer import Listing, Printer
from .spelling import Globals

FORMAT = 1
HEADER = f"# Adjoint Explorer module, format {FORMAT}"


class FunctionPrinter(Printer):
    """Adds what stands round the bindings: names, the signature, the sizes and the `return`."""

    def function(self, function: Function, is_called: bool, defaults: Sequence[Any] = ()) -> None:
        self.function_name = function.name
        self._choose_names(function)

        def size(n: Size) -> str:
            text = show_size(n, lambda x: x.name if isinstance(x, Symbol) else self.name(x))
            return text if isinstance(n, int) else f'"{text}"'

        if function.is_kernel:
            self.line(f"@{self.helper('kernel')}")
        if any(binding.op is effect for binding in function.body.bindings):
            self.line(f"@{self.helper('with_effects')}")
        params = [f"{self.define(p)}: {self.type(p.type, size)}" for p in function.params]
        for position, default in enumerate(defaults, len(params) - len(defaults)):
            params[position] += f" = {self(default)}"
        results = function.body.results if is_called else ()
        returns = ", ".join(self.type(type_of(x), size) for x in results)
        returns = returns if len(results) == 1 else f"({returns})"
        self.line(f"def {function.name}({', '.join(params)}){f' -> {returns}' * is_called}:")
        with self.indented():
            self._find_symbols(function)
            self._body(function.body)

    def _choose_names(self, function: Function) -> None:
        symbols = [symbol.name for symbol in function.symbols]
        self.names.update((symbol, self.namer.fresh(symbol.name)) for symbol in function.symbols)
        self.namer.taken.update(symbols)
        shared = dict(pair for b in function.body.walk() for pair in carried_pairs(b))
        own = [var for var in variables(function.body) if var not in shared and not is_index(var)]
        # Those who can keep their name go first, so that no renamed variable takes it.
        for var in sorted(own, key=lambda var: not var.name or var.name in self.namer.taken):
            self.names[var] = self.namer.fresh(var.name)
        self.names.update((param, self.names[result]) for param, result in shared.items())
        indices = index_names(function.body, self.namer.taken)
        self.names.update(indices.items())
        self.namer.taken.update(indices.values())

    def _find_symbols(self, function: Function) -> None:
        """Reads from the arguments' shapes each symbol that the body writes."""
        axes = [path for p in function.params for path in self._axes(self.name(p), p.type)]
        plan = plan_symbols(all_sizes(param.type for param in function.params))
        if not plan:
            return
        rehearsal = FunctionPrinter(self.globals, [], Listing())
        rehearsal.names = self.names
        rehearsal._body(function.body)
        needed: set = set(re.findall(r"\w+", "\n".join(rehearsal.out)))
        for symbol, _, offset, scale in reversed(plan):
            if self.name(symbol) in needed:
                needed.update(map(self.name, leaves_of(offset) + leaves_of(scale)))  # type: ignore[arg-type]
        for symbol, position, offset, scale in plan:
            if self.name(symbol) in needed:
                axis = Symbol(axes[position])
                text = self.size(floordiv(size_of(axis) - offset, scale))
                self.line(f"{self.name(symbol)} = {text if text == axis.name else f'int({text})'}")

    def _axes(self, path: str, type_: Type) -> Iterator[str]:
        if isinstance(type_, Tensor):
            yield from (f"{path}.shape[{axis}]" for axis in range(type_.ndim))
        elif isinstance(type_, TupleType):
            for position, item in enumerate(type_.fields):
                inner = show_field(self, [type_], path, position)
                yield from self._axes(inner, item)

    def _body(self, body: Block) -> None:
        """Tuples that are built only to be returned are written in the `return` itself."""
        kept = list(body.bindings)
        uses = Counter(
            [*body.results, *(x for b in kept if b.op is make_tuple for x in b.operands)]
        )
        folded: list[Binding] = []

        def returned(atom: Atom) -> str:
            if (
                not kept
                or kept[-1].op is not make_tuple
                or kept[-1].result is not atom
                or uses[atom] > 1
            ):
                return self.atom(atom)
            folded.append(binding := kept.pop())
            items = [returned(x) for x in reversed(binding.operands)][::-1]
            return make_tuple.show(self, (), *items, **binding.attrs)  # type: ignore[misc]

        text = ", ".join([returned(atom) for atom in reversed(body.results)][::-1])
        if any(has_links(type_of(x)) for x in body.results):
            text = f"{self.helper('linked')}({text})"
        elif folded and folded[0].attrs["container"] == TUPLE and len(folded[0].operands) > 1:
            text = text[1:-1]
        self.bindings(body, len(kept))
        for binding in folded:
            self.listing.lines[self.function_name, binding.id] = (len(self.out), len(self.out))
        self.line(f"return {text}".rstrip())


class LoweredPrinter(FunctionPrinter, LoopPrinter):
    """Nobody parses lowered code, so it is written for a reader."""

    def _body(self, body: Block) -> None:
        self.fold(body)
        self.bindings(body)
        self.line(f"return {', '.join(map(self.atom, body.results))}".rstrip())


def list_module(module: Module) -> Listing:
    functions = [f for f in module.functions.values() if f is not module.main] + [module.main]
    names = [symbol.name for f in functions for symbol in f.symbols]
    names += [str(var.name) for f in functions for var in variables(f.body)]
    globals_ = Globals(module.functions, names)
    called = {b.attrs["callee"] for f in functions for b in f.body.walk() if b.op is call}
    out, listing = [""] * 3, Listing()
    printer = FunctionPrinter if module.level == "graph" else LoweredPrinter
    for function in functions:
        out += ["", ""]
        defaults = printed_defaults(module) if function is module.main else []
        printer(globals_, out, listing).function(function, function.name in called, defaults)
    out += [f"    # then: {each.statement}" for each in module.interface.effects]
    header = HEADER if module.level == "graph" else f"# Lowered to {module.level}"
    out[:3] = [header, *globals_.imports(), ""][:3]
    listing.text, listing.constants = "\n".join(out) + "\n", globals_.constants
    return listing


def printed_defaults(module: Module) -> list[Any]:
    """The defaults of the last parameters, as far as Python's syntax allows them."""
    found: list[Any] = []
    for name in reversed(module.interface.names if module.level == "graph" else ()):
        if name not in module.interface.defaults:
            break
        found.insert(0, module.interface.defaults[name])
    return found
