"""The effect of each kind of statement.

    if x < 0:                      if x < 0:
        return -x        →             return -x
    rest                           else:
                                       rest

That covers most early exits with no flag at run time. After any other, the rest of the block runs
in a branch on the flag that the exit has set.
"""

from __future__ import annotations

import ast
import functools
import importlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from compiler.errors import UnsupportedError
from compiler.text.reader import SYNTAX_OPERATORS

from ..arrays.arrays import Array, Staged
from ..arrays.outside import read_entry
from ..arrays.writes import update_item
from ..control import loops
from ..control.branches import branch
from ..control.growth.histories import to_read
from ..control.joins import held
from ..control.picks import Picked
from ..control.sequences import ranges_as_arrays
from ..state.failures import advised
from ..state.slots import UNBOUND, Slot, force
from ..state.source import own_nodes
from . import attributes, calls, exceptions, matching, objects, subscripts
from .expressions import condition, evaluate, evaluate_lazily, evaluate_optional, make_function
from .frames import Frame
from .oversight import overseen
from .value_guards import pin


def run(frame: Frame, block: Sequence[ast.stmt]) -> None:
    exits = frame.exits
    for position, node in enumerate(block, 1):
        if isinstance(node, ast.If):
            if _if(frame, node, block[position:]):
                return
        else:
            execute(frame, node)
        if exits.skip.read() is not False:
            if rest := block[position:]:
                exits.unless(exits.skip, lambda: run(frame, rest))
            return


def _if(frame: Frame, node: ast.If, rest: Sequence[ast.stmt]) -> bool:
    """Says whether it has run the `rest` of the block too."""
    test, then, otherwise = condition(frame, node.test), node.body, node.orelse
    absorbs = not isinstance(test, bool) and (_leaves(then) or _leaves(otherwise))
    if absorbs:
        then, otherwise = (side if _leaves(side) else [*side, *rest] for side in (then, otherwise))
    frame.at(node.test)
    branch(test, lambda: run(frame, then), lambda: run(frame, otherwise))
    return absorbs


def _leaves(block: Sequence[ast.stmt]) -> bool:
    """Whether every path through the block jumps out of it."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _leaves(last.body) and _leaves(last.orelse)
    return isinstance(last, (ast.Return, ast.Break, ast.Continue))


def execute(frame: Frame, node: ast.stmt) -> None:
    exits = frame.exits
    match node:
        case ast.Assign(targets, right):
            x = evaluate_optional(frame, right)
            for target in targets:
                assign(frame, target, x)
        case ast.AnnAssign(target, _, right):
            if right is not None:
                assign(frame, target, evaluate_optional(frame, right))
        case ast.AugAssign():
            _augment(frame, node)
        case ast.Expr(expression):
            evaluate_optional(frame, expression)
        case ast.Return(result):
            frame.state.store(exits.result, result and evaluate_optional(frame, result))
            exits.leave(exits.returned)
        case ast.Break() | ast.Continue():
            exits.leave(exits.stop if isinstance(node, ast.Break) else exits.skip)
        case ast.For() | ast.While():
            _loop(frame, node)
        case ast.FunctionDef(name) | ast.ClassDef(name):
            decorators = [evaluate(frame, decorator) for decorator in node.decorator_list]
            is_class = isinstance(node, ast.ClassDef)
            made = _class(frame, node) if is_class else make_function(frame, node)  # type: ignore
            for decorator in reversed(decorators):
                made = calls.call(decorator, (made,), {})
            frame.store(name, made)
        case ast.Assert(test):
            if __debug__:
                branch(
                    condition(frame, test), lambda: None, lambda: exceptions.run_raise(frame, node)
                )
        case ast.Raise():
            exceptions.run_raise(frame, node)
        case ast.Try():
            exceptions.run_try(frame, node)
        case ast.With(items, body):
            with exceptions.entered(frame, items):
                run(frame, body)
        case ast.Match():
            matching.run(frame, node)
        case ast.Delete(targets):
            for target in targets:
                assign(frame, target, UNBOUND)
        case ast.Import() | ast.ImportFrom():
            _import(frame, node)
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case _:
            frame.at(node)
            raise UnsupportedError(f"this statement ({type(node).__name__}) is not supported")


def assign(frame: Frame, target: ast.expr, x: Any) -> None:
    """`target = x`, or `del target` for UNBOUND."""
    match target:
        case ast.Name(name):
            frame.at(target)
            frame.store(name, x)
            frame.note(target, x)
        case ast.Tuple(parts) | ast.List(parts):
            frame.at(target)
            items = [x] * len(parts) if x is UNBOUND else _unpack(frame, force(x), parts)
            for part, item in zip(parts, items):
                assign(frame, part.value if isinstance(part, ast.Starred) else part, item)
        case ast.Attribute(owner, name):
            on_holder = _holder(frame, owner)
            frame.at(target)
            on_holder(lambda holder: attributes.set_attribute(holder, name, x))
            frame.note(target, x)
        case ast.Subscript(owner, key):
            on_holder, index = _holder(frame, owner), evaluate(frame, key)
            frame.at(target)
            on_holder(lambda holder: subscripts.set_item(holder, index, x))


def _holder(frame: Frame, owner: ast.expr) -> Callable[[Callable[[Any], None]], None]:
    """A function that makes a change to the owner, which may be picked by data."""
    if isinstance(x := evaluate_lazily(frame, owner), Picked):
        return lambda change: x.each(lambda each: change(force(each)))
    holder = force(x)
    return lambda change: change(holder)


def _unpack(frame: Frame, x: Any, parts: list[ast.expr]) -> list[Any]:
    star = next((i for i, part in enumerate(parts) if isinstance(part, ast.Starred)), None)
    if objects.is_number(x):
        advice = "For positions beside the items of a loop, use `enumerate(...)`."
        raise advised(TypeError(f"cannot unpack one number into {len(parts)} names"), advice)
    if star is None and isinstance(x, Array) and x.ndim:
        x = objects.with_length(x, len(parts))
    items = list(itertools.islice(objects.iterate(x), len(parts) + 1 if star is None else None))
    if star is not None and len(items) >= len(parts) - 1:
        end = len(items) - (len(parts) - star - 1)
        items[star:end] = [frame.state.register(items[star:end])]
    if len(items) != len(parts):
        found = len(x) if isinstance(x, (tuple, list, Staged)) else len(items)
        raise ValueError(f"cannot unpack {found} values into {len(parts)} names")
    return items


def _augment(frame: Frame, node: ast.AugAssign) -> None:
    function = SYNTAX_OPERATORS[type(node.op)]

    def updated(old: Any) -> Any:
        old, other = held(old), evaluate_optional(frame, node.value)
        frame.at(node)
        return objects.in_place(function, old, other)

    def change_attribute(name: str, holder: Any) -> None:
        frame.at(node.target)
        x = updated(attributes.get_attribute(holder, name))
        attributes.set_attribute(holder, name, x)
        frame.note(node.target, x, in_place=True)

    def change_item(index: Any, holder: Any) -> None:
        frame.at(node.target)
        old = subscripts.get_item(holder, index)
        if isinstance(holder, Array):
            other = evaluate(frame, node.value)
            frame.at(node)
            update_item(function, holder, ranges_as_arrays(index), old, other)
        else:
            subscripts.set_item(holder, index, updated(old))

    match node.target:
        case ast.Name(name):
            frame.store(name, x := updated(evaluate_lazily(frame, node.target)))
            frame.note(node.target, x, in_place=True)
        case ast.Attribute(owner, name):
            _holder(frame, owner)(functools.partial(change_attribute, name))
        case ast.Subscript(owner, key):
            _holder(frame, owner)(functools.partial(change_item, evaluate(frame, key)))


def index_name(target: ast.expr, source: ast.expr) -> str:
    """The user's name for a loop's index, if they have one."""
    match target, source:
        case ast.Name(name), ast.Call(ast.Name("range"), [_]):
            return name
        case ast.Tuple([ast.Name(name), _]), ast.Call(ast.Name("enumerate"), [_], []):
            return name
    return "i"


def _loop(frame: Frame, node: ast.For | ast.While) -> None:
    exits = frame.exits
    names = (part for part in own_nodes(node) if isinstance(part, ast.Name))
    stored = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
    assigned: list[Slot] = [s for name in stored if (s := frame.slots.get(name)) and s.born]

    def body(item: Any) -> None:
        if isinstance(node, ast.For):
            assign(frame, node.target, item)
        run(frame, node.body)

    may_leave = any(isinstance(part, (ast.Break, ast.Return)) for part in own_nodes(node))
    loop = loops.Loop(body, exits, assigned, key=node, may_leave=may_leave)
    if isinstance(node, ast.For):
        source = to_read(evaluate(frame, node.iter))
        loop.index_name = index_name(node.target, node.iter)
        frame.at(node.iter)
        loops.run_for(source, loop, objects.iterate)
    else:
        loop.test = lambda: condition(frame, node.test)
        loop.endless = isinstance(node.test, ast.Constant)
        frame.at(node.test)
        loops.run_while(loop)
    stopped = exits.end_loop()

    def finished() -> None:
        exits.resume()
        run(frame, node.orelse)

    if node.orelse:
        branch(stopped, lambda: None, finished)


def _class(frame: Frame, node: ast.ClassDef) -> type:
    bases = [evaluate(frame, base) for base in node.bases]
    keywords = {str(keyword.arg): evaluate(frame, keyword.value) for keyword in node.keywords}
    body = frame.make_function(node)
    for name in body.__code__.co_names:  # Python runs the body itself, though not its methods
        if entry := read_entry(frame.function.__globals__, name, name):
            pin(entry.force())
    frame.at(node)
    with overseen(body):
        return frame.state.register(__build_class__(body, node.name, *bases, **keywords))


def _import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    frame.at(node)
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            namespace = frame.function.__globals__
            module = __import__(node.module or "", namespace, None, [alias.name], node.level)
            x = force(attributes.get_attribute(module, alias.name))
        else:
            x = importlib.import_module(alias.name) if alias.asname else __import__(alias.name)
        frame.store(alias.asname or alias.name.partition(".")[0], x)
