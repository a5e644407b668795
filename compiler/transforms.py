"""Functions that take a function and give its derivative or its batch, compiled. They nest.

    grad(grad(f))(x)        jvp(f, (x,), (dx,))        hessian(f)(x)        vmap(grad(f))(xs)

Each is `jit` of a few staged lines, so it can also be called inside captured code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import ops
from .autodiff.leaves import as_tree, from_like, instantiate_zeros
from .autodiff.modules import unit_seed
from .autodiff.replaying import recorded, replayed, replaying, resuming
from .autodiff.staged import (
    Traced,
    matching,
    pull,
    push,
    require_still,
    trace_call,
    type_of_staged,
)
from .autodiff.wrt import choose, ints_as_floats, is_single, with_floats
from .batching.axes import require_axes
from .batching.jacobians import jacobian_of, require_mode
from .batching.staged import has_axes, map_call
from .errors import ArgumentError, GradientError
from .frontend.arrays.arrays import unwrap
from .frontend.effects.targets import Target, require_apart, targets_of
from .frontend.entry.capture import capture, copy_arrays
from .frontend.entry.differentiated import Differentiated, holds_floats, require_arrays
from .frontend.entry.parameters import Parameter, Signature, without_annotations
from .frontend.state.slots import force
from .ir.builder import Hooks, is_staging
from .ir.module import Module
from .ir.pytrees.arguments import bind_arguments
from .ir.pytrees.trees import tree_leaves, tree_map
from .ir.types import FLOAT, INT, derivative_types
from .ir.value import Value
from .jit import Jitted, Transform
from .ops.externals import runs
from .pipeline import build
from .rewrite.linking import emit_module

Function = Callable[..., Any]


def _staged_floats(tree: Any) -> Any:
    """Like `ints_as_floats`, and for the ints that are known only at run time too."""

    def leaf(x: Any) -> Any:
        return ops.weaken(x, FLOAT) if isinstance(x, Value) and x.type == INT else x

    return tree_map(leaf, ints_as_floats(tree))


def _targets(wrt: Any, parameters: Sequence[Parameter]) -> list[Target]:
    """None means all the arguments that hold floats."""
    names = [p.name for p in parameters]
    if wrt is None:
        wrt = [p.name for p in parameters if holds_floats(force(p.value))]
        wrt = wrt or choose(None, names, [type_of_staged(unwrap(p.value)) for p in parameters])
    require_apart(targets := targets_of(wrt, names), wrt)
    return targets


def _transform(
    fn: Function, wrt: Any, has_aux: bool, finish: Callable[[Traced], Any], copies: bool = False
) -> Jitted:
    """`fn`'s signature, for a program that traces it by `wrt` and hands the trace to `finish`.

    That emits the traced block once, unless it emits `copies` of it.
    """

    def floats(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        if not any(type(leaf) is int for leaf in tree_leaves((args, kwargs))):
            return tuple(args), kwargs
        parameters = Signature(fn).bind(args, kwargs)
        names = [p.name for p in parameters]
        given = with_floats([p.value for p in parameters], names, wrt)
        return tuple(given[: len(args)]), {key: given[names.index(key)] for key in kwargs}

    def staged(*args: Any, **kwargs: Any) -> Any:
        parameters = Signature(fn).bind(args, kwargs)
        call = Differentiated(fn, parameters, _targets(wrt, parameters))
        traced = trace_call(lambda _: call.run(), (), has_aux)
        require_arrays(traced.output)
        params, trees = call.inputs(traced.block)
        block = replace(traced.block, params=params)
        inputs = trees[0] if is_single(wrt) else tuple(trees)
        for target, tree in zip(call.targets, trees):
            choose(0, [target.text], [type_of_staged(tree)])
        traced = traced._replace(block=block, inputs=inputs)
        if not (copies and call.escaped):
            return call.leave(finish(traced))
        _, recording = recorded(lambda: traced.emit(block))  # for the values that it has stored
        result = finish(traced._replace(block=replayed(block, recording)))
        with replaying(recording, last=True):
            pass
        return call.leave(result)

    made = Jitted(fn, Transform(staged, fn, floats, takes_arrays=True))
    made.recipe = _transform, fn, wrt, has_aux, finish, copies
    return made


def _value_and_gradient(has_aux: bool, traced: Traced) -> Any:
    output, aux, gradients = pull(traced, lambda: unit_seed(type_of_staged(traced.output)))
    return ((output, aux) if has_aux else output), gradients


def _gradient(has_aux: bool, traced: Traced) -> Any:
    output, gradients = _value_and_gradient(has_aux, traced)
    return (gradients, output[1]) if has_aux else gradients


def grad(fn: Function, wrt: Any = 0, has_aux: bool = False) -> Function:
    """The gradient of a function with a scalar result.

    `wrt` is a position, a name, a path such as "self.w", or a variable that `fn` reads. A tuple
    of them gives a tuple of gradients. With `has_aux`, `fn` returns `(scalar, extras)` and this
    returns `(gradient, extras)`.
    """
    return _transform(fn, wrt, has_aux, functools.partial(_gradient, has_aux))


def value_and_grad(fn: Function, wrt: Any = 0, has_aux: bool = False) -> Function:
    """Like `grad`, but gives `(value, gradient)`, or `((value, extras), gradient)`."""
    return _transform(fn, wrt, has_aux, functools.partial(_value_and_gradient, has_aux))


def jacobian(fn: Function, wrt: Any = 0, mode: str | None = None) -> Function:
    """The derivative of each output by each input, with shape `output.shape + input.shape`.

    "forward" mode takes a sweep for each input, and "reverse" one for each output. None takes
    whichever needs fewer.
    """
    return _transform(fn, wrt, False, functools.partial(jacobian_of, require_mode(mode)), True)


def hessian(fn: Function, wrt: Any = 0, mode: str | None = None) -> Function:
    """The second derivatives: the Jacobian, taken in `mode`, of the Jacobian."""
    return jacobian(jacobian(fn, wrt), wrt, mode)


def _trace_all(fn: Function, primals: Sequence[Any]) -> Traced:
    return trace_call(lambda inputs: Hooks.invoke(fn, *inputs), tuple(primals))


def _jvp(fn: Function, primals: tuple, tangents: tuple) -> Any:
    require_still(tangents, primals)
    return push(_trace_all(fn, primals), matching(tangents, primals, "tangent"))


def _value(fn: Function, primals: tuple, _: None) -> Any:
    return Hooks.invoke(fn, *primals)


def _vjp(fn: Function, primals: tuple, cotangent: Any, recording: Value | None = None) -> Any:
    traced = _trace_all(fn, primals)
    traced = traced._replace(block=replayed(traced.block, recording))
    return pull(traced, lambda: matching(cotangent, traced.output, "cotangent"))[2]


def _jitted(program: Function, fn: Function) -> Jitted:
    return Jitted(lambda primals, cotangent: None, Transform(functools.partial(program, fn), fn))


_remembered = functools.lru_cache(maxsize=32)(_jitted)
_built = functools.lru_cache(maxsize=8)(build)


def _run(program: Function, fn: Function, primals: tuple, derivatives: Any) -> Any:
    Signature(fn).bind(primals, {})
    if is_staging():
        return program(fn, primals, derivatives)
    try:
        compiled = _remembered(program, fn)
    except TypeError:  # it has no hash
        compiled = _jitted(program, fn)
    return compiled(primals, derivatives)


def jvp(fn: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Forward mode: `fn(*primals)`, and how it moves when they move by `tangents`.

    A tangent of None holds its argument still, which is also how to pass an axis or a count.
    """
    are_tuples = all(isinstance(x, (tuple, list)) for x in (primals, tangents))
    if not are_tuples or len(primals) != len(tangents):
        problem = "`jvp` takes a tuple of arguments and a tuple of as many tangents"
        raise ArgumentError(problem, "Write `jvp(f, (x,), (dx,))`.")
    for given in (primals, tangents):
        Signature(fn).check_sizes(given, {})
    moved = tuple(x if t is None else _staged_floats(x) for x, t in zip(primals, tangents))
    return _run(_jvp, fn, moved, ints_as_floats(tuple(tangents)))


def _emit_pullback(snapshot: Module, primals: tuple, cotangent: Any) -> Any:
    type_ = snapshot.interface.types[1]
    zeros = as_tree([np.zeros(t.shape, t.dtype) for t in derivative_types(type_)], type_)
    seeds = instantiate_zeros(matching(ints_as_floats(cotangent), zeros, "cotangent"), type_)
    tensors, _ = bind_arguments(snapshot.interface, (primals, zeros), {})
    return emit_module(snapshot, [*tensors[: len(tensors) - len(seeds)], *seeds])


def vjp(fn: Function, *primals: Any) -> tuple[Any, Function]:
    """Reverse mode: `fn(*primals)`, and a function from its cotangent to theirs, as a tuple.

    That function runs a snapshot of `fn` again, on a copy of the arguments, and on the same draws.
    """
    Signature(fn).check_sizes(primals, {})
    primals = tuple(with_floats(primals, (), None))
    if is_staging():
        output, saved = recorded(lambda: _run(_value, fn, primals, None))
        return output, lambda cotangent: _vjp(fn, primals, ints_as_floats(cotangent), saved)
    with runs.recorded() as recording:
        output = _run(_value, fn, primals, None)
    primals = copy_arrays(primals)
    type_ = type_of_staged(output)
    types: Sequence[Any] = derivative_types(type_)
    snapshot = capture(_jitted(_vjp, fn), primals, as_tree(types, type_))

    def pullback(cotangent: Any) -> Any:
        if is_staging():  # as in `vmap(pullback)`
            return resuming(recording, lambda: _emit_pullback(snapshot, primals, cotangent))
        given = from_like(cotangent, type_, "the cotangent")
        for g, t in zip(given, types):
            if g is not None and np.shape(g) != t.shape:
                problem = f"the cotangent has shape {np.shape(g)}, but the result is {t}"
                raise GradientError(problem, "A cotangent has the shape of its value.")
        leaves = [
            np.zeros(t.shape, t.dtype) if g is None else np.asarray(g, t.dtype)
            for g, t in zip(given, types)
        ]
        with runs.resumed(recording):
            return _built(snapshot)(primals, as_tree(leaves, type_))

    return output, pullback


def vmap(fn: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """`fn` for a whole batch of examples, as if its results in a loop over them were stacked.

    `in_axes` says which axis of each positional argument runs over the examples, or None for one
    that they share. Arrays that are passed by keyword are mapped along axis 0. `out_axes` says
    where the batch goes in the results. Either may be a tree, like the top of what it describes.
    """
    require_axes(in_axes, "in_axes")
    require_axes(out_axes, "out_axes")
    if isinstance(in_axes, dict):
        advice = "For a first argument that is a dict, write `in_axes=({...},)`."
        raise ArgumentError("`in_axes` is an axis, or a tuple with an entry per argument", advice)
    return _mapped(fn, in_axes, out_axes, as_loop=False)


def _mapped(fn: Function, in_axes: Any, out_axes: Any, as_loop: bool) -> Jitted:
    stand_in = without_annotations(fn)

    def staged(*args: Any, **kwargs: Any) -> Any:
        names = [p.name for p in Signature(stand_in).bind(args, kwargs)][: len(args)]
        axes = in_axes if isinstance(in_axes, (tuple, list)) else [in_axes] * len(args)
        if len(axes) != len(args):
            problem = f"`in_axes` has {len(axes)} entries, for {len(args)} positional argument(s)"
            advice = "Give an axis or None for each. Arrays passed by keyword use axis 0."
            raise ArgumentError(problem, advice)
        arguments = [*zip(names, args, axes)]
        for key, x in kwargs.items():
            arguments.append((key, x, 0 if any(map(has_axes, tree_leaves(x))) else None))

        def call(*values: Any) -> Any:
            return Hooks.invoke(fn, *values[: len(args)], **dict(zip(kwargs, values[len(args) :])))

        return map_call(call, arguments, out_axes, as_loop)

    made = Jitted(stand_in, Transform(staged, fn))
    made.recipe = _mapped, fn, in_axes, out_axes, as_loop
    return made


def as_loops(fn: Function) -> Function | None:
    """For a function that `vmap` made: the same as a plain loop, for the pass `Vmap` to batch."""
    match getattr(fn, "recipe", None):
        case (maker, inner, in_axes, out_axes, _) if maker is _mapped:
            return _mapped(as_loops(inner) or inner, in_axes, out_axes, as_loop=True)
    return None
