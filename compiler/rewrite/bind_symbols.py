"""Binding symbolic sizes to integers or to expressions.

    def f(x: f64["m", "n"])      with {"m": 2}      def f(x: f64[2, "n"])

Each function has its own symbols. Binding in the whole module follows a size into each callee
that is always given that size; a callee whose `n` is sometimes another size keeps its `n`. Where
a callee is bound and its caller is not, the call checks the size.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from .. import ops
from ..errors import ArgumentError, CompilerError, ShapeError
from ..ir.builder import current
from ..ir.module import Module, interface_of
from ..ir.nodes import Binding, Function, type_of
from ..ir.polynomials import Size, Symbol
from ..ir.record import record
from ..ir.rewriting import rewrite_bindings
from ..ir.signatures import all_sizes, plan_symbols
from ..ir.sizes import substitute_size
from ..ir.structured import bind_call, call, call_function, field, make_tuple
from ..ir.substitute import Substitution
from ..ir.types import Tensor, TupleType, Type, read_size
from ..ir.value import Value

Bound = dict[Symbol, Size]


def bind_symbol() -> None:
    """Every mention of the symbol, in types, slices, kernels and keywords, gets its value."""


def guard_call() -> None:
    """The callee now takes one size only, so its caller checks that it passes that size."""


def _read(module: Module, mapping: Mapping[str, Any], function: str | None) -> Bound:
    if function is not None and function not in module.functions:
        advice = f"Its functions are {', '.join(module.functions)}."
        raise ArgumentError(f"the module has no function `{function}`", advice)
    scope = [module.functions[function]] if function else module.functions.values()
    known = sorted({symbol.name for f in scope for symbol in f.symbols})
    values = {}
    for name, size in mapping.items():
        if name not in known:
            advice = (
                f"The symbols are {', '.join(known)}." if known else "All its sizes are numbers."
            )
            raise ShapeError(f"{function or 'the module'} has no symbolic size `{name}`", advice)
        try:
            values[Symbol(name)] = read_size(size)
        except ShapeError as error:
            raise ShapeError(f"cannot bind `{name}`: {error.problem}", error.advice) from None
    return values


def _fault(f: Function, values: Bound) -> str | None:
    """Why the function could not be called any more, if that is so."""
    sizes = all_sizes(param.type for param in f.params)
    bound = [substitute_size(size, values) for size in sizes]
    for old, new in zip(sizes, bound):
        if isinstance(new, int) and new < 0:
            return f"the size `{old}` in `{f.name}` would be {new}"
    try:
        plan_symbols(bound)
    except CompilerError as error:
        return error.problem
    return None


def _follow_calls(module: Module, values: Bound) -> dict[str, Bound]:
    """What each function binds. It starts from all, and gives up what some call contradicts."""
    functions = module.functions
    bound = {
        name: {s: values[s] for s in f.symbols if s in values} for name, f in functions.items()
    }
    calls = [(name, b) for name, f in functions.items() for b in f.body.walk() if b.op is call]
    settled = False
    while not settled:
        settled = True
        for caller, site in calls:
            callee = functions[site.attrs["callee"]]
            given, own = bind_call(callee, site.operands).mapping, bound[callee.name]
            passed = {s: substitute_size(given[s], bound[caller]) for s in callee.symbols}
            for s in [s for s in own if s in module.main.symbols and callee is not module.main]:
                if passed[s] != own[s] or _fault(callee, own):
                    del own[s]
                    settled = False
    return bound


def _converted(x: Value, type_: Type) -> Value:
    if x.type == type_:
        return x
    if isinstance(type_, TupleType):
        items = (_converted(field(x, position=k), t) for k, t in enumerate(type_.fields))
        return make_tuple(*items, container=type_.container)
    assert isinstance(type_, Tensor)
    return ops.conform(x, type_.shape, trust_symbols=False)


def _guard(site: Binding) -> Any:
    if site.op is not call:
        return None
    callee = current().functions[site.attrs["callee"]]
    outside = bind_call(callee, site.operands)
    wanted = [outside.inside(param.type) for param in callee.params]
    gives = outside.inside(type_of(callee.body.results[0]))
    if wanted == list(map(type_of, site.operands)) and gives == site.result.type:
        return None
    try:
        args = [_converted(Value(x), type_) for x, type_ in zip(site.operands, wanted)]
    except ShapeError as error:
        raise ShapeError(
            f"a bound size of `{callee.name}` conflicts with a call: {error.problem}"
        ) from None
    marks = {key: item for key, item in site.attrs.items() if key != "callee"}
    return guard_call, _converted(call_function(callee.name, args, **marks)[0], site.result.type)


def bind_symbols(module: Module, mapping: Mapping[str, Any], function: str | None) -> Module:
    values = _read(module, mapping, function)
    functions = dict(module.functions)
    for name, own in ({function: values} if function else _follow_calls(module, values)).items():
        if not own:
            continue
        text = ", ".join(f"{symbol.name} → {size}" for symbol, size in own.items())
        if fault := _fault(functions[name], own):
            raise ShapeError(f"cannot bind {text}: {fault}")
        old = functions[name].body
        new = Substitution(own).block(old)
        functions[name] = dataclasses.replace(functions[name], body=new)
        changed = [(a, b) for a, b in zip(old.bindings, new.bindings) if a is not b]
        record(bind_symbol, name, [a for a, _ in changed], [b for _, b in changed], identity=text)
    bound = rewrite_bindings(module.replace(functions=functions), _guard)
    names, defaults = module.interface.names, module.interface.defaults
    return bound.replace(interface=interface_of(bound.main, names, defaults))
