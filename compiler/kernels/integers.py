"""What can go wrong with the Python ints in a kernel, which checks nothing about them as it runs.

    compute(n, lambda i: (i * i + 7) % m)        `i * i + 7` is at most  n * n + 7

They have 64 bits. So one test of `n`, before the kernel, stands for one of each step at each index.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..ir.nodes import Atom, Binding, Block, Var, size_of_atom, type_of
from ..ir.polynomials import (
    MAX_SYMBOL,
    Factor,
    Opaque,
    Poly,
    Size,
    Symbol,
    leaves_of,
    size_of,
    terms_of,
)
from ..ir.sizes import at_most, maximum, mod, substitute_size
from ..ir.structured import if_
from ..ir.types import INT
from .ops import LOAD

LIMIT = 1 << 62  # also the bound that stands for "any int at all"
MAX_TERMS = 16


def bound_of_power(a: Size, b: Size) -> Size:
    if a in (0, 1):
        return 1
    if not isinstance(b, int) or b > 62:
        return LIMIT
    return _capped(a * bound_of_power(a, b - 1)) if b else 1


def may_not_fit(binding: Binding) -> bool:
    """Whether it is arithmetic on Python ints that raises an error if it runs outside a kernel."""
    return (binding.op.on_ints.grows or _is_shift(binding)) and binding.result.type == INT


def _is_shift(binding: Binding) -> bool:
    """A negative count is an error."""
    return binding.op.name.endswith("_shift")


def may_divide_by_zero(a: Size, b: Size) -> bool:
    """`(i + 1) % n` cannot, if `n == 0` would leave the index `i` no value to take."""
    extents = (x.high + 1 for x in leaves_of(a) if isinstance(x, Var) and x.high is not None)
    if isinstance(b, Poly) and at_most(0, b):
        return not (at_most(1, b) or any(at_most(n, b) or mod(n, b) == 0 for n in extents))
    return not (at_most(1, b) or at_most(b, -1))


def bounds_to_test(body: Block) -> list[Size] | None:
    """The sizes that must be below `LIMIT`, or None if only a test of each step will do.

    The kernels that are nested in `body` answer for themselves.
    """
    bounds = _Bounds()
    bounds.block(body)
    if LIMIT in bounds.steps:
        return None
    return [bound for bound in bounds.steps if _can_reach_the_limit(bound)]


def _can_reach_the_limit(bound: Size) -> bool:
    largest = {x: MAX_SYMBOL if isinstance(x, Symbol) else LIMIT for x in leaves_of(bound)}
    return at_most(LIMIT, substitute_size(bound, largest))


def _capped(bound: Size) -> Size:
    terms = terms_of(bound)
    return bound if len(terms) <= MAX_TERMS and all(c < LIMIT for _, c in terms) else LIMIT


class _Bounds:
    def __init__(self) -> None:
        self.of_variable: dict[Var, Size] = {}
        self.steps: dict[Size, None] = {}  # the bound of each step that might not fit

    def step(self, bound: Size) -> Size:
        self.steps[bound := _capped(bound)] = None
        return bound

    def block(self, block: Block) -> list[Size]:
        for binding in block.bindings:
            self.of_variable.update(zip(binding.results, self.binding(binding)))
        return self.atoms(block.results)

    def binding(self, binding: Binding) -> list[Size]:
        name, (_, bound, grows, _) = binding.op.name, binding.op.on_ints
        if binding.op is if_:
            return [_capped(a + b) for a, b in zip(*map(self.block, binding.blocks))]
        if binding.op is LOAD:  # an index that wraps is out of range, unless it is then divided
            for index in binding.operands[1:]:
                self.size(size_of_atom(index))
            return [LIMIT]
        operands = self.atoms(binding.operands)
        if binding.blocks or binding.result.type != INT:
            return [LIMIT] * len(binding.results)
        if _is_shift(binding) and not at_most(0, size_of_atom(binding.operands[1])):
            return [self.step(LIMIT)]
        if bound:
            return [self.step(bound(*operands)) if grows else _capped(bound(*operands))]
        if name == "astype" and type_of(binding.operands[0]).dtype == "uint64":
            return [self.step(LIMIT)]
        if name == "astype":
            return operands
        return [LIMIT]

    def atoms(self, atoms: Iterable[Atom]) -> list[Size]:
        return [self.atom(atom) for atom in atoms]

    def atom(self, atom: Atom) -> Size:
        type_ = type_of(atom)
        if type_ == INT:
            return self.computed(size_of_atom(atom))
        return {"b": 1, "f": LIMIT}.get(type_.dtype.kind, _capped(256**type_.dtype.itemsize))

    def computed(self, size: Size) -> Size:
        """Like `size`, where the value itself matters."""
        fits = size.factor is not None if isinstance(size, Poly) else -(2**63) <= size < 2**63
        return self.size(size) if fits else self.step(self.size(size))

    def size(self, size: Size) -> Size:
        total: Size = 0
        for monomial, coefficient in terms_of(size):
            term: Size = abs(coefficient)
            for factor in monomial:
                term = _capped(term * self.factor(factor))
            total = total + term
        return _capped(total)

    def factor(self, factor: Factor) -> Size:
        if isinstance(factor, Opaque):
            first, *others = [self.computed(arg) for arg in factor.args]
            return {"//": first, "%": others[0]}.get(factor.kind, sum(others, first))
        if isinstance(factor, Symbol):
            return size_of(factor)
        if factor in self.of_variable:
            return self.of_variable[factor]
        if factor.low == 0 and factor.high is not None:
            return self.size(factor.high + 1)
        return maximum(size_of(factor), -size_of(factor))
