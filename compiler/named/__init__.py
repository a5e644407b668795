"""`adjoints`: the value and the adjoint of each name in a function, from native code.

found = adjoints(loss, wrt="w")(w, x)
found["h"].value, found["h"].adjoint
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from ..autodiff.intermediates import Probe, Reading, pull_with_probes
from ..autodiff.modules import unit_seed
from ..autodiff.staged import Traced, type_of_staged
from ..autodiff.wrt import is_single
from ..frontend.arrays.names import keeping_names
from ..frontend.entry.differentiated import holds_floats
from ..frontend.entry.parameters import Signature
from ..frontend.state.state import capture_state
from ..ir.nodes import Block
from ..jit import Jitted, Transform
from ..transforms import _transform
from .found import Found, Pair, Rows
from .keys import Entry, entries_of
from .opening import with_calls_opened


class Inside(NamedTuple):
    """A call and its backward pass, as staged values."""

    output: Any
    aux: Any
    gradients: Any  # as `grad` gives them
    inputs: dict[str, Pair]  # what is differentiated, by name
    entries: list[Entry]  # the other names, in the order of the forward pass
    readings: dict[Probe, Reading]
    block: Block  # the forward pass


def looking_inside(
    fn: Callable[..., Any], wrt: Any, has_aux: bool, finish: Callable[[Inside], Any]
) -> Jitted:
    """`fn`'s signature, for a program that returns what `finish` makes of its inside."""

    def staged(*args: Any, **kwargs: Any) -> Any:
        parameters = [p.name for p in Signature(fn).bind(args, kwargs)]

        def look(traced: Traced) -> Any:
            chosen = [wrt] if is_single(wrt) else wrt or _holding_floats(fn, args, kwargs)
            labels = [x if isinstance(x, str) else parameters[x] for x in chosen]
            return finish(_inside(traced, labels, is_single(wrt)))

        with keeping_names():
            return transform(look).staged(*args, **kwargs)

    def transform(look: Callable[[Traced], Any]) -> Transform:
        return cast(Transform, _transform(fn, wrt, has_aux, look)._transform)

    made = Jitted(fn, dataclasses.replace(transform(lambda traced: None), staged=staged))
    made.recipe = looking_inside, fn, wrt, has_aux, finish
    return made


def _holding_floats(fn: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> list[str]:
    parameters = Signature(fn).bind(args, kwargs)
    return [p.name for p in parameters if holds_floats(p.value)]


def _inside(traced: Traced, labels: list[str], is_one: bool) -> Inside:
    names = capture_state().names.of
    traced = traced._replace(block=with_calls_opened(traced.block, names))
    entries = entries_of(traced.block, names, labels)
    output, aux, gradients, readings = pull_with_probes(
        traced, lambda: unit_seed(type_of_staged(traced.output)), (e.probe for e in entries)
    )
    pairs = [Pair(traced.inputs, gradients)] if is_one else map(Pair, traced.inputs, gradients)
    return Inside(output, aux, gradients, dict(zip(labels, pairs)), entries, readings, traced.block)


def _found(inside: Inside) -> Found:
    found = Found(inside.inputs)
    for entry in inside.entries:
        kind = Rows if entry.probe.repeats else Pair
        found[entry.key] = kind(*inside.readings[entry.probe][:2])
    return found


def adjoints(fn: Callable[..., Any], wrt: Any = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that maps the names in `fn` to their `.value` and `.adjoint`.

    It has what `wrt` names, and each float that is computed from that. A name that is assigned
    again is numbered, "h (1)", "h (2)", and one in a loop that stays a loop has a row for each
    iteration. Either way, "h" gives them all. Where two functions use one name, a helper's is
    "layer.h".
    """
    return looking_inside(fn, wrt, has_aux, _found)
