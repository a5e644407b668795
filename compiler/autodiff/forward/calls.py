"""Forward mode through calls.

    f_tangent(*params, *tangents)     → (result, *tangents)

A zero tangent is never passed as an array of zeros, which an infinite derivative would turn to NaN.
"""

from __future__ import annotations

from typing import Any

from compiler.ir.pytrees.trees import TUPLE

from ...ir.builder import current
from ...ir.nodes import Binding, Block, Function, type_of
from ...ir.structured import call, call_function, field, make_tuple
from ...ir.types import TupleType, derivative_types
from ..functions import callee_of, declare, define, prepared_callee, writing, written_once
from ..leaves import Derivatives, Masked, by_value, is_zero, mask_of
from ..masks.patterns import anywhere, union
from ..passing import Passing
from ..registry import apply_rule, find_rule
from ..replaying import aside
from .rules import transposed
from .sweep import Forward


def _tangent_function(f: Function, takes: Passing, caller: Forward) -> tuple[str, Passing]:
    """Its name, and how it gives the result's tangents. It is written on first use."""
    masking = caller.masking
    key = _tangent_function, masking.signature(f), takes
    count = len(derivative_types(type_of(f.body.results[0])))
    return written_once(key, count, masking, lambda gives: _write(f, takes, gives, caller, key))


def _write(f: Function, takes: Passing, gives: Passing, caller: Forward, key: Any) -> Passing:
    """Returns what the function must give, which may be more than `gives`."""
    builder, (result,) = current(), f.body.results
    each = [(p.name, t) for p in f.params for t in derivative_types(p.type)]
    given = takes.parameters([t for _, t in each], [name for name, _ in each], "tangent")
    params, types = (*f.params, *given), derivative_types(type_of(result))
    returns = TupleType(TUPLE, (type_of(result), *gives.types(types)))
    name = declare(f"{f.name}_tangent", params, returns, f)
    builder.cache[key] = name, gives
    runs = by_value(takes.receive(given), [p.type for p in f.params])
    with writing(caller.journal, name), builder.block() as emitted:
        body, masking = prepared_callee(f, caller.masking, invertible=False)
        tangents = {p: leaves for p, leaves in zip(f.params, runs) if not is_zero(leaves)}
        sweep = Forward(body, tangents, masking, caller.handlers)
        sweep.sweep(body.bindings)
        ends = sweep.of(result)
        needs = gives.widened(
            masking.of_tangent(result, t, mask_of(x)) for t, x in zip(types, ends)
        )
        both = make_tuple(result, *needs.send(ends, types), container=TUPLE)
    define(name, Block(params, tuple(emitted), (both.atom,)))
    return needs


def into_the_callee(sweep: Forward, old: Binding) -> None:
    """f's tangent is a call of f_tangent, which gives f's value too."""
    tangents = [t for x in old.operands for t in sweep.of(x)]
    if (name := old.attrs.get("rule")) is not None:

        def emit() -> Derivatives:
            mask = union([anywhere(t.mask, t.value.shape) for t in tangents if t is not None])
            found = aside(lambda: transposed(sweep, old, lambda g: apply_rule(old, g)))
            return [Masked(x, mask) for x in found]

        sweep.follow(old, find_rule(name), emit, name)
        return
    builder, place, takes = current(), len(sweep.journal.entries), Passing.of(tangents)
    name, gives = _tangent_function(callee_of(old), takes, sweep)
    marks = {key: item for key, item in old.attrs.items() if key != "callee"}
    types = [t for x in old.operands for t in derivative_types(type_of(x))]
    start = len(builder.bindings)
    (both,) = call_function(name, [*old.operands, *takes.send(tangents, types)], **marks)
    new = builder.bindings.pop()
    builder.append(Binding(new.results, call, new.operands, new.attrs, (), old.origin, old.id))
    builder.append(Binding(old.results, field, (both.atom,), {"position": 0}, (), old.origin))
    leaves = gives.receive([field(both, position=1 + k).atom for k in range(gives.count)])
    sweep.set(old.result, leaves)
    step = old, old.result, tangents, leaves, builder.bindings[start:]
    sweep.journal.note("call", into_the_callee, *step, consumed=[old], at=place)
