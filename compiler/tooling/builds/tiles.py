"""A matrix product, as the tiles in which the GEMM routine computes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from compiler.backend.cpu.gemm.tiling import tiling
from compiler.ir.nodes import Binding, type_of
from compiler.ir.polynomials import show_size
from compiler.ir.sizes import product

from .reading import Reader


def tiled(reader: Reader, call: Binding, epilogues: Sequence[Any]) -> dict[str, Any]:
    """`epilogues` holds the nest that finishes each tile, if there is one."""
    rows, columns, depth = (call.attrs[name] for name in ("rows", "columns", "depth"))

    number = reader.estimate

    sizes = m, n, k = number(rows.size), number(columns.size), number(depth.size)
    strides = (number(rows.a), number(depth.a)), (number(depth.b), number(columns.b))
    tile = tiling(type_of(call.operands[0]).dtype, sizes, *strides)
    extents = [show_size(axis.size, reader.name) for axis in (rows, columns, depth)]
    repeats = product(axis.size for axis in (*call.attrs["batches"], *call.attrs["sums"]))
    # An operand whose memory runs down its columns is read as its transpose.
    turned = (rows.a == 1 and depth.a != 1, depth.b == 1 and columns.b not in (0, 1), False)
    return {
        "subjects": reader.subjects(call),
        "tiles": {
            "arrays": [
                _called(reader.name(x), is_turned) for x, is_turned in zip(call.operands, turned)
            ],
            "extents": extents,
            "sizes": (m, n, k),
            "tile": (max(min(tile.rows, m), 1), max(min(tile.columns, n), 1), tile.depth),
            "repeats": None if repeats == 1 else show_size(repeats, reader.name),
            "guessed": any(reader.size(axis.size) is None for axis in (rows, columns, depth)),
            "epilogues": epilogues,
        },
    }


def _called(name: str, is_turned: bool) -> str:
    if not is_turned:
        return name
    return f"{name}.T" if name.isidentifier() else f"({name}).T"
