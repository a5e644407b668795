"""Lowered code as the loops that a student would write.

    for i in range(128):
        for j in range(32):
            total = 0.0
            for k in range(64):
                total += x[i, k] * w1[k, j]
            h[i, j] = np.maximum(total + b1[j], 0)

Arrays keep the names that they have in every other listing. Inside a kernel, a scalar without a
name of the user's is called by its role, or by a letter.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ..ir.names import Namer, variables
from ..ir.nodes import Atom, Binding, Block, Var
from ..ir.polynomials import Size
from ..kernels.evaluate import identity_of
from ..kernels.ops import COMPUTE, SCATTER, show_update, start_of
from .expressions import Expr
from .folding import Folding, is_nameless, is_scalar
from .idioms import idiomatic
from .infix import Binds, Infix
from .printer import Listing, Printer
from .spelling import Globals, Operand

_ROLES = {"sum": "total", "prod": "product", "max": "largest", "min": "smallest"}
_LETTERS = "abcduvsrz"


class LoopPrinter(Printer):
    def __init__(self, globals_: Globals, out: list[str], listing: Listing) -> None:
        super().__init__(globals_, out, listing)
        self._infix = Infix(self.name, globals_)
        self._parts: list[Binding] = []  # that the next line has in it
        self._is_in_kernel = False

    def fold(self, block: Block) -> None:
        """Comes before the outermost block is printed."""
        self._folding = Folding(block)

    def bindings(self, block: Block, stop: int | None = None) -> None:
        folded = self._folding.definitions
        own = tuple(b for b in block.bindings[:stop] if folded.keys().isdisjoint(b.results))
        super().bindings(Block(block.params, own, block.results))

    def line(self, text: str, comment: str = "") -> None:
        for part in self._parts:
            self.listing.lines[self.function_name, part.id] = (len(self.out), len(self.out))
        self._parts = []
        super().line(text, comment)

    def explain(self, forward: Binding) -> None:
        if not self._is_in_kernel:
            super().explain(forward)

    def _text(self, e: Expr) -> Operand:
        text, binds = self._infix.text(idiomatic(e))
        return Operand(text, is_loose=binds < Binds.ATOM)

    def atom(self, atom: Atom) -> Operand:
        if atom not in self._folding.definitions:
            return super().atom(atom)
        self._parts += self._folding.parts([atom])
        return self._text(self._folding.expression(atom))

    def assign(self, names: Sequence[str], atoms: Sequence[Atom]) -> None:
        """One a line, each after those that read its old value. Any that swap share a line."""
        waiting = dict(zip(names, atoms))
        reads = {
            name: set(map(self.name, self._folding.expression(x).reads())) - {name}
            for name, x in waiting.items()
        }
        while waiting:
            read = set[str]().union(*map(reads.__getitem__, waiting))
            for group in [[name] for name in waiting if name not in read] or [list(waiting)]:
                super().assign(group, [waiting.pop(name) for name in group])

    def binding(self, binding: Binding) -> None:
        is_kernel = bool(binding.op.write and binding.blocks)
        if is_kernel and not self._is_in_kernel:
            self.name_scalars(binding.blocks, (*binding.reads, *binding.results))
        outer, self._is_in_kernel = self._is_in_kernel, self._is_in_kernel or is_kernel
        if binding.op is COMPUTE:
            self._compute(binding)
        elif binding.op is SCATTER:
            self._scatter(binding)
        elif binding in self._folding.choices or (binding.op.infer and not binding.op.write):
            self._assignment(binding)
        else:
            super().binding(binding)
        self._is_in_kernel = outer

    def _assignment(self, binding: Binding) -> None:
        ends = [x for block in binding.blocks for x in block.results]
        self._parts += self._folding.parts([*binding.operands, *ends])
        left = ", ".join(map(self.name, binding.results))
        self.line(f"{left} = " * bool(left) + self._text(self._folding.applied(binding)))

    def name_scalars(self, blocks: Sequence[Block], around: Iterable[Any]) -> None:
        inner = [binding for block in blocks for binding in block.walk()]
        own = (var for block in blocks for var in variables(block))
        others = map(self.name, (*around, *own))
        namer = Namer(others)

        def fresh(hints: Iterator[str]) -> str:
            taken = (namer.taken, self.namer.taken)
            return namer.fresh(next(x for x in hints if not any(x in each for each in taken)))

        for binding in inner:
            roles = binding.attrs.get("combine") if binding.blocks else ()
            for var, role in itertools.zip_longest(binding.results, roles or ()):
                is_written = var is not None and var not in self._folding.definitions
                if is_written and is_scalar(var) and is_nameless(var):
                    stems = [_ROLES[role]] if role in _ROLES else _LETTERS
                    numbers = itertools.chain([""], itertools.count(2))
                    self.names[var] = fresh(f"{stem}{k}" for k in numbers for stem in stems)

    @contextmanager
    def _loops(self, indices: Sequence[Var], shape: Sequence[Size]) -> Iterator[None]:
        with ExitStack() as levels:
            for index, size in zip(indices, shape):
                self.line(f"for {self.name(index)} in range({self.size(size)}):")
                levels.enter_context(self.indented())
            yield

    def _start(self, result: Var, combine: str | None) -> str:
        shape, dtype = result.type.shape, result.type.dtype
        if combine and not shape:
            return self(identity_of(combine, dtype).item())
        maker, *fill = start_of(combine, dtype)
        return f"np.{maker}({', '.join(map(self, [shape, *fill, dtype]))})"

    def _compute(self, kernel: Binding) -> None:
        (body,), shape = kernel.blocks, kernel.attrs["shape"]
        parts = list(zip(kernel.results, kernel.attrs["combine"], body.results))
        for result, combine, _ in parts:
            if combine or result.type.shape:
                self.line(f"{self.name(result)} = {self._start(result, combine)}")
        position = ", ".join(map(self.name, body.params))
        with self._loops(body.params, shape):
            self.bindings(body)
            for result, combine, element in parts:
                key = f"[{position or '...'}]" if result.type.shape and not combine else ""
                self.line(show_update(self.name(result) + key, combine, self.atom(element)))

    def _scatter(self, kernel: Binding) -> None:
        (body,), name = kernel.blocks, self.name(kernel.result)
        self.line(f"{name} = np.array({self.atom(kernel.operands[0])})")
        with self._loops(body.params, kernel.attrs["shape"]):
            self.bindings(body)
            *position, element = map(self.atom, body.results)
            combine = "sum" if kernel.attrs["combine"] == "add" else None
            self.line(show_update(f"{name}[{', '.join(position) or '()'}]", combine, element))
