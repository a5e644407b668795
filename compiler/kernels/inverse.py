"""Inverting an index map: which points of a kernel's domain read a given element?

    y[i] = sum_k x[2 * i + k] * w[k]

`x[j]` is read where `2 * i + k == j`. So for each `k`, `i = (j - k) // 2`, provided that the
division is exact and that `i` is in range. That makes the gradient of `x` a sum over `k`.
"""

from __future__ import annotations

from typing import NamedTuple

from ..ir.names import variables
from ..ir.nodes import Binding, Block, Var, index_var, size_of_atom, type_of
from ..ir.polynomials import Size, leaves_of, linear_in, size_of
from ..ir.sizes import floordiv, mod, substitute_size
from ..ir.types import Shape


class Inverse(NamedTuple):
    position: tuple[Var, ...]  # the indices of the element that is read
    solved: dict[Var, Size]  # indices of the domain, from the position and the free ones
    free: dict[Var, Size]  # the other indices of the domain, with their extents
    zeros: list[Size]  # must all be 0 for the point to read that element


def _line(gap: Size, var: Var) -> tuple[int, Size] | None:
    """A positive number and a size, such that `gap == 0` means `number * var == size`."""
    derivative, rest = linear_in(gap, var) or (None, 0)
    if not isinstance(derivative, int) or var in leaves_of(rest):
        return None
    return (derivative, -rest) if derivative > 0 else (-derivative, rest)


def invert_read(read: Binding, body: Block, extents: Shape) -> Inverse | None:
    """None if the read's indices depend on data, or are not linear in an index of the domain."""
    array, *indices = read.operands
    free = dict(zip(body.params, extents))
    from_data = set(variables(body)) - set(free)
    position = tuple(index_var(n, "ijlm"[axis % 4]) for axis, n in enumerate(type_of(array).shape))
    solved: dict[Var, Size] = {}
    zeros: list[Size] = []
    for atom, j in zip(indices, position):
        gap = substitute_size(size_of_atom(atom), solved) - size_of(j)
        unknown = [var for var in free if var in leaves_of(gap)]
        if not from_data.isdisjoint(leaves_of(gap)):
            return None
        if not unknown:
            zeros.append(gap)
            continue
        lines = {var: line for var in unknown if (line := _line(gap, var))}
        if len(lines) < len(unknown):
            return None
        # Solve for the longest axis, which leaves the shortest sum. An outer one is likely longer.
        lengths = {var: n for var in unknown if isinstance(n := free[var], int)}
        var = max(lengths, key=lengths.__getitem__) if len(lengths) == len(unknown) else unknown[0]
        derivative, rest = lines[var]
        answer = {var: floordiv(rest, derivative)}
        solved = {v: substitute_size(size, answer) for v, size in solved.items()} | answer
        zeros = [substitute_size(size, answer) for size in zeros] + [mod(rest, derivative)]
        del free[var]
    return Inverse(position, solved, free, [size for size in zeros if size != 0])
