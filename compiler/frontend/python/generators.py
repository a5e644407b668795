"""Generator functions. Only the statements that hold a `yield` need to be able to pause.

Their tests and loops must be decided when compiling, since the consumer counts the items in Python.
Every other statement runs as usual, and may depend on data.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from compiler.errors import UnsupportedError

from ..state.limits import Budget
from ..state.source import own_nodes
from . import exceptions, expressions, objects, statements
from .frames import Frame


def generate(frame: Frame) -> Iterator[Any]:
    for item in _run(frame, frame.definition.body):
        origin, frame.builder.origin = frame.builder.origin, frame.caller
        yield item
        frame.builder.origin = origin


def _run(frame: Frame, block: Sequence[ast.stmt]) -> Iterator[Any]:
    for node in block:
        if any(isinstance(part, (ast.Yield, ast.YieldFrom)) for part in own_nodes(node)):
            yield from _pausing(frame, node)
        else:
            statements.run(frame, [node])
        frame.at(node)
        if _decided(frame.exits.skip.read()):
            return


def _decided(test: Any) -> bool:
    if not isinstance(test, bool):
        raise UnsupportedError(
            "the number of items that this generator yields depends on data",
            "Write the loop where the items are used, or fill an array with `out[i] = ...`.",
        )
    return test


def _pausing(frame: Frame, node: ast.stmt) -> Iterator[Any]:
    match node:
        case ast.Expr(ast.Yield(item)):
            yield item and expressions.evaluate_optional(frame, item)
        case ast.Expr(ast.YieldFrom(source)):
            yield from objects.iterate(expressions.evaluate(frame, source))
        case ast.If(test, then, otherwise):
            taken = then if _decided(expressions.condition(frame, test)) else otherwise
            yield from _run(frame, taken)
        case ast.For() | ast.While():
            budget, exits = Budget(), frame.exits
            for _ in _iterations(frame, node):
                yield from _run(frame, node.body)
                frame.state.store(exits.skip, False)
                if exits.stop.read():
                    break
                budget.spend()
            if not exits.end_loop():
                yield from _run(frame, node.orelse)
        case ast.With(items, body):
            with exceptions.entered(frame, items):
                yield from _run(frame, body)
        case ast.Try(body, [], [], final):
            with exceptions.finishing(frame, lambda: statements.run(frame, final)):
                yield from _run(frame, body)
        case _:
            frame.at(node)
            raise UnsupportedError(
                "`yield` is not supported here",
                "It must be a statement of its own, in `if`, `for`, `while`, `with` or `try` with "
                "only a `finally`.",
            )


def _iterations(frame: Frame, node: ast.For | ast.While) -> Iterator[None]:
    if isinstance(node, ast.While):
        while _decided(expressions.condition(frame, node.test)):
            yield
    else:
        for item in objects.iterate(expressions.evaluate(frame, node.iter)):
            statements.assign(frame, node.target, item)
            yield
