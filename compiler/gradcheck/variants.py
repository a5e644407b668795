"""Copies of a module that differ in one respect, each made to answer one question of the check.

    in_float64(module)         what would it give with less round-off?
    shaken(module, rng, 1)     how much round-off is there?
    uncut(module)              what would the gradient be without `stop_gradient`?

Bindings keep their ids, so what is seen in a copy can be told of the original.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import ops
from ..ir.module import Module
from ..ir.names import settle_names
from ..ir.nodes import Atom, Binding, Block, Const, Data, Var, const
from ..ir.structured import check, while_loop
from ..ir.substitute import Substitution
from ..ir.types import BOOL, INT, Tensor
from ..odes.systems import System
from .differences import EPSILON

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
LAST_BITS = (-3, -2, -1, 1, 2, 3)  # by how many units a shaken result is off

# Ops that never round. Programs rely on that, as in `x == np.maximum(x, y)`.
EXACT = {
    *(ops.where, ops.maximum, ops.minimum, ops.absolute, ops.negative, ops.sign, ops.copysign),
    *(ops.astype, ops.floor, ops.ceil, ops.rint, ops.trunc, ops.floor_divide, ops.stop_gradient),
}


def widened(x: Any) -> Any:
    """An array or a NumPy scalar in float64, if it is in float32."""
    return x.astype(DOUBLE) if getattr(x, "dtype", None) == SINGLE else x


class _Widening(Substitution):
    def atom(self, atom: Atom) -> Atom:
        if isinstance(atom, Const) and isinstance(atom.value, np.float32):
            return const(widened(atom.value))
        return super().atom(atom)

    def inside(self, thing: Any) -> Any:
        if isinstance(thing, Tensor) and thing.dtype == SINGLE:
            thing = Tensor(thing.shape, DOUBLE, thing.weak)
        elif isinstance(thing, Data) and thing.array.dtype.newbyteorder("=") == SINGLE:
            return Data(thing.array.astype(DOUBLE), thing.name)
        elif isinstance(thing, np.dtype) and thing == SINGLE:
            return DOUBLE
        return super().inside(thing)

    def define(self, var: Var) -> Var:
        type_ = self.inside(var.type)
        if type_ != var.type:
            self.mapping[var] = Var(type_, var.name, var.low, var.high)
        return self.mapping.get(var, var)

    def binding(self, old: Binding, blocks: tuple[Block, ...] | None = None) -> Binding:
        operands, blocks = self.atoms(old.operands), tuple(map(self.block, old.blocks))
        attrs = {name: self.inside(item) for name, item in old.attrs.items()}
        if "system" in attrs:
            attrs["system"] = _precise(attrs["system"])
        results = tuple(map(self.define, old.results))
        return Binding(results, old.op, operands, attrs, blocks, old.origin, old.id)


def _precise(system: System) -> System:
    """A solver's own error is a kind of round-off: its derivatives are the exact solution's."""
    if system.base is not None:
        return _precise(system.base).tangent
    return System(in_float64(system.module), system.solver._replace(times="precise"))


def in_float64(module: Module) -> Module:
    """Every float32 becomes a float64: in parameters, constants and casts."""
    face, widen = module.interface, _Widening().inside
    interface = dataclasses.replace(face, types=widen(face.types), result=widen(face.result))
    return _with_bodies(module, lambda body: _Widening().block(body)).replace(interface=interface)


def shaken(module: Module, rng: np.random.Generator, sign: int) -> Module:
    """Each op that rounds is off by a few more bits, as it might be on another machine.

    How far the result then moves is its round-off, even where that is far above the result's own
    last bit, as in `np.log(1 + np.exp(-40))`.
    """

    def shake(binding: Binding) -> Iterable[Binding]:
        op = binding.op
        elementwise = op.kind == "elementwise" and op not in EXACT
        if not (elementwise or op in (ops.sum, ops.prod, ops.cumsum, ops.matmul)):
            return [binding]
        if not binding.result.type.is_float:
            return [binding]
        exact = Var(binding.result.type)
        factor = const(1 + sign * EPSILON * LAST_BITS[rng.integers(len(LAST_BITS))])
        error = Binding(binding.results, ops.multiply, (exact, factor), {}, (), binding.origin)
        return [dataclasses.replace(binding, results=(exact,)), error]

    return _with_bindings(module, shake)


def uncut(module: Module) -> Module:
    """Each `stop_gradient` lets the gradient through."""

    def join(binding: Binding) -> Iterable[Binding]:
        if binding.op is not ops.stop_gradient or not binding.result.type.is_float:
            return [binding]
        operands = (*binding.operands, const(1.0))
        return [dataclasses.replace(binding, op=ops.multiply, operands=operands)]

    return _with_bindings(module, join)


def bounded(module: Module, limit: int) -> Module:
    """Each `while` loop counts its iterations, and raises an error after that many."""

    def bound(loop: Binding) -> Iterable[Binding]:
        if loop.op is not while_loop:
            return [loop]
        (body,), iterations, more, ok = loop.blocks, Var(INT), Var(INT), Var(BOOL)
        counting = (
            Binding((more,), ops.add, (iterations, const(1)), {}),
            Binding((ok,), ops.less, (iterations, const(limit)), {}),
            Binding((), check, (ok,), {"error": "value", "message": "a loop does not end"}),
        )
        body = Block((*body.params, iterations), (*body.bindings, *counting), (*body.results, more))
        parts = {"results": (*loop.results, Var(INT)), "operands": (*loop.operands, const(0))}
        return [dataclasses.replace(loop, blocks=(body,), **parts)]  # type: ignore[arg-type]

    return _with_bindings(module, bound)


def bindings_of(module: Module) -> list[Binding]:
    return [binding for function in module.functions.values() for binding in function.body.walk()]


def _with_bodies(module: Module, change: Callable[[Block], Block]) -> Module:
    old = module.functions.items()
    return module.replace(
        functions={k: settle_names(dataclasses.replace(f, body=change(f.body))) for k, f in old}
    )


def _with_bindings(module: Module, change: Callable[[Binding], Iterable[Binding]]) -> Module:
    def block(old: Block) -> Block:
        inner = (b.with_blocks(tuple(map(block, b.blocks))) for b in old.bindings)
        return Block(old.params, tuple(new for b in inner for new in change(b)), old.results)

    return _with_bodies(module, block)
