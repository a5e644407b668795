"""Writing the derivative of a function as another function of the module, in either mode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..errors import UnsupportedError
from ..ir.builder import current
from ..ir.names import settle_names
from ..ir.nodes import Binding, Block, Function, Origin, Var
from ..ir.types import Type
from .kernels.stages import prepare_kernels
from .masks import Masking, Masks
from .masks.hazards import Hazards
from .masks.kinks import with_kinks_agreed
from .steps import Journal


def prepared(
    block: Block, inputs: Sequence[Var], rules: Masks, journal: Journal, invertible: bool
) -> tuple[Block, Masking]:
    """A block in the form that the sweeps take, and its masks."""
    block, sides = with_kinks_agreed(prepare_kernels(block, inputs, invertible))
    return block, Masking(Hazards(block, inputs), sides, rules, journal)


def prepared_callee(f: Function, outer: Masking, invertible: bool) -> tuple[Block, Masking]:
    return outer.within(prepare_kernels(f.body, f.params, invertible), (), f.body.results)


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
