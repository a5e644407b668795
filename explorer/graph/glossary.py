"""What the names in the gradient's formulas mean, where no row defines them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from compiler import ops
from compiler.tooling.ir import Var, bindings_of
from compiler.tooling.text import WIDTH, Formula, Statements, is_library_loop, type_text, without_np

from ..model.program import Program
from .places import outline, words
from .words import few

TERMS = {
    r"_backward$": "f_backward gives the gradients of f's arguments, from the tape (what f saved)"
    " and out_adjoint (the gradient of f's result).",
    r"back_through_this_line": "back_through_this_line stands for loops: open it to see them.",
}
NUMBERED = "x_1, x_2, … are the values of x that one row needs, from the earliest."
SEEDED = "The result is no scalar, so its own gradient is given: the cotangent."
MOST_NAMES = 12


def glossary(program: Program, formulas: Sequence[Formula], seeds: Sequence[Formula]) -> list[str]:
    names = {name for formula in formulas for name in formula.mentions}
    olds = sorted({x[1] for name in names if (x := re.search(r"(\w+)_old(\b|_adjoint)", name))})
    found = [f"{x}_old is the earlier of two values of {x}." for x in olds[:1]]
    found += [f"Likewise {', '.join(few([f'{x}_old' for x in olds[1:]], 4))}."] * len(olds[1:2])
    found += [text for term, text in TERMS.items() if any(re.search(term, x) for x in names)]
    users = {
        word for each in set(words(program).statements.values()) for word in each.users.written
    }
    numbered = (re.fullmatch(r"(\w+)_1(_adjoint)?", name) for name in names - users)
    found += [NUMBERED] * any(x and f"{x[1]}_1" not in users for x in numbered)
    found += [SEEDED] * program.is_seeded
    unassigned = names - {formula.names(x) for formula in formulas for x in formula.targets}
    starts = [x for x in seeds if x.reads or x.names(x.targets[0]) in unassigned]
    if starts:
        found.append(
            f"The sweep starts from {', '.join(few([x.written_out for x in starts], MOST_NAMES))}."
        )
    if meanings := list(dict.fromkeys(_meanings(program, formulas))):
        found.append("; ".join(few(meanings, MOST_NAMES)) + ".")
    return found


def _is_assigned_by_the_user(var: Var, owner: Statements) -> bool:
    """What a conditional expression gives may have its name from a helper's parameter alone."""
    binding = owner.definitions[var]
    ends = [
        side.results[binding.results.index(var)] for side in binding.blocks if binding.op is ops.if_
    ]
    is_chosen = bool(ends) and not any(isinstance(x, Var) and owner.is_named(x) for x in ends)
    return owner.is_named(var) and owner.name(var) in owner.users.written and not is_chosen


def _meanings(program: Program, formulas: Sequence[Formula]) -> Iterator[str]:
    """Of the forward values that neither a formula nor one of the user's statements assigns."""
    known, assigned = words(program).statements, {x for f in formulas for x in f.targets}
    forward = {x for binding in bindings_of(program.source) for x in binding.results}
    results = {x for f in program.source.functions.values() for x in f.body.results}
    headings = (
        row.text.partition(" in ")[0] for row in outline(program).rows if row.kind == "loop"
    )
    looped = {word for heading in headings for word in re.findall(r"\w+", heading)}
    for formula in formulas:
        for var in (*formula.targets, *formula.reads):
            owner, name = known.get(var), formula.names(var)
            binding = owner and owner.definitions.get(var)
            if not (owner and binding and var in forward) or var in assigned:
                continue
            if binding.op is ops.field:
                item = owner.expression(binding).cut(2 * WIDTH)
                yield from [f"{name} is {item}"] * (name.isidentifier() and name not in looped)
            elif _is_assigned_by_the_user(var, owner):
                continue
            elif var in results:
                yield f"{name} is the result"
            elif is_library_loop(binding):
                yield f"{name} is {without_np(owner.of(binding).source)}"
            elif binding.op is ops.constant:
                yield f"{name} is a constant {type_text(var.type)}"
            elif binding.op is ops.if_ or owner.formula(binding):
                yield f"{name} is {owner.value_of(var).cut(3 * WIDTH)}"
