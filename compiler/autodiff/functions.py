"""Writing the derivative of a function as another function of the module, in either mode."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..errors import UnsupportedError
from ..ir.builder import current
from ..ir.names import settle_names
from ..ir.nodes import Binding, Block, Function, Origin, Var
from ..ir.types import Type
from .kernels.stages import prepare_kernels
from .masks import Masking, Masks
from .masks.hazards import Hazards
from .masks.kinks import Sides, with_kinks_agreed
from .passing import Passing
from .reverse.logs import log_entry
from .spectra import with_ties_handled
from .steps import Journal


def prepared(
    block: Block, inputs: Sequence[Var], rules: Masks, journal: Journal, invertible: bool
) -> tuple[Block, Masking]:
    """A block in the form that the sweeps take, and its masks."""
    block, sides = _in_form(block, inputs, invertible, journal)
    block = with_ties_handled(block, inputs, are_independent=True)
    return block, Masking(Hazards(block, inputs), sides, rules, journal)


def prepared_callee(f: Function, outer: Masking, invertible: bool) -> tuple[Block, Masking]:
    body, sides = _in_form(f.body, f.params, invertible, outer.journal)
    body = with_ties_handled(body, f.params, are_independent=False)
    return body, outer.within(body, (), f.body.results, sides)


def _in_form(
    block: Block, inputs: Sequence[Var], invertible: bool, journal: Journal
) -> tuple[Block, Sides]:
    """Finding the kinks may inline a callee, and with it kernels that are not in form yet."""
    wanted = {
        *inputs,
        *(binding.operands[1] for binding in block.walk() if binding.op is log_entry),
    }
    while True:
        block = prepare_kernels(block, inputs, invertible)
        agreed, sides = with_kinks_agreed(block, journal.is_pass, wanted)
        if agreed is block or prepare_kernels(agreed, inputs, invertible) is agreed:
            return agreed, sides
        block = agreed


def written_once(
    key: Hashable, count: int, masking: Masking, write: Callable[[Passing], Passing]
) -> Any:
    """The builder's entry for `key`, which `write(gives)` makes on first use.

    A function is declared before it is written, and only writing it shows which masks go with its
    `count` derivatives. If `write` needs more than `gives`, it is undone, and starts again.
    """
    builder = current()
    while key not in builder.cache:
        undo, gives = masking.journal.checkpoint(), masking.slots.get(key) or Passing.plain(count)
        if (needs := write(gives)) != gives:
            undo()
            masking.slots[key] = needs
    return builder.cache[key]


def declare(hint: str, params: Sequence[Var], result: Type, like: Function) -> str:
    """Makes a function callable before it has a body."""
    builder = current()
    name = builder.function_name(hint)
    builder.functions[name] = Function(
        name, Block(tuple(params), (), (Var(result),)), like.is_kernel
    )
    return name


def define(name: str, body: Block) -> None:
    functions = current().functions
    functions[name] = settle_names(Function(name, body, functions[name].is_kernel))


@contextmanager
def writing(journal: Journal, name: str) -> Iterator[None]:
    """Leaves the caller's function for another one."""
    builder = current()
    outer = journal.function, builder.definitions
    journal.function, builder.definitions = name, {}
    try:
        with builder.at(Origin()):
            yield
    finally:
        journal.function, builder.definitions = outer


def callee_of(binding: Binding) -> Function:
    callee = current().functions[binding.attrs["callee"]]
    result = callee.body.results[0]
    if not callee.body.bindings and isinstance(result, Var) and result not in callee.params:
        problem = f"`{callee.name}` takes a derivative of itself"
        raise UnsupportedError(problem, "Differentiate it from outside its own body.")
    return callee
