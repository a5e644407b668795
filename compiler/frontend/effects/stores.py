"""What a function that is not compiled seems to change, as read from its bytecode, by names.

self.t = t                 ("t", False)            it is assigned
W[0] = 1, W.fill(0)        ("W", True)             it is changed in place
update(W, step=s)          ("W", "update(0)")      it is, if that parameter is
"""

from __future__ import annotations

import dis
from collections.abc import Collection, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..state.holders import CHANGES, CONTAINERS
from ..state.source import all_codes

Store = tuple[str, bool | str]
Span = tuple[Any, Any]  # of an expression: the line and column at which it begins, and ends

NAMED = ("ATTR", "METHOD", "GLOBAL", "DEREF")  # the instructions whose operand is a name
WRITING_METHODS = CHANGES | {"fill", "put", "partition", "resize"}
WRITING_FUNCTIONS = "at copyto fill_diagonal place put put_along_axis putmask shuffle"
WRITTEN = {f"{name}(0)" for name in WRITING_FUNCTIONS.split()}
SUBSCRIPT_STORES = ("STORE_SUBSCR", "STORE_SLICE")
SAME_MEMORY = ("T", "flat", "ravel", "reshape")


def may_change(stores: Collection[Store], name: str, x: Any) -> bool:
    """`np.sort(...)` changes nothing, and `items.sort()` does."""
    is_mutable = isinstance(x, (*CONTAINERS, np.ndarray))
    return (name, False) in stores or (is_mutable and is_in_place(stores, name))


def is_in_place(stores: Collection[Store], name: str) -> bool:
    for each in (names := [name]):
        if (each, True) in stores or each in WRITTEN or each.endswith("(out)"):
            return True
        names += {to for x, to in stores if x == each and isinstance(to, str)}.difference(names)
    return False


def stores_of(fn: FunctionType) -> set[Store]:
    return {store for code in all_codes(fn.__code__) for store in _Scan(code)}


class _Scan:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.parameters = [name for name in own if name not in ("self", "cls")]
        # The name that a local stands for, as after `w = self.w`, or in `for w in self.weights`.
        self.aliases = {name: f"{code.co_name}({name})" for name in self.parameters}
        self.certain = set(self.aliases)  # the locals that have met no jump since they were bound
        self.loaded: dict[Any, str] = {}  # by where an expression begins, its latest name
        self.latest: str | None = None  # the name last read, unless something has been made since
        self.is_new = False  # whether the last step surely made something
        self.keywords: tuple[str, ...] = ()  # of the coming call
        self.spans: set[Span] = set()
        self.starts: set[Any] = set()
        self.unplaced: str | None = None  # see `follow_second`

    def __iter__(self) -> Iterator[Store]:
        for k, name in enumerate(self.parameters):
            yield f"{self.code.co_name}({k})", self.aliases[name]
        for step in dis.get_instructions(self.code):
            line, last, column, end = (n or 0 for n in step.positions or [0] * 4)
            span = (line, column), (last, end)
            if self.unplaced and span[0] not in self.starts and step.opname in SUBSCRIPT_STORES:
                self.loaded[span[0]] = self.unplaced
            self.note(span)
            yield from self.stores_in(step, span)
            self.follow(step, span)
            if "_LOAD_FAST" in step.opname:
                self.follow_second(step.argval[1], last, end + len(", "))

    def note(self, span: Span) -> None:
        self.spans.add(span)
        self.starts.add(span[0])

    def follow_second(self, local: str, line: int, column: int) -> None:
        """From Python 3.13 one step may read two locals, and has only the place of the first.

        The second is then the next argument, or else the target in `w[i] = x`.
        """
        self.note(((line, column), (line, column + len(local))))
        self.latest = self.unplaced = self.aliases.get(local)
        if self.latest:
            self.loaded[line, column] = self.latest

    def stores_in(self, step: dis.Instruction, span: Span) -> Iterator[Store]:
        action, _, kind = step.opname.partition("_")
        is_store, name = action in ("STORE", "DELETE"), self.loaded.get(span[0])
        is_augmented = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
        is_method = kind in NAMED and step.argval in WRITING_METHODS
        if is_store and kind in NAMED and (kind != "DEREF" or step.argval in self.code.co_freevars):
            yield step.argval, False
        elif name and (is_augmented or is_method or (is_store and not kind.startswith("FAST"))):
            yield name, True
        elif name and step.opname in ("CALL", "CALL_KW"):
            starts = list(_starts_within(span, self.spans))[1:]
            places = [*range(len(starts) - len(self.keywords)), *self.keywords]
            for start, place in zip(starts, places):
                if start in self.loaded:
                    yield self.loaded[start], f"{name}({place})"
        elif step.opname == "LOAD_CONST" and "setattr" in self.code.co_names:
            yield str(step.argval), False

    def follow(self, step: dis.Instruction, span: Span) -> None:
        action, _, kind = step.opname.partition("_")
        local = step.argrepr.partition(",")[0] if kind.startswith("FAST") else None
        is_operator = action == "UNARY" or (kind == "OP" and step.argrepr != "[]")
        if action == "STORE" and local:
            if self.latest:
                self.aliases[local] = self.latest
                self.certain.add(local)
            elif self.is_new and local in self.certain:
                self.aliases.pop(local, None)
        elif action == "LOAD" and kind in ("ATTR", "METHOD") and step.argval in SAME_MEMORY:
            pass
        elif action == "LOAD" and (kind in NAMED or local in self.aliases):
            self.latest = self.loaded[span[0]] = self.aliases[local] if local else step.argval
        elif step.opcode in dis.hasconst:
            constant = self.code.co_consts[step.arg or 0]
            is_names = step.opname == "KW_NAMES" or self.loaded.get(span[0])
            self.keywords = constant if is_names and type(constant) is tuple else ()
        elif step.opcode in dis.hasjrel:
            self.certain.clear()
        is_copy = action == "CALL" and self.loaded.get(span[0]) in ("copy", "array")
        self.is_new = is_copy or is_operator
        if is_operator:
            self.loaded.pop(span[0], None)
        if is_operator or action in ("STORE", "DELETE", "CALL"):
            self.latest, self.keywords = None, ()


def _starts_within(call: Span, spans: Iterable[Span]) -> Iterator[Any]:
    """Where the callee and then each argument begins."""
    reached = call[0]
    inner = (x for x in spans if x != call and call[0] <= x[0] and x[1] <= call[1])
    for start, end in sorted(inner):
        if start >= reached:
            yield start
        reached = max(reached, end)
