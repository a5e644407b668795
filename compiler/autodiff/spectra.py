"""Derivatives at repeated eigenvalues and singular values. See Note [Repeated values].

    w, v = eigh(a)               w, t0 = eigh(a);   v = undetermined(t0, is_repeated)

So whatever reads a vector that is left open gets a NaN, and never a wrong number. But a function of
the matrix, `v * f(w) @ v.T`, is smooth there: in its derivative stands `(f(x) - f(y)) / (x - y)`,
which the rules leave out as 0 / 0. Its limit is found by L'Hôpital's rule, and put back as a term
whose value is zero. That covers the second derivatives of the values, whose adjoint has this form.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, Var
from ..ir.op import emit
from ..ir.structured import branch, call, unpack
from ..ir.substitute import splice
from ..ir.value import Value
from ..ops.algorithms import decompositions as of
from ..ops.algorithms.matrices import lower_half
from .activity import downstream
from .leaves import Masked

# The ops that give the same values as each decomposition.
VALUES = {of.eigh_op: (of.eigh_op, of.eigvalsh_op), of.svd_op: (of.svd_op, of.svdvals_op)}


class Vectors(NamedTuple):
    """One result of a decomposition, as a factor of a product."""

    source: Binding
    position: int
    is_open: Value
    transposed: bool = False

    @property
    def are_columns(self) -> bool:
        return (self.position == 2) == self.transposed  # the SVD's last result has them in rows

    def oriented(self, x: Value) -> Value:
        return x.mT if self.transposed else x


class Diagonal(NamedTuple):
    """A diagonal matrix, as a factor: `entries` broadcast along an axis, to multiply or divide."""

    entries: Value
    axis: int = -2
    divides: bool = False

    def vector(self) -> Value:
        x = self.entries if self.entries.ndim < 2 else np.squeeze(self.entries, self.axis)
        return 1 / x if self.divides else x


def with_ties_handled(block: Block, inputs: Sequence[Var], are_independent: bool) -> Block:
    """`are_independent` says that no input was itself computed from another's eigenvalues."""
    if not any(binding.op in of.UNDETERMINED for binding in block.walk()):
        return block
    return _Ties(downstream(block, inputs), set(inputs if are_independent else ())).block(block)


class _Ties:
    def __init__(self, varied: set[Var], independent: set[Var]) -> None:
        self.varied, self.independent = varied, independent
        self.definitions: dict[Atom, Binding] = {}  # in the order in which they run
        self.vectors: dict[Atom, Vectors] = {}

    def block(self, block: Block) -> Block:
        builder = current()
        read = {*block.results, *(var for binding in block.bindings for var in binding.uses)}
        with builder.block() as bindings:
            for old in block.bindings:
                binding = old.with_blocks(tuple(map(self.block, old.blocks)))
                with builder.at(binding.origin):
                    if binding.op in of.UNDETERMINED and binding.operands[0] in self.varied:
                        self.guard(binding, read)
                    elif not (binding.op is ops.matmul and self.matrix_function(binding)):
                        builder.append(binding)
                self.definitions.update(dict.fromkeys(binding.results, binding))
        return Block(block.params, tuple(bindings), block.results)

    def guard(self, binding: Binding, read: set[Atom]) -> None:
        with current().block():
            flags = of.UNDETERMINED[binding.op](*map(Value, binding.results))
        guarded = [x is not None and var in read for var, x in zip(binding.results, flags)]
        results = [Var(var.type) if g else var for var, g in zip(binding.results, guarded)]
        current().append(source := dataclasses.replace(binding, results=tuple(results)))
        if any(guarded):
            for k, is_open in enumerate(of.UNDETERMINED[binding.op](*map(Value, results))):
                if guarded[k] and is_open is not None:
                    emit(of.undetermined, [binding.results[k]], [results[k], is_open])
                    self.vectors[binding.results[k]] = Vectors(source, k, is_open)

    def factors(self, x: Atom, depth: int = 4) -> list[Any]:
        """`x` as a product of `Vectors` and `Diagonal`s, with None for any other factor."""
        if x in self.vectors:
            return [self.vectors[x]]
        binding = self.definitions.get(x)
        return self.factors_of(binding, depth - 1) if binding and depth else [None]

    def factors_of(self, binding: Binding, depth: int) -> list[Any]:
        op, operands = binding.op, list(map(Value, binding.operands))
        if op is ops.matmul and all(x.ndim > 1 for x in operands):
            return [factor for x in binding.operands for factor in self.factors(x, depth)]
        if op is ops.transpose and _swaps_the_last_two(binding.attrs["axes"]):
            return [
                x._replace(transposed=not x.transposed) if isinstance(x, Vectors) else x
                for x in self.factors(binding.operands[0], depth)[::-1]
            ]
        if op is ops.where and _is_diagonal(*operands):
            return [Diagonal(operands[1])]
        if op is ops.multiply or op is ops.divide:
            for matrix, scale in (operands, operands[::-1])[: 1 if op is ops.divide else 2]:
                rest = self.factors(matrix.atom, depth)
                if all(x is not None for x in rest) and matrix.type == binding.result.type:
                    if scale.shape[-2:-1] in ((), (1,)):
                        return [*rest, Diagonal(scale, -2, op is ops.divide)]
                    if scale.shape[-1] == 1:
                        return [Diagonal(scale, -1, op is ops.divide), *rest]
        return [None]

    def leading_to(self, ends: Sequence[Atom], source: Binding) -> Block | None:
        """The code from the decomposition's values to `ends`, if all of it is in sight."""
        (a,), values, found, waiting = source.operands, [], set(), list(ends)
        while waiting:
            var = waiting.pop()
            if not isinstance(var, Var) or var not in self.varied or var in found:
                continue
            if var is a or var in self.independent:
                continue
            binding = self.definitions.get(var)
            if binding is None or binding.op in (call, unpack) or binding.blocks:
                return None
            found.add(var)
            if not any(binding.op in same for same in (*VALUES.values(), of.UNDETERMINED)):
                waiting += binding.uses
            elif (
                binding.op in VALUES[source.op]
                and binding.operands[0] is a
                and binding.attrs.get("UPLO") == source.attrs.get("UPLO")
                and var.type.ndim < len(Value(a).shape)
            ):
                values.append(var)
            else:
                return None
        between = [b for var, b in self.definitions.items() if var in found and var not in values]
        return Block(tuple(values), tuple(dict.fromkeys(between)), tuple(ends))

    def matrix_function(self, binding: Binding) -> bool:
        """Emits a product `vectors @ diagonal @ vectors.T` anew, if it is one."""
        factors = self.factors_of(binding, 4)
        left, middle, right = factors[0], factors[1:-1], factors[-1]
        if not (isinstance(left, Vectors) and isinstance(right, Vectors)):
            return False
        source = left.source
        is_sandwich = source is right.source and left.are_columns and not right.are_columns
        if not is_sandwich or source.op not in VALUES or source.attrs.get("full_matrices"):
            return False
        w = Value(source.results[source.op is of.svd_op])
        if not all(isinstance(x, Diagonal) and x.entries.ndim <= w.ndim + 1 for x in middle):
            return False
        code = self.leading_to([x.entries.atom for x in middle], source)
        if code is None or binding.result.type.shape[:-2] != w.shape[:-1]:
            return False

        def diagonal(values: list[Value]) -> Value:
            total = np.ones_like(w, binding.result.type.dtype)
            for factor, entries in zip(middle, splice(code, values)):
                total = total * factor._replace(entries=entries).vector()
            return total

        _emit_product(binding.result, left, right, w, *_with_tangent(diagonal, code.params, w))
        return True


def _swaps_the_last_two(axes: tuple[int, ...]) -> bool:
    return axes == (*range(len(axes) - 2), len(axes) - 1, len(axes) - 2)


def _is_diagonal(test: Value, entries: Value, others: Value) -> bool:
    """Whether an `np.where` is that of `np.diag` of a vector."""
    match test.definition:
        case (ops.equal, rows, columns) if test.shape == entries.shape * 2 and entries.ndim == 1:
            match rows.definition:
                case (ops.reshape, count):
                    counts = count.definition == columns.definition == (ops.iota,)
                    return counts and ops.is_filled_with(others, 0)
    return False


def _ranks(w: Value) -> Value:
    return np.broadcast_to(ops.cast(ops.iota(size=w.shape[-1]) + 1, w.dtype), w.shape)


def _with_tangent(diagonal: Any, values: Sequence[Var], w: Value) -> tuple[Value, Value]:
    """The diagonal, and its tangent as the values move apart at the rates 1, 2, 3 and so on."""
    from .staged import push, trace_call  # which prepare their blocks with this file

    tangents = [Masked(_ranks(w)) for _ in values]
    g, tangent = push(trace_call(diagonal, list(map(Value, values))), tangents)  # type: ignore[arg-type]
    return g, ops.stop_gradient(tangent)


def _emit_product(out: Var, left: Vectors, right: Vectors, w: Value, g: Value, dg: Value) -> None:
    source, ranks = left.source, _ranks(w)
    ties = of.are_equal(w) & (of.gaps(ranks) != 0)
    limits = of.over(of.gaps(dg), of.gaps(ranks), ~ties)
    # The function is smooth if it takes equal values to equal ones, with a finite derivative.
    reach = np.max(abs(w), -1, keepdims=True, initial=0)
    slack = float(np.finfo(w.dtype).eps) ** 0.5 * (abs(g) + abs(dg / ranks) * reach)
    is_smooth = np.isfinite(limits) & (abs(of.gaps(g)) <= slack[..., None])
    is_rough = np.any(ties & ~is_smooth, -1)
    limits, at_zero = np.where(is_smooth, limits, 0), None
    if source.op is of.svd_op:  # a singular value of 0 is equal to its own negative
        is_odd = np.isfinite(dg) & (abs(g) <= slack) & (left.position != right.position)
        is_rough = is_rough | of.are_zero(w) & ~is_odd
        at_zero = np.where(of.are_zero(w) & is_odd, dg / ranks, 0)

    def guarded(side: Vectors) -> Value:
        flags = is_rough[..., None] if side.position == 2 else is_rough[..., None, :]
        raw = Value(source.results[side.position])
        return side.oriented(of.undetermined(raw, side.is_open & flags))

    first, last = guarded(left), guarded(right)
    is_needed = (
        np.any(limits != 0) if at_zero is None else np.any(limits != 0) | np.any(at_zero != 0)
    )
    (term,) = branch(
        is_needed,
        lambda: [ops.cast(_left_out(left, right, limits, at_zero), out.type.dtype)],
        lambda: [ops.zeros(out.type.shape, out.type.dtype)],
    )
    emit(ops.add, [out], [first * g[..., None, :] @ last, term])


def _left_out(left: Vectors, right: Vectors, limits: Value, at_zero: Value | None) -> Value:
    """Zero, with the derivative that the rules leave out."""
    source = left.source
    results, a = [ops.stop_gradient(Value(x)) for x in source.results], Value(source.operands[0])
    first, last = (side.oriented(results[side.position]) for side in (left, right))
    change = a - ops.stop_gradient(a)
    if at_zero is None:
        half = lower_half(change if source.attrs["UPLO"] == "L" else change.mT)
        return first @ (limits * (last @ (half + half.mT) @ first)) @ last
    u, _, vh = results
    seen = u.mT @ change @ vh.mT
    within = first @ (limits * (seen + seen.mT) / 2) @ last
    if left.position == right.position:
        return within
    # Among the vectors of zeros, and outside the range, it is its derivative times the matrix.
    across, down = at_zero[..., None, :], at_zero[..., :, None]
    turning = u @ (np.where(down != 0, across, 0) * (seen - seen.mT) / 2) @ vh
    outside = (change @ vh.mT - u @ seen) * across @ vh + u @ (down * (u.mT @ change - seen @ vh))
    return within + left.oriented(turning + outside)
