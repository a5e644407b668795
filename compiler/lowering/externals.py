"""An external call at the level "loops": its array results are made empty, and it fills them.

y = external(f, f64[n], x)       →       y = np.empty((n,));  y[...] = external(f, f64[n], x)
"""

from __future__ import annotations

import dataclasses
from typing import Any

from ..ir.nodes import Atom, Binding, type_of
from ..ir.op import Op, always
from ..ops.externals import external
from .loops import empty, is_array


def inputs_of(binding: Binding) -> tuple[Atom, ...]:
    arrays = sum(bool(type_.shape) for type_ in binding.attrs["returns"])
    return binding.operands[: len(binding.operands) - arrays]


def outputs_of(binding: Binding) -> list[Any]:
    """Where each result goes: into an array among the operands, or a scalar result."""
    arrays, scalars = iter(binding.operands[len(inputs_of(binding)) :]), iter(binding.results)
    return [next(arrays if type_.shape else scalars) for type_ in binding.attrs["returns"]]


def _write(printer: Any, binding: Binding) -> None:
    inputs = inputs_of(binding)
    targets = [
        f"{printer.atom(x)}[...]" if is_array(x) else printer.define(x) for x in outputs_of(binding)
    ]
    assert external.show
    types, texts = list(map(type_of, inputs)), map(printer.atom, inputs)
    text = external.show(printer, types, *texts, **binding.attrs)
    printer.line(f"{', '.join(targets)} = " * bool(targets) + text)


CALL_PYTHON = Op("call_python", write=_write, effect=always, cost=external.cost)


def make_room_for_results(binding: Binding) -> list[Binding]:
    """y = external(f, x)  →  y = np.empty(...);  y[...] = external(f, x)"""
    arrays = tuple(filter(is_array, binding.results))
    scalars = tuple(x for x in binding.results if not is_array(x))
    operands = (*binding.operands, *arrays)
    call = dataclasses.replace(binding, results=scalars, op=CALL_PYTHON, operands=operands)
    return [*(empty(array, binding.origin) for array in arrays), call]
