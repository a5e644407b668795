"""The tiles that a product will get, for showing them.

The routine chooses as it runs, from sizes and strides. So this compiles that choice alone and asks
it, and no second copy of the rules can go out of date.
"""

from __future__ import annotations

import ctypes
import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from compiler.backend.llvm import engine
from compiler.backend.llvm.builder import I64, PTR, LLVMFunction, Record, Type, float_type
from compiler.backend.target import host

from .plan import decide
from .tasks import job_fields
from .tiles import dot_tile, outer_tiles


class Tiling(NamedTuple):
    rows: int  # of one tile of C
    columns: int
    depth: int  # the most terms of its sum that a tile takes at once


def tiling(
    dtype: DTypeLike, sizes: tuple[int, int, int], a: tuple[int, int], b: tuple[int, int]
) -> Tiling:
    """For `[m, k] @ [k, n]`, given as (m, n, k), and each operand's row and column strides."""
    element = float_type(dtype)
    names = ("rows", "cols", "depth", "a_row", "a_col", "b_row", "b_col")
    given = dict(zip(names, (*sizes, *a, *b)))
    record = np.array([given.get(name, 0) for name in job_fields(element)], np.int64)
    ask = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(_planner(element)["decide"])
    depth = ask(record.ctypes.data)
    job = dict(zip(job_fields(element), record.tolist()))
    rows, columns = job["tile_rows"], job["tile_cols"]
    return Tiling(columns, rows, depth) if job["transposed"] else Tiling(rows, columns, depth)


@functools.cache
def _planner(element: Type) -> engine.Code:
    f = LLVMFunction("decide", I64, job=PTR)
    f.ret(decide(f, Record(job_fields(element), f.parameters[0]), element, host())[1])
    tiles = *outer_tiles(element, host()), dot_tile(element, host())
    never_called = [f"define internal void @{tile.name}() {{ ret void }}" for tile in tiles]
    return engine.load("\n".join([*never_called, f.text()]), ["decide"], effort=0)
