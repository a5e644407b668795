"""Python's side of an external call from native code.

    native code                                    Python
    writes the operands into the state's words     makes NumPy arrays of them, where they lie
    takes the GIL, and calls the callback          calls the callee, and checks what it gives
    reads the scalar results from the words        copies the results to their places

A scalar takes one word. An array takes one for its address, and one for each axis. Like the
wrapper, each callback is straight code for its own types:

    def call(w, run):
        (w0, w1, w2, w3) = read(w.fields, 2304)
        y0 = fn(ndarray((w1,), f64, to_read, w0 - 1))
        if not (type(y0) is ndarray and y0.shape == (w3,) and y0.dtype == f64): checked(...)
        ndarray((w3,), f64, to_write, w2 - 1)[...] = y0

That is a pure call. An ordered one goes through the run, which records or replays it.
"""

from __future__ import annotations

import struct
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from compiler.backend.failures import Site
from compiler.errors import CompilerError
from compiler.ir.nodes import Binding, type_of
from compiler.ir.types import Tensor
from compiler.lowering.externals import inputs_of
from compiler.ops.externals.calls import calls_in_turn
from compiler.ops.externals.draws import generator_for, sources_in
from compiler.ops.externals.runs import CallSite, Run, checked
from compiler.ops.externals.scripts import Script, as_tuple

from . import runtime
from .runtime.state import DONE, FIELDS, FIRST_WORD, WRONG_LAYOUT
from .workspace import MEMORY, Workspace

_NAMES = {"ndarray": np.ndarray, "to_read": MEMORY.toreadonly(), "to_write": MEMORY}
_RUN = FIELDS["run"]

Callback = Callable[[Workspace, Run], None]


class Callbacks:
    """The external calls of a program. The words of each begin at `first`."""

    def __init__(self, bindings: Sequence[Binding], first: int) -> None:
        self.functions = tuple(_write_callback(binding, first) for binding in bindings)
        self.end = first + max((_count_words(_types_of(each)) for each in bindings), default=0)
        self.has_ordered = any(map(calls_in_turn, bindings))
        self.sources = {x for each in bindings for x in sources_in(each.attrs["arguments"])}

    def serve(self, workspace: Workspace) -> None:
        """The state only borrows these, so that no cycle keeps a dropped workspace alive."""
        workspace.set(callbacks=id(self.functions), workspace=id(workspace), run=id(None))

    def entry(self, sites: Mapping[int, Site]) -> Callable[..., int]:
        """The way into a program with ordered calls. It takes the workspace, and not its state."""
        enter, sources = runtime.entry_point(), self.sources

        def enter_with_a_run(workspace: Workspace, *arguments: Any) -> int:
            run = Run()
            for source in sources:  # now: a callee may run this function with other generators
                generator_for(run, source)
            workspace.fields[_RUN] = id(run)
            status = enter(workspace.state, *arguments)
            if status not in (DONE, WRONG_LAYOUT):
                try:
                    workspace.fail(status, sites)
                except CompilerError as error:
                    error.recording, error.may_retry = run.recording, run.recording.room >= 0
                    raise
            return status

        return enter_with_a_run


def _types_of(binding: Binding) -> list[Tensor]:
    return [*map(type_of, inputs_of(binding)), *binding.attrs["returns"]]


def _count_words(types: Iterable[Tensor]) -> int:
    return sum(1 + type_.ndim for type_ in types)


class _Place:
    """An operand or a result, as Python's text."""

    def __init__(self, type_: Tensor, word: int, first: int, script: Script) -> None:
        self.type, self.word, self.dtype = type_, word, script.name(type_.dtype)
        self.shape = as_tuple(f"w{word + 1 + axis}" for axis in range(type_.ndim))
        self.scalars = f"w.scalars[{type_.dtype.char!r}]"
        self.position = (first + word) * 8 // type_.dtype.itemsize

    def array(self, memory: str) -> str:
        return f"ndarray({self.shape}, {self.dtype}, {memory}, w{self.word} and w{self.word} - 1)"

    def read(self, is_copied: bool) -> str:
        if self.type.shape:
            return f"{self.array('to_write')}.copy()" if is_copied else self.array("to_read")
        return self.scalars + (".item({})" if self.type.weak else "[{}]").format(self.position)

    def holds(self, y: str) -> str:
        """A quick test, which is true of the usual right result."""
        if not self.type.shape:
            return f"type({y}) is {self.dtype}.type"
        return f"type({y}) is ndarray and {y}.shape == {self.shape} and {y}.dtype == {self.dtype}"

    def target(self) -> str:
        if self.type.shape:
            return f"{self.array('to_write')}[...]"
        return f"{self.scalars}[{self.position}]"


def _write_callback(binding: Binding, first: int) -> Callback:
    attrs, script, places, count = binding.attrs, Script(**_NAMES), list[_Place](), 0
    for type_ in _types_of(binding):
        places.append(_Place(type_, count, first, script))
        count += 1 + type_.ndim
    script.lines.append(f"{as_tuple(f'w{k}' for k in range(count))} = read(w.fields, start)")
    split, is_ordered = len(inputs_of(binding)), calls_in_turn(binding)
    operands = [script.define(x.read(is_copied=is_ordered)) for x in places[:split]]
    args, keywords = attrs["arguments"].write(script, operands)
    outputs = {f"y{k}": place for k, place in enumerate(places[split:])}
    results = as_tuple(outputs)
    expected = as_tuple(f"({place.shape}, {place.dtype})" for place in outputs.values())
    if is_ordered:
        script.lines.append(f"{results} = run.call(site, {args}, {keywords}, {expected})")
    elif len(outputs) == 1:
        script.lines.append(f"y0 = fn(*{args}, **{keywords})")
        script.lines.append(f"if not ({places[-1].holds('y0')}): checked(callee, y0, {expected})")
    else:
        script.lines.append(f"{results} = checked(callee, fn(*{args}, **{keywords}), {expected})")
    script.lines += [f"{place.target()} = {y}" for y, place in outputs.items()]
    site = CallSite(attrs["callee"], binding.origin.stack)
    script.names.update(site=site, callee=site.callee, fn=site.callee.fn, checked=checked)
    read, start = struct.Struct(f"{count}q").unpack_from, 8 * (FIRST_WORD + first)
    callback = script.function("w, run", read=read, start=start)
    return callback if is_ordered else _leaving_no_views(callback, site)


def _leaving_no_views(callback: Callback, site: CallSite) -> Callback:
    """A pure callee reads its operands in place. A debugger must not find them, once freed."""

    def guarded(workspace: Workspace, run: Run) -> None:
        try:
            callback(workspace, run)
        except BaseException as error:
            _forget_locals(error)
            if isinstance(error, CompilerError):
                site.blame(error)
            raise

    return guarded


def _forget_locals(error: BaseException | None) -> None:
    """Up to an error that a caller was handling already: its frames may still be in use."""
    seen, callers = set(), {frame for frame, _ in traceback.walk_stack(sys._getframe(2))}
    while error is not None and id(error) not in seen:
        if error.__traceback__ and error.__traceback__.tb_frame in callers:
            break
        seen.add(id(error))
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
