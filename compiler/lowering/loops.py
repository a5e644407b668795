"""The ops of the level "loops", where arrays are made empty and then written.

    y = np.empty((n, 64), np.float32)
    for i in range(n):  # threads
        for j in range(64):  # vectors
            t0 = x[i, j]
            y[i, j] = t0

An outermost `loop`, or a `product`, is one kernel. A loop's results are scalars: each is its
block's result, combined over all iterations. How a loop runs is a note on it, and changes no
meaning but the order of a sum.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..errors import VerifyError
from ..ir.interpreter import zeros_of
from ..ir.nodes import Atom, Binding, Block, Origin, Var, atom_of_size, type_of
from ..ir.op import Op, always
from ..ir.polynomials import Size
from ..ir.types import Shape, Tensor
from ..kernels.evaluate import identity_of
from ..kernels.ops import show_update


class Axis(NamedTuple):
    """One loop of a matrix product, with the step that it takes in each array, in elements."""

    size: Size
    a: Size
    b: Size
    c: Size


def is_array(atom: Atom) -> bool:
    """Whether it lives in memory. Scalars live in registers."""
    type_ = type_of(atom)
    return isinstance(type_, Tensor) and bool(type_.shape)


def describe(binding: Binding) -> str:
    """How one loop or product runs, in a few words."""
    attrs = binding.attrs
    if binding.op is PRODUCT:
        return "tiled matrix product" + " with an epilogue" * (len(binding.blocks) > 1)
    interleave = attrs["interleave"]
    notes = {
        f"as one loop {attrs.get('flat_name')}": len(attrs["shape"]) > 1,
        "threads": attrs["threads"],
        "vectors" if interleave == 1 else f"vectors, {interleave} at a time": interleave,
        "inner loops for each lane": attrs["loops_per_lane"],
        f"unroll-and-jam by {attrs['rows']}": attrs["rows"] > 1,
        "unrolled and jammed" if attrs.get("jammed") else "unrolled": attrs["unrolled"],
        attrs.get("axis", ""): attrs.get("axis"),
    }
    return ", ".join(note for note, holds in notes.items() if holds)


def written(binding: Binding) -> tuple[Var, ...]:
    """The outer arrays that a kernel or a store writes."""
    inner = (each for block in binding.blocks for each in block.walk())
    targets = {each.operands[0] for each in (binding, *inner) if each.op is STORE}
    return tuple(var for var in binding.uses if var in targets)


def show_shape(printer: Any, shape: Shape) -> str:
    return f"({', '.join(map(printer.size, shape))}{',' * (len(shape) == 1)})"


def show_dtype(dtype: np.dtype) -> str:
    return "bool" if dtype.kind == "b" else f"np.{dtype.name}"


def _write_empty(printer: Any, binding: Binding) -> None:
    type_ = binding.result.type
    array = f"np.empty({show_shape(printer, type_.shape)}, {show_dtype(type_.dtype)})"
    printer.line(f"{printer.define(binding.result)} = {array}")


def _write_copy(printer: Any, binding: Binding) -> None:
    printer.line(f"{printer.define(binding.result)} = {printer.atom(binding.operands[0])}.copy()")


def _write_view(printer: Any, binding: Binding) -> None:
    (base, offset), type_ = binding.operands, binding.result.type
    text = printer.atom(base)
    if type_of(base).size != type_.size:
        text += f".ravel()[{printer.atom(offset)}:][:{printer.size(type_.size)}]"
    if type_of(base).shape != type_.shape:
        text += f".reshape({show_shape(printer, type_.shape)})"
    printer.line(f"{printer.define(binding.result)} = {text}")


def _write_store(printer: Any, binding: Binding) -> None:
    target, item, *indices = map(printer.atom, binding.operands)
    printer.line(show_update(f"{target}[{', '.join(indices)}]", binding.attrs["combine"], item))


def _write_prefetch(printer: Any, binding: Binding) -> None:
    array, *indices = map(printer.atom, binding.operands)
    printer.line(f"# prefetch {array}[{', '.join(indices)}]")


def _write_loop(printer: Any, binding: Binding) -> None:
    (block,), attrs = binding.blocks, binding.attrs
    for result, combine in zip(binding.results, attrs["combine"]):
        first = identity_of(combine, result.type.dtype).item()
        printer.line(f"{printer.define(result)} = {printer(first)}")
    start, shape = attrs["start"], attrs["shape"]
    bounds = ", ".join(map(printer.size, shape if start == 0 else (start, start + shape[0])))
    indices = ", ".join(map(printer.define, block.params))
    over = "range" if len(shape) == 1 else "np.ndindex"
    printer.line(f"for {indices} in {over}({bounds}):", describe(binding))
    with printer.indented():
        printer.bindings(block)
        for result, combine, item in zip(binding.results, attrs["combine"], block.results):
            printer.line(show_update(printer.name(result), combine, printer.atom(item)))


def _write_product(printer: Any, binding: Binding) -> None:
    attrs = binding.attrs
    m, n, k = (printer.size(attrs[name].size) for name in ("rows", "columns", "depth"))
    extra = [printer.size(axis.size) for axis in (*attrs["batches"], *attrs["sums"])]
    times = f", {' × '.join(extra)} times" if extra else ""
    printer.line(f"# {describe(binding)}: [{m}, {k}] @ [{k}, {n}]{times}")
    printer.bindings(binding.blocks[0])
    for epilogue in binding.blocks[1:]:
        corner = ", ".join(map(printer.define, epilogue.params))
        printer.line(f"for {corner} in tiles:", "each as soon as it is finished")
        with printer.indented():
            printer.bindings(epilogue)


def _verify_alias(binding: Binding) -> None:
    old, new = type_of(binding.operands[0]), binding.result.type
    if old.dtype != new.dtype if binding.op is VIEW else old != new:
        raise VerifyError(f"a {binding.op.name} of {old} cannot be {new}")


def _verify_store(binding: Binding) -> None:
    target, item, *indices = map(type_of, binding.operands)
    if len(indices) != target.ndim or (item.shape, item.dtype) != ((), target.dtype):
        raise VerifyError(f"cannot store {item} in {target} at {len(indices)} indices")


def _verify_loop(binding: Binding) -> None:
    (block,), attrs = binding.blocks, binding.attrs
    if len(block.params) != len(attrs["shape"]):
        raise VerifyError("a loop needs one index for each extent")
    items, totals = ([type_of(x).dtype for x in xs] for xs in (block.results, binding.results))
    if items != totals or len(totals) != len(attrs["combine"]):
        raise VerifyError(f"a loop that combines {items} cannot give {totals}")


EMPTY = Op(
    "empty", write=_write_empty, run=lambda binding, env: [zeros_of(binding.result.type, env)]
)
COPY = Op("copy", write=_write_copy, verify=_verify_alias)
# view(x, offset): a stretch of x's memory, from that element on, in the result's shape.
VIEW = Op("view", write=_write_view, verify=_verify_alias)
# store(target, item, *indices). `scattered`: different iterations may write the same element.
STORE = Op("store", write=_write_store, verify=_verify_store, effect=always)
# prefetch(x, *indices): a hint. The element need not exist.
PREFETCH = Op("prefetch", write=_write_prefetch)
# With several indices, the loop counts through them as one: every access inside is contiguous.
LOOP = Op("loop", write=_write_loop, verify=_verify_loop)
# product(a, b, c) writes c by a call of the GEMM routine. Its block says the same in plain loops.
# A second block is an epilogue: (first row, rows, first column, columns) of a finished tile.
PRODUCT = Op("product", write=_write_product)


def empty(array: Var, origin: Origin) -> Binding:
    return Binding((array,), EMPTY, (), {}, (), origin)


def store(
    target: Var,
    item: Atom,
    indices: Iterable[Size],
    origin: Origin,
    combine: str | None = None,
    scattered: bool = False,
) -> Binding:
    attrs = {"combine": combine, "checked": False, "scattered": scattered}
    return Binding((), STORE, (target, item, *map(atom_of_size, indices)), attrs, (), origin)


def loop(
    block: Block,
    extent: Size,
    origin: Origin,
    results: tuple[Var, ...] = (),
    combine: tuple[str, ...] = (),
    start: Size = 0,
) -> Binding:
    """A plain loop: one iteration after another."""
    attrs = {"shape": (extent,), "start": start, "combine": combine}
    plain = {
        "interleave": 0,
        "loops_per_lane": False,
        "rows": 1,
        "threads": False,
        "unrolled": False,
    }
    return Binding(results, LOOP, (), attrs | plain, (block,), origin)


def with_body(binding: Binding, bindings: Iterable[Binding], **attrs: Any) -> Binding:
    """The same binding around other bindings, or with other attributes."""
    return with_bodies(binding, [bindings]).with_attrs(**attrs)


def with_bodies(binding: Binding, bodies: Iterable[Iterable[Binding]]) -> Binding:
    """The binding around other bindings, or the same object if they are the same."""
    pairs = zip(binding.blocks, map(tuple, bodies))
    blocks = [b if body == b.bindings else Block(b.params, body, b.results) for b, body in pairs]
    return binding.with_blocks(tuple(blocks))
