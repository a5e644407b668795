"""The compiler takes its inputs to be apart. For one that is changed, that has to be so.

    step(w, w)            one array, reached in two ways: captured again, with one stand-in
    step(w, w[::-1])      two arrays over one memory: refused
    self.w, self.w.T      the same in an object or a global: see `state/ties`

What was apart when compiling is guarded to stay so.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from compiler.errors import ArgumentError, GradientError, Stack
from compiler.ir.effects.calls import APART, overlaps
from compiler.ir.pytrees.trees import tree_leaves

from ..arrays.logs import IS_READ
from ..state.holders import is_holder
from ..state.outer import Source
from ..state.state import capture_state
from ..state.ties import start_again_tied
from .arguments import SHARED


def keep_apart(changed: Sequence[Source]) -> None:
    everything = dict.fromkeys([*changed, *capture_state().outer.all_sources()])
    if written := [s for s in changed if isinstance(s.thing, np.ndarray)]:
        _keep_arrays_apart([s for s in everything if isinstance(s.thing, np.ndarray)], len(written))
        _keep_out_of_logs(written)
    if altered := [s for s in changed if is_holder(s.thing)]:
        _keep_containers_apart([s for s in everything if is_holder(s.thing)], len(altered))


def keep_untied(held: Sequence[np.ndarray], lasting: Collection[int], varied: set[int]) -> None:
    """For the arrays that a model holds. It still holds the `lasting` ones after the call."""
    state, ids = capture_state(), set(map(id, held))
    read = {id(s.thing): s for s in state.outer.all_sources() if id(s.thing) in ids}
    unread = [x for x in held if id(x) not in read and id(x) in lasting]
    arrays = [source.thing for source in read.values()]
    if any([start_again_tied(*pair) for pair in _splits(arrays, unread, varied)]):
        return
    require_untied(arrays, unread, varied, lambda x: read[id(x)].path().text, state.returned_at)
    if arrays[1:]:
        count, ties = len(list(_ties(arrays, len(arrays)))), state.guards.constant(_ties)
        names = "".join(f"{source.path().variable}, " for source in read.values())
        state.guards.expect(f"len(list({ties}(({names}), {len(arrays)}))) == {count}")


def require_no_views_of(variables: Iterable[Any]) -> None:
    """A module has these as inputs, and a view in another variable as a constant."""
    state, varied = capture_state(), {id(x) for x in tree_leaves(list(variables))}
    sources = (s for s in state.outer.all_sources() if id(s.thing) in varied or not s.is_argument)
    read = {id(s.thing): s for s in sources if isinstance(s.thing, np.ndarray) and varied}
    arrays = [source.thing for source in read.values()]
    require_untied(arrays, [], varied, lambda x: read[id(x)].path().text, state.returned_at)


def require_untied(
    read: Sequence[np.ndarray],
    unread: Sequence[np.ndarray],
    varied: set[int],
    name: Callable[[np.ndarray], str],
    stack: Stack,
) -> None:
    for part, whole in _splits(read, unread, varied):
        is_read = any(whole is x for x in read)
        other = f"`{name(whole)}`" if is_read else "another array of the model"
        raise GradientError(
            f"`{name(part)}` shares memory with {other}, so each would get only a part of "
            "the gradient",
            "Hold one array, and take the view where it is used, as in `h @ self.w.T`. "
            "If they are data, name the weights in `wrt`, or hold a `.copy()`.",
            stack,
        )


def _splits(
    read: Sequence[np.ndarray], unread: Sequence[np.ndarray], varied: set[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """An array that is all a part of another would take its part of that one's gradient."""
    ids = set(map(id, read))
    for part, whole in _ties([*read, *unread], len(read)):
        if id(whole) in ids:
            is_split = not varied.isdisjoint((id(part), id(whole)))
        else:
            is_split = id(whole) in varied and part.base is not None
        if is_split and id(part) in ids:
            yield part, whole


def _ties(arrays: Sequence[np.ndarray], count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each array that lies within another, with that. One of them is among the first `count`."""
    for j, k in overlaps(arrays, count):
        for part, whole in ((arrays[j], arrays[k]), (arrays[k], arrays[j])):
            (low, high), (start, end) = byte_bounds(part), byte_bounds(whole)
            if part is not whole and start <= low and high <= end:
                yield part, whole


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
    if not (changed.is_argument or other.is_argument) and start_again_tied(
        changed.thing, other.thing
    ):
        return None
    problem = f"`{changed.path().text}` is changed, and shares memory with `{other.path().text}`"
    raise ArgumentError(problem, APART, changed.origin.stack if changed.origin else ())
