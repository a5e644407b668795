"""Python's integers never overflow, and those of a compiled loop have 64 bits.

    for k in range(1, 30):
        factorial *= k            overflows on iteration 21, which would be an error at run time

So the integers of a constant loop are tried out when compiling. If they overflow, the loop is
unrolled, and Python does that arithmetic itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from compiler.ir.builder import current
from compiler.ir.nodes import Atom, Binding, Block, Const, Var, leaves_in, size_of_atom
from compiler.ir.polynomials import Poly, size_of
from compiler.ir.structured import for_loop
from compiler.ir.types import INT
from compiler.ops.externals import is_ordered

from .known import run_now

MAX_TRIED = 200  # iterations; what grows fast enough to matter has overflowed by then


def try_integers(count: int, start: Sequence[Atom], body: Block) -> None:
    """Runs the part of a loop that computes with integers and needs no data."""
    (index, *params), functions = body.params, current().functions
    columns = list(zip(params, start, body.results))
    columns = [c for c in columns if c[0].type == INT and isinstance(c[1], Const)]
    while True:
        known, bindings = {index, *(param for param, _, _ in columns)}, []
        for binding in body.bindings:
            is_pythons = all(getattr(var.type, "weak", False) for var in binding.results)
            is_known = is_pythons and known.issuperset(binding.reads)
            if is_known and not is_ordered(binding, functions):
                bindings.append(binding)
                known.update(binding.results)
        closed = [column for column in columns if known.issuperset(leaves_in(column[2]))]
        if len(closed) == len(columns):
            break
        columns = closed
    made = (var for binding in bindings for var in binding.results)
    if any(var.type == INT for var in made) or not all(_only_counts(c[0], c[2]) for c in columns):
        params = [param for param, _, _ in columns]
        start = [first for _, first, _ in columns]
        block = Block((index, *params), tuple(bindings), tuple(end for _, _, end in columns))
        outs, iterations = tuple(Var(INT) for _ in params), Const(min(count, MAX_TRIED), INT)
        loop = Binding(outs, for_loop, (iterations, *start), {"reverse": False}, (block,))
        run_now([loop], iterations)


def _only_counts(param: Var, following: Atom) -> bool:
    return not isinstance(size_of_atom(following) - size_of(param), Poly)
