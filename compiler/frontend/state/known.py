"""Values that Python itself needs: an axis, a key, the argument of a function that we lack.

    np.fft.fft(WINDOW * 2).real        WINDOW is a captured array

Such a value is computed on the spot if it depends on no argument. The captured arrays that went
into it are then pinned: if their contents change, the function is compiled again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.builder import current, not_staging
from compiler.ir.interpreter import evaluate
from compiler.ir.module import Module, interface_of
from compiler.ir.nodes import Atom, Binding, Block, Function, Var, leaves_in
from compiler.ir.op import constant
from compiler.ir.types import Tensor
from compiler.ir.value import Value
from compiler.ops.externals import has_ordered, is_ordered

from .state import capture_state

UNKNOWN: Any = object()


def need(x: Any, use: str) -> Any:
    """The plain value of `x`, or an error that says what it was needed for."""
    found = find(x)
    if found is UNKNOWN:
        advice = "Python needs this value when the function is compiled."
        if use == "text":
            advice = "Text that depends on data can be printed or logged, and no more."
        raise UnsupportedError(
            f"{x.describe()} is known only at run time, but is used as {use}", advice
        )
    return found


def find(x: Any) -> Any:
    """The plain value of `x`, or UNKNOWN."""
    if not hasattr(type(x), "__staged__"):
        return x
    held = x.contents() if hasattr(type(x), "contents") else x.__staged__()
    return _compute(held.atom) if isinstance(held, Value) else held


def is_computable(x: Any) -> bool:
    """Whether `find` would succeed. Unlike that, it pins nothing."""
    held = x.contents() if hasattr(type(x), "contents") else x.__staged__()
    return not isinstance(held, Value) or _bindings_for(held.atom) is not None


def is_constant(block: Block, operands: Sequence[Atom]) -> bool:
    """Whether a block on these operands depends on no argument, no captured array and no draw."""
    outer = _bindings_for((*block.reads, *operands))
    if outer is None or has_ordered(block, current().functions):
        return False
    return not any(b.op is constant and b.attrs["data"].external for b in outer)


def follows_from_integers(atom: Atom) -> bool:
    """Whether it depends on no draw, and on no parameters but integers, such as a loop's index."""
    definitions, seen, pending = current().definitions, set(), list(leaves_in(atom))
    while pending:
        leaf = pending.pop()
        binding = definitions.get(leaf) if isinstance(leaf, Var) else None
        if binding is None:
            if isinstance(leaf, Var) and not _is_integer(leaf.type):
                return False
        elif is_ordered(binding, current().functions):
            return False
        elif binding.id not in seen:
            seen.add(binding.id)
            pending.extend(binding.reads)
    return True


def _is_integer(type_: Any) -> bool:
    return isinstance(type_, Tensor) and not type_.shape and not type_.is_float


def _bindings_for(atom: Any) -> tuple[Binding, ...] | None:
    definitions = current().definitions
    needed: dict[int, Binding] = {}
    pending = list(leaves_in(atom))
    while pending:
        leaf = pending.pop()
        binding = definitions.get(leaf) if isinstance(leaf, Var) else None
        if binding is None or is_ordered(binding, current().functions):
            return None
        if binding.id not in needed:
            needed[binding.id] = binding
            pending.extend(binding.reads)
    return tuple(needed[id_] for id_ in sorted(needed))


def _compute(atom: Atom) -> Any:
    if (bindings := _bindings_for(atom)) is None:
        return UNKNOWN
    for binding in bindings:
        if binding.op is constant:
            capture_state().guards.pin(binding.attrs["data"])
    found = run_now(bindings, atom)
    if isinstance(found, np.ndarray):
        found.flags.writeable = False
    return found


def run_now(bindings: Sequence[Binding], result: Atom) -> Any:
    """Interprets bindings that read nothing but each other."""
    main = Function(current().function_name("known"), Block((), tuple(bindings), (result,)))
    module = Module(current().functions | {main.name: main}, main.name, interface_of(main))
    with not_staging():
        return evaluate(module)
