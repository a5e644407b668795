"""Loops. A short one is unrolled, and any other becomes one `for` or `while` of the IR if it can.

    for _ in range(100):
        total = total + x            `total` starts as 0: one iteration, and then a loop of 99
        todo = todo[todo > 0]        a size that changes: carried as a size and a buffer
        seen[k] = x                  a dict that gets new keys: unrolled after all

Each of these is tried when the plain loop has failed, and its failure says which.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from operator import length_hint
from typing import Any

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.builder import current
from compiler.ir.op import value
from compiler.ir.sizes import at_most

from ..arrays.arrays import Buffer, Scalar, wrap
from ..state.failures import located
from ..state.limits import MAX_UNROLLED, Budget, LimitError
from ..state.slots import UNBOUND, Slot
from ..state.state import Kind, Poison, capture_state
from .branches import Exits, Pending, Predicate, array_truth, branch, choose_test, negate
from .carried import UNROLL, Staging
from .sequences import Indexable, as_walk, count_of, is_walkable

SHORT = 16  # a constant loop of at most this many iterations is unrolled
MAX_PEELED = 2


@dataclass
class Loop:
    body: Callable[[Any], None]  # takes the item
    exits: Exits
    assigned: Iterable[Slot] = ()  # the variables that the text of the body assigns
    walk: Indexable | None = None  # a `for` has this
    test: Callable[[], Predicate] | None = None  # and a `while` this
    index_name: str = "i"
    key: Hashable = None  # the same when the function is captured again
    is_constant: bool = False  # a `while` whose first tests were decided when compiling
    endless: bool = False  # `while True`
    may_leave: bool = True  # whether its text has a `break` or a `return`
    is_for_lists: bool = False  # whether to unroll it if that keeps a list in Python
    retyped: dict[Slot, Poison] = field(default_factory=dict)  # by the first iteration
    resized: dict[Slot, Poison] = field(
        default_factory=dict
    )  # the arrays that are dynamically sized

    @property
    def is_countable(self) -> bool:
        """Whether Python can tell how often it runs."""
        return self.is_constant if self.walk is None else isinstance(self.walk.count, int)

    @property
    def can_unroll(self) -> bool:
        return self.is_countable and (self.walk is None or self.walk.count <= MAX_UNROLLED)  # type: ignore[operator]

    def iteration(self, item: Any) -> Predicate:
        """Runs the body, and says whether the loop may go on."""
        self.body(item)
        if self.exits.skip.read() is not False:
            capture_state().store(self.exits.skip, False)
        stopped = self.exits.stop.read()
        if self.test is None:
            return negate(stopped)
        return choose_test(stopped, lambda: False, self.test)


def run_for(iterable: Any, loop: Loop, iterate: Callable[[Any], Iterator[Any]]) -> None:
    if is_walkable(iterable):
        count = count_of(iterable)
        is_hinted = not {loop.key, (UNROLL, loop.key)}.isdisjoint(capture_state().hints)
        if not isinstance(count, int) or (count > SHORT and not is_hinted):
            return _keep_or_unroll(replace(loop, walk=as_walk(iterable)), True)
        if count > SHORT and loop.key not in capture_state().hints:
            return _unroll_for_lists(loop, as_walk(iterable), count)
    _unroll(loop, iterate(iterable))


def _unroll_for_lists(loop: Loop, walk: Indexable, count: int) -> None:
    """So that Python holds their items. If it cannot anyway, the middle stays one loop.

    The last iteration is always unrolled, since what it appends may still be changed.
    """
    middle = Indexable(count - 3, lambda i: walk.item(i + 2))
    rest = replace(loop, walk=middle, is_for_lists=True)
    _unroll(loop, map(walk.item, range(2)))
    loop.exits.unless(loop.exits.stop, lambda: _keep_or_unroll(rest, True))
    loop.exits.unless(loop.exits.stop, lambda: _unroll(loop, map(walk.item, [count - 1])))


def run_while(loop: Loop) -> None:
    assert loop.test is not None
    go = loop.test()
    state, loop.is_constant = capture_state(), go is True
    if go is True and (UNROLL, loop.key) in state.hints:
        problem = "this loop's list cannot be kept as arrays, and its length depends on data"
        return _unroll(loop, itertools.repeat(None), UnsupportedError(problem))
    if go is True and loop.key not in state.long_loops:  # it may be a short constant loop
        with state.region(Kind.TRIAL) as trial:
            for _ in range(SHORT):
                if (go := loop.iteration(None)) is not True:
                    break
        loop.is_constant = go is True
        if go is False or trial.resized:
            state.keep(trial)
        else:
            state.long_loops.update([loop.key] if go is True else [])
            go = True
    _keep_or_unroll(loop, go)


def _keep_or_unroll(loop: Loop, go: Predicate, peeled: int = 0) -> None:
    if go is False or (loop.walk is not None and at_most(loop.walk.count, 0)):
        return
    origin, staging = current().origin, Staging(loop, go)
    try:
        return staging.run()
    except Pending:
        return
    except LimitError:
        raise
    except Exception as error:
        failure = located(error)
    current().origin = origin
    if staging.resized.keys() - loop.resized.keys() and not loop.can_unroll:
        resized = loop.resized | staging.resized
        return _keep_or_unroll(replace(loop, retyped={}, resized=resized), go, peeled)
    is_first = isinstance(failure, UnboundLocalError) or "peels" in vars(failure)
    if peeled < MAX_PEELED and (loop.retyped or is_first):
        runs = go if loop.walk is None else array_truth(wrap(value(loop.walk.count) > 0))
        if loop.retyped:
            why = next(iter(loop.retyped.values())).problem
            message = (
                f"this loop must run at least once\nIts first iteration changes a type: {why}."
            )
            ops.require(value(runs), message)
        return branch(bool(loop.retyped) or runs, lambda: _peel(loop, peeled + 1), lambda: None)
    if loop.walk is not None and isinstance(loop.walk.count, int):
        return _unroll(loop, map(loop.walk.item, range(loop.walk.count)), failure)
    if loop.walk is not None or go is not True:
        raise failure
    _unroll(loop, itertools.repeat(None), failure)


def _peel(loop: Loop, peeled: int) -> None:
    """The first iteration, and then a loop of the others."""
    origin, walk = current().origin, loop.walk
    go = loop.iteration(None if walk is None else walk.item(0))
    rest = replace(loop, walk=None if walk is None else walk.after(1), retyped={}, resized={})
    current().origin = origin
    loop.exits.unless(
        loop.exits.stop, lambda: _keep_or_unroll(rest, walk is not None or go, peeled)
    )


def _unroll(loop: Loop, items: Iterator[Any], failure: Exception | None = None) -> None:
    origin, exits = current().origin, loop.exits
    length = length_hint(items) if loop.walk is None else loop.walk.count
    budget = Budget(length if isinstance(length, int) and not loop.may_leave else 0, failure)
    while (item := _fetch(items, exits)) is not UNBOUND:
        if loop.test is None:
            exits.unless(exits.stop, functools.partial(loop.iteration, item))
            go: Predicate = exits.stop.read() is not True
        elif isinstance(go := loop.iteration(item), Scalar):
            assert failure is not None
            raise failure
        current().origin = origin
        if not go:
            return
        budget.spend()


def _fetch(items: Iterator[Any], exits: Exits) -> Any:
    """The next item. Python would not ask for it on the paths that have left the loop, so on
    those, what the user's generators did to get it is undone."""
    state, stopped = capture_state(), exits.stop.read()
    if stopped is False:
        return next(items, UNBOUND)
    asked: list[Any] = []
    outer, state.overrunning = state.overrunning, asked
    try:
        with state.region(Kind.TRIAL) as trial:
            item = next(items, UNBOUND)
    finally:
        state.overrunning = outer
    state.keep(trial)
    state.overrun.update({id(iterator): iterator for iterator in asked})
    own = min(map(state.birth, asked), default=trial.start)  # what is younger is their own state
    for changed in trial.resized:
        if state.birth(changed) < own and not isinstance(changed, Iterator):
            with state.region(Kind.DATA):
                state.check_resizable(changed, f"a {type(changed).__name__}")
    seen = [s for s in trial.saved if s.born < own or isinstance(s.holder, Buffer)]

    def undo() -> None:
        for slot in seen:
            state.store(slot, trial.saved[slot])

    if seen:
        branch(stopped, undo, lambda: None)
    return item
