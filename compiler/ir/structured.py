"""The ops that give a program its structure: tuples, branches, loops, calls, tapes and checks.

    results = if_(test)                 blocks: then, else; no parameters
    carried = for_loop(count, *start)   block: (index, *carried) → carried. None run if count <= 0.
                                        With `reverse`, the index runs from count - 1 down to 0.
    carried = while_loop(go, *start)    block: carried → (go, *carried)
    result  = call(*args)               attributes: callee, and maybe rule, keywords, checkpoint

What a block hands out has a type that makes sense outside it: no size that the block defines.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..errors import RUN_TIME_ERRORS, ShapeError
from .builder import current
from .nodes import Atom, Binding, Block, Function, Var, index_var, size_of_atom, static, type_of
from .op import Op, always, emit, value
from .polynomials import Size
from .pytrees.trees import Container, Record, split
from .signatures import all_sizes, solve_symbols
from .substitute import Substitution
from .types import INT, TAPE, StaticType, TupleType, Type
from .value import Value

if_ = Op("if")
for_loop = Op("for")
while_loop = Op("while")
call = Op("call", effect=always)  # the callee may hold a check; dead code elimination looks


def trace(params: Iterable[Var], body: Callable[..., Iterable[Any]]) -> Block:
    """The block that `body` emits when it is given `params`; it returns the block's results."""
    params = tuple(params)
    with current().block() as bindings:
        results = tuple([value(result).atom for result in body(*map(Value, params))])
    return Block(params, tuple(bindings), results)


def branch(
    test: Any, then: Callable[[], Iterable[Any]], otherwise: Callable[[], Iterable[Any]]
) -> list[Value]:
    """Emits an `if`. Both sides return values of the same types."""
    blocks = trace((), then), trace((), otherwise)
    return emit(if_, map(type_of, blocks[0].results), [test], blocks)


def repeat(
    count: Size, start: Iterable[Any], body: Callable[..., Iterable[Any]], reverse: bool = False
) -> list[Value]:
    """Emits a `for`: `carried = body(i, *carried)`, with types that stay the same."""
    start = [value(x) for x in start]
    types = [x.type for x in start]
    block = trace([index_var(count, "i"), *map(Var, types)], body)
    return emit(for_loop, types, [count, *start], [block], reverse=reverse)


def repeat_while(go: Any, start: Iterable[Any], body: Callable[..., Iterable[Any]]) -> list[Value]:
    """Emits a `while`: `go, *carried = body(*carried)`."""
    start = [value(x) for x in start]
    types = [x.type for x in start]
    return emit(while_loop, types, [go, *start], [trace(map(Var, types), body)])


def carried_through(loop: Binding) -> tuple[tuple[Var, ...], tuple[Atom, ...]]:
    """What a loop carries, as an iteration begins and ends, without the index and the test."""
    (body,) = loop.blocks
    if loop.op is for_loop:
        return body.params[1:], body.results
    return body.params, body.results[1:]


def bind_call(callee: Function, args: Sequence[Any]) -> Substitution:
    """The callee's parameters and symbols, in the terms of a caller that passes these operands."""
    given = dict(zip(callee.params, args, strict=True))
    known = {param: size_of_atom(arg) for param, arg in given.items() if param.type == INT}
    expected = all_sizes(param.type for param in callee.params)
    found = solve_symbols(expected, all_sizes(map(type_of, args)), known)
    return Substitution(found | given)


def call_function(name: str, args: Iterable[Any], **attrs: Any) -> list[Value]:
    """Emits a call of a function of the builder. The arguments must have its parameters' types."""
    callee = current().functions[name]
    atoms = [value(arg).atom for arg in args]
    outside = bind_call(callee, atoms)
    types = [outside.inside(type_of(result)) for result in callee.body.results]
    return emit(call, types, atoms, callee=name, **attrs)


def _show_tuple(show: Any, _: Any, *items: str, container: Container) -> str:
    if container.keys is None:
        text = ", ".join(items)
        return f"[{text}]" if container.kind is list else f"({text}{',' * (len(items) == 1)})"
    if container.kind is dict:
        return "{" + ", ".join(f"{show(k)}: {x}" for k, x in zip(container.keys, items)) + "}"
    if container.has_attributes:
        pairs = ", ".join(f"{key}={item}" for key, item in zip(container.keys, items))
        if issubclass(container.kind, tuple):
            return f"{show(container.kind)}({pairs})"
        if container.kind is Record:
            return f"{show.helper('instance')}({show(container.factory)}, {pairs})"
        return f"{show.helper('record')}({show(container.kind)}, {pairs})"
    plain = _show_tuple(show, _, *items, container=Container(dict, container.keys))
    if container.kind is OrderedDict:
        return f"{show(container.kind)}({plain})"
    factory = "" if container.factory is None else f", {show(container.factory)}"
    return f"{show.helper('dict_like')}({show(container.kind)}, {plain}{factory})"


def show_field(show: Any, types: Sequence[TupleType], x: str, position: int) -> str:
    container = types[0].container
    if container.keys is None or container.has_attributes:
        return x + container.show_key(position)
    return f"{x}[{show(container.keys[position])}]"


make_tuple = Op(
    "tuple",
    infer=lambda *fields, container: TupleType(container, fields),
    evaluate=lambda *items, container: container.build(items),
    show=_show_tuple,
)

field = Op(
    "field",
    infer=lambda x, position: x.fields[position],
    evaluate=lambda x, position: split(x)[1][position],  # type: ignore[index]
    show=show_field,
)


def from_tree(tree: Any) -> Value:
    """One value for a Python tree. Leaves that are neither numbers nor arrays become static."""
    parts = split(tree)
    if parts is not None:
        return make_tuple(*map(from_tree, parts[1]), container=parts[0])
    return Value(static(tree)) if tree is None or isinstance(tree, str) else value(tree)


def put_together(like: Type, leaves: Iterator[Value]) -> Value:
    """Emits a value with the containers of `like`, out of the next leaves."""
    if not isinstance(like, TupleType):
        return next(leaves)
    return make_tuple(*[put_together(f, leaves) for f in like.fields], container=like.container)


def to_tree(x: Value, name: str | None = None) -> Any:
    """A Python tree of the tensors, tapes and static values in `x`, named after their keys."""
    if isinstance(x.type, StaticType):
        return x.type.value
    if not isinstance(x.type, TupleType):
        return x
    container, items = x.type.container, []
    for position, type_ in enumerate(x.type.fields):
        key = container.keys[position] if container.keys else position
        label = key if isinstance(key, str) else name and f"{name}_{key}"
        if isinstance(type_, StaticType):
            items.append(type_.value)
        else:
            items.append(to_tree(field(x, position=position).named(label), label))
    return container.build(items)


# A tape is an immutable record, and a list of them when one field is the tape before. `pack()` is
# the empty tape, which is also the zero of tapes: unpacking it gives zeros of the types asked for.
pack: Op = Op(
    "pack",
    infer=lambda *_: TAPE,
    evaluate=lambda *fields: fields,
    show=lambda show, types, *fields: f"{show.helper('pack')}({', '.join(fields)})",
    read={"pack": lambda *fields: pack(*fields)},
)
unpack = Op("unpack")  # its results declare their types, which may mention earlier results


def unpack_as(tape: Any, types: Iterable[Type | Var]) -> list[Value]:
    return emit(unpack, types, [tape])


# Hands its operands on unchanged. No pass may look through it, or move work across it, which is
# what keeps a checkpoint's recomputation apart from the first computation.
barrier: Op = Op(
    "barrier",
    infer=lambda *types: list(types),
    evaluate=lambda *values: list(values),
    has_many_results=True,
    show=lambda show, types, *values: f"{show.helper('barrier')}({', '.join(values)})",
    read={"barrier": lambda *values: barrier(*values)},
)


def fail_unless(ok: Any, *numbers: Any, error: str, message: str) -> list:
    """Raises the error of that name; each `{}` in the message stands for one of the numbers."""
    if not ok:
        for number in numbers:
            message = message.replace("{}", str(number), 1)
        problem, _, advice = message.partition("\n")
        raise RUN_TIME_ERRORS.get(error, ShapeError)(problem, advice)
    return []


# check(ok, *integers): nothing that follows it may run before it, since it guards them.
check: Op = Op(
    "check",
    infer=lambda *_, error, message: [],
    evaluate=fail_unless,
    has_many_results=True,
    show=lambda show, types, *operands, error, message: (
        f"{show.helper('check')}({', '.join(operands)}, error={error!r}, message={message!r})"
    ),
    read={
        "check": lambda *operands, error, message: check(*operands, error=error, message=message)
    },
    effect=always,
)


def callees(function: Function) -> list[str]:
    return [binding.attrs["callee"] for binding in function.body.walk() if binding.op is call]


def reachable(functions: Mapping[str, Function], roots: Collection[str]) -> set[str]:
    """The roots and all that they call, directly or not."""
    found, waiting = set(), list(roots)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += callees(functions[name])
    return found


LOOPS = (for_loop, while_loop)
CONTROL = (if_, *LOOPS)
