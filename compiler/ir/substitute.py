"""Replacing variables and symbols throughout a piece of IR: in operands, sizes, types and blocks.

    Substitution({x: y, Symbol("n"): 4}).block(body)

A binding that mentions nothing to replace is returned as it is. With `fresh=True` every
definition is copied instead, as inlining needs.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .builder import current
from .names import is_temporary
from .nodes import (
    Atom,
    Binding,
    Block,
    Origin,
    Var,
    atom_of_size,
    fresh_id,
    size_of_atom,
)
from .op import value
from .polynomials import Poly, Size, Symbol
from .sizes import substitute_size
from .types import Tensor, TupleType
from .value import Value


class Substitution:
    def __init__(self, mapping: Mapping[Any, Any] | None = None, fresh: bool = False) -> None:
        # Var → Atom and Symbol → Size. It grows as definitions are replaced.
        self.mapping: dict[Any, Any] = dict(mapping or {})
        self.fresh = fresh

    def atom(self, atom: Atom) -> Atom:
        if isinstance(atom, Var):
            return self.mapping.get(atom, atom)
        return atom_of_size(self.size(atom)) if isinstance(atom, Poly) else atom

    def atoms(self, atoms: Iterable[Atom]) -> tuple[Atom, ...]:
        return tuple([self.mapping.get(x, x) if type(x) is Var else self.atom(x) for x in atoms])

    def size(self, size: Size) -> Size:
        if not isinstance(size, Poly):
            return size
        found = [(leaf, self.mapping[leaf]) for leaf in size.leaves if leaf in self.mapping]
        values = {k: v if isinstance(k, Symbol) else size_of_atom(v) for k, v in found}
        return substitute_size(size, values)

    def inside(self, thing: Any) -> Any:
        """A type or an attribute, with its sizes replaced."""
        if thing is None or type(thing) is int:
            return thing
        if isinstance(thing, Poly):
            return self.size(thing)
        if isinstance(thing, Tensor):
            # A size comes out negative only behind a check that fails, or in a loop of no
            # iterations.
            sizes = (max(s, 0) if isinstance(s, int) else s for s in self.inside(thing.shape))
            return Tensor(tuple(sizes), thing.dtype, thing.weak)
        if isinstance(thing, TupleType):
            return TupleType(thing.container, self.inside(thing.fields))
        if isinstance(thing, tuple):
            return tuple.__new__(type(thing), map(self.inside, thing))
        return list(map(self.inside, thing)) if isinstance(thing, list) else thing

    def define(self, var: Var) -> Var:
        """The variable to define in place of `var`: itself, unless its type or bounds change."""
        old = type_, low, high = var.type, var.low, var.high
        if var.size_leaves or type(low) is Poly or type(high) is Poly:
            type_, low, high = self.inside(old)
        if not self.fresh and (type_, low, high) == old:
            return var
        new = Var(type_, None if self.fresh and is_temporary(var.name) else var.name, low, high)
        new.settled = var.settled and not self.fresh
        self.mapping[var] = new
        return new

    def origin(self, origin: Origin) -> Origin:
        return origin

    def binding(self, old: Binding, blocks: tuple[Block, ...] | None = None) -> Binding:
        """`old` with everything replaced, or with its blocks exchanged for `blocks`."""
        mapping = self.mapping
        same_blocks = blocks is None or blocks == old.blocks
        is_untouched = not mapping or mapping.keys().isdisjoint(old.reads.keys())
        if same_blocks and not self.fresh and is_untouched:
            return old
        operands = self.atoms(old.operands)
        attrs = {name: self.inside(item) for name, item in old.attrs.items()}
        blocks = tuple(map(self.block, old.blocks)) if blocks is None else blocks
        results = tuple(map(self.define, old.results))
        id_ = fresh_id() if self.fresh else old.id
        return Binding(results, old.op, operands, attrs, blocks, self.origin(old.origin), id_)

    def block(self, block: Block) -> Block:
        params = tuple(map(self.define, block.params))
        bindings = tuple([self.binding(binding) for binding in block.bindings])
        return Block(params, bindings, self.atoms(block.results))


def splice(
    block: Block, args: Iterable[Any], known: Mapping[Any, Any] | None = None
) -> list[Value]:
    """Emits a fresh copy of a block's bindings, with `args` for its parameters."""
    copy = Substitution(known, fresh=True)
    copy.mapping.update(zip(block.params, [value(arg).atom for arg in args], strict=True))
    builder = current()
    for binding in block.bindings:
        builder.append(copy.binding(binding))
    return list(map(Value, copy.atoms(block.results)))
