"""The `match` statement: a chain of `if`, whose tests of values and guards may depend on data."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..arrays import operations
from ..arrays.arrays import Staged
from ..arrays.logs import Log
from ..control.branches import Predicate, branch, choose_test
from ..control.identity import identical
from ..state.slots import force
from . import attributes, calls, expressions, objects, statements
from .frames import Frame

SELF_MATCHING = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


def run(frame: Frame, node: ast.Match) -> None:
    subject = expressions.evaluate_optional(frame, node.subject)

    def first_of(cases: list[ast.match_case]) -> None:
        if cases:
            case = cases[0]
            test = _matches(frame, case.pattern, subject)
            if guard := case.guard:
                test = choose_test(test, lambda: expressions.condition(frame, guard), lambda: False)
            branch(test, lambda: statements.run(frame, case.body), lambda: first_of(cases[1:]))

    first_of(node.cases)


def _every(tests: Iterable[Callable[[], Predicate]]) -> Predicate:
    result: Predicate = True
    for test in tests:
        result = choose_test(result, test, lambda: False)
    return result


def _all_match(frame: Frame, patterns: Iterable[ast.pattern], items: Iterable[Any]) -> Predicate:
    return _every(lambda p=p, x=x: _matches(frame, p, x) for p, x in zip(patterns, items))


def _matches(frame: Frame, pattern: ast.pattern, x: Any) -> Predicate:
    frame.at(pattern)
    match pattern:
        case ast.MatchValue(expected):
            other = expressions.evaluate(frame, expected)
            return objects.truth(objects.binary(operator.eq, force(x), other))
        case ast.MatchSingleton(expected):
            return identical(x, expected)
        case ast.MatchAs(_, name) | ast.MatchStar(name):
            inner = getattr(pattern, "pattern", None)
            test = _matches(frame, inner, x) if inner else True
            if name and test is not False:
                frame.store(name, x)
            return test
        case ast.MatchOr(options):
            test = False
            for option in options:
                test = choose_test(test, lambda: True, lambda p=option: _matches(frame, p, x))  # type: ignore[misc]
            return test
        case ast.MatchSequence(parts):
            return _sequence(frame, parts, force(x))
        case ast.MatchMapping(key_nodes, parts, rest):
            x, keys = force(x), [expressions.evaluate(frame, key) for key in key_nodes]
            if not isinstance(x, Mapping) or any(key not in x for key in keys):
                return False
            if rest:
                frame.store(rest, frame.state.register({k: x[k] for k in x if k not in keys}))
            return _all_match(frame, parts, [x[key] for key in keys])
    assert isinstance(pattern, ast.MatchClass)
    return _instance(frame, pattern, force(x))


def _sequence(frame: Frame, parts: list[ast.pattern], x: Any) -> Predicate:
    match list(x) if isinstance(x, Log) else operations.example(x) if isinstance(x, Staged) else x:
        case [*_]:
            x = list(objects.iterate(x))
        case _:
            return False
    items = list(x)
    for position, part in enumerate(parts):
        if isinstance(part, ast.MatchStar) and len(x) >= len(parts) - 1:
            end = len(x) - (len(parts) - position - 1)
            items[position:end] = [frame.state.register(items[position:end])]
    return len(items) == len(parts) and _all_match(frame, parts, items)


def _instance(frame: Frame, pattern: ast.MatchClass, x: Any) -> Predicate:
    kind = expressions.evaluate(frame, pattern.cls)
    if not calls.call(isinstance, (x, kind), {}):
        return False
    if kind in SELF_MATCHING:
        return _all_match(frame, pattern.patterns, [x])
    names = [*getattr(kind, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs]
    if not all(calls.call(hasattr, (x, name), {}) for name in names):
        return False
    items = [force(attributes.get_attribute(x, name)) for name in names]
    return _all_match(frame, [*pattern.patterns, *pattern.kwd_patterns], items)
