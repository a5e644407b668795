"""A function's value with its derivative along one direction: `jvp` and `vjp`.

y, dy = jvp(f, (x,), (dx,))        forward, from a tangent of the arguments
y, pullback = vjp(f, x)            reverse, from a cotangent of the result: `pullback(dy)`
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .autodiff.leaves import as_tree, from_like, instantiate_zeros
from .autodiff.modules import adjoint_module, with_result_like
from .autodiff.replaying import recorded, replayed, resuming
from .autodiff.staged import matching, pull, push, require_zero_for_ints
from .autodiff.wrt import ints_as_floats, with_floats
from .errors import ArgumentError, GradientError
from .frontend.arrays.arrays import unwrap, wrap
from .frontend.effects.targets import Target
from .frontend.effects.twins import is_int
from .frontend.entry.capture import capture_with, copy_arrays
from .frontend.entry.differentiated import Differentiated, holds_floats
from .frontend.entry.examples import with_objects
from .frontend.entry.parameters import Signature, without_annotations
from .frontend.python import calls
from .frontend.state.libraries import takes_arrays
from .frontend.state.slots import force
from .ir.builder import is_staging
from .ir.effects import without_effects
from .ir.module import Module
from .ir.pytrees.arguments import bind_arguments
from .ir.pytrees.records import as_object, as_tree_like
from .ir.pytrees.trees import tree_leaves
from .ir.record import recording
from .ir.substitute import Substitution
from .ir.types import derivative_types, is_differentiable
from .jit import Jitted, Transform
from .ops.externals import runs
from .pipeline import build
from .rewrite.linking import emit_module
from .transforms import Function, trace_of


def _call_on(fn: Function, primals: Sequence[Any], varied: Sequence[int], ints: bool) -> Any:
    parameters = Signature(fn).bind(primals, {})[: len(primals)]
    targets = [Target(parameters[k].name, parameters[k].name) for k in varied]
    call = Differentiated(fn, parameters, targets, ints)
    call.gives_output = True
    return call


def _in_places(trees: Sequence[Any], places: Sequence[int], count: int) -> tuple[Any, ...]:
    return tuple(map(dict(zip(places, trees)).get, range(count)))


def _has_ints(tree: Any) -> bool:
    return any(map(is_int, tree_leaves(tree)))


def _jvp(fn: Function, primals: tuple, tangents: tuple) -> Any:
    require_zero_for_ints(unwrap(tangents), unwrap(primals))
    pairs = enumerate(zip(primals, tangents))
    varied = [k for k, (x, t) in pairs if t is not None and (holds_floats(x) or _has_ints(x))]
    call = _call_on(fn, primals, varied, ints=True)
    call.has_tangents = True
    traced = trace_of(call)
    given = ints_as_floats(call.tangents([tangents[k] for k in varied]))
    given, inputs = (_in_places(trees, varied, len(primals)) for trees in (given, traced.inputs))
    output, tangent = push(traced, matching(given, inputs, "tangent"))
    return call.leave((call.as_given(output), tangent))


def _forward(fn: Function) -> Jitted:
    def floats(args: tuple, _: Any) -> tuple[tuple, dict]:
        primals, tangents = args
        if isinstance(primals, tuple):  # and not passed by reference
            pairs = zip(primals, tangents if isinstance(tangents, tuple) else primals)
            primals = tuple(x if t is None else ints_as_floats(x) for x, t in pairs)
        return (primals, ints_as_floats(tangents)), {}

    transform = Transform(functools.partial(_jvp, fn), fn, floats, takes_arrays=True)
    return Jitted(lambda primals, tangents: None, transform)


def _value(fn: Function) -> Jitted:
    def floats(args: tuple, _: Any) -> tuple[tuple, dict]:
        return tuple(with_floats(args, (), None)), {}

    transform = Transform(lambda *args: calls.call(fn, args, {}), fn, floats, takes_arrays=True)
    return Jitted(without_annotations(fn), transform)


@functools.lru_cache(maxsize=32)
def _remembered(make: Callable[[Function], Jitted], fn: Function, owner: int) -> Jitted:
    """By identity too, since two models may be equal and yet compute different things."""
    return make(fn)


def _jitted(make: Callable[[Function], Jitted], fn: Function) -> Jitted:
    try:
        return make(fn) if is_staging() else _remembered(make, fn, id(getattr(fn, "__self__", fn)))
    except TypeError:  # it has no hash
        return make(fn)


@takes_arrays
def jvp(fn: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Forward mode: `fn(*primals)`, and its directional derivative along `tangents`.

    A tangent of None holds its argument constant, which is also how to pass an axis or a count.
    """
    are_tuples = all(isinstance(x, (tuple, list)) for x in (primals, tangents))
    if not are_tuples or len(primals) != len(tangents):
        problem = "`jvp` takes a tuple of arguments and a tuple of as many tangents"
        raise ArgumentError(problem, "Write `jvp(f, (x,), (dx,))`.")
    for given in (primals, tangents):
        Signature(fn).check_sizes(given, {})
    Signature(fn).bind(primals, {})
    return _jitted(_forward, fn)(tuple(map(force, primals)), tuple(map(force, tangents)))


@takes_arrays
def vjp(fn: Function, *primals: Any) -> tuple[Any, Function]:
    """Reverse mode: `fn(*primals)`, and a function from its cotangent to theirs, as a tuple.

    That function runs a snapshot of `fn` again, on a copy of the arguments, and on the same draws.
    It has no effects.
    """
    Signature(fn).check_sizes(primals, {})
    names = [p.name for p in Signature(fn).bind(primals, {})]  # a list's cotangent is a list
    if is_staging():
        return _staged_vjp(fn, wrap(primals))
    compiled = _jitted(_value, fn)
    snapshot = without_effects(capture_with(compiled, primals, {}, {}, True, names))
    converted = with_floats(primals, (), None)
    trees = copy_arrays(tuple(map(as_tree_like, converted, snapshot.interface.types)))
    with runs.recorded() as draws:
        output = compiled(*primals)
    return output, _pullback(with_result_like(snapshot, output), trees, draws)


def _staged_vjp(fn: Function, primals: tuple) -> tuple[Any, Function]:
    varied = [k for k, x in enumerate(primals) if holds_floats(x)]
    only_ints = [k for k, x in enumerate(primals) if _has_ints(x) and not varied]
    call = _call_on(fn, primals, varied := varied or only_ints, ints=bool(only_ints))
    traced = trace_of(call)
    emitted, draws = recorded(lambda: traced.emit(traced.block))

    def pullback(cotangent: Any) -> Any:
        again = traced._replace(block=Substitution(fresh=True).block(traced.block), output=None)
        again = again._replace(block=replayed(again.block, draws))
        output = emitted(traced.output)
        found = pull(again, lambda: matching(ints_as_floats(cotangent), output, "cotangent"))[2]
        return _in_places(call.finished(found), varied, len(primals))

    return call.leave(call.as_given(emitted(traced.output))), pullback


_built = functools.lru_cache(maxsize=8)(build)


def _pullback(snapshot: Module, primals: tuple, draws: runs.Recording) -> Function:
    face = snapshot.interface
    varied = [k for k, type_ in enumerate(face.types) if is_differentiable(type_)]
    types: Sequence[Any] = derivative_types(face.result)
    with recording(None):
        adjoint = adjoint_module(snapshot, varied, seeded=True) if varied else None

    def emit(adjoint: Module, cotangent: Any) -> Any:
        zeros = as_tree([np.zeros(t.shape, t.dtype) for t in types], face.result)
        given = matching(ints_as_floats(cotangent), zeros, "cotangent")
        seeds = instantiate_zeros(given, adjoint.interface.types[-1])
        return emit_module(adjoint, [*bind_arguments(face, primals, {})[0], *seeds])[1]

    def run(adjoint: Module, cotangent: Any) -> Any:
        given = from_like(cotangent, face.result, "the cotangent")
        for g, t in zip(given, types):
            if g is not None and np.shape(g) != t.shape:
                problem = f"the cotangent has shape {np.shape(g)}, but the result is {t}"
                raise GradientError(problem, "A cotangent has the shape of its value.")
        leaves = [
            np.zeros(t.shape, t.dtype) if g is None else np.asarray(g, t.dtype)
            for g, t in zip(given, types)
        ]
        with runs.resumed(draws):
            return _built(adjoint)(*primals, as_tree(leaves, face.result))[1]

    def pullback(cotangent: Any) -> Any:
        if adjoint is None:
            found = ()
        elif is_staging():  # as in `vmap(pullback)`
            found = with_objects(wrap(resuming(draws, lambda: emit(adjoint, cotangent))))
        else:
            found = as_object(run(adjoint, cotangent))
        return _in_places(found, varied, len(primals))

    return pullback
