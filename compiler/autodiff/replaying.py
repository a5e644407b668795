"""A derivative that runs its forward pass again must not draw, print or call again.

    saved = external("record", int)            external("replay", (), saved, last=True)
    y = checkpoint(f)(x)                       y, tape = f_forward(x)
    external("end", ())                        external("end", ())

The ordered calls between the first two markers are recorded. Those between the others get the
recorded results. Code with no such call gets no markers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ..ir.builder import current
from ..ir.nodes import Binding, Block
from ..ir.substitute import splice
from ..ir.types import INT
from ..ir.value import Value
from ..ops.externals import call_external, has_ordered, runs

T = TypeVar("T")


def _around(emit: Callable[[], T], begin: Callable[[], Any]) -> tuple[T, Any]:
    """Emits `begin` and an end around what `emit` does, if that has an ordered call."""
    builder = current()
    with builder.block() as bindings:
        result = emit()
    if not has_ordered(Block((), tuple(bindings), ()), builder.functions):
        builder.bindings += bindings
        return result, None
    marker = begin()
    builder.bindings += bindings
    call_external(runs.end, [])
    return result, marker


def recorded(emit: Callable[[], T]) -> tuple[T, Value | None]:
    """What `emit` gives, and the number of its recording if it needs one."""
    return _around(emit, lambda: call_external(runs.record, [INT])[0].named("recording"))


@contextmanager
def replaying(recording: Value | None, last: bool = False) -> Iterator[None]:
    """After the `last` replay, the recording is freed."""
    if recording is not None:
        call_external(runs.replay, [], recording, **{"last": True} if last else {})
    yield
    if recording is not None:
        call_external(runs.end, [])


def aside(emit: Callable[[], T]) -> T:
    """For what a derivative adds in the middle of a stretch that may be recorded or replayed."""
    return _around(emit, lambda: call_external(runs.aside, []))[0]


def resuming(recording: runs.Recording, emit: Callable[[], T]) -> T:
    """For code whose first calls an earlier run has already made."""
    return _around(emit, lambda: call_external(runs.resumption(recording), []))[0]


def replayed(block: Block, recording: Value | None) -> Block:
    with current().block() as bindings, replaying(recording):
        bindings += block.bindings
    return Block(block.params, tuple(bindings), block.results)


@contextmanager
def run_once(block: Block, args: Iterable[Any]) -> Iterator[Block]:
    """The block in a form that may run any number of times inside, all on the same draws."""
    if not has_ordered(block, current().functions):
        yield block
        return
    _, recording = recorded(lambda: splice(block, args))
    yield replayed(block, recording)
    with replaying(recording, last=True):
        pass


def recording_of(call: Binding) -> tuple[list[Binding] | None, Value | None]:
    """What takes the place of a checkpoint's first call, and the number of its recording."""
    builder = current()
    with builder.block() as bindings, builder.at(call.origin):
        _, recording = recorded(lambda: builder.bindings.append(call))
    return None if recording is None else bindings, recording
