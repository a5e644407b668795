"""Expressions: bindings put back together as trees, which is how people read them.

    t0 = x @ w                       Expr(tanh, [Expr(matmul, [x, w])])
    h = np.tanh(t0)

Equal trees compare equal. Whoever builds one keeps it below a few dozen nodes, so every walk here
may recurse.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..ir.nodes import Atom, Const, Var, atom_of_size, const, leaves_in, type_of
from ..ir.op import Op
from ..ir.polynomials import Size, Symbol, size_of
from ..ir.sizes import product
from ..ir.types import INT

LARGEST = 40  # operations in one expression


class Expr:
    """An op on other expressions, or a leaf, which has an `atom` and no `op`.

    A string for `op` names a function that is not a primitive, such as "np.mean".
    """

    __slots__ = ("_hash", "atom", "attrs", "op", "operands", "size", "type")

    def __init__(
        self,
        op: Op | str | None,
        operands: tuple[Expr, ...],
        attrs: Mapping[str, Any],
        type_: Any,
        atom: Any = None,
    ) -> None:
        self.op, self.operands, self.attrs, self.type, self.atom = op, operands, attrs, type_, atom
        self.size: int = (op is not None) + sum([x.size for x in operands])
        self._hash = hash((op, operands, atom))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Expr) or self._hash != other._hash:
            return self is other
        mine = self.op, self.atom, self.operands, self.attrs, self.type
        return mine == (other.op, other.atom, other.operands, other.attrs, other.type)

    def __repr__(self) -> str:
        return repr(self.atom) if self.op is None else f"{self.op}{list(self.operands)}"

    @property
    def shape(self) -> tuple:
        return getattr(self.type, "shape", ())

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def constant(self) -> Any:
        """The number that it is, or None."""
        is_number = isinstance(self.atom, Const) and hasattr(self.type, "dtype")
        return self.atom.value if is_number else None

    @property
    def definition(self) -> tuple[Any, ...]:
        """`(op, *operands)`, to `match` on."""
        return (self.op, *self.operands)

    def over(self, operands: tuple[Expr, ...]) -> Expr:
        """The same op on other operands, of the same types."""
        same = all(a is b for a, b in zip(operands, self.operands))
        return self if same else Expr(self.op, operands, self.attrs, self.type)

    def walk(self) -> Iterator[Expr]:
        """Every node, each before its operands."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.operands)

    def reads(self) -> dict[Var | Symbol, None]:
        """The variables and symbols that its text names, in order."""
        things = [x for node in self.walk() for x in (node.atom, *node._sizes())]
        found = dict.fromkeys(x for x in things if type(x) is Var)
        return found | dict.fromkeys(leaves_in([x for x in things if type(x) is not Var]))

    def _sizes(self) -> Iterable[Any]:
        if "key" in self.attrs:  # a slice may be counted from the end of its axis
            return (self.attrs["key"], self.operands[0].shape)
        return () if self.op == SIZE and self.operands else self.attrs.values()

    def replaced(self, change: Callable[[Expr], Expr | None]) -> Expr:
        """With each outermost part for which `change` gives something exchanged for that."""
        found = change(self)
        return found or self.over(tuple([x.replaced(change) for x in self.operands]))

    def pruned(self, depth: int) -> Expr:
        """With an ellipsis for whatever lies deeper."""
        if self.size == 0 or (self.size == 1 and (len(self.operands) == 1 or not self.ndim)):
            return self
        if depth == 0:
            return Expr(ELLIPSIS, (), {}, self.type)
        return self.over(tuple([x.pruned(depth - 1) for x in self.operands]))


COPY, ELLIPSIS, SIZE = "copy", "…", "size"


def leaf(atom: Atom) -> Expr:
    return Expr(None, (), {}, type_of(atom), atom)


def size_leaf(size: Size) -> Expr:
    return leaf(atom_of_size(size))


def variable_or_symbol(x: Var | Symbol) -> Expr:
    return leaf(x) if isinstance(x, Var) else size_leaf(size_of(x))


def size_along(x: Expr, axes: tuple[int, ...]) -> Expr:
    """`x.shape[0]` or `x.size`. Where there is no need to run it, it is written as its `count`."""
    return Expr(SIZE, (x,), {"axes": axes, "count": product(x.shape[k] for k in axes)}, INT)


def number(x: Any) -> Expr:
    return leaf(const(x))


def apply(op: Op, *operands: Expr, **attrs: Any) -> Expr:
    """The op on these operands, with the type that its rule gives."""
    assert op.infer is not None
    return Expr(op, operands, attrs, op.infer(*[x.type for x in operands], **attrs))
