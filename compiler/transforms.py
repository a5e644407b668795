"""Functions that take a function and give its derivative or its batch, compiled. They nest.

    grad(grad(f))(x)        hessian(f)(x)        vmap(grad(f))(xs)

Each is `jit` of a few staged lines, so it can also be called inside captured code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .autodiff.modules import unit_seed
from .autodiff.replaying import recorded, replayed, replaying
from .autodiff.staged import (
    Traced,
    pull,
    trace_call,
    type_of_staged,
)
from .autodiff.wrt import choose, is_single, with_floats
from .batching.axes import require_axes
from .batching.jacobians import jacobian_of, require_mode
from .batching.staged import has_axes, map_call, map_in_turn
from .errors import ArgumentError, UnsupportedError
from .frontend.arrays.arrays import unwrap, wrap
from .frontend.effects.targets import Target, require_apart, targets_of
from .frontend.entry.differentiated import Differentiated, holds_floats, require_arrays
from .frontend.entry.examples import OnRecords, in_a_loop, run_open, with_objects, with_records
from .frontend.entry.parameters import Parameter, Signature, without_annotations
from .frontend.state.slots import force
from .ir.builder import Hooks, current
from .ir.pytrees.trees import tree_leaves
from .jit import Jitted, Transform

Function = Callable[..., Any]


def _targets(wrt: Any, parameters: Sequence[Parameter]) -> list[Target]:
    """None means all the arguments that hold floats."""
    names = [p.name for p in parameters]
    if wrt is None:
        wrt = [p.name for p in parameters if holds_floats(force(p.value))]
        wrt = wrt or choose(None, names, [type_of_staged(unwrap(p.value)) for p in parameters])
    require_apart(targets := targets_of(wrt, names), wrt)
    return targets


def trace_of(call: Differentiated, has_aux: bool = False) -> Traced:
    """Its inputs have a tree for each target."""
    traced = trace_call(lambda _: call.run(has_aux), (), has_aux)
    require_arrays(traced.output)
    params, trees = call.inputs(traced.block)
    return traced._replace(block=replace(traced.block, params=params), inputs=tuple(trees))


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
        traced = trace_of(call, has_aux)
        for target, tree in zip(call.targets, traced.inputs):
            choose(0, [target.text], [type_of_staged(tree)])
        if is_single(wrt):
            traced = traced._replace(inputs=traced.inputs[0])
        if not (copies and call.escaped):
            return call.leave(finish(traced))
        _, recording = recorded(lambda: traced.emit(traced.block))  # for what it has stored
        result = finish(traced._replace(block=replayed(traced.block, recording)))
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
        given = (x if axis is None else unwrap(with_records(x)) for x, axis in zip(args, axes))
        arguments = [*zip(names, given, axes)]
        for key, x in kwargs.items():
            arguments.append((key, x, 0 if any(map(has_axes, tree_leaves(x))) else None))

        def call(invoke: Function, *values: Any) -> Any:
            named = dict(zip(kwargs, values[len(args) :]))
            return invoke(OnRecords(fn), *values[: len(args)], **named)

        origin = current().origin
        try:
            found = map_call(functools.partial(call, Hooks.invoke), arguments, out_axes, as_loop)
        except UnsupportedError as error:
            if not error.is_sealed:
                raise
            current().origin = origin
            found = map_in_turn(functools.partial(call, run_open), arguments, out_axes, in_a_loop)
        return with_objects(wrap(found))

    made = Jitted(stand_in, Transform(staged, fn))
    made.recipe = _mapped, fn, in_axes, out_axes, as_loop
    return made


def as_loops(fn: Function) -> Function | None:
    """For a function that `vmap` made: the same as a plain loop, for the pass `Vmap` to batch."""
    match getattr(fn, "recipe", None):
        case (maker, inner, in_axes, out_axes, _) if maker is _mapped:
            return _mapped(as_loops(inner) or inner, in_axes, out_axes, as_loop=True)
    return None
