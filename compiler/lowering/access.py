"""What a piece of a kernel touches.

    x: f32[n, 64]      x[i, j + 1]  is element  64 * i + j + 1

That offset has stride 64 along `i` and 1 along `j`. Strides decide which loops merge, which one
takes vectors, and what is a matrix product.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import TypeVar

from ..ir.nodes import Binding, size_of_atom, type_of
from ..ir.polynomials import Opaque, Size, Variable, from_terms, leaves_of, linear_in, terms_of
from ..ir.sizes import in_range, recombine
from ..ir.types import Shape
from ..kernels.integers import may_divide_by_zero, may_not_fit
from ..kernels.ops import LOAD
from .loops import STORE

T = TypeVar("T")


def remembered(measure: Callable[[Binding], T]) -> Callable[[Binding], T]:
    """Keeps each answer on its binding."""
    name = sys.intern(f"{measure.__module__}.{measure.__name__}")

    @wraps(measure)
    def remembering(binding: Binding) -> T:
        if (answer := getattr(binding, name, None)) is None:
            setattr(binding, name, answer := measure(binding))
        return answer

    return remembering


@lru_cache(maxsize=1024)
def flat_offset(shape: Shape, indices: tuple[Size, ...]) -> Size:
    """The place of an element in row-major order."""
    terms: list = []
    step: Size = 1
    for extent, index in zip(reversed(shape), reversed(indices)):
        terms += terms_of(index if step == 1 else index * step)
        step = step * extent
    return recombine(from_terms(terms))


def indices_of(access: Binding) -> tuple[Size, ...]:
    """The indices of a load or a store."""
    return tuple(map(size_of_atom, access.operands[2 if access.op is STORE else 1 :]))


@remembered
def offset_of(access: Binding) -> Size:
    return flat_offset(type_of(access.operands[0]).shape, indices_of(access))


@lru_cache(maxsize=1024)
def split_offset(offset: Size, index: Variable) -> tuple[Size, Size] | None:
    """`(stride, rest)`, neither of which depends on the index, or None if it is not linear."""
    if index not in leaves_of(offset):
        return 0, offset
    parts = linear_in(offset, index)
    return None if parts is None or any(index in leaves_of(p) for p in parts) else parts


def stride_of(offset: Size, index: Variable) -> Size | None:
    parts = split_offset(offset, index)
    return None if parts is None else parts[0]


def walk(binding: Binding) -> list[Binding]:
    """The binding, and all that are nested in it."""
    found = [binding]
    for block in binding.blocks:
        found += block.walk()
    return found


def is_harmless(binding: Binding) -> bool:
    """Whether it may run where the program would not have run it: in a loop of no iterations."""
    if binding.has_effect or may_not_fit(binding):
        return False
    loads = (each for each in walk(binding) if each.op is LOAD)
    return all(all(map(_is_inside, indices_of(x), type_of(x.operands[0]).shape)) for x in loads)


def _is_inside(index: Size, extent: Size) -> bool:
    """The prover takes `k % n` to be below `n`, which holds only behind the check of `n != 0`."""
    return in_range(index, extent) and not any(may_divide_by_zero(*x) for x in divisions(index))


def divisions(size: Size) -> Iterator[tuple[Size, ...]]:
    """The dividend and the divisor of each `//` and `%` in it."""
    for monomial, _ in terms_of(size):
        for factor in monomial:
            if isinstance(factor, Opaque):
                yield from (inner for arg in factor.args for inner in divisions(arg))
                if factor.kind in ("//", "%"):
                    yield factor.args
