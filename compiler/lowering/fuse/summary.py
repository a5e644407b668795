"""What Fuse needs to know of a kernel: what it reads, how often, and how much work it is.

    y = compute((n, m), lambda i, j: exp(x[i, j]) / s[i])

reads `x` once for each of its elements, and `s` m times for each, and costs an `exp` and a
division at each point. All these figures are estimates. They decide speed, never a result.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from ... import ops
from ...ir.nodes import Atom, Binding, Var, type_of
from ...ir.polynomials import Opaque, Poly, Size, leaves_of, terms_of
from ...kernels.ops import COMPUTE, LOAD
from ..access import remembered
from ..costs import typical

LONG_PRODUCT = 16  # from this many terms on, a matrix product goes to the tiled routine

Loop = tuple[Var, Size]  # an index and its extent


@dataclass(slots=True)
class Access:
    """One load, and the loops of its kernel around it, outermost first."""

    array: Var
    indices: tuple[Atom, ...]
    loops: tuple[Loop, ...]
    checked: bool

    @property
    def count(self) -> int:
        return volume([extent for _, extent in self.loops])

    def axis_along(self, index: Var) -> int | None:
        """The axis of the array along which the load moves as `index` grows."""
        for axis, atom in enumerate(self.indices):
            if mentions(atom, index):
                return axis
        return None


@dataclass(slots=True)
class Summary:
    accesses: list[Access] = field(default_factory=list)
    size: int = 0  # how many bindings it holds
    cost: int = 0  # of one point of its domain, leaving out the kernels nested in it
    is_costly: bool = False  # whether it divides, or calls the maths library
    inner_iterations: int = 1  # of its longest nested kernel
    nested: int = 0  # how many kernels are nested in it
    products: list[tuple[Access, Access, int]] = field(default_factory=list)  # two operands, terms

    @property
    def long_products(self) -> set[tuple[Var, Var]]:
        """Their operands. The taps of a convolution have the same two, and Schedule joins them."""
        return {(a.array, b.array) for a, b, terms in self.products if terms >= LONG_PRODUCT}


@remembered
def summarise(kernel: Binding) -> Summary:
    """For a `compute`, a `scatter` or a lone `load`."""
    summary = Summary()
    if kernel.op is LOAD:
        _visit(summary, [kernel], (), 0)
    else:
        _visit(summary, kernel.blocks[0].bindings, loops_of(kernel), len(loops_of(kernel)))
    return summary


def _visit(
    summary: Summary, bindings: Iterable[Binding], loops: tuple[Loop, ...], own: int
) -> None:
    for binding in bindings:
        summary.size += 1
        if binding.op is LOAD:
            array, checked = binding.operands[0], binding.attrs["checked"]
            assert isinstance(array, Var)
            summary.accesses.append(Access(array, binding.operands[1:], loops, checked))
        elif binding.op is COMPUTE:
            inside = loops + loops_of(binding)
            summary.nested += 1
            summary.inner_iterations = max(
                summary.inner_iterations, volume(e for _, e in inside[own:])
            )
            _visit(summary, binding.blocks[0].bindings, inside, own)
            if _sums_products(binding):
                a, b = summary.accesses[-2:]
                if _is_reused(a, b, loops) and _is_reused(b, a, loops):
                    summary.products.append((a, b, volume(binding.attrs["shape"])))
        else:
            summary.cost += binding.op.cost * (len(loops) == own)
            summary.is_costly |= binding.op.cost > 1
            for block in binding.blocks:
                _visit(summary, block.bindings, loops, own)


def _sums_products(kernel: Binding) -> bool:
    inner = [binding.op for binding in kernel.blocks[0].bindings]
    return kernel.attrs["combine"] == ("sum",) and inner == [LOAD, LOAD, ops.multiply]


def _is_reused(a: Access, b: Access, loops: tuple[Loop, ...]) -> bool:
    """Whether one element of `a` meets many of `b`: true both ways only for two matrices."""
    moving = (i for i, extent in loops if extent != 1 and b.axis_along(i) is not None)
    return any(a.axis_along(index) is None for index in moving)


@remembered
def is_map(binding: Binding) -> bool:
    """Whether it makes arrays of numbers, each element from a run of its block."""
    return (
        binding.op is COMPUTE
        and not any(binding.attrs["combine"])
        and not any(type_of(element).shape for element in binding.blocks[0].results)
    )


def loops_of(kernel: Binding) -> tuple[Loop, ...]:
    return tuple(zip(kernel.blocks[0].params, kernel.attrs["shape"]))


def mentions(index: Atom, var: Var) -> bool:
    return index is var or (isinstance(index, Poly) and var in index.leaves)


def volume(shape: Iterable[Size]) -> int:
    points = 1
    for size in shape:
        points *= size if isinstance(size, int) else typical(size)
    return points


@lru_cache(maxsize=256)
def divisions_in(size: Size) -> int:
    """How many `//`, `%`, `min` and `max` of variables it takes. With none, it has strides."""
    return sum(
        1 + sum(map(divisions_in, factor.args))
        for monomial, _ in terms_of(size)
        for factor in monomial
        if isinstance(factor, Opaque)
        and any(isinstance(leaf, Var) for arg in factor.args for leaf in leaves_of(arg))
    )
