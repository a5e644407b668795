"""The parameters that a `@function` gets, from the arguments of a call and what its body reads.

    f(x[1:], 3, np.tanh)      →      def f(x: f64["size"], k: int, w: f64[4, 4])

The size and the integer became parameters, the function `np.tanh` was built in, and `w` is an
array that the body read from the function around it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import ArgumentError, UnsupportedError
from compiler.ir.nodes import Block, Function, Var, leaves_in, static, type_of
from compiler.ir.op import value
from compiler.ir.polynomials import Poly, Symbol, size_of, symbol
from compiler.ir.pytrees.trees import tree_leaves, tree_map, tree_refill
from compiler.ir.signatures import all_sizes, solve_symbols
from compiler.ir.structured import bind_call, from_tree
from compiler.ir.substitute import Substitution
from compiler.ir.types import (
    FLOAT,
    INT,
    StaticType,
    Tensor,
    Type,
    leaf_types,
    tree_of_type,
    type_of_tree,
)
from compiler.ir.value import Value

from ..arrays import inputs
from ..arrays.arrays import Staged
from ..arrays.mixed import mixed
from ..arrays.outside import reference
from ..arrays.promotion import forbid_variant, variant_of
from ..control.joins import convert
from ..state.slots import force
from ..state.state import capture_state
from .parameters import EMPTY, Parameter
from .scopes import unpack_argument

PLAIN = (str, bool, int, type(None))


class Arguments:
    def __init__(self, parameters: Sequence[Parameter], exact: bool, keep_all: bool) -> None:
        """With `exact`, integers are constants and sizes stay in the caller's terms."""
        self.parameters, self.exact = parameters, exact
        for missing in (p.name for p in parameters if p.value is EMPTY):
            raise ArgumentError(f"the argument `{missing}` is missing")
        self.given = list(map(self._given, parameters))
        self.values = [tree_map(force, x) for x in self.given]
        capture_state().met_unordered |= any(map(inputs.is_unordered, tree_leaves(self.values)))
        self.is_general = False  # whether being exact would make a difference
        self.objects: list[Any] = []  # that are built in, and are None in the types
        self.sizes: dict[Poly, Poly] = {}
        self.types = [self._type(p, x) for p, x in zip(parameters, self.values)]
        self.passed = [
            position
            for position, type_ in enumerate(self.types)
            if keep_all or any(isinstance(leaf, Tensor) for leaf in leaf_types(type_))
        ]

    @staticmethod
    def _given(parameter: Parameter) -> Any:
        is_default = parameter.value is parameter.default and not isinstance(parameter.value, PLAIN)
        return reference(parameter.value, parameter.name).force() if is_default else parameter.value

    def _type(self, parameter: Parameter, x: Any) -> Type:
        if parameter.annotation is None or x is None:
            return type_of_tree(x, self._leaf_type)
        declared, given = list(leaf_types(parameter.annotation)), list(tree_leaves(x))
        found = [value(leaf).type for leaf in given]
        fits = len(found) == len(declared) and all(
            a.ndim == b.ndim and (a.dtype == b.dtype or a.weak)  # type: ignore[union-attr]
            for a, b in zip(found, declared)
        )
        if not fits:
            shown = type_of_tree(tree_refill(x, found))
            problem = f"`{parameter.name}` is annotated as {parameter.annotation}, but gets {shown}"
            raise ArgumentError(problem, "Convert the argument, or change the annotation.")
        return type_of_tree(tree_refill(x, declared))

    def _leaf_type(self, x: Any) -> Type:
        if type(x) is int and not self.exact and abs(x) < 2**63:
            self.is_general = True
            return INT
        if type(x) is not float and not isinstance(x, (Staged, np.number, np.bool_)):
            self.objects += [] if type(x) in PLAIN else [x]
            return StaticType(x if type(x) in PLAIN else None)
        type_ = value(x).type
        return Tensor(tuple(map(self._size, type_.shape)), type_.dtype, type_.weak)

    def _size(self, size: Any) -> Any:
        if self.exact or isinstance(size, int) or isinstance(size.factor, Symbol):
            return size
        if size not in self.sizes:
            self.sizes[size] = symbol(capture_state().symbols.fresh("size"))
            self.is_general = True
        return self.sizes[size]

    def avoid_outer_symbols(self) -> None:
        """A closure may mention the caller's `n`, so its own `n` is renamed unless they agree."""
        staged = tree_map(lambda x: value(x).type if isinstance(x, Staged) else None, self.values)
        given = all_sizes(leaf for leaf in tree_leaves(staged) if leaf)
        if any(p.annotation for p in self.parameters):
            solved = solve_symbols(all_sizes(self.types), given, {})
            taken = capture_state().symbols.taken
            clashes = [s for s, n in solved.items() if s.name in taken and n != size_of(s)]
            names = {s: symbol(capture_state().symbols.fresh(s.name)) for s in clashes}
            self.sizes.update({size_of(s): new for s, new in names.items()})
            self.types = list(map(Substitution(names).inside, self.types))

    @property
    def key(self) -> Hashable:
        """Equal for calls that one function serves. Symbols that were made up count by position."""
        made = {new.factor: symbol(f"#{k}") for k, new in enumerate(self.sizes.values())}
        types = tuple(map(Substitution(made).inside, self.types))
        names = tuple(parameter.name for parameter in self.parameters)
        no_axes = inputs.which_have_no_axes(self.values)
        variants = tuple(map(mixed, tree_leaves(self.values)))
        return names, types, tuple(map(id, self.objects)), tuple(self.passed), no_axes, variants

    def params(self) -> tuple[Var, ...]:
        return tuple(Var(self.types[k], self.parameters[k].name) for k in self.passed)

    def inside(self, params: Sequence[Var]) -> list[Any]:
        """What the body gets for each Python parameter."""
        values = list(self.values)
        for position, param in zip(self.passed, params):
            given = values[position]
            values[position] = unpack_argument(param, tree_leaves(given), given)
            for outer, inner in zip(tree_leaves(given), tree_leaves(values[position])):
                if known := mixed(outer):
                    known.assume_of(inner)
        return values

    def operands(
        self, callee: Function, before: Sequence[Any], after: Sequence[Any]
    ) -> list[Value]:
        """The caller's values, with exactly the types that the callee takes."""
        own = callee.params[len(before) : len(callee.params) - len(after)]
        given = [_outer(leaf) for leaf in before]
        for position, param in zip(self.passed, own):
            pairs = zip(tree_leaves(self.values[position]), leaf_types(param.type))
            given.append(tree_refill(tree_of_type(param.type), [_operand(*p) for p in pairs]))
        given += [_outer(leaf) for leaf in after]
        outside = bind_call(callee, [_stand_in(tree) for tree in given])
        operands = []
        for tree, param in zip(given, callee.params):
            pairs = zip(tree_leaves(tree), leaf_types(outside.inside(param.type)))
            fitted = [ops.conform(x, t.shape) if isinstance(t, Tensor) else x for x, t in pairs]
            operands.append(from_tree(tree_refill(tree, fitted)))
        return operands


def _operand(x: Any, type_: Type) -> Value:
    if isinstance(type_, StaticType):
        return Value(static(type_.value))
    assert isinstance(type_, Tensor)
    if (variant := variant_of(x)) and variant.type == FLOAT:
        forbid_variant(x)
    return value(x) if type_.shape else convert(x, type_)


def _stand_in(tree: Any) -> Any:
    return tree.atom if isinstance(tree, Value) else Var(type_of_tree(tree, lambda x: x.type))


def _outer(leaf: Var | Symbol) -> Value:
    return value(size_of(leaf) if isinstance(leaf, Symbol) else leaf)


def close(block: Block, name: str) -> tuple[Block, list[Any], list[Any]]:
    """Makes parameters of what a body reads from around it: those that go first, and last."""
    tensors = [leaf for leaf in block.reads if isinstance(leaf, Var) and leaf.type != INT]
    types = [var.type for var in (*block.params, *tensors)]
    axes = {size.factor for size in all_sizes(types) if isinstance(size, Poly)}
    integers = [
        leaf
        for leaf in block.reads
        if leaf not in tensors and not (isinstance(leaf, Symbol) and leaf in axes)
    ]
    needed = {leaf for param in block.params for leaf in param.size_leaves}
    before = [leaf for leaf in integers if leaf in needed]
    after = [leaf for leaf in integers if leaf not in needed] + tensors
    if before or after:
        renaming, own = Substitution(), {}
        for leaf in integers:
            own[leaf] = Var(INT, leaf.name)
            renaming.mapping[leaf] = size_of(own[leaf]) if isinstance(leaf, Symbol) else own[leaf]
        for var in tensors:
            own[var] = renaming.mapping[var] = Var(renaming.inside(var.type), var.name)
        block = renaming.block(block)
        params = (*map(own.get, before), *block.params, *map(own.get, after))
        block = Block(params, block.bindings, block.results)  # type: ignore[arg-type]
    result = type_of(block.results[0])
    if any(isinstance(leaf, Var) and leaf not in block.params for leaf in leaves_in(result)):
        raise UnsupportedError(
            f"`{name}` returns a {result}, whose size it works out from data",
            "Remove the decorator, so that it is inlined, or return a mask beside the whole array.",
        )
    return block, before, after
