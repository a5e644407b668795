"""Rebuilding kernels, with each load of a fused array replaced by the formula for its element.

    a = compute(n, lambda i: exp(x[i]))
    b = compute(n, lambda j: a[j] * a[j] * (1 / s))

    t = 1 / s
    b = compute(n, lambda j: (e := exp(x[j])) * e * t)

As it copies, the copier reuses what it has already computed, and puts each binding in the
outermost loop that has its operands. Every rule of Fuse builds its kernels with it.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from ... import ops
from ...ir.equality import binding_key
from ...ir.names import is_temporary
from ...ir.nodes import (
    Atom,
    Binding,
    Block,
    Const,
    Origin,
    Var,
    atom_of_size,
    const,
    fresh_id,
    type_of,
)
from ...ir.op import Op
from ...ir.structured import if_
from ...ir.substitute import Substitution
from ...ir.types import INT, Shape, Tensor
from ...kernels.evaluate import COMBINE
from ...kernels.ops import COMPUTE, LOAD
from ...ops.elementwise import UFUNCS
from ...rewrite.dead_code import needed_for
from .hazards import may_run_early
from .scalars import simplified
from .summary import volume

SHORT_AXIS = 4  # elements, such as the three coordinates of a point
MANY_POINTS = 64  # fewer are not worth the longer text


@dataclass(slots=True)
class Scope:
    """A block that is being built."""

    shape: Shape | None = None  # its domain; None if nothing may leave it, as for a side of an `if`
    bindings: list[Binding] = field(default_factory=list)
    known: dict[Hashable, tuple[Atom, ...]] = field(default_factory=dict)
    checks: bool = False  # whether something in it may have raised by now

    @property
    def surely_runs(self) -> bool:
        return not self.checks and all(type(n) is int and n > 0 for n in self.shape or ())


class Copier:
    def __init__(self) -> None:
        self.scopes = [Scope()]  # the first is the block that holds the kernels
        self.producers: dict[Var, Binding] = {}  # arrays that are computed wherever they are read
        self.rows: dict[Var, tuple[int, Atom]] = {}  # array → indices to drop, and the row in hand
        self.absorbed: list[Binding] = []  # the producers that were used
        self._depths: dict[object, int] = {}
        self._definitions: dict[Atom, Binding] = {}

    def take(self) -> list[Binding]:
        """What has been emitted outside all kernels since the last call."""
        made, self.scopes[0].bindings = self.scopes[0].bindings, []
        return made

    def open(self, params: Iterable[Var], shape: Shape | None) -> None:
        self._depths.update(dict.fromkeys(params, len(self.scopes)))
        self.scopes.append(Scope(shape))

    def close(self, params: tuple[Var, ...], results: tuple[Atom, ...]) -> Block:
        """Ends the innermost block, and leaves out what its results do not need."""
        return Block(params, needed_for(results, self.scopes.pop().bindings), results)

    def splice(self, block: Block, renaming: Substitution) -> tuple[Atom, ...]:
        for binding in block.bindings:
            self.copy(binding, renaming)
        return renaming.atoms(block.results)

    def copy(self, old: Binding, renaming: Substitution) -> None:
        """Emits `old`, and tells `renaming` what stands for its results."""
        operands = renaming.atoms(old.operands)
        results = self._replace(old, operands, renaming)
        if results is None and old.blocks:
            results = self._copy_with_blocks(old, operands, renaming)
        elif results is None:
            results = self._copy_scalar(old, operands, renaming)
        for var, atom in zip(old.results, results):
            if atom is not var:
                renaming.mapping[var] = atom

    def _replace(
        self, old: Binding, operands: tuple[Atom, ...], renaming: Substitution
    ) -> Sequence[Atom] | None:
        """The results of a binding that need not be emitted as it is."""
        element: Atom | None = None
        if old.op is LOAD:
            element = None if old.attrs["checked"] else self._element(old, operands)
        elif old.op is COMPUTE:
            return self._unroll(old, renaming) if self._is_short(old) else None
        elif old.op is if_ and isinstance(operands[0], Const):
            return self.splice(old.blocks[0 if operands[0].value else 1], renaming)
        elif old.op.kind == "elementwise":
            element = simplified(old, operands, self._definitions)
            element = element and self._as(old.result.type, element, old.origin)
        return None if element is None else [element]

    def _element(self, load: Binding, operands: tuple[Atom, ...]) -> Atom | None:
        array, indices, type_ = operands[0], operands[1:], load.result.type
        if array in self.rows:
            assert isinstance(array, Var)
            depth, row = self.rows[array]
            if len(indices) == depth:
                return self._as(type_, row, load.origin)
            return self._apply(LOAD, (row, *indices[depth:]), type_, load.origin, checked=False)
        if not isinstance(array, Var) or array not in self.producers:
            return None
        if known := self._find(operands):
            return known[0]
        producer = self.producers[array]
        self.absorbed.append(producer)
        block = producer.blocks[0]
        (element,) = self.splice(block, Substitution(dict(zip(block.params, indices)), fresh=True))
        element = self._as(type_, element, producer.origin)
        if block.bindings and block.bindings[-1].op is not LOAD:
            name_after(element, array, "i")
        self.scopes[-1].known[operands] = (element,)
        return element

    def _is_short(self, kernel: Binding) -> bool:
        shape, combine = kernel.attrs["shape"], kernel.attrs["combine"]
        if not shape:
            return not any(type_of(element).shape for element in kernel.blocks[0].results)
        return (
            all(combine)
            and all(type(n) is int for n in shape)
            and 0 < volume(shape) <= SHORT_AXIS
            and not any(var.type.shape for var in kernel.results)
            and not any(inner.op is COMPUTE for inner in kernel.blocks[0].walk())
            and volume(n for scope in self.scopes for n in scope.shape or ()) >= MANY_POINTS
        )

    def _unroll(self, kernel: Binding, renaming: Substitution) -> list[Atom]:
        """sum(3, f)  →  0 + f(0) + f(1) + f(2), so that the loop around it can be the vector's."""
        block, hows = kernel.blocks[0], kernel.attrs["combine"]
        outer = {leaf: renaming.mapping[leaf] for leaf in block.reads if leaf in renaming.mapping}
        # Only the 0 of a sum changes anything: it makes -0.0 into 0.0, as NumPy's does.
        totals: list[Atom | None] = [
            const(var.type.dtype.type(0)) if how == "sum" and var.type.is_float else None
            for how, var in zip(hows, kernel.results)
        ]
        for point in itertools.product(*map(range, kernel.attrs["shape"])):
            indices = dict(zip(block.params, map(atom_of_size, point)))
            elements = self.splice(block, Substitution(outer | indices, fresh=True))
            for k, (how, var, total) in enumerate(zip(hows, kernel.results, totals)):
                term = self._as(var.type, elements[k], kernel.origin)
                if total is not None:
                    term = self._apply(UFUNCS[COMBINE[how]], (total, term), var.type, kernel.origin)
                totals[k] = term
        return [total for total in totals if total is not None]

    def _as(self, type_: Tensor, atom: Atom, origin: Origin) -> Atom:
        """A Python number that was stored in an array comes back with that array's dtype."""
        if type_of(atom) == type_:
            return atom
        return self._apply(ops.astype, (atom,), type_, origin, dtype=type_.dtype, weak=type_.weak)

    def _apply(
        self, op: Op, operands: tuple[Atom, ...], type_: Tensor, origin: Origin, **attrs: object
    ) -> Atom:
        binding, renaming = Binding((Var(type_),), op, operands, attrs, (), origin), Substitution()
        self.copy(binding, renaming)
        return renaming.atom(binding.result)

    def _copy_scalar(
        self, old: Binding, operands: tuple[Atom, ...], renaming: Substitution
    ) -> tuple[Atom, ...]:
        key = (old.op, operands, *old.attrs.values())
        if (known := self._find(key)) is not None:
            return known
        new = _rebuild(old, operands, (), renaming)
        self._place(new, key)
        return new.results

    def _copy_with_blocks(
        self, old: Binding, operands: tuple[Atom, ...], renaming: Substitution
    ) -> tuple[Atom, ...]:
        shape = renaming.inside(old.attrs.get("shape"))
        blocks = tuple([self._copy_block(block, shape, renaming) for block in old.blocks])
        new = _rebuild(old, operands, blocks, renaming)
        # Whole arrays have been through CSE, but the totals that a lowering adds have not.
        is_new = len(self.scopes) > 1 or not any(var.type.shape for var in new.results)
        key = binding_key(new) if is_new else new
        if known := self._find(key):
            return known
        self._place(new, key)
        return new.results

    def _copy_block(self, old: Block, shape: Shape | None, renaming: Substitution) -> Block:
        params = tuple(map(renaming.define, old.params))
        for param, extent in zip(old.params, shape or ()):
            if extent == 1:
                renaming.mapping[param] = Const(0, INT)
        self.open(params, shape)
        new = self.close(params, self.splice(old, renaming))
        same = (new.params, new.bindings, new.results) == (old.params, old.bindings, old.results)
        return old if same else new

    def _find(self, key: Hashable) -> tuple[Atom, ...] | None:
        for scope in self.scopes:
            if (known := scope.known.get(key)) is not None:
                return known
        return None

    def _place(self, binding: Binding, key: Hashable) -> None:
        depth = len(self.scopes) - 1
        if binding.has_effect:
            for scope in self.scopes:
                scope.checks = True
        else:
            lowest = max([self._depths.get(leaf, 0) for leaf in binding.reads], default=0)
            while depth > lowest and self._may_leave(self.scopes[depth], binding):
                depth -= 1
        self.scopes[depth].bindings.append(binding)
        self.scopes[depth].known[key] = binding.results
        for var in binding.results:
            self._depths[var], self._definitions[var] = depth, binding

    @staticmethod
    def _may_leave(scope: Scope, binding: Binding) -> bool:
        return scope.shape is not None and (scope.surely_runs or may_run_early(binding))


def _rebuild(
    old: Binding, operands: tuple[Atom, ...], blocks: tuple[Block, ...], renaming: Substitution
) -> Binding:
    attrs = old.attrs
    if "shape" in attrs:
        attrs = {**attrs, "shape": renaming.inside(attrs["shape"])}
    results = tuple(map(renaming.define, old.results))
    if (results, operands, blocks, attrs) == (old.results, old.operands, old.blocks, old.attrs):
        return old
    id_ = fresh_id() if renaming.fresh else old.id
    return Binding(results, old.op, operands, attrs, blocks, old.origin, id_)


def name_after(part: Atom, array: Var, suffix: str) -> None:
    """Lets the user's name live on in the piece of the array that is left: `h` → `h_i`."""
    if isinstance(part, Var) and part.name is None and not is_temporary(array.name):
        part.name = f"{array.name}_{suffix}"
