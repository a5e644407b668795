"""A gradient that also gives the values and adjoints of chosen variables inside the function.

One in the outermost block is simply a further input of the sweep. One in a loop or a branch goes
on a log (see `reverse/logs.py`), which is read out afterwards into an array, a row for each time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..ir.builder import current
from ..ir.names import variables
from ..ir.nodes import Binding, Block, Var, type_of
from ..ir.op import value
from ..ir.polynomials import size_of
from ..ir.structured import CONTROL, if_, pack, repeat, unpack_as
from ..ir.types import INT, TAPE, Tensor, derivative_types
from ..ir.value import Value
from .leaves import Derivatives, Masked
from .reverse.logs import log_entry
from .reverse.pullback import pull_back
from .reverse.residuals import with_parts
from .staged import Traced, like


class Probe(NamedTuple):
    """Variables of one type that count as one, such as `y` on either side of a branch."""

    variables: tuple[Var, ...]
    repeats: bool  # whether a loop is around any of them


class Reading(NamedTuple):
    value: Any
    adjoint: Any
    times: Any  # that it was computed


Log = tuple[Value, ...]  # its tape, its number of values, and their total size


def pull_with_probes(
    traced: Traced, seeds: Callable[[], Derivatives], probes: Iterable[Probe]
) -> tuple[Any, Any, Any, dict[Probe, Reading]]:
    """As `pull`, with a reading of each probe."""
    block, outermost = traced.block, set(traced.block.defined())
    direct: list[Probe] = []
    logs: dict[Probe, Log] = {}
    for probe in dict.fromkeys(probes):
        if outermost.issuperset(probe.variables):
            direct.append(probe)
        else:
            logs[probe] = pack(), value(0), value(0)
    inputs = [*block.params, *(probe.variables[0] for probe in direct)]
    inputs += (log[0].atom for log in logs.values())  # type: ignore[misc]
    bindings = _logging(block, logs)
    ends = [log[0].atom for log in logs.values()]
    both, found = pull_back(
        Block(block.params, bindings, (*ends, *block.results)),
        inputs,
        lambda: [[g] for g in (*(Masked(pack()) for _ in ends), *seeds())],
    )
    outside = traced.emit(both)
    adjoints = iter(outside([Value(g) for (g,) in found]))
    gradients = like(traced.inputs, [next(adjoints) for _ in block.params])
    readings = {p: Reading(outside(Value(p.variables[0])), next(adjoints), 1) for p in direct}
    inner = set(variables(block)) - outermost
    for probe, log in logs.items():
        is_uniform = inner.isdisjoint(probe.variables[0].size_leaves)
        readings[probe] = _read(probe, is_uniform, outside(log), next(adjoints))
    return outside(traced.output), outside(traced.aux), gradients, readings


def _logging(block: Block, logs: dict[Probe, Log]) -> tuple[Binding, ...]:
    """The block's bindings, with an entry after each probed variable. `logs` follows them."""
    owners: dict[Var, list[Probe]] = {}
    for probe in logs:
        for var in probe.variables:
            owners.setdefault(var, []).append(probe)

    def note(defined: Sequence[Var]) -> None:
        for var in defined:
            for probe in owners.get(var, ()):
                tape, count, total = logs[probe]
                logs[probe] = log_entry(tape, var), count + 1, total + value(var.type.size)

    with current().block() as bindings:
        note(block.params)
        for binding in block.bindings:
            inner = (var for b in binding.blocks if binding.op in CONTROL for var in variables(b))
            passing = {probe: logs[probe] for var in inner for probe in owners.get(var, ())}
            current().append(_carrying(binding, passing) if passing else binding)
            logs.update(passing)
            note(binding.results)
    return tuple(bindings)


def _carrying(old: Binding, logs: dict[Probe, Log]) -> Binding:
    """A loop or a branch that hands the logs on. `logs` becomes what it gives."""

    def fresh() -> dict[Probe, Log]:
        return {p: tuple(map(Value, (Var(TAPE), Var(INT, low=0), Var(INT, low=0)))) for p in logs}

    def atoms(of: Mapping[Probe, Log]) -> list[Any]:
        return [x.atom for log in of.values() for x in log]

    is_loop, starts, blocks = old.op is not if_, atoms(logs), []
    for block in old.blocks:
        inside = fresh() if is_loop else dict(logs)
        params = (*block.params, *atoms(inside) * is_loop)
        blocks.append(Block(params, _logging(block, inside), (*block.results, *atoms(inside))))
    logs.update(fresh())
    return with_parts(old, atoms(logs), starts * is_loop, blocks)


def _read(probe: Probe, is_uniform: bool, log: Log, adjoints: Value) -> Reading:
    """The forward pass leaves its last value on top, and the backward pass its first."""
    (tape, count, total), type_ = log, type_of(probe.variables[0])
    sides: list[tuple[Value, Any, bool]] = [
        (tape, type_, True),
        (adjoints, derivative_types(type_)[0], False),
    ]
    if not is_uniform:
        x, g = (_joined(log, kind, reverse, count, total) for log, kind, reverse in sides)
    elif probe.repeats:
        x, g = (_stacked(log, kind, reverse, count) for log, kind, reverse in sides)
    else:  # An empty tape gives zeros.
        x, g = (_pop(log, kind)[1] for log, kind, _ in sides)
        x = np.where(count > 0, x, type_.dtype.type(np.nan))
    return Reading(x, g, count)


def _pop(tape: Value, type_: Tensor) -> tuple[Value, Value]:
    rest, *_, x = unpack_as(tape, [TAPE, *[INT] * type_.ndim, type_])
    return rest, x


def _stacked(tape: Value, type_: Tensor, reverse: bool, count: Value) -> Value:
    def row(i: Value, rest: Value, rows: Value) -> list[Value]:
        rest, x = _pop(rest, type_)
        return [rest, ops.assign(rows, i, x)]

    n = ops.as_size(count)
    return repeat(n, [tape, ops.zeros((n, *type_.shape), type_.dtype)], row, reverse)[1]


def _joined(tape: Value, type_: Tensor, reverse: bool, count: Value, total: Value) -> Value:
    """Values whose shape depends on data have no rows in common: their entries go end to end."""

    def run(i: Value, rest: Value, done: Value, entries: Value) -> list[Value]:
        sizes = [Var(INT, low=0) for _ in type_.shape]
        shape = tuple(map(size_of, sizes))
        rest, *_, x = unpack_as(rest, [TAPE, *sizes, Tensor(shape, type_.dtype)])
        size = math.prod(shape)
        places = ops.iota(size=size) + (total - done - value(size) if reverse else done)
        entries = ops.assign(entries, places, ops.reshape(x, shape=(size,)))
        return [rest, done + value(size), entries]

    empty = ops.zeros((ops.as_size(total),), type_.dtype)
    return repeat(ops.as_size(count), [tape, 0, empty], run)[2]
