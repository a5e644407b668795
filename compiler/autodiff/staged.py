"""Derivatives of a Python function, emitted in the middle of a capture.

The function is traced on fresh variables that stand for the arguments to differentiate. Whatever
else it reads, even the same value by another route, is a constant to this derivative. That is why
`grad(lambda y: x + y)(x)` is 1 and not 2.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..errors import GradientError
from ..ir.builder import current
from ..ir.nodes import Block, Var
from ..ir.op import value
from ..ir.pytrees.arguments import type_of_argument
from ..ir.pytrees.trees import tree_leaves, tree_map, tree_paths
from ..ir.substitute import Substitution
from ..ir.types import Type, type_of_tree
from ..ir.value import Value
from ..ops.checks import plainly_differ
from .forward.pushforward import push_forward
from .leaves import Derivatives, Masked, from_like
from .reverse.pullback import pull_back
from .wrt import is_float


def floats_of(tree: Any) -> list[Value]:
    return [value(leaf) for leaf in tree_leaves(tree) if is_float(leaf)]


def like(tree: Any, derivatives: Iterable[Any]) -> Any:
    """`tree` with these in place of its floats, and None in place of its other leaves."""
    remaining = iter(derivatives)
    return tree_map(lambda leaf: next(remaining) if is_float(leaf) else None, tree)


class Traced(NamedTuple):
    """A call that has not been emitted yet. Its block's parameters are the floats of `inputs`."""

    block: Block
    inputs: Any
    output: Any
    aux: Any

    def emit(self, block: Block) -> Callable[[Any], Any]:
        """Emits a version of the block. Gives the map from its values to those emitted."""
        builder = current()
        actual = Substitution(dict(zip(block.params, [x.atom for x in floats_of(self.inputs)])))
        for binding in block.bindings:
            builder.append(actual.binding(binding))

        def outside(leaf: Any) -> Any:
            return Value(actual.atom(leaf.atom)) if isinstance(leaf, Value) else leaf

        return lambda tree: tree_map(outside, tree)


def trace_call(fn: Callable[[Any], Any], inputs: Any, has_aux: bool = False) -> Traced:
    params = [Var(x.type, getattr(x.atom, "name", None)) for x in floats_of(inputs)]
    fresh = iter(params)
    with current().block() as bindings:
        output, aux = fn(tree_map(lambda x: Value(next(fresh)) if is_float(x) else x, inputs)), None
        if has_aux:
            if not isinstance(output, (tuple, list)) or len(output) != 2:
                problem = "with `has_aux=True` the function must return a pair"
                raise GradientError(problem, "Return `(loss, extras)`.")
            output, aux = output
        output = tree_map(lambda x: value(x) if is_float(x) else x, output)
    results = tuple(x.atom for x in floats_of(output))
    return Traced(Block(tuple(params), tuple(bindings), results), inputs, output, aux)


def matching(derivatives: Any, tree: Any, what: str) -> Derivatives:
    """What `derivatives` holds for each float of `tree`, in that float's type. None is a zero."""
    floats = [(path, value(x).type) for path, x in tree_paths(tree, what) if is_float(x)]
    found: Derivatives = []
    for given, (path, type_) in zip(
        from_like(derivatives, type_of_staged(tree), f"the {what}"), floats
    ):
        d = None if given is None else value(given)
        if d is not None and (
            d.ndim != type_.ndim or any(map(plainly_differ, d.shape, type_.shape))
        ):
            problem = f"`{path}` is {d.type}, but its value is {type_}"
            raise GradientError(problem, f"A {what} has the shape of its value.")
        found.append(
            None if d is None else Masked(ops.conform(ops.cast(d, type_.dtype), type_.shape))
        )
    return found


def require_zero_for_ints(tangents: Any, primals: Any) -> None:
    """The tangent of an array of integers must be None or zeros."""
    given = dict(tree_paths(tangents, "tangent"))
    for path, x in tree_paths(primals, "tangent"):
        if hasattr(x, "dtype") and not is_float(x) and given.get(path) is not None:
            problem = f"`{path}` is not zero, but its value is {x.dtype}, which has no tangent"
            advice = "Convert the value with `.astype(float)`, or give None for its tangent."
            ops.require(np.all(value(given[path]) == 0), f"{problem}\n{advice}", error="value")


def type_of_staged(tree: Any) -> Type:
    return type_of_tree(tree, lambda x: x.type if isinstance(x, Value) else type_of_argument(x, ""))


def pull(traced: Traced, seeds: Callable[[], Derivatives]) -> tuple[Any, Any, Any]:
    """Emits the call and its backward pass. Gives its output, its extras and the gradients."""
    block = traced.block
    both, adjoints = pull_back(block, block.params, lambda: [[g] for g in seeds()])
    gradients = like(traced.inputs, [Value(g) for (g,) in adjoints])
    return traced.emit(both)((traced.output, traced.aux, gradients))


def push(traced: Traced, tangents: Derivatives) -> tuple[Any, Any]:
    """Emits the call with its tangents. Gives its output and the output's tangent."""
    given: dict[Var, Derivatives] = {
        x: [t] for x, t in zip(traced.block.params, tangents) if t is not None
    }
    both, ends = push_forward(traced.block, given)
    return traced.emit(both)((traced.output, like(traced.output, [Value(t) for (t,) in ends])))
