"""The check from end to end: compare, rule out what is no fault, and look for the cause."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any

from .. import ops
from ..autodiff.masks import Masks
from ..autodiff.parts import choose_parts, require_untied, variables_of
from ..autodiff.wrt import call_with_floats
from ..errors import ArgumentError, CompilerError, GradientError
from ..frontend.entry.capture import capture_with, check_call, picked_from, variables_in
from ..frontend.entry.keywords import is_of, is_wrt, passes_keywords
from ..frontend.entry.parameters import Parameter, Signature, require_function
from ..ir.effects import without_effects
from ..ir.module import Module
from ..ir.nodes import Block
from ..ir.pytrees.arguments import bind_arguments, in_order, pack_arguments
from ..ir.pytrees.trees import tree_leaves
from ..ir.record import recording
from ..ir.types import Tensor, is_differentiable
from ..ops.externals.holding import held
from ..passes import DCE, Inline, Simplify
from .backward.calling import Backward
from .backward.judging import Judge
from .blame import Fault, find_faults
from .compare import Comparison, tensors
from .delivered import Delivered, deliver
from .differences import Status
from .nonfinite import Trouble, find_trouble
from .plain import NotRun, by_position, compare_with_python
from .probes import Input, Probe
from .report import Report
from .survey import survey
from .variants import bindings_of, uncut

SECONDS = 0.5  # spent on probes when all is well; large programs still get one for each input
MOST_PROBES = 256  # of one input


@passes_keywords(wrt=is_wrt, masked=is_of(bool), gradient=callable)
def check_gradient(
    fn: Callable[..., Any] | Module,
    /,
    *args: Any,
    wrt: Any = None,
    masked: bool = True,
    gradient: Callable[..., Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
) -> Report:
    """Compares the gradient of a function or a module with finite differences, at `args`.

    `wrt` is as for `grad`; by default, every float argument. The report's `verdict` is "pass",
    "fail" or "inconclusive", and its `culprits` name the rules at fault.
    A function's value is also compared with plain Python's. `masked` is as for `Gradient`.

    `gradient` is a backward function of your own, to check in place of the compiler's. It takes the
    same arguments, and returns what `grad` would. Other keywords, and `kwargs`, are the function's.
    """
    if gradient is not None:
        require_function(gradient)
    module, args, kwargs, variables = _prepare(fn, args, dict(kwargs or {}), wrt)
    leaves = bind_arguments(module.interface, args, kwargs | variables)[0]
    chosen = tuple(dict.fromkeys(part.text for part in choose_parts(wrt, module.interface)))
    whole = Comparison(module, leaves, chosen, Masks.ALL if masked else Masks.NONE)
    delivered = deliver(whole, leaves)
    inputs = survey(whole, SECONDS, MOST_PROBES)
    cuts = tuple(binding for binding in bindings_of(module) if binding.op is ops.stop_gradient)
    if cuts and _has(inputs, "wrong"):
        inputs = _excuse_cuts(whole, inputs)
    unread = _unread(whole, inputs)
    mismatch, not_run = _against_python(fn, module, args, kwargs, delivered)
    report = Report(
        module.entry,
        tuple(dataclasses.replace(x, is_read=x.name not in unread) for x in inputs),
        _faults(whole, inputs),
        _trouble(whole, inputs, delivered),
        cuts if _has(inputs, "cut") else (),
        whole.seeded,
        whole.seconds_per_run,
        delivered,
        mismatch,
        not_run,
        is_vacuous=any(x.name in unread and _matters(whole, x, inputs) for x in inputs),
    )
    if gradient is None:
        return report
    cotangent = delivered.args[-1] if whole.seeded else 1.0
    backward = Backward(gradient, fn, _parameters(fn, args, kwargs), cotangent, whole.seeded)
    judge = Judge(backward, whole, delivered, is_chosen=wrt is not None)
    if wrt is None and isinstance(gradient, MethodType):  # `layer.forward` and `layer.backward`
        owner, unbound = gradient.__self__, gradient.__func__
        method: Any = MethodType(type(fn).__call__, fn) if fn is owner else fn
        is_its_own = getattr(method, "__self__", None) is owner
        if is_its_own and backward.is_about(owner, judge.reading.after_forward):
            args = (owner, *args)
            return check_gradient(
                method.__func__, *args, masked=masked, gradient=unbound, kwargs=kwargs
            )
    inputs, mistakes = judge.verdict(report.inputs)
    return dataclasses.replace(report, inputs=inputs, backward=judge.name, mistakes=mistakes)


def _parameters(fn: Any, args: tuple, kwargs: dict[str, Any]) -> list[Parameter]:
    if not isinstance(fn, Module):
        return Signature(fn).bind(args, kwargs)
    given = zip(fn.interface.names, in_order(fn.interface, args, kwargs))
    return [Parameter(name, x, None, False) for name, x in given]


def _faults(whole: Comparison, inputs: tuple[Input, ...]) -> tuple[Fault, ...]:
    if _has(inputs, "wrong"):
        return find_faults(whole)
    # What the whole function hides, a rule may still show alone: a plain sum gives it only ones.
    if any(map(_is_unsettled, inputs)):
        return find_faults(whole, registered_only=True)
    return find_faults(whole, registered_only=True, most_runs=2)


def _trouble(whole: Comparison, inputs: tuple[Input, ...], delivered: Delivered) -> Trouble | None:
    claims = (probe.autodiff for found in inputs for probe in found.probes)
    if whole.finite.all() and all(map(math.isfinite, claims)):
        return None
    if delivered.differs:
        return find_trouble(whole.own_adjoint, delivered.args)
    wide = pack_arguments(whole.runner.module.interface, whole.leaves)
    return find_trouble(whole.adjoint, (*wide, *whole.seed()))


def _unread(whole: Comparison, inputs: tuple[Input, ...]) -> set[str]:
    """The names of the tensors in each argument of which the program reads nothing."""
    if all(any(probe.numeric or probe.autodiff for probe in x.probes) for x in inputs):
        return set()
    with recording(None):
        main = DCE()(Simplify()(Inline()(whole.module))).main
    used, known = Block((), main.body.bindings, main.body.results).reads, variables_of(main.body)
    read = {*used, *(known[place] for place in known if len(place) > 1)}
    unread = (part for part in whole.parts if read.isdisjoint(map(known.get, part.inputs)))
    return {name for part in unread for name, _, _ in tensors(part.type, None, part.text)}


def _matters(whole: Comparison, unread: Input, inputs: tuple[Input, ...]) -> bool:
    """Whether it is what the check is about, and not a spare argument that it took by default."""
    arrays = (b.result.type for b in bindings_of(whole.module) if b.op is ops.constant)
    is_shadowed = any(type_.is_float and type_.shape == unread.type.shape for type_ in arrays)
    is_singled_out = len(whole.wrt) < sum(map(is_differentiable, whole.module.interface.types))
    is_singled_out |= not all(part.is_whole for part in whole.parts)
    return is_singled_out or unread is inputs[0] or is_shadowed


def _against_python(
    fn: Any, module: Module, args: tuple, kwargs: dict[str, Any], delivered: Delivered
) -> tuple[str | None, str]:
    """How the values differ, or else why they could not be compared."""
    if isinstance(fn, Module) or delivered.error:
        return None, ""
    fn, args = by_position(fn, list(kwargs)), (*args, *kwargs.values())
    try:
        return compare_with_python(fn, args, delivered.value, module), ""
    except NotRun as why:
        return None, str(why)


def _has(inputs: tuple[Input, ...], status: Status) -> bool:
    return any(found.counts[status] for found in inputs)


def _is_unsettled(found: Input) -> bool:
    """Whether some probe was not judged, or the function never moved at all."""
    return found.counts["agrees"] < len(found.probes) or not any(p.numeric for p in found.probes)


def _excuse_cuts(whole: Comparison, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """A probe is not wrong if it is `stop_gradient` that makes it differ."""
    try:
        joined: Comparison | None = Comparison(
            uncut(whole.module), whole.leaves, whole.wrt, whole.masks
        )
    except CompilerError:  # the cut may be there because what is behind it has no derivative
        joined = None

    def excuse(probe: Probe) -> Probe:
        if probe.status != "wrong" or not math.isfinite(probe.autodiff):
            return probe
        if joined is not None and joined.claim(probe.pushes)[0] == probe.autodiff:
            return probe
        return dataclasses.replace(probe, status="cut")

    return tuple(dataclasses.replace(x, probes=tuple(map(excuse, x.probes))) for x in inputs)


def _prepare(
    fn: Any, args: tuple, kwargs: dict[str, Any], wrt: Any
) -> tuple[Module, tuple, dict[str, Any], dict[str, Any]]:
    """The module, its arguments, and the variables from outside that it takes as well."""
    if callable(fn) and not isinstance(fn, Module):
        check_call(fn, args, kwargs)
    if any(isinstance(leaf, Tensor) for leaf in tree_leaves((args, kwargs))):
        advice = "Pass example arrays. `explore` also takes types, and draws inputs for them."
        raise ArgumentError("a gradient is checked at a point, and a type has no numbers", advice)
    if isinstance(fn, Module):
        module, variables = fn, {}
        if module.level != "graph":
            advice = "Gradients are taken before `Legalize`. Check the module as it was captured."
            raise ArgumentError("cannot check the gradient of a module that is lowered", advice)
    elif callable(fn):
        args, kwargs = call_with_floats(fn, args, kwargs, wrt)
        variables = variables_in(wrt, fn, args, kwargs)
        module = capture_with(
            fn, args, kwargs, variables, by_item=picked_from(wrt, fn, args, kwargs)
        )
    else:
        advice = "Pass the function itself, and then its arguments: `check_gradient(f, x)`."
        raise ArgumentError(f"cannot check the gradient of a {type(fn).__name__}", advice)
    face = module.interface
    require_untied(wrt, module, in_order(face, args, kwargs | variables))
    if not is_differentiable(face.result):
        raise GradientError(f"the result is {face.result}, which holds no floats to differentiate")
    return held(without_effects(module)), args, kwargs, variables
