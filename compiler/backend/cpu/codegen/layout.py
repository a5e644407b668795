"""Which word of the state holds what: the one thing that Python and the entry must agree on.

    f(x: f32[n, 64], rate: float) -> (f32[()], f32[n, 64])

    0  x      1  rate      2  n      3  the second result      4  the first result

Python passes the first words to each call: arguments, sizes, the arrays that it made for results,
and captured arrays. Then come constants, which are set once, and what the entry reports back.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from compiler.ir.module import Module
from compiler.ir.nodes import Data, Var, type_of
from compiler.ir.op import constant
from compiler.ir.polynomials import Symbol
from compiler.ir.types import Tensor
from compiler.lowering.memory.buffers import is_known_on_entry


@dataclass(frozen=True)
class CallLayout:
    inputs: dict[Var | Symbol, int]
    outputs: dict[int, int]  # by the position of the result
    constants: dict[int, int]  # by the id of the Data
    reports: dict[int, int]  # a scalar, or an address followed by a shape
    captured: list[tuple[Data, Tensor]]
    own: list[Data]
    words: int


def word_dtype(dtype: np.dtype) -> np.dtype:
    """Scalar arguments arrive as Python's numbers."""
    return np.dtype("float64" if dtype.kind == "f" else "int64")


def lay_out(module: Module) -> CallLayout:
    main, positions = module.main, itertools.count()
    results = dict(enumerate(map(type_of, main.body.results)))
    made = [k for k, type_ in results.items() if type_.shape and is_known_on_entry(type_)]
    everything = (each for f in module.functions.values() for each in f.body.walk())
    found = {
        id(b.attrs["data"]): (b.attrs["data"], b.result.type)
        for b in everything
        if b.op is constant
    }
    captured = [(data, type_) for data, type_ in found.values() if data.external]
    own = [data for data, _ in found.values() if not data.external]

    leaves: tuple[Var | Symbol, ...] = (*main.params, *main.symbols)
    inputs = dict(zip(leaves, positions))
    outputs = dict(zip(made, positions))
    constants = dict(zip(map(id, [data for data, _ in captured] + own), positions))
    reports, words = {}, next(positions)
    for k, type_ in results.items():
        if k not in outputs:
            reports[k], words = words, words + 1 + type_.ndim
    return CallLayout(inputs, outputs, constants, reports, captured, own, words)
