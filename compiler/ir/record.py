"""The record that a pass leaves: each rewrite that it made, and each that it refused, with why.

The explorer is a function of this record. To replay a pass, start from the module before it and,
for each rewrite in order, remove the ids in `consumed`, add `produced`, and redirect the uses in
`replaced`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .module import Module
from .nodes import Atom, Binding, Var, type_of
from .substitute import Substitution


def _rank(atom: Atom) -> int:
    return getattr(type_of(atom), "ndim", 0)


@dataclass(frozen=True, eq=False)
class Rewrite:
    rule: str  # its name
    identity: str  # one line, such as "-(-a)  →  a"
    function: str  # the function of the module that it changed
    consumed: tuple[Binding, ...] = ()
    produced: tuple[Binding, ...] = ()
    replaced: tuple[tuple[Var, Atom], ...] = ()
    code: Callable[..., Any] | None = None  # the rule itself
    detail: Any = None  # whatever else the pass knows, such as a step of the backward sweep

    @property
    def equals(self) -> dict[Var, Atom]:
        """`replaced`, without the values of one example that gave way to a batch of them."""
        return {old: new for old, new in self.replaced if _rank(old) == _rank(new)}

    def redirected(self, reader: Binding) -> Binding:
        """A binding that read what is replaced, as it is afterwards."""
        return Substitution(self.equals).binding(reader)

    @property
    def source(self) -> str:
        """The rule as it is written, if Python can find it."""
        try:
            return inspect.cleandoc("\n" + inspect.getsource(self.code)) if self.code else ""
        except (OSError, TypeError):
            return ""


@dataclass(frozen=True, eq=False)
class Refusal:
    rule: str
    reason: str
    function: str
    bindings: tuple[Binding, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Stage:
    """One pass, run once."""

    name: str
    before: Module
    after: Module
    rewrites: tuple[Rewrite, ...] = ()
    refusals: tuple[Refusal, ...] = ()

    def __repr__(self) -> str:
        return f"<Stage {self.name}: {len(self.rewrites)} rewrites>"


@dataclass
class Log:
    rewrites: list[Rewrite] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)


_log: ContextVar[Log | None] = ContextVar("log", default=None)


@contextmanager
def recording(log: Log | None) -> Iterator[None]:
    """Sends what is recorded inside to `log`, or nowhere."""
    token = _log.set(log)
    try:
        yield
    finally:
        _log.reset(token)


def is_recording() -> bool:
    return _log.get() is not None


def record(
    rule: Callable[..., Any],
    function: str,
    consumed: Iterable[Binding] = (),
    produced: Iterable[Binding] = (),
    replaced: Iterable[tuple[Var, Atom]] = (),
    *,
    name: str = "",
    identity: str = "",
    detail: Any = None,
) -> None:
    """Notes one rewrite. The rule's name and the first line of its docstring describe it."""
    log = _log.get()
    if log is not None:
        identity = identity or (rule.__doc__ or "").strip().split("\n")[0]
        changes = tuple(consumed), tuple(produced), tuple(replaced)
        log.rewrites.append(
            Rewrite(name or rule.__name__, identity, function, *changes, rule, detail)
        )


def refuse(rule: Callable[..., Any], function: str, reason: str, *bindings: Binding) -> None:
    log = _log.get()
    if log is not None:
        log.refusals.append(Refusal(rule.__name__, reason, function, bindings))
