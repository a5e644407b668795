"""Comprehensions and generator expressions.

    [f(row) for row in x]              a Python list, or one loop that fills a list
    sum(f(row) for row in x if ...)    one loop with a running total, whatever the length

A generator expression can be pulled from, as in Python, or can push its items into a consumer.
Only the second way lets the iterations and the filters depend on data.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator
from operator import length_hint
from typing import Any

from compiler.errors import UnsupportedError

from ..control import addresses, collecting, loops
from ..control.branches import Exits, branch
from ..control.growth import methods
from ..control.growth.histories import to_read
from ..control.growth.lists import GrownList
from ..control.sequences import as_walk, is_walkable
from ..state.failures import located
from ..state.limits import Budget, LimitError
from ..state.slots import force
from . import expressions, objects, statements
from .frames import Frame

APPENDS = "it is a loop of appends"  # a hint, with the comprehension


class Generator:
    def __init__(self, frame: Frame, node: Any) -> None:
        self._node = node
        frame.state.register(self)
        self._first = to_read(expressions.evaluate(frame, node.generators[0].iter))
        targets = [part for clause in node.generators for part in ast.walk(clause.target)]
        self._names = [part.id for part in targets if isinstance(part, ast.Name)]
        self._frame = frame.child(self._names)
        self._items: Iterator[Any] | None = None

    def __iter__(self) -> Generator:
        return self

    def __next__(self) -> Any:
        if self._items is None:
            self._items = self._frame.state.register(self._pull(0))
        origin = self._frame.builder.origin
        item = next(self._items)
        self._frame.builder.origin = origin
        return item

    def _source(self, depth: int) -> Any:
        node = self._node.generators[depth].iter
        source = to_read(expressions.evaluate(self._frame, node)) if depth else self._first
        self._frame.at(node)
        return source

    def _element(self) -> Any:
        frame, node = self._frame, self._node
        if isinstance(node, ast.DictComp):
            return expressions.evaluate(frame, node.key), expressions.evaluate_optional(
                frame, node.value
            )
        return expressions.evaluate_optional(frame, node.elt)

    def _pull(self, depth: int) -> Iterator[Any]:
        if depth == len(self._node.generators):
            yield self._element()
            return
        frame, clause = self._frame, self._node.generators[depth]
        try:
            source = objects.iterate(self._source(depth))
        except UnsupportedError:
            frame.state.wanted_hints.add((APPENDS, self._node))
            raise
        budget = Budget(0 if isinstance(self._node, ast.GeneratorExp) else length_hint(source))
        for item in source:
            statements.assign(frame, clause.target, item)
            if all(self._passes(test) for test in clause.ifs):
                yield from self._pull(depth + 1)
            frame.at(self._node)
            budget.spend()

    def _passes(self, node: ast.expr) -> bool:
        test = expressions.condition(self._frame, node)
        if not isinstance(test, bool):
            self._frame.state.wanted_hints.add((APPENDS, self._node))
            raise UnsupportedError(
                "this filter depends on data, so the number of items is known only at run time",
                "Make a list of the items, or give the generator straight to `sum`.",
            )
        return test

    def as_list(self) -> Any:
        """All the items, from one loop if they are many and that is possible."""
        frame, (clause, *others) = self._frame, self._node.generators
        appends = APPENDS, self._node
        if self._items is None and not others and not clause.ifs and is_walkable(self._first):
            frame.state.check_resizable(self, "a generator")
            walk = self._first = as_walk(self._first)
            is_constant = isinstance(walk.count, int)
            try:
                is_long = not is_constant or walk.count > collecting.LONG  # type: ignore[operator]
                is_long = is_long and {self._node, appends}.isdisjoint(frame.state.hints)
                name = statements.index_name(clause.target, clause.iter)
                key = self._node if is_constant else None
                rows = collecting.collect(walk, self._item, name, key) if is_long else None
                if rows is not None:
                    if addresses.are_wanted() and collecting.holds_arrays(rows):
                        frame.state.start_again(appends)  # since its rows have no addresses
                    self._items = frame.state.register(iter(()))
                    return rows
            except Exception as error:
                if not is_constant or isinstance(error, LimitError):
                    raise located(error) from None
        if appends in frame.state.hints:
            made = GrownList.of(frame.state.register([]))
            self.push(functools.partial(methods.append, made), Exits())
            return force(made.real)
        return frame.state.register(list(self))

    def _item(self, item: Any) -> Any:
        """The element for one item of the source, computed in a scope of its own."""
        outer, self._frame = self._frame, self._frame.child(self._names)
        try:
            statements.assign(self._frame, self._node.generators[0].target, item)
            return self._element()
        finally:
            self._frame = outer

    def push(self, consume: Callable[[Any], None], exits: Exits) -> None:
        """Calls `consume` on each item, until it sets `exits.stop`."""
        if self._items is not None:
            return loops.run_for(self, loops.Loop(consume, exits), objects.iterate)
        state = self._frame.state
        state.check_resizable(self, "a generator")
        self._push(0, consume, exits)
        self._items = state.register(iter(()))
        if exits.stop.read() is not False:
            state.overrun[id(self)] = self

    def _push(self, depth: int, consume: Callable[[Any], None], exits: Exits) -> None:
        if depth == len(self._node.generators):
            origin = self._frame.builder.origin
            item = self._element()
            self._frame.builder.origin = origin
            return consume(item)
        frame, clause = self._frame, self._node.generators[depth]

        def filtered(tests: list[ast.expr]) -> None:
            if not tests:
                return self._push(depth + 1, consume, exits)
            test = expressions.condition(frame, tests[0])
            branch(test, lambda: filtered(tests[1:]), lambda: None)

        def body(item: Any) -> None:
            statements.assign(frame, clause.target, item)
            filtered(clause.ifs)

        name = statements.index_name(clause.target, clause.iter)
        loops.run_for(
            self._source(depth), loops.Loop(body, exits, index_name=name), objects.iterate
        )


def each(iterable: Any, consume: Callable[[Any], None], exits: Exits) -> None:
    """A `for` statement whose body is `consume`."""
    if isinstance(iterable, Generator):
        iterable.push(consume, exits)
    else:
        loops.run_for(iterable, loops.Loop(consume, exits), objects.iterate)


def evaluate(frame: Frame, node: Any) -> Any:
    items = Generator(frame, node)
    if isinstance(node, ast.GeneratorExp):
        return items
    if isinstance(node, ast.ListComp):
        return items.as_list()
    return frame.state.register((set if isinstance(node, ast.SetComp) else dict)(items))
