"""What a program is made of: flat blocks of bindings, in A-normal form.

    t0 = x @ w          a Binding: results, an op, operands and attributes
    h = np.tanh(t0)

Branches, loops and kernels are bindings too: they own nested blocks, which may read any variable
of the blocks around them. Variables are compared by identity, and a pass keeps each variable and
binding id that it does not rewrite, so the explorer can follow one through the whole pipeline.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Stack
from .cached import cached
from .polynomials import Poly, Size, Symbol, Variable, size_of
from .pytrees.trees import Leaf
from .types import BOOL, FLOAT, INT, StaticType, Tensor, TupleType, Type

if TYPE_CHECKING:
    from .op import Op


class Var(Variable):
    """A value that is defined once. `name` is a hint, until `settle_names` makes it unique."""

    __slots__ = ("settled", "size_leaves", "type")

    def __init__(
        self,
        type_: Type,
        name: str | None = None,
        low: Size | None = None,
        high: Size | None = None,
    ) -> None:
        super().__init__(name, low, high)
        self.type: Any = type_
        self.settled = False
        sizes = type_.shape if type(type_) is Tensor else (type_,)
        self.size_leaves = tuple(_collect(sizes, {})) if sizes else ()

    def __repr__(self) -> str:
        return f"{self.name or '?'}: {self.type}"


def index_var(extent: Size, name: str | None = None) -> Var:
    """The index of a loop or a kernel, which runs from 0 to `extent - 1`."""
    return Var(INT, name, 0, extent - 1)


@dataclass(frozen=True, slots=True, eq=False)
class Const(Leaf):
    """A Python number, a NumPy scalar or a static value. It tells 0.0 from -0.0, and 1 from 1.0."""

    value: Any
    type: Any

    def _key(self) -> tuple:
        return (self.type, repr(self.value) if isinstance(self.type, Tensor) else None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key() == other._key()

    def __hash__(self) -> int:
        is_number = type(self.type) is Tensor and self.value == self.value
        return hash(self.value if is_number else self.type)


def const(value: Any) -> Const:
    if isinstance(value, (np.number, np.bool_)):
        return Const(value, Tensor((), value.dtype))
    for kind, type_ in ((bool, BOOL), (int, INT), (float, FLOAT)):
        if isinstance(value, kind):
            return Const(kind(value), type_)
    return static(value)


def static(value: Any) -> Const:
    return Const(value, StaticType(value))


Atom = Var | Const | Poly  # an operand. A Poly is a Python int, computed where it is used.


def type_of(atom: Atom) -> Any:
    return INT if type(atom) is Poly else atom.type  # type: ignore[union-attr]


def atom_of_size(size: Size) -> Atom:
    if not isinstance(size, Poly):
        return Const(int(size), INT)
    return factor if isinstance(factor := size.factor, Var) else size


def size_of_atom(atom: Atom) -> Size:
    """An operand of type `int`, as a size."""
    if isinstance(atom, Const):
        return int(atom.value)
    return atom if isinstance(atom, Poly) else size_of(atom)


@dataclass(eq=False, slots=True)
class Data(Leaf):
    """The array of a `constant` binding.

    An external one belongs to the user, who may change it between calls: it is never folded, and
    `array` is read, and may be pointed at another array of the same type, for each call.
    """

    array: np.ndarray
    name: str | None = None
    external: bool = False

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Data) or self.external or other.external:
            return self is other
        a, b = self.array, other.array
        return a is b or ((a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes())

    def __hash__(self) -> int:
        return id(self) if self.external else hash((self.array.shape, self.array.dtype))


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a binding came from. The builder records it; rules never do."""

    stack: Stack = ()
    composite: str | None = None  # what the user called, such as "np.var", if it made many bindings
    adjoint_of: Binding | None = None  # the forward binding whose derivative this is part of


fresh_id = itertools.count().__next__


@dataclass(eq=False)  # never changed, but a frozen one takes three times as long to make
class Binding(Leaf):
    """`results = op(*operands, **attrs)`. Attributes may hold sizes, but no operands."""

    results: tuple[Var, ...]
    op: Op
    operands: tuple[Atom, ...]
    attrs: Mapping[str, Any]
    blocks: tuple[Block, ...] = ()
    origin: Origin = Origin()
    id: int = field(default_factory=fresh_id)

    @property
    def result(self) -> Var:
        (only,) = self.results
        return only

    def with_attrs(self, **attrs: Any) -> Binding:
        attrs = {**self.attrs, **attrs}
        return Binding(
            self.results, self.op, self.operands, attrs, self.blocks, self.origin, self.id
        )

    def with_blocks(self, blocks: tuple[Block, ...]) -> Binding:
        if blocks == self.blocks:
            return self
        return Binding(
            self.results, self.op, self.operands, self.attrs, blocks, self.origin, self.id
        )

    def with_id(self, id_: int) -> Binding:
        return Binding(
            self.results, self.op, self.operands, self.attrs, self.blocks, self.origin, id_
        )

    @cached
    def reads(self) -> dict[Var | Symbol, None]:
        """Every outer variable and symbol that it needs, in its sizes and blocks too, in order."""
        found = _collect((*self.operands, *self.attrs.values()), {})
        for result in self.results:
            for leaf in result.size_leaves:
                if leaf not in self.results:
                    found[leaf] = None
        for block in self.blocks:
            found |= block.reads
        return found

    @cached
    def uses(self) -> tuple[Var, ...]:
        """The variables among `reads`."""
        return tuple([leaf for leaf in self.reads if type(leaf) is Var])

    @cached
    def has_effect(self) -> bool:
        """Whether it must run even if nothing uses its results, because it may raise an error."""
        if not self.blocks:
            return self.op.effect(self)
        inner = [binding.has_effect for block in self.blocks for binding in block.bindings]
        return self.op.effect(self) or any(inner)

    def __repr__(self) -> str:
        return f"<{', '.join(map(repr, self.results))} = {self.op.name} #{self.id}>"


@dataclass(eq=False)  # never changed, like a binding
class Block(Leaf):
    params: tuple[Var, ...]
    bindings: tuple[Binding, ...]
    results: tuple[Atom, ...]

    @cached
    def reads(self) -> dict[Var | Symbol, None]:
        """The variables and symbols that it takes from outside, in order."""
        found = {leaf: None for param in self.params for leaf in param.size_leaves}
        for binding in self.bindings:
            found |= binding.reads
        _collect(self.results, found)
        for var in self.defined():
            if var in found:
                del found[var]
        return found

    def defined(self) -> list[Var]:
        """Its parameters and the results of its own bindings."""
        found = list(self.params)
        for binding in self.bindings:
            found += binding.results
        return found

    def walk(self) -> Iterator[Binding]:
        """Every binding, each before those that are nested in it."""
        return iter(self._at_any_depth)

    @cached
    def _at_any_depth(self) -> list[Binding]:
        found = []
        for binding in self.bindings:
            found.append(binding)
            for block in binding.blocks:
                found += block._at_any_depth
        return found


@dataclass(frozen=True, eq=False)
class Function(Leaf):
    """A named block that reads nothing from outside but the symbols in its parameters' shapes.

    Before `Legalize` it has one result, which may be a tuple.
    """

    name: str
    body: Block
    is_kernel: bool = False  # written with `@kernel`

    @property
    def params(self) -> tuple[Var, ...]:
        return self.body.params

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        leaves = (leaf for param in self.params for leaf in param.size_leaves)
        return tuple(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Symbol)))


def leaves_in(thing: Any) -> Iterable[Any]:
    """The variables and symbols in operands, types and attributes, and in the types of those."""
    return _collect((thing,), {})


_WITHOUT_LEAVES = frozenset([int, bool, str, type(None), Const])


def _collect(things: Iterable[Any], found: dict) -> dict:
    for thing in things:
        kind = type(thing)
        if kind is Var:
            for leaf in thing.size_leaves:
                found[leaf] = None
            found[thing] = None
        elif kind in _WITHOUT_LEAVES:
            pass
        elif kind is Poly:
            for leaf in thing.leaves:
                found[leaf] = None
        elif kind is Tensor:
            _collect(thing.shape, found)
        elif kind is TupleType:
            _collect(thing.fields, found)
        elif isinstance(thing, (tuple, list)):
            _collect(thing, found)
    return found
