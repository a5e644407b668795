"""Tidying a kernel's domain before it becomes loops.

    compute((1, 12), lambda i, j: x[j // 4, j % 4] * np.exp(s))
    →   e = np.exp(s);  for a < 3, b < 4:  y[0, 4 * a + b] = x[a, b] * e

Axes of one iteration go, axes that are only taken apart again are split, and what no index changes
moves out. The attribute `position` then says where each element goes in the result.
"""

from __future__ import annotations

from collections.abc import Collection

from compiler.ir.nodes import Atom, Binding, Block, Var, atom_of_size, index_var
from compiler.ir.polynomials import Size, size_of, terms_of
from compiler.ir.sizes import at_most, floordiv
from compiler.ir.structured import if_
from compiler.ir.substitute import Substitution
from compiler.kernels.ops import COMPUTE, LOAD

from ..access import divisions, flat_offset, is_harmless, offset_of
from ..costs import typical


def tidy_domains(binding: Binding) -> list[Binding]:
    """A binding with tidy domains at every depth, after what has moved out of it."""
    if not binding.blocks or "position" in binding.attrs:  # only a tidy kernel has one
        return [binding]
    if binding.op is if_:
        return [binding.with_blocks(tuple(map(_tidy_block, binding.blocks)))]
    binding = _tidy_axes(binding)
    block = _tidy_block(binding.blocks[0])
    before, *levels = sort_by_level(block, binding.attrs["shape"])
    inside = Block(block.params, tuple(each for level in levels for each in level), block.results)
    return [*before, binding.with_blocks((inside,))]


def _tidy_block(block: Block) -> Block:
    bindings = tuple([each for binding in block.bindings for each in tidy_domains(binding)])
    return block if bindings == block.bindings else Block(block.params, bindings, block.results)


def sort_by_level(block: Block, shape: tuple[Size, ...]) -> list[list[Binding]]:
    """For each `k`, the bindings that belong inside the first `k` loops and no deeper."""
    depth = {index: k + 1 for k, index in enumerate(block.params)}
    # Outside this level, a binding would run even if the domain were empty, or before a check.
    certain = max((k + 1 for k, extent in enumerate(shape) if not at_most(1, extent)), default=0)
    levels: list[list[Binding]] = [[] for _ in range(len(shape) + 1)]
    for binding in block.bindings:
        level = max([depth.get(var, 0) for var in binding.uses], default=0)
        if level < certain and not is_harmless(binding):
            level = certain
        if binding.has_effect:
            certain = level
        depth.update(dict.fromkeys(binding.results, level))
        levels[level].append(binding)
    return levels


def _tidy_axes(binding: Binding) -> Binding:
    """Splits again and again, since `j // 26` may be taken apart in turn."""
    (block,), shape = binding.blocks, binding.attrs["shape"]
    position = tuple(map(size_of, block.params)) if binding.op is COMPUTE else ()
    while True:
        divisors = _divisors(block)
        axes: list[tuple[Var, Size]] = []
        changed: dict[Var, Atom] = {}
        for index, extent in zip(block.params, shape):
            factors = [] if extent == 1 else _factors(extent, divisors.get(index, ()))
            parts = [index] if len(factors) == 1 else [index_var(n, index.name) for n in factors]
            axes += zip(parts, factors)
            if len(parts) != 1:
                changed[index] = atom_of_size(
                    flat_offset(tuple(factors), tuple(map(size_of, parts)))
                )
        if not changed:
            return binding.with_blocks((block,)).with_attrs(shape=shape, position=position)
        renaming, params = Substitution(changed), tuple(index for index, _ in axes)
        block = renaming.block(Block(params, block.bindings, block.results))
        shape, position = tuple(extent for _, extent in axes), renaming.inside(position)


def _divisors(block: Block) -> dict[object, dict[Size, None]]:
    """For each index `j`, the sizes `c` of every `j // c` and `j % c` in an offset."""
    found: dict[object, dict[Size, None]] = {}
    offsets = (offset_of(binding) for binding in block.walk() if binding.op is LOAD)
    for dividend, divisor in (pair for offset in offsets for pair in divisions(offset)):
        for term, c in terms_of(dividend):
            if len(term) == 1 and _divides(abs(c), divisor):
                found.setdefault(term[0], {})[floordiv(divisor, abs(c))] = None
    return found


def _divides(divisor: Size, size: Size) -> bool:
    quotient = floordiv(size, divisor)
    return quotient * divisor == size and at_most(0, quotient)


def _factors(extent: Size, divisors: Collection[Size]) -> list[Size]:
    """The extents of the axes that one axis splits into, outermost first."""
    if not divisors:
        return [extent]
    factors: list[Size] = []
    done: Size = 1
    for divisor in sorted(divisors, key=typical):
        if divisor not in (done, extent) and _divides(done, divisor) and _divides(divisor, extent):
            factors.insert(0, floordiv(divisor, done))
            done = divisor
    return [floordiv(extent, done), *factors]
