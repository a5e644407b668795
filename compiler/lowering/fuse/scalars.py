"""Scalar operations that fusion makes idle, and that no earlier pass could have seen.

    ones[i] * g[i]              →  1.0 * g[i]   →  g[i]
    concatenate([a, b])[0]      →  a[0] if 0 < 3 else b[0 - 3]   →  a[0]
    x[arange(n)[i]]             →  x[i]

Each is exact for every value, infinities, NaNs and signed zeros included.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ... import ops
from ...ir.nodes import Atom, Binding, Const, size_of_atom, type_of
from ...ir.op import Op
from ...ir.sizes import at_most, is_short
from ...ir.types import INT, Tensor
from ..legalize.bounds import margin_of


def simplified(
    binding: Binding, operands: tuple[Atom, ...], definitions: Mapping[Atom, Binding]
) -> Atom | None:
    """What `binding` gives for these operands, if that is at hand, though perhaps still weak."""
    op, type_ = binding.op, binding.result.type
    found: Atom | None = None
    if op is ops.multiply:
        a, b = operands
        found = b if _is_one(a) else a if _is_one(b) else None
    elif op is ops.where and isinstance(operands[0], Const):
        chosen = operands[1 if operands[0].value else 2]
        return chosen if type_of(chosen).dtype == type_.dtype else None
    elif op is ops.astype:
        found = _uncast(operands[0], type_, definitions)
    elif op.on_ints.margin:
        found = _compare(op, [_as_int(x, definitions) for x in operands], type_)
    return found if found is not None and type_of(found) == type_ else None


def _is_one(atom: Atom) -> bool:
    return isinstance(atom, Const) and atom.value == 1


def _uncast(x: Atom, type_: Tensor, definitions: Mapping[Atom, Binding]) -> Atom:
    if type_of(x).dtype != type_.dtype:
        return x
    if isinstance(x, Const):
        number = np.asarray(x.value, type_.dtype)
        return Const(number.item() if type_.weak else number[()], type_)
    return _as_int(x, definitions) if type_ == INT else x


def _as_int(x: Atom, definitions: Mapping[Atom, Binding]) -> Atom:
    """The Python int of which `x` is a copy in int64, or else `x`. A long size keeps its name."""
    made = definitions.get(x)
    is_copy = made is not None and made.op is ops.astype and type_of(x).dtype == INT.dtype
    if not made or not is_copy or type_of(found := made.operands[0]) != INT:
        return x
    return found if is_short(size_of_atom(found)) else x


def _compare(op: Op, operands: list[Atom], type_: Tensor) -> Atom | None:
    margin = margin_of(op, operands)
    if margin is None:
        return None
    holds = at_most(0, margin)
    if not holds and not at_most(margin, -1):
        return None
    return Const(holds if type_.weak else np.bool_(holds), type_)
