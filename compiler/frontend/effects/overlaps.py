"""The compiler takes its inputs to be apart. For one that is changed, that has to be so.

    step(w, w)            one array, reached in two ways: captured again, with one stand-in
    step(w, w[::-1])      two arrays over one memory: refused

What was apart when compiling is guarded to stay so.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from compiler.errors import ArgumentError
from compiler.ir.effects.calls import APART, overlaps

from ..arrays.logs import IS_READ
from ..state.holders import is_holder
from ..state.outer import Source
from ..state.state import capture_state
from .arguments import SHARED


def keep_apart(changed: Sequence[Source]) -> None:
    everything = dict.fromkeys([*changed, *capture_state().outer.all_sources()])
    if written := [s for s in changed if isinstance(s.thing, np.ndarray)]:
        _keep_arrays_apart([s for s in everything if isinstance(s.thing, np.ndarray)], len(written))
        _keep_out_of_logs(written)
    if altered := [s for s in changed if is_holder(s.thing)]:
        _keep_containers_apart([s for s in everything if is_holder(s.thing)], len(altered))


def _keep_arrays_apart(sources: list[Source], count: int) -> None:
    guards = capture_state().guards
    for j, k in overlaps([source.thing for source in sources], count):
        _make_one(sources[j], sources[k])
    arrays = "".join(f"{source.path().variable}, " for source in sources)
    guards.expect(f"{guards.constant(_can_be_written)}(({arrays}), {count})")


def _keep_out_of_logs(written: list[Source]) -> None:
    """The items of a log that is read whole are copies."""
    state, arrays = capture_state(), "".join(f"{source.path().variable}, " for source in written)
    for log, _ in state.outer.histories.values():
        items, path = log.outside.thing, log.outside.path
        if _holds_any(items, [source.thing for source in written]):
            state.start_again((IS_READ, id(items)))
        state.guards.expect(f"not {state.guards.constant(_holds_any)}({path.variable}, ({arrays}))")


def _holds_any(items: list, arrays: Sequence[np.ndarray]) -> bool:
    are_arrays = type(items[0]) is np.ndarray
    return are_arrays and any(np.may_share_memory(x, y) for x in items for y in arrays)


def _can_be_written(arrays: tuple[np.ndarray, ...], count: int) -> bool:
    return all(x.flags.writeable for x in arrays[:count]) and not any(overlaps(arrays, count))


def _keep_containers_apart(sources: list[Source], count: int) -> None:
    guards = capture_state().guards
    altered = {id(source.thing): source for source in sources[:count]}
    for source in sources:
        if altered.get(id(source.thing), source) is not source:
            _make_one(altered[id(source.thing)], source)
    variables = [source.path().variable for source in sources]
    passed = [variable for variable, key in guards.passed.items() if key not in altered]
    guards.expect_distinct(variables[:count], [*variables[count:], *passed])


def _make_one(changed: Source, other: Source) -> None:
    state, hint = capture_state(), (SHARED, id(changed.thing))
    if changed.thing is other.thing and hint not in state.hints:
        return state.start_again(hint)
    problem = f"`{changed.path().text}` is changed, and shares memory with `{other.path().text}`"
    raise ArgumentError(problem, APART, changed.origin.stack if changed.origin else ())
