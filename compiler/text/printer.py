"""Bindings as lines of Python. Branches and loops are written as Python's own.

total = 0.0                          a carried value has one name, inside the loop and after
for i in range(n):
    t0 = total + x[i]
    total = t0
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..ir.names import Namer
from ..ir.nodes import Atom, Binding, Block, Const, Var, type_of
from ..ir.polynomials import Poly, Size, Symbol, is_tight, leaves_of, show_size
from ..ir.structured import call, for_loop, if_, unpack, while_loop
from ..ir.types import StaticType
from ..ops.externals import external
from .spelling import Globals, Operand, Speller


@dataclass
class Listing:
    """Lines count from 0. Each key starts with the name of the function."""

    text: str = ""
    constants: dict[str, Any] = field(default_factory=dict)
    lines: dict[tuple[str, int], tuple[int, int]] = field(default_factory=dict)  # first and last


class Printer(Speller):
    """Writes bindings, by their variables' own names unless `names` has others."""

    def __init__(self, globals_: Globals, out: list[str], listing: Listing) -> None:
        super().__init__(globals_, lambda size: show_size(size, self.name))
        self.out, self.listing = out, listing
        self.names: dict[Var | Symbol, str] = {}
        self.namer = Namer(globals_.reserved)
        self.function_name = ""
        self.depth = 0
        self._explained: Binding | None = None  # the forward binding of the latest comment

    def name(self, var: Var | Symbol) -> str:
        return self.names.get(var) or var.name or "_"

    def define(self, var: Var) -> str:
        """The name of a variable that the next line defines."""
        return self.name(var)

    def atom(self, atom: Atom) -> Operand:
        if isinstance(atom, Var):
            text = self.name(atom)
        elif isinstance(atom, Poly):
            text = self.size(atom)
        elif isinstance(atom.type, StaticType) and not isinstance(atom.value, (str, type(None))):
            text = self.static(atom.value)
        else:
            text = self(atom.value)
        loose = text.startswith("-") or (isinstance(atom, Poly) and not is_tight(atom))
        return Operand(text, isinstance(atom, Const), loose)

    def line(self, text: str, comment: str = "") -> None:
        self.out.append("    " * self.depth + text + (comment and f"  # {comment}"))

    def explain(self, forward: Binding) -> None:
        """Says whose derivative the next lines are."""
        self.line(f"# {show_binding(forward, self.names)}")

    @contextmanager
    def indented(self) -> Iterator[None]:
        self.depth += 1
        start = len(self.out)
        yield
        if len(self.out) == start:
            self.line("pass")
        self.depth -= 1

    def assign(self, names: Sequence[str], atoms: Sequence[Atom]) -> None:
        """Gives values other names. `int(...)` tells a size from a binding that computes it."""
        texts = [f"int({self.size(x)})" if isinstance(x, Poly) else self.atom(x) for x in atoms]
        if names:
            self.line(f"{', '.join(names)} = {', '.join(texts)}")

    def bindings(self, block: Block, stop: int | None = None) -> None:
        around = self._explained
        for binding in block.bindings[:stop]:
            forward = binding.origin.adjoint_of
            if forward is not None and forward is not self._explained and self.function_name:
                self.explain(forward)
            self._explained = forward or around
            first = len(self.out)
            self.binding(binding)
            self.listing.lines[self.function_name, binding.id] = (first, len(self.out) - 1)
        self._explained = around

    def binding(self, binding: Binding) -> None:
        op = binding.op
        if op.write:
            op.write(self, binding)
        elif op is if_:
            self._branch(binding)
        elif op in (for_loop, while_loop):
            self._loop(binding)
        else:
            names = [self.define(var) for var in binding.results]
            is_tuple = op is unpack or (op.has_many_results and op is not external)
            comma = "," * (len(names) == 1 and is_tuple)
            self.line(f"{', '.join(names)}{comma} = " * bool(names) + self.expression(binding))
            for block in binding.blocks:
                with self.indented():
                    self.bindings(block)

    def expression(self, binding: Binding) -> str:
        op, attrs = binding.op, binding.attrs
        operands = [self.atom(atom) for atom in binding.operands]
        if op is call:
            return f"{self._callee(binding)}({', '.join(operands)})"
        if op is unpack:
            # A size that this very line defines cannot be computed yet, so it is written as text.
            def size(n: Size) -> str:
                own = any(leaf in binding.results for leaf in leaves_of(n))
                return f'"{self.size(n)}"' if own else self.size(n)

            types = [self.type(var.type, size) for var in binding.results]
            return f"{self.helper('unpack')}({', '.join([*operands, *types])})"
        if op.show:
            return op.show(self, list(map(type_of, binding.operands)), *operands, **attrs)
        keywords = [f"{name}={self(item)}" for name, item in attrs.items()]
        return f"np.{op.name}({', '.join([*operands, *keywords])})"

    def _callee(self, binding: Binding) -> str:
        text, attrs = binding.attrs["callee"], binding.attrs
        if attrs.get("rule") is not None:
            keywords = "".join(f", {name}={self(x)}" for name, x in attrs.get("keywords", ()))
            text = f"{self.helper('with_gradient')}({text}, {attrs['rule']!r}{keywords})"
        return f"{self.helper('checkpoint')}({text})" if attrs.get("checkpoint") else text

    def _branch(self, binding: Binding) -> None:
        for header, block in zip(
            (f"if {self.atom(binding.operands[0])}:", "else:"), binding.blocks
        ):
            if header != "else:" or block.bindings or block.results:
                self.line(header)
                with self.indented():
                    self.bindings(block)
                    self.assign([self.define(var) for var in binding.results], block.results)

    def _loop(self, binding: Binding) -> None:
        (body,), (first, *start) = binding.blocks, binding.operands
        names = [self.define(var) for var in binding.results]
        if binding.op is while_loop:
            names.insert(0, self.namer.fresh("go"))
            self.assign(names, binding.operands)
            self.line(f"while {names[0]}:")
        else:
            self.assign(names, start)
            iterations = f"range({self.atom(first)})"
            iterations = f"reversed({iterations})" if binding.attrs["reverse"] else iterations
            self.line(f"for {self.define(body.params[0])} in {iterations}:")
        with self.indented():
            self.bindings(body)
            self.assign(names, body.results)


def show_binding(binding: Binding, names: dict | None = None) -> str:
    """One line. Of a branch, a loop or a kernel it gives the results and the header."""
    out: list[str] = []
    shallow = binding.with_blocks(tuple(Block(b.params, (), b.results) for b in binding.blocks))
    printer = Printer(Globals(()), out, Listing())
    printer.names = names or {}
    printer.binding(shallow)
    header = next((line for line in out if line.endswith(":")), None)
    if header is None or not binding.blocks:
        return "; ".join(line.strip() for line in out)
    results = ", ".join(map(printer.name, binding.results))
    return f"{header.strip()} " + (f"{results} = ..." if results else "...")
