"""Finding the rule at fault, by checking each one alone.

A wrong rule spoils the gradient of everything before it, so the gradient does not say which rule
it was. But each binding is a small function by itself:

    h = twice(a)      →      def alone(a): return twice(a)

It is checked like any other function, on the very values that reached it in the whole program.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..autodiff.activity import active_variables
from ..autodiff.handlers import REVERSE
from ..autodiff.parts import taken_apart
from ..ir.builder import Builder
from ..ir.module import Module, interface_of
from ..ir.names import settle_names
from ..ir.nodes import Binding, Block, Const, Function, Var, const, type_of
from ..ir.polynomials import Symbol
from ..ir.pytrees.trees import TUPLE
from ..ir.structured import call, make_tuple
from ..ir.substitute import Substitution
from ..ir.types import INT, TupleType, is_differentiable
from ..kernels.ops import COMPUTE
from ..ops import stop_gradient
from ..text.statements import Statements
from .compare import Comparison, tensors
from .probes import Input
from .survey import survey

# How many of a binding's runs are tested, when it is in a loop or in a callee.
RUNS_OF_A_REGISTERED_RULE, RUNS_OF_A_BUILT_IN_RULE = 64, 3
ALIKE = 8  # bindings tested of each built-in rule at the same types, which share one formula


@dataclass(frozen=True)
class Fault:
    """A rule that fails alone: at which binding, and for which of its operands."""

    rule: str
    binding: Binding
    operands: tuple[Input, ...]
    ignores_cotangent: bool = False


@dataclass
class _Suspect:
    rule: str
    binding: Binding
    names: Statements  # of the function that it is in
    active: set[Var] = field(default_factory=set)
    runs: list[dict[Any, Any]] = field(default_factory=list)  # what it read, in some of its runs
    count: int = 0


def find_faults(
    whole: Comparison, registered_only: bool = False, most_runs: int = RUNS_OF_A_REGISTERED_RULE
) -> tuple[Fault, ...]:
    """The rules on the path from the inputs to the result that are wrong, in program order."""
    suspects = _suspects(whole, registered_only)
    if suspects:
        _collect_runs(whole, suspects, most_runs)
    faults: list[Fault] = []
    tried: dict[str, int] = {}
    for suspect in suspects.values():
        binding = suspect.binding
        operands = [(x in suspect.active, type_of(x)) for x in binding.operands]
        kind = repr((suspect.rule, binding.attrs, operands))
        tried[kind] = tried.get(kind, 0) + bool(suspect.runs)
        is_thorough = "rule" in binding.attrs and most_runs == RUNS_OF_A_REGISTERED_RULE
        if tried[kind] <= ALIKE or is_thorough or _among(faults, suspect.rule):
            found = next(filter(None, (_test(whole, suspect, run) for run in suspect.runs)), None)
            faults += [found] if found else []
    return tuple(faults)


def _among(faults: list[Fault], rule: str) -> bool:
    return any(fault.rule == rule for fault in faults)


def _suspects(whole: Comparison, registered_only: bool) -> dict[int, _Suspect]:
    """The bindings with a rule that lie between an input and the result, by id."""
    module, seen = whole.module, set()
    found: dict[int, _Suspect] = {}

    def visit(function: Function, inputs: tuple[Var, ...]) -> None:
        seen.add(inputs)
        names = Statements(function)
        active = active_variables(function.body, inputs, function.body.results)
        for binding in _outside_kernels(function.body):
            if active.isdisjoint(binding.results) or active.isdisjoint(binding.uses):
                continue
            if name := _rule_name(module, binding):
                if "rule" in binding.attrs or not registered_only:
                    found.setdefault(binding.id, _Suspect(name, binding, names)).active.update(
                        active.intersection(binding.uses)
                    )
            elif binding.op is call:
                callee = module.functions[binding.attrs["callee"]]
                varied = tuple(p for p, x in zip(callee.params, binding.operands) if x in active)
                if varied not in seen:
                    visit(callee, varied)

    with Builder():
        _, body, variables = taken_apart(module.main.body, whole.parts)
    visit(replace(module.main, body=body), tuple(x for own in variables for x in own))
    return found


def _outside_kernels(block: Block) -> Iterator[Binding]:
    for binding in block.bindings:
        yield binding
        if binding.op is not COMPUTE:
            for inner in binding.blocks:
                yield from _outside_kernels(inner)


def _rule_name(module: Module, binding: Binding) -> str:
    """Empty for what has no rule of its own, but only passes adjoints on."""
    if binding.op is call:
        callee = module.functions[binding.attrs["callee"]]
        return binding.attrs.get("rule") or (callee.name if callee.is_kernel else "")
    is_structure = binding.op in REVERSE and binding.op is not COMPUTE
    return "" if is_structure or binding.op is stop_gradient else binding.op.name


def _collect_runs(whole: Comparison, suspects: dict[int, _Suspect], most_runs: int) -> None:
    """Keeps what each suspect read: always in its first run, and in a fair sample of the rest."""
    chance = random.Random(0)

    def observe(wide: Binding, env: dict, path: tuple) -> None:
        suspect = suspects.get(wide.id)
        # Inside a callee that has a registered rule, no other rule is used.
        if suspect is None or any("rule" in outer.attrs for outer, _ in path):
            return
        registered = "rule" in wide.attrs
        room = most_runs if registered else RUNS_OF_A_BUILT_IN_RULE
        suspect.count += 1
        place = len(suspect.runs) if suspect.count <= room else chance.randrange(1, suspect.count)
        if place < room:
            read = {old: env[new] for old, new in zip(suspect.binding.reads, wide.reads)}
            suspect.runs[place : place + 1] = [read]

    whole.runner.watch(whole.leaves, observe)


def _test(whole: Comparison, suspect: _Suspect, read: dict[Any, Any]) -> Fault | None:
    """Whether the rule is wrong on one run."""
    module, params = _alone(whole.module, suspect.binding, read)
    wrt = tuple(
        i for i, v in enumerate(params) if v in suspect.active and is_differentiable(v.type)
    )
    if not wrt:
        return None
    leaves = [x for var in params for _, _, x in tensors(var.type, read[var])]
    alone = Comparison(module, leaves, wrt, alone=True)
    inputs = survey(alone, seconds=0.1, most=32 if suspect.count <= 8 else 4)
    if not _wrong(inputs) and any(found.counts["round-off"] for found in inputs) and alone.seeded:
        # Large outputs may have drowned small ones. Weigh each so that it brings equal noise.
        noise = alone.output_noise
        usual = np.median(noise[noise > 0]) if (noise > 0).any() else 1.0
        alone.weigh(
            alone.cotangent * usual / np.clip(np.where(noise, noise, usual), usual / 1e99, None)
        )
        inputs = survey(alone, seconds=0.1, most=32)
    if not _wrong(inputs):
        return None
    before = alone.gradients
    alone.weigh(2 * alone.cotangent)
    ignores = all(x.any() and np.array_equal(x, alone.gradients[k]) for k, x in before.items())
    words = {var.name: suspect.names.name(var) for var in params}
    operands = tuple(replace(x, name=words.get(x.name, x.name)) for x in _wrong(inputs))
    return Fault(suspect.rule, suspect.binding, operands, ignores)


def _wrong(inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    return tuple(found for found in inputs if found.counts["wrong"])


def _alone(module: Module, binding: Binding, read: dict[Any, Any]) -> tuple[Module, list[Var]]:
    """A module of one binding, with its sizes and indices fixed, and the variables it takes."""
    sizes = {
        leaf: int(x) for leaf, x in read.items() if isinstance(leaf, Symbol) or leaf.type == INT
    }
    fixed: dict[Any, int | Const] = {
        leaf: size if isinstance(leaf, Symbol) else const(size) for leaf, size in sizes.items()
    }
    copier = Substitution(fixed, fresh=True)
    taken = [var for var in binding.uses if var not in fixed]
    params = tuple(map(copier.define, taken))
    bindings = [copier.binding(binding)]
    results = bindings[0].results
    if len(results) > 1:
        together = Var(TupleType(TUPLE, tuple(var.type for var in results)))
        bindings.append(Binding((together,), make_tuple, results, {"container": TUPLE}))
        results = (together,)
    name = "alone" + "_" * max(map(len, module.functions))
    entry = settle_names(Function(name, Block(params, tuple(bindings), results)))
    functions = {name: entry}
    pending = [entry]
    while pending:
        for inner in pending.pop().body.walk():
            if inner.op is call and (callee := inner.attrs["callee"]) not in functions:
                functions[callee] = module.functions[callee]
                pending.append(functions[callee])
    names = tuple(str(var.name) for var in taken)
    return Module(functions, name, interface_of(entry, names)), taken
