"""The three ops that kernels are made of. Each prints as the plain loop that it means.

    y = np.empty((n,), np.float64)           compute, with combine=(None,): stack the results
    for i in np.ndindex(n):
        s = np.zeros((), np.float64)         compute, with combine=("sum",): add them up
        for k in np.ndindex(m):
            t0 = a[i, k]                     load
            s += t0
        y[i] = s

`scatter` starts from a copy of its operand, and its block says where each value goes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import VerifyError
from ..ir.nodes import Binding, size_of_atom, type_of
from ..ir.op import Op
from ..ir.sizes import in_range
from ..ir.types import INT, SCALARS, Shape, Tensor
from .evaluate import identity_of, load_one, run_compute, run_scatter


def result_type(shape: Shape, combine: str | None, element: Tensor) -> Tensor:
    return Tensor(element.shape if combine else (*shape, *element.shape), element.dtype)


def start_of(combine: str | None, dtype: np.dtype) -> list[Any]:
    """The NumPy function that sets a kernel's result up in the text, and the value for `full`."""
    if combine in ("max", "min"):
        return ["full", identity_of(combine, dtype).item()]
    return [{None: "empty", "sum": "zeros", "prod": "ones"}[combine]]


def show_update(target: str, combine: str | None, item: str) -> str:
    if combine in ("max", "min"):
        return f"{target} = np.{combine}imum({target}, {item})"
    return f"{target} { {None: '=', 'sum': '+=', 'prod': '*='}[combine] } {item}"


def _loop_header(printer: Any, binding: Binding) -> str:
    names = [printer.name(index) for index in binding.blocks[0].params]
    targets = f"({names[0]},)" if len(names) == 1 else ", ".join(names) or "()"
    return f"for {targets} in np.ndindex({', '.join(map(printer.size, binding.attrs['shape']))}):"


def _write_compute(printer: Any, binding: Binding) -> None:
    (body,) = binding.blocks
    parts = list(zip(binding.results, binding.attrs["combine"], body.results))
    for result, combine, _ in parts:
        start, *fill = start_of(combine, result.type.dtype)
        args = [result.type.shape, *fill, result.type.dtype]
        printer.line(f"{printer.define(result)} = np.{start}({', '.join(map(printer, args))})")
    printer.line(_loop_header(printer, binding))
    position = ", ".join(map(printer.name, body.params)) or "()"
    with printer.indented():
        printer.bindings(body)
        for result, combine, element in parts:
            target = printer.name(result) + ("" if combine else f"[{position}]")
            printer.line(show_update(target, combine, printer.atom(element)))


def _write_scatter(printer: Any, binding: Binding) -> None:
    (body,) = binding.blocks
    *position, element = map(printer.atom, body.results)
    printer.line(
        f"{printer.define(binding.result)} = np.array({printer.atom(binding.operands[0])})"
    )
    printer.line(_loop_header(printer, binding))
    with printer.indented():
        printer.bindings(body)
        sign = "+=" if binding.attrs["combine"] == "add" else "="
        printer.line(
            f"{printer.name(binding.result)}[{', '.join(position) or '()'}] {sign} {element}"
        )


def _verify_domain(binding: Binding) -> None:
    types = [index.type for index in binding.blocks[0].params]
    if types != [INT] * len(binding.attrs["shape"]):
        raise VerifyError("a kernel needs one index for each axis of its domain")


def _verify_compute(binding: Binding) -> None:
    _verify_domain(binding)
    pairs = zip(binding.attrs["combine"], binding.blocks[0].results, strict=True)
    types = [result_type(binding.attrs["shape"], combine, type_of(x)) for combine, x in pairs]
    if types != [result.type for result in binding.results]:
        raise VerifyError(f"a kernel that computes {types} declares other types")


def _verify_scatter(binding: Binding) -> None:
    _verify_domain(binding)
    base = type_of(binding.operands[0])
    *position, element = map(type_of, binding.blocks[0].results)
    if position != [INT] * base.ndim or (element.shape, element.dtype) != ((), base.dtype):
        raise VerifyError(f"a scatter into {base} gives {position} and {element}")


def _infer_load(x: Tensor, *indices: Tensor, checked: bool) -> Tensor:
    if list(indices) != [INT] * x.ndim:
        raise VerifyError(f"a load from {x} has indices of types {indices}")
    return SCALARS[x.dtype]


def _may_miss(binding: Binding) -> bool:
    if not binding.attrs["checked"]:
        return False
    x, *indices = binding.operands
    return not all(map(in_range, map(size_of_atom, indices), type_of(x).shape))


COMPUTE = Op("compute", write=_write_compute, run=run_compute, verify=_verify_compute)

# Only lowerings make one, and they check its positions first.
SCATTER = Op("scatter", write=_write_scatter, run=run_scatter, verify=_verify_scatter)

# A user's load is checked; `effect` says whether that check could ever fail.
LOAD = Op(
    "load",
    infer=_infer_load,
    evaluate=lambda x, *indices, checked: load_one(np.asarray(x), indices),
    show=lambda show, types, x, *indices, checked: f"{x}[{', '.join(indices)}]",
    effect=_may_miss,
)


def is_kernel(binding: Binding) -> bool:
    return binding.op is COMPUTE or binding.op is SCATTER
