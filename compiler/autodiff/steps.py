"""The steps of a derivative, kept so that the explorer can walk through them one by one."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..ir.builder import current
from ..ir.names import variables
from ..ir.nodes import Atom, Binding, Function, Var
from ..ir.record import is_recording, record
from ..ir.substitute import Substitution


class Emitted(NamedTuple):
    """A step as it was taken, before its bindings were put on a tape's copies, or dropped."""

    inputs: tuple[Any, ...]
    operands: tuple[Atom, ...]  # that a reverse rule was given, of which one may be masked
    bindings: Sequence[Binding]
    outcome: Any


@dataclass(frozen=True, eq=False)
class AdjointStep:
    """One step. A derivative is an operand, or a list of them (and of None) for a tuple."""

    # "seed", "rule", "unbroadcast", "cast", "accumulate", "zero", "call", "loop", "branch", "save",
    # or "mask", whose inputs are what is masked and an array of booleans
    kind: str
    binding: Binding | None  # the forward binding
    target: Var | None  # the forward variable whose derivative this adds to
    inputs: tuple[Any, ...]  # the incoming derivatives; to accumulate, the total and the new one
    outcome: Any
    rule_name: str
    emitted: Emitted
    # Of a loop or a branch: the forward variables whose derivatives `outcome` lists, in its order.
    owners: tuple[Var, ...] = ()
    rule: Callable[..., Any] | None = None  # the function that took the step
    keeps: bool = True  # of a mask: what its booleans are at the entries that are kept

    @property
    def reason(self) -> str:
        return (self.rule.__doc__ or "").strip().split("\n")[0]

    @property
    def masks_a_factor(self) -> bool:
        """A product sums before it could be masked, so the other factor is masked in its place."""
        return self.kind == "mask" and bool(self.binding and self.binding.op.pattern == "product")


@dataclass
class _Entry:
    step: AdjointStep
    produced: list[int]  # ids, since bindings are copied or dropped before their function is done
    consumed: Sequence[Binding]
    function: str


def _atoms(thing: Any, change: Callable[[Atom], Any]) -> Any:
    if isinstance(thing, (list, tuple)):
        return type(thing)(_atoms(item, change) for item in thing)
    return None if thing is None else change(getattr(thing, "atom", thing))


def _single(leaves: Any) -> Any:
    return leaves[0] if isinstance(leaves, list) and len(leaves) == 1 else leaves


class Journal:
    """The steps of one pass. With nobody recording, it keeps nothing."""

    def __init__(self, is_pass: bool = False) -> None:
        self.is_pass = is_pass  # and not a transform inside a capture, whose steps nobody sees
        self.enabled = is_pass and is_recording()
        self.entries: list[_Entry] = []
        self.function = ""  # the one being written

    def note(
        self,
        kind: str,
        rule: Callable[..., Any],
        binding: Binding | None,
        target: Var | None = None,
        inputs: Iterable[Any] = (),
        outcome: Any = None,
        produced: Sequence[Binding] = (),
        *,
        name: str = "",
        consumed: Sequence[Binding] = (),
        at: int | None = None,
        owners: Sequence[Var] = (),
        keeps: bool = True,
        operands: Sequence[Any] = (),
        shared: Sequence[Binding] = (),
    ) -> None:
        """`shared` are the bindings of a rule that serves several steps, of which one has them."""
        if self.enabled:
            given, result = _atoms([tuple(map(_single, inputs)), _single(outcome)], lambda x: x)
            name = name or rule.__name__
            emitted = Emitted(given, tuple(x.atom for x in operands), shared or produced, result)
            step = AdjointStep(
                kind, binding, target, given, result, name, emitted, tuple(owners), rule, keeps
            )
            entry = _Entry(step, [b.id for b in produced], consumed, self.function)
            self.entries.insert(len(self.entries) if at is None else at, entry)

    def alias(self, binding: Binding, target: Var) -> None:
        """Counts a binding that only names an adjoint as part of the step that completed it."""
        for entry in reversed(self.entries):
            if entry.step.target is target and entry.function == self.function:
                entry.produced.append(binding.id)
                return

    def checkpoint(self) -> Callable[[], None]:
        """What undoes the steps taken from now on, and forgets the functions that they write."""
        builder, count = current(), len(self.entries)
        functions, cache = dict(builder.functions), dict(builder.cache)

        def undo() -> None:
            del self.entries[count:]
            builder.functions.clear()
            builder.functions.update(functions)
            builder.cache = cache

        return undo

    def extend_last(self, produced: Iterable[Binding]) -> None:
        """Counts the bindings that gather the results as part of this function's last step."""
        own = [entry for entry in self.entries if entry.function == self.function]
        for entry in own[-1:]:
            entry.produced += [binding.id for binding in produced]

    def rename(self, start: int, renaming: Substitution) -> None:
        """Follows a substitution in the code that the entries from `start` on describe."""
        for entry in self.entries[start:]:
            if entry.function == self.function:
                entry.step = _changed(entry.step, renaming.atom)

    def publish(self, functions: Mapping[str, Function]) -> None:
        names = {entry.function for entry in self.entries}
        by_id = {name: {b.id: b for b in functions[name].body.walk()} for name in names}
        alive = {name: set(variables(functions[name].body)) for name in names}
        for entry in self.entries:
            final = by_id[entry.function]
            step = _changed(entry.step, functools.partial(_if_alive, alive[entry.function]))
            produced = [final[id_] for id_ in entry.produced if id_ in final]
            rule: Any = getattr(step.rule, "__wrapped__", step.rule)
            record(rule, entry.function, entry.consumed, produced, name=step.rule_name, detail=step)


def _if_alive(alive: set[Var], atom: Atom) -> Atom | None:
    return atom if atom in alive or not isinstance(atom, Var) else None


def _changed(step: AdjointStep, change: Callable[[Atom], Any]) -> AdjointStep:
    inputs, outcome = _atoms([step.inputs, step.outcome], change)
    return dataclasses.replace(step, inputs=inputs, outcome=outcome)


def watch(emit: Callable[[], Any]) -> tuple[Any, list[Binding]]:
    """What `emit` returns, and the bindings that it added."""
    bindings = current().bindings
    start = len(bindings)
    return emit(), bindings[start:]
