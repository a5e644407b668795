"""`capture`: runs a function on stand-ins for its arguments, and keeps what it did as a module.

capture(lambda x: np.sum(x * x), f64["n"])        def f(x: f64["n"]):
                                                      t0 = x * x
                                                      out = np.sum(t0)
                                                      return out
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from compiler.errors import CompilerError, UnsupportedError
from compiler.ir.builder import Builder
from compiler.ir.module import Interface, Module, interface_of
from compiler.ir.names import settle_names
from compiler.ir.nodes import Binding, Block, Function, Var, static
from compiler.ir.pytrees.arguments import bind_arguments, type_of_argument
from compiler.ir.pytrees.packing import Packed, as_arrays, packed
from compiler.ir.pytrees.tables import is_pandas
from compiler.ir.pytrees.trees import split, tree_leaves, tree_map
from compiler.ir.signatures import all_sizes, plan_symbols
from compiler.ir.structured import call, reachable
from compiler.ir.types import (
    StaticType,
    Tensor,
    TupleType,
    Type,
    leaf_types,
    tree_of_type,
    type_of_tree,
)
from compiler.ir.value import Value

from ..arrays import inputs
from ..arrays.arrays import ANY_ORDER
from ..arrays.logs import IS_READ, Log
from ..arrays.outside import PLAIN, Outside, is_array_like
from ..effects.arguments import Passed, as_tree, float_names, tie, tie_variable
from ..effects.changes import conclude
from ..effects.overlaps import require_no_views_of
from ..effects.targets import Target, Variable, targets_of, unknown, variable_of
from ..effects.variations import FIXED
from ..python import calls
from ..python.run_time.outputs import show_what_was_printed
from ..state.guards import Guards
from ..state.holders import entries_of, is_model
from ..state.limits import MAX_SUSPECTS, LimitError
from ..state.stack import with_room
from . import functions
from .generalising import Lists, suspects_among
from .parameters import EMPTY, Parameter, Signature, call_with
from .scopes import capturing, pack_result, run_sealed, unpack_argument

ALWAYS = -1  # a time before any birth: the function itself may change anything


def capture(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Module:
    """The module of `fn`. Each argument is a type, such as `f32["n", 64]`, or an example value.

    The module is a snapshot: it holds a copy of whatever `fn` read from outside.
    """
    return capture_with(fn, args, kwargs, {}, stores=True)


def variables_in(wrt: Any, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict:
    """The values of the variables from outside that `wrt` names, or has paths into."""
    names = [p.name for p in Signature(fn).bind(args, kwargs)]
    outside = (x for x in targets_of(wrt, names) if x.root not in names) if wrt is not None else ()
    found = {x.root: variable_of(fn, x, names).value(x.root) for x in outside}
    return {name: float(x) if type(x) is int else x for name, x in found.items()}


def capture_with(
    fn: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    variables: Mapping[str, Any],
    stores: bool = False,
    by_item: Collection[str] = (),
) -> Module:
    """`capture`, with a last parameter for each of these variables, by its example or its type.

    Unless it `stores`, its effects are only for showing, and so it keeps no addresses. A long list
    of numbers is an array, unless Python needs its items, or it is in a parameter named `by_item`.
    """
    attempt = functools.partial(_capture_with, fn, args, kwargs, variables, stores, by_item)
    try:
        return attempt(lists := Lists(None))
    except CompilerError as error:
        failure = error
    for fixed in suspects_among(list(dict.fromkeys(lists.found))):
        try:
            return attempt(Lists(None, fixed))
        except CompilerError as error:  # the first comes with the smaller program
            is_no_news = isinstance(error, LimitError) or error.stack == failure.stack
            failure = failure if is_no_news else error
    raise failure


def check_call(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Refuses an argument that is past a limit. A long list of numbers counts as one input."""
    signature = Signature(fn)
    signature.check_sizes(*signature.map(Lists(None), args, kwargs))


def picked_from(wrt: Any, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    """The parameters and variables in which `wrt` names an item of a list."""
    if wrt in (None, ()):
        return []
    values = {p.name: p.value for p in Signature(fn).bind(args, kwargs)}
    targets = [x for x in targets_of(wrt, list(values)) if x.steps]
    values |= variables_in(wrt, fn, args, kwargs) if targets else {}
    return [x.root for x in targets if _enters_a_list(values[x.root], x.steps)]


def _enters_a_list(x: Any, steps: Sequence[Any]) -> bool:
    for step in steps:
        if packed(x) is not None:
            return True
        x = entries_of(x).get(step) if split(x) else None
    return False


def _capture_with(
    fn: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    variables: Mapping[str, Any],
    stores: bool,
    by_item: Collection[str],
    lists: Lists,
) -> Module:
    signature = Signature(fn)
    own = signature.bind(args, kwargs)
    names, given = [p.name for p in own], [p.value for p in own]
    found = {name: variable_of(fn, Target(name, name), names) for name in variables}
    given += found.values()

    def attempt(fixed: Collection[str]) -> Module:
        def tree(p: Parameter) -> Any:
            if is_model(p.value):
                return as_tree(p.value, p.name, fixed)
            if p.annotation:
                return _as_shown(p.value)
            return p.value if p.name in by_item else lists(p)

        def variable(name: str, x: Any) -> Parameter:
            p = Parameter(name, x, None, True)
            is_packed = not is_model(x) and (made := tree(p)) is not x
            return p._replace(value=made if is_packed else as_tree(x, name, fixed))

        trees = signature.map(tree, args, kwargs)
        signature.check_sizes(*trees)
        transform = getattr(fn, "_transform", None)
        parameters = signature.bind(*transform.convert(*trees) if transform else trees)
        parameters += [variable(name, x) for name, x in variables.items()]
        guards = Guards()
        guards.stores = stores
        return capture_typed(signature, parameters, types_of(parameters), guards, given)

    module = _with_few_fixed(attempt, lambda: float_names([*given, *variables.values()]))
    body = Block((), module.main.body.bindings, module.main.body.results)
    for param, (name, variable) in zip(module.main.params[len(names) :], found.items()):
        if not variable.is_mentioned and param not in body.reads:
            raise unknown(name, names)
    return module


def _with_few_fixed(
    attempt: Callable[[Collection[str]], Module], names: Callable[[], list]
) -> Module:
    """The floats of a model are inputs, but for those that Python needs to know, as for a size."""
    try:
        return attempt(())
    except CompilerError as error:
        if isinstance(error, LimitError) or not (fixed := names()):
            raise
    module = attempt(fixed)
    if not 1 < len(fixed) <= MAX_SUSPECTS:
        return module
    for name in list(fixed):
        with contextlib.suppress(CompilerError):
            attempt(fewer := [other for other in fixed if other != name])
            fixed = fewer
    return attempt(fixed)


def types_of(parameters: Sequence[Parameter]) -> list[Type]:
    """Our annotation types a parameter, unless a type is passed for it."""
    types, examples = [], {}
    for name, x, annotation, *_ in parameters:
        is_type = any(isinstance(leaf, (Tensor, TupleType)) for leaf in tree_leaves(x))
        if annotation is None or is_type or x is None or is_pandas(x):
            types.append(type_of_argument(x, name))
        else:
            types.append(annotation)
            if x is not EMPTY:
                examples[name] = x
    if examples:  # they must fit their annotations
        noted = tuple(t for p, t in zip(parameters, types) if p.name in examples)
        if len(noted) == len(parameters) or _is_determined(noted):
            bind_arguments(Interface(tuple(examples), noted, StaticType(None)), (), examples)
    return types


def _is_determined(types: Sequence[Type]) -> bool:
    try:
        plan_symbols(all_sizes(types))
    except ValueError:
        return False
    return True


def capture_typed(
    signature: Signature,
    parameters: Sequence[Parameter],
    types: Sequence[Type],
    guards: Guards,
    given: Sequence[Any],
) -> Module:
    """`given` are the caller's own arguments, and then any `Variable` that a parameter stands for.

    With guards that watch them, the objects among the arguments are None in the module.
    """
    varied: dict[str, None] = {}

    def attempt(fixed: Collection[str]) -> Module:
        hints: set[Hashable] = {(FIXED, name) for name in fixed}
        return _capture(signature, parameters, types, guards, given, hints, varied)

    return _with_few_fixed(attempt, lambda: list(varied))


def _capture(
    signature: Signature,
    parameters: Sequence[Parameter],
    types: Sequence[Type],
    guards: Guards,
    given: Sequence[Any],
    hints: set[Hashable],
    varied: dict[str, None],
) -> Module:
    plan_symbols(all_sizes(types))
    shown = map(_with_arrays if guards.history is None else _without_objects, types)
    fn, params = signature.fn, tuple(Var(t, p.name) for p, t in zip(parameters, shown))

    def argument(k: int) -> Any:
        p, path = parameters[k], guards.argument(k, parameters[k].name)
        if p.value is Passed.BY_REFERENCE:
            return Outside(given[k], path).force()
        objects = [getattr(t, "value", None) for t in leaf_types(types[k])]
        tree, real = unpack_argument(params[k], objects, p.value, types[k]), given[k]
        if isinstance(real, Variable):
            return tie_variable(tree, real, p.name, types[k])
        return tie(tree, None if real is EMPTY else real, types[k], lambda: path)

    def body() -> Value:
        guards.constant(fn)  # which pins the object of a bound method
        values = list(map(argument, range(len(params))))
        count = sum(not isinstance(x, Variable) for x in given)
        result = call_with(functools.partial(calls.call, fn), parameters[:count], values[:count])
        require_no_views_of(x.value(p.name) for p, x in zip(parameters[count:], given[count:]))
        return pack_result(conclude(result))

    first: CompilerError | None = None
    while True:
        guards.restart()
        with Builder() as builder, capturing(guards, hints) as state:
            state.outer.varied_numbers = varied
            state.symbols.taken.update(s.name for s in Function("", Block(params, (), ())).symbols)
            if not isinstance(fn, functions.Marked):
                builder.functions[signature.name] = Function(signature.name, Block((), (), ()))
            try:
                bindings, result = with_room(lambda: run_sealed(body, ALWAYS))
                if inputs.assumed_wrongly(state):
                    state.start_again(ANY_ORDER)
                if not state.is_void:
                    break
            except CompilerError as error:
                can_unroll = getattr(error, "is_sealed", False) and not state.fallbacks <= hints
                if state.wanted_hints <= hints and not can_unroll:  # it may need a whole list
                    logs = (s for s in state.outer.all_sources() if isinstance(s.stand_in, Log))
                    state.start_again(*((IS_READ, id(log.thing)) for log in logs))
                if state.wanted_hints <= hints and not state.fallbacks <= hints:
                    state.wanted_hints |= state.fallbacks
                    first = first or error
                elif first and isinstance(error, LimitError):  # the fallback was no way out
                    raise first from None
                if state.wanted_hints <= hints:
                    emitted = vars(error).pop("emitted", [])
                    show_what_was_printed(emitted)
                    if guards.history is None:
                        error.captured = _so_far(signature.name, params, emitted, builder)
                    raise
        hints |= state.wanted_hints
    guards.takes_any_order = ANY_ORDER in hints or not guards.relies_on_order
    main = Function(signature.name, Block(params, tuple(bindings), (result.atom,)))
    if isinstance(fn, functions.Marked):
        main = _unwrapped(main, builder)
    _check_closed(main)
    called = reachable(builder.functions | {main.name: main}, [main.name]) - {main.name}
    kept = [*(f for name, f in builder.functions.items() if name in called), main]
    defaults = {p.name: copy_arrays(p.default) for p in parameters if p.default is not EMPTY}
    interface = interface_of(main, tuple(p.name for p in parameters), defaults)
    return Module({f.name: settle_names(f) for f in kept}, main.name, interface)


def _so_far(name: str, params: tuple[Var, ...], emitted: list[Binding], builder: Builder) -> Module:
    """The program up to an error. The variables of the loops that were open become parameters."""
    bindings = tuple({binding.id: binding for binding in emitted}.values())
    free = (leaf for leaf in Block(params, bindings, ()).reads if isinstance(leaf, Var))
    main = settle_names(Function(name, Block((*params, *free), bindings, (static(None),))))
    finished = {n: settle_names(f) for n, f in builder.functions.items() if f.body.results}
    return Module(finished | {name: main}, name, interface_of(main))


def _with_arrays(type_: Type) -> Type:
    """The type that a module shows for a list that is packed."""
    if not isinstance(type_, TupleType):
        return type_
    if type_.container.kind is Packed:
        return type_of_tree(as_arrays(tree_of_type(type_)))
    return TupleType(type_.container, tuple(map(_with_arrays, type_.fields)))


def _as_shown(x: Any) -> Any:
    """An annotation makes arrays of lists anyway."""
    if type(x) is Packed:
        return as_arrays(x)
    parts = split(x)
    has_lists = parts and any(isinstance(y, Tensor) for y in tree_leaves(x))
    return parts[0].build(map(_as_shown, parts[1])) if parts and has_lists else x


def _without_objects(type_: Type) -> Type:
    if isinstance(type_, TupleType):
        return TupleType(type_.container, tuple(map(_without_objects, type_.fields)))
    is_object = isinstance(type_, StaticType) and not isinstance(type_.value, PLAIN)
    return StaticType(None) if is_object else type_


def copy_arrays(tree: Any) -> Any:
    return tree_map(lambda x: np.array(x) if is_array_like(x) else x, tree)


def _unwrapped(main: Function, builder: Builder) -> Function:
    """A `@function` is its own entry, if the entry would do nothing but call it."""
    match main.body.bindings:
        case [only] if only.op is call and list(only.attrs) == ["callee"]:
            callee = builder.functions[only.attrs["callee"]]
            same_types = [p.type for p in callee.params] == [p.type for p in main.params]
            if same_types and only.operands == main.params and only.results == main.body.results:
                return callee
    return Function(builder.function_name("main"), main.body)


def _check_closed(main: Function) -> None:
    for leaf in main.body.reads.keys() - set(main.symbols):
        raise UnsupportedError(
            f"`{leaf.name or 'a value'}` is used outside the branch or function that made it",
            "A closure, an iterator or another object has carried it out. Return it instead.",
        )
