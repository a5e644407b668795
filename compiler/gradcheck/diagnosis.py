"""The check from end to end: compare, rule out what is no fault, and look for the cause."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

from .. import ops
from ..autodiff.masks import Masks
from ..autodiff.wrt import choose, with_floats
from ..errors import ArgumentError, CompilerError, GradientError
from ..frontend.capture import capture
from ..ir.arguments import bind_arguments, pack_arguments
from ..ir.module import Module
from ..ir.trees import tree_leaves
from ..ir.types import Tensor, is_differentiable
from .blame import Fault, find_faults
from .compare import Comparison
from .nonfinite import find_trouble
from .probes import Input, Probe
from .report import Report
from .slopes import Status
from .survey import survey
from .variants import bindings_of, uncut

SECONDS = 0.5  # spent on probes when all is well; large programs still get one for each input
MOST_PROBES = 256  # of one input


def check_gradient(
    fn: Callable[..., Any] | Module, *args: Any, wrt: Any = None, masked: bool = True
) -> Report:
    """Compares the gradient of a function or a module with finite differences, at `args`.

    `wrt` is a position, a name, or a tuple of them; by default, every float argument. The report's
    `verdict` is "pass", "fail" or "inconclusive", and its `culprits` name the rules at fault.
    """
    module, args, positions = _prepare(fn, args, wrt)
    whole = Comparison(
        module,
        bind_arguments(module.interface, args, {})[0],
        positions,
        Masks.ALL if masked else Masks.NONE,
    )
    inputs = survey(whole, SECONDS, MOST_PROBES)
    cuts = tuple(binding for binding in bindings_of(module) if binding.op is ops.stop_gradient)
    if cuts and _has(inputs, "wrong"):
        inputs = _excuse_cuts(whole, inputs)

    faults: tuple[Fault, ...] = ()
    if _has(inputs, "wrong"):
        faults = find_faults(whole)
    elif any(map(_in_doubt, inputs)):
        # What the whole function hides, a rule may still show alone.
        faults = find_faults(whole, registered_only=True)

    trouble = None
    claims = (probe.autodiff for found in inputs for probe in found.probes)
    if not whole.finite.all() or not all(map(math.isfinite, claims)):
        wide = pack_arguments(whole.runner.module.interface, whole.leaves)
        trouble = find_trouble(whole.adjoint, (*wide, *whole.seed()))
    cuts = cuts if _has(inputs, "cut") else ()
    return Report(module.entry, inputs, faults, trouble, cuts, whole.seeded, whole.seconds_per_run)


def _has(inputs: tuple[Input, ...], status: Status) -> bool:
    return any(found.counts[status] for found in inputs)


def _in_doubt(found: Input) -> bool:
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


def _prepare(fn: Any, args: tuple, wrt: Any) -> tuple[Module, tuple, tuple[int, ...]]:
    """The module, its arguments, and the positions of those that are differentiated."""
    if any(isinstance(leaf, Tensor) for leaf in tree_leaves(args)):
        advice = "Pass example arrays. `explore` also takes types, and draws inputs for them."
        raise ArgumentError("a gradient is checked at a point, and a type has no numbers", advice)
    if isinstance(fn, Module):
        module = fn
        if module.level != "graph":
            advice = "Gradients are taken before `Legalize`. Check the module as it was captured."
            raise ArgumentError("cannot check the gradient of a module that is lowered", advice)
    elif callable(fn):
        args = tuple(with_floats(args, _parameter_names(fn, len(args)), wrt))
        module = capture(fn, *args)
    else:
        advice = "Pass the function itself, and then its arguments: `check_gradient(f, x)`."
        raise ArgumentError(f"cannot check the gradient of a {type(fn).__name__}", advice)
    face = module.interface
    positions = tuple(dict.fromkeys(choose(wrt, face.names, face.types)))
    if not is_differentiable(face.result):
        raise GradientError(f"the result is {face.result}, which holds no floats to differentiate")
    return module, args, positions


def _parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    """A name for each positional parameter, and for each argument that `*args` takes."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:  # a function written in C
        return [f"args{k}" for k in range(count)]
    names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
    return names + [f"args{k}" for k in range(count - len(names))]
