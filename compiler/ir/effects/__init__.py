"""Effects: what a call changes in its arguments, and in what else it can reach.

    def step(w, log):                     w_1 = w - 0.1
        w -= 0.1                  →       t0 = w_1[0]
        log.append(w[0])                  effect("w[...] = {}", w_1)
                                          effect("log.append({})", t0)

The IR stays pure. An `effect` stands at the end of the entry, and only names a statement and its
values. `Legalize` makes those further results, and the call's wrapper runs the statements once the
native code has succeeded. So a call that fails has changed nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...errors import ParseError
from ..module import Effect, Interface, Module
from ..nodes import Atom, Binding, Block, Var, type_of
from ..op import Op, always
from ..pytrees.trees import TUPLE
from ..record import record
from ..structured import make_tuple
from ..types import TupleType
from .statements import parse_statement, targets_in

WHOLE = "[...] = {}"  # how a statement ends that writes all of an array


def _infer(*operands: Any, statement: str, outside: bool, **flags: bool) -> list:
    if not outside:
        parse_statement(statement, len(operands) - ("was" in flags))
    if "was" in flags and not (statement.endswith(WHOLE) and len(operands) == 2):
        raise ParseError("only an effect that writes all of an array can say what that `was`")
    return []


def _show(show: Any, _: Any, *operands: str, statement: str, outside: bool, **flags: bool) -> str:
    values = [operands[0], f"was={operands[1]}"] if "was" in flags else operands
    parts = [repr(statement), *values, *["outside=True"] * outside]
    return f"{show.helper('effect')}({', '.join(parts)})"


def emit_effect(statement: str, *values: Any, outside: bool = False, was: Any = None) -> list:
    """With what an array `was` before the call, a pass can find which rows have changed."""
    if was is None:
        return effect(*values, statement=statement, outside=outside)
    return effect(*values, was, statement=statement, outside=outside, was=True)


# One that is `outside` the arguments changes a snapshot's own copy, so no call applies it.
# Nor does it apply one that is `held`, which the text does not show.
effect: Op = Op(
    "effect",
    infer=_infer,
    evaluate=lambda *_, **__: [],
    has_many_results=True,
    show=_show,
    read={"effect": emit_effect},
    effect=always,
)


def effects_of(module: Module) -> list[Binding]:
    return [binding for binding in module.main.body.bindings if binding.op is effect]


def places_changed(module: Module) -> list[str]:
    """As the user would write them: `self.calls`."""
    found = (targets_in(b.attrs["statement"], len(b.operands)) for b in effects_of(module))
    return list(dict.fromkeys(place for places in found for place in places))


def with_effects_held(module: Module) -> Module:
    """A module of any level that computes the same values, and stores none of them."""
    face = module.interface
    if any(each.is_applied for each in face.effects):
        held = tuple(each._replace(is_applied=False) for each in face.effects)
        return module.replace(interface=replace(face, effects=held))
    if all("held" in binding.attrs for binding in effects_of(module)):
        return module
    main = module.main
    bindings = (
        replace(b, attrs={**b.attrs, "held": True}) if b.op is effect else b
        for b in main.body.bindings
    )
    main = replace(main, body=replace(main.body, bindings=tuple(bindings)))
    return module.replace(functions={**module.functions, main.name: main})


def without_effects(module: Module) -> Module:
    """For a module from before `Legalize`."""
    functions = dict(module.functions)
    for name, function in module.functions.items():
        body = function.body
        if len(kept := tuple(b for b in body.bindings if b.op is not effect)) < len(body.bindings):
            functions[name] = replace(function, body=replace(body, bindings=kept))
    is_same = all(function is module.functions[name] for name, function in functions.items())
    return module if is_same else module.replace(functions=functions)


def return_the_effect() -> None:
    """effect("self.h = {}", h)   →   h is a further result, which the call's wrapper stores"""


def effects_as_results(module: Module) -> Module:
    """A module whose entry gives a result of `paired_result(interface)`."""
    found = effects_of(module)
    if not found:
        return module
    for binding in found:
        record(return_the_effect, module.entry, [binding])
    module = without_effects(module)
    body = module.main.body
    values = _tuple_of(x for b in found for x in _values_of(b))
    pair = _tuple_of((*body.results, values.result))
    main = replace(
        module.main, body=Block(body.params, (*body.bindings, values, pair), pair.results)
    )
    interface = replace(module.interface, effects=tuple(map(_described, found)))
    return module.replace(functions={**module.functions, main.name: main}, interface=interface)


def _described(binding: Binding) -> Effect:
    is_applied = not binding.attrs["outside"] and "held" not in binding.attrs
    return Effect(binding.attrs["statement"], tuple(map(type_of, _values_of(binding))), is_applied)


def _values_of(binding: Binding) -> tuple[Atom, ...]:
    return binding.operands[:-1] if "was" in binding.attrs else binding.operands


def _tuple_of(atoms: Iterable[Atom]) -> Binding:
    operands = tuple(atoms)
    made = Var(TupleType(TUPLE, tuple(map(type_of, operands))))
    return Binding((made,), make_tuple, operands, {"container": TUPLE})


def paired_result(interface: Interface) -> TupleType:
    """The type of `(result, the values of the effects)`."""
    values = tuple(type_ for each in interface.effects for type_ in each.types)
    return TupleType(TUPLE, (interface.result, TupleType(TUPLE, values)))
