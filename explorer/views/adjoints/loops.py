"""A gradient's kernels as the loops that a student would write.

    for i in range(2):
        for j in range(3):
            a_adjoint[i, j] = 0
            for k in range(2):
                a_adjoint[i, j] += out_adjoint[i, k] * b[j, k]

The listing has the same loops, with one operation a line. Here what is used once is written in
its place, and an element that is a sum is added up where it will stay.
"""

from __future__ import annotations

import ast
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping

from compiler.ir.nodes import Atom, Binding, Block, Var, atom_of_size
from compiler.ir.structured import for_loop, if_, while_loop
from compiler.kernels.ops import COMPUTE
from compiler.ops.shapes import alias

from .formulas import expression

PLUMBING = ("pack", "unpack", "tuple", "check", "check_python")
STARTS = {"sum": "0", "prod": "1", "max": "-np.inf", "min": "np.inf"}


def has_kernels(block: Block) -> bool:
    """Whether `as_loops` can write it, and has a loop to write."""
    ops = {binding.op for binding in block.walk()}
    return COMPUTE in ops and ops.isdisjoint((for_loop, while_loop))


def as_loops(block: Block, names: Mapping[Atom, str] | None = None) -> str:
    """The block's bindings, with `names` for some of the variables that it defines."""
    return "\n".join(_Writer(block, names or {}).block(block, 0))


class _Writer:
    def __init__(self, block: Block, names: Mapping[Atom, str]) -> None:
        blocks = [block, *(inner for binding in block.walk() for inner in binding.blocks)]
        self.uses = Counter(x for binding in block.walk() for x in binding.operands)
        self.uses.update(x for inner in blocks for x in inner.results)
        self.parts: dict[str, ast.expr] = {}  # what to write for each name
        self.places: dict[Atom, str] = {x: name for x, name in names.items() if isinstance(x, Var)}
        self.outer = {str(var.name) for var in (*block.reads, *block.defined())}
        self.kept = set(block.results)
        self.counter = itertools.count()

    def text(self, source: Binding | Atom) -> str:
        return ast.unparse(expression(source, self.parts))

    def define(self, var: Var) -> str:
        name = str(var.name)
        place = self.places.get(var) or (f"v{next(self.counter)}" if name[0] == "_" else name)
        self.parts[name] = ast.Name(place)
        return place

    def block(self, block: Block, depth: int) -> Iterator[str]:
        for binding in block.bindings:
            if binding.op is COMPUTE:
                yield from self.kernel(binding, depth)
            elif binding.op is if_:
                yield from self.branch(binding, depth)
            elif binding.op.name in PLUMBING:
                continue
            elif binding.op is alias and binding.results[0] not in self.kept:
                self.parts[str(binding.result.name)] = expression(binding.operands[0], self.parts)
            elif depth and len(binding.results) == 1 and self.uses[binding.result] == 1:
                self.parts[str(binding.result.name)] = self.inline(binding)
            else:
                right = self.text(binding)
                yield f"{', '.join(map(self.define, binding.results))} = {right}"

    def inline(self, binding: Binding) -> ast.expr:
        if binding.op.name in ("bitwise_and", "logical_and") and binding.result.type.dtype == bool:
            sides = [expression(x, self.parts) for x in binding.operands]
            tests = (x.values if isinstance(x, ast.BoolOp) else [x] for x in sides)
            return ast.BoolOp(ast.And(), [test for group in tests for test in group])
        return expression(binding, self.parts)

    def branch(self, binding: Binding, depth: int) -> Iterator[str]:
        test = expression(binding.operands[0], self.parts)
        sides = [list(self.block(side, depth + 1)) for side in binding.blocks]
        if not any(sides) and len(binding.results) == 1:
            yes, no = (expression(side.results[0], self.parts) for side in binding.blocks)
            self.parts[str(binding.result.name)] = ast.IfExp(test, yes, no)
            return
        names = ", ".join(map(self.define, binding.results))
        for head, side, lines in zip((f"if {ast.unparse(test)}:", "else:"), binding.blocks, sides):
            yield head
            yield from (
                f"    {x}" for x in (*lines, f"{names} = {', '.join(map(self.text, side.results))}")
            )

    def kernel(self, binding: Binding, depth: int) -> Iterator[str]:
        (body,), shape, combines = binding.blocks, binding.attrs["shape"], binding.attrs["combine"]
        free = (x for x in (*"ijklmpq", *(f"i{n}" for n in range(64))) if x not in self.outer)
        indices = list(itertools.islice(free, depth, depth + len(shape)))
        self.parts.update({str(p.name): ast.Name(i) for p, i in zip(body.params, indices)})
        targets = list(map(self.define, binding.results))
        for k, (element, how) in enumerate(zip(body.results, combines)):
            if how:
                yield f"{targets[k]} = {STARTS[how]}"
                continue
            targets[k] += f"[{', '.join(indices)}]"
            if self.uses[element] == 1 and any(element in b.results for b in body.bindings):
                self.places[element] = targets[k]
        lines = list(self.block(body, depth + max(len(shape), 1)))
        for target, element, how in zip(targets, body.results, combines):
            lines += _store(target, expression(element, self.parts), how)
        for level, (index, extent) in enumerate(zip(indices, shape)):
            yield f"{'    ' * level}for {index} in range({self.text(atom_of_size(extent))}):"
        yield from ("    " * len(shape) + line for line in lines)


def _store(target: str, element: ast.expr, combine: str | None) -> list[str]:
    text = ast.unparse(element)
    if combine == "sum" and isinstance(element, ast.IfExp) and ast.unparse(element.orelse) == "0.0":
        return [f"if {ast.unparse(element.test)}:", f"    {target} += {ast.unparse(element.body)}"]
    forms = {None: f"= {text}", "sum": f"+= {text}", "prod": f"*= {text}"}
    return (
        []
        if text == target
        else [f"{target} {forms.get(combine, f'= {combine}({target}, {text})')}"]
    )
